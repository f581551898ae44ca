"""Labelled graph vectors, and their directory format."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from graph_build import Triple
from graph_build.table import find_character
from graph_build.triples import (
    build_character_triples,
    complete_triples,
    get_node_kind,
    get_node_value,
)
from graph_build.tsv import write_triples
from kgner.errors import KgnerError
from kgner.files import PathLike, read_manifest, write_directory_atomically, write_manifest

KIND, FORMAT = "vectors", 2
_RELATION_PREFIX = "relation:"  # of a tensor's name. Format 1 has no relation vectors.


@dataclass(eq=False)
class GraphVectors:
    """Row i of `vectors` belongs to node `labels[i]`, such as "character:膝".

    `triples` is the graph that they were learned from, which brings its terms to the tagger.
    Without `triples`, the term nodes in `labels` are untyped terms, and characters have their
    shipped facts.
    """

    labels: list[str] = field(repr=False)
    vectors: NDArray[np.float32] = field(repr=False)
    triples: list[Triple] = field(default_factory=list, repr=False)
    metrics: dict[str, Any] = field(default_factory=dict, repr=False)
    relation_vectors: dict[str, NDArray[np.float32]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.vectors.ndim != 2 or len(self.vectors) != len(self.labels):
            raise KgnerError(
                f"Expected one vector for each of {len(self.labels)} labels, "
                f"not an array of shape {self.vectors.shape}."
            )
        if not self.triples:
            self.triples = _derive_triples(self.labels)

    def save(self, directory: PathLike) -> None:
        with write_directory_atomically(directory, KIND) as temporary_directory:
            tensors = {_RELATION_PREFIX + name: row for name, row in self.relation_vectors.items()}
            tensors["vectors"] = self.vectors
            tensors = {name: np.ascontiguousarray(x, np.float32) for name, x in tensors.items()}
            (temporary_directory / "vectors.safetensors").write_bytes(save(tensors))
            for name, content in (("labels", self.labels), ("metrics", self.metrics)):
                text = json.dumps(content, ensure_ascii=False, indent=2)
                (temporary_directory / f"{name}.json").write_text(text + "\n", encoding="utf-8")
            write_triples(self.triples, temporary_directory / "triples.tsv")
            write_manifest(temporary_directory, KIND, FORMAT)

    @classmethod
    def load(cls, directory: PathLike) -> "GraphVectors":
        directory = Path(directory)
        manifest = read_manifest(directory, KIND, FORMAT)
        damaged = KgnerError(
            f"The vectors in {directory} are damaged. Copy them again, or run: kgner embed"
        )
        try:
            lines = (directory / "triples.tsv").read_text(encoding="utf-8").splitlines()
            rows = (line.split("\t") for line in lines)
            tensors = load_file(directory / "vectors.safetensors")
            loaded = cls(
                labels=json.loads((directory / "labels.json").read_bytes()),
                vectors=tensors.pop("vectors"),
                triples=[(head, relation, tail) for head, relation, tail in rows],
                metrics=json.loads((directory / "metrics.json").read_bytes()),
                relation_vectors={
                    name.removeprefix(_RELATION_PREFIX): row for name, row in tensors.items()
                },
            )
        except (ValueError, KeyError, SafetensorError) as error:
            raise damaged from error
        # Without checksums, a zero-filled block shows only as rows that training cannot produce.
        if "sha256" not in manifest and loaded.metrics and not loaded.vectors.any(axis=1).all():
            raise damaged
        return loaded

    def compute_fingerprint(self) -> str:
        """Return the SHA-256 digest of the labels and the float32 vectors."""
        digest = hashlib.sha256(json.dumps(self.labels).encode())
        digest.update(self.vectors.astype("<f4").tobytes())
        return digest.hexdigest()

    def find_neighbours(self, label: str, count: int = 10) -> list[tuple[str, float]]:
        """Return the `count` nodes of the same kind nearest to `label` by cosine, or []."""
        if label not in self.labels:
            return []
        kind = label[: label.index(":") + 1]
        rows = [
            row
            for row, other in enumerate(self.labels)
            if other.startswith(kind) and other != label
        ]
        unit = self.vectors / np.linalg.norm(self.vectors, axis=1, keepdims=True).clip(min=1e-12)
        cosines = unit[rows] @ unit[self.labels.index(label)]
        nearest = np.argsort(-cosines, kind="stable")[:count]
        return [(self.labels[rows[index]], float(cosines[index])) for index in nearest]


def _derive_triples(labels: list[str]) -> list[Triple]:
    """Return the shipped facts of the characters in `labels`, and the terms' CONTAINS triples."""
    terms = [get_node_value(label) for label in labels if get_node_kind(label) == "term"]
    characters = [get_node_value(label) for label in labels if get_node_kind(label) == "character"]
    if not terms and not characters:
        raise KgnerError(
            "GraphVectors needs `triples`, or `labels` such as character:膝 and term:膝关节."
        )
    rows = filter(None, map(find_character, characters))
    facts = (triple for row in rows for triple in build_character_triples(row))
    return complete_triples(facts, terms)
