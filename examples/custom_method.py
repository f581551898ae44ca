"""Add a knowledge source and a fusion module, and compare them with the built-in ones.

The bundled sample is synthetic, so these scores say nothing about accuracy on real records.
"""

import tempfile

import numpy as np
from torch import nn

from kgner import registry
from kgner.experiments import Experiment, Study
from kgner.model.knowledge.characters import CharacterTable
from kgner.sample import sample_corpus


@registry.knowledge_sources.register("medical_radicals")
class MedicalRadicals(CharacterTable):
    """Whether a character's radical is that of illness, flesh, bone or herbs."""

    @classmethod
    def build_rows(cls, resources):
        triples = set(resources.triples)
        rows = [
            [(f"character:{c}", "HAS_RADICAL", f"radical:{r}") in triples for r in "疒月骨艹"]
            for c in resources.characters
        ]
        return np.array(rows, dtype=np.float32)


@registry.fusions.register("film")
class FeatureWiseModulation(nn.Module):
    """Scales and shifts the hidden states by a projection of the knowledge."""

    def __init__(self, hidden_size, knowledge_dim):
        super().__init__()
        self.output_dim, self.projection = hidden_size, nn.Linear(knowledge_dim, 2 * hidden_size)

    def forward(self, hidden_states, knowledge):
        scale, shift = self.projection(knowledge).chunk(2, dim=1)
        return hidden_states * (1 + scale) + shift


if __name__ == "__main__":
    study = Study(
        preset="lite",
        settings={"context": ["conv:32"], "head": "softmax", "epochs": 3, "learning_rate": 0.02},
        variants={
            "built-in": {"knowledge": ["radical"], "fusion": "gated"},
            "my source": {"knowledge": ["medical_radicals"], "fusion": "gated"},
            "my fusion": {"knowledge": ["radical"], "fusion": "film"},
        },
    )
    with tempfile.TemporaryDirectory() as directory:
        results = Experiment(study, *sample_corpus(), folder=directory, seeds=2).run()
    for pair, difference in results.comparisons.items():
        print(f"{pair.variant} against {pair.baseline}: {difference.verdict}")
