"""Preprocessing, scoring and decoding, for any backend."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from kgner.document import Entity
from kgner.model.decoding.decoder import Decoder, ScoredSpan
from kgner.model.decoding.spans import Candidates, decode_spans
from kgner.model.decoding.tags import decode_tags
from kgner.model.inference.backend import InferenceBackend
from kgner.model.inference.preprocessor import (
    NUM_SPECIAL_TOKENS,
    Batch,
    Preprocessor,
    batch_by_size,
)
from kgner.text.windows import Window


class TextChunk(NamedTuple):
    text_index: int
    window: Window
    characters: str


@dataclass(frozen=True)
class NeuralPredictor:
    preprocessor: Preprocessor
    backend: InferenceBackend
    decoder: Decoder

    @property
    def labels(self) -> list[str]:
        return self.decoder.labels

    def tag(self, texts: Sequence[str]) -> list[list[Entity]]:
        return [
            self.decoder.build_entities(text, spans)
            for text, spans in zip(texts, self.find_candidates(texts), strict=True)
        ]

    def find_candidates(self, texts: Sequence[str]) -> list[list[ScoredSpan]]:
        """Return each text's candidate spans, before overlaps are resolved."""
        chunks = [
            TextChunk(index, window, characters)
            for index, text in enumerate(texts)
            for window, characters in self.preprocessor.split_text(text)
        ]
        chunks.sort(key=lambda chunk: len(chunk.characters))  # Minimizes padding in LSTM and CRF.
        sizes = [len(chunk.characters) + NUM_SPECIAL_TOKENS for chunk in chunks]
        backend = self.backend
        size = min(
            backend.max_batch_size, max(sum(sizes) // backend.threads, backend.min_batch_size)
        )
        batches = list(batch_by_size(zip(chunks, sizes, strict=True), size))
        spans: list[list[ScoredSpan]] = [[] for _ in texts]
        for index, span in self._predict_batches(batches):
            spans[index].append(span)
        return spans

    def _predict_batches(self, batches: list[list[TextChunk]]) -> Iterator[tuple[int, ScoredSpan]]:
        if len(batches) == 1 or self.backend.threads == 1:
            yield from chain.from_iterable(map(self._predict_batch, batches))
            return
        with ThreadPoolExecutor(self.backend.threads) as pool:
            yield from chain.from_iterable(pool.map(self._predict_batch, batches))

    def _predict_batch(self, chunks: Sequence[TextChunk]) -> list[tuple[int, ScoredSpan]]:
        """Return (text index, span) pairs, with offsets relative to the text."""
        batch = self.preprocessor.collate_batch([chunk.characters for chunk in chunks])
        candidates = self._decode_batch(batch)
        offsets = np.cumsum([0, *batch.lengths[:-1]])
        rows = np.searchsorted(offsets, candidates.starts) - 1
        shifts = (np.array([chunk.window.start for chunk in chunks]) - offsets - 1)[rows]
        spans = zip(
            (candidates.starts + shifts).tolist(),
            (candidates.ends + shifts).tolist(),
            candidates.labels.tolist(),
            candidates.probabilities.tolist(),
            strict=True,
        )
        return [
            (chunks[row].text_index, span)
            for row, span in zip(rows.tolist(), spans, strict=True)
            if chunks[row].window.owns_span(span[0], span[1])
        ]

    def _decode_batch(self, batch: Batch) -> Candidates:
        if self.decoder.transitions is None:
            scores = self.backend.find_scores_above(batch, self.decoder.min_log_odds)
            return decode_spans(scores, batch.lengths)
        return decode_tags(self.backend(batch), self.decoder.masked_transitions, batch.lengths)
