"""`kgner split`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kgner.cli.console import decode_argument, print_status
from kgner.cli.corpus import Files, FormatName
from kgner.cli.options import Encoding, Overwrite

commands = typer.Typer()


@commands.command("split")
def split_files(
    files: Files,
    output: Annotated[Path, Option("-o", "--output", help="The directory for the two files.")],
    test: Annotated[float, Option(help="The fraction of the records to test on.")] = 0.2,
    records: Annotated[int | None, Option(min=1, help="The most records to train on.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same split.")] = 0,
    group_by: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Keep records with one value in this column on one side. The default is a "
            "patient column, such as 住院号; `text` groups only equal texts.",
        ),
    ] = None,
    format: FormatName = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Write train.jsonl and test.jsonl, stratified by type, with no text or patient in both."""
    from kgner.io.conversion import SPLIT_FILE_NAMES, split_corpus
    from kgner.io.groups import get_group_columns

    group_by = group_by and decode_argument(group_by)
    split = split_corpus(
        *files,
        output_directory=output,
        test_fraction=test,
        records=records,
        seed=seed,
        group_by=group_by,
        format=format,
        encoding=encoding,
        overwrite=overwrite,
    )
    if columns := [group_by] if group_by else get_group_columns(split.train + split.test):
        print_status(f"Records with the same {' or '.join(columns)} are on one side.")
    for documents, name in zip(split, SPLIT_FILE_NAMES, strict=True):
        entity_count = sum(len(document.entities) for document in documents)
        print_status(f"Records: {len(documents):,}, entities: {entity_count:,}, in {output / name}")
