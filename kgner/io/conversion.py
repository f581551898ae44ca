"""The file-to-file operations behind `kgner convert` and `kgner split`."""

import logging
from pathlib import Path

from kgner.document import Document, check_gold
from kgner.files import PathLike, check_output_is_not_input, protect_output
from kgner.io.diagnostics import deduplicate_warnings
from kgner.io.reading import list_source_files, read_corpus
from kgner.io.splits import DEFAULT_TEST_FRACTION, Split, split_train_test
from kgner.io.writing import get_output_format, write_corpus

SPLIT_FILE_NAMES = ("train.jsonl", "test.jsonl")


@deduplicate_warnings()
def convert_corpus(
    *paths: PathLike,
    output: PathLike,
    format: str | None = None,
    to: str | None = None,
    encoding: str | None = None,
    skip_invalid: bool = False,
    accept_predictions: bool = False,
    overwrite: bool = False,
) -> list[Document]:
    """Write the corpus in `paths` to `output` in the format `to`, and return its documents.

    `accept_predictions` turns predicted entities into labels. Without it, predictions raise
    KgnerError if the format is a training format that cannot mark them.
    """
    target = get_output_format(output, to)
    check_output_is_not_input(output, list_source_files(map(Path, paths)))
    with protect_output(output, "convert", overwrite):
        documents = read_corpus(
            *paths,
            format=format,
            skip_invalid=skip_invalid,
            encoding=encoding,
            keep_predictions=accept_predictions or "predicted" in target.stored_fields,
        )
        if accept_predictions:
            for document in documents:
                document.predicted = False
        elif target.name == "table" and any(document.predicted for document in documents):
            logging.getLogger("kgner").warning(
                "Predicted records that read back as labels from %s: review it first.", output
            )
        elif not (target.keeps_field("predicted") or target.is_submission):
            check_gold(documents)
        write_corpus(documents, output, target.name)
    return documents


@deduplicate_warnings()
def split_corpus(
    *paths: PathLike,
    output_directory: PathLike,
    test_fraction: float = DEFAULT_TEST_FRACTION,
    records: int | None = None,
    seed: int = 0,
    group_by: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Split:
    """Write the `split_train_test` parts of `paths` to `output_directory`, and return them."""
    train_path, test_path = (Path(output_directory, name) for name in SPLIT_FILE_NAMES)
    for output in (train_path, test_path):
        check_output_is_not_input(output, list_source_files(map(Path, paths)))
    with (
        protect_output(train_path, "split", overwrite),
        protect_output(test_path, "split", overwrite),
    ):
        documents = read_corpus(*paths, format=format, encoding=encoding)
        split = split_train_test(documents, test_fraction, seed, group_by, records)
        write_corpus(split.train, train_path)
        write_corpus(split.test, test_path)
    return split
