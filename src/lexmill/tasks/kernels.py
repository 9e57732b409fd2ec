"""Faster forms of a few of a model's operations. They compute the same."""

from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch._compile import _disable_dynamo

from lexmill.tasks import hardware


def speed_up(network: Any) -> None:
    on_cpu = hardware.device().type == "cpu"
    for name, module in list(network.named_modules()):
        if type(module) is transformers.activations.NewGELUActivation:
            network.set_submodule(name, nn.GELU("tanh"))  # one kernel in place of eight
        elif type(module) is nn.Dropout and on_cpu and 0 < module.p < 1:
            module.forward = partial(_dropout, module)  # type: ignore[method-assign]


@_disable_dynamo  # as torch.compiler.disable, which takes a second to import
def _dropout(module: nn.Dropout, states: Tensor) -> Tensor:
    """Torch's generator takes 7 ns for each value on a CPU. Here it only seeds a faster one."""
    if not module.training:
        return states
    generator = np.random.SFC64(int(torch.randint(1 << 62, ())))
    draws = generator.random_raw(states.numel() // 2 + 1).view(np.uint32)[: states.numel()]
    factors = (draws >= np.uint32(module.p * 2**32)) * np.float32(1 / (1 - module.p))
    return (states * torch.from_numpy(factors).view(states.shape)).to(states.dtype)
