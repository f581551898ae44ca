"""Measure the CPU time that the rule-based components add to a model.

    python benchmarks/annotator_speed.py MODEL CORPUS_FILE...

Each batch is tagged by the model and then by each configuration, so all are timed under the same
load. The dictionary is the graph's terms and their combinations: 100,000 coded terms.
"""

import argparse
import random
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import kgner
from kgner.clinical import graph_terms
from kgner.components.rule_based import build_rule_components
from kgner.document import Term
from kgner.io import read_corpus
from kgner.pipeline import BATCH_CHARACTERS, batch_documents

TERM_COUNT = 100_000


def build_large_dictionary() -> list[Term]:
    generator = random.Random(0)
    default_terms = graph_terms()
    types = {term.text: term.type for term in default_terms}
    sites = [term.text for term in default_terms if term.type == "身体"]
    heads = [term for term in default_terms if term.type in ("疾病", "症状", "手术", "检查")]
    prefixes = ["", "", "", "左", "右", "急性", "慢性", "先天性", "继发性"]
    while len(types) < TERM_COUNT:
        head = generator.choice(heads)
        text = generator.choice(prefixes) + generator.choice(sites) + head.text
        types.setdefault(text, head.type)
    return [Term(*row, f"C{number:06}") for number, row in enumerate(types.items())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path, nargs="+")
    arguments = parser.parse_args()
    documents = read_corpus(*arguments.corpus)
    pipeline = kgner.load(arguments.model, assertions=False, device="cpu")
    configurations = {}
    for name, terms in (("assertions", []), ("assertions, dictionary", build_large_dictionary())):
        start_time = time.process_time()
        configurations[name] = build_rule_components(terms)
        print(f"Building {name}: {time.process_time() - start_time:.2f} s")

    seconds: Counter[str] = Counter()
    for batch in batch_documents(documents, BATCH_CHARACTERS):
        start_time = time.process_time()
        tagged = list(pipeline.pipe(document.text for document in batch))
        seconds["model"] += time.process_time() - start_time
        for name, components in configurations.items():
            copies = [replace(d, entities=list(map(replace, d.entities))) for d in tagged]
            start_time = time.process_time()
            for component in components:
                component(copies)
            seconds[name] += time.process_time() - start_time

    character_count = sum(len(document.text) for document in documents)
    print(f"Model: {character_count / seconds['model']:,.0f} characters per CPU second")
    for name in configurations:
        slowdown = seconds[name] / (seconds["model"] + seconds[name])
        print(f"With {name}: throughput falls by {slowdown:.1%}")


if __name__ == "__main__":
    main()
