"""`kgner review`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kgner.cli.console import print_status
from kgner.cli.options import Columns, Encoding, Model, decode_columns
from kgner.cli.predict import (
    Assertions,
    Blocklists,
    Device,
    Dictionaries,
    Format,
    Rules,
    create_pipeline,
)
from kgner.cli.serve import Host, Port

commands = typer.Typer()


@commands.command("review")
def run_review(
    model: Model,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Records, labelled or not.")],
    output: Annotated[
        Path, Option("-o", "--output", help="The .jsonl corpus that accepted notes are added to.")
    ],
    columns: Columns = None,
    format: Format = None,
    encoding: Encoding = None,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    dictionaries: Dictionaries = None,
    blocklists: Blocklists = None,
    rules: Rules = None,
    assertions: Assertions = True,
    device: Device = "auto",
) -> None:
    """Correct entities in the browser, and retrain on the accepted notes."""
    from kgner.batch.source import Source
    from kgner.files import check_output_is_not_input
    from kgner.serving.labelled_input import read_with_entities
    from kgner.serving.review.app import open_review
    from kgner.serving.server import run_app

    def print_url(url: str) -> None:
        print_status(f"Review at {url} (Ctrl+C stops it). Accepted notes are saved in {output}.")

    check_output_is_not_input(output, files)
    pipeline = create_pipeline(model, dictionaries, blocklists, rules, assertions, device)
    source = Source(files, decode_columns(columns), format, encoding=encoding)
    token = os.environ.get("KGNER_TOKEN") or None
    with suppress(KeyboardInterrupt):
        review = open_review(pipeline, read_with_entities(source), output, token)
        run_app(review, host, port, token, print_url)
