"""Context layers, from hidden states [N, input_dim] to [N, output_dim]."""

import torch
from torch import Tensor, nn

from kgner.model.network.layout import PackedBatchLayout


class BiLSTM(nn.Module):
    """Two unidirectional LSTMs, one over reversed windows, so that neither reads padding."""

    def __init__(self, input_dim: int, hidden_size: int, layer_index: int) -> None:
        super().__init__()
        self.output_dim = 2 * hidden_size
        self.forward_lstm = nn.LSTM(input_dim, hidden_size, batch_first=True)
        self.backward_lstm = nn.LSTM(input_dim, hidden_size, batch_first=True)

    def forward(self, hidden_states: Tensor, layout: PackedBatchLayout) -> Tensor:
        # bfloat16 halves the CPU training time. cuDNN would use float16, which can underflow.
        mixed = self.training and hidden_states.is_cpu and torch.is_autocast_enabled("cpu")
        with torch.autocast(hidden_states.device.type, torch.bfloat16, enabled=mixed):
            inputs = hidden_states.float()
            forward = layout.unpad(self.forward_lstm(layout.pad(inputs))[0])
            backward = layout.unpad(self.backward_lstm(layout.pad(layout.reverse(inputs)))[0])
        return torch.cat([forward, layout.reverse(backward)], dim=1)


class MultiHeadAttention(nn.Module):
    """Self-attention with a residual connection and layer normalization."""

    def __init__(self, input_dim: int, num_heads: int, layer_index: int) -> None:
        super().__init__()
        self.output_dim, self._num_heads = input_dim, num_heads
        inner_dim = num_heads * max(16, -(-input_dim // num_heads))
        self.qkv_projection = nn.Linear(input_dim, 3 * inner_dim)
        self.output_projection = nn.Linear(inner_dim, input_dim)
        self.norm = nn.LayerNorm(input_dim)

    def forward(self, hidden_states: Tensor, layout: PackedBatchLayout) -> Tensor:
        qkv = self.qkv_projection(hidden_states).unflatten(1, (3, self._num_heads, -1))
        context = layout.attend(*qkv.unbind(1)).flatten(1)
        return self.norm(hidden_states + self.output_projection(context))


class Convolution(nn.Module):
    """A residual convolution with kernel size 3. Dilation cycles through 1, 2, 4, 8 by layer."""

    def __init__(self, input_dim: int, output_dim: int, layer_index: int) -> None:
        super().__init__()
        self.output_dim, self._dilation = output_dim, 2 ** (layer_index % 4)
        same_size = input_dim == output_dim
        self.input_projection = nn.Identity() if same_size else nn.Linear(input_dim, output_dim)
        self.kernel = nn.Linear(3 * output_dim, output_dim)
        self.norm = nn.LayerNorm(output_dim)

    def forward(self, hidden_states: Tensor, layout: PackedBatchLayout) -> Tensor:
        inputs = self.input_projection(hidden_states)
        left, right = layout.shift(inputs, -self._dilation), layout.shift(inputs, self._dilation)
        return self.norm(inputs + self.kernel(torch.cat([left, inputs, right], dim=1)).relu())
