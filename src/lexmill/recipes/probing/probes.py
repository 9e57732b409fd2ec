"""The probes: for each end of an edge a mix of the layers, and then one linear layer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from lexmill.recipes.probing.states import states_of
from lexmill.runtime.steps import Step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import IDS, Batch, Losses, Network, TrainableTask

UNSEEN = -1


class ProbesConfig(transformers.PreTrainedConfig):  # type: ignore[misc]
    model_type = "lexmill-probes"
    layers: int = 1
    hidden_size: int = 1
    probes: list[dict[str, Any]] | None = None
    """Each has a `name`, `ends`, and either `labels` or its values' `mean` and `spread`."""


class Probes(transformers.PreTrainedModel):  # type: ignore[misc]
    """Each kind of weight is one tensor, so that every pass uses them all, as ZeRO needs."""

    config_class = ProbesConfig

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.shapes = [
            (len(p.get("labels", " ")), p["ends"] * config.hidden_size + 1) for p in config.probes
        ]
        self.mixes = nn.Parameter(torch.zeros(len(self.shapes), 2, config.layers))
        self.gammas = nn.Parameter(torch.ones(len(self.shapes), 2))
        self.linear = nn.Parameter(torch.zeros(sum(a * b for a, b in self.shapes)))
        self.post_init()

    def matrices(self) -> list[Tensor]:
        """The last column of each is its bias."""
        parts = self.linear.split([a * b for a, b in self.shapes])
        return [own.view(shape) for own, shape in zip(parts, self.shapes, strict=True)]

    def forward(self, states: Tensor, places: dict[int, Tensor]) -> list[Tensor]:
        """From (words, layers, size), and by each probe's number its (edges, ends)."""
        shares, found = (self.mixes.softmax(2) * self.gammas[..., None]).unbind(), []
        matrices = self.matrices()
        for number, own in places.items():
            mixed = [
                share[None, None] @ states[at]
                for share, at in zip(shares[number], own.T, strict=False)
            ]
            inputs = torch.cat([*mixed, states.new_ones(len(own), 1, 1)], 2)[:, 0]
            found.append(functional.linear(inputs, matrices[number]).float())
        return found


transformers.AutoConfig.register(ProbesConfig.model_type, ProbesConfig, exist_ok=True)


@dataclass(frozen=True)
class Probing(TrainableTask):
    """An example has, for each edge, its probe, its two ends and its answer."""

    stores: tuple[Step, ...] = ()

    schema = pa.schema(
        {"file": pa.string(), "start": pa.int64(), "shape": IDS, "size": pa.int32()}
        | dict.fromkeys(["probes", "sources", "targets"], IDS)
        | {"answers": pa.list_(pa.float32())}
    )

    def build(self, dtype: torch.dtype) -> Network:
        return self.pretrained(Probes, dtype)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        """An edge whose label is cut off is left out. One that training never saw is a mistake."""
        probes = {own["name"]: (n, own) for n, own in enumerate(self.model.config()["probes"])}
        known = {
            name: {label: n for n, label in enumerate(own.get("labels", ()))}
            for name, (_, own) in probes.items()
        }
        for row in rows:
            edges = []
            for edge in (own for own in row["edges"] if own["task"] in probes):
                number, probe = probes[edge["task"]]
                if "labels" in probe:
                    answer = known[edge["task"]].get(edge["label"], UNSEEN)
                else:
                    answer = (edge["value"] - probe["mean"]) / probe["spread"]
                if not (probe.get("is_cut") and answer == UNSEEN):
                    edges.append((number, edge["source"], edge["target"] or 0, answer))
            if edges:
                names = ("probes", "sources", "targets", "answers")
                yield (
                    row
                    | dict(zip(names, zip(*edges, strict=True), strict=True))
                    | {"size": row["shape"][0]}
                )

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        states = torch.from_numpy(np.concatenate([states_of(self.stores, own) for own in examples]))
        starts = np.cumsum([0, *(own["size"] for own in examples)])
        ends = np.concatenate(
            [
                np.c_[own["sources"], own["targets"]] + at
                for own, at in zip(examples, starts, strict=False)
            ]
        )
        numbers, answers = (
            np.concatenate([own[key] for own in examples]) for key in ("probes", "answers")
        )
        order = np.argsort(numbers, kind="stable")
        counts = {str(n): int(count) for n, count in enumerate(np.bincount(numbers)) if count}
        inputs = {"states": states, "ends": torch.from_numpy(ends[order])}
        return Batch(inputs, torch.tensor(answers[order], dtype=torch.float32), counts)

    def outputs(self, network: Network, batch: Batch) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Each probe's number, its outputs and its answers."""
        sizes, probes = [*batch.counts.values()], network.config.probes
        ends = zip(map(int, batch.counts), batch.inputs["ends"].split(sizes), strict=True)
        places = {number: own[:, : probes[number]["ends"]] for number, own in ends}
        found = network(batch.inputs["states"].to(network.dtype), places)
        return zip(places, found, batch.targets.split(sizes), strict=True)

    def loss(self, network: Network, batch: Batch) -> Losses:
        return {
            str(number): functional.cross_entropy(
                found, wanted.long(), ignore_index=UNSEEN, reduction="sum"
            )
            if "labels" in network.config.probes[number]
            else functional.smooth_l1_loss(found[:, 0], wanted, reduction="sum")
            for number, found, wanted in self.outputs(network, batch)
        }
