"""The `Format` descriptor, and the parsing functions that the JSON formats share."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from sys import intern
from typing import Any

from kgner.document import OPTIONAL_ENTITY_FIELDS, Document
from kgner.errors import KgnerError
from kgner.io.diagnostics import Diagnostics
from kgner.io.jsonfile import Record, read_json_records, write_json_records
from kgner.io.names import ENTITY_KEYS
from kgner.io.offsets import RawAnnotation, RawDocument, resolve_offsets

NO_ENTITY_KEY = "Records with no entity key, read as having no entities"

Reader = Callable[[Path, Diagnostics, str | None], list[Document]]  # The string is an encoding.
Writer = Callable[[Iterable[Document], Path, Diagnostics], None]
RecordParser = Callable[[Record, Document, Diagnostics], list[RawAnnotation] | None]


@dataclass
class Format:
    """A labelled format, detected from a JSON record, a file's first lines or its path."""

    name: str
    read: Reader
    matches_record: Callable[[Record], bool] = lambda record: False
    matches_lines: Callable[[list[str]], bool] = lambda lines: False
    matches_path: Callable[[Path], bool] = lambda path: False
    # In a JSON file with no well-formed entity, a list under one of these keys selects the format.
    entity_keys: tuple[str, ...] = ()
    # If `read` repairs ill-formed tag sequences, a reader that omits them.
    read_strictly: Reader | None = None
    # If `read` omits records that nobody annotated, a reader that keeps them.
    read_unfiltered: Reader | None = None
    write: Writer | None = None
    suffixes: tuple[str, ...] = ()  # The output file suffixes that select this format.
    # The Document and Entity fields that `write` keeps, besides the text and the spans.
    stored_fields: Collection[str] = ()
    # An annotation tool's export, which may have unreviewed tasks and one copy per annotator.
    is_tool_export: bool = False
    # A benchmark's submission format, which is meant for predictions.
    is_submission: bool = False
    # True if `stored_fields` has every entity field, and then also covers those registered later.
    is_lossless: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_lossless = all(name in self.stored_fields for name in OPTIONAL_ENTITY_FIELDS)

    def keeps_field(self, name: str) -> bool:
        """Return whether `write` keeps the Document or Entity field `name`."""
        return self.is_lossless or name in self.stored_fields


class MalformedRecordError(Exception):
    """A record violates its format. The reader adds the source location to the message."""


@contextmanager
def locate_errors(source_location: str) -> Iterator[None]:
    """Convert a MalformedRecordError to a KgnerError that names `source_location`."""
    try:
        yield
    except MalformedRecordError as error:
        raise KgnerError(f"{source_location}: {error}") from None


def make_json_reader(
    parse: RecordParser, inclusive: bool | None, code_points: bool = False
) -> Reader:
    """Return a reader that applies `parse` to each JSON record, and then `resolve_offsets`."""

    def read_documents(
        path: Path, diagnostics: Diagnostics, encoding: str | None = None
    ) -> list[Document]:
        records = read_json_records(path, diagnostics, encoding=encoding)
        raw_documents = parse_records(records, parse, diagnostics)
        return resolve_offsets(raw_documents, diagnostics, inclusive, code_points)

    return read_documents


def make_json_writer(to_record: Callable[[Document], Record], array: bool = False) -> Writer:
    """Return a writer of JSON Lines or, if `array` is set, of a JSON array."""
    return lambda documents, path, _: write_json_records(map(to_record, documents), path, array)


def parse_records(
    records: Iterable[tuple[str, Record]], parse: RecordParser, diagnostics: Diagnostics
) -> list[RawDocument]:
    """Return one raw document per (source location, record) pair.

    `parse` sets the document's text and returns the annotations, or None if the record has no
    entity key. It pops the keys that it uses; the rest become the document's id and columns.
    """
    raw_documents = []
    for source_location, record in records:
        document = Document("", source_location=source_location)
        try:  # `locate_errors` is slow for a million records.
            if not (annotations := parse(record, document, diagnostics)):
                reject_other_entity_keys(record)
        except MalformedRecordError as error:
            raise KgnerError(f"{source_location}: {error}") from None
        if annotations is None:
            diagnostics.add(NO_ENTITY_KEY, source_location)
        if type(record.get("id")) in (str, int, float):
            document.id = str(record.pop("id"))
        document.columns.update(record)
        raw_documents.append((document, annotations or []))
    return raw_documents


def pop_text(record: Record, *keys: str) -> str:
    """Pop the first string under `keys`."""
    for key in keys:
        if isinstance(record.get(key), str):
            return record.pop(key)
    raise MalformedRecordError(f'there is no text. Give the record a "{keys[0]}" string.')


def pop_list(record: Record, *keys: str) -> list[Any] | None:
    """Pop the first non-empty list under `keys`. Return None if `record` has none of the keys."""
    if not (present_keys := [key for key in keys if key in record]):
        return None
    key = next(filter(record.get, present_keys), present_keys[0])
    if not isinstance(items := record.pop(key) or [], list):
        raise MalformedRecordError(f'"{key}" is not a list. Give all records the same format.')
    return items


def make_annotation(
    start: Any, end: Any, label: Any, quote: Any = None, arguments: Record | None = None
) -> RawAnnotation:
    """Validate the types of an entity's fields, and return them as a raw annotation."""
    if type(start) is not int or type(end) is not int:
        start, end = parse_offset(start), parse_offset(end)
    if type(label) not in (str, int) or label == "":
        raise MalformedRecordError(f"the entity at {start}-{end} has no label. Give it one.")
    return start, end, intern(str(label)), None if quote is None else str(quote), arguments


def parse_annotation(
    item: Any, start_key: str, end_key: str, label_key: str, quote_key: str = "text"
) -> RawAnnotation:
    """Return the raw annotation for the JSON object `item`."""
    try:
        start, end = item[start_key], item[end_key]
    except (KeyError, TypeError):
        raise MalformedRecordError(
            f'an entity lacks "{start_key}" or "{end_key}". Give all the same keys.'
        ) from None
    label, quote = item.get(label_key), item.get(quote_key)
    if type(start) is type(end) is int and type(label) is type(quote) is str and label:
        return start, end, intern(label), quote, None
    return make_annotation(start, end, label, quote)


def parse_offset(value: Any) -> int:
    """Return the integer that `value` spells, such as 3 for "3" or 3.0."""
    digits = str(value).strip().removesuffix(".0")
    if not digits.removeprefix("-").isdecimal() or len(digits) > 18:
        raise MalformedRecordError("an entity's start or end is not a whole number. Correct it.")
    return int(digits)


def get_first_item(record: Record, *keys: str) -> Any:
    """Return the first item of the first non-empty list under `keys`, or None."""
    return next(
        (record[key][0] for key in keys if type(record.get(key)) is list and record[key]), None
    )


def has_keys(item: Any, *keys: str) -> bool:
    return isinstance(item, dict) and all(key in item for key in keys)


def add_columns(record: Record, document: Document) -> Record:
    """Add `document.columns` to `record`, appending "_" to a name that `record` already has."""
    for name, value in document.columns.items():
        while name in record and not (name == "id" and str(value) == document.id):
            name += "_"
        record[name] = value
    return record


def reject_other_entity_keys(record: Record) -> None:
    """Raise if the unparsed rest of `record` has entities under another format's key."""
    for key in filter(record.get, ENTITY_KEYS):
        if isinstance(record[key], dict) or type(get_first_item(record, key)) in (dict, list):
            raise MalformedRecordError(
                f'"{key}" holds entities in another format than the file is read in. '
                "Keep one format in a file, and check --format."
            )
