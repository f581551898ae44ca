"""`kgner check` and `kgner convert`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kgner.cli.console import print_status
from kgner.cli.options import Encoding, Overwrite

if TYPE_CHECKING:
    from kgner.io.check import CorpusReport
    from kgner.io.diagnostics import Diagnostics

commands = typer.Typer()

MAX_CASES_SHOWN = 3

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Labelled files or directories.")
]
FormatName = Annotated[
    str | None, typer.Option("--format", help="The inputs' format, if it is not detected.")
]


@commands.command("check")
def check_files(
    files: Files,
    format: FormatName = None,
    encoding: Encoding = None,
    preset: Annotated[str, typer.Option(help="Count what this preset cannot learn.")] = "default",
    show_all: Annotated[
        bool, typer.Option("--all", help="List every case of each finding.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
) -> None:
    """Show what is in a corpus, and what is wrong with it.

    Give the training and test files together to find the texts and patients that they share. The
    exit status is 1 if an entity's offsets do not fit its text.
    """
    from kgner.io.check import check_corpus_files
    from kgner.io.offsets import INVALID_OFFSETS
    from kgner.model.config import load_config
    from kgner.model.training.span_coverage import find_unrepresentable_entities

    report = check_corpus_files(*files, format=format, encoding=encoding)
    unrepresentable = find_unrepresentable_entities(report.documents, load_config(preset))
    report.add_unrepresentable_entities(unrepresentable, preset)
    if as_json:
        print(json.dumps(report.to_dict(), ensure_ascii=False, indent=2))
    else:
        _print_statistics(report)
        _print_diagnostics(report.diagnostics, show_all)
    if INVALID_OFFSETS in report.diagnostics:
        raise typer.Exit(1)


@commands.command("convert")
def convert_files(
    files: Files,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file or directory to write.")],
    format: FormatName = None,
    to: Annotated[
        str | None,
        typer.Option(
            help="The output's format, if its name does not show it: kgner (.jsonl), bio, bmes, "
            "bioes, brat (a directory), doccano, label-studio, cmeee, cmeee-v2, cluener or table "
            "(.xlsx, .csv, .parquet)."
        ),
    ] = None,
    encoding: Encoding = None,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Leave out entities that do not fit their text.")
    ] = False,
    accept_predictions: Annotated[
        bool, typer.Option("--accept-predictions", help="Turn unreviewed predictions into labels.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write labelled files in another format, and say what that format cannot hold."""
    from kgner.io.conversion import convert_corpus
    from kgner.io.writing import get_output_format

    documents = convert_corpus(
        *files,
        output=output,
        format=format,
        to=to,
        encoding=encoding,
        skip_invalid=skip_invalid,
        accept_predictions=accept_predictions,
        overwrite=overwrite,
    )
    entity_count = sum(len(document.entities) for document in documents)
    print_status(
        f"Converted {len(documents):,} records, {entity_count:,} entities: {output} "
        f"({get_output_format(output, to).name})"
    )


def _print_statistics(report: "CorpusReport") -> None:
    total, files = report.counts, report.file_counts
    for name, counts in (files | {"Total": total} if len(files) > 1 else files).items():
        print(f"{name}: {counts.records:,} records, {counts.entities:,} entities")
    print(f"\nRecords with no entity: {total.records_without_entities:,}")
    print(f"Nested entities: {total.nested:,} ({total.nested / max(total.entities, 1):.1%})")
    for name, lengths in (("Text", total.text_lengths), ("Entity", total.entity_lengths)):
        print(
            f"{name} length: {lengths.shortest:,} to {lengths.longest:,} characters, "
            f"median {lengths.median:,}, 99% within {lengths.p99:,}"
        )
    print("\nEntities by type:")
    for label, count in total.types.items():
        name = label if label.isprintable() and label == label.strip() else repr(label)
        print(f"{count:>9,} {count / total.entities:>6.1%}  {name}")


def _print_diagnostics(diagnostics: "Diagnostics", show_all: bool) -> None:
    if not diagnostics:
        print("\nNothing looks wrong.")
    for kind, cases in diagnostics.items():
        print(f"\n{kind}: {len(cases):,}")
        for case in cases if show_all else cases[:MAX_CASES_SHOWN]:
            print(f"  {case.reveal_detail()}")
        if len(cases) > MAX_CASES_SHOWN and not show_all:
            print(f"  and {len(cases) - MAX_CASES_SHOWN:,} more (--all lists them)")
