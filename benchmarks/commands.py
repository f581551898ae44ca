"""Execution of a command in a subprocess, measuring its wall time and peak memory."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class CommandResult(NamedTuple):
    output: str
    seconds: float
    gigabytes: float


def run_python(*arguments: object) -> CommandResult:
    """Run Python with `arguments`, and exit with its stderr if it fails.

    A process inherits its parent's peak memory, so this file runs as a small parent in between.
    """
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run([sys.executable, __file__, *command], capture_output=True)
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr.decode()}")
    return CommandResult(*json.loads(result.stdout))


def run_kgner(*arguments: object) -> CommandResult:
    return run_python("-m", "kgner", *arguments)


def run_stock(*arguments: object) -> dict:
    """Run stock.py with `arguments` and return its JSON output."""
    return json.loads(run_python(Path(__file__).with_name("stock.py"), *arguments).output)


def get_peak_gigabytes(who: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


if __name__ == "__main__":
    start = time.perf_counter()
    finished = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE)
    seconds = time.perf_counter() - start
    print(
        json.dumps(
            [finished.stdout.decode(), seconds, get_peak_gigabytes(resource.RUSAGE_CHILDREN)]
        )
    )
    sys.exit(finished.returncode and f"Its exit status was {finished.returncode}.")
