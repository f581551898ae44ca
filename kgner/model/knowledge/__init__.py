"""Featurizers that turn the knowledge graph into input arrays for a text."""
