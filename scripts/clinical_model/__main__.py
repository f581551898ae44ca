"""Rebuild the pretrained model `clinical` from the repository. docs/clinical.md describes it.

Usage: python -m scripts.clinical_model [--output DIRECTORY]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

from kgner import KGEnhancedTagger, pretrained
from kgner.cli.console import show_progress
from kgner.model.config import load_config
from kgner.model.export.export import export_model
from kgner.model.serialization import CARD_FILE, save_model

from .corpus import generate_corpus

MODEL_DIRECTORY = Path(pretrained.__file__).with_name("clinical")
# The stored config, which `--init-model clinical` inherits.
CONFIG = load_config("lite", max_width=48, threshold=0.45, effort=6, fgm=0, calibration_share=0)
# Generated documents all differ, so one epoch is enough.
PRETRAINING_CONFIG = CONFIG.replace(epochs=1, batch_characters=1536)


def build_model(output_directory: Path) -> None:
    """Train on the generated corpus, export to ONNX and save to `output_directory`."""
    torch.set_num_threads(1)  # The weights depend on the thread count.
    card = (MODEL_DIRECTORY / CARD_FILE).read_bytes()
    documents = generate_corpus()
    texts = [document.text for document in documents]
    with show_progress() as progress:
        tagger = KGEnhancedTagger(config=PRETRAINING_CONFIG, device="cpu")
        tagger.fit(documents, progress=progress)
        exported = export_model(tagger, texts, keep_weights=True, progress=progress)
    save_model(replace(exported.tagger.model, config=CONFIG), output_directory)
    (output_directory / CARD_FILE).write_bytes(card)  # Replaces the generated card.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=MODEL_DIRECTORY)
    build_model(parser.parse_args().output)
