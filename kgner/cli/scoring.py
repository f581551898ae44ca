"""`kgner evaluate` and `kgner score`."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kgner.cli.console import decode_argument, print_status, show_progress
from kgner.cli.corpus import FormatName
from kgner.cli.options import Encoding, Model, Overwrite
from kgner.errors import KgnerError

if TYPE_CHECKING:
    from kgner.scoring.evaluation import Evaluation
    from kgner.scoring.tables import Table

commands = typer.Typer()

Json = Annotated[bool, typer.Option("--json", help="Print JSON, with scores from 0 to 1.")]
Training = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Training data, to score seen and unseen mentions apart."),
]
Examples = Annotated[
    int | None,
    typer.Option(min=0, help="Mentions to quote for each kind of error: 3, or none in JSON."),
]
Report = Annotated[
    Path | None,
    typer.Option(
        "-o",
        "--output",
        metavar="FILE",
        help="Also write a page of the errors (.html), or the tables for LaTeX (.tex).",
    ),
]
GroupBy = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="Treat records with one value here as one unit. Default: a patient or note id column.",
    ),
]


@commands.command("evaluate")
def evaluate_model(
    model: Model,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Labelled records.")],
    format: FormatName = None,
    encoding: Encoding = None,
    json: Json = False,
    train: Training = None,
    examples: Examples = None,
    output: Report = None,
    overwrite: Overwrite = False,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
) -> None:
    """Score a model on labelled records."""
    from kgner.io import read_corpus
    from kgner.model.tagger import KGEnhancedTagger
    from kgner.scoring.evaluation import evaluate_tagger, read_gold

    with _protect_report(output, "evaluate", overwrite, [model, *files, *(train or ())]):
        gold = read_gold(*files, format=format, encoding=encoding)
        training = read_corpus(*train or (), format=format, encoding=encoding)
        tagger = KGEnhancedTagger.load(model, device)
        with show_progress() as progress:
            evaluation = evaluate_tagger(tagger, gold, training, progress)
        _print_evaluation(evaluation, json, examples, output)


@commands.command("score")
def score_predictions(
    predicted: Annotated[
        list[Path],
        typer.Argument(help="Each system's output, in any format. The first is the baseline."),
    ],
    gold: Annotated[Path, typer.Argument(help="The same texts with the right entities.")],
    format: FormatName = None,
    predicted_format: Annotated[
        str | None, typer.Option(help="The format of the predictions alone.")
    ] = None,
    gold_format: Annotated[
        str | None, typer.Option(help="The format of the gold and of --train alone.")
    ] = None,
    encoding: Encoding = None,
    group_by: GroupBy = None,
    json: Json = False,
    train: Training = None,
    examples: Examples = None,
    output: Report = None,
    overwrite: Overwrite = False,
) -> None:
    """Score files of predictions against labelled records, and compare them."""
    from kgner.io import read_corpus
    from kgner.scoring.evaluation import read_gold, score_files

    if output and predicted[1:] and output.suffix.lower() != ".tex":
        raise KgnerError("With several prediction files, -o must end in .tex.")
    with _protect_report(output, "score", overwrite, [*predicted, gold, *(train or ())]):
        evaluation = score_files(
            predicted,
            read_gold(gold, format=gold_format or format, encoding=encoding),
            read_corpus(*train or (), format=gold_format or format, encoding=encoding),
            format=predicted_format or format,
            encoding=encoding,
            group_by=group_by and decode_argument(group_by),
        )
        _print_evaluation(evaluation, json, examples, output)


def print_tables(tables: Iterable["Table"]) -> None:
    """Print `tables` with aligned columns, never wrapped or truncated."""
    from rich.cells import cell_len

    def pad_cell(cell: str, width: int, align_left: bool) -> str:
        padding = " " * (width - cell_len(cell))
        return cell + padding if align_left else padding + cell

    for table in tables:
        rows = [list(map(_replace_unprintable, row)) for row in (table.header, *table.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        typer.secho(table.title, bold=True)
        for row in rows:
            cells = (pad_cell(cell, widths[n], n in table.words) for n, cell in enumerate(row))
            typer.echo("  ".join(cells).rstrip())
        typer.echo(f"{table.note}\n" if table.note else "")


def _print_evaluation(
    evaluation: "Evaluation", as_json: bool, examples: int | None, output: Path | None
) -> None:
    import json

    from kgner.scoring.rendering import write_latex
    from kgner.views.html import write_comparison

    if as_json:
        typer.echo(json.dumps(evaluation.to_dict(examples or 0), ensure_ascii=False, indent=2))
    else:
        print_tables(evaluation.build_tables(examples))
    if not output:
        return
    if output.suffix.lower() == ".tex":
        write_latex(evaluation.build_tables(examples or 0), output)
    else:
        predicted = evaluation.predictions[evaluation.baseline]
        scores = evaluation.scores[evaluation.baseline]
        write_comparison(evaluation.gold, predicted, output, scores, examples)
    print_status(f"Wrote {output}")


def _protect_report(
    output: Path | None, command: str, overwrite: bool, inputs: Sequence[Path]
) -> AbstractContextManager[None]:
    from kgner.files import check_output_is_not_input, protect_output
    from kgner.views.html import PAGE_SUFFIXES

    if not output:
        return nullcontext()
    check_output_is_not_input(output, inputs)
    if output.suffix.lower() not in (*PAGE_SUFFIXES, ".tex"):
        raise KgnerError(f"-o must end in .html or .tex, got {output}. For JSON, use --json.")
    return protect_output(output, command, overwrite)


def _replace_unprintable(cell: str) -> str:
    return "".join(character if character.isprintable() else " " for character in cell)
