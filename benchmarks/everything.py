"""Time every feature through Python, the CLI and HTTP, on an input and on ten times as much.

python benchmarks/everything.py CORPUS [--only PATTERN]

Each row has a process of its own, which runs the feature on a tiny input twice, then on the small
input, then on the large one. docs/timings.md explains the columns.
"""

import argparse
import json
import re
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import commands
from features import FEATURES, Feature
from machine import get_cpu_name

TINY = {"characters": 1_000, "terms": 5}
COLUMNS = ["feature", "through", "small input", "start-up", "fixed", "small", "large", "growth"]
COLUMNS += ["MB, small", "MB, large"]
# Growth is not reported if the variable time is below this fraction of the fixed time.
MIN_WORK_FRACTION = 0.25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path, help="labelled records, in any format")
    parser.add_argument("--only", default="", metavar="PATTERN", help="such as 'predict.* CLI'")
    parser.add_argument("--cpu", action="store_true", help="count processor time, if it is busy")
    parser.add_argument("--inputs", type=Path, help="keep inputs and models here for the next run")
    options = parser.parse_args()
    selected = [x for x in FEATURES if re.search(options.only, f"{x.name} {x.interface}")]
    if not selected:
        parser.error(f"no feature matches. There are: {'; '.join({x.name: x for x in FEATURES})}")
    from inputs import Inputs  # It loads torch, which a measuring process must not.

    start, clock = time.perf_counter(), "process_time" if options.cpu else "perf_counter"
    print(f"{get_cpu_name()}. Times are {'processor ' * options.cpu}seconds.\n")
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        inputs = Inputs(options.corpus, options.inputs or Path(temporary_directory))
        for feature in selected:
            tiny = TINY[feature.unit]
            runs = [
                {kind: str(inputs(kind, size)) for kind in feature.kinds if kind != "out"}
                for size in (tiny, tiny, feature.size, 10 * feature.size)
            ]
            job = json.dumps([FEATURES.index(feature), runs, clock])
            measured = json.loads(commands.run_python(__file__, "--measure", job).output)
            print(format_row(feature, *zip(*measured, strict=True)), flush=True)
    print(f"\nThe whole run took {time.perf_counter() - start:.0f} s.")


def measure_feature(index: int, runs: list[dict[str, str]], clock: str) -> None:
    """Print the seconds and cumulative peak memory of each of `runs`. The first includes setup."""
    feature, now, measured = FEATURES[index], getattr(time, clock), []
    start = now()
    for files in runs:
        with tempfile.TemporaryDirectory() as out, redirect_stdout(sys.stderr):
            work = feature.set_up(**{kind: Path(files.get(kind, out)) for kind in feature.kinds})
            start = now() if measured else start
            work()
            measured.append((now() - start, commands.get_peak_gigabytes()))
            del work
    print(json.dumps(measured))


def format_row(feature: Feature, seconds: tuple[float, ...], gigabytes: tuple[float, ...]) -> str:
    _, fixed, small, large = seconds
    growth, tiny = "-", TINY[feature.unit]
    if small > (1 + MIN_WORK_FRACTION) * fixed:
        rate = (small - fixed) / (feature.size - tiny)
        growth = f"{10 * (large - fixed) / (10 * feature.size - tiny) / rate:.1f}"
    cells = [feature.name, feature.interface, f"{feature.size:,} {feature.unit}"]
    cells += [*(f"{each:.2f}" for each in seconds), growth]
    cells += [f"{1000 * peak:.0f}" for peak in gigabytes[2:]]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure_feature(*json.loads(sys.argv[2]))
    else:
        main()
