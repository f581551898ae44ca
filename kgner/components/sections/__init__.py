"""The sections of a note, and the section of each entity."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path

from kgner.components.rule_files import read_rules
from kgner.components.sections.headings import HeadingMatcher
from kgner.document import Document
from kgner.files import PathLike
from kgner.text.normalization import get_default_normalizer

DEFAULT_RULES = Path(__file__).with_name("sections.toml")


class SectionComponent:
    """Assigns sections by the built-in headings and those of the `rules` files."""

    requires = ("entities",)
    assigns = ("sections", "section")

    def __init__(self, rules: Iterable[PathLike] = ()) -> None:
        self._matcher = HeadingMatcher([read_rules(path) for path in (DEFAULT_RULES, *rules)])

    def __call__(self, documents: Sequence[Document]) -> None:
        normalize, get_start = get_default_normalizer(), attrgetter("start")
        for document in documents:
            sections = self._matcher.find_sections(normalize(document.text), document.column)
            document.sections = sections
            for entity in document.entities:
                index = bisect_right(sections, entity.start, key=get_start) - 1
                is_inside = index >= 0 and entity.start < sections[index].end
                entity.section = sections[index].name if is_inside else None
