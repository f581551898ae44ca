"""The cost of reading and writing: `kgner match` with one term, on 100 MB of notes.

python benchmarks/streaming.py CORPORA
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from machine import get_cpu_name

from kgner.document import Document
from kgner.io.jsonl import to_json_line
from kgner.io.records import read_records

TERM = "胃癌"


def write_notes(texts, path, size):
    """Write `size` bytes of JSON Lines, and return the number of characters."""
    characters = 0
    with path.open("wb") as file:
        for number, text in enumerate(itertools.cycle(texts)):
            if file.tell() >= size:
                return characters
            file.write(to_json_line(Document(text, id=str(number))))
            characters += len(text)


def run_kgner(*arguments):
    """Return the CPU seconds and the peak memory in MB of one command."""
    process = subprocess.Popen([sys.executable, "-m", "kgner", *arguments], stderr=subprocess.PIPE)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(process.stderr.read().decode())
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    training = sorted(Path(sys.argv[1], "yidu-s4k").glob("*train*"))
    texts = [record.text for record in read_records(*training)]
    print(f"{get_cpu_name()}. Times are processor seconds.")
    with tempfile.TemporaryDirectory() as directory:
        notes, terms = Path(directory, "notes.jsonl"), Path(directory, "terms.tsv")
        terms.write_text(f"{TERM}\t疾病\n", encoding="utf-8")
        cases = [(10, "jsonl"), (100, "jsonl"), (100, "csv"), (100, "parquet"), (100, "xlsx")]
        for megabytes, suffix in cases:
            characters = write_notes(texts, notes, megabytes * 10**6)
            output = Path(directory, f"out.{suffix}")
            seconds, peak = run_kgner(
                "match", notes, "--dictionary", terms, "--no-assertions", "-o", output
            )
            rate = f"{characters / seconds / 1e6:.1f} million characters a second"
            print(f"{megabytes} MB to .{suffix}: {seconds:.1f} s, {rate}, {peak:.0f} MB peak")
        start_time = time.process_time()
        count = sum(1 for _ in read_records(notes))
        print(f"Reading 100 MB alone ({count:,} records): {time.process_time() - start_time:.1f} s")


if __name__ == "__main__":
    main()
