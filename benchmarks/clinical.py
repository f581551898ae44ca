"""Score the pretrained model and `match` on public corpora, or check its corpus for copied text.

    python -m benchmarks.clinical score CORPORA [--split test] [--model MODEL]
    python -m benchmarks.clinical overlap CORPORA

The default split is the corpora's training files, on which the model was developed but never
trained. `--split test` is Yidu-S4K's test file and CMeEE's dev file: choose nothing on them.
"""

import argparse
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from openpyxl import load_workbook

from kgner import Document, Entity, Pipeline, read_corpus
from kgner.scoring import score
from kgner.text.normalization import get_default_normalizer, to_code_points
from scripts.clinical_model.corpus import generate_corpus, read_notes

RUN_LENGTH = 30
HASH_BASE = np.uint64(0x9E3779B97F4A7C15)

# The corpus's label for each of the model's. Other labels, on either side, are not scored.
YIDU_LABELS = {
    "疾病": "疾病和诊断",
    "身体": "解剖部位",
    "药物": "药物",
    "手术": "手术",
    "检查": "影像检查",
    "检验": "实验室检验",
}
CMEEE_LABELS = {
    "疾病": "dis",
    "身体": "bod",
    "药物": "dru",
    "手术": "pro",
    "治疗": "pro",
    "检查": "pro",
    "检验": "ite",
}
LABEL_MAPS = {"yidu-s4k": YIDU_LABELS, "cmeee": CMEEE_LABELS}
SPLITS = {
    "development": {
        "yidu-s4k": ["subtask1_training_part1.txt", "subtask1_training_part2.txt"],
        "cmeee": ["train_data.txt"],
    },
    "test": {"yidu-s4k": ["subtask1_test_set_with_answer.json"], "cmeee": ["CMeEE_dev.json"]},
}


def map_labels(entities: Sequence[Entity], labels: Mapping[str, str]) -> list[Entity]:
    """Rename `entities` by `labels`, and drop those whose label is not a key."""
    return [replace(e, label=labels[e.label]) for e in entities if e.label in labels]


def print_scores(corpora: Path, split: str, model: str) -> None:
    """Print strict precision, recall and F1 of `model` and of `match` on each corpus of `split`."""
    for corpus, files in SPLITS[split].items():
        labels = LABEL_MAPS[corpus]
        gold = [
            Document(document.text, [e for e in document.entities if e.label in labels.values()])
            for file in files
            for document in read_corpus(corpora / corpus / file)
        ]
        for name, system in (("clinical", model), ("match", None)):
            tagged = Pipeline(system, assertions=False).pipe(document.text for document in gold)
            scores = score(gold, [map_labels(document.entities, labels) for document in tagged])
            print(f"{corpus}, {split}, {name}")
            for label, counts in {"all": scores.micro, **scores.by_type}.items():
                print(
                    f"  P {counts.precision:.1%}  R {counts.recall:.1%}  F1 {counts.f1:.1%}", label
                )


def read_file_text(path: Path) -> str:
    """Return all the text in the corpus file `path`, with JSON escapes decoded."""
    if path.suffix == ".xlsx":
        rows = (row for sheet in load_workbook(path, read_only=True) for row in sheet.values)
        return "\n".join(str(cell) for row in rows for cell in row)
    if path.suffix == ".bmes":
        return "\n".join(document.text for document in read_corpus(path))
    text = path.read_text(encoding="utf-8")
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda m: chr(int(m[1], 16)), text).replace('\\"', '"')


def hash_runs(text: str) -> NDArray[np.uint64]:
    """Return a hash of each run of RUN_LENGTH characters of `text`, ignoring case and width."""
    codes = to_code_points(get_default_normalizer()(text))
    hashes = np.zeros(max(len(codes) - RUN_LENGTH + 1, 0), np.uint64)
    for offset in range(RUN_LENGTH):
        hashes = hashes * HASH_BASE + codes[offset : offset + len(hashes)]
    return hashes


def count_shared_runs(corpora: Path) -> int:
    """Print and count the runs of the training corpus that occur in any file under `corpora`."""
    text = "\0".join(document.text for document in generate_corpus())
    paths = sorted(path for path in corpora.rglob("*") if path.is_file())
    public = np.concatenate([hash_runs(read_file_text(path)) for path in paths])
    starts = np.flatnonzero(np.isin(hash_runs(text), public))
    for start in starts:
        print(text[start : start + RUN_LENGTH])
    print(
        f"{len(starts)} runs of {RUN_LENGTH} characters are shared between {len(paths)} files and "
        f"the corpus ({len(read_notes())} written notes, {len(text):,} characters in all)."
    )
    return len(starts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["score", "overlap"])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--split", choices=SPLITS, default="development")
    parser.add_argument("--model", default="clinical")
    arguments = parser.parse_args()
    if arguments.command == "overlap":
        sys.exit(count_shared_runs(arguments.corpora) > 0)
    print_scores(arguments.corpora, arguments.split, arguments.model)
