"""spaCy's Chinese NER for CPUs, with a token a character. Needs `pip install spacy`.

    python benchmarks/spacy_peer.py train DIR FILE...
    python benchmarks/spacy_peer.py tag DIR INPUT OUTPUT

Training uses spaCy's own `init config --optimize efficiency`, and keeps the step that is best on
every tenth record, which is held back.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import spacy

STEPS = 4000


def train_model(directory: str, *files: str) -> None:
    from spacy.cli.init_config import init_config
    from spacy.cli.train import train as run
    from spacy.tokens import DocBin
    from spacy.util import filter_spans

    from kgner import read_corpus

    language, parts = spacy.blank("zh"), {"train": DocBin(), "dev": DocBin()}
    for number, document in enumerate(read_corpus(*files)):
        doc = language(document.text)
        spans = (doc.char_span(*e.span, alignment_mode="contract") for e in document.entities)
        doc.ents = filter_spans([span for span in spans if span and span.text == span.text.strip()])
        parts["train" if number % 10 else "dev"].add(doc)
    with tempfile.TemporaryDirectory() as temporary_directory:
        settings = {"training.max_steps": STEPS, "training.eval_frequency": 400}
        for name, part in parts.items():
            settings[f"paths.{name}"] = f"{temporary_directory}/{name}.spacy"
            part.to_disk(settings[f"paths.{name}"])
        init_config(lang="zh", pipeline=["ner"], optimize="efficiency").to_disk(
            f"{temporary_directory}/cfg"
        )
        run(f"{temporary_directory}/cfg", directory, overrides=settings)


def tag_file(directory: str, source: str, output: str) -> None:
    language = spacy.load(Path(directory) / "model-best")
    with (
        Path(source).open(encoding="utf-8") as lines,
        Path(output).open("w", encoding="utf-8") as out,
    ):
        texts = (json.loads(line)["text"] for line in lines)
        for doc in language.pipe(texts, batch_size=32, n_process=os.cpu_count()):
            entities = [
                {"start": e.start_char, "end": e.end_char, "label": e.label_} for e in doc.ents
            ]
            print(json.dumps({"text": doc.text, "entities": entities}), file=out)


if __name__ == "__main__":
    {"train": train_model, "tag": tag_file}[sys.argv[1]](*sys.argv[2:])
