"""The runs of a study, each keyed by a hash of all inputs that determine its result."""

import hashlib
import inspect
import json
import marshal
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from kgner import __version__
from kgner.document import Document, Span, Term
from kgner.experiments.plan import Arm
from kgner.files import compute_checksum
from kgner.io import read_terms
from kgner.io.splits import Split, sample_documents
from kgner.model.config import Config


@dataclass(frozen=True)
class ExperimentRun:
    key: str
    arm: Arm
    # The 0-based repetition and fold. Each combination has a distinct `config.seed`.
    repeat: int
    fold: int
    config: Config
    split: Split
    vectors: Path | None
    lexicon: Sequence[Term]
    # The hashes of its data, knowledge and encoder.
    inputs: dict[str, str]

    @property
    def character_count(self) -> int:
        return sum(len(document.text) for document in self.split.train)


def list_runs(
    arms: Sequence[Arm],
    splits: Sequence[Split],
    seeds: int,
    vectors: Path | None,
    lexicon: Sequence[Term],
) -> list[ExperimentRun]:
    """Return the runs ordered by seed, fold and arm. Identical runs have the same key."""

    @cache
    def sample_split(fold: int, share: float, repeat: int) -> tuple[Split, dict[str, str]]:
        train, test = splits[fold]
        train = sample_documents(train, max(1, round(share * len(train))), repeat)
        return Split(train, test), {"train": hash_documents(train), "test": hash_documents(test)}

    @cache
    def load_knowledge(
        graph_model: str, directory: Path | None, *term_lists: Path
    ) -> tuple[list[Term], str]:
        terms = [*lexicon, *(term for file in term_lists for term in read_terms(file))]
        return terms, _hash_knowledge(graph_model, directory, terms)

    hash_file, runs = cache(compute_checksum), []
    for repeat in range(seeds):
        for fold in range(len(splits)):
            for arm in arms:
                config = arm.config.replace(seed=arm.config.seed + repeat * len(splits) + fold)
                split, inputs = sample_split(fold, arm.share, repeat)
                directory, terms = arm.variant.vectors or vectors, list[Term]()
                if config.knowledge:
                    terms, digest = load_knowledge(
                        config.graph_model, directory, *arm.variant.lexicon
                    )
                    inputs = inputs | {"knowledge": digest}
                if config.has_transformer:
                    inputs = inputs | {"encoder": hash_encoder(config.encoder)}
                if config.static_vectors and "static_vectors" in config.knowledge:
                    inputs = inputs | {"static_vectors": hash_file(Path(config.static_vectors))}
                if config.plugins:
                    inputs = inputs | {"code": _hash_custom_parts(config)}
                settings = config.model_dump(exclude={"static_vectors"})
                key = _hash_json([__version__, settings, inputs])
                runs.append(
                    ExperimentRun(key, arm, repeat, fold, config, split, directory, terms, inputs)
                )
    return runs


def serialize_documents(documents: Sequence[Document]) -> list[tuple[str, list[Span]]]:
    return [(d.text, sorted({entity.span for entity in d.entities})) for d in documents]


def hash_documents(documents: Sequence[Document]) -> str:
    return _hash_json(serialize_documents(documents))


def hash_encoder(name: str) -> str:
    """Hash the encoder `name` and, if it is a directory, its files' sizes and mtimes."""
    files = sorted(file for file in Path(name).glob("*") if file.is_file())
    return _hash_json([name, [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files]])


def _hash_custom_parts(config: Config) -> str:
    """Hash the source file of each part that a user registered, or in a notebook its bytecode."""
    digest = hashlib.sha256()
    for _, parts, name in config.list_parts():
        if parts.get_plugin(name):
            file = getattr(inspect.getmodule(parts[name]), "__file__", None)
            if file and Path(file).is_file():
                digest.update(Path(file).read_bytes())
            else:
                for _, method in inspect.getmembers(parts[name], lambda x: hasattr(x, "__code__")):
                    digest.update(marshal.dumps(method.__code__, 2))
    return digest.hexdigest()[:20]


def _hash_knowledge(graph_model: str, vectors: Path | None, lexicon: Sequence[Term]) -> str:
    from kgner.knowledge.embedding import get_default_vectors_directory
    from kgner.knowledge.vectors import GraphVectors

    if vectors is None:
        return _hash_json([get_default_vectors_directory(graph_model).name, lexicon])
    graph = GraphVectors.load(vectors)
    return _hash_json(
        [graph.labels, graph.triples, hashlib.sha256(graph.vectors.data).hexdigest(), lexicon]
    )


def _hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode("ascii")).hexdigest()[:20]
