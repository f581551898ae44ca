"""Feature-based CRFs, as a single layer or a cascade of two."""

from kgner.model.cascade.model import Cascade

__all__ = ["Cascade"]
