"""Evaluation of a tagger or of prediction files: what `kgner evaluate` and `kgner score` run."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kgner.document import Document, Entity, check_gold
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io import read_corpus
from kgner.io.groups import get_group_columns, get_group_keys
from kgner.progress import ProgressCallback, ignore_progress
from kgner.scoring import tables
from kgner.scoring.alignment import align_predictions, count_shared_texts
from kgner.scoring.intervals import CONFIDENCE, Difference, compare_fixed_predictions
from kgner.scoring.scores import Scores, score

if TYPE_CHECKING:
    from kgner.model.tagger import KGEnhancedTagger

DEFAULT_EXAMPLE_COUNT = 3

log = logging.getLogger("kgner")


@dataclass(frozen=True)
class Evaluation:
    """The predictions and scores of one or more systems, by name. The first is the baseline."""

    gold: Sequence[Document]
    predictions: Mapping[str, Sequence[Sequence[Entity]]]
    scores: dict[str, Scores]
    # Each other system's F1 minus the baseline's.
    differences: dict[str, Difference]
    # The columns by which the intervals group the records.
    group_columns: list[str]

    @property
    def baseline(self) -> str:
        return next(iter(self.scores))

    def to_dict(self, examples: int = 0) -> dict[str, Any]:
        """Return the JSON form. For a single system, that is `Scores.to_dict(examples)`."""
        systems = {name: scores.to_dict(examples) for name, scores in self.scores.items()}
        if not self.differences:
            return systems[self.baseline]
        return {
            "systems": systems,
            "confidence": CONFIDENCE,
            "group_columns": self.group_columns,
            "comparisons": [
                {"variant": name, "baseline": self.baseline, **difference.to_dict()}
                for name, difference in self.differences.items()
            ],
        }

    def build_tables(self, examples: int | None = None) -> Iterator[tables.Table]:
        """Yield the tables. By default, only a single system's tables quote `examples`."""
        if not self.differences:
            count = DEFAULT_EXAMPLE_COUNT if examples is None else examples
            yield from tables.build_score_tables(self.scores[self.baseline], count)
            return
        rows = [[name, *tables.format_metrics(s.micro)] for name, s in self.scores.items()]
        header = ["System", "Precision", "Recall", "F1"]
        yield tables.Table("Scores", header, rows, "Strict micro scores in per cent.")
        note = (
            f"Paired intervals with joint {CONFIDENCE:.0%} confidence. They cover the choice of "
            f"test records{tables.describe_grouping(self.group_columns)}, but not the variation "
            "between training runs."
        )
        pairs = [(name, self.baseline, d) for name, d in self.differences.items()]
        yield tables.build_difference_table("Against the first system", pairs, note)
        yield from tables.build_breakdown_tables(self.scores, self.scores[self.baseline])
        for name, scores in self.scores.items() if examples else ():
            yield tables.build_example_table(f"Commonest errors: {name}", scores, examples or 0)


def read_gold(
    *paths: PathLike, format: str | None = None, encoding: str | None = None
) -> list[Document]:
    """Read `paths` as gold data. Raise if it has no entities or holds unreviewed predictions."""
    gold = read_corpus(*paths, format=format, encoding=encoding)
    check_gold(gold)
    if not _collect_labels(gold):
        raise KgnerError(f"{paths[0]} has no entities to score against. Give a labelled file.")
    return gold


def score_systems(
    gold: Sequence[Document],
    predictions: Mapping[str, Sequence[Sequence[Entity]]],
    training: Sequence[Document] = (),
    group_by: str | None = None,
) -> Evaluation:
    """Score each system in `predictions`, and compare the others with the first.

    The intervals treat the records of one `group_by` value, by default one patient or note, as a
    single observation.
    """
    if not predictions:
        raise KgnerError("`predictions` must contain at least one system.")
    if shared_count := count_shared_texts(gold, training):
        log.warning(
            f"{shared_count:,} of these records are also training records, "
            "which inflates the scores."
        )
    scores = {name: score(gold, entities, training) for name, entities in predictions.items()}
    (_, baseline), *others = scores.items()
    differences = {}
    if others:
        intervals = compare_fixed_predictions(
            [system for _, system in others], baseline, get_group_keys(gold, group_by)
        )
        differences = dict(zip((name for name, _ in others), intervals, strict=True))
    return Evaluation(gold, predictions, scores, differences, get_group_columns(gold, group_by))


def score_files(
    paths: Sequence[PathLike],
    gold: Sequence[Document],
    training: Sequence[Document] = (),
    *,
    format: str | None = None,
    encoding: str | None = None,
    group_by: str | None = None,
) -> Evaluation:
    """Read one system's predictions from each of `paths`, and score them as `score_systems`."""
    predictions = {}
    for path in map(str, paths):
        if path in predictions:
            raise KgnerError(f"{path} is given twice. Give each prediction file once.")
        documents = read_corpus(path, format=format, encoding=encoding, strict=True)
        if unknown := sorted(_collect_labels(documents) - _collect_labels(gold)):
            log.warning(
                f"The gold data has no {', '.join(unknown)}, "
                f"so those predictions in {path} count as wrong."
            )
        try:
            predictions[path] = align_predictions(documents, gold)
        except KgnerError as error:
            raise KgnerError(f"Cannot score {path}. {error}") from None
    return score_systems(gold, predictions, training, group_by)


def evaluate_tagger(
    tagger: "KGEnhancedTagger",
    gold: Sequence[Document],
    training: Sequence[Document] = (),
    progress: ProgressCallback = ignore_progress,
) -> Evaluation:
    """Tag the texts of `gold` with `tagger`, and score the result as the system "model"."""
    check_gold(gold)
    tagger.warn_if_trained_on(gold)
    if unknown := sorted(_collect_labels(gold) - set(tagger.labels)):
        log.warning(f"The model has no type {', '.join(unknown)}, so those count as missed.")
    predicted = []
    for entities in tagger.predict_many(document.text for document in gold):
        predicted.append(entities)
        progress("Tagging", len(predicted), len(gold))
    return score_systems(gold, {"model": predicted}, training)


def _collect_labels(documents: Iterable[Document]) -> set[str]:
    return {entity.label for document in documents for entity in document.entities}
