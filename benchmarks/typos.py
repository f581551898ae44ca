"""F1 on clean and on mistyped text, with and without the graph's typo matching.

    python benchmarks/typos.py TRAIN TEST [--preset lite] [--seeds 3]

In half of TEST's entities of three or more characters, one character is replaced by another of
TEST's characters: one of the same sound, one that shares a rare component, or any.
"""

import argparse
import random
from statistics import mean, stdev

from graph_build import default_triples
from kgner import Document, KGEnhancedTagger, read_corpus
from kgner.model.config import load_config
from kgner.text import similarity
from kgner.text.noise import TypoSampler

TYPO_RATE = 0.12
NOISE_CLASSES = {
    "same sound": similarity.SAME_SOUND,
    "shared component": similarity.SIMILAR_SHAPE,
    "any character": similarity.UNRELATED,
}


def add_typos(documents: list[Document], sampler: TypoSampler, noise_class: int) -> list[Document]:
    rng, noisy = random.Random(0), []
    for document in documents:
        characters = list(document.text)
        for entity in document.entities:
            if entity.end - entity.start >= 3 and rng.random() < 0.5:
                index = rng.randrange(entity.start, entity.end)
                characters[index] = sampler.sample_typo(characters[index], rng, noise_class)
        noisy.append(Document("".join(characters), document.entities))
    return noisy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--preset", default="lite")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    train, test = read_corpus(arguments.train), read_corpus(arguments.test)
    text = "".join(document.text for document in test)
    characters = "".join(sorted(set(text)))
    table = similarity.build_similarity_table(characters, default_triples())
    sampler = TypoSampler(text, characters, table)
    corpora = {name: add_typos(test, sampler, value) for name, value in NOISE_CLASSES.items()}
    corpora = {"clean": test} | corpora
    knowledge = [*load_config(arguments.preset).knowledge, "typos"]
    variants: dict[str, dict] = {
        "`typos` and `typo_rate`": {"knowledge": knowledge, "typo_rate": TYPO_RATE},
        "`typo_rate` alone (random typos)": {"typo_rate": TYPO_RATE},
        "neither": {},
    }
    print(f"| {arguments.preset} with | {' | '.join(corpora)} |\n|---|{'---|' * len(corpora)}")
    for name, overrides in variants.items():
        rows = []
        for seed in range(arguments.seeds):
            tagger = KGEnhancedTagger(arguments.preset, seed=seed, **overrides).fit(train)
            rows.append([100 * tagger.evaluate(corpus).micro.f1 for corpus in corpora.values()])
        cells = [
            f"{mean(x):.1f}" + (f" ± {stdev(x):.1f}" if len(x) > 1 else "")
            for x in zip(*rows, strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
