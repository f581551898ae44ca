"""Label Studio's JSON, JSON-MIN, CSV and TSV exports, and tasks to import into it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.io.annotators import ANNOTATOR_COPIES, DISAGREEMENTS
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import (
    NO_ENTITY_KEY,
    Format,
    MalformedRecordError,
    add_columns,
    get_first_item,
    has_keys,
    locate_errors,
    make_annotation,
    make_json_writer,
    pop_list,
    reject_other_entity_keys,
)
from kgner.io.header import find_table
from kgner.io.jsonfile import Record, read_json_records
from kgner.io.offsets import RawAnnotation, RawDocument, resolve_offsets
from kgner.io.tables import read_sheets

UNANNOTATED_TASKS = "Skipped and unannotated tasks left out"

_ANSWER_KEYS = ("annotations", "completions", "predictions")
_METADATA_KEYS = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_REGION_LIST = re.compile(r'\[\s*\{[^\[]{0,2000}"labels"+\s*:\s*\[')


class _Task(NamedTuple):
    source_location: str
    fields: Record
    # The annotations by target: a result's "to_name", or the key of a JSON-MIN region list.
    annotations: dict[str, list[RawAnnotation]]
    predicted: bool = False
    is_unannotated: bool = False


def is_task(record: Record) -> bool:
    return isinstance(record.get("data"), dict)


def get_task_fields(task: Record) -> Record:
    """Return the id and the user's fields of `task`, without Label Studio's metadata."""
    return ({"id": task["id"]} if "id" in task else {}) | task["data"]


def to_result(entity: Entity, number: int) -> Record:
    """Return `entity` as a Label Studio result whose id is derived from `number`."""
    value = {
        "start": entity.start,
        "end": entity.end,
        "text": entity.text,
        "labels": [entity.label],
    }
    result = {"id": f"e{number}", "from_name": "label", "to_name": "text", "type": "labels"}
    return result | {"value": value} | ({} if entity.score is None else {"score": entity.score})


def _read_rows(path: Path, encoding: str | None) -> Iterator[tuple[str, Record]]:
    """Yield the rows of a CSV or TSV export as JSON-MIN records."""
    for sheet in read_sheets(path, encoding):
        table = find_table(sheet, lambda names: not names.isdisjoint({"text", *_METADATA_KEYS}))
        rows = list(table.rows)
        region_columns = {
            name for _, cells in rows for name in cells if _REGION_LIST.search(str(cells[name]))
        }
        for source_location, cells in rows:
            record: Record = {"label": ""}
            for name, cell in cells.items():
                if name in region_columns:
                    cell = _parse_region_cell(cell, source_location)
                record[name.lower() if name.lower() in (*_METADATA_KEYS, "text") else name] = cell
            yield source_location, record


def _parse_region_cell(cell: str, source_location: str) -> list[Any]:
    with suppress(ValueError, RecursionError):
        regions = json.loads(cell.strip() or "[]")
        if regions == [] or _get_region_keys({"label": regions}):
            return regions
    raise KgnerError(f"{source_location}: the regions are not a JSON list. Export them again.")


def _read_documents(
    is_csv: bool,
    path: Path,
    diagnostics: Diagnostics,
    encoding: str | None = None,
    keep_unannotated: bool = False,
) -> list[Document]:
    tasks = []
    for source_location, record in (
        _read_rows(path, encoding)
        if is_csv
        else read_json_records(path, diagnostics, encoding=encoding)
    ):
        with locate_errors(source_location):
            parse = _parse_task if is_task(record) else _parse_minimal_task
            tasks.append(parse(record, source_location, diagnostics))
    # In JSON-MIN, only the missing annotation_id tells an unannotated task from an empty one.
    has_annotation_ids = any(task.fields.get("annotation_id") for task in tasks)
    field_by_target = _match_targets(tasks, diagnostics)
    raw_documents: list[RawDocument] = []
    for task in tasks:
        lacks_id = has_annotation_ids and not (task.annotations or task.fields.get("annotation_id"))
        if (task.is_unannotated or lacks_id) and not keep_unannotated:
            diagnostics.add(UNANNOTATED_TASKS, task.source_location)
            continue
        with locate_errors(task.source_location):
            raw_documents += _build_documents(task, field_by_target)
    if not raw_documents:
        raise KgnerError(f"{path} has no annotated task. Submit annotations, and export it again.")
    return resolve_offsets(raw_documents, diagnostics, inclusive=False)


def _parse_minimal_task(record: Record, source_location: str, diagnostics: Diagnostics) -> _Task:
    annotations = {
        key: [annotation for region in record.pop(key) for annotation in _parse_region(region)]
        for key in _get_region_keys(record)
    }
    if "label" in record and not record["label"]:
        del record["label"]
    elif not annotations:
        reject_other_entity_keys(record)
        diagnostics.add(NO_ENTITY_KEY, source_location)
    is_skipped = str(record.get("was_cancelled")).lower() == "true"
    return _Task(source_location, record, annotations, is_unannotated=is_skipped)


def _parse_task(record: Record, source_location: str, diagnostics: Diagnostics) -> _Task:
    """Return the task's ground truth, else its last annotation, else its last prediction."""
    for key in _ANSWER_KEYS:
        answers = [item for item in pop_list(record, key) or () if isinstance(item, dict)]
        if answers:
            break
    if not (answers := [a for a in answers if not (a.get("was_cancelled") or a.get("skipped"))]):
        return _Task(source_location, get_task_fields(record), {}, is_unannotated=True)
    selected = next((answer for answer in answers if answer.get("ground_truth")), answers[-1])
    annotations = _parse_answer(selected, source_location, diagnostics)
    others = [
        _parse_answer(a, source_location, Diagnostics()) for a in answers if a is not selected
    ]
    for _ in others:
        diagnostics.add(ANNOTATOR_COPIES, source_location)
    if key != "predictions" and any(_get_spans(o) != _get_spans(annotations) for o in others):
        diagnostics.add(DISAGREEMENTS, source_location)
    return _Task(source_location, get_task_fields(record), annotations, key == "predictions")


