"""Checkpoints and exported models, in safetensors.

A checkpoint holds whole tensors, so it says nothing of the workers that wrote it. Its `state.json`
is written last: a folder without one is a save that was cut off.
"""

from collections.abc import Iterator
from pathlib import Path

import safetensors.torch
import torch

from lexmill.runtime import storage
from lexmill.runtime.steps import Facts, read_versioned, write_versioned
from lexmill.tasks.base import Network, Task
from lexmill.training.engines import Engine

PART_BYTES = 1 << 30
WEIGHT = "weight"


def latest(folder: str) -> str | None:
    saves = (f"{folder}/{name}" for name in reversed(storage.names_in(folder)))
    return next((save for save in saves if storage.exists(f"{save}/state.json")), None)


def read_state(save: str) -> Facts:
    return read_versioned(f"{save}/state.json")


def save(folder: str, engine: Engine, state: Facts) -> None:
    """Every rank calls this, since all take part in gathering. Rank 0 writes."""
    name = f"step-{state['step']:09d}"
    if engine.rank:
        for _ in _parts(engine):
            pass
        return
    storage.remove(f"{folder}/{name}")
    with storage.writing_folder(f"{folder}/{name}") as local:
        for number, part in enumerate(_parts(engine)):
            safetensors.torch.save_file(part, local / f"part-{number:04d}.safetensors")
    write_versioned(f"{folder}/{name}/state.json", state)
    for other in storage.names_in(folder):
        if other < name:
            storage.remove(f"{folder}/{other}")


def load_weights(local: Path, network: Network) -> None:
    """Call before the engine shards the network."""
    tensors = network.state_dict()
    for name, _, value in _stored(local, weights=True):
        tensors[name].copy_(value)


def load_optimizer(local: Path, engine: Engine, steps: int) -> None:
    """Call after a first step, which makes the optimiser allocate its state."""
    parameters = dict(engine.network.named_parameters())
    for name, key, value in _stored(local, weights=False):
        engine.set_state(parameters[name], key, value)
    engine.set_step_count(steps)


def export(uri: str, engine: Engine, task: Task) -> None:
    """Writes a folder that `from_pretrained` loads. Every rank calls this."""
    whole = {}
    for parameter in engine.network.parameters():
        weight = engine.weight(parameter)
        if not engine.rank:
            whole[id(parameter)] = weight.to("cpu", copy=engine.settings.zero > 0)
    if engine.rank:
        return
    tensors = engine.network.state_dict(keep_vars=True)  # tied weights stay one tensor
    storage.remove(uri)
    with storage.writing_folder(uri) as local:
        state = {name: whole.get(id(tensor), tensor) for name, tensor in tensors.items()}
        engine.network.save_pretrained(local, state_dict=state, is_main_process=True)
        task.tokenizer.save_pretrained(local)


def _parts(engine: Engine) -> Iterator[dict[str, torch.Tensor]]:
    part: dict[str, torch.Tensor] = {}
    size = 0
    for name, parameter in engine.network.named_parameters():
        if not parameter.requires_grad:
            continue
        tensors = {key: engine.state(parameter, key) for key in engine.state_keys}
        for key, tensor in (tensors | {WEIGHT: engine.weight(parameter)}).items():
            part[f"{key}/{name}"] = tensor.to("cpu", copy=engine.settings.zero > 0).contiguous()
            size += tensor.nbytes
        if size > PART_BYTES:
            yield part
            part, size = {}, 0
    yield part


def _stored(local: Path, *, weights: bool) -> Iterator[tuple[str, str, torch.Tensor]]:
    """The name, kind and value of the stored weights, or of the optimiser's state."""
    for path in sorted(local.glob("*.safetensors")):
        with safetensors.safe_open(path, "pt") as part:
            for entry in part.keys():  # noqa: SIM118 (not a dict)
                key, _, name = entry.partition("/")
                if (key == WEIGHT) == weights:
                    yield name, key, part.get_tensor(entry)
