"""Tagging speed and F1 of whole commands, side by side with the peers.

    python benchmarks/tagging.py TEST SYSTEM... [--seconds N]

A system is a kgner model directory, `pipeline:DIR` for a directory from `stock.py --save`, or
`spacy:DIR` for one from `spacy_peer.py train`. The first is the one that ratios refer to. Each
tags the test text once for its F1. One that finishes within half of `--seconds` is timed again on
the text repeated until it lasts about that long, so that start-up weighs as in a real job.
"""

import argparse
import tempfile
from pathlib import Path

from commands import CommandResult, run_kgner, run_python
from machine import get_cpu_name

from kgner import Document, read_corpus, write_corpus
from kgner.scoring import score


def tag_texts(system: str, texts: list[Document], output: Path) -> CommandResult:
    source = output.with_name("texts.jsonl")
    write_corpus(texts, source)
    peer, _, directory = system.partition(":")
    if peer in ("pipeline", "spacy"):
        return run_python(
            Path(__file__).with_name(f"{peer}_peer.py"), "tag", directory, source, output
        )
    return run_kgner("predict", system, source, "-o", output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("test", type=Path)
    parser.add_argument("systems", nargs="+")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--records", type=int, help="use only the first so many")
    arguments = parser.parse_args()
    gold = read_corpus(arguments.test)[: arguments.records]
    texts = [Document(document.text) for document in gold]
    characters, speeds = sum(len(document.text) for document in gold), []

    print(f"{get_cpu_name()}; {len(gold):,} records, {characters:,} characters\n")
    print("| system | F1 | repeats | seconds | characters a second | ratio | memory |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory) / "tagged.jsonl"
        for system in arguments.systems:
            result, repeats = tag_texts(system, texts, output), 1
            f1 = score(gold, [document.entities for document in read_corpus(output)]).micro.f1
            while result.seconds < arguments.seconds / 2:
                repeats = round(repeats * arguments.seconds / result.seconds)
                result = tag_texts(system, texts * repeats, output)
            speeds.append(repeats * characters / result.seconds)
            print(
                f"| {system} | {100 * f1:.1f} | {repeats} | {result.seconds:.0f} "
                f"| {speeds[-1]:,.0f} | {speeds[-1] / speeds[0]:.1f} "
                f"| {result.gigabytes:.2f} GB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
