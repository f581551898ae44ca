"""Dropout that samples one random byte per element, which is three times faster on a CPU."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.p or not values.is_cpu:
            return super().forward(values)
        count, threshold = values.numel(), min(round(256 * self.p), 255)
        samples = torch.empty(count // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        mask = samples.view(torch.uint8)[:count].view(values.shape) >= threshold
        return values * mask.view(torch.uint8).to(values.dtype).mul_(256 / (256 - threshold))


def use_fast_dropout(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Dropout):
            model.set_submodule(name, Dropout(module.p).train(module.training))
