"""Score the assertion rules against CHIP-CDEE's labels, or on the model-labelled hard cases.

    python benchmarks/assertions.py cdee CHIP_CDEE/train.json [--split dev --show-errors]
    python benchmarks/assertions.py cases [--show-errors]

A seeded 40% of CHIP-CDEE's passages is the test split. Develop on `--split dev` only.
CHIP-CDEE has no offsets, so a finding is used if its name occurs once in its passage and has one
label there.
"""

import argparse
import json
import random
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from kgner.clinical import Annotator
from kgner.document import Entity

TEST_FRACTION = 0.4
SPLIT_SEED = 0
CDEE_LABELS = {"": "present", "否定": "absent", "不确定": "possible"}

HARD_CASES = Path(__file__).with_name("data") / "hard_assertions.tsv"
# <-fh高血压> is absent, a relative's and historical. Only `time` cases are scored on `historical`.
MENTION = re.compile(r"<([-+?c])(f?)(h?)(.+?)>")
SIGNS = {"+": "present", "-": "absent", "?": "possible", "c": "conditional"}


def load_passages(path: Path, split: str) -> list[dict[str, Any]]:
    passages = json.loads(path.read_text(encoding="utf-8-sig"))
    test_count = round(len(passages) * TEST_FRACTION)
    test_indices = set(random.Random(SPLIT_SEED).sample(range(len(passages)), test_count))
    return [p for index, p in enumerate(passages) if (index in test_indices) == (split == "test")]


def locate_findings(passage: dict[str, Any]) -> list[Entity]:
    """Return the passage's usable findings, each with its gold assertion as the label."""
    text, labels = passage["text"], defaultdict(set)
    for event in passage["event"]:
        labels[event["core_name"]].add(CDEE_LABELS[event["tendency"]])
    return [
        Entity(text.index(name), text.index(name) + len(name), assertions.pop())
        for name, assertions in labels.items()
        if text.count(name) == 1 and len(assertions) == 1
    ]


def score_cdee(path: Path, split: str, show_errors: bool) -> None:
    annotator, passages = Annotator(assertions=True), load_passages(path, split)
    confusion: Counter[tuple[str, str | None]] = Counter()
    for passage in passages:
        text = passage["text"]
        for entity in annotator(text, locate_findings(passage)):
            # CHIP-CDEE has no family or conditional label.
            predicted = entity.assertion if entity.assertion in CDEE_LABELS.values() else "present"
            confusion[entity.label, predicted] += 1
            if show_errors and predicted != entity.label:
                before, after = text[: entity.start][-24:], text[entity.end :][:14]
                print(entity.label, predicted, f"{before}<{entity.text}>{after}", sep="\t")
    print(f"{split}: {len(passages):,} passages, {confusion.total():,} findings")
    for name in CDEE_LABELS.values():
        gold_count = sum(count for (gold, _), count in confusion.items() if gold == name)
        predicted_count = sum(count for (_, label), count in confusion.items() if label == name)
        correct_count = confusion[name, name]
        print(
            f"{name:9} gold {gold_count:5,}  precision {correct_count / predicted_count:.1%}"
            f"  recall {correct_count / gold_count:.1%}"
            f"  F1 {2 * correct_count / (gold_count + predicted_count):.1%}"
        )


def check_case(annotator: Annotator, category: str, markup: str) -> bool:
    """Return whether every mention in `markup` gets its marked fields."""
    markup = markup.replace("\\n", "\n").replace("\\r", "\r").replace("\\t", "\t")
    entities, expected = [], []
    for match in MENTION.finditer(markup):
        sign, is_family, is_historical, mention = match.groups()
        start = len(MENTION.sub(r"\4", markup[: match.start()]))
        entities.append(Entity(start, start + len(mention), "mention"))
        assertion = "family" if is_family and sign in "+?" else SIGNS[sign]
        expected.append((assertion, "family" if is_family else "patient", bool(is_historical)))
    field_count = 3 if category == "time" else 2
    predicted = annotator(MENTION.sub(r"\4", markup), entities)
    return [(e.assertion, e.experiencer, e.historical)[:field_count] for e in predicted] == [
        fields[:field_count] for fields in expected
    ]


def score_cases(show_errors: bool) -> None:
    annotator, results = Annotator(assertions=True), defaultdict(list)
    for line in HARD_CASES.read_text(encoding="utf-8").splitlines()[1:]:
        category, markup = line.split("\t")
        passed = check_case(annotator, category, markup)
        results[category].append(passed)
        if show_errors and not passed:
            print(line)
    results["all"] = [passed for outcomes in results.values() for passed in outcomes]
    for category, outcomes in results.items():
        print(f"{category:10} {sum(outcomes):3} of {len(outcomes)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["cdee", "cases"])
    parser.add_argument("path", type=Path, nargs="?")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--show-errors", action="store_true")
    arguments = parser.parse_args()
    if arguments.benchmark == "cases":
        score_cases(arguments.show_errors)
    elif not arguments.path:
        parser.error("cdee needs the path of CHIP-CDEE's train.json")
    elif arguments.show_errors and arguments.split == "test":
        parser.error("--show-errors needs --split dev, so that the test split stays unseen")
    else:
        score_cdee(arguments.path, arguments.split, arguments.show_errors)


if __name__ == "__main__":
    main()
