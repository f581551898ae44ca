"""The tables of mojidata's database that the facts come from, and jieba's dictionary."""

import sqlite3
from collections import Counter, defaultdict
from importlib.resources import files
from pathlib import Path


class SourceTables:
    def __init__(self, database: Path) -> None:
        self._database = sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True)
        # The General Standard Chinese Characters Table (通用规范汉字表).
        self.standard_strokes: dict[str, int] = dict(
            self.fetch_rows("SELECT 规范字, 笔画 FROM tghb")
        )
        self.standard = self.standard_strokes.keys()
        dictionary = (files("jieba") / "dict.txt").read_text(encoding="utf-8")
        self.words = [
            (word, int(count), tag) for word, count, tag in map(str.split, dictionary.splitlines())
        ]
        self.frequency: Counter[str] = Counter()
        for word, count, _ in self.words:
            for character in word:
                self.frequency[character] += count

    def fetch_rows(self, query: str) -> list[tuple]:
        return self._database.execute(query).fetchall()

    def read_unihan(self, field: str) -> defaultdict[str, list[str]]:
        """Return each character's values for the Unihan `field`, in Unihan's order."""
        rows = self.fetch_rows(f"SELECT UCS, value FROM unihan_{field}")
        return defaultdict(list, {character: str(value).split() for character, value in rows})


def is_in_basic_block(character: str) -> bool:
    return "\u4e00" <= character <= "\u9fff"
