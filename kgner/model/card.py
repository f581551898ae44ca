"""The model card, which describes a model directory and its contents."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kgner import __version__
from kgner.model.config import Config
from kgner.pretrained.hub import is_hub_name

CARD = """\
---
language: [zh]
library_name: kgner
pipeline_tag: token-classification
tags: [named-entity-recognition, medical, knowledge-graph]
metrics: [f1]
{base_model}---

# A kgner model

Finds named entities in Chinese medical text. Written by kgner {version}.

```
kgner predict THIS_DIRECTORY --text "膝关节康复训练"
```

## Training

It was trained on {documents:,} records with {characters:,} characters. {notes}

| type | entities in training |
|---|---|
{types}

{unrepresentable}
## What this directory holds

Weights, the configuration below, the names of the types, and the character normalization and
vocabulary, which do not depend on the training text. Where the model uses knowledge, it also holds
character facts or vectors, and the terms of the graph and of any `--lexicon`, in full,
with some of each term's triples and the tokens of any `--static-vectors` file.
{frequencies}
It holds no list of the training text's mentions, words or n-grams. Features that come from that
text are hashed, as are up to 64 whole records, to detect evaluation on training data.
Weights can still memorise rare phrases, and hashes can confirm a guess, so share
a model trained on patients' records with the care that you give to data derived from them.
{plugins}
## Configuration

```toml
{config}```
"""
NOTES = {
    "pseudo_labelled_count": "Another model labelled {:,} of them.",
    "calibration_count": "Only its scores' calibration learnt from {:,} of them.",
}
PLUGINS = """
It uses parts that kgner does not ship, so import the module that registers them before loading it.
The statements above do not cover what those parts store.
"""
FREQUENCIES = "For each such term, it holds how many training passages have it, as an IDF weight.\n"


def write_card(
    path: Path, config: Config, labels: Sequence[str], metadata: Mapping[str, Any]
) -> None:
    measured = "Its accuracy has not been measured: run `kgner evaluate` on held-out records."
    if "dev_f1" in metadata:
        measured = (
            f"Its strict F1 on the development records is {metadata['dev_f1']:.1%}. That flatters "
            "it, because its settings were chosen on them."
        )
    notes = [note.format(metadata[key]) for key, note in NOTES.items() if key in metadata]
    unrepresentable = metadata["unrepresentable_counts"].items()
    has_base_model = (
        config.has_transformer and "/" in config.encoder and is_hub_name(config.encoder)
    )
    card = CARD.format(
        base_model=f'base_model: "{config.encoder}"\n' if has_base_model else "",
        plugins=PLUGINS if config.plugins else "",
        version=__version__,
        documents=metadata["document_count"],
        characters=metadata["character_count"],
        notes=" ".join([*notes, measured]),
        types="\n".join(
            f"| {_escape_markdown(label)} | {metadata['entity_counts'].get(label, 0):,} |"
            for label in labels
        ),
        unrepresentable="".join(
            f"- It could not learn {n:,} that {why}.\n" for why, n in unrepresentable
        ),
        frequencies=FREQUENCIES if "softlexicon" in config.knowledge else "",
        config=config.to_toml(),
    )
    path.write_text(card, encoding="utf-8", errors="backslashreplace")


def _escape_markdown(text: str) -> str:
    return "".join(c if c.isalnum() else f"&#{ord(c)};" for c in text)
