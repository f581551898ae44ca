"""Tagging files of any size: in order, in constant memory, resumably, and on a Ray cluster."""

from kgner.batch.job import Summary, tag_records, tag_to_file
from kgner.batch.source import Source
from kgner.pipeline import Pipeline

__all__ = ["Pipeline", "Source", "Summary", "tag_records", "tag_to_file"]
