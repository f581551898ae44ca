"""Rendering entities in their text: in a terminal, in a notebook and as HTML."""

from kgner.views.notebook import View, compare, show

__all__ = ["View", "compare", "show"]
