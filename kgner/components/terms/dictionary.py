"""Term matching, and conflict resolution against the model's entities."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

import numpy as np

from kgner.components.categories import DIAGNOSIS, PROCEDURE, classify_term
from kgner.components.terms.boundaries import WordBoundaryChecker
from kgner.document import Entity, Term
from kgner.text.matching import TermMatcher
from kgner.text.normalization import get_default_normalizer

DEFAULT_LABEL = "术语"
MIN_NAME_LENGTH = 3  # A code list's shorter names, such as 糖尿, are mostly parts of other words.
_CIRCUMSTANCE_CODE = re.compile(r"[V-Z]\d\d\.")  # ICD-10's external causes and health factors.
_LABEL_BY_CATEGORY = {DIAGNOSIS: "疾病", PROCEDURE: "手术"}
# Graph terms that mostly occur inside other words (指征, 中心, 不足), or are too general.
_STOP_TERMS = {*"口指心足手头背血尿酶氨氯铁氟", "口服", "外用", "身体", "人体", "机体"}

Range = tuple[int, int]


def graph_terms() -> list[Term]:
    """Return the default graph's terms that are safe to match, each with its first type."""
    from graph_build import load_shipped_terms

    terms: dict[str, Term] = {}
    for form, term in _normalize_terms([Term(*row) for row in load_shipped_terms()]):
        if form not in _STOP_TERMS:
            terms.setdefault(form, term)
    return list(terms.values())


def add_recognizable_terms(terms: list[Term], code_list: Iterable[Term]) -> list[Term]:
    """Return `terms` with the shipped terms and the names of `code_list`, without their codes."""
    names = [
        Term(term.text, term.type or _LABEL_BY_CATEGORY.get(classify_term(term) or ""))
        for term in code_list
        if len(term.text) >= MIN_NAME_LENGTH and not _CIRCUMSTANCE_CODE.match(term.code or "")
    ]
    listed = {form for form, _ in _normalize_terms(terms)}
    added: dict[str, Term] = {}
    for form, term in _normalize_terms(graph_terms() + names):
        if form not in listed:
            added.setdefault(form, term)
    return [*terms, *added.values()]


def _normalize_terms(terms: list[Term]) -> Iterator[tuple[str, Term]]:
    """Return (normalized text, term) pairs."""
    forms = get_default_normalizer().normalize_many([term.text for term in terms])
    return zip(map(str.strip, forms), terms, strict=True)


class Dictionary:
    """Terms by normalized text, except the `blocked` ones. The first row of a term is used."""

    def __init__(self, terms: Iterable[Term], blocked: Collection[str] = ()) -> None:
        self._by_form: dict[str, Term] = {}
        self._by_spelling: dict[str, Term] = {}  # Such as Ca, where CA came first.
        duplicates = []
        for form, term in _normalize_terms(list(terms)):
            if not form or form in blocked:
                continue
            first = self._by_form.setdefault(form, term)
            if first.text != term.text:
                first = self._by_spelling.setdefault(term.text, term)
            if first != term:
                duplicates.append(term.text)
        if duplicates:
            logging.getLogger("kgner").warning(
                "Dictionary rows that repeat a term with another type or code: "
                f"{len(duplicates):,}, such as {duplicates[0]}. The first row of each term is used."
            )
        forms, self._terms = list(self._by_form), list(self._by_form.values())
        self._matcher = TermMatcher(forms)
        self._boundaries = WordBoundaryChecker(self._by_form)
        # Longer terms rank first. A negative loses a tie, so 无尿频 matches 尿频 and not 无尿.
        self._ranks = np.array([(form[0] in "无不未") - 2 * len(form) for form in forms])

    def merge_entities(self, text: str, normalized: str, entities: list[Entity]) -> list[Entity]:
        """Return the matches in `text` and the `entities` that do not conflict, sorted by span."""
        matches, match_by_offset = self._find_matches(text, normalized)
        same_range: dict[Range, list[Entity]] = {}
        merged = []
        for entity in _remove_conflicts(entities, match_by_offset):
            start, end = entity.start, entity.end
            if term := self._by_form.get(normalized[start:end]):
                matches[start, end] = self._by_spelling.get(text[start:end], term)
                same_range.setdefault((start, end), []).append(entity)
            else:
                merged.append(entity)
        for (start, end), term in matches.items():
            if candidates := same_range.get((start, end)):
                entity = next((e for e in candidates if e.label == term.type), candidates[0])
                if term.type and term.type != entity.label:
                    entity = replace(entity, label=term.type, score=None, explanation=None)
            else:
                entity = Entity(start, end, term.type or DEFAULT_LABEL, text[start:end])
            if term.code:
                entity.code, entity.term, entity.similarity = term.code, term.text, 1.0
            merged.append(entity)
        return sorted(merged, key=attrgetter("start", "end", "label"))

    def _find_matches(
        self, text: str, normalized: str
    ) -> tuple[dict[Range, Term], list[Range | None]]:
        """Return the non-overlapping matches, longest first, and the match at each offset."""
        rows = self._matcher.find(normalized)
        rows = rows[self._ranks[rows[:, 0]].argsort(kind="stable")]
        matches: dict[Range, Term] = {}
        match_by_offset: list[Range | None] = [None] * len(text)
        stem_offsets: set[int] = set()  # Neither 肠鸣 nor 肠 matches in 肠鸣音.
        for index, start, end in zip(*rows.T.tolist(), strict=True):
            # A term is no longer than those before it, so any overlap includes one of its ends.
            if match_by_offset[start] or match_by_offset[end - 1]:
                continue
            if start in stem_offsets:
                continue
            if self._boundaries.is_stem(normalized, end):
                stem_offsets.update(range(start, end))
            elif self._boundaries.is_word(normalized, start, end):
                match_by_offset[start:end] = [(start, end)] * (end - start)
                matches[start, end] = self._by_spelling.get(text[start:end], self._terms[index])
        return matches, match_by_offset


def _remove_conflicts(entities: list[Entity], match_by_offset: list[Range | None]) -> list[Entity]:
    """Return the `entities` that cross no match.

    An entity inside a match is kept only if another entity equals or contains that match.
    """
    confirmed: set[Range | None] = set()
    kept, nested = [], []
    for entity in entities:
        start, end = entity.start, entity.end
        first, last = match_by_offset[start], match_by_offset[end - 1]
        if first and first == last and first != (start, end):
            nested.append(entity)
        elif not ((first and first[0] < start) or (last and last[1] > end)):
            confirmed.update(match_by_offset[start:end])
            kept.append(entity)
    return kept + [entity for entity in nested if match_by_offset[entity.start] in confirmed]
