"""One sentence's latency, and how time and memory grow with the input.

python benchmarks/scaling.py MODEL CORPUS
"""

import argparse
import statistics
import tempfile
import timeit
from pathlib import Path

from commands import run_kgner, run_python
from machine import get_cpu_name

from kgner import Document, KGEnhancedTagger, read_corpus, write_corpus

SENTENCE = "患者因左膝关节疼痛三月入院，行膝关节MRI示半月板损伤，予关节镜下半月板修整术。"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="of the corpus, in the small input")
    arguments = parser.parse_args()
    print(get_cpu_name())

    tagger = KGEnhancedTagger.load(arguments.model)
    warm = statistics.median(timeit.repeat(lambda: tagger.predict(SENTENCE), number=1, repeat=200))
    print(f"One sentence of {len(SENTENCE)} characters in Python: {1000 * warm:.2f} ms")
    starts = {
        "kgner predict --text": lambda: run_kgner("predict", arguments.model, "--text", SENTENCE),
        "kgner --help": lambda: run_kgner("--help"),
        "import kgner": lambda: run_python("-c", "import kgner"),
    }
    for name, command in starts.items():
        print(f"{name}: {statistics.median(command().seconds for _ in range(5)):.2f} s")

    texts = [document.text for document in read_corpus(arguments.corpus)] * arguments.repeats
    inputs = {
        "records": texts,
        "ten times the records": texts * 10,
        "one document": ["".join(texts)],
        "ten times as long": ["".join(texts) * 10],
    }
    print("\n| input | characters | seconds | memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        source, output = Path(directory) / "texts.jsonl", Path(directory) / "tagged.jsonl"
        for name, records in inputs.items():
            write_corpus(list(map(Document, records)), source)
            _, seconds, gigabytes = run_kgner("predict", arguments.model, source, "-o", output)
            print(f"| {name} | {sum(map(len, records)):,} | {seconds:.1f} | {gigabytes:.2f} GB |")


if __name__ == "__main__":
    main()
