"""Problems found in a corpus, grouped by kind, with the source location of each."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_MAX_QUOTED_CHARACTERS = 40


class Diagnostic(NamedTuple):
    source_location: str
    detail: str = ""  # Contains no patient text, so it may be logged.
    sensitive_detail: str = ""  # Replaces `detail` in the report of `kgner check`.

    def __str__(self) -> str:
        return ": ".join(filter(None, self[:2]))

    def reveal_detail(self) -> "Diagnostic":
        """Return a copy whose `detail` may quote patient text."""
        return Diagnostic(self.source_location, self.sensitive_detail or self.detail)


class Diagnostics(dict[str, list[Diagnostic]]):
    """A mapping from a kind of problem, worded as a plural, to its occurrences."""

    def add(
        self, kind: str, source_location: str, detail: str = "", sensitive_detail: str = ""
    ) -> None:
        self.setdefault(kind, []).append(Diagnostic(source_location, detail, sensitive_detail))

    def format_summary(self) -> list[str]:
        """Return one line per kind, with the count and the first occurrence."""
        return [
            f"{kind}: {len(cases):,} ({'first in' if len(cases) > 1 else 'in'} {cases[0]})"
            for kind, cases in self.items()
        ]

    def log(self) -> None:
        for line in self.format_summary():
            logging.getLogger("kgner").warning("%s", line)


def quote_value(value: str) -> str:
    """Return `value` quoted, truncated and with control characters escaped."""
    return repr(value[:_MAX_QUOTED_CHARACTERS]) + "…" * (len(value) > _MAX_QUOTED_CHARACTERS)


@contextmanager
def deduplicate_warnings() -> Iterator[None]:
    """Log each distinct message once, for code that reads an input several times."""
    messages: set[str] = set()

    def is_new_message(record: logging.LogRecord) -> bool:
        count = len(messages)
        messages.add(record.getMessage())
        return len(messages) > count

    logger = logging.getLogger("kgner")
    logger.addFilter(is_new_message)
    try:
        yield
    finally:
        logger.removeFilter(is_new_message)
