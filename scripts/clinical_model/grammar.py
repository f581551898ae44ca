"""A context-free grammar that generates mentions and sentences in the inline markup.

A line `name: a|b|c` adds alternatives to the rule `name`; each is equally likely. In an
alternative, `{name}` expands a rule, `{name?}` does so with probability 0.5, `{name*}` expands it
to a list of one to four items, and `<a|b|>` is an anonymous rule. `#` is a random digit.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from random import Random

_TOKEN = re.compile(r"([<>|])")
_REFERENCE = re.compile(r"\{([\w.]+)([?*]?)\}|#")
_LIST_SEPARATORS = "、、、、、，,"


class Grammar:
    """Rules by name. Anonymous rules are stored under generated names."""

    def __init__(self, rules: Mapping[str, Sequence[str]]) -> None:
        self.rules = defaultdict(list, {name: list(items) for name, items in rules.items()})

    def read_rules(self, paths: Iterable[Path]) -> None:
        """Add the rules of each file in `paths`. A line that starts with `//` is a comment."""
        for path in paths:
            for line in path.read_text(encoding="utf-8").splitlines():
                if line and not line.startswith("//"):
                    name, body = line.split(": ", 1)
                    self.rules[name] += self._parse_alternatives(body)

    def expand_rule(self, name: str, random: Random) -> str:
        """Return one random expansion of the rule `name`."""
        if not self.rules.get(name):
            raise ValueError(f"The grammar has no rule {name!r}.")

        def expand_reference(match: re.Match[str]) -> str:
            if match[0] == "#":
                return random.choice("0112234556789")
            count = {"": 1, "?": random.randint(0, 1), "*": random.randint(1, 4)}[match[2]]
            items = [self.expand_rule(match[1], random) for _ in range(count)]
            return random.choice(_LIST_SEPARATORS).join(items)

        return _REFERENCE.sub(expand_reference, random.choice(self.rules[name]))

    def _parse_alternatives(self, body: str) -> list[str]:
        stack = [[""]]
        for token in _TOKEN.split(body):
            if token == "<":
                stack.append([""])
            elif token == "|":
                stack[-1].append("")
            elif token == ">" and len(stack) > 1:
                name = f"anonymous.{len(self.rules)}"
                self.rules[name] = stack.pop()
                stack[-1][-1] += f"{{{name}}}"
            else:
                stack[-1][-1] += token
        if len(stack) > 1:
            raise ValueError(f"Unmatched '<' in {body!r}.")
        return stack[0]
