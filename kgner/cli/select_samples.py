"""`kgner select-samples`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kgner.cli.console import print_status
from kgner.cli.options import Columns, Encoding, Model, Overwrite, decode_columns

commands = typer.Typer()


@commands.command("select-samples")
def write_selected_samples(
    model: Model,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Records with no labels.")],
    output: Annotated[Path, Option("-o", "--output", help="A table, .jsonl, or a file for --to.")],
    count: Annotated[int, Option("-n", "--count", min=1, help="How many records.")] = 20,
    to: Annotated[str | None, Option(help="The output's format, such as label-studio.")] = None,
    labelled: Annotated[
        list[Path] | None, Option(help="Records that are labelled already. May be repeated.")
    ] = None,
    columns: Columns = None,
    format: Annotated[str | None, Option(help="How to read the input, as for predict.")] = None,
    encoding: Encoding = None,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Pick the records most worth labelling next, and write them already tagged."""
    from kgner.files import check_output_is_not_input, protect_output
    from kgner.io import read_corpus, write_corpus
    from kgner.io.records import read_records
    from kgner.io.writing import get_output_format
    from kgner.pipeline import load
    from kgner.selection import select_samples

    get_output_format(output, to)
    check_output_is_not_input(output, [*files, *(labelled or ())])
    with protect_output(output, "select-samples", overwrite):
        known = read_corpus(*labelled, encoding=encoding) if labelled else []
        records = read_records(
            *files, column=decode_columns(columns), format=format, encoding=encoding
        )
        selected = select_samples(load(model, device=device), records, count, known)
        write_corpus(selected, output, to)
    print_status(
        f"Wrote {len(selected):,} records to {output}. Correct them, then run: "
        f"kgner train {output} --init-model {model} -o MODEL"
    )
