"""Samples, train/test splits and folds, stratified by entity type."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.io.groups import get_group_columns, get_group_keys

__all__ = [
    "Split",
    "get_group_keys",
    "make_folds",
    "make_splits",
    "sample_documents",
    "split_train_test",
]

DEFAULT_TEST_FRACTION = 0.2
MIN_TEST_RECORDS = 2


class Split(NamedTuple):
    train: list[Document]
    test: list[Document]


def make_splits(
    train: list[Document],
    test: list[Document],
    *,
    folds: int | None,
    records: int | None,
    group_by: str | None = None,
) -> list[Split]:
    """Return the given split, or `folds` folds of both parts, with `records` training records."""
    if not any(document.entities for document in train):
        raise KgnerError(
            "The training data has no entities. `kgner check FILE` shows what was read."
        )
    if folds is not None:
        splits = make_folds(train + test, folds, group_by)
    elif len(test) >= MIN_TEST_RECORDS and any(document.entities for document in test):
        splits = [Split(train, test)]
        _warn_about_shared_groups(train, test, group_by)
    else:
        raise KgnerError(
            f"A study needs --test with at least {MIN_TEST_RECORDS} records and some "
            "entities, or --folds to cross-validate."
        )
    if records is None:
        return splits
    if not 0 < records <= (max_records := min(len(split.train) for split in splits)):
        raise KgnerError(
            f"There are {max_records:,} records to train on, so --records cannot be {records}."
        )
    return [Split(sample_documents(split.train, records), split.test) for split in splits]


def sample_documents(documents: Sequence[Document], size: int, seed: int = 0) -> list[Document]:
    """Return `size` documents in input order. Samples with one `seed` are nested."""
    return [documents[index] for index in sorted(_rank_documents(documents, seed)[:size])]


def split_train_test(
    documents: Sequence[Document],
    test_fraction: float = DEFAULT_TEST_FRACTION,
    seed: int = 0,
    group_by: str | None = None,
    records: int | None = None,
) -> Split:
    """Hold out about `test_fraction` of the distinct texts, and train on at most `records`.

    No group of `get_group_keys(documents, group_by)` is divided.
    """
    keys = get_group_keys(documents, group_by)
    groups = _collect_groups(documents, keys)
    text_count = sum(map(len, groups.values()))
    if not 0 < test_fraction < 1 or not 0 < round(test_fraction * text_count) < text_count:
        raise KgnerError(
            f"A fraction of {test_fraction:g} of {text_count:,} different texts leaves one side "
            "empty. Give --test a fraction between 0 and 1, such as 0.2."
        )
    if len(groups) < 2:
        raise KgnerError(
            f"All records are in one group by {', '.join(get_group_columns(documents, group_by))}. "
            "Give --group-by another column, or `text` to keep only equal texts together."
        )
    merged = [Document("", [e for d in group for e in d.entities]) for group in groups.values()]
    group_keys, test_keys = list(groups), set()
    remaining = round(test_fraction * text_count)
    for index in _rank_documents(merged, seed):
        if (size := len(groups[group_keys[index]])) <= remaining:
            test_keys.add(group_keys[index])
            remaining -= size
    test_keys = test_keys or {min(groups, key=lambda key: len(groups[key]))}
    train, test = _partition_documents(documents, [key in test_keys for key in keys])
    return Split(sample_documents(train, records, seed) if records else train, test)


def make_folds(
    documents: Sequence[Document], folds: int, group_by: str | None = None
) -> list[Split]:
    """Return `folds` splits that test each document once and divide no group."""
    if folds < 2:
        raise KgnerError(f"Cross-validation needs at least 2 folds, not {folds}.")
    keys = get_group_keys(documents, group_by)
    groups = _collect_groups(documents, keys)
    if len(groups) < folds * MIN_TEST_RECORDS:
        columns = ", ".join(get_group_columns(documents, group_by))
        raise KgnerError(
            f"{folds} folds need {folds * MIN_TEST_RECORDS} "
            f"{f'groups by {columns}' if columns else 'different texts'}, "
            f"and there are {len(groups)}. Use fewer folds."
        )
    indices = chain.from_iterable(_shuffle_strata(documents, random.Random(0)))
    fold_sizes, fold_by_key = [0] * folds, {}
    for key in sorted(dict.fromkeys(keys[i] for i in indices), key=lambda key: -len(groups[key])):
        fold_by_key[key] = fold_sizes.index(min(fold_sizes))
        fold_sizes[fold_by_key[key]] += len(groups[key])
    return [
        _partition_documents(documents, [fold_by_key[key] == fold for key in keys])
        for fold in range(folds)
    ]


def _warn_about_shared_groups(
    train: list[Document], test: list[Document], group_by: str | None
) -> None:
    if columns := get_group_columns(train + test, group_by):
        test_keys = get_group_keys(train + test, group_by)[len(train) :]
        if shared_count := sum(key < len(train) for key in test_keys):
            logging.getLogger("kgner").warning(
                "Test records that share their text or %s with a training record: %d. "
                "`kgner split` keeps such records on one side.",
                ", ".join(columns),
                shared_count,
            )


def _collect_groups(documents: Sequence[Document], keys: list[int]) -> dict[int, list[Document]]:
    """Return each group's documents, one per distinct text."""
    groups = defaultdict(list)
    for key, document in {d.text: (k, d) for k, d in zip(keys, documents, strict=True)}.values():
        groups[key].append(document)
    return groups


def _partition_documents(documents: Sequence[Document], is_test: list[bool]) -> Split:
    split = Split([], [])
    for document, flag in zip(documents, is_test, strict=True):
        (split.test if flag else split.train).append(document)
    return split


def _rank_documents(documents: Sequence[Document], seed: int) -> list[int]:
    """Return a permutation of the indices in which every prefix is a stratified sample."""
    rng = random.Random(seed)
    quantiles: dict[int, float] = {}
    for stratum in _shuffle_strata(documents, rng):
        offset = rng.random()
        quantiles |= {index: (rank + offset) / len(stratum) for rank, index in enumerate(stratum)}
    return sorted(quantiles, key=quantiles.__getitem__)


def _shuffle_strata(documents: Sequence[Document], rng: random.Random) -> list[list[int]]:
    """Return shuffled indices, grouped by the rarest label in each document."""
    frequency = Counter(entity.label for document in documents for entity in document.entities)
    strata = defaultdict(list)
    for index, document in enumerate(documents):
        types = ((frequency[entity.label], entity.label) for entity in document.entities)
        strata[min(types, default=(0, ""))].append(index)
    return [rng.sample(strata[key], len(strata[key])) for key in sorted(strata)]
