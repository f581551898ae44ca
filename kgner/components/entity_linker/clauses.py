"""Splitting of a line into clauses, each of which may be one diagnosis."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, MatchKind

from kgner.components.entity_linker.arrays import MASK_BITS
from kgner.components.entity_linker.lexicon import Lexicon, SymbolClass

SEPARATORS = ",;伴"
_CHUNK = re.compile(rf".{{1,{MASK_BITS}}}$|.{{1,{MASK_BITS - 1}}}[,;]|.{{{MASK_BITS}}}")
_ADJECTIVE_SUFFIXES = "型样状"  # 粉刺型癌 is no 粉刺.


class Line(NamedTuple):
    """At most MASK_BITS symbols of a text, and the ranges that are compared with names."""

    text_index: int
    text: str  # Normalized.
    symbols: str
    views: list[tuple[int, int]]  # The whole line, then its clauses if there are several.
    denied: int  # The mask of the positions from a denial to the next punctuation.


class ClauseSplitter:
    """Splits at punctuation and conjunctions, and between findings of the graph."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        findings = set(lexicon.encode_texts(lexicon.data["findings"]))
        findings = {form for form in findings if form[1:] or form > "\uffff"}
        self._findings = AhoCorasick(sorted(findings), matchkind=MatchKind.LeftmostLongest)
        denials, therapies = (
            lexicon.get_symbols(lexicon.data["classes"][name]) for name in ("denial", "therapy")
        )
        sites = lexicon.get_symbols(lexicon.data["classes"]["site"])
        # A site after a cancer starts another diagnosis: 直肠癌肝转移.
        boundary = f"[{SEPARATORS}{denials}{therapies}]|(?<=癌)[{sites}]"
        self._clause = re.compile(f"[^{SEPARATORS}](?:(?!{boundary}).)*")
        self._denial = re.compile(f"(?=([无{denials}][^,;]*))")
        self._after_surgery = lexicon.get_symbols("术后")

    def split_texts(self, normalized_texts: list[str]) -> list[Line]:
        """Return the lines of `normalized_texts`. A text without symbols has none."""
        return [
            self._create_line(text_index, normalized_texts[text_index], chunk)
            for text_index, symbols in enumerate(self._lexicon.encode_texts(normalized_texts))
            for chunk in _CHUNK.findall(symbols)
        ]

    def _create_line(self, text_index: int, text: str, symbols: str) -> Line:
        views = list(dict.fromkeys([(0, len(symbols)), *self._find_clauses(symbols)]))
        # 无 denies the findings in 无畏寒发热, but is part of the name 无痛性血尿.
        findings = self._findings.find_matches_as_indexes(symbols) if "无" in symbols else ()
        finding_starts = {start for _, start, _ in findings}
        denied = 0
        for match in self._denial.finditer(symbols):
            if match[1][0] != "无" or match.start() + 1 in finding_starts:
                denied |= (1 << match.end(1)) - (1 << match.start())
        return Line(text_index, text, symbols, views, denied)

    def _is_kind(self, symbol: str) -> bool:
        return self._lexicon.classes[ord(symbol)] == SymbolClass.KIND

    def _find_clauses(self, symbols: str) -> Iterator[tuple[int, int]]:
        for match in self._clause.finditer(symbols):
            clause = match[0]
            findings = self._findings.find_matches_as_indexes(clause)
            # A short finding may be part of another word, as 胼胝 is of 胼胝体.
            ends = [
                end
                for (_, start, end), (_, next_start, _) in pairwise(findings)
                if end == next_start or end - start > 2 or self._is_kind(clause[end - 1])
            ]
            # The last finding keeps the rest of its clause, unless that names an operation.
            if findings and self._after_surgery in clause[findings[-1][2] + 1 :]:
                ends.append(findings[-1][2])
            cuts = [match.start() + end for end in ends if clause[end] not in _ADJECTIVE_SUFFIXES]
            yield from pairwise([match.start(), *cuts, match.end()])
