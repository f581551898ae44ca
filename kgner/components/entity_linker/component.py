"""The pipeline component that gives entities their codes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kgner.components.categories import classify_mention, classify_term, is_fitting
from kgner.components.entity_linker.linker import CANDIDATE_COUNT, Linker, Linking, format_links
from kgner.document import Document

MAX_MENTION_LENGTH = 128
CACHE_SIZE = 65_536

_Key = tuple[str, str]  # A mention and its label.


class LinkerComponent:
    """Links each entity without a code to the terms that fit its type. It changes no span."""

    requires = ("entities",)
    assigns = ("code", "term", "similarity", "candidates")

    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        groups = [(term.type, classify_term(term)) for term in linker.terms]
        group_ids = {group: index for index, group in enumerate(dict.fromkeys(groups))}
        self._groups = list(group_ids)
        self._group_ids = np.array([group_ids[group] for group in groups])
        self._cache: dict[_Key, Linking] = {}

    def __call__(self, documents: Sequence[Document]) -> None:
        entities = [
            entity
            for document in documents
            for entity in document.entities
            if entity.code is None and len(entity.text) <= MAX_MENTION_LENGTH
        ]
        linkings = self._link_mentions({(entity.text, entity.label) for entity in entities})
        for entity in entities:
            codes, candidates = linkings[entity.text, entity.label]
            if codes:
                entity.code, entity.term, entity.similarity = codes[0]
            others = (*codes[1:], *candidates)[: max(CANDIDATE_COUNT, len(codes) - 1)]
            entity.candidates = format_links(others) or entity.candidates

    def _link_mentions(self, keys: set[_Key]) -> dict[_Key, Linking]:
        linkings: dict[_Key, Linking] = {}
        pending: defaultdict[tuple[bool, ...], list[_Key]] = defaultdict(list)
        for key in keys:
            if linking := self._cache.get(key):
                linkings[key] = linking
            else:
                pending[self._find_fitting_groups(*key)].append(key)
        for fitting, group_keys in pending.items():
            results = [Linking((), ())] * len(group_keys)
            if any(fitting):
                allowed = None if all(fitting) else np.array(fitting)[self._group_ids]
                mentions = [mention for mention, _ in group_keys]
                results = self._linker.link_texts(mentions, allowed=allowed)
            linkings.update(zip(group_keys, results, strict=True))
        if len(self._cache) > CACHE_SIZE:
            self._cache = {}
        self._cache.update(linkings)
        return linkings

    def _find_fitting_groups(self, mention: str, label: str) -> tuple[bool, ...]:
        """Return which (type, category) groups fit. If `label` is a type, no other type fits."""
        category = classify_mention(mention, label)
        is_listed = any(term_type == label for term_type, _ in self._groups)
        return tuple(
            term_type == label if is_listed and term_type else is_fitting(term_category, category)
            for term_type, term_category in self._groups
        )
