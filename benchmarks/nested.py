"""F1 and recall on nested entities, on a seeded split of CMeEE-V2.

    python benchmarks/nested.py CORPORA [SYSTEM]...

CORPORA holds cmeee-v2/CMeEE-V2_dev.json. A system is a preset, which may be followed by config
keys in TOML: `dg-span`, `cascade-crf:fusion_features=false`.
"""

import argparse
import random
import time
import tomllib
from pathlib import Path

from machine import get_cpu_name

from kgner import Document, KGEnhancedTagger, read_corpus

SYSTEMS = ["cascade-crf", "cascade-crf:fusion_features=false", "crf"]
TRAINING_RECORDS, TEST_RECORDS = 500, 1000
SPLIT_SEED = 0


def split_corpus(corpora: Path) -> tuple[list[Document], list[Document]]:
    """Return a fixed train and test sample of `corpora` with no text in both."""
    documents = read_corpus(corpora / "cmeee-v2" / "CMeEE-V2_dev.json")
    distinct = list({document.text: document for document in documents}.values())
    sample = random.Random(SPLIT_SEED).sample(distinct, TRAINING_RECORDS + TEST_RECORDS)
    return sample[:TRAINING_RECORDS], sample[TRAINING_RECORDS:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("systems", nargs="*", default=SYSTEMS)
    parser.add_argument("--seed", type=int, default=0, help="for training, not for the split")
    arguments = parser.parse_args()
    train, test = split_corpus(arguments.corpora)

    print(f"{len(train):,} training and {len(test):,} test records; {get_cpu_name()}\n")
    print("| system | precision | recall | F1 | recall on nested | training |")
    print("|---|---|---|---|---|---|")
    for system in arguments.systems:
        preset, *keys = system.split(":")
        overrides = {"seed": arguments.seed} | tomllib.loads("\n".join(keys))
        started = time.perf_counter()
        tagger = KGEnhancedTagger(preset=preset, **overrides).fit(train)
        seconds = time.perf_counter() - started
        scores = tagger.evaluate(test)
        micro, nested = scores.micro, scores.nested
        print(
            f"| `{system}` | {100 * micro.precision:.1f} | {100 * micro.recall:.1f} "
            f"| {100 * micro.f1:.1f} | {100 * nested.recall:.1f} "
            f"({nested.correct:,} of {nested.gold:,}) | {seconds:.0f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
