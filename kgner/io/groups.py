"""Grouping of documents that must not be separated by a train/test split."""

import re
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.io.names import normalize_column_name

# Both match a normalized column name without its separators.
_PATIENT_ID_COLUMN = re.compile(
    r"(患者|病人|病患|住院|病案|病历|病例|门诊|就诊|受试者|身份证|就诊卡|医保卡)"
    r"(唯一|流水|登记)?(号|号码|编号|编码|标识|标识号|主索引|id|id号)|登记号"
    r"|(patient|pat|subject|person|admission|inpatient|outpatient|visit|encounter|hadm)"
    r"(id|no|num|number|sn|code)|patient|mrn|empi|zyh|bah"
)
_PATIENT_NAME_COLUMN = re.compile(r"(患者|病人)?姓名|patientname")
_MISSING_VALUE = re.compile(r"[\W_]*|none|null|nan|n/?a|无|不详|未知")
_RECORD_SUFFIX = re.compile(r", (?:record|line|row) \d.*")


def get_group_columns(documents: Sequence[Document], group_by: str | None = None) -> list[str]:
    """Return the columns that `get_group_keys` uses.

    Without `group_by`, these are the patient identifier columns, else the patient name columns,
    and "id" if one file has different texts under one id. `group_by="text"` selects no column.
    """
    names = list(dict.fromkeys(name for d in documents for name in _get_fields(d)))
    if group_by is not None:
        expected = normalize_column_name(group_by)
        columns = [name for name in names if normalize_column_name(name) == expected]
        if not columns and expected != "text":
            raise KgnerError(
                f"No record has the --group-by column {group_by!r}. Name a column of the corpus, "
                "or `text` to keep only equal texts together."
            )
        return columns
    columns = _match_columns(names, _PATIENT_ID_COLUMN)
    columns = columns or _match_columns(names, _PATIENT_NAME_COLUMN)
    texts: dict[Hashable, str] = {}
    identified = (document for document in documents if document.id)
    if any(texts.setdefault(_get_id_key(d), d.text) != d.text for d in identified):
        columns.append("id")
    return columns


def get_group_keys(documents: Sequence[Document], group_by: str | None = None) -> list[int]:
    """Return one key per document: the index of the first document of its group.

    Documents with equal text, or an equal value in a column of `get_group_columns`, share a key,
    transitively. Missing values are not equal to each other.
    """
    roots: list[Hashable] = [document.text for document in documents]
    if columns := get_group_columns(documents, group_by):
        from networkx.utils import UnionFind

        groups = UnionFind()
        for document in documents:
            groups.union(document.text, *iterate_group_values(document, columns, group_by))
        roots = [groups[root] for root in roots]
    first_indices: dict[Hashable, int] = {}
    return [first_indices.setdefault(root, index) for index, root in enumerate(roots)]


def iterate_group_values(
    document: Document, columns: Sequence[str], group_by: str | None = None
) -> Iterator[Hashable]:
    """Yield a key for each value that `document` has in `columns`."""
    fields = _get_fields(document)
    for name in columns:
        value = unicodedata.normalize("NFKC", str(fields.get(name))).strip().casefold()
        if _MISSING_VALUE.fullmatch(value):
            continue
        if name == "id" and group_by is None:
            yield _get_id_key(document)
        else:
            yield normalize_column_name(name), value.removesuffix(".0")


def _get_fields(document: Document) -> dict[str, Any]:
    """Return the id and columns, including those nested in an object such as doccano's "meta"."""
    fields: dict[str, Any] = {} if document.id is None else {"id": document.id}
    for name, value in document.columns.items():
        fields = value | fields if isinstance(value, dict) else fields | {name: value}
    return fields


def _get_id_key(document: Document) -> Hashable:
    """Return the id qualified by its file, because each export numbers its records from 1."""
    return "id", _RECORD_SUFFIX.sub("", document.source_location), document.id


def _match_columns(names: list[str], pattern: re.Pattern[str]) -> list[str]:
    return [n for n in names if pattern.fullmatch(re.sub(r"[\W_]", "", normalize_column_name(n)))]
