"""Detection of identifiers by the rules and the pretrained model together."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from graph_build import load_shipped_terms
from kgner import pretrained
from kgner.deidentification.fields import classify_field, extract_plain_text, find_named_values
from kgner.deidentification.rules import find_rule_matches, has_name_form
from kgner.document import Entity
from kgner.text.normalization import get_default_normalizer

if TYPE_CHECKING:
    from kgner.model.tagger import KGEnhancedTagger

KINDS = ("identity", "phone", "date", "record", "address", "name", "hospital")
# By path, because a directory called `identifiers` in the working directory would take precedence.
MODEL_DIRECTORY = Path(pretrained.__file__).with_name("identifiers")
MIN_MASKED_SCORE = 0.3  # Low, because a missed name costs more than a masked word.
MIN_CERTAIN_SCORE = 0.6

_WITHOUT_PUNCTUATION = re.compile(r"[^\W_](?:.*[^\W_])?", re.DOTALL)


def detect_identifiers(texts: Sequence[str]) -> Iterator[list[Entity]]:
    """Yield the candidate identifiers of each of `texts`, labelled by kind. They may overlap.

    A rule's match has no score. The model's has one, which may be below `MIN_MASKED_SCORE`.
    """
    plain_texts = [extract_plain_text(text) for text in texts]
    predictions = _load_tagger().predict_many(plain.text for plain in plain_texts)
    for text, plain, predicted in zip(texts, plain_texts, predictions, strict=True):
        candidates = [Entity(*span) for span in find_rule_matches(plain.text)]
        for e in predicted:
            if match := _WITHOUT_PUNCTUATION.search(plain.text, e.start, e.end):
                candidates.append(Entity(*match.span(), e.label, score=e.score))
        yield [
            *_find_markup_identifiers(text),
            *(Entity(*plain.map_span(e.start, e.end), e.label, score=e.score) for e in candidates),
        ]


def has_min_score(candidate: Entity, min_score: float) -> bool:
    """Return whether `candidate` has at least `min_score`, or no score."""
    return candidate.score is None or candidate.score >= min_score


def _find_markup_identifiers(text: str) -> Iterator[Entity]:
    """Yield the values of the XML and JSON fields of `text` whose names denote an identifier."""
    for name, start, end in find_named_values(text):
        # Tests, drugs and page elements also have fields called `name` and `id`.
        if name == "name":
            value = get_default_normalizer()(text[start:end])
            if has_name_form(value) and value not in _load_medical_terms():
                yield Entity(start, end, "name")
        elif name != "id" and (kind := classify_field(name)):
            yield Entity(start, end, kind)


@cache
def _load_medical_terms() -> frozenset[str]:
    return frozenset(term for term, _ in load_shipped_terms())


@cache
def _load_tagger() -> "KGEnhancedTagger":
    from kgner.model.tagger import KGEnhancedTagger

    return KGEnhancedTagger.load(MODEL_DIRECTORY, device="cpu")
