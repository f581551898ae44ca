"""A disk cache of the frozen layers' output for each window."""

import hashlib
import sqlite3
import threading
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kgner.devices import autocast, copy_to_device, get_compute_dtype
from kgner.errors import KgnerError
from kgner.model.inference.preprocessor import Batch
from kgner.model.network.encoders import Encoder
from kgner.model.network.layout import PackedBatchLayout


class StateCache:
    """A SQLite file of float16 states that encoders, runs and processes can share.

    With no `path`, it is an unlinked temporary file, which does not survive a kill.
    """

    def __init__(self, encoder: Encoder, device: torch.device, path: Path | None) -> None:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)  # The text can be recovered from its states.
        self._location, self._encoder, self._device = path or "a temporary file", encoder, device
        self._key_prefix = f"{encoder.cache_key}:{get_compute_dtype(device)}".encode()
        self._lock = threading.Lock()
        self._database = sqlite3.connect(path or "", timeout=600, check_same_thread=False)
        self._database.execute("CREATE TABLE IF NOT EXISTS states (key BLOB PRIMARY KEY, value)")

    def get_hidden_states(self, batch: Batch) -> Tensor:
        """Return the frozen layers' output for `batch`, [N, hidden_size], computing it if new."""
        windows = np.split(batch.arrays["input_ids"], np.cumsum(batch.lengths)[:-1])
        keys = [hashlib.sha256(self._key_prefix + window.tobytes()).digest() for window in windows]
        try:
            with self._lock:
                values = {key: self._read_value(key) for key in keys}
                if missing := {k: w for k, w in zip(keys, windows, strict=True) if not values[k]}:
                    values |= self._encode_and_store(missing)
        except sqlite3.Error as error:
            raise KgnerError(
                f"Cannot store encoder states in {self._location}: {error}."
            ) from error
        states = torch.frombuffer(bytearray().join(map(values.__getitem__, keys)), dtype=torch.half)
        return states.view(-1, self._encoder.hidden_size).to(self._device).float()

    def close(self) -> None:
        self._database.close()

    def _read_value(self, key: bytes) -> bytes:
        row = self._database.execute("SELECT value FROM states WHERE key = ?", [key]).fetchone()
        return row[0] if row else b""

    def _encode_and_store(self, windows: dict[bytes, NDArray]) -> dict[bytes, bytes]:
        layout = PackedBatchLayout([len(window) for window in windows.values()], self._device)
        input_ids = copy_to_device(np.concatenate(list(windows.values())), self._device)
        was_training = self._encoder.training
        with torch.no_grad(), autocast(self._device, get_compute_dtype(self._device)):
            states = self._encoder.eval().forward_frozen_layers(input_ids, layout).half().cpu()
        self._encoder.train(was_training)
        parts = (part.numpy().tobytes() for part in states.split(layout.lengths))
        values = dict(zip(windows, parts, strict=True))
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO states VALUES (?, ?)", values.items())
        return values
