"""Checkpoints, in safetensors.

A checkpoint holds whole tensors, so it says nothing of the workers that wrote it. Its `state.json`
is written last and removed first: a folder without one is no checkpoint.
"""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import safetensors.torch
import torch

from lexmill.runtime import storage
from lexmill.runtime.steps import Facts, read_versioned, write_versioned
from lexmill.tasks.base import Network
from lexmill.training.engines import Engine

PART_BYTES = 1 << 30
WEIGHT = "weight"

Named = Iterator[tuple[str, torch.Tensor]]


def place(folder: str, step: int) -> str:
    return f"{folder}/step-{step:09d}"


def saved_steps(folder: str) -> list[int]:
    return [step for step in _begun(folder) if storage.exists(f"{place(folder, step)}/state.json")]


def read_state(save: str) -> Facts:
    return {k: v for k, v in read_versioned(f"{save}/state.json").items() if k != "format"}


def save(folder: str, engine: Engine, state: Facts) -> None:
    """Every rank calls this, since all take part in gathering. Rank 0 writes."""
    if engine.rank:
        for _ in _tensors(engine):
            pass
        return
    uri = place(folder, state["step"])
    storage.remove(uri)
    with storage.writing_folder(uri) as local:
        for number, part in enumerate(_parts(_tensors(engine))):
            safetensors.torch.save_file(part, local / f"part-{number:04d}.safetensors")
    write_versioned(f"{uri}/state.json", state)


def prune(folder: str, keep: Collection[int]) -> None:
    for uri in (place(folder, step) for step in _begun(folder) if step not in keep):
        storage.remove(f"{uri}/state.json")
        storage.remove(uri)


def weights(engine: Engine) -> Named:
    """Those that training changes. Every rank must go through them."""
    yield from engine.weights()
    stored = engine.network.state_dict().keys()
    yield from ((name, kept) for name, kept in engine.network.named_buffers() if name in stored)


def stored_weights(local: Path) -> Named:
    return ((name, value) for name, _, value in _stored(local, weights=True))


def load_weights(network: Network, values: Named) -> None:
    """Call before an engine shards the network."""
    tensors = network.state_dict()
    for name, value in values:
        tensors[name].copy_(value)


def load_optimizer(local: Path, engine: Engine, steps: int) -> None:
    """Call after a first step, which makes the optimiser allocate its state."""
    for name, key, value in _stored(local, weights=False):
        engine.set_state(engine.trained[name], key, value)
    engine.set_step_count(steps)


def _begun(folder: str) -> list[int]:
    return [int(name[5:]) for name in storage.names_in(folder) if name.startswith("step-")]


def _tensors(engine: Engine) -> Named:
    yield from ((f"{WEIGHT}/{name}", value) for name, value in weights(engine))
    for name, parameter in engine.trained.items():
        yield from ((f"{key}/{name}", engine.state(parameter, key)) for key in engine.state_keys)


def _parts(tensors: Iterable[tuple[str, torch.Tensor]]) -> Iterator[dict[str, torch.Tensor]]:
    """Copies, since ZeRO's tensors are views of one buffer, which safetensors refuses."""
    part: dict[str, torch.Tensor] = {}
    size = 0
    for name, tensor in tensors:
        is_view = tensor.untyped_storage().nbytes() != tensor.nbytes
        part[name] = tensor.to("cpu", copy=is_view).contiguous()
        if (size := size + tensor.nbytes) > PART_BYTES:
            yield part
            part.clear()
            size = 0
    yield part


def _stored(local: Path, *, weights: bool) -> Iterator[tuple[str, str, torch.Tensor]]:
    """The name, kind and value of the stored weights, or of the optimiser's state."""
    for path in sorted(local.glob("*.safetensors")):
        with safetensors.safe_open(path, "pt") as part:
            for entry in part.keys():  # noqa: SIM118 (not a dict)
                key, _, name = entry.partition("/")
                if (key == WEIGHT) == weights:
                    yield name, key, part.get_tensor(entry)
