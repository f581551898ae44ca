"""Corpus statistics and annotation consistency checks."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from kgner.document import Document, Entity
from kgner.files import PathLike
from kgner.io.diagnostics import Diagnostics, quote_value
from kgner.io.groups import get_group_columns, iterate_group_values
from kgner.io.nesting import find_nested_spans
from kgner.io.reading import deduplicate_sources, read_with_diagnostics

SHARED_TEXTS = "Texts that are also in another file"
SHARED_PATIENTS = "Records whose patient is also in another file"
PREDICTIONS = "Records with unreviewed predictions, which are not labels"
CONFLICTING_LABELS = "Repeated texts labelled in two ways"
DUPLICATE_TEXTS = "Repeated texts with the same entities"
REPEATED_IDS = "Repeated ids"
BLANK_TEXTS = "Records with no text"
REPLACEMENT_CHARACTERS = "Texts with U+FFFD, left by a wrong encoding"
LABEL_VARIANTS = "Labels that differ from another only in case or spacing"
PUNCTUATED_SPANS = "Spans with a stray space or punctuation mark at an edge"
CROSSING_SPANS = "Entities that partly overlap another"
TWO_LABELS = "Spans with two labels"
AMBIGUOUS_MENTIONS = "Mentions with different labels in different places"

# Correct corpora have these too, so they produce no warning.
_INFORMATIONAL = (CROSSING_SPANS, TWO_LABELS, AMBIGUOUS_MENTIONS)
_EDGE_PUNCTUATION = re.compile(r"\A[\s，。；：、！？,;:!?）)】》”]|[\s，。；：、！,;:!（(【《“]\Z")


class LengthSummary(NamedTuple):
    """Quantiles of lengths, in characters."""

    shortest: int
    median: int
    p99: int
    longest: int


@dataclass(frozen=True)
class CorpusStatistics:
    records: int
    entities: int
    records_without_entities: int
    nested: int  # Entities that lie inside a longer one.
    types: dict[str, int]
    text_lengths: LengthSummary
    entity_lengths: LengthSummary

    def to_dict(self) -> dict[str, Any]:
        return {
            k: v._asdict() if isinstance(v, LengthSummary) else v for k, v in vars(self).items()
        }


@dataclass(frozen=True)
class CorpusReport:
    documents: Sequence[Document]
    counts: CorpusStatistics
    diagnostics: Diagnostics
    file_counts: dict[str, CorpusStatistics] = field(default_factory=dict)

    def format_warnings(self) -> list[str]:
        """Return one line per kind of problem that should be fixed before training."""
        problems = {k: cases for k, cases in self.diagnostics.items() if k not in _INFORMATIONAL}
        return Diagnostics(problems).format_summary()

    def add_unrepresentable_entities(
        self, entities_by_reason: Mapping[str, Sequence[tuple[Document, Entity]]], preset: str
    ) -> None:
        """Add the result of `find_unrepresentable_entities` for `preset` to the diagnostics."""
        for reason, pairs in entities_by_reason.items():
            kind = f"Entities that the {preset} preset cannot represent, as they {reason}"
            for document, entity in pairs:
                self.diagnostics.add(
                    kind, document.source_location, *_describe_span(document, entity)
                )

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form, whose details quote the texts."""
        files = [{"file": name, **counts.to_dict()} for name, counts in self.file_counts.items()]
        findings = []
        for kind, cases in self.diagnostics.items():
            items = [
                {"origin": c.source_location, "detail": c.reveal_detail().detail} for c in cases
            ]
            findings.append({"kind": kind, "count": len(cases), "cases": items})
        return self.counts.to_dict() | {"files": files, "findings": findings}


def check_corpus(
    documents: Sequence[Document], others: Sequence[Document] | None = ()
) -> CorpusReport:
    """Check `documents`, and `others` (such as a dev set), which should share no text."""
    diagnostics = find_corpus_problems([documents, others or ()])
    return CorpusReport(documents, compute_statistics(documents), diagnostics)


def check_corpus_files(
    *paths: PathLike, format: str | None = None, encoding: str | None = None
) -> CorpusReport:
    """Read and check `paths`, each as a separate corpus. Invalid offsets are diagnostics."""
    diagnostics = Diagnostics()
    corpora = {
        str(path): read_with_diagnostics(
            [path],
            diagnostics,
            format,
            encoding=encoding,
            keep_predictions=False,
            keep_unannotated=False,
        )
        for path in deduplicate_sources(paths)
    }
    documents = [document for corpus in corpora.values() for document in corpus]
    diagnostics |= find_corpus_problems(list(corpora.values()))
    file_counts = {name: compute_statistics(corpus) for name, corpus in corpora.items()}
    return CorpusReport(documents, compute_statistics(documents), diagnostics, file_counts)


def compute_statistics(documents: Sequence[Document]) -> CorpusStatistics:
    entities = [entity for document in documents for entity in document.entities]
    return CorpusStatistics(
        records=len(documents),
        entities=len(entities),
        records_without_entities=sum(not document.entities for document in documents),
        nested=sum(len(find_nested_spans([e.span for e in d.entities])) for d in documents),
        types=dict(Counter(entity.label for entity in entities).most_common()),
        text_lengths=_summarize_lengths([len(document.text) for document in documents]),
        entity_lengths=_summarize_lengths([entity.end - entity.start for entity in entities]),
    )


