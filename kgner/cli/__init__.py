"""The `kgner` command. Each module here adds commands, and imports what they need on use."""

import io
import logging
import sys
from typing import Annotated

import typer

from kgner import __version__
from kgner.cli import (
    aggregate,
    clean,
    corpus,
    demo,
    experiment,
    export,
    graph,
    link,
    predict,
    review,
    scoring,
    select_samples,
    serve,
    split,
    train,
)
from kgner.cli.options import Plugins
from kgner.errors import KgnerError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_MODULES = [demo, corpus, clean, split, select_samples, review, train, scoring, predict]
_MODULES += [aggregate, link, export, serve, graph, experiment]
for _module in _MODULES:
    app.add_typer(_module.commands)


def _print_version(requested: bool) -> None:
    if requested:
        print(f"kgner {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Find named entities in Chinese medical text."""


def main() -> None:
    """Run a command. An error that the user can fix is printed as one line, with no traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.getLogger("kgner").addHandler(logging.StreamHandler())
    try:
        app()
    except KgnerError as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(
            f"Error: This needs {error.name}, which is not installed. A small deployment only tags "
            "and serves, with a model from `kgner export`. For the rest, run this in kgner's "
            'source directory: pip install ".[all]"'
        )
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {location}{error.strerror or error}")
