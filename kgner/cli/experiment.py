"""`kgner experiment`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kgner.cli.console import decode_argument, print_status, show_progress
from kgner.cli.corpus import FormatName
from kgner.cli.options import Encoding, Overwrite, Plugins
from kgner.cli.scoring import GroupBy, print_tables
from kgner.errors import KgnerError

if TYPE_CHECKING:
    from kgner.experiments import Experiment

commands = typer.Typer()

# Listed from the files, since importing the package would slow every command's start.
STUDIES = sorted(file.stem for file in Path(__file__).parents[1].glob("experiments/studies/*.toml"))


@commands.command("experiment")
def run_experiment(
    study: Annotated[
        str,
        typer.Argument(
            metavar="NAME|FILE.toml",
            help=f"{', '.join(STUDIES)}, or a file.",
        ),
    ],
    train: Annotated[list[Path] | None, typer.Option(help="Labelled records to train on.")] = None,
    test: Annotated[list[Path] | None, typer.Option(help="Labelled records to score.")] = None,
    dev: Annotated[
        list[Path] | None,
        typer.Option(help="Labelled records to select on. Only the chosen variants are tested."),
    ] = None,
    test_all: Annotated[
        bool,
        typer.Option("--test-all", help="With --dev, test every variant at its best settings."),
    ] = False,
    format: FormatName = None,
    encoding: Encoding = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="The study's directory, new or earlier.")
    ] = None,
    overwrite: Overwrite = False,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each variant on each split.")] = 3,
    folds: Annotated[
        int | None, typer.Option(min=2, help="Cross-validate all the records given.")
    ] = None,
    group_by: GroupBy = None,
    records: Annotated[
        int | None, typer.Option(min=1, help="Train on a sample of this many records.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(help="Run this variant (a name or pattern), its baseline and its control."),
    ] = None,
    fine_tune: Annotated[
        bool | None,
        typer.Option(
            "--fine-tune/--frozen",
            help="Train the encoder in every run (the default on a GPU), or freeze it (on a CPU).",
        ),
    ] = None,
    preset: Annotated[str | None, typer.Option(help="The preset that variants change.")] = None,
    config: Annotated[Path | None, typer.Option(help="TOML keys for every variant.")] = None,
    encoder: Annotated[str | None, typer.Option(help="A hub name, a directory or none.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Epochs of every run.")] = None,
    vectors: Annotated[Path | None, typer.Option(help="A directory from `kgner embed`.")] = None,
    lexicon: Annotated[list[Path] | None, typer.Option(help="A term list to add.")] = None,
    static_vectors: Annotated[Path | None, typer.Option(help="A word2vec text file.")] = None,
    plugins: Plugins = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    workers: Annotated[
        int | None, typer.Option(min=1, help="Runs at a time: by default one a core or GPU.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the variants and the time, and stop.")
    ] = False,
    show: Annotated[bool, typer.Option("--show", help="Print the study's TOML to edit.")] = False,
) -> None:
    """Compare variants of a model, and say which differences are real."""
    from kgner.experiments import Experiment, load_study
    from kgner.experiments.study import find_study_file
    from kgner.experiments.summary import build_notes, build_recommendations
    from kgner.experiments.tables import build_failure_tables, build_main_tables, build_plan_table
    from kgner.io import read_corpus

    if show:
        typer.echo(find_study_file(study).read_bytes(), nl=False)
        return
    if not train:
        raise KgnerError("A study needs --train FILE, and --test FILE or --folds N.")
    if not output:
        raise KgnerError("A study needs -o DIRECTORY, also to see which of its runs are done.")
    read_files = partial(read_corpus, format=format, encoding=encoding)
    experiment = Experiment(
        load_study(
            study,
            preset,
            {"encoder": encoder, "epochs": epochs, "static_vectors": static_vectors},
            config,
        ),
        read_files(*train),
        read_files(*test or ()),
        dev=read_files(*dev) if dev else None,
        test_all=test_all,
        folder=output,
        seeds=seeds,
        folds=folds,
        group_by=group_by and decode_argument(group_by),
        records=records,
        only=[decode_argument(name) for name in only or ()],
        fine_tune=fine_tune,
        vectors=vectors,
        lexicon=lexicon or (),
        device=device,
        workers=workers,
        overwrite=overwrite,
    )
    print_status(_format_estimate(experiment))
    if dry_run:
        print_tables([build_plan_table(experiment.plan)])
        return
    with show_progress() as progress:
        results = experiment.run(progress)
    typer.echo("\n".join(build_notes(results)) + "\n")
    print_tables([*build_main_tables(results), *build_failure_tables(results)])
    typer.echo("\n".join(build_recommendations(results)))
    print_status(f"The report is {output / 'report.html'}. Share all but {output / 'private'}.")
    if results.failures:
        raise KgnerError(f"{len(results.failures)} runs failed, and the report leaves them out.")


def _format_estimate(experiment: "Experiment") -> str:
    runs, pending, fine_tuned, workers, seconds = experiment.estimate()
    if not pending:
        return f"All {runs:,} runs are done already."
    minutes = max(1, round(seconds / 60))
    time = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.0f} hours"
    tuned = f", {fine_tuned:,} of which fine-tune the encoder" if fine_tuned else ""
    return (
        f"{pending:,} of {runs:,} runs to do{tuned}: roughly {time}, {workers} at a time. "
        "Finished runs are kept, and the same command goes on from them."
    )
