"""Rendering of tables as Markdown and LaTeX, with every cell escaped."""

import re
from collections.abc import Iterable

from kgner.files import PathLike, write_file_atomically
from kgner.scoring.tables import Table

MAX_LATEX_ROWS = 35  # With a caption, this fits one page of the article class.
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "\n": " ",
    }
)


def format_markdown(title: str, paragraphs: Iterable[str], tables: Iterable[Table]) -> str:
    def escape_text(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))

    blocks = [f"# {escape_text(title)}", *map(escape_text, paragraphs)]
    for table in tables:
        rule = ["---" if column in table.words else "---:" for column in range(len(table.header))]
        header, *body = (map(escape_text, row) for row in (table.header, *table.rows))
        grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
        blocks += [f"## {escape_text(table.title)}", grid, escape_text(table.note)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def format_latex(tables: Iterable[Table]) -> str:
    """Return `tables` as floats that fit a page: wide ones are scaled and long ones are split."""
    floats = [
        _format_float(table, start)
        for table in tables
        for start in range(0, len(table.rows), MAX_LATEX_ROWS)
    ]
    return "\n".join(["% Needs booktabs and graphicx, and ctex for Chinese names.", *floats])


def write_latex(tables: Iterable[Table], path: PathLike) -> None:
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(format_latex(tables).encode("utf-8", "backslashreplace"))


def _format_float(table: Table, start: int) -> str:
    def format_row(cells: list[str]) -> str:
        return " & ".join(cell.translate(_LATEX_ESCAPES) for cell in cells) + r" \\"

    columns = "".join("l" if column in table.words else "r" for column in range(len(table.header)))
    caption = f"{table.title}, continued." if start else f"{table.title}. {table.note}".strip()
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{caption.translate(_LATEX_ESCAPES)}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        format_row(table.header),
        r"\midrule",
        *map(format_row, table.rows[start : start + MAX_LATEX_ROWS]),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
