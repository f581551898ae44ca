"""`kgner predict` and `kgner match`, which differ only in having a model."""

import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kgner.cli.console import decode_argument, print_status, show_progress
from kgner.cli.options import Columns, Encoding, Model, Overwrite, Plugins
from kgner.errors import KgnerError
from kgner.progress import ignore_progress

if TYPE_CHECKING:
    from kgner.batch import Pipeline, Source

commands = typer.Typer()

Files = Annotated[
    list[Path] | None,
    typer.Argument(
        help="Text, JSON Lines, CSV, TSV, Excel, Parquet, .docx, labelled files or directories. "
        "With none, or -, standard input.",
        metavar="[FILE]...",
        show_default=False,
    ),
]
Texts = Annotated[list[str] | None, typer.Option("--text", help="A text to tag. May be repeated.")]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        help=".jsonl; .xlsx, .csv, .tsv or .parquet for a row for each entity; .html for a page.",
    ),
]
Format = Annotated[
    str | None,
    typer.Option(help="How to read the input: lines, document, json, table or a labelled format."),
]
Dictionaries = Annotated[
    list[Path] | None,
    typer.Option("--dictionary", help="A term list or an ICD code list. May be repeated."),
]
SavedLinker = Annotated[
    Path | None,
    typer.Option("--linker", help="A directory from `kgner link --save-linker`.", metavar="DIR"),
]
Blocklists = Annotated[
    list[Path] | None,
    typer.Option("--blocklist", help="Mentions that are never entities. May be repeated."),
]
Rules = Annotated[
    list[Path] | None,
    typer.Option("--rules", help="A file of further assertion cues. May be repeated."),
]
Assertions = Annotated[
    bool,
    typer.Option(
        "--assertions/--no-assertions",
        help="Say whether each entity is present, absent, possible, family or conditional.",
    ),
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Resume = Annotated[
    bool,
    typer.Option("--resume/--restart", help="Resume an unfinished -o, or discard its work."),
]
Ray = Annotated[
    str | None,
    typer.Option(help="Tag on the Ray cluster at HOST:PORT, or auto.", metavar="ADDRESS"),
]


@commands.command("predict")
def run_predict(
    model: Model,
    files: Files = None,
    texts: Texts = None,
    output: Output = None,
    columns: Columns = None,
    format: Format = None,
    encoding: Encoding = None,
    dictionaries: Dictionaries = None,
    linker: SavedLinker = None,
    blocklists: Blocklists = None,
    rules: Rules = None,
    assertions: Assertions = True,
    resume: Resume = True,
    overwrite: Overwrite = False,
    explain: Annotated[
        bool,
        typer.Option(
            "--explain",
            help="Add each entity's matched terms, their facts, and its score without each source.",
        ),
    ] = False,
    plugins: Plugins = None,
    device: Device = "auto",
    ray: Ray = None,
) -> None:
    """Find the entities in texts, files or tables with a model."""
    pipeline = create_pipeline(model, dictionaries, blocklists, rules, assertions, device, linker)
    pipeline = replace(pipeline, explain=explain)
    source = _create_source(files, texts, columns, format, encoding)
    _tag_and_print(pipeline, source, output, ray, resume, overwrite)


@commands.command("match")
def run_match(
    files: Files = None,
    texts: Texts = None,
    output: Output = None,
    columns: Columns = None,
    format: Format = None,
    encoding: Encoding = None,
    dictionaries: Dictionaries = None,
    linker: SavedLinker = None,
    blocklists: Blocklists = None,
    rules: Rules = None,
    assertions: Assertions = True,
    resume: Resume = True,
    overwrite: Overwrite = False,
    ray: Ray = None,
    graph: Annotated[
        Path | None, typer.Option(help="A graph or vectors directory whose terms to match.")
    ] = None,
) -> None:
    """Tag by terms alone, with no model: the shipped terms, or yours with --dictionary."""
    from kgner.components.terms.dictionary import graph_terms
    from kgner.knowledge.graph import warn_about_unused_graph
    from kgner.knowledge.term_table import export_term_table

    if graph:
        table = export_term_table(graph, {term.text for term in graph_terms()})
        dictionaries = [*(dictionaries or ()), table]
    elif not dictionaries:
        warn_about_unused_graph("match")
    pipeline = create_pipeline(None, dictionaries, blocklists, rules, assertions, linker=linker)
    source = _create_source(files, texts, columns, format, encoding)
    _tag_and_print(pipeline, source, output, ray, resume, overwrite)


def create_pipeline(
    model: Path | None,
    dictionaries: list[Path] | None,
    blocklists: list[Path] | None,
    rules: list[Path] | None,
    assertions: bool,
    device: str = "auto",
    linker: Path | None = None,
) -> "Pipeline":
    from kgner.pipeline import Pipeline

    lists = dictionaries or (), blocklists or (), rules or ()
    return Pipeline(model, *lists, assertions, device, linker=linker)


def _create_source(
    files: list[Path] | None,
    texts: list[str] | None,
    columns: list[str] | None,
    format: str | None,
    encoding: str | None,
) -> "Source":
    from kgner.batch.source import STANDARD_INPUT, Source

    if files and texts:
        raise KgnerError("Give either files or --text, not both.")
    if texts:
        return Source(texts=[decode_argument(text) for text in texts])
    if not files and sys.stdin.isatty():
        raise KgnerError("There is nothing to tag. Give a file, a directory or --text TEXT.")
    names = [decode_argument(column) for column in columns or ()]
    return Source(files or [STANDARD_INPUT], names or None, format, encoding=encoding)


def _tag_and_print(
    pipeline: "Pipeline",
    source: "Source",
    output: Path | None,
    ray: str | None,
    resume: bool,
    overwrite: bool,
) -> None:
    from kgner.batch import tag_records, tag_to_file
    from kgner.io.jsonl import to_json_line

    if output and str(output) != "-":
        with show_progress() as progress:
            summary = tag_to_file(pipeline, source, output, ray, not resume, progress, overwrite)
        print_status(
            f"Wrote {output}. Records: {summary.records:,}. Entities: {summary.entities:,}."
        )
        if summary.records and not summary.entities:
            print_status(
                "If you expected some, check that the file, or its --column, holds the text."
            )
    elif sys.stdout.isatty():
        from kgner.views.layout import replace_unprintable
        from kgner.views.terminal import print_document

        for document in tag_records(pipeline, source, ray):
            print_document(document)
            for entity in document.entities:
                for key, value in (entity.explanation or {}).items():
                    print(replace_unprintable(f"  {entity.text}  {key}: {value}"))
    else:
        results = sys.stdout.buffer
        bars = show_progress() if source.paths else nullcontext(ignore_progress)
        # Ray prints events, such as a lost worker, to standard output.
        with redirect_stdout(sys.stderr), bars as progress:
            results.writelines(map(to_json_line, tag_records(pipeline, source, ray, progress)))
            results.flush()
