"""The shipped data: tables of character facts, and lists of terms."""

import gzip
from functools import cache
from pathlib import Path
from typing import NamedTuple

from graph_build.relations import load_relation_term_types

DATA = Path(__file__).parent / "data"
# The characters of the default graph, and all the other ideographs, for users' terms.
COMMON_TABLE = DATA / "characters.tsv"
RARE_TABLE = DATA / "rare_characters.tsv.gz"


class Character(NamedTuple):
    """A row of a table. A space separates a cell's values, and an empty cell has none."""

    character: str
    standard: str
    simplified: str
    pinyin: str
    radical: str
    structure: str
    strokes: str
    pos: str
    morphology: str
    components: str

    def list_related(self) -> list[str]:
        """Return this character's components and simplified form."""
        return [*self.components.split(), *self.simplified]


@cache
def load_common_characters() -> dict[str, Character]:
    return _parse_table(COMMON_TABLE.read_bytes())


def find_character(character: str) -> Character | None:
    """Return the table row of `character`, or None if it is not an ideograph."""
    if character < "\u3400":  # Letters, digits and punctuation: no need to open the rare table.
        return None
    return load_common_characters().get(character) or _load_rare_characters().get(character)


def load_simplified_forms() -> dict[str, str]:
    """Return the mapping from traditional and variant characters to simplified ones.

    Standard characters, such as 乾 and 瞭, are not keys, and no value is a key.
    """
    rows = (line.split("\t", 3) for line in _split_data_lines(COMMON_TABLE.read_bytes()))
    return {form: simple for form, standard, simple, _ in rows if simple and not standard}


def load_shipped_terms() -> list[tuple[str, str]]:
    """Return the model-labelled terms as sorted (term, type) pairs, one pair per type."""
    terms: set[tuple[str, str]] = set()
    for file in (DATA / "terms").glob("*.txt"):
        heading, _, body = file.read_text(encoding="utf-8").partition("\n")
        term_type = heading.removeprefix("#").strip()
        terms.update((term, term_type) for term in body.split())
    listed = {term for term, _ in terms}
    terms.update(row for row in load_relation_term_types().items() if row[0] not in listed)
    return sorted(terms)


@cache
def _load_rare_characters() -> dict[str, Character]:
    return _parse_table(gzip.decompress(RARE_TABLE.read_bytes()))


def _parse_table(table: bytes) -> dict[str, Character]:
    return {line[0]: Character(*line.split("\t")) for line in _split_data_lines(table)}


def _split_data_lines(table: bytes) -> list[str]:
    return table.decode("utf-8").splitlines()[1:]
