"""A task's network as the settings want it trained: adapters, frozen parts, recomputation."""

import itertools
import re
import warnings
from functools import partial
from typing import Any

import torch
import transformers
from torch.utils.checkpoint import checkpoint

from lexmill.runtime.errors import UserError
from lexmill.tasks import hardware
from lexmill.tasks.base import Network, TrainableTask
from lexmill.tasks.packing import layer_stacks
from lexmill.training.settings import Training

LORA_ALPHA = 32


def build(task: TrainableTask, settings: Training) -> Network:
    """Seed torch first: a new head and the adapters are drawn here."""
    network = task.build(hardware.dtype(settings.weights))
    if settings.lora:
        _add_adapters(network, settings.lora)
    parameters = dict(network.named_parameters())
    for name, parameter in parameters.items():
        parameter.requires_grad |= any(part in name for part in task.unadapted)
    for part in settings.freeze:
        for name in names_with(part, network, "freeze"):
            parameters[name].requires_grad = False
    if not any(parameter.requires_grad for parameter in parameters.values()):
        raise UserError(f"train.freeze={','.join(settings.freeze)} leaves nothing to train.")
    if settings.compile:  # each mix of shapes and modes is a variant, and the default allows 8
        torch._dynamo.config.recompile_limit = 64
    for layer in (layer for stack in layer_stacks(network.base_model) for layer in stack):
        if settings.compile:  # the layers are alike, so they share one compilation
            layer.forward = torch.compile(layer.forward, dynamic=True)
        if settings.recompute:
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
    network.is_compiled = settings.compile
    return network


def merge_adapters(network: Network) -> None:
    if hasattr(network, "merge_adapters"):
        network.merge_adapters()


def names_with(part: str, network: Network, key: str) -> list[str]:
    """The names that hold `part` between dots: `layer.1` is in no name of `layer.10`.

    A tied weight has one name. Its others count if none of the usual ones fits.
    """
    usual = {parameter: name for name, parameter in network.named_parameters()}
    for once in (True, False):
        named = network.named_parameters(remove_duplicate=once)
        if found := [usual[parameter] for name, parameter in named if f".{part}." in f".{name}."]:
            return found
    known = usual.values()
    kinds = dict.fromkeys(
        re.sub(r"\.\d+\..*", ".N", name).removesuffix(".weight") for name in known
    )
    shown = ", ".join(kind for kind in kinds if not kind.endswith(".bias"))
    raise UserError(
        f"train.{key} names {part!r}, which is in no parameter's name. There are: {shown}."
    )


def parameter_groups(network: Network, settings: Training) -> list[dict[str, Any]]:
    """By factor of the learning rate, where the last key that fits wins, and by weight decay."""
    parameters = dict(network.named_parameters())
    factors = {
        name: factor
        for part, factor in settings.rates.items()
        for name in names_with(part, network, "rates")
    }
    groups: dict[tuple[float, float], list[torch.Tensor]] = {}
    depths = _depths(network)
    for name, parameter in parameters.items():
        if parameter.requires_grad:
            decay = settings.weight_decay * (parameter.ndim > 1)
            factor = factors.get(name, 1.0) * settings.layer_decay ** depths.get(parameter, 0)
            groups.setdefault((factor, decay), []).append(parameter)
    return [{"params": own, "factor": f, "weight_decay": d} for (f, d), own in groups.items()]


def _depths(network: Network) -> dict[torch.Tensor, int]:
    """How far each layer's weights lie below the head. What precedes the layers lies lowest."""
    layers = [layer for stack in layer_stacks(network.base_model) for layer in stack]
    depths = {p: len(layers) - n for n, layer in enumerate(layers) for p in layer.parameters()}
    below = itertools.takewhile(lambda p: p not in depths, network.base_model.parameters())
    return dict.fromkeys(below, len(layers) + 1) | depths


def _add_adapters(network: Network, rank: int) -> None:
    """LoRA (Hu et al. 2022) on every linear map in the layers. A task's head is trained whole."""
    import peft

    layered = {m for stack in layer_stacks(network.base_model) for m in stack.modules()}
    linear = (torch.nn.Linear, transformers.pytorch_utils.Conv1D)
    targets = [
        name for name, m in network.named_modules() if m in layered and isinstance(m, linear)
    ]
    head = set(network.parameters()) - set(network.base_model.parameters())
    config = peft.LoraConfig(r=rank, lora_alpha=LORA_ALPHA, target_modules=targets)
    with warnings.catch_warnings(action="ignore"):  # that GPT-2 stores its matrices transposed
        try:
            network.merge_adapters = peft.LoraModel(network, config, "default").merge_and_unload
        except ValueError as error:
            raise UserError(f"train.lora does not suit this model: {error}") from None
    for parameter in head if network.get_output_embeddings() is None else ():
        parameter.requires_grad = True
