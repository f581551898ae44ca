from collections import Counter
from dataclasses import replace

import pytest

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.io.groups import get_group_columns
from kgner.io.splits import (
    get_group_keys,
    make_folds,
    make_splits,
    sample_documents,
    split_train_test,
)

LABELS = ["common"] * 160 + ["medium"] * 32 + ["rare"] * 8
DOCUMENTS = [Document(f"字{n}", [Entity(0, 1, label)]) for n, label in enumerate(LABELS)]
# 15 patients with 1, 3, 5, ... notes.
PATIENT_NOTES = [replace(d, columns={"住院号": int(n**0.5)}) for n, d in enumerate(DOCUMENTS)]


def count_labels(documents):
    return Counter(document.entities[0].label for document in documents)


def get_texts(documents):
    return {document.text for document in documents}


def get_patients(documents):
    return {document.columns["住院号"] for document in documents}


def make_documents(column, values, texts="abcdefgh"):
    return [Document(t, columns={column: v}) for t, v in zip(texts, values, strict=False)]


@pytest.mark.parametrize("seed", range(5))
def test_samples_are_stratified_and_nested(seed):
    small, large = sample_documents(DOCUMENTS, 25, seed), sample_documents(DOCUMENTS, 100, seed)
    assert count_labels(small) == {"common": 20, "medium": 4, "rare": 1}
    assert get_texts(small) < get_texts(large)
    assert small != sample_documents(DOCUMENTS, 25, seed + 1)
    assert sample_documents(DOCUMENTS, 200, seed) == DOCUMENTS
    assert split_train_test(DOCUMENTS, 0.125, seed).test == small


def test_folds_are_stratified_and_test_each_record_once():
    splits = make_folds(DOCUMENTS, 4)
    assert set().union(*(get_texts(split.test) for split in splits)) == get_texts(DOCUMENTS)
    for split in splits:
        assert count_labels(split.test) == {"common": 40, "medium": 8, "rare": 2}
        assert get_texts(split.train) == get_texts(DOCUMENTS) - get_texts(split.test)


def test_duplicate_texts_share_a_fold():
    for split in make_folds(DOCUMENTS * 2, 3):
        assert get_texts(split.train).isdisjoint(get_texts(split.test))


@pytest.mark.parametrize("column", ["住院号", "病案号 ", "患者ＩＤ", "Patient_ID", "MRN", "姓名"])
def test_patient_column_groups_transitively_with_equal_texts(column):
    documents = make_documents(column, [7, "7 ", 8.0, "8", "", None, "-", "-"], "abbcdefg")
    assert get_group_columns(documents) == [column]
    assert get_group_keys(documents) == [0, 0, 0, 0, 4, 5, 6, 7]
    assert get_group_keys(documents, "text") == [0, 1, 1, 3, 4, 5, 6, 7]


def test_other_columns_group_only_when_named():
    documents = make_documents("科室", ["骨科", "眼科", "骨科"])
    assert get_group_keys(documents) == [0, 1, 2]
    assert get_group_keys(documents, "科室") == [0, 1, 0]
    with pytest.raises(KgnerError, match="No record has the --group-by column '病区'"):
        get_group_keys(documents, "病区")


def test_nested_patient_column_groups():
    documents = make_documents("meta", [{"病案号": 1}, {"病案号": 2}, {"病案号": 1}])
    assert get_group_keys(documents) == [0, 1, 0]


def test_repeated_id_groups_within_one_file_unless_named():
    locations = ["a, record 1", "a, record 2", "b, record 1"]
    documents = [Document(location, id="1", source_location=location) for location in locations]
    assert get_group_keys(documents) == [0, 0, 2]
    assert get_group_columns(documents[1:]) == []
    assert get_group_keys(documents, "id") == [0, 0, 0]


@pytest.mark.parametrize("seed", range(10))
def test_split_separates_patients_and_approximates_test_fraction(seed):
    train, test = split_train_test(PATIENT_NOTES, seed=seed)
    assert get_patients(train).isdisjoint(get_patients(test))
    assert len(train) + len(test) == 200 and 30 <= len(test) <= 50


def test_folds_separate_patients_and_are_balanced():
    for train, test in make_splits(PATIENT_NOTES, [], folds=4, records=None):
        assert get_patients(train).isdisjoint(get_patients(test))
        assert 45 <= len(test) <= 55


@pytest.mark.parametrize("test_fraction", [0.2, 0.8])
def test_two_large_groups_leave_no_side_empty(test_fraction):
    train, test = split_train_test(make_documents("住院号", "11112222"), test_fraction)
    assert (len(train), len(test)) == (4, 4)


def test_single_group_raises_error():
    with pytest.raises(KgnerError, match="one group by 住院号"):
        split_train_test(make_documents("住院号", "1111"), 0.5)


def test_given_split_with_shared_patient_logs_warning(caplog):
    make_splits(PATIENT_NOTES[:5], PATIENT_NOTES[5:12], folds=None, records=None)
    assert "text or 住院号 with a training record: 4" in caplog.text


@pytest.mark.parametrize(
    "train, test, folds, records, message",
    [
        (DOCUMENTS, [], None, None, "needs --test"),
        ([Document("字")], DOCUMENTS, None, None, "no entities"),
        (DOCUMENTS[:5], [], 3, None, "fewer folds"),
        (PATIENT_NOTES, [], 8, None, "16 groups by 住院号"),
        (DOCUMENTS, [], 2, 101, "100 records to train on"),
    ],
)
def test_impossible_splits_raise_error(train, test, folds, records, message):
    with pytest.raises(KgnerError, match=message):
        make_splits(train, test, folds=folds, records=records)
