"""Each entity's assertion, deciding cue, experiencer and historical flag."""

import re
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from kgner.components.assertions.cues import ASSERTIONS, CATEGORIES, CLAUSE_CATEGORIES, CueMatcher
from kgner.components.assertions.forms import FormParser
from kgner.components.assertions.layout import remove_soft_whitespace
from kgner.components.assertions.mentions import MentionIndex
from kgner.components.assertions.scope import ScopeResolver
from kgner.components.rule_files import read_rules
from kgner.document import Document
from kgner.files import PathLike
from kgner.text.normalization import get_default_normalizer

DEFAULT_RULES = Path(__file__).with_name("assertions.toml")

_ITEM_END = re.compile(r'[、,。;) \n"及和或等]|\Z')


class AssertionComponent:
    """Assigns assertions by the built-in cues and those of the `rules` files."""

    requires = ("entities", "sections")
    assigns = ("assertion", "cue", "historical", "experiencer")

    def __init__(self, rules: Iterable[PathLike] = ()) -> None:
        self._matcher = CueMatcher([read_rules(path) for path in (DEFAULT_RULES, *rules)])
        self._form_parser = FormParser(self._matcher)

    def __call__(self, documents: Sequence[Document]) -> None:
        for document in documents:
            if document.entities:
                self._annotate_document(document)

    def _annotate_document(self, document: Document) -> None:
        compact = remove_soft_whitespace(get_default_normalizer()(document.text), self._matcher)
        entities = sorted(document.entities, key=attrgetter("start"))
        starts, ends = [entity.start for entity in entities], [entity.end for entity in entities]
        if len(compact.text) < len(document.text):
            starts, ends = (list(map(compact.to_compact_offset, x)) for x in (starts, ends))
        mentions = MentionIndex(compact.text, starts, ends, self._matcher)

        def quote_cue(start: int, end: int) -> str:
            start, end = compact.to_source_range(start, end)
            return document.text[start:end].strip()

        fields, text = self._form_parser.parse_fields(mentions)
        resolver = ScopeResolver(text, mentions, self._matcher, quote_cue)
        for start, end, section_cues in self._split_sections(document):
            start, end = compact.to_compact_offset(start), compact.to_compact_offset(end)
            resolver.resolve_section(start, end, section_cues)
        for field in fields:  # An answer overrides the cues in its question: 有无发热：有.
            for index in mentions.find_indices(field.question_start, field.question_end):
                for category in CLAUSE_CATEGORIES:
                    mentions.cues[category].pop(index, None)
                if field.assertion != "present":
                    mentions.cues[field.assertion][index] = quote_cue(field.start, field.end)

        for entity in entities:
            entity.assertion, entity.cue = "present", None
            entity.historical, entity.experiencer = False, "patient"
        for assertion in reversed(ASSERTIONS):
            for index, cue in mentions.cues[assertion].items():
                if assertion == "family" or not self._is_site(mentions, index, assertion):
                    entities[index].assertion, entities[index].cue = assertion, cue
        for index in mentions.cues["family"]:
            entities[index].experiencer = "family"
        for index in mentions.cues["historical"]:
            entities[index].historical = True

    def _split_sections(self, document: Document) -> Iterator[tuple[int, int, dict[str, str]]]:
        """Yield ranges that cover the text, each with the cues of its section-wide categories."""
        offset = 0
        for start, end, name in document.sections:
            if offset < start:
                yield offset, start, {}
            key = get_default_normalizer()(name)
            categories = (c for c in CATEGORIES if key in self._matcher.phrases[c, "sections"])
            yield start, end, dict.fromkeys(categories, name)
            offset = end
        yield offset, len(document.text), {}

    def _is_site(self, mentions: MentionIndex, index: int, assertion: str) -> bool:
        """Return whether an entity is a body part that only locates a finding.

        A body part is absent only as the object of the cue: 未见孕囊, but not 未见肝转移.
        """
        text, start, end = mentions.text, mentions.starts[index], mentions.ends[index]
        if not self._matcher.vocabulary.is_body_part(text[start:end]):
            return False
        is_object = mentions.find_previous_group(end) == (start, end) and _ITEM_END.match(text, end)
        return assertion != "absent" or not is_object