def find_corpus_problems(corpora: Sequence[Sequence[Document]]) -> Diagnostics:
    """Return the problems within and between `corpora`."""
    located_corpora = [
        [
            (document.source_location or f"record {number}", document)
            for number, document in enumerate(c, 1)
        ]
        for c in corpora
    ]
    located_documents = [pair for corpus in located_corpora for pair in corpus]
    diagnostics = Diagnostics()
    _check_texts(located_corpora, diagnostics)
    _check_patients(located_corpora, diagnostics)
    _check_labels(located_documents, diagnostics)
    for source_location, document in located_documents:
        _check_spans(document, source_location, diagnostics)
        if document.predicted:
            diagnostics.add(PREDICTIONS, source_location)
    return diagnostics


def _summarize_lengths(lengths: list[int]) -> LengthSummary:
    ordered = sorted(lengths) or [0]
    return LengthSummary(
        *(ordered[round(quantile * (len(ordered) - 1))] for quantile in (0, 0.5, 0.99, 1))
    )


def _check_texts(corpora: list[list[tuple[str, Document]]], diagnostics: Diagnostics) -> None:
    earlier_files: dict[str, str] = {}
    first_copies: dict[str, tuple[str, Document]] = {}
    for corpus in corpora:
        this_file: dict[str, str] = {}
        ids: dict[tuple[str | None, str | None], str] = {}
        for source_location, document in corpus:
            if (key := (document.id, document.column)) in ids:
                diagnostics.add(REPEATED_IDS, source_location, f"as {ids[key]}")
            elif document.id is not None:
                ids[key] = source_location
            if "\ufffd" in document.text:
                diagnostics.add(REPLACEMENT_CHARACTERS, source_location)
            if not (normalized := "".join(document.text.split())):
                diagnostics.add(BLANK_TEXTS, source_location)
                continue
            if normalized in earlier_files:
                diagnostics.add(SHARED_TEXTS, source_location, f"as {earlier_files[normalized]}")
            first_location, first = first_copies.setdefault(
                document.text, (source_location, document)
            )
            if {e.span for e in first.entities} != {e.span for e in document.entities}:
                diagnostics.add(CONFLICTING_LABELS, source_location, f"unlike {first_location}")
            elif first is not document and normalized in this_file:
                diagnostics.add(DUPLICATE_TEXTS, source_location, f"as {this_file[normalized]}")
            this_file.setdefault(normalized, source_location)
        earlier_files = this_file | earlier_files


def _check_patients(corpora: list[list[tuple[str, Document]]], diagnostics: Diagnostics) -> None:
    columns = get_group_columns([document for corpus in corpora for _, document in corpus])
    first_occurrences: dict[object, tuple[int, str]] = {}
    for index, corpus in enumerate(corpora if columns else ()):
        for location, document in corpus:
            values = iterate_group_values(document, columns)
            occurrences = [first_occurrences.setdefault(v, (index, location)) for v in values]
            if occurrences and (first := min(occurrences))[0] < index:
                diagnostics.add(SHARED_PATIENTS, location, f"as {first[1]}")


def _check_labels(documents: list[tuple[str, Document]], diagnostics: Diagnostics) -> None:
    # Each maps a key to the labels that it has, and each label to its first source location.
    spellings: defaultdict[str, dict[str, str]] = defaultdict(dict)
    mentions: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for source_location, document in documents:
        for entity in document.entities:
            normalized = re.sub(
                r"[\s_-]", "", unicodedata.normalize("NFKC", entity.label).casefold()
            )
            spellings[normalized].setdefault(entity.label, source_location)
            mentions[document.text[entity.start : entity.end]].setdefault(
                entity.label, source_location
            )
    for (first, _), *variants in (labels.items() for labels in spellings.values()):
        for label, source_location in variants:
            diagnostics.add(
                LABEL_VARIANTS, source_location, f"{quote_value(label)} beside {quote_value(first)}"
            )
    for mention, labels in mentions.items():
        if len(labels) > 1:
            (first, first_location), (label, source_location), *_ = labels.items()
            detail = f"{quote_value(label)}, but {quote_value(first)} in {first_location}"
            sensitive_detail = f"{quote_value(mention)} is {detail}"
            diagnostics.add(AMBIGUOUS_MENTIONS, source_location, detail, sensitive_detail)


def _describe_span(document: Document, entity: Entity) -> tuple[str, str]:
    """Return the `detail` and `sensitive_detail` of a diagnostic for `entity`."""
    offsets = f"at {entity.start}-{entity.end}"
    return offsets, f"{quote_value(document.text[entity.start : entity.end])} {offsets}"


def _check_spans(document: Document, source_location: str, diagnostics: Diagnostics) -> None:
    def add_diagnostic(kind: str, entity: Entity) -> None:
        diagnostics.add(kind, source_location, *_describe_span(document, entity))

    entities = sorted(document.entities, key=lambda entity: (entity.start, -entity.end))
    open_ends: list[int] = []
    for entity in entities:
        if _EDGE_PUNCTUATION.search(document.text[entity.start : entity.end]):
            add_diagnostic(PUNCTUATED_SPANS, entity)
        while open_ends and open_ends[-1] <= entity.start:
            open_ends.pop()
        if open_ends and open_ends[-1] < entity.end:
            add_diagnostic(CROSSING_SPANS, entity)
        open_ends.append(entity.end)
    for before, entity in pairwise(entities):
        if before.span[:2] == entity.span[:2] and before.label != entity.label:
            add_diagnostic(TWO_LABELS, entity)
