"""F1 from a few labelled records, continuing from a model or training a preset.

    python benchmarks/few_records.py TEST TRAIN... --records 20 100 --systems clinical lite

A system is a preset, `stock`, or a model to continue from. `--sampling` draws records at random,
takes the longest, or follows `select-samples` with the first system. With `--unlabelled N`, N more
training records are given without labels. Types that TEST lacks are not scored.
"""

import argparse
import logging
import random
import time
from itertools import product
from statistics import mean, stdev

from machine import get_cpu_name

import kgner
from kgner import Document, KGEnhancedTagger, read_corpus
from kgner.model.config import list_presets
from kgner.scoring import score
from kgner.selection import select_samples

POOL_FRACTION = 0.8  # Each seed selects from another random part of the training records.


def draw_records(pool: list[Document], count: int, sampling: str, model: str) -> list[Document]:
    if sampling == "select-samples":
        by_text = {document.text: document for document in pool}
        pipeline = kgner.load(model, assertions=False)
        return [by_text[x.text] for x in select_samples(pipeline, map(Document, by_text), count)]
    return (
        sorted(pool, key=lambda x: -len(x.text))[:count] if sampling == "longest" else pool[:count]
    )


def train_and_predict(
    system: str, train: list[Document], unlabelled: list[str], test: list[Document], seed: int
) -> tuple[list, float]:
    """Return the predictions for `test`, and the CPU time of training."""
    start = time.process_time()
    if system == "stock":
        import stock

        model, tokenizer = stock.fit_model(train, "google-bert/bert-base-chinese")
        seconds, chunks = (
            time.process_time() - start,
            stock.encode_documents(test, tokenizer, model),
        )
        return stock.predict_entities(model, chunks, len(test)), seconds
    create_tagger = KGEnhancedTagger if system in list_presets() else KGEnhancedTagger.load
    tagger = create_tagger(system, seed=seed).fit(train, unlabelled=unlabelled)
    seconds = time.process_time() - start
    return list(tagger.predict_many(document.text for document in test)), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("test")
    parser.add_argument("train", nargs="+")
    parser.add_argument("--records", type=int, nargs="+", default=[20, 100])
    parser.add_argument("--systems", nargs="+", default=["clinical", "lite"])
    choices = ["random", "longest", "select-samples"]
    parser.add_argument("--sampling", nargs="+", choices=choices, default=["random"])
    parser.add_argument("--unlabelled", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    logging.getLogger("kgner").setLevel(logging.ERROR)
    test, documents = read_corpus(arguments.test), read_corpus(*arguments.train)
    labels = {entity.label for document in test for entity in document.entities}

    print(f"{get_cpu_name()}\n\n| system | records | sampling | characters | F1 | CPU seconds |")
    print("|---|---|---|---|---|---|")
    for count, sampling, system in product(
        arguments.records, arguments.sampling, arguments.systems
    ):
        rows = []
        for seed in range(arguments.seeds):
            pool = random.Random(seed).sample(documents, int(POOL_FRACTION * len(documents)))
            train = draw_records(pool, count, sampling, arguments.systems[0])
            unlabelled = [document.text for document in pool[::-1][: arguments.unlabelled]]
            predictions, seconds = train_and_predict(system, train, unlabelled, test, seed)
            scored = [[e for e in entities if e.label in labels] for entities in predictions]
            characters = sum(len(document.text) for document in train)
            rows.append((characters, 100 * score(test, scored).micro.f1, seconds))
        sizes, scores, times = zip(*rows, strict=True)
        f1 = f"{mean(scores):.1f}" + (f" ± {stdev(scores):.1f}" if len(scores) > 1 else "")
        cells = system, count, sampling, f"{mean(sizes):,.0f}", f1, f"{mean(times):.0f}"
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
