"""Readers and writers for labelled corpora, text to tag and term lists."""

from kgner.io.reading import read_corpus
from kgner.io.terms import read_terms
from kgner.io.writing import write_corpus

__all__ = ["read_corpus", "read_terms", "write_corpus"]
