from kgner.model.decoding.spans import find_nested_label_pairs
from kgner.sample import sample_corpus


def test_sample_corpus_is_nested_and_its_splits_are_disjoint():
    train, test = sample_corpus()
    assert (len(train), len(test)) == (303, 60)
    assert len({document.text for document in train + test}) == 363
    assert not any(set(document.text) & set("[]{}") for document in train + test)
    for part in (train, test):
        labels = {entity.label for document in part for entity in document.entities}
        assert labels == {"身体", "疾病", "症状", "检查", "治疗", "药物"}
        assert {inner for _, inner in find_nested_label_pairs(part)} == {"身体"}
