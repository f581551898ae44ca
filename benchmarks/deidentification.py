"""Measure masking: recall on fictitious notes, and false masks and speed on Yidu-S4K's records.

    python benchmarks/deidentification.py [YIDU_DIR] [--show]

The notes are model-written and model-labelled, and were written after the model and rules were
frozen. Those were developed on Yidu-S4K's training part 1, so only its other two files are read.
"""

import argparse
import random
import re
import time
from collections import Counter
from pathlib import Path

import jieba.posseg

from kgner.deidentification.cleaning import Cleaner
from kgner.deidentification.masking import MASK
from kgner.document import Document, Entity
from kgner.io import read_corpus

NOTES_PATH = Path(__file__).with_name("data") / "identifier_notes.txt"
HELD_OUT_FILES = ("subtask1_training_part2.txt", "subtask1_test_set_with_answer.json")
SAMPLE_SIZE = 200
# A note is a line, with ¶ for a line break. {n张三} is an identifier with the label code n.
LABELS = {
    "n": "name in running text",
    "f": "name in a field or signature",
    "h": "hospital",
    "a": "address",
    "d": "date",
    "r": "record number",
    "p": "phone",
    "i": "identity number",
}


def read_notes(path: Path) -> list[Document]:
    """Return the notes of `path`, with their identifiers as entities."""
    documents = []
    for line in path.read_text(encoding="utf-8").splitlines():
        text, *parts = re.split(r"\{([a-z])([^{}]+)\}", line.replace("¶", "\n"))
        entities = []
        for code, mention, following in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            entities.append(Entity(len(text), len(text) + len(mention), LABELS[code], mention))
            text += mention + following
        documents.append(Document(text, entities))
    return documents


def mask_with_kgner(documents: list[Document]) -> list[str]:
    cleaned = Cleaner(outliers=False)(Document(document.text) for document in documents)
    return [document.text for document, _ in cleaned]


def mask_with_jieba(text: str) -> str:
    """Return `text` with the words masked that jieba tags as a person, place or organization."""
    words = jieba.posseg.cut(text)
    return "".join(MASK * len(w) if tag[:2] in ("nr", "ns", "nt") else w for w, tag in words)


def report_recall(system: str, notes: list[Document], texts: list[str], show: bool) -> None:
    """Print the fraction of the identifiers of `notes` that are fully masked in `texts`."""
    totals, hidden_counts = Counter(), Counter()
    other_count = leaking_note_count = 0
    for note, text in zip(notes, texts, strict=True):
        missed = [e for e in note.entities if text[e.start : e.end].strip(MASK + " \n")]
        leaking_note_count += bool(missed)
        for entity in note.entities:
            totals.update([entity.label, "all"])
            hidden_counts.update([] if entity in missed else [entity.label, "all"])
        labelled = {offset for e in note.entities for offset in range(e.start, e.end)}
        others = [i for i, x in enumerate(note.text) if x != text[i] and i not in labelled]
        other_count += len(others)
        if show and (missed or others):
            context = [(e.text, text[max(e.start - 5, 0) : e.end + 5]) for e in missed]
            print("missed", context, "extra", "".join(note.text[i] for i in others))
    print(f"{system}: {leaking_note_count} of {len(notes)} notes still have an identifier")
    for label in (*LABELS.values(), "all"):
        count, total = hidden_counts[label], totals[label]
        print(f"  {label:30} {count:5} of {total:5}  {count / max(total, 1):.1%}")
    other_total = sum(len(n.text) - sum(len(e.text) for e in n.entities) for n in notes)
    print(f"  Other characters masked: {other_count} of {other_total:,}")


def report_false_masks(documents: list[Document], show: bool) -> None:
    """Print the entities of `documents` that a mask touches, the speed, and a sample of masks."""
    cleaner, start_time = Cleaner(outliers=False), time.process_time()
    cleaned = [document for document, _ in cleaner(documents)]
    seconds = time.process_time() - start_time
    character_count = sum(len(document.text) for document in documents)
    print(f"{len(documents):,} records of {character_count:,} characters: {dict(+cleaner.counts)}")
    print(f"Labelled entities: {sum(len(document.entities) for document in documents):,}")
    print(f"Characters per CPU second: {character_count / seconds:,.0f}")
    if not show:
        return
    excerpts = []
    for (source, _), masked in zip(Cleaner(masking=False)(documents), cleaned, strict=True):
        text = source.text
        for start, end in (match.span() for match in re.finditer(r"\*+", masked.text)):
            if text[start:end].strip(MASK):
                excerpts.append(
                    f"{text[max(start - 6, 0) : start]}[{text[start:end]}]{text[end:][:4]}"
                )
    print(*random.Random(0).sample(excerpts, min(SAMPLE_SIZE, len(excerpts))), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--show", action="store_true", help="print errors and a sample of masks")
    arguments = parser.parse_args()
    notes = read_notes(NOTES_PATH)
    report_recall("kgner", notes, mask_with_kgner(notes), arguments.show)
    report_recall("jieba", notes, [mask_with_jieba(note.text) for note in notes], show=False)
    if arguments.directory:
        paths = (arguments.directory / name for name in HELD_OUT_FILES)
        report_false_masks(read_corpus(*paths), arguments.show)
