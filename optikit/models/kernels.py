"""Faster kernels for the same arithmetic."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation


class OneDnnLinear(nn.Linear):
    """torch multiplies float32 with MKL, which leaves AVX-512 unused on AMD. oneDNN uses it."""

    def forward(self, input: Tensor) -> Tensor:
        learns = torch.is_grad_enabled() and (input.requires_grad or self.weight.requires_grad)
        if learns or not input.is_cpu or input.dtype != torch.float32:
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")


def use_fast_kernels(network: Any) -> Any:
    wide = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    for name, module in list(network.named_modules()):
        if type(module) is NewGELUActivation:
            # GPT-2 and T5 spell out tanh GELU in eight tensor operations. torch has it in one.
            network.set_submodule(name, nn.GELU(approximate="tanh"))
        elif type(module) is nn.Linear and wide:
            module.__class__ = OneDnnLinear
    return network
