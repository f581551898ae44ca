"""Encoders. Each has frozen lower layers, whose output can be cached, and trainable upper ones."""

import copy
import hashlib
from pathlib import Path
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from kgner.errors import KgnerError
from kgner.model.network import pretrained
from kgner.model.network.layout import PackedBatchLayout, SingleWindowLayout
from kgner.text.normalization import CharacterNormalizer
from kgner.text.vocabulary import Vocabulary

LayerCount = int | Literal["all"]

# Normalization gives half-width punctuation, but Chinese encoders were trained on full-width.
TOKEN_ALIASES = dict(zip(",;:?!()", "，；：？！（）", strict=True))
TOKEN_ALIASES |= dict.fromkeys(" \n", "[unused1]")


class Encoder(nn.Module):
    """Computes `forward(forward_frozen_layers(input_ids))`."""

    vocabulary: Vocabulary
    hidden_size: int
    # Identifies the frozen layers' computation. Empty if nothing is frozen.
    cache_key: str = ""

    def forward_frozen_layers(self, input_ids: Tensor, layout: PackedBatchLayout) -> Tensor:
        """Return the input of the first trainable layer, [N, hidden_size]."""
        raise NotImplementedError

    def forward(self, hidden_states: Tensor, layout: PackedBatchLayout) -> Tensor:
        return hidden_states

    def get_layer_parameters(self) -> list[list[nn.Parameter]]:
        """Return the trainable pretrained parameters, grouped by layer from the top down."""
        return []


class CharacterEmbeddings(Encoder):
    """Embeddings of characters and hashed bigrams. The vocabulary is corpus-independent."""

    BLOCKS = ((0x0A, 0x0B), (0x20, 0x500), (0x2000, 0x2700), (0x3000, 0x3040), (0x4E00, 0xA000))
    BIGRAM_BUCKETS = 65_521
    MASK_RATES = (0.3, 0.6)  # The fractions of characters and of bigrams zeroed in training.

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary, self.hidden_size = vocabulary, 96
        self.characters = nn.Embedding(len(vocabulary), 64)
        self.bigrams = nn.Embedding(self.BIGRAM_BUCKETS, 32)
        # Rows that training never updates stay near zero and add no noise.
        nn.init.normal_(self.characters.weight, std=0.05)
        nn.init.zeros_(self.bigrams.weight)

    @classmethod
    def from_normalizer(cls, normalizer: CharacterNormalizer) -> Self:
        text = "".join(chr(code) for block in cls.BLOCKS for code in range(*block))
        return cls(Vocabulary("".join(sorted(set(normalizer(text))))))

    def forward_frozen_layers(self, input_ids: Tensor, layout: PackedBatchLayout) -> Tensor:
        bigram_ids = (input_ids * 40_499 + input_ids.roll(-1, 0)) % self.BIGRAM_BUCKETS
        parts = [self.characters(input_ids), self.bigrams(bigram_ids)]
        if self.training:  # Simulates the unseen characters and bigrams of new text.
            samples = torch.rand(len(input_ids), 1, device=input_ids.device)
            parts = [x * (samples >= rate) for x, rate in zip(parts, self.MASK_RATES, strict=True)]
        return torch.cat(parts, dim=1)


