"""Patients, notes and findings in Neo4j, under labels that the knowledge graph does not use."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from graph_build import GraphError
from kgner.aggregation.cells import normalize_unit
from kgner.aggregation.concepts import load_concept_index
from kgner.aggregation.notes import Note, NoteReader, Tagged
from kgner.aggregation.observations import ObservationFinder
from kgner.components.attributes.kinds import EntityKind, classify_mention
from kgner.errors import KgnerError
from kgner.io.numbers import parse_number
from kgner.text.normalization import get_default_normalizer

NOTES_PER_BATCH = 200
_OMITTED_KINDS = (EntityKind.BODY_PART, EntityKind.OTHER)

log = logging.getLogger("kgner")


def load_patients(
    uri: str,
    tagged: Tagged,
    group_by: str,
    terms: Sequence[str] = (),
    *,
    date_column: str | None = None,
    tagged_only: bool = False,
    include_text: bool = False,
) -> Counter[str]:
    """Load `tagged` into the server at `uri`, and return the counts of notes and findings.

    A note that is already there is replaced. `include_text` also stores each note's text. The
    other parameters are those of `aggregate`: untagged names are found only for `terms`.
    """
    index = load_concept_index()
    requested = {x for term in terms for x in index.find_descendants(index.get_concept(term))}
    known = {x for x in index.concepts.values() if index.get_kind(x) not in _OMITTED_KINDS}
    finder = ObservationFinder(known | requested, () if tagged_only else requested)
    notes = NoteReader(tagged, group_by, date_column)
    rows = (_build_note_row(note, finder, include_text) for note in notes)
    counts: Counter[str] = Counter()
    with _open_database(uri) as run_query:
        run_query("patient_constraint")
        run_query("patient_note_constraint")
        while batch := list(islice(rows, NOTES_PER_BATCH)):
            unique = list({row["id"]: row for row in batch}.values())
            [[finding_count, linked_count]] = run_query("patient_merge_notes", notes=unique)
            counts.update(notes=len(unique), findings=finding_count, linked=linked_count)
    if counts["findings"] and not counts["linked"]:
        log.warning(
            "No finding was linked to a term. Load the knowledge graph with "
            "`kgner build-graph --neo4j URI`, and then run this again."
        )
    return counts


def remove_patients(uri: str) -> int:
    """Remove every patient, note and finding at `uri`, and return the number of patients."""
    total = 0
    with _open_database(uri) as run_query:
        while count := run_query("patient_remove")[0][0]:
            total += count
    return total


@contextmanager
def _open_database(uri: str) -> Iterator[Any]:
    from graph_build.connection import connect
    from graph_build.database import query

    try:
        with connect(uri) as driver:
            yield lambda name, **parameters: query(driver, name, **parameters)
    except GraphError as error:
        raise KgnerError(str(error)) from None


def _build_note_row(note: Note, finder: ObservationFinder, include_text: bool) -> dict[str, Any]:
    document, index = note.document, load_concept_index()
    findings = []
    for entity, concept, status, _ in finder.find_observations(document, include_unknown=True):
        kind = index.get_kind(concept)
        if kind is EntityKind.UNKNOWN:
            kind = classify_mention(get_default_normalizer()(concept), entity.label)
        if kind in _OMITTED_KINDS:
            continue
        attributes = entity.attributes or {}
        finding = {**attributes, "name": concept, "kind": kind.value, "status": status}
        findings.append(
            finding
            | {"start": entity.start, "end": entity.end, "historical": entity.historical}
            | {"numeric_value": parse_number(attributes.get("value", ""))}
            | {"normalized_unit": normalize_unit(attributes.get("unit")) or None}
        )
    identity = json.dumps([note.patient, note.date, document.column, document.text])
    return {
        "id": hashlib.sha256(identity.encode()).hexdigest()[:32],
        "patient": note.patient,
        "date": note.date,
        "text": document.text.encode(errors="replace").decode() if include_text else None,
        "findings": findings,
    }
