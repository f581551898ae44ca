"""A linear-chain CRF on CRFsuite, from feature columns to scored spans."""

import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pycrfsuite

from kgner.errors import KgnerError
from kgner.model.cascade.bioes import UnitSpan, decode_marginals, encode_tags
from kgner.model.cascade.features import FeatureColumn, hash_features

L1, L2 = 0.02, 0.3
# CRFsuite ignores write errors, and crashes on the truncated file. A write of this size before
# and after training detects a full disk.
PROBE_BYTES = 65_536


class CrfLayer:
    """A trained CRF. `weights` is CRFsuite's model file."""

    def __init__(self, weights: bytes) -> None:
        self.weights = weights  # CRFsuite reads these bytes in place, so they must stay alive.
        self._tagger = pycrfsuite.Tagger()
        self._tagger.open_inmemory(weights)
        self._tags = sorted(self._tagger.labels(), key=lambda tag: tag != "O")
        self._lock = threading.Lock()  # The tagger holds one sequence at a time.

    def __reduce__(self) -> tuple[type["CrfLayer"], tuple[bytes]]:
        return CrfLayer, (self.weights,)

    @classmethod
    def fit(
        cls,
        examples: Iterable[tuple[Sequence[FeatureColumn], Iterable[UnitSpan]]],
        iterations: int,
        on_iteration: Callable[[int], None],
    ) -> "CrfLayer":
        """Train with L-BFGS on at least one example."""
        trainer = _ProgressTrainer(on_iteration)
        trainer.set_params(
            {"c1": L1, "c2": L2, "max_iterations": iterations, "feature.possible_transitions": True}
        )
        for columns, unit_spans in examples:
            trainer.append(hash_features(columns), encode_tags(unit_spans, len(columns[0])))
        try:
            with tempfile.TemporaryDirectory() as directory:
                file = Path(directory, "layer.crfsuite")
                file.write_bytes(bytes(PROBE_BYTES))
                trainer.train(str(file))
                weights = file.read_bytes()
                with file.open("ab") as stream:
                    stream.write(bytes(PROBE_BYTES))
        except OSError as error:
            raise KgnerError(
                f"Cannot write the CRF to the temporary directory {tempfile.tempdir or ''}: "
                f"{error.strerror}. Free some space, or set TMPDIR to another directory."
            ) from error
        return cls(weights)

    def predict_spans(
        self, columns: Sequence[FeatureColumn], threshold: float
    ) -> dict[UnitSpan, float]:
        """Return the spans whose tags all have a marginal above `threshold`, with scores."""
        features = hash_features(columns)
        with self._lock:
            self._tagger.set(features)
            marginals = [
                self._find_candidate_tags(index, threshold) for index in range(len(features))
            ]
        return decode_marginals(marginals)

    def _find_candidate_tags(self, index: int, threshold: float) -> dict[str, float]:
        candidates, remaining_probability = {}, 1.0
        for tag in self._tags:
            if remaining_probability <= threshold:  # Most units stop here after O.
                break
            probability = self._tagger.marginal(tag, index)
            remaining_probability -= probability
            if probability > threshold:
                candidates[tag] = probability
        return candidates


class _ProgressTrainer(pycrfsuite.Trainer):
    """A trainer that calls `on_iteration` instead of printing CRFsuite's log."""

    def __init__(self, on_iteration: Callable[[int], None]) -> None:
        super().__init__("lbfgs")
        self._on_iteration = on_iteration

    def message(self, message: str) -> None:
        if self.logparser.feed(message) == "iteration":
            self._on_iteration(self.logparser.last_iteration["num"])
