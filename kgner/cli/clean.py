"""`kgner clean`."""

import os
from codecs import BOM_UTF8
from pathlib import Path
from typing import Annotated, Any

import typer

from kgner.cli.console import decode_argument, print_status, show_progress
from kgner.cli.options import Columns, Encoding, Overwrite
from kgner.cli.predict import Format
from kgner.errors import KgnerError
from kgner.files import check_output_is_not_input

commands = typer.Typer()

KEY_VARIABLE = "KGNER_SURROGATE_KEY"

Names = list[str] | None


@commands.command("clean")
def clean_records(
    files: Annotated[
        list[Path],
        typer.Argument(help="Labelled files, or any text that predict reads.", metavar="FILE..."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The cleaned records.")],
    to: Annotated[str | None, typer.Option(help="The format, if -o does not show it.")] = None,
    column: Columns = None,
    format: Format = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
    rename: Annotated[
        Names, typer.Option(help="Rename a type. Give two one name to merge.", metavar="OLD=NEW")
    ] = None,
    drop: Annotated[Names, typer.Option(help="Drop a type's entities.", metavar="TYPE")] = None,
    remove_spaces: Annotated[
        bool, typer.Option("--remove-spaces", help="Also remove spaces and line breaks.")
    ] = False,
    mask: Annotated[
        bool, typer.Option(help="Mask identifiers, number the records and leave out other columns.")
    ] = True,
    keep: Annotated[
        Names,
        typer.Option(help="Do not mask: identity, phone, date, record, address, name or hospital."),
    ] = None,
    keep_ids: Annotated[bool, typer.Option("--keep-ids", help="Keep ids, unmasked.")] = False,
    keep_column: Annotated[Names, typer.Option(help="Keep this column, unmasked.")] = None,
    surrogates_by: Annotated[
        str | None,
        typer.Option(
            help="Use pseudonyms and shifted dates, consistent for each value of this column or "
            "field, such as 病案号.",
            metavar="FIELD",
        ),
    ] = None,
    key_file: Annotated[
        Path | None,
        typer.Option(
            help=f"The secret key for surrogates. Default: the variable {KEY_VARIABLE}.",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    review: Annotated[
        Path | None,
        typer.Option(help="List doubtful spans in this file. It quotes unmasked text."),
    ] = None,
    tagger: Annotated[
        Path | None, typer.Option(help="Also mask what this model finds.", metavar="MODEL")
    ] = None,
    mask_type: Annotated[
        Names,
        typer.Option(help="Mask labelled entities of this type, and only these of the tagger's."),
    ] = None,
    outliers: Annotated[
        bool,
        typer.Option(
            "--set-aside-outliers/--keep-outliers",
            help="Move empty, garbled, very short and very long records to NAME.outliers.jsonl.",
        ),
    ] = True,
    min_length: Annotated[int | None, typer.Option(min=0, help="Set aside shorter texts.")] = None,
    max_length: Annotated[int | None, typer.Option(min=1, help="Set aside longer texts.")] = None,
) -> None:
    """Mask identifiers, remove invalid characters and outliers, and rename types.

    Labels stay aligned. A text file is one record, so that a name is masked on all of its lines.
    Options that name a type, kind or column may be repeated.
    """
    from kgner.deidentification.cleaning import Cleaner
    from kgner.deidentification.files import clean_files
    from kgner.deidentification.surrogates import SurrogateGenerator

    options: dict[str, Any] = {
        "rename": _parse_renames(_decode_arguments(rename)),
        "drop": _decode_arguments(drop),
        "remove_spaces": remove_spaces,
        "masking": mask,
        "unmasked": keep or (),
        "mask_types": _decode_arguments(mask_type),
        "keep_ids": keep_ids,
        "keep_columns": _decode_arguments(keep_column),
        "outliers": outliers,
        "min_length": min_length,
        "max_length": max_length,
    }
    if surrogates_by:
        options["surrogates"] = SurrogateGenerator(
            _read_key(key_file), decode_argument(surrogates_by)
        )
    elif key_file:
        raise KgnerError("--key-file needs --surrogates-by FIELD, such as 病案号.")
    if key_file:
        for path in filter(None, (output, review)):
            check_output_is_not_input(path, [key_file])
    cleaner = Cleaner.from_model(tagger, **options) if tagger else Cleaner(**options)
    with show_progress() as progress:
        total, outlier_count, outlier_path = clean_files(
            cleaner,
            files,
            output,
            column=_decode_arguments(column) or None,
            format=format,
            encoding=encoding,
            output_format=to,
            review_output=review,
            overwrite=overwrite,
            progress=progress,
        )
    print_status(f"Wrote {output}. Records: {total - outlier_count:,} of {total:,}.")
    if outlier_path:
        print_status(f"Wrote {outlier_path}. Records set aside: {outlier_count:,}.")
    for change, count in sorted((+cleaner.counts).items()):
        print_status(f"  {change}: {count:,}")
    if review:
        print_status(f"Wrote {review}. It quotes unmasked text: do not share it.")
    elif mask:
        print_status("Review the text before sharing it. --review FILE lists the doubtful spans.")


def _read_key(key_file: Path | None) -> bytes:
    """Return the content of `key_file` or of the key variable, without surrounding whitespace."""
    if key_file:
        return key_file.read_bytes().removeprefix(BOM_UTF8).strip()
    if KEY_VARIABLE not in os.environ:
        raise KgnerError(f"--surrogates-by needs a key. Use --key-file, or set {KEY_VARIABLE}.")
    return os.fsencode(os.environ[KEY_VARIABLE]).strip()


def _decode_arguments(arguments: Names) -> list[str]:
    return [decode_argument(argument) for argument in arguments or ()]


def _parse_renames(pairs: list[str]) -> dict[str, str]:
    renaming: dict[str, str] = {}
    for pair in pairs:
        old, _, new = pair.partition("=")
        if not (old and new) or renaming.setdefault(old, new) != new:
            raise KgnerError(f"--rename takes OLD=NEW, once for each old type, not {pair}.")
    return renaming
