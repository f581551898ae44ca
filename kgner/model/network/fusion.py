"""Embedding the knowledge features, and fusing them with the hidden states."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from kgner.model.knowledge.featurizer import KnowledgeFeaturizer

FEATURE_DIM = 32


class DenseFeatures(nn.Identity):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.output_dim = size


class FeatureEmbedding(nn.Module):
    """Sums the embeddings of each position's ids. Id 0 is padding."""

    output_dim = FEATURE_DIM

    def __init__(self, size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(size, FEATURE_DIM, padding_idx=0)
        self.embedding.weight.data *= 0.3

    def forward(self, ids: Tensor) -> Tensor:
        return self.embedding(ids).sum(dim=1)


class ComponentCNN(FeatureEmbedding):
    """A convolution with kernel size 3 over a character's components, then max pooling."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.convolution = nn.Conv1d(FEATURE_DIM, FEATURE_DIM, 3, padding=1)

    def forward(self, ids: Tensor) -> Tensor:
        return self.convolution(self.embedding(ids).transpose(1, 2)).amax(dim=2)


class DescriptionAttention(nn.Module):
    """Attention from each character to each label's description: tanh(V(h + context) + b)."""

    def __init__(self, num_labels: int, max_length: int, hidden_size: int) -> None:
        super().__init__()
        self.output_dim = num_labels * FEATURE_DIM
        self.descriptions = nn.Parameter(torch.zeros(num_labels, max_length, hidden_size))
        self.padding_mask = nn.Buffer(torch.zeros(num_labels, 1, max_length))
        self.projection = nn.Linear(hidden_size, FEATURE_DIM)

    def initialize_descriptions(self, encoded_descriptions: list[Tensor]) -> None:
        """Initialize each label's description from its hidden states [length, hidden_size]."""
        for label, hidden_states in enumerate(encoded_descriptions):
            self.descriptions.data[label, : len(hidden_states)] = hidden_states
            self.padding_mask[label, :, len(hidden_states) :] = -1e4

    def forward(self, hidden_states: Tensor) -> Tensor:
        scores = hidden_states @ self.descriptions.transpose(1, 2)
        scores = scores / math.sqrt(hidden_states.shape[1])
        weights = (scores + self.padding_mask).softmax(dim=2)  # [num_labels, N, max_length]
        contexts = weights @ (self.descriptions @ self.projection.weight.T)
        return (self.projection(hidden_states) + contexts).tanh().transpose(0, 1).flatten(1)


FEATURE_MODULES = {"dense": DenseFeatures, "ids": FeatureEmbedding, "sequence": ComponentCNN}


class KnowledgeEmbedding(nn.Module):
    """Concatenates the embedded features of every knowledge source, [N, output_dim]."""

    def __init__(
        self, sources: Mapping[str, KnowledgeFeaturizer], descriptions: DescriptionAttention | None
    ) -> None:
        super().__init__()
        modules = {name: FEATURE_MODULES[x.form](x.size) for name, x in sources.items()}
        self.embeddings, self.descriptions = nn.ModuleDict(modules), descriptions
        parts: list[Any] = [*modules.values(), descriptions]
        self.output_dim: int = sum(part.output_dim for part in parts if part)

    def forward(self, model_inputs: Mapping[str, Tensor], hidden_states: Tensor) -> Tensor:
        parts = [module(model_inputs[name]) for name, module in self.embeddings.items()]
        if self.descriptions:
            parts.append(self.descriptions(hidden_states))
        return torch.cat(parts, dim=1)


class AppendFusion(nn.Module):
    def __init__(self, hidden_size: int, knowledge_dim: int) -> None:
        super().__init__()
        self.output_dim = hidden_size + knowledge_dim

    def forward(self, hidden_states: Tensor, knowledge: Tensor) -> Tensor:
        return torch.cat([hidden_states, knowledge], dim=1)


class PrependFusion(AppendFusion):
    def forward(self, hidden_states: Tensor, knowledge: Tensor) -> Tensor:
        return torch.cat([knowledge, hidden_states], dim=1)


class GatedFusion(nn.Module):
    """Adds a zero-initialized projection of the knowledge, scaled by a sigmoid gate."""

    def __init__(self, hidden_size: int, knowledge_dim: int) -> None:
        super().__init__()
        self.output_dim = hidden_size
        self.gate = nn.Linear(hidden_size + knowledge_dim, 1)
        self.projection = nn.Linear(knowledge_dim, hidden_size, bias=False)
        nn.init.zeros_(self.projection.weight)

    def forward(self, hidden_states: Tensor, knowledge: Tensor) -> Tensor:
        gate = self.gate(torch.cat([hidden_states, knowledge], dim=1)).sigmoid()
        return hidden_states + gate * self.projection(knowledge)
