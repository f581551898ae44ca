"""The linker, which ranks a code list's names for each diagnosis or operation."""

import hashlib
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from safetensors.numpy import load, save

from kgner.components.categories import DIAGNOSIS, classify_term, is_known_non_diagnosis
from kgner.components.entity_linker.arrays import MASK_BITS
from kgner.components.entity_linker.candidates import generate_candidates
from kgner.components.entity_linker.clauses import ClauseSplitter, Line
from kgner.components.entity_linker.index import NameIndex
from kgner.components.entity_linker.learned import LearnedRanker
from kgner.components.entity_linker.lexicon import Lexicon, load_default_lexicon, normalize_texts
from kgner.components.entity_linker.line_batch import LineBatch
from kgner.components.entity_linker.ranking import compute_default_scores
from kgner.document import Term
from kgner.errors import KgnerError
from kgner.files import PathLike, read_manifest, write_directory_atomically, write_manifest
from kgner.progress import ProgressCallback, ignore_progress

FORMAT_VERSION = 1
BATCH_SIZE = 128
MIN_SCORE = 0.5
CONFIDENT_SCORE = 0.7
MIN_CANDIDATE_SCORE = 0.02
CANDIDATE_COUNT = 3
MAX_SCORE = 0.99  # 1.0 is for a text that equals a name.
MIN_TRAINING_LINES = 300  # With fewer, the default ranker is more accurate than a learned one.
_DATA_FILE, _WEIGHTS_FILE = "linker.json", "ranker.safetensors"

log = logging.getLogger("kgner")


class Link(NamedTuple):
    """A code and its name. `score` estimates the probability that a coder would assign it."""

    code: str
    term: str
    score: float


class Linking(NamedTuple):
    """The codes of a text, and the best candidates that scored too low to be codes."""

    codes: tuple[Link, ...]
    candidates: tuple[Link, ...]


class _Match(NamedTuple):
    score: float
    position: int  # Orders the codes of one text.


def format_links(links: Iterable[Link]) -> str:
    """Return `links` as the text of one table cell."""
    return "; ".join(f"{link.code} {link.term} ({link.score:.2f})" for link in links)


