"""Precision, recall and F1 of exact spans, overall and by type, frequency and error kind."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, field
from operator import add
from typing import Any

from kgner.document import Document, Entity, Span, check_gold
from kgner.errors import KgnerError
from kgner.io.nesting import find_nested_spans
from kgner.scoring.mistakes import KINDS, Mistake, pair_errors

FAMILIARITIES = ("seen", "rare", "unseen")
MAX_RARE_FREQUENCY = 2
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Average:
    precision: float
    recall: float
    f1: float


@dataclass
class Counts:
    """The numbers of correct, predicted and gold entities. A ratio with denominator 0 is 0."""

    correct: int = 0
    predicted: int = 0
    gold: int = 0

    @property
    def precision(self) -> float:
        return _divide_or_zero(self.correct, self.predicted)

    @property
    def recall(self) -> float:
        return _divide_or_zero(self.correct, self.gold)

    @property
    def f1(self) -> float:
        return _divide_or_zero(2 * self.correct, self.predicted + self.gold)

    def count_span(self, predicted: bool, gold: bool) -> None:
        """Count one span, given whether it is `predicted` and whether it is `gold`."""
        self.correct += predicted and gold
        self.predicted += predicted
        self.gold += gold

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(add, astuple(self), astuple(other)))

    def to_dict(self) -> dict[str, Any]:
        return {"precision": self.precision, "recall": self.recall, "f1": self.f1, **asdict(self)}


@dataclass
class Recall:
    """The numbers of correctly predicted and of gold entities in a subset of the gold data."""

    correct: int = 0
    gold: int = 0

    @property
    def recall(self) -> float:
        return _divide_or_zero(self.correct, self.gold)

    def to_dict(self) -> dict[str, Any]:
        return {"recall": self.recall, **asdict(self)}


@dataclass
class Scores:
    """Scores from 0 to 1. The parts that need training documents are empty without them."""

    micro: Counts
    by_type: dict[str, Counts]
    # Gold entities that lie inside another.
    nested: Recall
    # By how often the mention is an entity in training: seen, rare or unseen.
    by_familiarity: dict[str, Counts]
    training_frequency: dict[str, int]
    # The expected calibration error; None where predictions have no scores.
    calibration_error: float | None
    mistakes: list[Mistake] = field(repr=False)
    by_document: list[Counts] = field(repr=False)

    @property
    def macro(self) -> Average:
        """The unweighted mean over every gold or predicted type."""
        return self._compute_average([1] * len(self.by_type))

    @property
    def weighted(self) -> Average:
        """The mean over types, weighted by their gold entities."""
        return self._compute_average([counts.gold for counts in self.by_type.values()])

    @property
    def errors(self) -> dict[str, int]:
        counted = Counter(mistake.kind for mistake in self.mistakes)
        return {kind: counted[kind] for kind in KINDS}

    @property
    def confusion(self) -> Counter[tuple[str, str | None, str | None]]:
        """Errors by (kind, gold type, predicted type)."""
        return Counter(
            (kind, gold.label if gold else None, predicted.label if predicted else None)
            for kind, _, gold, predicted in self.mistakes
        )

    def find_frequent_errors(self, kind: str, limit: int = 5) -> list[tuple[Mistake, int]]:
        """Return the `limit` most frequent errors of `kind`, each as (first case, count)."""
        groups = defaultdict(list)
        for mistake in self.mistakes:
            if mistake.kind == kind:
                pair = (mistake.gold, mistake.predicted)
                groups[tuple((e.text, e.label) for e in pair if e)].append(mistake)
        most_frequent = sorted(groups.values(), key=len, reverse=True)[:limit]
        return [(cases[0], len(cases)) for cases in most_frequent]

    def to_dict(self, examples: int = 0) -> dict[str, Any]:
        """Return the JSON form. It contains mention text only if `examples` is positive."""
        by_type = {label: counts.to_dict() for label, counts in self.by_type.items()}
        for label, row in by_type.items() if self.by_familiarity else ():
            row["training"] = self.training_frequency.get(label, 0)
        result = {
            "micro": self.micro.to_dict(),
            "macro": asdict(self.macro),
            "weighted": asdict(self.weighted),
            "by_type": by_type,
            "by_familiarity": {name: c.to_dict() for name, c in self.by_familiarity.items()},
            "nested": self.nested.to_dict(),
            "errors": self.errors,
            "confusion": [
                {"kind": kind, "gold": gold, "predicted": predicted, "count": count}
                for (kind, gold, predicted), count in self.confusion.most_common()
            ],
            "calibration_error": self.calibration_error,
        }
        if examples:
            result["examples"] = {
                kind: [
                    _serialize_example(*error)
                    for error in self.find_frequent_errors(kind, examples)
                ]
                for kind in KINDS
            }
        return result

    def _compute_average(self, weights: Sequence[int]) -> Average:
        def compute_mean(name: str) -> float:
            pairs = zip(weights, self.by_type.values(), strict=True)
            return _divide_or_zero(
                sum(w * getattr(counts, name) for w, counts in pairs), sum(weights)
            )

        return Average(compute_mean("precision"), compute_mean("recall"), compute_mean("f1"))


def score(
    gold: Sequence[Document],
    predicted: Sequence[Sequence[Entity]],
    training: Sequence[Document] = (),
) -> Scores:
    """Score one list of entities for each gold document. A repeated span counts once."""
    if len(gold) != len(predicted):
        raise KgnerError(
            f"There are {len(predicted):,} lists of predictions for {len(gold):,} gold documents. "
            "Give one list for each document, in order."
        )
    check_gold(gold)
    training_entities = [
        (d.text[start:end], label) for d in training for start, end, label in _get_spans(d)
    ]
    mentions = Counter(mention for mention, _ in training_entities)
    micro, nested = Counts(), Recall()
    by_type: dict[str, Counts] = defaultdict(Counts)
    by_familiarity = {name: Counts() for name in FAMILIARITIES}
    by_document, mistakes, confidences = [], [], []

    for number, (document, entities) in enumerate(zip(gold, predicted, strict=True), 1):
        text, expected = document.text, _get_spans(document)
        actual = {entity.span: entity.score for entity in entities}
        by_document.append(Counts())
        for span in expected | actual.keys():
            start, end, label = span
            familiarity_counts = by_familiarity[_classify_familiarity(mentions[text[start:end]])]
            for counts in (micro, by_type[label], familiarity_counts, by_document[-1]):
                counts.count_span(span in actual, span in expected)
        nested_spans = find_nested_spans(expected)
        nested.gold += len(nested_spans)
        nested.correct += len(actual.keys() & nested_spans)
        confidences += [(s, span in expected) for span, s in actual.items() if s is not None]
        record = str(number) if document.id is None else document.id
        for kind, *pair in pair_errors(expected, actual.keys()):
            gold_entity, predicted_entity = (
                Entity(*span, text[span[0] : span[1]]) if span else None for span in pair
            )
            mistakes.append(Mistake(kind, record, gold_entity, predicted_entity))

    return Scores(
        micro=micro,
        by_type=dict(sorted(by_type.items(), key=lambda item: (-item[1].gold, item[0]))),
        nested=nested,
        by_familiarity=by_familiarity if training else {},
        training_frequency=dict(Counter(label for _, label in training_entities)),
        calibration_error=_compute_calibration_error(confidences),
        mistakes=mistakes,
        by_document=by_document,
    )


def _get_spans(document: Document) -> set[Span]:
    return {entity.span for entity in document.entities}


def _classify_familiarity(mentions: int) -> str:
    return "seen" if mentions > MAX_RARE_FREQUENCY else "rare" if mentions else "unseen"


def _compute_calibration_error(confidences: Sequence[tuple[float, bool]]) -> float | None:
    """Return the expected calibration error, or None unless all scores lie in [0, 1]."""
    if not confidences or not all(0 <= confidence <= 1 for confidence, _ in confidences):
        return None
    bin_errors = [0.0] * CALIBRATION_BINS
    for confidence, is_correct in confidences:
        bin_errors[min(int(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)] += (
            confidence - is_correct
        )
    return sum(map(abs, bin_errors)) / len(confidences)


def _serialize_example(mistake: Mistake, count: int) -> dict[str, Any]:
    pair = {"gold": mistake.gold, "predicted": mistake.predicted}
    entities = {
        side: {"start": e.start, "end": e.end, "label": e.label, "text": e.text} if e else None
        for side, e in pair.items()
    }
    return {"count": count, "record": mistake.record, **entities}


def _divide_or_zero(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0
