import random

import pytest

from kgner.deidentification import cleaning
from kgner.deidentification.cleaning import Cleaner
from kgner.document import Document, Entity, Section
from kgner.errors import KgnerError


def make_document(text, *spans, **fields):
    return Document(text, [Entity(s, e, label, text[s:e]) for s, e, label in spans], **fields)


def clean_document(cleaner, document):
    [(cleaned, _)] = cleaner([document])
    return cleaned


def test_types_are_renamed_merged_and_dropped_with_counts():
    cleaner = Cleaner(rename={"a": "c", "b": "c"}, drop=["d"])
    cleaned = clean_document(
        cleaner, make_document("肺癌咳嗽", (0, 2, "a"), (0, 2, "b"), (2, 4, "d"))
    )
    assert cleaned.entities == [Entity(0, 2, "c", "肺癌")]
    assert +cleaner.counts == {
        "Entities renamed from a to c": 1,
        "Entities renamed from b to c": 1,
        "Entities merged with one of the same span and type": 1,
        "Entities of type d dropped": 1,
    }


def test_invalid_characters_are_removed_before_masking():
    cleaner = Cleaner()
    text = "\ufeff138\u200b00000000\r\n𬌗\x00面 \\U0004\ufffd"
    cleaned = clean_document(cleaner, make_document(text, (0, 1, "x"), (15, 18, "x")))
    assert cleaned.text == "***********\n𬌗面 "
    assert cleaned.entities == [Entity(12, 14, "x", "𬌗面")]
    assert cleaner.counts["Entities dropped, with no character left"] == 1


def test_character_removal_preserves_entity_alignment():
    generator = random.Random(0)
    removed = dict.fromkeys(map(ord, " \n\x07\u200b\ue000\ud800"))
    for _ in range(300):
        text = "".join(generator.choices([*"肺癌𬌗a", *map(chr, removed)], k=15))
        spans = [(*sorted(generator.sample(range(16), 2)), label) for label in "abc"]
        cleaner = Cleaner(remove_spaces=True, masking=False)
        cleaned = clean_document(cleaner, make_document(text, *spans))
        expected = {label: text[s:e].translate(removed) for s, e, label in spans}
        assert cleaned.text == text.translate(removed)
        assert all(e.text == cleaned.text[e.start : e.end] for e in cleaned.entities)
        assert {e.label: e.text for e in cleaned.entities} == {
            k: v for k, v in expected.items() if v
        }


def test_masked_text_is_removed_from_all_fields():
    person = Entity(3, 5, "人名", "张三", code="张三", term="张三", similarity=1.0)
    document = Document("姓名：张三", [person], "张三.txt", {"备注": "张三"}, "张三.txt")
    cleaned = clean_document(Cleaner(), document)
    assert cleaned == Document("姓名：**", [Entity(3, 5, "人名", "**")], "1")
    assert "张三" not in repr(cleaned)


def test_without_masking_ids_and_columns_pass_through():
    document = Document("姓名：张三", id="7", columns={"科室": "内科"})
    assert clean_document(Cleaner(masking=False), document) == document


def test_tagger_and_mask_types_add_masks():
    def tag_texts(texts):
        return [[Entity(0, 2, "人名"), Entity(2, 4, "症状")] for _ in texts]

    document = make_document("小宝头痛，示例厂，小宝", (5, 8, "单位"))
    assert clean_document(Cleaner(tagger=tag_texts), document).text == "****，示例厂，**"
    restricted = Cleaner(tagger=tag_texts, mask_types=["人名", "单位"])
    assert clean_document(restricted, document).text == "**头痛，***，**"


def test_outliers_are_classified_across_batches(monkeypatch):
    monkeypatch.setattr(cleaning, "BATCH_SIZE", 30)
    texts = ["咳" * 100] * 30 + ["咳" * 700, "咳" * 900, "咳" * 5, " \n", "咳" * 50 + "\ufffd" * 50]
    results = list(Cleaner()(map(Document, texts)))
    assert [document.id for document, _ in results] == [str(n) for n in range(1, 36)]
    reasons = [outlier for _, outlier in results]
    assert reasons == [None] * 31 + ["too long", "too short", "empty", "garbled"]


def test_small_input_uses_only_explicit_length_limits():
    documents = [Document("咳" * length) for length in (1, 50, 5000)]
    assert [outlier for _, outlier in Cleaner()(documents)] == [None] * 3
    limited = Cleaner(min_length=2, max_length=50)
    assert [outlier for _, outlier in limited(documents)] == ["too short", None, "too long"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unmasked": ["dates"]}, "dates is no kind"),
        ({"rename": {"a": "b"}, "drop": ["a"]}, "both renamed and dropped"),
        ({"mask_types": ["a"], "masking": False}, "need masking"),
        ({"mask_types": ["nmae"]}, "No entity has the type nmae"),
        ({"keep_columns": ["ward"]}, "No record has the column ward"),
        ({"min_length": 9, "max_length": 3}, "above --max-length"),
        ({"min_length": 9, "outliers": False}, "Length limits"),
    ],
)
def test_invalid_options_raise_error(options, message):
    with pytest.raises(KgnerError, match=message):
        clean_document(Cleaner(**options), make_document("肺癌", (0, 2, "a")))


def test_only_entity_fields_that_quote_masked_text_are_removed():
    entity = Entity(6, 8, "症状", "头痛", assertion="present", cue="张三", term="头痛")
    document = Document("姓名：张三，头痛", [entity])
    [cleaned] = clean_document(Cleaner(), document).entities
    assert (cleaned.cue, cleaned.assertion, cleaned.term) == (None, "present", "头痛")
    assert entity.cue == "张三"


def test_sections_stay_aligned_and_predictions_stay_marked():
    document = Document("\u200b男。主诉：头痛", sections=[Section(3, 8, "主诉")], predicted=True)
    cleaned = clean_document(Cleaner(), document)
    assert (cleaned.sections, cleaned.predicted) == ([Section(2, 7, "主诉")], True)
