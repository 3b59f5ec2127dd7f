import copy

import pytest
import torch
from torch import nn

from optikit.models.kernels import OneDnnLinear


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("shape", [(1, 6), (5, 6), (3, 4, 6)])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("frozen", [True, False])
def test_the_fast_linear_layer_has_the_plain_ones_outputs_and_gradients(shape, bias, frozen):
    torch.manual_seed(0)
    plain = nn.Linear(6, 7, bias).requires_grad_(not frozen)
    fast = copy.deepcopy(plain)
    fast.__class__ = OneDnnLinear
    given = torch.randn(shape, requires_grad=True)

    def results(layer):
        output = layer(given).relu_().transpose(0, -1)
        learners = [given, *([] if frozen else layer.parameters())]
        return output, *torch.autograd.grad(output.square().sum(), learners)

    torch.testing.assert_close(results(fast), results(plain))
