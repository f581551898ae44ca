"""The network: encoder, knowledge, fusion, context layers and head, as a Config specifies."""

from collections.abc import Mapping

from torch import Tensor, nn

from kgner import registry
from kgner.errors import KgnerError
from kgner.model.config import Config
from kgner.model.knowledge.bundle import TERM_SPANS, Knowledge
from kgner.model.network import fusion
from kgner.model.network.dropout import Dropout
from kgner.model.network.encoders import Encoder
from kgner.model.network.layout import PackedBatchLayout

MAX_DESCRIPTION_LENGTH = 62


class Network(nn.Module):
    """Maps model inputs to scores: emissions for tag heads, log-odds for span heads."""

    def __init__(
        self,
        config: Config,
        encoder: Encoder,
        knowledge: Knowledge,
        num_labels: int,
        max_span_length: int,
    ) -> None:
        super().__init__()
        self.encoder, self.dropout = encoder, Dropout(config.dropout)
        self._fusion_stage = config.fusion_stage if config.knowledge else None
        size, descriptions = encoder.hidden_size, None
        if "descriptions" in config.knowledge:
            descriptions = fusion.DescriptionAttention(num_labels, MAX_DESCRIPTION_LENGTH, size)
        self.knowledge = fusion.KnowledgeEmbedding(knowledge.featurizers, descriptions)

        if self._fusion_stage in ("encoder", "output"):
            size = self._add_fusion(config, size)
        self.context = nn.ModuleList()
        for index, (kind, layer_size) in enumerate(config.context_layers):
            self.context.append(layer := registry.context_layers[kind](size, layer_size, index))
            size = layer.output_dim
        if self._fusion_stage == "context":
            size = self._add_fusion(config, size)

        head_class = registry.heads[config.head]
        span_options = max_span_length, knowledge.span_class_count, config.smoothing
        self.head = head_class(size, num_labels, *span_options if config.scores_spans else ())

    def forward(
        self,
        model_inputs: Mapping[str, Tensor],
        layout: PackedBatchLayout,
        perturbation: Tensor | None = None,
    ) -> Tensor:
        """Add `perturbation` to the frozen layers' output, cached under "hidden_states" or not."""
        hidden_states = model_inputs.get("hidden_states")
        if hidden_states is None:
            hidden_states = self.encoder.forward_frozen_layers(model_inputs["input_ids"], layout)
        if perturbation is not None:
            hidden_states = hidden_states + perturbation
        hidden_states = self._fuse_knowledge("encoder", hidden_states, model_inputs, hidden_states)
        encoder_output = self.encoder(hidden_states, layout)
        hidden_states = self._fuse_knowledge("output", encoder_output, model_inputs, encoder_output)
        for layer in self.context:
            hidden_states = layer(self.dropout(hidden_states), layout)
        hidden_states = self._fuse_knowledge("context", hidden_states, model_inputs, encoder_output)
        return self.head(self.dropout(hidden_states), model_inputs.get(TERM_SPANS))

    def _add_fusion(self, config: Config, hidden_size: int) -> int:
        self.fusion = registry.fusions[config.fusion](hidden_size, self.knowledge.output_dim)
        if config.fusion_stage == "encoder" and self.fusion.output_dim != hidden_size:
            raise KgnerError(
                f"Inside the encoder, the fusion's `output_dim` must be {hidden_size}, got "
                f"{self.fusion.output_dim}. Use fusion_stage = 'output'."
            )
        self.norm = nn.LayerNorm(self.fusion.output_dim) if config.fusion_norm else nn.Identity()
        return self.fusion.output_dim

    def _fuse_knowledge(
        self,
        stage: str,
        hidden_states: Tensor,
        model_inputs: Mapping[str, Tensor],
        encoder_output: Tensor,
    ) -> Tensor:
        if stage != self._fusion_stage:
            return hidden_states
        return self.norm(self.fusion(hidden_states, self.knowledge(model_inputs, encoder_output)))
