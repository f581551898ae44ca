"""`kgner link`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from kgner.cli.console import decode_argument, print_status, show_progress
from kgner.cli.options import Columns, Encoding, Overwrite, decode_columns
from kgner.cli.predict import Format, SavedLinker
from kgner.errors import KgnerError

commands = typer.Typer()


@commands.command("link")
def run_link(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Tables, JSON or text with one line of diagnoses or operations in each record.",
            metavar="[FILE]...",
            show_default=False,
        ),
    ] = None,
    texts: Annotated[
        list[str] | None, typer.Option("--text", help="A line to code. May be repeated.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help=".jsonl, .json, .xlsx, .csv, .tsv or .parquet."),
    ] = None,
    columns: Columns = None,
    format: Format = None,
    encoding: Encoding = None,
    dictionaries: Annotated[
        list[Path] | None,
        typer.Option("--dictionary", help="A table of codes and names. May be repeated."),
    ] = None,
    training_pairs: Annotated[
        list[Path] | None,
        typer.Option(
            help="A table or JSON file of texts and the names or codes that coders gave them, "
            "joined by ##. May be repeated."
        ),
    ] = None,
    linker: SavedLinker = None,
    save_linker: Annotated[
        Path | None,
        typer.Option(help="Save the linker for link, predict, match and serve.", metavar="DIR"),
    ] = None,
    min_score: Annotated[
        float, typer.Option(min=0.05, max=1, help="Names that score less are only candidates.")
    ] = 0.5,
    overwrite: Overwrite = False,
) -> None:
    """Give each diagnosis or operation its codes from a code list."""
    from kgner.batch.linking import LinkerSource, link_records, link_to_file, to_json_record
    from kgner.batch.source import Source

    linker_source = LinkerSource(dictionaries or (), training_pairs or (), linker)
    if files and texts:
        raise KgnerError("Give either files or --text, not both.")
    if not (files or texts) and (output or not save_linker):
        raise KgnerError("There is nothing to link. Give a file or --text TEXT.")
    if not output and (files or (texts and save_linker)):
        raise KgnerError("Name the output with -o, such as -o coded.xlsx.")
    lines = [decode_argument(text) for text in texts or ()]
    source = Source(files or (), decode_columns(columns), format, lines, encoding)
    if not (output or save_linker):
        with show_progress() as progress:
            built = linker_source.build_linker(progress=progress)
        for result in link_records(built, source, min_score):
            print(json.dumps(to_json_record(*result), ensure_ascii=False))
        return
    with show_progress() as progress:
        record_count, coded_count = link_to_file(
            linker_source,
            source,
            output,
            linker_output=save_linker,
            min_score=min_score,
            overwrite=overwrite,
            progress=progress,
        )
    if save_linker:
        print_status(f"Wrote {save_linker}.")
    if output:
        print_status(f"Wrote {output}. Records: {record_count:,}. With a code: {coded_count:,}.")
