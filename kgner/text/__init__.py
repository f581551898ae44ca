"""Text normalization, vocabularies, windows and term matching."""
