"""Count the public corpora against their known sizes, and time reading 100 MB of JSON Lines.

Usage: python benchmarks/read_corpora.py CORPORA
"""

import sys
import tempfile
import time
from pathlib import Path

from machine import get_cpu_name

from kgner.io import read_corpus, write_corpus
from kgner.io.diagnostics import Diagnostics
from kgner.io.offsets import EMPTY_SPANS
from kgner.io.reading import DUPLICATE_SPANS, read_with_diagnostics
from kgner.io.recognition import detect_format

# Records, and entities with the empty and duplicate spans.
EXPECTED = {
    "yidu-s4k/subtask1_training_part1.txt": (400, 7_342),
    "yidu-s4k/subtask1_training_part2.txt": (600, 10_311),
    "yidu-s4k/subtask1_test_set_with_answer.json": (379, 6_002),
    "cmeee/train_data.txt": (15_000, 61_796),
    "cmeee/CMeEE_dev.json": (5_000, 20_300),
    "cmeee-v2/CMeEE-V2_dev.json": (5_000, 26_081),
    "cmeee-500/train.jsonl": (500, 1_973),
    "cmeee-500/dev.jsonl": (1_200, 4_699),
    "cmeee-500/test.jsonl": (800, 3_154),
    "rehab/train.json": (1_093, 5_079),
    "rehab/dev.json": (122, 538),
    "tcm-leaflets": (300, 6_068),  # grep -h '^T' *.ann | wc -l
    "tcm-formula/dataset1.json": (1_499, 10_140),
    "resume/dev.char.bmes": (463, 1_497),
    "resume/test.char.bmes": (477, 1_630),
    "doccano/classical.jsonl": (36, 435),
}
TIMED_CORPORA = ["yidu-s4k/subtask1_training_part2.txt", "cmeee-v2/CMeEE-V2_dev.json"]
MEGABYTES = 100


def verify_counts(corpora: Path) -> bool:
    """Print each corpus's counts, and return whether all equal EXPECTED."""
    all_match = True
    for name, expected in EXPECTED.items():
        diagnostics = Diagnostics()
        documents = read_with_diagnostics([corpora / name], diagnostics, keep_unannotated=False)
        entity_count = sum(len(document.entities) for document in documents)
        omitted_count = sum(
            len(diagnostics.get(kind, ())) for kind in (EMPTY_SPANS, DUPLICATE_SPANS)
        )
        all_match &= (len(documents), entity_count + omitted_count) == expected
        print(
            f"{name:45} {detect_format(corpora / name).name:13} {len(documents):6} records "
            f"{entity_count:6} entities + {omitted_count:2} left out; expected {expected}"
        )
    return all_match


def time_reading(source: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "large.jsonl"
        write_corpus(read_corpus(source), path)
        content = path.read_bytes()
        path.write_bytes(content * (MEGABYTES * 10**6 // len(content) + 1))
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        documents = read_corpus(path)
        seconds, cpu = time.perf_counter() - start_time, time.process_time() - start_cpu_time
        entities = sum(len(document.entities) for document in documents)
        print(
            f"{source.parent.name} repeated to {path.stat().st_size / 1e6:.0f} MB: "
            f"{len(documents):,} records, {entities:,} entities, "
            f"{seconds:.1f} s, {cpu:.1f} s of CPU"
        )


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    all_match = verify_counts(directory)
    print(get_cpu_name())
    for name in TIMED_CORPORA:
        time_reading(directory / name)
    sys.exit(0 if all_match else "Some counts differ from those expected.")
