"""Coverage of the training and test mentions by each lexicon, and detection of test leakage."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scipy.stats import fisher_exact

from graph_build import list_graph_terms, load_shipped_terms
from kgner.document import Document, Term
from kgner.experiments.plan import Arm
from kgner.io import read_terms
from kgner.io.splits import Split
from kgner.knowledge.vectors import GraphVectors
from kgner.text.normalization import get_default_normalizer

SHIPPED_GRAPH = "shipped graph"
# The thresholds of `LexiconCoverage.leak_evidence`. docs/experiments.md explains them.
MIN_COVERED_MENTIONS = 5
MAX_TEST_ONLY_COVERAGE = 0.9
MAX_TEST_TERM_FRACTION = 0.5
MAX_COVERAGE_EXCESS = 0.1
SIGNIFICANCE = 0.001


class Coverage(NamedTuple):
    covered: int
    total: int

    @property
    def fraction(self) -> float:
        return self.covered / self.total if self.total else 0.0


@dataclass(frozen=True)
class LexiconCoverage:
    """How many distinct mentions are terms of a lexicon. Counts are means over the folds."""

    name: str
    variants: list[str]  # The variants that read it.
    term_count: int
    train: Coverage
    test: Coverage
    train_only: Coverage
    test_only: Coverage

    @property
    def leak_evidence(self) -> str | None:
        """Why the lexicon appears to be derived from the test entities, or None."""
        test_only, train_only = self.test_only, self.train_only
        if self.name == SHIPPED_GRAPH or test_only.covered < MIN_COVERED_MENTIONS:
            return None
        evidence = f"it has {test_only.fraction:.0%} of the test mentions that training lacks"
        if test_only.fraction > MAX_TEST_ONLY_COVERAGE:
            return evidence
        term_fraction = test_only.covered / (self.term_count - self.train.covered)
        if term_fraction > MAX_TEST_TERM_FRACTION:
            return f"{term_fraction:.0%} of its terms outside the training data are test mentions"
        table = [[part.covered, part.total - part.covered] for part in (test_only, train_only)]
        is_significant = fisher_exact(table, alternative="greater").pvalue < SIGNIFICANCE
        if is_significant and test_only.fraction - train_only.fraction > MAX_COVERAGE_EXCESS:
            return f"{evidence}, but {train_only.fraction:.0%} of those found only in training"
        return None

    def to_dict(self) -> dict[str, Any]:
        parts = ("train", "test", "train_only", "test_only")
        return {
            "name": self.name,
            "variants": self.variants,
            "terms": self.term_count,
            **{part: getattr(self, part)._asdict() for part in parts},
            "leak_evidence": self.leak_evidence,
        }


def measure_lexicons(
    arms: Sequence[Arm],
    splits: Sequence[Split],
    vectors: Path | None,
    shared_lexicons: Mapping[str, Sequence[Term]],
) -> list[LexiconCoverage]:
    """Return the coverage of each graph and term list whose terms one of `arms` reads."""
    readers: dict[str | Path, list[str]] = defaultdict(list)
    for arm in arms:
        if arm.config.reads_terms:
            graph = arm.variant.vectors or vectors or SHIPPED_GRAPH
            for source in (graph, *shared_lexicons, *arm.variant.lexicon):
                readers[source].append(arm.name)

    def load_terms(source: str | Path) -> Iterable[Sequence]:
        if isinstance(source, str):
            return shared_lexicons[source] if source in shared_lexicons else load_shipped_terms()
        if source.is_dir():
            return list_graph_terms(GraphVectors.load(source).triples)
        return read_terms(source)

    mentions = [tuple(map(_collect_mentions, split)) for split in splits]
    folds = [(train, test, train - test, test - train) for train, test in mentions]
    lexicons = []
    for source, variants in readers.items():
        terms = _normalize_texts(term[0] for term in load_terms(source))
        coverages = [_compute_coverage(terms, parts) for parts in zip(*folds, strict=True)]
        name = source.resolve().name if isinstance(source, Path) else source
        lexicons.append(LexiconCoverage(name, variants, len(terms), *coverages))
    return lexicons


def _compute_coverage(terms: set[str], mentions_by_fold: Sequence[set[str]]) -> Coverage:
    covered = sum(len(terms & mentions) for mentions in mentions_by_fold)
    total, fold_count = sum(map(len, mentions_by_fold)), len(mentions_by_fold)
    return Coverage(covered // fold_count, total // fold_count)


def _collect_mentions(documents: Iterable[Document]) -> set[str]:
    return _normalize_texts(d.text[e.start : e.end] for d in documents for e in d.entities)


def _normalize_texts(texts: Iterable[str]) -> set[str]:
    return set(map(str.strip, get_default_normalizer().normalize_many(list(texts))))
