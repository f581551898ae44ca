"""`kgner export` and `kgner distill`: the two ways to a faster model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kgner.cli.console import print_status, show_progress
from kgner.cli.options import Columns, Encoding, Model, Overwrite, decode_columns

commands = typer.Typer()

Output = Annotated[Path, Option("-o", "--output", help="The model directory to write.")]


@commands.command("export")
def export_model(
    model: Model,
    output: Output,
    check: Annotated[Path | None, Option(help="Your own text to check the copy on.")] = None,
    column: Columns = None,
    int8: Annotated[bool, Option(help="Round the weights to 8 bits.")] = True,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a copy that tags several times faster on a CPU, without torch."""
    from kgner.io.unlabelled import read_unlabelled_texts
    from kgner.model.export.export import MAX_CHECKED_CHARACTERS, export_model
    from kgner.model.tagger import KGEnhancedTagger

    with _protect_model_output(output, model, "export", overwrite), show_progress() as progress:
        texts = read_unlabelled_texts(
            [check] if check else [],
            max_characters=MAX_CHECKED_CHARACTERS,
            column=decode_columns(column),
            encoding=encoding,
        )
        tagger = KGEnhancedTagger.load(model, "cpu")
        result = export_model(tagger, texts, int8=int8, progress=progress)
        result.tagger.save(output)
    print_status(
        f"The copy in {output} agrees with the original on {result.agreement:.1%} of "
        f"{result.entities:,} entities, and tagged them {result.speedup:.1f} times as fast."
    )


@commands.command("distill")
def distill_model(
    model: Model,
    files: Annotated[list[Path], Argument(help="Labelled records: the teacher's training data.")],
    output: Output,
    unlabelled: Annotated[list[Path] | None, Option(help="Text for the teacher to label.")] = None,
    column: Columns = None,
    characters: Annotated[
        int | None, Option(min=1, help="The most unlabelled text to use; by default 2,000,000.")
    ] = None,
    layers: Annotated[int | None, Option(min=1, help="A BERT student, in place of lite.")] = None,
    test: Annotated[Path | None, Option(help="Held-out records to score both on.")] = None,
    epochs: Annotated[int | None, Option(help="By default, fewer for more data.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same model.")] = None,
    device: Annotated[str, Option(help="cpu, cuda, mps or auto.")] = "auto",
    format: Annotated[str | None, Option(help="Override the labelled files' format.")] = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Teach a small, fast model from a trained one and unlabelled text."""
    from kgner.io import read_corpus
    from kgner.io.unlabelled import read_unlabelled_texts
    from kgner.model.export.distillation import (
        MAX_UNLABELLED_CHARACTERS,
        compare_models,
        distill,
        split_comparison_texts,
    )
    from kgner.model.tagger import KGEnhancedTagger

    with _protect_model_output(output, model, "distill", overwrite), show_progress() as progress:
        labelled = read_corpus(*files, format=format, encoding=encoding)
        held_out = read_corpus(test, format=format, encoding=encoding) if test else []
        texts = read_unlabelled_texts(
            unlabelled or [],
            labelled,
            held_out,
            max_characters=characters or MAX_UNLABELLED_CHARACTERS,
            column=decode_columns(column),
            encoding=encoding,
        )
        texts, comparison_texts = (texts, []) if test else split_comparison_texts(texts)
        teacher = KGEnhancedTagger.load(model, device)
        student = distill(
            teacher,
            labelled,
            texts,
            layers=layers,
            epochs=epochs,
            seed=seed,
            device=device,
            progress=progress,
        )
        student.save(output)
    comparison = compare_models(teacher, student, held_out, comparison_texts, labelled)
    measure = {
        "test": f"F1 on {test}",
        "teacher": "agreement with the teacher (--test FILE gives accuracy)",
        "training": "F1 on its own training data",
    }[comparison.reference]
    for name, result in (("teacher", comparison.teacher), ("student", comparison.student)):
        speed = f"{result.characters_per_second:,.0f} characters a second"
        print(f"{name}: {speed}, {result.f1:.1%} {measure}")
    print_status(f"The student is in {output}. `kgner export` makes it faster again.")


@contextmanager
def _protect_model_output(
    output: Path, model: Path, command: str, overwrite: bool
) -> Iterator[None]:
    from kgner.files import check_output_is_not_input, check_replaceable, protect_output
    from kgner.model.serialization import KIND

    check_output_is_not_input(output, [model])
    with protect_output(output, command, overwrite):
        check_replaceable(output, KIND)
        yield
