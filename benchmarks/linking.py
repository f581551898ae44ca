"""Measure the linker's accuracy, calibration and speed.

    python benchmarks/linking.py chip CHIP_CDN_DIRECTORY
    python benchmarks/linking.py yidu YIDU_FILE CODE_LIST [--seed N]

`chip` scores dev.json beside two controls. `yidu` prints the codes of 300 random disease mentions
for review, and counts the other entities that get a code.
"""

import argparse
import random
import time
from collections import Counter
from pathlib import Path

import numpy as np

from kgner.components.entity_linker import Linker, LinkerComponent
from kgner.io import read_corpus
from kgner.io.code_lists import read_code_list, read_training_pairs

Pairs = list[tuple[str, list[str]]]


def print_scores(system: str, predictions: list[set[str]], pairs: Pairs) -> None:
    """Print micro precision, recall and F1 over (text, term), with a bootstrap interval of F1."""
    counts = np.array(
        [
            (len(predicted & set(gold)), len(predicted), len(set(gold)))
            for predicted, (_, gold) in zip(predictions, pairs, strict=True)
        ]
    )
    correct, predicted_count, gold_count = counts.sum(axis=0)
    samples = np.random.default_rng(0).choice(counts, (1000, len(counts))).sum(axis=1)
    low, high = np.percentile(200 * samples[:, 0] / samples[:, 1:].sum(axis=1), [2.5, 97.5])
    print(
        f"{system}: P {100 * correct / max(predicted_count, 1):.1f}, "
        f"R {100 * correct / gold_count:.1f}, "
        f"F1 {200 * correct / (predicted_count + gold_count):.1f} ({low:.1f} to {high:.1f})"
    )


def evaluate_linker(system: str, linker: Linker, pairs: Pairs) -> None:
    texts = [text for text, _ in pairs]
    start = time.process_time()
    linkings = linker.link_texts(texts)
    rate = len(set(texts)) / (time.process_time() - start)
    print_scores(system, [{link.term for link in x.codes} for x in linkings], pairs)
    print(f"  {rate:,.0f} distinct texts per CPU second")
    outcomes = np.array(
        [
            (link.score, link.term in gold)
            for linking, (_, gold) in zip(linkings, pairs, strict=True)
            for link in (*linking.codes, *linking.candidates)
        ]
    )
    for low, high in ((0.1, 0.5), (0.5, 0.8), (0.8, 1.01)):
        rows = outcomes[(low <= outcomes[:, 0]) & (outcomes[:, 0] < high)]
        score, accuracy = rows.mean(axis=0)
        print(f"  scores from {low}: {len(rows)} names, mean {score:.2f}, correct {accuracy:.2f}")


def find_nearest_names(texts: list[str], names: list[str]) -> list[set[str]]:
    """Return the nearest name of each text by TF-IDF of character unigrams and bigrams."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 2))
    name_vectors = vectorizer.fit_transform(names)
    nearest = (vectorizer.transform(texts) @ name_vectors.T).argmax(axis=1)
    return [{names[index]} for index in np.ravel(nearest)]


def run_chip(directory: Path) -> None:
    start = time.process_time()
    terms = read_code_list(next(directory.glob("*.xlsx")))
    linker = Linker(terms)
    print(f"{len(terms):,} names read and indexed in {time.process_time() - start:.1f} CPU s")
    training, dev = (read_training_pairs(directory / f"{x}.json", terms) for x in ("train", "dev"))
    print(f"{len(training):,} training pairs, {len(dev):,} dev pairs")
    evaluate_linker("Linker without pairs", linker, dev)
    start = time.process_time()
    linker.fit(training)
    print(f"Training took {time.process_time() - start:.0f} CPU s")
    evaluate_linker("Linker with pairs", linker, dev)
    texts, lookup = [text for text, _ in dev], dict(training)
    nearest = find_nearest_names(texts, list(dict.fromkeys(term.text for term in terms)))
    print_scores("TF-IDF nearest name", nearest, dev)
    print_scores("Exact lookup of pairs", [set(lookup.get(text, ())) for text in texts], dev)
    print(f"  {sum(text in lookup for text in texts)} dev texts are in the pairs")


def run_yidu(corpus: Path, code_list: Path, seed: int) -> None:
    documents = read_corpus(corpus)
    LinkerComponent(Linker(read_code_list(code_list)))(documents)
    entities = [entity for document in documents for entity in document.entities]
    diseases = [entity for entity in entities if entity.label == "疾病和诊断"]
    sample = random.Random(seed).sample(diseases, 300)
    rows = Counter((e.text, e.code, e.term, e.similarity) for e in sample if e.code)
    for row, count in rows.most_common():
        print(count, *row, sep="\t")
    print(f"Coded: {rows.total()} of {len(sample)} sampled diseases")
    for label, count in Counter(entity.label for entity in entities).items():
        print(f"{label}: {sum(bool(e.code) for e in entities if e.label == label)} of {count}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=["chip", "yidu"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.corpus == "chip":
        run_chip(*arguments.paths)
    else:
        run_yidu(*arguments.paths, arguments.seed)


if __name__ == "__main__":
    main()
