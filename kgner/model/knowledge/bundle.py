"""The featurizers of one model: construction, serialization and feature computation."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save

from kgner.errors import KgnerError
from kgner.model.knowledge import characters, lexicon
from kgner.model.knowledge.featurizer import (
    Arrays,
    FeaturizerResources,
    KnowledgeFeaturizer,
    MatchedText,
)
from kgner.registry import knowledge_sources
from kgner.text.matching import TermMatcher
from kgner.text.vocabulary import Vocabulary

TERM_SPANS = "term_spans"
METADATA_FILE, TABLES_FILE = "knowledge.json", "knowledge.safetensors"
FACTS_FILE = "facts.json"


class Knowledge:
    """Featurizers by name, with the characters and terms that index their tables.

    `term_type_names` names the term-type columns, and `preferred_names` maps a normalized term to
    the graph's spelling where that differs. `vectors_fingerprint` identifies the graph vectors,
    if a featurizer uses them. `facts_json` holds each term's facts, and is parsed on first use.
    A format 1 model stores none of these four.
    """

    def __init__(
        self,
        tables: Mapping[str, Arrays],
        characters: str,
        terms: Sequence[str],
        *,
        term_type_names: Sequence[str] = (),
        preferred_names: Mapping[str, str] | None = None,
        vectors_fingerprint: str | None = None,
        facts_json: bytes = b"{}",
    ) -> None:
        self.featurizers: dict[str, KnowledgeFeaturizer] = {
            name: knowledge_sources[name](arrays) for name, arrays in tables.items()
        }
        self._facts_json = facts_json
        self.characters, self.terms = characters, terms
        self.term_type_names = list(term_type_names)
        self.preferred_names = dict(preferred_names or {})
        self.vectors_fingerprint = vectors_fingerprint
        self._vocabulary, self._matcher = Vocabulary(characters), TermMatcher(terms)
        for featurizer in self.featurizers.values():
            featurizer.index_terms(terms, self._vocabulary)

    @classmethod
    def build(cls, names: Sequence[str], resources: FeaturizerResources) -> Self:
        """Build the featurizers in `names` from `resources`."""
        sources = {name: knowledge_sources[name] for name in names}
        stores_characters = any(issubclass(s, characters.CharacterTable) for s in sources.values())
        stores_terms = any(featurizer.matches_terms for featurizer in sources.values())
        reads_terms = any(featurizer.reads_terms for featurizer in sources.values())
        reads_vectors = any(featurizer.reads_vectors for featurizer in sources.values())
        tables = {name: featurizer.build(resources) for name, featurizer in sources.items()}
        is_shuffled = resources.shuffle_seed is not None
        for name, source in sources.items():
            if is_shuffled and source.needs_control and knowledge_sources.get_plugin(name):
                _check_shuffled(name, tables[name], resources)
        facts = resources.term_facts if stores_terms and not is_shuffled else {}
        return cls(
            tables,
            resources.characters if stores_characters else "",
            resources.terms if stores_terms else [],
            term_type_names=resources.term_type_names if reads_terms else (),
            preferred_names=resources.preferred_names if stores_terms else None,
            vectors_fingerprint=resources.vectors_fingerprint if reads_vectors else None,
            facts_json=json.dumps(facts, ensure_ascii=False).encode(),
        )

    @property
    def span_class_count(self) -> int:
        """The number of term-match classes for a span, or 0 if terms are not matched."""
        term_featurizer = self.featurizers.get("terms")
        return (
            term_featurizer.span_class_count
            if isinstance(term_featurizer, lexicon.TermMatchFeaturizer)
            else 0
        )

    def compute_features(self, text: str, max_span_length: int = 0) -> Arrays:
        """Return each featurizer's array for normalized `text`.

        If `max_span_length` is positive, add the term-match class of every span up to that length.
        """
        matched_text = MatchedText(text, self._vocabulary, self._matcher)
        names = sorted(self.featurizers, key=lambda name: name != "typos")  # It adds matches.
        arrays = {name: self.featurizers[name].compute_features(matched_text) for name in names}
        term_featurizer = self.featurizers.get("terms")
        if max_span_length and isinstance(term_featurizer, lexicon.TermMatchFeaturizer):
            arrays[TERM_SPANS] = term_featurizer.compute_span_features(
                matched_text, max_span_length
            )
        return arrays

    def describe_span(self, text: str, start: int, end: int) -> dict[str, str]:
        """Return the "terms" that overlap a span of normalized `text`, and their "facts"."""
        matches = self._matcher.find_words(text)
        matches = matches[(matches[:, 1] < end) & (matches[:, 2] > start)]
        rows = dict.fromkeys(matches[np.argsort(matches[:, 1] - matches[:, 2], stable=True), 0])
        facts = dict.fromkeys(fact for row in rows for fact in self._facts.get(self.terms[row], ()))
        values = {"terms": "; ".join(map(self._format_term, rows)), "facts": "; ".join(facts)}
        return {key: value for key, value in values.items() if value}

    def _format_term(self, row: int) -> str:
        name = self.preferred_names.get(self.terms[row], self.terms[row])
        flags = (
            self.featurizers["terms"].tables["types"][row] if "terms" in self.featurizers else ()
        )
        types = [x for x, flag in zip(self.term_type_names, flags, strict=False) if flag and x]
        return f"{name} ({', '.join(types)})" if types else name

    @cached_property
    def _facts(self) -> dict[str, list[str]]:
        return json.loads(self._facts_json)

    def save(self, directory: Path) -> None:
        """Write the metadata and the tables into the existing `directory`."""
        metadata = {
            "featurizers": list(self.featurizers),
            "term_type_names": self.term_type_names,
            "vectors_fingerprint": self.vectors_fingerprint,
            "characters": self.characters,
            "terms": self.terms,
            "preferred_names": self.preferred_names,
        }
        text = json.dumps(metadata, ensure_ascii=False)
        (directory / METADATA_FILE).write_text(text, encoding="utf-8")
        (directory / FACTS_FILE).write_bytes(self._facts_json)
        tables = {
            f"{name}/{key}": np.ascontiguousarray(table)
            for name, featurizer in self.featurizers.items()
            for key, table in featurizer.tables.items()
        }
        (directory / TABLES_FILE).write_bytes(save(tables))

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the files that `save` wrote in `directory`, in model format 1 or 2."""
        metadata = json.loads((directory / METADATA_FILE).read_bytes())
        arrays = load_file(directory / TABLES_FILE)
        if "sources" in metadata:  # Format 1.
            metadata["featurizers"] = metadata.pop("sources")
            arrays = {path.replace(".shares", ".fractions"): arrays[path] for path in arrays}
        tables: dict[str, Arrays] = {name: {} for name in metadata.pop("featurizers")}
        for path, table in arrays.items():
            name, key = path.split("/")
            tables[name][key] = table
        if (directory / FACTS_FILE).exists():
            metadata["facts_json"] = (directory / FACTS_FILE).read_bytes()
        return cls(tables, **metadata)


def _check_shuffled(name: str, tables: Arrays, resources: FeaturizerResources) -> None:
    """Raise if the source `name` builds the same `tables` without shuffling."""
    original = knowledge_sources[name].build(replace(resources, shuffle_seed=None))
    if all(np.array_equal(table, original[key]) for key, table in tables.items()):
        raise KgnerError(
            f"The knowledge source {name!r} is unchanged by shuffling. Index its rows with "
            "resources.get_row_permutation(count) in `build`, or set `needs_control = False`."
        )