class Linker:
    """Ranks the coded `terms` for texts. Thread-safe.

    Of rows that share a name, the first is used, unless a later one subdivides its code.
    """

    def __init__(self, terms: Iterable[Term], lexicon: Lexicon | None = None) -> None:
        self._rows = [term for term in terms if term.code]
        if not self._rows:
            raise KgnerError("`terms` has no codes. Give a table of names and their codes.")
        by_name: dict[tuple[str, str | None], Term] = {}
        for term in self._rows:
            first = by_name.setdefault((term.text, term.type), term)
            if _is_subdivision(term.code or "", first.code or ""):
                by_name[term.text, term.type] = term
        self.terms = list(by_name.values())
        self._index = NameIndex([t.text for t in self.terms], lexicon or load_default_lexicon())
        self._entries_by_name: dict[str, list[int]] = {}
        for entry, name in enumerate(self._index.names):
            self._entries_by_name.setdefault(name, []).append(entry)
        self._splitter = ClauseSplitter(self._index.lexicon)
        self._ranker: LearnedRanker | None = None
        # The (entry, score) pairs of each training text, by the hash of the text.
        self._memory: dict[str, list[tuple[int, float]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"_ranker": self._ranker, "_memory": self._memory}
        return type(self), (self.terms, self._index.lexicon), state

    def link_texts(
        self, texts: Sequence[str], min_score: float = MIN_SCORE, allowed: np.ndarray | None = None
    ) -> list[Linking]:
        """Return the codes and next candidates of each text. `allowed` masks `self.terms`."""
        if isinstance(texts, str):
            raise KgnerError("`texts` must be a list of strings. For one text, pass [text].")
        normalized = normalize_texts(texts)
        distinct = list(dict.fromkeys(normalized))
        matches: list[dict[int, _Match]] = [{} for _ in distinct]
        lines = self._splitter.split_texts(distinct)
        for start in range(0, len(lines), BATCH_SIZE):
            batch = lines[start : start + BATCH_SIZE]
            for line_index, entry, score, position in self._score_lines(batch, allowed):
                text_matches = matches[batch[line_index].text_index]
                match = _Match(min(score, MAX_SCORE), (start + line_index) * MASK_BITS + position)
                text_matches[entry] = max(match, text_matches.get(entry, match))
        linkings = {
            text: self._select_codes(self._apply_exact_matches(text, found, allowed), min_score)
            for text, found in zip(distinct, matches, strict=True)
        }
        return [linkings[text] for text in normalized]

    def _score_lines(
        self, lines: list[Line], allowed: np.ndarray | None
    ) -> Iterator[tuple[int, int, float, int]]:
        """Return the line index, entry, score and first matched position of each candidate."""
        batch, ranker = LineBatch(lines, self._index), self._ranker
        candidates = generate_candidates(batch, ranker.associations if ranker else None, allowed)
        if not len(candidates.lines):
            return iter(())
        scores = (ranker.compute_scores if ranker else compute_default_scores)(batch, candidates)
        positions = np.bitwise_count((candidates.explained & -candidates.explained) - 1)
        columns = candidates.lines, self._index.entries[candidates.forms], scores, positions
        is_kept = scores >= MIN_CANDIDATE_SCORE
        return zip(*(column[is_kept].tolist() for column in columns), strict=True)

    def _apply_exact_matches(
        self, text: str, matches: dict[int, _Match], allowed: np.ndarray | None
    ) -> dict[int, _Match]:
        """Put first the codes that the coders gave to `text`, or else the name that equals it.

        Nothing else gives a diagnosis code to a body part, drug or test of the graph.
        """
        if is_known_non_diagnosis(text):
            matches = {
                e: m for e, m in matches.items() if classify_term(self.terms[e]) != DIAGNOSIS
            }
        coded = self._memory.get(_hash_text(text), ())
        exact = {
            entry: _Match(score, index)
            for index, (entry, score) in enumerate(coded)
            if allowed is None or allowed[entry]
        }
        named = [e for e in self._entries_by_name.get(text, ()) if allowed is None or allowed[e]]
        if named and not exact:
            exact = {named[0]: _Match(1.0, -1)}
            if self._ranker:  # The coders may add a code to this one, such as its morphology.
                return matches | exact
        if not exact:
            return matches
        return {entry: m._replace(score=m.score / 4) for entry, m in matches.items()} | exact

    def _select_codes(self, matches: dict[int, _Match], min_score: float) -> Linking:
        """Order the confident codes as in the text, and the other entries by score."""
        ranked = sorted(
            (match.position if match.score >= CONFIDENT_SCORE else inf, -match.score, entry)
            for entry, match in matches.items()
        )
        links = [
            Link(self.terms[entry].code or "", self.terms[entry].text, round(-score, 2))
            for _, score, entry in ranked
        ]
        candidates = [link for link in links if link.score < min_score][:CANDIDATE_COUNT]
        return Linking(tuple(link for link in links if link.score >= min_score), tuple(candidates))

    def fit(
        self,
        pairs: Iterable[tuple[str, Sequence[str]]],
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        """Learn from (text, its standard names or codes) `pairs`, replacing earlier training."""
        texts, labels = self._resolve_pairs(list(pairs))
        text_counts = Counter(texts)
        entry_counts: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for text, entries in zip(texts, labels, strict=True):
            entry_counts[text].update(entries)
        self._memory = {
            _hash_text(text): [
                (entry, min(count / (text_counts[text] + 0.1), MAX_SCORE))
                for entry, count in counts.items()
            ]
            for text, counts in entry_counts.items()
        }
        # A text of several lines is left out, as its entries cannot be assigned to one of them.
        lines = self._splitter.split_texts(list(entry_counts))
        line_counts = Counter(line.text_index for line in lines)
        lines = [line for line in lines if line_counts[line.text_index] == 1]
        self._ranker = None
        if len(lines) >= MIN_TRAINING_LINES:
            from kgner.components.entity_linker.training import fit_ranker

            majorities = [
                [entry for entry, count in counts.items() if 2 * count > max(counts.values())]
                for counts in (entry_counts[line.text] for line in lines)
            ]
            self._ranker = fit_ranker(lines, majorities, self._index, progress)
        if not self._ranker:
            log.warning(
                f"The training pairs have too few distinct texts to learn a ranker ({len(lines):,};"
                f" it needs {MIN_TRAINING_LINES}). They apply only to identical texts."
            )
        return self

    def _resolve_pairs(
        self, pairs: list[tuple[str, Sequence[str]]]
    ) -> tuple[list[str], list[list[int]]]:
        """Return the normalized texts and the entries of the `pairs` that name a listed term."""
        entry_by_name = {(term.text, term.type): entry for entry, term in enumerate(self.terms)}
        codes = normalize_texts([row.code or "" for row in self._rows])
        rows_by_code = dict(zip(reversed(codes), reversed(self._rows), strict=True))
        entries = {code: entry_by_name[row.text, row.type] for code, row in rows_by_code.items()}
        entries |= {name: found[0] for name, found in self._entries_by_name.items()}
        texts, labels, used, unknown = [], [], Counter[str](), Counter[str]()
        for text, (_, targets) in zip(normalize_texts([p[0] for p in pairs]), pairs, strict=True):
            keys = normalize_texts(targets)
            used.update(keys)
            unknown.update(t for t, key in zip(targets, keys, strict=True) if key not in entries)
            if text and (known := [entries[key] for key in keys if key in entries]):
                texts.append(text)
                labels.append(list(dict.fromkeys(known)))
        if not texts:
            raise KgnerError(
                "No standard term or code of the training pairs is in the code list. Give the "
                "list that the coders used."
            )
        if unknown:
            log.warning(
                "Standard terms or codes of the training pairs that the code list lacks, left out: "
                f"{unknown.total():,} of {used.total():,}."
            )
        # Where a name has several codes, the one that the coders use most becomes its code.
        for key, _ in reversed(used.most_common()):
            if key in rows_by_code:
                self.terms[entries[key]] = rows_by_code[key]
        return texts, labels

    def save(self, directory: PathLike) -> None:
        """Write the code list, the lexicon and what was learned. No training text is stored."""
        data = {"terms": self.terms, "lexicon": self._index.lexicon.data, "memory": self._memory}
        with write_directory_atomically(directory, "linker") as temporary_path:
            text = json.dumps(data, ensure_ascii=False)
            (temporary_path / _DATA_FILE).write_text(text, encoding="utf-8")
            if self._ranker:
                (temporary_path / _WEIGHTS_FILE).write_bytes(save(self._ranker.to_tensors()))
            write_manifest(temporary_path, "linker", FORMAT_VERSION)

    @classmethod
    def load(cls, directory: PathLike) -> Self:
        """Read a directory that `save` wrote."""
        manifest = read_manifest(directory, "linker", FORMAT_VERSION)
        data = json.loads(Path(directory, _DATA_FILE).read_bytes())
        linker = cls([Term(*row) for row in data["terms"]], Lexicon(data["lexicon"]))
        linker._memory = data["memory"]
        if _WEIGHTS_FILE in manifest["files"]:
            tensors = load(Path(directory, _WEIGHTS_FILE).read_bytes())
            linker._ranker = LearnedRanker.from_tensors(tensors)
        return linker


def _is_subdivision(code: str, other: str) -> bool:
    """Return whether `code` extends the category or subcategory `other`, as A00.901 does A00."""
    return len(code) > len(other) and code.startswith(other) and len(other) <= 5


def _hash_text(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
