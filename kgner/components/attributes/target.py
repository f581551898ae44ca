"""An entity in the normalized text, with the attributes found for it so far."""

import re
from dataclasses import dataclass, field

from kgner.components.attributes.kinds import EntityKind

_JOINER = re.compile(" ?(?:[、和及与+]|以及|伴有?|并)? ?")


@dataclass(slots=True)
class AttributeTarget:
    """`attributes` maps a name to the offsets of its text, or to a normalized value."""

    start: int
    end: int
    kind: EntityKind
    # The nearest earlier target that does not overlap this one.
    previous: "AttributeTarget | None" = None
    attributes: dict[str, tuple[int, int] | str] = field(default_factory=dict)

    def copy_groups(self, match: re.Match[str], *names: str) -> None:
        """Store each group in `names` that matched, unless that attribute is already set."""
        for name in names:
            if match[name]:
                self.attributes.setdefault(name, match.span(name))

    def get_list_predecessor(self, text: str) -> "AttributeTarget | None":
        """Return the previous target if it is of the same kind and only a joiner is between."""
        other = self.previous
        if other and other.kind is self.kind and _JOINER.fullmatch(text, other.end, self.start):
            return other
        return None
