"""Adding typing mistakes to training examples."""

import random
from collections.abc import Sequence

import torch

from kgner.model.knowledge.bundle import Knowledge
from kgner.model.knowledge.typos import TypoFeaturizer
from kgner.model.training.examples import Example
from kgner.text import similarity
from kgner.text.noise import TypoSampler
from kgner.text.vocabulary import RESERVED

NOISY_EXAMPLE_FRACTION = 0.5
CLASS_WEIGHTS = {
    similarity.SAME_SOUND: 5,
    similarity.NEAR_SOUND: 1,
    similarity.SIMILAR_SHAPE: 2,
    similarity.UNRELATED: 2,
}


class TypoAugmentation:
    """Draws typos from the graph if `knowledge` has the `typos` source, and otherwise at random."""

    def __init__(self, rate: float, knowledge: Knowledge, examples: Sequence[Example]) -> None:
        text = "".join([*knowledge.terms, *(example.characters for example in examples)])
        self._rate, self._weights = rate, CLASS_WEIGHTS
        if isinstance(featurizer := knowledge.featurizers.get("typos"), TypoFeaturizer):
            table = featurizer.similarity_table[RESERVED:]
            self._sampler = TypoSampler(text, knowledge.characters, table)
        else:
            self._sampler, self._weights = TypoSampler(text), {similarity.UNRELATED: 1}

    def add_typos(self, example: Example) -> Example:
        """Return `example` with or without typos, as torch's generator decides."""
        rng = random.Random(torch.randint(2**62, ()).item())
        if rng.random() >= NOISY_EXAMPLE_FRACTION:
            return example
        characters = list(example.characters)
        for index, character in enumerate(characters):
            if rng.random() < self._rate:
                [similarity_class] = rng.choices([*self._weights], [*self._weights.values()])
                characters[index] = self._sampler.sample_typo(character, rng, similarity_class)
        return example._replace(characters="".join(characters))
