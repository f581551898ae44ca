"""The patient table: one row for each patient, and the evidence for its cells."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgner.aggregation.cells import (
    STATISTICS,
    Evidence,
    describe_mentions,
    normalize_unit,
    summarize_results,
    summarize_status,
)
from kgner.aggregation.concepts import load_concept_index
from kgner.aggregation.notes import Note, NoteReader, Tagged
from kgner.aggregation.observations import NO, POSSIBLE, YES, Observation, ObservationFinder
from kgner.components.attributes.kinds import EntityKind
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io.entity_table.builder import find_sentence
from kgner.io.numbers import parse_number
from kgner.io.table_writers import write_sheets

if TYPE_CHECKING:
    from pandas import DataFrame

DEFAULT_TERM_COUNT = 20

Row = dict[str, Any]


@dataclass
class PatientTable:
    """`rows` has a dict for each patient, and `evidence` the sentences behind their cells.

    `counted_terms` gives, for each requested term, how often each spelling was counted.
    """

    columns: list[str]
    rows: list[Row]
    evidence: list[Row] = field(default_factory=list)
    counted_terms: dict[str, Counter[str]] = field(default_factory=dict)

    def to_dataframe(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(self.rows, columns=self.columns)

    def write(self, path: PathLike) -> None:
        """Write .xlsx with three sheets, or .csv, .tsv or .parquet with two sibling files."""
        terms = [
            {"term": term, "counted": spelling, "mentions": count}
            for term, counts in self.counted_terms.items()
            for spelling, count in counts.most_common()
        ]
        sheets = {
            "patients": (self.columns, self.rows),
            "evidence": ([self.columns[0], "column", *Evidence._fields], self.evidence),
            "terms": (["term", "counted", "mentions"], terms),
        }
        write_sheets(Path(path), sheets)


def aggregate(
    tagged: Tagged,
    group_by: str,
    terms: Sequence[str] = (),
    *,
    date_column: str | None = None,
    tagged_only: bool = False,
) -> PatientTable:
    """Return one row for each value of the column `group_by` in `tagged` files or documents.

    Each of `terms`, by default the commonest findings, covers its synonyms and narrower terms.
    `date_column` orders a patient's notes. `tagged_only` ignores names that have no entity.
    """
    notes, index = NoteReader(tagged, group_by, date_column), load_concept_index()
    terms = list(dict.fromkeys(x.strip() for x in ([terms] if isinstance(terms, str) else terms)))
    if "" in terms:
        raise KgnerError("`terms` (--term) must not contain an empty term.")
    terms = terms or _find_common_findings(notes)
    # Copies of the patient column in the evidence sheet must not collide with its own columns.
    is_reserved = group_by in ("column", "notes", *Evidence._fields, *terms)
    patient_column = "patient" if is_reserved else group_by
    terms_by_concept: dict[str, list[str]] = defaultdict(list)
    for term in terms:
        for concept in index.find_descendants(index.get_concept(term)):
            terms_by_concept[concept].append(term)
    finder = ObservationFinder(terms_by_concept, () if tagged_only else terms_by_concept)
    note_counts: Counter[str] = Counter()
    mentions: dict[str, dict[str, list[Evidence]]] = {term: defaultdict(list) for term in terms}
    for note in notes:
        note_counts[note.patient] += 1
        for observation in finder.find_observations(note.document):
            evidence = _build_evidence(note, observation)
            for term in terms_by_concept[observation.concept]:
                mentions[term][note.patient].append(evidence)

    rows = {name: {patient_column: name, "notes": count} for name, count in note_counts.items()}
    table = PatientTable([patient_column, "notes"], list(rows.values()))
    for term, by_patient in mentions.items():
        table.counted_terms[term] = Counter()
        add_columns = _add_result_columns if _is_test(term, by_patient) else _add_status_columns
        add_columns(table, rows, term, by_patient)
    order = {name: position for position, name in enumerate(rows)}
    table.evidence.sort(key=lambda row: order[row[patient_column]])
    return table


def _find_common_findings(notes: Iterable[Note]) -> list[str]:
    """Return the tagged diseases and symptoms that the most patients have."""
    index = load_concept_index()
    patients: dict[str, set[str]] = defaultdict(set)
    for note in notes:
        for entity in note.document.entities:
            if entity.assertion in ("present", None):
                name = entity.term or note.document.text[entity.start : entity.end]
                patients[name].add(note.patient)
    by_concept: dict[str, set[str]] = defaultdict(set)
    for name, names in patients.items():
        if (
            len(name) > 1
            and index.get_kind(concept := index.get_concept(name)) is EntityKind.FINDING
        ):
            by_concept[concept] |= names
    return sorted(by_concept, key=lambda x: (-len(by_concept[x]), x))[:DEFAULT_TERM_COUNT]


def _build_evidence(note: Note, observation: Observation) -> Evidence:
    entity, text = observation.entity, note.document.text
    attributes = entity.attributes or {}
    regimen = " ".join(filter(None, map(attributes.get, ("dose", "frequency", "route"))))
    date = attributes.get("date", "")
    return Evidence(
        observation.status,
        observation.concept,
        text[entity.start : entity.end],
        attributes.get("value"),
        attributes.get("unit"),
        regimen or None,
        note.date if (note.date or "").startswith(date) else date or None,
        note.number,
        note.document.id,
        observation.is_tagged,
        text[slice(*find_sentence(text, entity.start, entity.end))],
    )


def _is_test(term: str, by_patient: dict[str, list[Evidence]]) -> bool:
    index = load_concept_index()
    kind = index.get_kind(index.get_concept(term))
    has_value = any(mention.value for mentions in by_patient.values() for mention in mentions)
    return kind is EntityKind.TEST or (kind is EntityKind.UNKNOWN and has_value)


def _add_status_columns(
    table: PatientTable, rows: dict[str, Row], term: str, by_patient: dict[str, list[Evidence]]
) -> None:
    index, details_column = load_concept_index(), f"{term} details"
    equivalents = index.find_equivalents(concept := index.get_concept(term))
    has_details = index.get_kind(concept) is EntityKind.DRUG or (
        index.find_descendants(concept) != equivalents
    )
    table.columns += [term, details_column] if has_details else [term]
    for patient, row in rows.items():
        mentions = by_patient.get(patient, [])
        row[term] = summarize_status(mentions, equivalents)
        if has_details:
            row[details_column] = describe_mentions(mentions)
        table.counted_terms[term].update(mention.entity for mention in mentions)
        # One sentence for each distinct statement keeps the sheet proportional to the table.
        for mention in {(x.status, x.concept, x.regimen): x for x in mentions}.values():
            _add_evidence(table, patient, term, mention)


def _add_result_columns(
    table: PatientTable, rows: dict[str, Row], term: str, by_patient: dict[str, list[Evidence]]
) -> None:
    """Add the columns of `STATISTICS` for each unit, the commonest unit first."""
    by_unit: dict[str, dict[str, list[Evidence]]] = defaultdict(lambda: defaultdict(list))
    for patient, mentions in by_patient.items():
        for mention in mentions:
            # A denial before a result, as in 无发热，尿蛋白阴性, does not retract the result.
            if mention.value and mention.status in (YES, POSSIBLE, NO):
                by_unit[normalize_unit(mention.unit)][patient].append(mention)
                table.counted_terms[term][mention.entity] += 1
    for results in sorted(by_unit.values(), key=len, reverse=True) or [{}]:
        units = Counter(result.unit for items in results.values() for result in items)
        unit = max(units, key=units.__getitem__, default=None)
        columns = {x: f"{term} {x} ({unit})" if unit else f"{term} {x}" for x in STATISTICS}
        table.columns += columns.values()
        for patient, row in rows.items():
            row.update(dict.fromkeys(columns.values()))
            summary = summarize_results(results[patient]) if patient in results else {}
            for statistic, result in summary.items():
                number = parse_number(result.value or "")
                row[columns[statistic]] = result.value if number is None else float(number)
                _add_evidence(table, patient, columns[statistic], result)


def _add_evidence(table: PatientTable, patient: str, column: str, mention: Evidence) -> None:
    table.evidence.append({table.columns[0]: patient, "column": column, **mention._asdict()})
