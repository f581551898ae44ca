"""Public exports for assertions, dictionaries with codes, and de-identification."""

from kgner.clinical.annotator import Annotator
from kgner.components.terms.dictionary import graph_terms

__all__ = ["Annotator", "graph_terms"]
