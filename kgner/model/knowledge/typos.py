"""Matching terms across one mistyped character, as evidence for the network."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kgner.model.knowledge.characters import CharacterTable
from kgner.model.knowledge.featurizer import Arrays, FeaturizerResources, MatchedText
from kgner.model.knowledge.lexicon import expand_matches
from kgner.text import similarity
from kgner.text.substitution import SubstitutionMatcher, Substitutions
from kgner.text.vocabulary import Vocabulary

SIMILARITY_CLASS_COUNT = 4
# A term of at least this length also matches across an unrelated character.
MIN_UNRELATED_LENGTH = 5


class TypoFeaturizer(CharacterTable):
    """Adds near matches to a text's term matches, and indicates how similar each typo is."""

    reads_terms = matches_terms = True

    def __init__(self, tables: Arrays) -> None:
        super().__init__(tables)
        self.similarity_table = tables["rows"].reshape(-1, 3, similarity.IDS_PER_KIND)

    @classmethod
    def build_rows(cls, resources: FeaturizerResources) -> NDArray:
        table = similarity.build_similarity_table(resources.characters, resources.triples)
        return table.reshape(len(table), 3 * similarity.IDS_PER_KIND)

    @property
    def size(self) -> int:
        return 2 * SIMILARITY_CLASS_COUNT

    def index_terms(self, terms: Sequence[str], vocabulary: Vocabulary) -> None:
        self._matcher, self._vocabulary = SubstitutionMatcher(terms), vocabulary

    def compute_features(self, matched_text: MatchedText) -> NDArray:
        """Return indicators of near matches and their typos, and extend `matched_text.matches`."""
        typos, classes = self._find_typos(matched_text)
        # Later rows take precedence for a span, so exact matches come last.
        matched_text.matches = np.vstack([typos.matches, matched_text.matches])
        match, position, _ = expand_matches(typos.matches[:, 1], typos.matches[:, 2])
        indicators = np.zeros((len(matched_text.codes), self.size), dtype=np.float32)
        indicators[position, classes[match]] = 1
        indicators[typos.positions, SIMILARITY_CLASS_COUNT + classes] = 1
        return indicators

    def _find_typos(self, matched_text: MatchedText) -> tuple[Substitutions, NDArray]:
        """Return the plausible substitutions and their similarity classes, most similar last."""
        found = self._matcher.find(matched_text.codes)
        typed = self.similarity_table[matched_text.characters[found.positions]]
        expected = self.similarity_table[self._vocabulary.get_ids(found.expected)]
        classes = similarity.classify_similarity(typed, expected)
        is_long = found.matches[:, 2] - found.matches[:, 1] >= MIN_UNRELATED_LENGTH
        have_readings = (typed[:, -1, 0] > 0) & (expected[:, -1, 0] > 0)
        selected = np.flatnonzero(have_readings & ((classes != similarity.UNRELATED) | is_long))
        selected = selected[np.argsort(classes[selected], kind="stable")]
        return found.select(selected), classes[selected]
