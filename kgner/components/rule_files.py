"""The TOML format of assertion cues and section headings."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path

from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io.textfile import open_text
from kgner.text.normalization import get_default_normalizer

MAX_PHRASE_COUNT = 200_000

_CUE_KEYS = ("before", "just_before", "after", "headings", "sections", "ends", "joiners")
# The keys that each table accepts. None accepts any key.
_SCHEMA: dict[str, tuple[str, ...] | None] = {
    "present": ("answers",),
    "absent": (*_CUE_KEYS, "answers"),
    "possible": (*_CUE_KEYS, "answers"),
    "conditional": _CUE_KEYS,
    "family": (*_CUE_KEYS, "prepositions", "informant_verbs", "health_verbs"),
    "historical": (*_CUE_KEYS, "onsets", "ongoing", "recurrences", "resolved"),
    "scope": (
        "sentence_ends",
        "clause_ends",
        "ends",
        "headings",
        "false_cues",
        "predicates",
        "fillers",
        "list_ends",
        "list_stops",
    ),
    "sections": None,
    "ambiguous_sections": None,
}

Role = tuple[str, str]  # A table and one of its keys.
Rules = dict[Role, list[str]]


def read_rules(path: PathLike) -> Rules:
    """Return the normalized phrases of each role in the file, with brace choices expanded."""
    normalize = get_default_normalizer()
    rules: Rules = defaultdict(list)
    phrase_count = 0
    for (table, key), pattern in _read_patterns(path):
        choices = [part.split("|") for part in re.split(r"\{([^{}]*)\}", normalize(pattern))]
        phrase_count += prod(map(len, choices))
        if phrase_count > MAX_PHRASE_COUNT:
            raise KgnerError(
                f"{path} expands to over {MAX_PHRASE_COUNT:,} phrases. Use fewer choices."
            )
        allows_empty = key in ("joiners", "fillers", "list_ends")
        for phrase in map("".join, product(*choices)):
            if "{" in phrase or "}" in phrase or not (phrase or allows_empty):
                raise KgnerError(
                    f"{path}: {pattern!r} in {table}.{key} can be empty or has a stray brace. "
                    "Write choices as in 未{见|及}."
                )
            rules[table, key].append(phrase)
    return dict(rules)


def _read_patterns(path: PathLike) -> Iterator[tuple[Role, str]]:
    try:
        with open_text(Path(path)) as stream:
            tables = tomllib.loads(stream.read())
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise KgnerError(
            f"{path} is not valid TOML: {error}. Quote Chinese keys and phrases, "
            'as in "既往史" = ["旧病史"].'
        ) from error
    for table, entries in tables.items():
        if table not in _SCHEMA or not isinstance(entries, dict):
            raise KgnerError(f"{path}: {table} is not one of the tables {', '.join(_SCHEMA)}.")
        valid_keys = _SCHEMA[table]
        for key, patterns in entries.items():
            if valid_keys and key not in valid_keys:
                raise KgnerError(f"{path}: [{table}] takes {', '.join(valid_keys)}, not {key}.")
            if not isinstance(patterns, list) or not all(isinstance(p, str) for p in patterns):
                raise KgnerError(f'{path}: {table}.{key} must be a list, as in ["无", "否认"].')
            if table == "sections":  # A section's name is one of its headings.
                patterns = [key, *patterns]
            yield from (((table, key), pattern) for pattern in patterns)
