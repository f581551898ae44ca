"""Streaming of JSON records from JSON Lines, an array, or concatenated objects."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from kgner.errors import KgnerError
from kgner.files import PathLike, write_file_atomically
from kgner.io.diagnostics import Diagnostics
from kgner.io.names import format_names, get_text_column_names, normalize_column_name
from kgner.io.textfile import MAX_RECORD, make_record_size_error, open_text

Record = dict[str, Any]

MAX_DEPTH = 100
_CHUNK_SIZE = 2**18
_TOKEN = re.compile(r"[^\s,\ufeff]")
_WRAPPER_KEYS = ("data", "records", "RECORDS", "rows", "documents", "items", "examples", "tasks")
# ijson and orjson reject the NaN that pandas exports. ijson also drops the character after an
# unpaired surrogate, and orjson rounds integers above 64 bits.
_decode_prefix = json.JSONDecoder(strict=False).raw_decode


def read_json_records(
    path: PathLike,
    diagnostics: Diagnostics | None = None,
    column: str | None = None,
    encoding: str | None = None,
) -> Iterator[tuple[str, Record]]:
    """Yield the source location and value of each JSON object in `path`.

    A wrapper such as {"data": [...]} yields its items, unless it has a text under `column` or a
    default text key.
    """
    text_names = get_text_column_names(column)
    with open_text(path, encoding) as file:
        buffer, position, line, count, in_array = "", 0, 1, 0, False
        while True:
            if not (token := _TOKEN.search(buffer, position)):
                line += buffer.count("\n", position)
                if not (buffer := file.read(_CHUNK_SIZE)):
                    break
                position = 0
                continue
            line += buffer.count("\n", position, token.start())
            if token[0] == ("]" if in_array else "["):
                in_array, position = not in_array, token.end()
                continue
            location = _format_location(path, count + 1, line)
            record, buffer, start, position = _decode_record(file, buffer, token.start(), location)
            if key := _find_wrapper_key(record, text_names):
                if len(record) > 1 and diagnostics is not None:
                    kind = f'Keys beside the records under "{key}" left out'
                    diagnostics.add(kind, location, format_names(k for k in record if k != key))
                for item in record[key]:
                    count += 1
                    yield _format_location(path, count, line), item
            else:
                count += 1
                yield location, record
            line += buffer.count("\n", start, position)
    if in_array:
        raise KgnerError(f"{path} is cut short after record {count}. Copy or export it again.")


def write_json_records(records: Iterable[Record], path: Path, array: bool = False) -> None:
    """Write one record per line, as JSON Lines or, if `array` is set, as a JSON array."""
    # backslashreplace writes an unpaired surrogate as its JSON escape.
    with (
        write_file_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        lines = map(json.JSONEncoder(ensure_ascii=False, default=str).encode, records)
        if array:
            file.write("[")
            file.writelines(f"{',' if index else ''}\n{line}" for index, line in enumerate(lines))
            file.write("\n]\n")
        else:
            file.writelines(f"{line}\n" for line in lines)


def _decode_record(
    file: TextIO, buffer: str, start: int, location: str
) -> tuple[Record, str, int, int]:
    """Return the object at `buffer[start]`, the buffer as extended from `file`, and its bounds."""
    if buffer[start] != "{":
        raise KgnerError(f"{location} is not a JSON object. Each record must start with {{.")
    try:
        record, end = _decode_prefix(buffer, start)
    except json.JSONDecodeError as error:
        # An error at the end of the buffer may be a token that the next chunk completes.
        if len(buffer) - error.pos < 12 or "Unterminated" in error.msg:
            if len(buffer) - start > MAX_RECORD:
                raise make_record_size_error(location) from None
            if chunk := file.read(max(_CHUNK_SIZE, len(buffer) - start)):
                return _decode_record(file, buffer[start:] + chunk, 0, location)
        raise KgnerError(
            f"{location} is {'cut short' if error.pos >= len(buffer) else 'not valid JSON'}: "
            f"{error.msg.removesuffix(' at')} at character {error.pos - start + 1}. "
            "Repair the record or export it again."
        ) from None
    except ValueError:
        raise KgnerError(f"{location} has a number that is too long. Quote it.") from None
    except RecursionError:
        raise _make_depth_error(location) from None
    if end - start > MAX_RECORD:
        raise make_record_size_error(location)
    bracket_count = buffer.count("[", start, end) + buffer.count("{", start, end)
    if bracket_count > MAX_DEPTH and _compute_depth(record) > MAX_DEPTH:
        raise _make_depth_error(location)
    return record, buffer, start, end


def _format_location(path: PathLike, number: int, line: int) -> str:
    return f"{path}, record {number}" + ("" if line in (1, number) else f" (line {line})")


def _find_wrapper_key(record: Record, text_names: frozenset[str]) -> str | None:
    for key in _WRAPPER_KEYS:
        if key in record and type(items := record[key]) is list and items:
            has_text = not text_names.isdisjoint(map(normalize_column_name, record))
            return key if not has_text and all(type(item) is dict for item in items) else None
    return None


def _compute_depth(record: Record) -> int:
    depth = 0
    level: list[Any] = [record]
    while level:
        depth += 1
        values = (item.values() if type(item) is dict else item for item in level)
        level = [value for group in values for value in group if type(value) in (dict, list)]
    return depth


def _make_depth_error(location: str) -> KgnerError:
    return KgnerError(f"{location} nests deeper than the limit of {MAX_DEPTH} levels. Flatten it.")