class Transformer(Encoder):
    """A BERT, ALBERT, ELECTRA or ERNIE over packed windows. The top `trained_layers` train."""

    def __init__(self, model: Any, vocabulary: Vocabulary, trained_layers: LayerCount) -> None:
        super().__init__()
        self.model, self.vocabulary = model, vocabulary
        self.hidden_size = model.config.hidden_size
        self.max_window_length = model.config.max_position_embeddings - 2
        self._is_albert, self._is_frozen = model.config.model_type == "albert", trained_layers == 0
        self._frozen_layer_count = 0
        # ALBERT's layers share their weights, so training one trains all.
        if trained_layers != "all" and not (self._is_albert and trained_layers):
            self._frozen_layer_count = max(model.config.num_hidden_layers - trained_layers, 0)
            model.requires_grad_(False)
            for layer in self._get_layers()[self._frozen_layer_count :]:
                layer.requires_grad_(True)
            digest = self._hash_frozen_weights()
            self.cache_key = f"{digest}:{self._frozen_layer_count}:{self._is_frozen}"

    @classmethod
    def from_pretrained(
        cls, name: str, trained_layers: LayerCount, depth: float = 1.0
    ) -> "Transformer":
        """Load the lowest fraction `depth` of the layers, and only single-character tokens."""
        model, token_ids = pretrained.load_checkpoint(name), pretrained.load_vocabulary(name)
        tokens = {token: token for token in sorted(token_ids) if len(token) == 1}
        tokens |= {alias: token for alias, token in TOKEN_ALIASES.items() if token in token_ids}
        rows = [token_ids[token] for token in ("[UNK]", "[CLS]", "[SEP]", *tokens.values())]
        weights = model.get_input_embeddings().weight.detach()[rows]
        model.set_input_embeddings(nn.Embedding.from_pretrained(weights, freeze=False))
        model.config.vocab_size = len(rows)
        # RoBERTa's positions start after its padding id, so it keeps that id.
        if getattr(getattr(model, "embeddings", None), "padding_idx", None) is None:
            model.config.pad_token_id = None
        layer_count = max(1, round(depth * model.config.num_hidden_layers))
        return _wrap_model(
            _truncate_layers(model, layer_count), Vocabulary("".join(tokens)), trained_layers
        )

    @classmethod
    def load(
        cls, directory: Path, vocabulary: Vocabulary, trained_layers: LayerCount
    ) -> "Transformer":
        return _wrap_model(pretrained.load_checkpoint(str(directory)), vocabulary, trained_layers)

    def copy_lowest_layers(self, layer_count: int) -> "Transformer":
        """Return a trainable copy of the embeddings and the lowest `layer_count` layers."""
        model = copy.deepcopy(self.model).float().requires_grad_(True)
        return _wrap_model(_truncate_layers(model, layer_count), self.vocabulary, "all")

    def save(self, directory: Path) -> None:
        pretrained.save_checkpoint(self.model, directory)

    def __setstate__(self, state: dict[str, Any]) -> None:
        pretrained.register_packed_attention()
        super().__setstate__(state)

    def forward_frozen_layers(self, input_ids: Tensor, layout: PackedBatchLayout) -> Tensor:
        embeddings = self.model.embeddings(
            input_ids=input_ids[None],
            token_type_ids=torch.zeros_like(input_ids)[None],
            position_ids=layout.position_ids[None],
        )[0]
        if self._is_albert:
            embeddings = self.model.encoder.embedding_hidden_mapping_in(embeddings)
        elif hasattr(self.model, "embeddings_project"):
            embeddings = self.model.embeddings_project(embeddings)
        layers = self._get_layers()[: self._frozen_layer_count]
        if not self._is_frozen or len(layers) < 4:
            return _forward_layers(layers, embeddings, layout)[-1]
        # The last layer is specialised to pretraining, so average the upper half below it.
        outputs = _forward_layers(layers[:-1], embeddings, layout)
        return torch.stack(outputs[len(layers) // 2 + 1 :]).mean(dim=0)

    def forward(self, hidden_states: Tensor, layout: PackedBatchLayout) -> Tensor:
        layers = self._get_layers()[self._frozen_layer_count :]
        outputs = _forward_layers(layers, hidden_states, layout)
        partly_trained = self._frozen_layer_count > 0 and not self._is_frozen
        return torch.stack(outputs[1:]).mean(dim=0) if partly_trained else outputs[-1]

    def get_layer_parameters(self) -> list[list[nn.Parameter]]:
        modules = [self.model.encoder] if self._is_albert else self._get_layers()[::-1]
        groups = [
            list(module.parameters()) for module in (*modules, self.model.get_input_embeddings())
        ]
        grouped = {parameter for group in groups for parameter in group}
        groups[-1] += [x for x in self.model.parameters() if x.requires_grad and x not in grouped]
        return [group for group in groups if group[0].requires_grad]

    def _get_layers(self) -> list[nn.Module]:
        if not self._is_albert:
            return list(_find_layers(self.model))
        groups, depth = self.model.encoder.albert_layer_groups, self.model.config.num_hidden_layers
        return [groups[index * len(groups) // depth] for index in range(depth)]

    def _hash_frozen_weights(self) -> str:
        frozen = (p for p in self.model.parameters() if not p.requires_grad)
        sample = torch.cat([parameter.detach().flatten()[::997] for parameter in frozen])
        return hashlib.sha256(sample.cpu().float().numpy().tobytes()).hexdigest()


class GenericTransformer(Transformer):
    """Any other encoder, run by its own `forward` on one window at a time, without padding.

    Only a wholly frozen one is cached. Otherwise knowledge and FGM enter at the word embeddings.
    """

    EMBEDDING_SCALE = 32  # Gives word embeddings about the unit scale of hidden states.

    def __init__(self, model: Any, vocabulary: Vocabulary, trained_layers: LayerCount) -> None:
        super().__init__(model, vocabulary, trained_layers)
        if (pad_token_id := model.config.pad_token_id) is not None:
            self.max_window_length -= pad_token_id + 1
        if not self._is_frozen:
            self.cache_key = ""

    def forward_frozen_layers(self, input_ids: Tensor, layout: PackedBatchLayout) -> Tensor:
        embeddings = self.model.get_input_embeddings()(input_ids)
        if self._is_frozen:
            return self._run_model(embeddings, layout)
        return pad(self.EMBEDDING_SCALE * embeddings, (0, self.hidden_size - embeddings.shape[1]))

    def forward(self, hidden_states: Tensor, layout: PackedBatchLayout) -> Tensor:
        if self._is_frozen:
            return hidden_states
        embeddings = hidden_states[:, : self.model.get_input_embeddings().embedding_dim]
        return self._run_model(embeddings / self.EMBEDDING_SCALE, layout)

    def _run_model(self, embeddings: Tensor, layout: PackedBatchLayout) -> Tensor:
        is_exporting = isinstance(layout, SingleWindowLayout)
        windows = [embeddings] if is_exporting else embeddings.split(layout.lengths)
        return torch.cat([self.model(inputs_embeds=window[None])[0][0] for window in windows])


def _wrap_model(model: Any, vocabulary: Vocabulary, trained_layers: LayerCount) -> Transformer:
    is_packed = model.config.model_type in pretrained.PACKED_MODEL_TYPES
    return (Transformer if is_packed else GenericTransformer)(model, vocabulary, trained_layers)


def _find_layers(model: Any) -> nn.ModuleList:
    for module in model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == model.config.num_hidden_layers:
            return module
    raise KgnerError(f"An encoder of model type {model.config.model_type} has no list of layers.")


def _truncate_layers(model: Any, layer_count: int) -> Any:
    """Remove all but the lowest `layer_count` layers from `model`, in place."""
    if layer_count < model.config.num_hidden_layers:
        if model.config.model_type != "albert":
            del _find_layers(model)[layer_count:]
        if layer_types := getattr(model.config, "layer_types", None):
            model.config.layer_types = layer_types[:layer_count]
        model.config.num_hidden_layers = layer_count
    return model


def _forward_layers(
    layers: list[nn.Module], hidden_states: Tensor, layout: PackedBatchLayout
) -> list[Tensor]:
    """Return `hidden_states` followed by the output of each layer."""
    outputs = [layout.pad_to_multiple(hidden_states)[None]]
    for layer in layers:
        outputs.append(layer(outputs[-1], None, layout=layout))
    return [layout.remove_padding(output.squeeze(0)) for output in outputs]
