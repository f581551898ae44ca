"""Rebuild the pretrained model `identifiers` from the repository. docs/cleaning.md describes it.

Usage: python -m scripts.identifier_model [--output DIRECTORY]
"""

import argparse
from pathlib import Path

import torch

import kgner
from kgner.cli.console import show_progress
from kgner.model.config import load_config
from kgner.model.export.export import export_model

from .corpus import DIRECTORY, build_lexicon, generate_documents, read_dictionary

MODEL_DIRECTORY = Path(kgner.__file__).with_name("pretrained") / "identifiers"


def build_model(output_directory: Path) -> None:
    """Train on the generated corpus, export to ONNX and save to `output_directory`."""
    torch.set_num_threads(1)  # The weights depend on the thread count.
    dictionary = read_dictionary()
    documents = list(generate_documents(dictionary))
    config = load_config("lite", DIRECTORY / "config.toml")
    tagger = kgner.KGEnhancedTagger(config=config, lexicon=build_lexicon(dictionary), device="cpu")
    with show_progress() as progress:
        tagger.fit(documents, progress=progress)
        exported = export_model(tagger, [d.text for d in documents], progress=progress)
    exported.tagger.save(output_directory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=MODEL_DIRECTORY)
    build_model(parser.parse_args().output)
