"""Storing, embedding and inspecting the knowledge graph of characters and terms."""
