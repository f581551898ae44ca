"""Record cleaning that keeps labels aligned: types, characters, identifiers and outliers."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, count, islice, repeat
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np

from kgner.deidentification.detection import KINDS, detect_identifiers
from kgner.deidentification.editing import replace_spans
from kgner.deidentification.masking import MASK, mask_spans, select_doubtful, select_spans
from kgner.deidentification.surrogates import SurrogateGenerator
from kgner.document import OPTIONAL_ENTITY_FIELDS, Document, Entity, Span
from kgner.errors import KgnerError
from kgner.files import PathLike

Tagger = Callable[[Sequence[str]], Iterable[Sequence[Entity]]]

BATCH_SIZE = 10_000  # Records in memory. The length limits come from the first batch.
MIN_LENGTH_SAMPLES = 20
MAX_GARBLED_FRACTION = 0.1  # Of the record's length.
MAX_STRAY_CHARACTERS = 6
REVIEW_CONTEXT_LENGTH = 15  # Characters on each side of a doubtful span.
PATIENT_COLUMN = "patient"

_GARBLED = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\uf8ff\ufdd0-\ufdef\ufffc-\uffff"
    r"\U000f0000-\U0010ffff]|锟斤拷|\\[Uu]00[01][0-9A-Fa-f]|_x00[01][0-9A-F]_"
)
_INVALID = re.compile(
    _GARBLED.pattern + r"|[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]|\r(?=\n)"
)
_SPACES = re.compile(r"\s+")
_COLUMN_SEPARATOR = "\n。\n"  # No identifier pattern matches across it.


class CleanedDocument(NamedTuple):
    document: Document
    outlier: str | None  # Why the record is an outlier.


@dataclass
class Cleaner:
    """Cleans records, and counts each change in `counts`.

    Masking also replaces ids by record numbers and leaves out other columns, since both may name
    the patient. Of the `tagger`'s entities, those of `mask_types` are masked, or else all.
    With its `tagger_types`, a type to mask that neither it nor the labels have is an error.
    With `surrogates`, names and dates are replaced instead of masked. `on_doubtful` receives an
    unmasked excerpt for each span that the pretrained model is unsure of.
    """

    rename: Mapping[str, str] = field(default_factory=dict)
    drop: Collection[str] = ()
    remove_spaces: bool = False
    masking: bool = True
    unmasked: Collection[str] = ()
    mask_types: Collection[str] = ()
    tagger: Tagger | None = None
    keep_ids: bool = False
    keep_columns: Collection[str] = ()
    outliers: bool = True
    min_length: int | None = None
    max_length: int | None = None
    tagger_types: Collection[str] | None = None
    surrogates: SurrogateGenerator | None = None
    on_doubtful: Callable[[Document], None] | None = None
    counts: Counter[str] = field(default_factory=Counter, init=False)

    def __post_init__(self) -> None:
        if unknown := sorted(set(self.unmasked) - set(KINDS)):
            raise KgnerError(f"{unknown[0]} is no kind of identifier. Choose: {', '.join(KINDS)}.")
        if both := sorted(self.rename.keys() & set(self.drop)):
            raise KgnerError(f"The type {both[0]} is both renamed and dropped. Choose one.")
        if not self.masking and (self.tagger or self.mask_types):
            raise KgnerError("A tagger and types to mask need masking. Leave out --no-mask.")
        if not self.masking and self.surrogates:
            raise KgnerError("Surrogates need masking. Leave out --no-mask.")
        if not self.outliers and (self.min_length or self.max_length):
            raise KgnerError("Length limits set records aside. Leave out --keep-outliers.")
        if self.min_length and self.max_length and self.min_length > self.max_length:
            raise KgnerError("--min-length is above --max-length. Swap them.")

    @classmethod
    def from_model(cls, model: PathLike, **options: Any) -> Self:
        """Return a cleaner with `options` that also masks the entities that `model` predicts."""
        from kgner.model.tagger import KGEnhancedTagger

        tagger = KGEnhancedTagger.load(model)
        cleaner = cls(tagger=tagger.predict_many, tagger_types=tagger.labels, **options)
        if cleaner.mask_types and not set(cleaner.mask_types) & set(tagger.labels):
            raise KgnerError(
                f"{model} finds no --mask-type. Its types are: {', '.join(tagger.labels)}."
            )
        return cleaner

    def __call__(self, documents: Iterable[Document]) -> Iterator[CleanedDocument]:
        """Yield each of `documents` cleaned, lazily and in order. Outliers are masked too."""
        rows = _group_by_row(documents)
        first_batch = list(islice(rows, BATCH_SIZE))
        limits = self._compute_length_limits([len(d.text) for row in first_batch for d in row])
        assumed_types = self.mask_types if self.tagger and self.tagger_types is None else ()
        untagged_types = set(self.mask_types) - set(self.tagger_types or assumed_types)
        missing_labels = {*self.rename, *self.drop, *untagged_types}
        missing_columns = set(self.keep_columns)
        row_numbers = count(1)
        for batch in chain([first_batch], iter(lambda: list(islice(rows, BATCH_SIZE)), [])):
            cleaned = [
                [self._remove_matches(_INVALID, "Invalid characters", d) for d in row]
                for row in batch
            ]
            if self.masking:
                cleaned = list(self._mask_rows(cleaned, row_numbers))
            for original, document in zip(chain(*batch), chain(*cleaned), strict=True):
                missing_labels.difference_update(entity.label for entity in original.entities)
                missing_columns.difference_update(original.columns)
                if self.remove_spaces:
                    document = self._remove_matches(_SPACES, "Spaces and line breaks", document)
                outlier = _classify_outlier(original, document, *limits) if self.outliers else None
                if outlier:
                    self.counts[f"Records set aside as {outlier}"] += 1
                yield CleanedDocument(self._map_labels(document), outlier)
        if missing_labels:
            raise KgnerError(
                f"No entity has the type {min(missing_labels)}. `kgner check` lists the types."
            )
        if self.surrogates and first_batch and not self.counts["Records with surrogates"]:
            raise KgnerError(
                f"No record has a column or field {self.surrogates.patient_field}. Check its "
                "spelling, or use `id` if that column is read as the record's id."
            )
        if missing_columns:
            raise KgnerError(
                f"No record has the column {min(missing_columns)}. Check its spelling."
            )

    def _compute_length_limits(self, lengths: list[int]) -> tuple[float, float]:
        """Return `min_length` and `max_length`, by default Tukey's far fences on log length."""
        min_length, max_length = 0.0, inf
        if len(logs := np.log([n for n in lengths if n])) >= MIN_LENGTH_SAMPLES:
            low, high = np.quantile(logs, [0.25, 0.75])
            margin = 3 * max(high - low, np.log(2))  # At least a factor of eight.
            min_length, max_length = np.exp([low - margin, high + margin])
        return (
            min_length if self.min_length is None else self.min_length,
            max_length if self.max_length is None else self.max_length,
        )

    def _remove_matches(
        self, pattern: re.Pattern[str], description: str, document: Document
    ) -> Document:
        replacements = [(*match.span(), "") for match in pattern.finditer(document.text)]
        if not replacements:
            return document
        edited = replace_spans(document, replacements)
        self.counts[f"{description} removed"] += len(document.text) - len(edited.text)
        emptied_count = len(document.entities) - len(edited.entities)
        self.counts["Entities dropped, with no character left"] += emptied_count
        return edited

    def _mask_rows(
        self, rows: Sequence[Sequence[Document]], row_numbers: Iterator[int]
    ) -> Iterator[list[Document]]:
        """Yield each of `rows` masked, with the next of `row_numbers` as its id."""
        texts = [document.text for row in rows for document in row]
        detected = detect_identifiers(texts)
        tagged = iter(self.tagger(texts)) if self.tagger else repeat(())
        for row, number in zip(rows, row_numbers, strict=False):
            candidates = []
            for document in row:
                entities = [
                    e for e in next(tagged) if e.label in self.mask_types or not self.mask_types
                ]
                entities += (e for e in document.entities if e.label in self.mask_types)
                candidates.append([*next(detected), *(Entity(*e.span) for e in entities)])
            yield self._mask_row(row, candidates, number)

    def _mask_row(
        self, row: Sequence[Document], candidates: Sequence[Sequence[Entity]], number: int
    ) -> list[Document]:
        """Mask the texts of `row` as one, so that an identifier in one column is masked in all."""
        offsets = [0, *accumulate(len(d.text) + len(_COLUMN_SEPARATOR) for d in row)][:-1]
        joined = replace(row[0], text=_COLUMN_SEPARATOR.join(document.text for document in row))
        joined_candidates = [
            Entity(e.start + offset, e.end + offset, e.label, score=e.score)
            for offset, entities in zip(offsets, candidates, strict=True)
            for e in entities
        ]
        row_spans = select_spans(joined, joined_candidates, self.unmasked)
        self.counts.update(f"Masked as {kind}" for _, _, kind in row_spans)
        patient = self.surrogates.find_patient(joined) if self.surrogates else None
        masked_row = []
        for offset, document, entities in zip(offsets, row, candidates, strict=True):
            spans = [
                (start - offset, min(end - offset, len(document.text)), kind)
                for start, end, kind in row_spans
                if 0 <= start - offset < len(document.text)
            ]
            masked = self._apply_mask(document, mask_spans(document.text, spans), number)
            self._report_doubtful(document, masked, entities)
            masked_row.append(self._insert_surrogates(masked, document.text, spans, patient))
        return masked_row

    def _report_doubtful(
        self, original: Document, masked: Document, candidates: Sequence[Entity]
    ) -> None:
        for candidate in select_doubtful(candidates, self.unmasked):
            start, end = candidate.start, candidate.end
            is_masked = set(masked.text[start:end]) == {MASK}
            self.counts[f"Doubtful spans {'masked' if is_masked else 'left unmasked'}"] += 1
            if self.on_doubtful:
                offset = max(start - REVIEW_CONTEXT_LENGTH, 0)
                excerpt = original.text[offset : end + REVIEW_CONTEXT_LENGTH]
                mention = original.text[start:end]
                entity = replace(candidate, start=start - offset, end=end - offset, text=mention)
                columns = {"masked": is_masked}
                self.on_doubtful(
                    Document(excerpt, [entity], masked.id, columns, column=masked.column)
                )

    def _insert_surrogates(
        self, masked: Document, text: str, spans: Sequence[Span], patient: str | None
    ) -> Document:
        """Return `masked` with the surrogates of `patient` for the `spans` of the source `text`."""
        if not self.surrogates:
            return masked
        if not patient:
            self.counts[f"Records masked, with no {self.surrogates.patient_field}"] += 1
            return masked
        self.counts["Records with surrogates"] += 1
        replacements = list(self.surrogates.generate_replacements(patient, text, spans))
        columns = masked.columns | {PATIENT_COLUMN: self.surrogates.compute_pseudonym(patient)}
        return replace(replace_spans(masked, replacements), columns=columns)

    def _apply_mask(self, document: Document, text: str, number: int) -> Document:
        """Return `document` with the masked `text`, and without fields that could reveal it."""
        entities = []
        for entity in document.entities:
            mention = text[entity.start : entity.end]
            if mention != document.text[entity.start : entity.end]:
                self.counts["Entities that now hold a mask"] += 1
                entity = Entity(*entity.span, mention)  # Any other field may derive from it.
            elif text != document.text:
                entity = copy(entity)
                for name in OPTIONAL_ENTITY_FIELDS:
                    if _may_reveal_masked_text(getattr(entity, name), document.text, text):
                        setattr(entity, name, None)
            entities.append(entity)
        columns = {
            name: cell for name, cell in document.columns.items() if name in self.keep_columns
        }
        self.counts["Cells of other columns left out"] += len(document.columns) - len(columns)
        self.counts["Ids replaced by record numbers"] += bool(document.id) and not self.keep_ids
        id = document.id if self.keep_ids else str(number)
        location = f"record {number}"
        return replace(
            document, text=text, entities=entities, id=id, columns=columns, source_location=location
        )

    def _map_labels(self, document: Document) -> Document:
        entities: dict[Span, Entity] = {}
        for entity in document.entities:
            if entity.label in self.drop:
                self.counts[f"Entities of type {entity.label} dropped"] += 1
                continue
            if label := self.rename.get(entity.label):
                self.counts[f"Entities renamed from {entity.label} to {label}"] += 1
                entity = replace(entity, label=label)
            if entities.setdefault(entity.span, entity) is not entity:
                self.counts["Entities merged with one of the same span and type"] += 1
        return replace(document, entities=[entities[span] for span in sorted(entities)])


def _group_by_row(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Yield the consecutive `documents` that are different text columns of one record."""

    def get_row_key(document: Document) -> tuple:
        return document.id or document.source_location, document.columns

    row: list[Document] = []
    for document in documents:
        if row and (
            document.column in (None, *(other.column for other in row))
            or row[0].column is None
            or get_row_key(document) != get_row_key(row[0])
        ):
            yield row
            row = []
        row.append(document)
    if row:
        yield row


def _may_reveal_masked_text(value: Any, original: str, masked: str) -> bool:
    """Return whether `value` quotes masked text, or is of a type that cannot be checked."""
    if isinstance(value, str):
        return value in original and value not in masked
    return not isinstance(value, int | float | None)


def _classify_outlier(
    original: Document, cleaned: Document, min_length: float, max_length: float
) -> str | None:
    garbled_count = sum(map(len, _GARBLED.findall(original.text)))
    if garbled_count > max(MAX_GARBLED_FRACTION * len(original.text), MAX_STRAY_CHARACTERS):
        return "garbled"
    if not cleaned.text.strip():
        return "empty"
    if len(original.text) < min_length:
        return "too short"
    return "too long" if len(original.text) > max_length else None
