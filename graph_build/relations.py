"""The shipped, model-labelled relations between medical terms.

In `data/relations/*.txt`, `|` separates columns, whitespace separates the terms of a column, and
`#` starts a comment line. A header such as `@疾病|HAS_SITE 身体` applies to the rows below it: it
gives the type of the first column, then the relation and type of each further column. The first
column holds one term. It is the tail of SYNONYM_OF and KIND_OF, and the head of other relations.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

RELATIONS_DIRECTORY = Path(__file__).parent / "data" / "relations"
SYNONYM_OF = "SYNONYM_OF"
KIND_OF = "KIND_OF"
HAS_SITE = "HAS_SITE"
HAS_SYMPTOM = "HAS_SYMPTOM"
TREATED_WITH = "TREATED_WITH"


class TypedRelation(NamedTuple):
    """A triple as spelled in a data file, with the types of `head` and `tail`."""

    head: str
    relation: str
    tail: str
    head_type: str
    tail_type: str


def load_relations() -> list[tuple[str, str, str]]:
    """Return the sorted, distinct (head term, relation, tail term) triples.

    SYNONYM_OF links a synonym to its preferred name, and KIND_OF a narrower term to a broader
    one. Every term is a preferred name, except the head of SYNONYM_OF.
    """
    triples = [(row.head, row.relation, row.tail) for row in read_typed_relations()]
    preferred_names = {head: tail for head, relation, tail in triples if relation == SYNONYM_OF}
    return sorted(
        {
            (head, relation, tail)
            if relation == SYNONYM_OF
            else (preferred_names.get(head, head), relation, preferred_names.get(tail, tail))
            for head, relation, tail in triples
        }
    )


def load_relation_term_types() -> dict[str, str]:
    """Return the type of every term in `load_relations()`, as a shipped type name."""
    term_types = {}
    for row in read_typed_relations():
        term_types[row.head] = row.head_type
        term_types[row.tail] = row.tail_type
    return term_types


def read_typed_relations() -> Iterator[TypedRelation]:
    """Yield the triples of every data file, without mapping synonyms to preferred names."""
    for path in sorted(RELATIONS_DIRECTORY.glob("*.txt")):
        yield from _parse_relations(path.read_text(encoding="utf-8"))


def _parse_relations(text: str) -> Iterator[TypedRelation]:
    row_type = ""
    column_headers: list[list[str]] = []
    for line in text.splitlines():
        if not line or line.startswith("#"):
            continue
        row_term, *columns = line.split("|")
        if row_term.startswith("@"):
            row_type = row_term.removeprefix("@")
            column_headers = [column.split() for column in columns]
            continue
        for (relation, column_type), column in zip(column_headers, columns, strict=True):
            for term in column.split():
                if relation in (SYNONYM_OF, KIND_OF):
                    yield TypedRelation(term, relation, row_term, column_type, row_type)
                else:
                    yield TypedRelation(row_term, relation, term, row_type, column_type)
