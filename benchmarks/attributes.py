"""Score the attribute rules, and time them and the patient table.

    python benchmarks/attributes.py sites CHIP_CDEE/train.json [--split dev --show-errors]
    python benchmarks/attributes.py labels YIDU_S4K/subtask1_training_part2.txt
    python benchmarks/attributes.py overhead MODEL NOTES
    python benchmarks/attributes.py aggregate MODEL NOTES

`sites` uses the split and the findings of benchmarks/assertions.py. Develop on `--split dev` only.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from assertions import load_passages, locate_findings

import kgner
from kgner.components.attributes import AttributeComponent
from kgner.document import Document, Entity

# Offsets only. Each line has a record's index, its entities, and their model-labelled attributes.
LABELS = Path(__file__).with_name("data") / "yidu_attributes.jsonl"
ENTITY_COUNT = 1_000_000
NOTES_PER_PATIENT = 3
TERMS = ["糖尿病", "高血压", "恶性肿瘤", "腹痛", "他汀类", "奥沙利铂", "白细胞", "血红蛋白"]


def score_sites(path: Path, split: str, show_errors: bool) -> None:
    counts: Counter[tuple[bool, bool, bool]] = Counter()
    for passage in load_passages(path, split):
        text, entities = passage["text"], locate_findings(passage)
        document = Document(text, [replace(entity, label="finding") for entity in entities])
        AttributeComponent()([document])
        for entity in document.entities:
            name, site = text[entity.start : entity.end], (entity.attributes or {}).get("site")
            events = [event for event in passage["event"] if event["core_name"] == name]
            gold = {part for event in events for part in event["anatomy_list"]}
            is_correct = site in gold if gold else site is None
            counts[bool(gold), bool(site), is_correct] += 1
            if show_errors and not is_correct:
                print(f"{text[: entity.start][-14:]}<{name}>", site, "/".join(gold), sep="\t")
    subsets = {
        "all findings": lambda has_gold, has_site: True,
        "findings with a gold site": lambda has_gold, has_site: has_gold,
        "findings with a predicted site": lambda has_gold, has_site: has_site,
    }
    for title, is_member in subsets.items():
        total = sum(count for key, count in counts.items() if is_member(*key[:2]))
        correct = sum(count for key, count in counts.items() if is_member(*key[:2]) and key[2])
        print(f"{title}: {correct:,} of {total:,} agree ({correct / total:.1%})")


def score_labels(path: Path) -> None:
    records = [json.loads(x) for x in path.read_text(encoding="utf-8-sig").splitlines() if x]
    gold, predicted = set(), set()
    for line in LABELS.read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        index, text = row["record"], records[row["record"]]["originalText"]
        document = Document(text, [Entity(*span) for span in row["entities"]])
        AttributeComponent()([document])
        for entity in document.entities:
            predicted |= {(index, entity.start, *x) for x in (entity.attributes or {}).items()}
        for start, name, value in row["attributes"]:
            gold.add((index, start, name, value if isinstance(value, str) else text[slice(*value)]))
    for name in [*sorted({item[2] for item in gold | predicted}), None]:
        expected, actual = (
            {x for x in items if name in (x[2], None)} for items in (gold, predicted)
        )
        correct = len(expected & actual)
        print(
            f"{name or 'all':14} gold {len(expected):3}"
            f"  precision {correct / (len(actual) or 1):.1%}"
            f"  recall {correct / (len(expected) or 1):.1%}"
        )


def time_component(model: Path, notes: Path) -> None:
    pipeline, component = kgner.load(model), AttributeComponent()
    texts = [document.text for document in kgner.read_corpus(notes)]
    pipeline(texts[0])
    start = time.process_time()
    documents = list(pipeline.pipe(texts))
    middle = time.process_time()
    component(documents)
    total, part = middle - start, time.process_time() - middle
    print(f"pipeline {total:.2f} CPU s, of which attributes {part:.2f} s ({part / total:.1%})")


def time_aggregation(model: Path, notes: Path) -> None:
    documents = list(kgner.load(model).pipe(d.text for d in kgner.read_corpus(notes)))
    copies, entity_count = [], 0
    for index, document in enumerate(cycle(documents)):
        copies.append(replace(document, columns={"patient": index // NOTES_PER_PATIENT}))
        if (entity_count := entity_count + len(document.entities)) >= ENTITY_COUNT:
            break
    with tempfile.TemporaryDirectory() as directory:
        tagged = Path(directory, "tagged.jsonl")
        kgner.write_corpus(copies, tagged)
        command = [sys.executable, "-m", "kgner", "aggregate", str(tagged), "--group-by", "patient"]
        command += [f"--term={term}" for term in TERMS]
        subprocess.run([*command, "-o", f"{directory}/patients.xlsx"], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{entity_count:,} entities: {seconds:.1f} CPU s, {usage.ru_maxrss / 1024:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["sites", "labels", "overhead", "aggregate"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--show-errors", action="store_true")
    arguments = parser.parse_args()
    if arguments.show_errors and arguments.split == "test":
        parser.error("--show-errors needs --split dev, so that the test split stays unseen")
    if arguments.benchmark == "sites":
        score_sites(arguments.paths[0], arguments.split, arguments.show_errors)
    else:
        runners = {
            "labels": score_labels,
            "overhead": time_component,
            "aggregate": time_aggregation,
        }
        runners[arguments.benchmark](*arguments.paths)


if __name__ == "__main__":
    main()
