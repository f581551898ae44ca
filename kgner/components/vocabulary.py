"""The default graph's terms by category, independent of any model's labels."""

import re
from functools import cache
from typing import NamedTuple

_FINDING_TYPES = ("疾病", "症状", "功能障碍", "证候")
_SITE_MODIFIERS = re.compile("^[左右双两]侧?|[部区壁内旁周]$")


class GraphVocabulary(NamedTuple):
    """Sets of lower-case terms. `findings` holds symptoms and diseases."""

    terms: frozenset[str]
    findings: frozenset[str]
    body_parts: frozenset[str]

    def is_body_part(self, mention: str) -> bool:
        return mention not in self.findings and (
            mention in self.body_parts or _SITE_MODIFIERS.sub("", mention) in self.body_parts
        )

    def ends_with_finding(self, text: str) -> bool:
        return any(text[-length:] in self.findings for length in range(1, 9))


@cache
def load_graph_vocabulary() -> GraphVocabulary:
    from graph_build import load_shipped_terms

    terms = [(term.lower(), term_type) for term, term_type in load_shipped_terms()]
    return GraphVocabulary(
        frozenset(term for term, _ in terms),
        frozenset(term for term, term_type in terms if term_type in _FINDING_TYPES),
        frozenset(term for term, term_type in terms if term_type == "身体"),
    )
