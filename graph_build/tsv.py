"""triples.tsv: one triple a line, which users may edit."""

import csv
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from graph_build.errors import GraphError
from graph_build.triples import RELATIONS, Triple, check_triple, get_node_kind

_HEADER = ["head", "relation", "tail"]


def write_triples(triples: Iterable[Triple], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{head}\t{relation}\t{tail}\n" for head, relation, tail in triples)


def parse_triples(lines: Iterable[str], source: str) -> list[Triple]:
    """Return the distinct triples in unterminated `lines`. `source` names the file in errors."""
    triples: dict[Triple, None] = {}
    # A node starts with its kind, so only a spreadsheet starts a cell with a quote.
    rows = csv.reader((line + "\n" for line in lines), delimiter="\t", skipinitialspace=True)
    try:
        for row in rows:
            cells = [text for cell in row if (text := cell.strip())]
            if len(cells) == 3 and [cell.lower() for cell in cells] != _HEADER:
                head, relation, tail = map(_normalize_pinyin, cells)
                if RELATIONS.get(relation.upper()) == (get_node_kind(head), get_node_kind(tail)):
                    relation = relation.upper()
                triples[check_triple(head, relation, tail)] = None
            elif len(cells) not in (0, 3):
                raise GraphError(
                    f"expected 3 cells with tabs between them (head, relation, tail), "
                    f"found {len(cells)}."
                )
    except (GraphError, csv.Error) as error:
        raise GraphError(f"{source}, line {rows.line_num}: {error}") from None
    if not triples:
        raise GraphError(f"{source} has no triples. Make a graph with: kgner build-graph")
    return list(triples)


def _normalize_pinyin(cell: str) -> str:
    """Apply NFC to a pinyin node, because some keyboards emit combining tone marks."""
    return unicodedata.normalize("NFC", cell) if cell.startswith("pinyin:") else cell