def _parse_answer(
    answer: Record, source_location: str, diagnostics: Diagnostics
) -> dict[str, list[RawAnnotation]]:
    annotations: dict[str, list[RawAnnotation]] = defaultdict(list)
    for result in pop_list(answer, "result") or ():
        if has_keys(result, "value") and has_keys(result["value"], "start", "labels"):
            target = str(result.get("to_name", "text"))
            annotations[target] += _parse_region(result["value"], result.get("score"))
        else:
            diagnostics.add("Relations, choices and other results left out", source_location)
    return annotations


def _parse_region(region: Any, score: Any = None) -> list[RawAnnotation]:
    if not has_keys(region, "start", "end", "labels") or not isinstance(region["labels"], list):
        raise MalformedRecordError(
            'a region lacks "start", "end" or a list of "labels". Export it again.'
        )
    arguments = {"score": score} if type(score) in (int, float) else None
    return [
        make_annotation(region["start"], region["end"], label, region.get("text"), arguments)
        for label in region["labels"] or [None]
    ]


def _get_spans(annotations: dict[str, list[RawAnnotation]]) -> set[tuple[Any, ...]]:
    return {(target, *item[:3]) for target, items in annotations.items() for item in items}


def _get_texts(task: _Task) -> dict[str, str]:
    return {k: v for k, v in task.fields.items() if isinstance(v, str) and k not in _METADATA_KEYS}


def _match_targets(tasks: list[_Task], diagnostics: Diagnostics) -> dict[str, str]:
    """Return the text field of each target. The export omits the template that links the two.

    The criteria, in order: contained quotes, quotes at their offsets, the target's own name,
    the name "text", and the total length.
    """
    scores: defaultdict[str, dict[str, list[int]]] = defaultdict(dict)
    for task in tasks:
        for target, annotations in task.annotations.items():
            for name, text in _get_texts(task).items():
                score = scores[target].setdefault(name, [0, 0, name == target, name == "text", 0])
                for start, end, _, quote, _ in annotations:
                    if quote:
                        score[0] += quote in text[max(0, start // 2) : 2 * end + 2]
                        score[1] += quote == text[start:end]
                score[4] += len(text)
    for score_by_name in scores.values():
        if len(score_by_name) > 1 and not any(max(score_by_name.values())[:4]):
            kind = "Regions that name no text field, read in the longest one"
            diagnostics.add(kind, tasks[0].source_location)
    return {target: max(names, key=names.__getitem__) for target, names in scores.items()}


def _build_documents(task: _Task, field_by_target: dict[str, str]) -> Iterator[RawDocument]:
    """Yield one document per text field of `task` that is annotated anywhere in its file."""
    if not (texts := _get_texts(task)):
        raise MalformedRecordError('there is no text. Give the record a "text" string.')
    text_fields = set(field_by_target.values())
    names = [name for name in texts if name in text_fields]
    names = names or ["text" if "text" in texts else max(texts, key=lambda name: len(texts[name]))]
    annotations: dict[str, list[RawAnnotation]] = {name: [] for name in names}
    for target, items in task.annotations.items():
        annotations.get(field_by_target[target], annotations[names[0]]).extend(items)
    columns = {name: value for name, value in task.fields.items() if name not in names}
    template = Document("", source_location=task.source_location, predicted=task.predicted)
    if type(columns.get("id")) in (str, int, float):
        template.id = str(columns.pop("id"))
    for name in names:
        column = name if len(names) > 1 or "text" in columns else None
        document = replace(template, text=texts[name], entities=[], sections=[], column=column)
        document.columns = dict(columns)
        yield document, annotations[name]


def _get_region_keys(record: Record) -> list[str]:
    return [key for key in record if has_keys(get_first_item(record, key), "start", "labels")]


def _matches_record(record: Record) -> bool:
    if is_task(record):
        return any(has_keys(get_first_item(record, key), "result") for key in _ANSWER_KEYS)
    return bool(_get_region_keys(record))


def _matches_lines(lines: list[str]) -> bool:
    return not lines[0].lstrip().startswith(("[", "{")) and any(map(_REGION_LIST.search, lines))


def _to_task(document: Document) -> Record:
    data = {"text": document.text} | ({} if document.id is None else {"id": document.id})
    results = [to_result(entity, number) for number, entity in enumerate(document.entities, 1)]
    task: Record = {"data": add_columns(data, document)}
    if document.predicted:
        return task | {"predictions": [{"model_version": "kgner", "result": results}]}
    return task | {"annotations": [{"result": results}]}


JSON = Format(
    "label-studio",
    partial(_read_documents, False),
    matches_record=_matches_record,
    read_unfiltered=partial(_read_documents, False, keep_unannotated=True),
    write=make_json_writer(_to_task, array=True),
    stored_fields={"id", "columns", "predicted", "score"},
    is_tool_export=True,
)
CSV = Format(
    "label-studio-csv",
    partial(_read_documents, True),
    matches_lines=_matches_lines,
    read_unfiltered=partial(_read_documents, True, keep_unannotated=True),
    is_tool_export=True,
)
