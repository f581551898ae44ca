"""Status messages and progress bars, which go to standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from kgner.progress import ProgressCallback

LOG_INTERVAL_SECONDS = 15


def decode_argument(argument: str) -> str:
    """Decode the UTF-8 bytes of `argument`, which Python leaves undecoded in an ASCII locale."""
    return argument.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def print_status(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that shows a bar for each stage in a terminal, or else logs periodically."""
    if not sys.stderr.isatty():
        yield _ProgressLogger()
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
    ) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def update_bar(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total, completed=done)
            bars.update(tasks[stage], completed=done, total=total)

        yield update_bar


class _ProgressLogger:
    def __init__(self) -> None:
        self._last_log_time = time.monotonic()
        self._stage_starts: dict[str, tuple[float, int]] = {}

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        start_time, initial_count = self._stage_starts.setdefault(stage, (now, done))
        if now - self._last_log_time < LOG_INTERVAL_SECONDS or done <= initial_count:
            return
        self._last_log_time = now
        if total is None or done - initial_count < total / 100:  # Too early to estimate.
            print_status(f"{stage}: {done:,}")
        else:
            seconds_per_item = (now - start_time) / (done - initial_count)
            remaining = timedelta(seconds=round(seconds_per_item * (total - done)))
            print_status(f"{stage}: {done:,} of {total:,}, {remaining} left")
