"""The public name of the de-identification entry point."""

from kgner.deidentification.cleaning import Cleaner

__all__ = ["Cleaner"]
