"""`kgner train` and `kgner presets`."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from kgner.cli.console import decode_argument, print_status, show_progress
from kgner.cli.options import Columns, Encoding, Overwrite, Plugins, decode_columns
from kgner.errors import KgnerError

commands = typer.Typer()


@commands.command("train")
def train_model(
    files: Annotated[list[Path], Argument(help="Labelled files or directories.")],
    output: Annotated[Path, Option("-o", "--output", help="The model directory to write.")],
    dev: Annotated[Path | None, Option(help="Records to choose epoch and threshold on.")] = None,
    unlabelled: Annotated[list[Path] | None, Option(help="Text for self-training.")] = None,
    column: Columns = None,
    characters: Annotated[
        int | None,
        Option(min=1, help="The most unlabelled text to use; by default 3 times the labelled."),
    ] = None,
    preset: Annotated[
        str | None, Option(help="One of `kgner presets`.", show_default="default")
    ] = None,
    init_model: Annotated[
        Path | None, Option(metavar="MODEL", help="Continue from this model's weights.")
    ] = None,
    config: Annotated[Path | None, Option(help="TOML keys that override the preset's.")] = None,
    encoder: Annotated[str | None, Option(help="A Chinese encoder: a name or a path.")] = None,
    vectors: Annotated[Path | None, Option(help="A directory from `kgner embed`.")] = None,
    lexicon: Annotated[list[Path] | None, Option(help="A term list. May be repeated.")] = None,
    static_vectors: Annotated[
        Path | None,
        Option(metavar="FILE", help="Character or word vectors in word2vec text format."),
    ] = None,
    tensorboard: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Log the loss and metrics for TensorBoard.")
    ] = None,
    plugins: Plugins = None,
    epochs: Annotated[int | None, Option(help="By default, fewer for more data.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same model.")] = None,
    device: Annotated[str, Option(help="cpu, cuda, mps or auto.")] = "auto",
    resume: Annotated[bool, Option("--resume", help="Continue a stopped run.")] = False,
    format: Annotated[str | None, Option(help="Override the detected format.")] = None,
    group_by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Keep records with equal values together in the hold-out."),
    ] = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a tagger on labelled records."""
    from kgner.files import check_replaceable, protect_output
    from kgner.io import read_corpus, read_terms
    from kgner.io.check import check_corpus
    from kgner.io.unlabelled import read_unlabelled_texts
    from kgner.knowledge.graph import warn_about_unused_graph
    from kgner.model.config import load_config, read_toml
    from kgner.model.serialization import KIND
    from kgner.model.tagger import KGEnhancedTagger
    from kgner.model.training.callbacks import TensorBoardCallback
    from kgner.model.training.checkpoint_directory import open_checkpoint_directory
    from kgner.model.training.distributed import is_main_process

    options = {"encoder": encoder, "static_vectors": static_vectors, "epochs": epochs, "seed": seed}
    keys: dict[str, Any] = (read_toml(config) if config else {}) | {
        k: x for k, x in options.items() if x is not None
    }
    if init_model:
        _refuse_with_init_model(
            preset=preset,
            encoder=encoder,
            vectors=vectors,
            lexicon=lexicon,
            static_vectors=static_vectors,
        )
        tagger = KGEnhancedTagger.load(init_model, device)
        tagger.config = tagger.config.replace_training_keys(**keys)
    else:
        settings = load_config(preset or "default", config, **options)  # An error names the file.
        if settings.knowledge and not vectors:
            warn_about_unused_graph("train")
        terms = [term for file in lexicon or () for term in read_terms(file, encoding)]
        tagger = KGEnhancedTagger(
            preset or "default", vectors=vectors, lexicon=terms, device=device, **keys
        )
    with ExitStack() as stack:
        if is_main_process():
            stack.enter_context(protect_output(output, "train", overwrite))
            check_replaceable(output, KIND)
        checkpoint_directory = stack.enter_context(open_checkpoint_directory(output, resume))
        documents = read_corpus(*files, format=format, encoding=encoding)
        held_out = read_corpus(dev, format=format, encoding=encoding) if dev else []
        for warning in check_corpus(documents, held_out).format_warnings():
            print_status(warning)
        texts = read_unlabelled_texts(
            unlabelled or [],
            documents,
            held_out,
            max_characters=characters,
            column=decode_columns(column),
            encoding=encoding,
        )
        start_time = time.monotonic()
        with show_progress() as progress:
            tagger.fit(
                documents,
                held_out,
                unlabelled=texts,
                group_by=group_by and decode_argument(group_by),
                progress=progress,
                checkpoint_directory=checkpoint_directory,
                callbacks=[TensorBoardCallback(tensorboard)] if tensorboard else [],
            )
        if not is_main_process():
            return
        tagger.save(output)
    seconds = time.monotonic() - start_time
    records = f"{len(documents):,} records" + (f" and {len(texts):,} unlabelled" if texts else "")
    print_status(f"Trained on {records} in {seconds:.0f} s. The model is in {output}.")
    if "dev_f1" in tagger.model.training_metadata:
        print_status(
            f"F1 on {dev}, which chose its settings: {tagger.model.training_metadata['dev_f1']:.1%}"
        )


def _refuse_with_init_model(**options: object) -> None:
    for name, value in options.items():
        if value:
            raise KgnerError(
                f"--init-model keeps the model's network and knowledge, so it takes no "
                f"--{name.replace('_', '-')}. Omit one of the two options."
            )


@commands.command("presets")
def print_presets(
    name: Annotated[str | None, Argument(help="A preset to print as TOML.")] = None,
    plugins: Plugins = None,
) -> None:
    """List the presets, or print one as TOML to edit and pass to --config."""
    from kgner.model.config import get_preset_summary, list_presets, load_config

    if name:
        print(f"# {get_preset_summary(name)}\n{load_config(name).to_toml()}", end="")
    else:
        for preset in list_presets():
            print(f"{preset:19}{get_preset_summary(preset)}")
