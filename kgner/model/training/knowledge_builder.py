"""Building a run's knowledge tables. Those of the default graph are cached on disk."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from graph_build import RELATIONS, default_triples
from graph_build.triples import build_relation_triples
from kgner.document import Term
from kgner.errors import KgnerError
from kgner.files import (
    get_cache_directory,
    read_manifest,
    write_directory_atomically,
    write_manifest,
)
from kgner.knowledge.embedding import get_default_vectors_directory, load_default_vectors
from kgner.knowledge.vectors import GraphVectors
from kgner.model.config import Config
from kgner.model.knowledge import bundle
from kgner.model.knowledge.bundle import Knowledge
from kgner.model.knowledge.featurizer import FeaturizerResources
from kgner.progress import ProgressCallback
from kgner.text import normalization, similarity

KIND, FORMAT = "knowledge cache", 1


def build_knowledge(
    config: Config,
    vectors: GraphVectors | None,
    lexicon: Sequence[Term],
    texts: Sequence[str],
    progress: ProgressCallback,
) -> Knowledge:
    """Return the knowledge of `config`, from `vectors` or else from the default graph."""
    normalizer = normalization.get_default_normalizer()
    resources = FeaturizerResources(
        lambda: vectors.triples if vectors else default_triples(),
        lambda: vectors or load_default_vectors(config.graph_model, progress=progress),
        normalizer,
        lexicon,
        list(map(normalizer, texts)),
        config.seed if config.shuffle_knowledge else None,
        config.static_vectors,
    )
    names = config.featurizer_names
    # Nothing derived from a user's data or code is cached. SoftLexicon counts terms in `texts`.
    reads_user_data = vectors or lexicon or {"softlexicon", "static_vectors"} & set(names)
    if reads_user_data or not names or config.plugins:
        return Knowledge.build(names, resources)
    directory = _get_cache_path(config, resources.shuffle_seed)
    with suppress(KgnerError, OSError):  # Missing or damaged.
        read_manifest(directory, KIND, FORMAT)
        return Knowledge.load(directory)
    knowledge = Knowledge.build(names, resources)
    # The cache may be read-only, or another process may be writing the same entry.
    with suppress(KgnerError, OSError), write_directory_atomically(directory, KIND) as temporary:
        knowledge.save(temporary)
        write_manifest(temporary, KIND, FORMAT)
    return knowledge


def find_custom_relations(vectors: GraphVectors) -> list[str]:
    """Return the relations of the triples about terms that the shipped graph lacks."""
    triples = {
        (head, relation, tail)
        for head, relation, tail in vectors.triples
        if relation not in RELATIONS and (head.startswith("term:") or tail.startswith("term:"))
    }
    return sorted({relation for _, relation, _ in triples.difference(build_relation_triples())})


def _get_cache_path(config: Config, shuffle_seed: int | None) -> Path:
    """Return a directory name that changes with the settings, the graph and the featurizer code."""
    graph_key = get_default_vectors_directory(config.graph_model).name
    digest = hashlib.sha256(ascii((config.knowledge, shuffle_seed, graph_key)).encode())
    for file in [
        *sorted(Path(bundle.__file__).parent.glob("*.py")),
        Path(normalization.__file__),
        Path(similarity.__file__),
    ]:
        digest.update(file.read_bytes())
    return get_cache_directory() / f"knowledge-{digest.hexdigest()[:16]}"
