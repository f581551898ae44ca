"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kgner.cli.console import decode_argument
from kgner.errors import KgnerError
from kgner.registry import import_plugin


def _parse_model(text: str) -> Path:
    from kgner.pretrained import parse_model_path

    return parse_model_path(str(text))


def _check_model_path(model: Path) -> Path:
    if model.is_file():
        raise KgnerError(
            f"{model} is a file. The model's directory comes first, and then the files."
        )
    return model


def _import_plugins(plugins: list[str] | None) -> list[str] | None:
    for plugin in plugins or ():
        import_plugin(plugin)
    return plugins


Plugins = Annotated[
    list[str] | None,
    Option(
        "--plugin",
        metavar="MODULE",
        help="A module or .py file that registers parts of a model. May be repeated.",
        callback=_import_plugins,
    ),
]
Model = Annotated[
    Path,
    Argument(
        help="A model directory or hub name.",
        metavar="MODEL",
        parser=_parse_model,
        callback=_check_model_path,
    ),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        help="A column or key with text, or its number if there is no header. May be repeated.",
    ),
]
Encoding = Annotated[
    str | None,
    Option("--encoding", help="The encoding of the input text files, such as gb18030 or big5."),
]
Overwrite = Annotated[
    bool,
    Option(
        "--overwrite",
        help="Replace the output even if this command did not write it, or it has changed since.",
    ),
]


def decode_columns(columns: list[str] | None) -> list[str] | None:
    """Return the --column values decoded as UTF-8, or None if there are none."""
    return list(map(decode_argument, columns)) if columns else None
