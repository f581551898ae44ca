"""A pandas DataFrame of notes in, and the entity table out."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import pandas

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.io.entity_table.builder import INPUT_PREFIX, build_entity_table, is_reserved_name
from kgner.io.text_column import convert_rows_to_documents

# Nullable where NumPy's type is not, because a record with no entity has an empty row.
_DTYPES = {int: "Int64", bool: "boolean", float: "float64"}


def tag_dataframe(
    frame: pandas.DataFrame,
    column: str | Sequence[str] | None,
    pipe: Callable[[Iterable[Document]], Iterable[Document]],
) -> pandas.DataFrame:
    """Return the entity table of the documents that `pipe` makes from `column` of `frame`."""
    frame = _normalize_columns(frame)
    names = list(frame.columns)
    cells = frame.astype(object).where(frame.notna(), None)
    rows = (dict(zip(names, row, strict=True)) for row in cells.itertuples(False, None))
    if column is not None:
        column = [str(name) for name in ([column] if isinstance(column, str | int) else column)]
    documents = list(pipe(convert_rows_to_documents(names, rows, column, "The DataFrame")))

    columns, table_rows = build_entity_table(documents)
    table = pandas.DataFrame(table_rows, columns=[entry.name for entry in columns], dtype=object)
    for entry in columns:
        dtype = next((_DTYPES[kind] for kind in _DTYPES if entry.types == {kind}), None)
        values = table[entry.name]
        table[entry.name] = values.astype(dtype) if dtype else values.infer_objects()
    if documents:
        # The other columns are copied from `frame`, so that they keep their values and dtypes.
        documents_per_row = len(documents) // len(frame)
        positions = (table["record"].to_numpy(int) - 1) // documents_per_row
        for name in documents[0].columns.keys() & names:
            target = INPUT_PREFIX + name if is_reserved_name(name) else name
            table[target] = frame[name].array.take(positions)
    return table


def _normalize_columns(frame: pandas.DataFrame) -> pandas.DataFrame:
    """Return `frame` with unique str column names, and with each named index level as a column."""
    if not isinstance(frame, pandas.DataFrame):
        raise KgnerError(
            f"`frame` must be a pandas DataFrame, got {type(frame).__name__}. For a Series or a "
            "list of texts, call pipeline.pipe(texts)."
        )
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    names = [str(name) for name in frame.columns]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise KgnerError(f"`frame` has several columns named {duplicates[0]!r}. Rename them.")
    return frame.set_axis(names, axis="columns")
