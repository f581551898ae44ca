"""Entity linking: the codes of a code list, for entities or for lines of diagnoses."""

from kgner.components.entity_linker.component import LinkerComponent
from kgner.components.entity_linker.linker import Link, Linker, Linking

__all__ = ["Link", "Linker", "LinkerComponent", "Linking"]
