"""The index of a code list's names, which retrieves candidates by spelling and sound."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kgner.components.entity_linker.arrays import (
    FlatStrings,
    InvertedIndex,
    pack_pairs,
    unpack_pairs,
)
from kgner.components.entity_linker.lexicon import Lexicon, SymbolClass, normalize_texts

CANDIDATES_PER_QUERY = 24
MAX_POSTING_COUNT = 1_500  # Per key, shortest names first. It bounds the work for a query.
MIN_RELATIVE_SCORE = 0.3
LENGTH_EXPONENT = 0.7  # 0.5 is cosine similarity, and 1 is the matched fraction of the name.
BIGRAM_WEIGHT = 0.4
_WEIGHT_BY_CLASS = {SymbolClass.FILLER: 0.15, SymbolClass.KIND: 1.3, SymbolClass.SITE: 1.3}

# In ICD, brackets hold synonyms, and parentheses hold words that do not affect the code.
_OPTIONAL_PART = re.compile(r"\[[^\[\]]*\]|\((?![^()]*[左右双\d])[^()]*\)")
_TRAILING_SYNONYMS = re.compile(r"\[([^\[\]]{3,})\]$")
# In the title of a category, 和 means "or".
_EITHER_SITE = re.compile(r"(.{1,6})和(.{1,8}?)((?:继发性?)?恶性肿瘤|原位癌|良性肿瘤)")


def _find_aliases(name: str) -> list[str]:
    """Return the other wordings that the normalized `name` stands for."""
    if name.endswith("]") and (match := _TRAILING_SYNONYMS.search(name)):
        return [synonym for synonym in match[1].split("/") if len(synonym) > 2]
    if "和" in name and (match := _EITHER_SITE.fullmatch(name)):
        return [match[1] + match[3], match[2] + match[3]]
    return [name.replace("单侧", side) for side in "左右"] if "单侧" in name else []


class NameIndex:
    """The forms of `names`. Form i is name i, and further forms are aliases."""

    def __init__(self, names: Sequence[str], lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.names = normalize_texts(names)
        forms = [_OPTIONAL_PART.sub("", name) or name for name in self.names]
        entries = list(range(len(names)))
        for entry, name in enumerate(self.names):
            for alias in _find_aliases(name):
                forms.append(alias)
                entries.append(entry)
        self.entries = np.array(entries)
        self.forms = [form or "," for form in lexicon.encode_texts(forms)]
        self.flat = FlatStrings.from_strings(self.forms)
        # Symbol id 0 stands for every symbol that no name has.
        self.symbols = np.unique(np.append(self.flat.codes, 0))
        self.symbol_ids = np.zeros(len(lexicon.classes), np.int32)
        self.symbol_ids[self.symbols] = np.arange(len(self.symbols))
        frequencies = np.bincount(self.symbol_ids[self.flat.codes])
        # Inverse document frequency, flattened so that a short list gives similar weights.
        self._weights = np.sqrt(np.log(2 + max(len(forms), 30_000) / (frequencies + 20)) / 4)
        self._postings = self._build_postings()

    def get_weights(self, codes: np.ndarray) -> np.ndarray:
        """Return the importance of each symbol in `codes`, which is about 1."""
        factors = np.array([_WEIGHT_BY_CLASS.get(member, 1.0) for member in SymbolClass])
        return self._weights[self.symbol_ids[codes]] * factors[self.lexicon.classes[codes]]

    def retrieve_forms(
        self, queries: Sequence[str], allowed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the query index and form index of each candidate. `allowed` masks the entries."""
        owners, keys, _ = self._extract_keys(FlatStrings.from_strings(queries))
        starts, ends = self._postings.find_ranges(keys)
        slices = list(map(slice, starts.tolist(), ends.tolist()))
        _, targets, values = self._postings
        form_mask = None if allowed is None else allowed[self.entries]
        results = []
        for first, last in pairwise(owners.searchsorted(np.arange(len(queries) + 1)).tolist()):
            forms = np.concatenate([targets[:0], *(targets[part] for part in slices[first:last])])
            gains = np.concatenate([values[:0], *(values[part] for part in slices[first:last])])
            scores = np.bincount(forms, gains, len(self.forms))
            if form_mask is not None:
                scores = scores * form_mask
            found = np.flatnonzero(scores > MIN_RELATIVE_SCORE * scores.max())
            if len(found) > CANDIDATES_PER_QUERY:
                found = found[(-scores[found]).argpartition(CANDIDATES_PER_QUERY)]
            results.append(found[:CANDIDATES_PER_QUERY])
        query_indices = np.repeat(np.arange(len(queries)), list(map(len, results)))
        return query_indices, np.concatenate(results)

    def _extract_keys(self, flat: FlatStrings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the owner, key and weight of each string's distinct symbols and sound bigrams."""
        owners, keys = flat.hash_ngrams(1)
        sounds = flat._replace(codes=self.lexicon.sounds[flat.codes])
        bigram_owners, bigram_keys = sounds.hash_ngrams(2)
        pairs = pack_pairs(np.append(owners, bigram_owners), np.append(keys, bigram_keys))
        weights = np.append(self.get_weights(flat.codes), np.full(len(bigram_keys), BIGRAM_WEIGHT))
        pairs, first_indices = np.unique(pairs, return_index=True)
        return *unpack_pairs(pairs), weights[first_indices]

    def _build_postings(self) -> InvertedIndex:
        forms, keys, weights = self._extract_keys(self.flat)
        weights = weights / np.bincount(forms, weights)[forms] ** LENGTH_EXPONENT
        lengths = np.diff(self.flat.offsets)[forms]
        order = pack_pairs(keys >> 1, (keys & 1) << 31 | lengths).argsort(kind="stable")
        keys, forms, weights = keys[order], forms[order], weights[order]
        is_kept = np.arange(len(keys)) - keys.searchsorted(keys) < MAX_POSTING_COUNT
        return InvertedIndex(keys[is_kept], forms[is_kept], weights[is_kept])
