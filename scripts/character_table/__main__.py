"""Generate the shipped character tables. docs/graph.md says how to get the sources.

Usage: python -m scripts.character_table MOJI_DB
"""

import argparse
import gzip
import unicodedata
from pathlib import Path

from graph_build.table import COMMON_TABLE, RARE_TABLE, Character

from .morphology import MorphologyClassifier
from .parts_of_speech import infer_parts_of_speech
from .readings import select_readings
from .shapes import CharacterShapes
from .sources import SourceTables, is_in_basic_block
from .variants import build_simplified_forms, read_listed_forms

# What bert-base-chinese's vocabulary has beyond the basic block.
ENCODER_EXTRAS = "㗎"


def build_character_rows(sources: SourceTables) -> dict[str, Character]:
    shapes = CharacterShapes(sources)
    characters = shapes.characters
    simplified = build_simplified_forms(sources, characters)
    readings = select_readings(sources, characters)
    morphology = MorphologyClassifier(sources, shapes, readings, simplified)
    word_classes = infer_parts_of_speech(sources, shapes, simplified)
    strokes = sources.read_unihan("kTotalStrokes")
    return {
        character: Character(
            character=character,
            standard="yes" if character in sources.standard else "",
            simplified=simplified.get(character, ""),
            pinyin=" ".join(readings[character]),
            radical=shapes.get_radical(character),
            structure=shapes.get_structure(character),
            strokes=str(sources.standard_strokes.get(character) or strokes[character][0]),
            pos=" ".join(word_classes.get(character, [])),
            morphology=morphology(character),
            components=" ".join(shapes.get_components(character)),
        )
        for character in characters
        # A compatibility ideograph is another code for a character that is already here.
        if unicodedata.is_normalized("NFC", character)
    }


def select_common_characters(sources: SourceTables, rows: dict[str, Character]) -> set[str]:
    """Return the default graph's characters, closed under components and simplified forms."""
    pending = {*filter(is_in_basic_block, rows), *sources.standard, *ENCODER_EXTRAS}
    pending |= read_listed_forms(sources).keys() & rows.keys()
    common: set[str] = set()
    while pending:
        common |= pending
        pending = {
            other for character in pending for other in rows[character].list_related()
        } - common
    return common


def serialize_table(rows: list[Character]) -> bytes:
    return "".join("\t".join(row) + "\n" for row in [Character._fields, *rows]).encode("utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path, help="dist/moji.db of @mandel59/mojidata 1.8.1")
    sources = SourceTables(parser.parse_args().database)
    rows = build_character_rows(sources)
    common = select_common_characters(sources, rows)
    COMMON_TABLE.write_bytes(serialize_table([rows[character] for character in sorted(common)]))
    rare = serialize_table([row for character, row in rows.items() if character not in common])
    RARE_TABLE.write_bytes(gzip.compress(rare, mtime=0))
    print(f"{len(common):,} common and {len(rows) - len(common):,} rare characters")


if __name__ == "__main__":
    main()
