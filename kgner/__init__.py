"""Named entities in Chinese medical text, with a knowledge graph of characters and terms."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kgner.aggregation import aggregate
    from kgner.components.base import Component
    from kgner.document import Document, Entity, Section, Term, register_entity_field
    from kgner.errors import KgnerError
    from kgner.io import read_corpus, read_terms, write_corpus
    from kgner.model.config import Config
    from kgner.model.tagger import KGEnhancedTagger
    from kgner.pipeline import Pipeline, load
    from kgner.scoring import Scores

__version__ = "0.1.0"
__all__ = [
    "Component",
    "Config",
    "Document",
    "Entity",
    "KGEnhancedTagger",
    "KgnerError",
    "Pipeline",
    "Scores",
    "Section",
    "Term",
    "aggregate",
    "load",
    "read_corpus",
    "read_terms",
    "register_entity_field",
    "write_corpus",
]

# Each name is imported on first use, so that `import kgner` is instant.
_EXPORTS_BY_MODULE = {
    "aggregation": ["aggregate"],
    "components.base": ["Component"],
    "document": ["Document", "Entity", "Section", "Term", "register_entity_field"],
    "errors": ["KgnerError"],
    "io": ["read_corpus", "read_terms", "write_corpus"],
    "model.config": ["Config"],
    "model.tagger": ["KGEnhancedTagger"],
    "pipeline": ["Pipeline", "load"],
    "scoring": ["Scores"],
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"kgner.{module}"), name)
    raise AttributeError(f"module 'kgner' has no attribute {name!r}")
