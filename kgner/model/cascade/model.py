"""The trained cascade: fitting, tagging, saving and loading."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.model.cascade.features import extract_first_layer_features, extract_last_layer_features
from kgner.model.cascade.layer import CrfLayer
from kgner.model.cascade.nesting import choose_simple_types, find_same_span_label_pairs
from kgner.model.cascade.passages import Passage, split_passages
from kgner.model.cascade.training import build_examples, train_layers
from kgner.model.config import Config
from kgner.model.decoding.spans import find_nested_label_pairs, select_compatible_spans
from kgner.progress import ProgressCallback, ignore_progress
from kgner.text.normalization import CharacterNormalizer, get_default_normalizer

SETTINGS_FILE = "cascade.json"
LAYER_FILE = "layer{}.crfsuite"
FORMAT_1_KEYS = {
    "nested": "nested_label_pairs",
    "twins": "same_span_label_pairs",
    "folding": "normalizer",
}

# Start, end, label and score.
_ScoredSpan = tuple[int, int, str, float]


@dataclass(frozen=True)
class Cascade:
    """One CRF, or two where the first predicts simple entities as features for the second."""

    config: Config
    labels: list[str]
    simple_types: list[str]
    # The (outer, inner) pairs of labels that nest in the training data.
    nested_label_pairs: frozenset[tuple[str, str]]
    # The pairs of labels that annotate one span in the training data.
    same_span_label_pairs: frozenset[tuple[str, str]]
    normalizer: CharacterNormalizer
    layers: list[CrfLayer]

    @classmethod
    def fit(
        cls,
        documents: Sequence[Document],
        config: Config,
        progress: ProgressCallback = ignore_progress,
    ) -> "Cascade":
        labels = sorted({entity.label for document in documents for entity in document.entities})
        if not labels:
            raise KgnerError("The training records have no entities. Give labelled records.")
        if unknown := sorted(set(config.simple_types) - set(labels)):
            raise KgnerError(
                f"simple_types has {', '.join(unknown)}, which the training records lack. "
                f"Choose from {', '.join(labels)}, or leave it empty."
            )
        simple_types = []
        if config.cascade_layers == 2:
            simple_types = config.simple_types or choose_simple_types(documents)
        normalizer = get_default_normalizer()
        examples = build_examples(documents, labels, simple_types, normalizer, config.units)
        layers = train_layers(examples, config, progress)
        pairs = (
            frozenset(find_nested_label_pairs(documents)),
            frozenset(find_same_span_label_pairs(documents)),
        )
        return cls(config, labels, simple_types, *pairs, normalizer, layers)

    def tag(self, texts: Sequence[str]) -> list[list[Entity]]:
        """Return the sorted entities of each of `texts`. Thread-safe."""
        return [self._predict_entities(text) for text in texts]

    def save(self, directory: Path) -> None:
        """Write the layers and settings into the existing `directory`."""
        for number, layer in enumerate(self.layers, 1):
            (directory / LAYER_FILE.format(number)).write_bytes(layer.weights)
        settings = {
            "labels": self.labels,
            "simple_types": self.simple_types,
            "nested_label_pairs": sorted(self.nested_label_pairs),
            "same_span_label_pairs": sorted(self.same_span_label_pairs),
            "checksums": [crc32(layer.weights) for layer in self.layers],
            "normalizer": [self.normalizer.sources, self.normalizer.targets],
        }
        text = json.dumps(settings, ensure_ascii=False, indent=2)
        (directory / SETTINGS_FILE).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def load(cls, directory: Path, config: Config) -> "Cascade":
        stored = json.loads((directory / SETTINGS_FILE).read_text(encoding="utf-8"))
        stored = {FORMAT_1_KEYS.get(key, key): value for key, value in stored.items()}
        layers = []
        for number, checksum in enumerate(stored["checksums"], 1):
            file = directory / LAYER_FILE.format(number)
            weights = file.read_bytes()
            if crc32(weights) != checksum:  # CRFsuite would crash on it.
                raise KgnerError(f"{file} is damaged. Copy the directory again.")
            layers.append(CrfLayer(weights))
        pairs = (
            frozenset(map(tuple, stored["nested_label_pairs"])),
            frozenset(map(tuple, stored["same_span_label_pairs"])),
        )
        normalizer = CharacterNormalizer(*stored["normalizer"])
        return cls(config, stored["labels"], stored["simple_types"], *pairs, normalizer, layers)

    def _predict_entities(self, text: str) -> list[Entity]:
        """Return the entities of `text`, resolving disallowed overlaps by score."""
        passages = split_passages(self.normalizer(text), self.config.units)
        candidates = [span for passage in passages for span in self._predict_spans(passage)]
        best_by_offsets: dict[tuple[int, int], _ScoredSpan] = {}
        ranked = []
        for span in sorted(candidates, key=lambda span: -span[3]):
            best_span = best_by_offsets.setdefault(span[:2], span)
            if best_span is span or (best_span[2], span[2]) in self.same_span_label_pairs:
                ranked.append(span)
        return [
            Entity(start, end, label, text[start:end], round(score, 4))
            for start, end, label, score in select_compatible_spans(ranked, self.nested_label_pairs)
        ]

    def _predict_spans(self, passage: Passage) -> Iterator[_ScoredSpan]:
        simple, threshold = None, self.config.threshold
        if len(self.layers) == 2:
            simple = self.layers[0].predict_spans(
                extract_first_layer_features(passage.units), threshold
            )
        features = extract_last_layer_features(passage.units, simple, self.config.fusion_features)
        for unit_spans in (simple or {}, self.layers[-1].predict_spans(features, threshold)):
            for unit_span, score in unit_spans.items():
                start, end, label = passage.to_text_span(unit_span)
                if passage.window.owns_span(start, end):
                    yield start, end, self.labels[label], score
