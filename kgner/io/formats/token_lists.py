"""Records with one tag per token: {"tokens": ["膝", "痛"], "tags": ["B-身体", "O"]}."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import Format, MalformedRecordError, parse_records
from kgner.io.formats import huggingface
from kgner.io.formats.tag_layout import parse_tag
from kgner.io.formats.tags import get_valid_end_prefixes, join_tokens
from kgner.io.jsonfile import Record, read_json_records
from kgner.io.offsets import RawAnnotation, resolve_offsets

_TOKEN_KEYS = ("tokens", "words", "text", "sentence")
_TAG_KEYS = ("ner_tags", "tags", "labels", "label", "ner")


def _read_documents(
    path: Path, diagnostics: Diagnostics, encoding: str | None = None, strict: bool = False
) -> list[Document]:
    end_prefixes = None
    if strict:
        records = _read_records(path, None, encoding)
        tags = (parse_tag(str(tag)) for _, record in records for tag in _get_tags(record))
        end_prefixes = get_valid_end_prefixes(tag[0] for tag in tags if tag)
    records = _read_records(path, diagnostics, encoding)
    raw_documents = parse_records(records, partial(_parse_record, end_prefixes), diagnostics)
    return resolve_offsets(raw_documents, diagnostics, inclusive=False, code_points=True)


def _read_records(
    path: Path, diagnostics: Diagnostics | None, encoding: str | None
) -> Iterator[tuple[str, Record]]:
    """Yield the records of `path`, with integer tags replaced by their names."""
    names: dict[int, str] = {}
    for location, record in (
        huggingface.read_arrow_records(path)
        if path.suffix.lower() in huggingface.ARROW_SUFFIXES
        else read_json_records(path, diagnostics, encoding=encoding)
    ):
        if _has_integer_tags(record):
            key = _find_tag_key(record)
            if not (names := names or huggingface.read_tag_names(path, key, encoding)):
                raise KgnerError(
                    f'{path} has integers under "{key}", and their names are not stored with it. '
                    "Add the dataset's dataset_info.json to its directory, or a labels.txt with "
                    "one name per line, starting with that of 0."
                )
            if unknown := set(record[key]) - names.keys():
                raise KgnerError(
                    f"{location}: tag {min(unknown)} is not among the {len(names)} named tags. "
                    "Check that the label list belongs to this dataset."
                )
            record[key] = [names[tag] for tag in record[key]]
        yield location, record


def _parse_record(
    end_prefixes: str | None, record: Record, document: Document, diagnostics: Diagnostics
) -> list[RawAnnotation]:
    tokens = next((record.pop(key) for key in _TOKEN_KEYS if key in record), None)
    tags = [parse_tag(str(tag)) for tag in record.pop(_find_tag_key(record), ())]
    if not isinstance(tokens, str | list) or len(tokens) != len(tags):
        raise MalformedRecordError(
            '"tokens" and "tags" are not lists of one length. Tag every token.'
        )
    if None in tags:
        raise MalformedRecordError(
            f"tag {tags.index(None) + 1} is not like B-身体 or O. Correct it."
        )
    location = document.source_location
    rows = [(location, str(token), *tag) for token, tag in zip(tokens, tags, strict=True) if tag]
    document.text, spans = join_tokens(rows, diagnostics, end_prefixes)
    return [(*span, None, None) for span in spans]


def _find_tag_key(record: Record) -> str:
    """Return the first tag key with a non-empty list, else with a list, else an absent key."""
    keys = [key for key in _TAG_KEYS if isinstance(record.get(key), list)]
    return next(filter(record.get, keys), keys[0] if keys else "\0")


def _get_tags(record: Record) -> list[Any]:
    return record.get(_find_tag_key(record), [])


def _has_integer_tags(record: Record) -> bool:
    return bool(tags := _get_tags(record)) and all(type(tag) is int for tag in tags)


def _matches_record(record: Record) -> bool:
    if _has_integer_tags(record):
        return any(isinstance(record.get(key), list) for key in _TOKEN_KEYS)
    prefixes = ("B-", "S-", "B_", "S_")
    return any(isinstance(tag, str) and tag.startswith(prefixes) for tag in _get_tags(record))


def _matches_path(path: Path) -> bool:
    if path.suffix.lower() not in huggingface.ARROW_SUFFIXES or not path.is_file():
        return False
    columns = set(huggingface.read_arrow_columns(path))
    return not (columns.isdisjoint(_TOKEN_KEYS) or columns.isdisjoint(_TAG_KEYS))


FORMAT = Format(
    "token-lists",
    _read_documents,
    matches_record=_matches_record,
    matches_path=_matches_path,
    read_strictly=partial(_read_documents, strict=True),
)
