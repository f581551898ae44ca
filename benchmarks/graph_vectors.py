"""Run time of `kgner build-graph` and `kgner embed`, and the quality metrics of the vectors.

Usage: python -m benchmarks.graph_vectors [MODEL]...
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.machine import get_cpu_name


def time_command(directory: Path, *arguments: str) -> None:
    """Run kgner with `arguments` in `directory`, and print its wall time and CPU time."""
    before, start = os.times(), time.perf_counter()
    subprocess.run([sys.executable, "-m", "kgner", *arguments], cwd=directory, check=True)
    after, elapsed = os.times(), time.perf_counter() - start
    used = sum(after[2:4]) - sum(before[2:4])
    print(f"kgner {' '.join(arguments)}: {elapsed:.1f} s ({used:.1f} s of processor time)")


def main() -> None:
    print(get_cpu_name())
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        time_command(directory, "build-graph")
        for model in sys.argv[1:] or ["transe"]:
            time_command(directory, "embed", "--model", model)
            metrics = json.loads((directory / "vectors" / "metrics.json").read_bytes())
            for feature, result in metrics["probe"].items():
                print(f"  probe, {feature}: {result}")
            for relation, result in metrics["held_out"]["by_relation"].items():
                print(f"  held out, {relation}: {result}")


if __name__ == "__main__":
    main()
