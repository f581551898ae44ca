"""Progress reporting for long jobs. The library never prints: a command passes a callback."""

from collections.abc import Callable

# Called with the name of the stage, the work done, and the total where it is known.
ProgressCallback = Callable[[str, int, int | None], None]


def ignore_progress(stage: str, done: int, total: int | None) -> None:
    """Discard a progress update. This is the default callback."""
