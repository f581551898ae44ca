from kgner import Document, Entity
from kgner.io import check
from kgner.io.check import LengthSummary, check_corpus


def make_document(text, *spans, id=None):
    return Document(text, [Entity(*span) for span in spans], id)


def get_locations(report):
    return {
        kind: [case.source_location for case in cases] for kind, cases in report.diagnostics.items()
    }


def test_valid_corpus_has_statistics_and_no_diagnostics():
    nested = make_document("左肺上叶癌", (0, 5, "dis"), (0, 4, "bod"), (0, 2, "bod"))
    report = check_corpus(
        [nested, make_document("无"), make_document("胃痛", (0, 1, "bod"))], [make_document("头痛")]
    )
    assert report.counts == check.CorpusStatistics(
        records=3,
        entities=4,
        records_without_entities=1,
        nested=2,
        types={"bod": 3, "dis": 1},
        text_lengths=LengthSummary(1, 2, 5, 5),
        entity_lengths=LengthSummary(1, 4, 5, 5),
    )
    assert report.diagnostics == {} and report.format_warnings() == []


def test_each_diagnostic_has_source_location():
    train = [
        make_document("胃痛", (0, 1, "bod"), id="a"),
        make_document("胃痛", (0, 1, "bod"), id="a"),
        make_document("胃痛", (0, 1, "sym")),
        make_document("头痛，", (0, 1, "BOD "), (1, 3, "sym")),
        make_document("左肺癌", (0, 2, "bod"), (1, 3, "dis")),
        make_document("咳", (0, 1, "dis"), (0, 1, "sym")),
        make_document(" "),
        make_document("\ufffd"),
    ]
    report = check_corpus(train, [Document("左 肺癌", source_location="dev, record 1")])
    assert get_locations(report) == {
        check.DUPLICATE_TEXTS: ["record 2"],
        check.REPEATED_IDS: ["record 2"],
        check.CONFLICTING_LABELS: ["record 3"],
        check.AMBIGUOUS_MENTIONS: ["record 3", "record 6"],
        check.LABEL_VARIANTS: ["record 4"],
        check.PUNCTUATED_SPANS: ["record 4"],
        check.CROSSING_SPANS: ["record 5"],
        check.TWO_LABELS: ["record 6"],
        check.BLANK_TEXTS: ["record 7"],
        check.REPLACEMENT_CHARACTERS: ["record 8"],
        check.SHARED_TEXTS: ["dev, record 1"],
    }
    assert f"{check.SHARED_TEXTS}: 1 (in dev, record 1: as record 5)" in report.format_warnings()
    assert len(report.format_warnings()) == 8
    assert not any("痛" in warning for warning in report.format_warnings())
    assert "'痛，' at 1-3" in str(report.to_dict())


def test_shared_patients_and_predictions_are_reported():
    train = [Document(text, columns={"住院号": "7"}) for text in ("胃痛", "头痛")]
    test = [
        Document("咳", columns={"住院号": 8}, predicted=True),
        Document("喘", columns={"住院号": 7}),
    ]
    assert get_locations(check_corpus(train, test)) == {
        check.SHARED_PATIENTS: ["record 2"],
        check.PREDICTIONS: ["record 1"],
    }
