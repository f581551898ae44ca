"""`kgner serve`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from kgner.cli.console import print_status
from kgner.cli.predict import (
    Assertions,
    Blocklists,
    Device,
    Dictionaries,
    Rules,
    SavedLinker,
    create_pipeline,
)

commands = typer.Typer()

Host = Annotated[str, typer.Option(help="Any address but loopback needs a token in KGNER_TOKEN.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]


@commands.command("serve")
def run_server(
    model: Annotated[
        Path | None,
        typer.Argument(
            help="A model directory. With none, the shipped terms tag, or yours with --dictionary.",
            metavar="[MODEL]",
        ),
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    dictionaries: Dictionaries = None,
    linker: SavedLinker = None,
    blocklists: Blocklists = None,
    rules: Rules = None,
    assertions: Assertions = True,
    queue: Annotated[
        int | None,
        typer.Option(min=1, help="The most pending requests, by default 128. Others get 429."),
    ] = None,
    device: Device = "auto",
) -> None:
    """Tag over HTTP, with a page for people and a backend for Label Studio."""
    from kgner import serving
    from kgner.serving.limits import MAX_PENDING_REQUESTS

    def print_url(url: str) -> None:
        print_status(f"Serving on {url} (Ctrl+C stops it)")

    pipeline = create_pipeline(model, dictionaries, blocklists, rules, assertions, device, linker)
    token = os.environ.get("KGNER_TOKEN") or None
    with suppress(KeyboardInterrupt):
        serving.serve(pipeline, host, port, token, queue or MAX_PENDING_REQUESTS, print_url)
