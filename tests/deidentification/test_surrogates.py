import random
import re
from datetime import date, timedelta

import pytest

from kgner.deidentification.cleaning import Cleaner
from kgner.deidentification.editing import replace_spans
from kgner.deidentification.surrogates import SHIFT_DAYS, SurrogateGenerator
from kgner.document import Document, Entity

KEY = b"0123456789abcdef"


def clean_text(text, patient="7", key=KEY, entities=()):
    cleaner = Cleaner(surrogates=SurrogateGenerator(key, "病案号"))
    [(cleaned, _)] = cleaner([Document(text, list(entities), columns={"病案号": patient})])
    return cleaned


def parse_dates(text):
    return [date(*map(int, parts)) for parts in re.findall(r"(\d{4})\D(\d+)\D(\d+)", text)]


def test_intervals_between_dates_are_preserved():
    generator, shifts = random.Random(0), set()
    for patient in range(1, 21):
        first, second = (date(2019, 1, 1) + timedelta(generator.randrange(900)) for _ in range(2))
        text = f"{first}入院，{second.year}年{second.month}月{second.day}日复查"
        shifted_first, shifted_second = parse_dates(clean_text(text, patient).text)
        assert shifted_second - shifted_first == second - first
        shifts.add((first - shifted_first).days)
    assert len(shifts) > 15 and shifts <= set(SHIFT_DAYS)


def test_surrogates_are_stable_between_releases():
    cleaned = clean_text("患者张三于2020-03-05入院")
    assert (cleaned.text, cleaned.columns) == (
        "患者谢华嘉于2020-01-27入院",
        {"patient": "P19d8211bcff3db72"},
    )


def test_surrogates_depend_on_key_and_patient():
    results = [clean_text("头痛"), clean_text("头痛", "8"), clean_text("头痛", key=KEY[::-1])]
    assert len({document.columns["patient"] for document in results}) == 3
    assert KEY.decode() not in repr(Cleaner(surrogates=SurrogateGenerator(KEY, "id")))


@pytest.mark.parametrize(
    "value", ["20200305", "２０２０．３．５", "二〇二〇年三月五日", "20-03-05"]
)
def test_date_formats_receive_same_shift(value):
    [expected] = parse_dates(clean_text("于2020-03-05入院").text)
    numbers = "".join(x.zfill(2) for x in re.findall(r"\d+", clean_text(f"于{value}入院").text))
    assert numbers[-6:] == f"{expected:%y%m%d}"


def test_date_without_year_uses_preceding_year():
    text = clean_text("2020年2月28日入院，3月1日出院").text
    expected = parse_dates(text)[0] + timedelta(2)
    assert text.endswith(f"，{expected.month}月{expected.day}日出院")


def test_ambiguous_and_invalid_dates_are_masked():
    assert clean_text("05/03/2019及2019-02-30").text == "**********及**********"


def test_record_without_patient_is_masked():
    cleaner = Cleaner(surrogates=SurrogateGenerator(KEY, "病案号"))
    documents = [Document("姓名：张三", columns={"病案号": value}) for value in ("7", "", "不详")]
    _, *others = (document for document, _ in cleaner(documents))
    assert [(d.text, d.columns) for d in others] == [("姓名：**", {})] * 2
    assert cleaner.counts["Records masked, with no 病案号"] == 2


def test_entities_stay_aligned_with_surrogates():
    entities = [Entity(2, 4, "人名", "张三"), Entity(14, 16, "症状", "头痛")]
    cleaned = clean_text("患者张三于2020.3.5起头痛", entities=entities)
    name, symptom = (cleaned.text[e.start : e.end] for e in cleaned.entities)
    assert (cleaned.text.split("于")[0], symptom) == ("患者" + name, "头痛")
    assert "张三" not in repr(cleaned)


def test_replacement_preserves_entity_alignment():
    generator = random.Random(0)
    for _ in range(200):
        pieces = ["甲" * generator.randint(1, 4) for _ in range(5)]
        expected = [generator.choice([x, "乙" * generator.randint(0, 6)]) for x in pieces]
        offsets = [len("".join(pieces[:index])) for index in range(6)]
        entities = [Entity(offsets[index], offsets[index + 1], "x") for index in range(5)]
        replacements = [
            (e.start, e.end, x) for e, x in zip(entities, expected, strict=True) if "甲" not in x
        ]
        edited = replace_spans(Document("".join(pieces), entities), replacements)
        assert edited.text == "".join(expected)
        assert [e.text for e in edited.entities] == [x for x in expected if x]
