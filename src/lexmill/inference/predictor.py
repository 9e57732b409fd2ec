"""The inference path: rows in, one result for each row out, in order."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from lexmill.runtime.errors import UserError
from lexmill.runtime.settings import Precision
from lexmill.runtime.tables import Row
from lexmill.tasks import hardware
from lexmill.tasks.base import Array, Network, PredictingTask, Task
from lexmill.tasks.batching import in_passes
from lexmill.tasks.composite import Headed

PASS_TOKENS = {"cpu": 1024, "cuda": 16384}


class Loaded:
    """A task's network, loaded on first use: until then the object is cheap to send to a worker."""

    def __init__(self, task: Task, precision: Precision) -> None:
        self._task, self._precision = task, precision

    @cached_property
    def network(self) -> Network:
        network, model = self._task.build(hardware.dtype(self._precision)), self._task.model
        if isinstance(network, Headed) and not network.is_in(model):
            raise UserError(f"{model.location} lacks {network.head_file}. Copy the whole folder.")
        hardware.keep_freed_memory(network)
        return network.to(hardware.device()).eval()


class Predictor(Loaded):
    def __init__(self, task: PredictingTask, precision: Precision = "fp32") -> None:
        super().__init__(task, precision)
        self.task = task

    def __call__(self, rows: Sequence[Row]) -> list[Array]:
        if not rows:
            return []
        task, network = self.task, self.network
        examples = list(task.encode(rows))
        tokens = PASS_TOKENS[network.device.type] * task.pass_factor
        with torch.inference_mode():
            for part in in_passes(examples, tokens, packed=network.packs):
                outputs = task.predict(network, task.collate(network, part).to(network.device))
                for example, output in zip(part, outputs.cpu().numpy(), strict=True):
                    example["output"] = output
        by_row: list[list[Row]] = [[] for _ in rows]
        for example in examples:
            by_row[example["row"]].append(example)
        return [
            task.merge(row, own, [example["output"] for example in own])
            for row, own in zip(rows, by_row, strict=True)
        ]

    def matrix(self, texts: Sequence[str], pairs: Sequence[str] | None = None) -> Array:
        """The results for texts as one array. There must be at least one."""
        partners: Sequence[str | None] = pairs or [None] * len(texts)
        return np.stack(
            self([{"text": t, "pair": p} for t, p in zip(texts, partners, strict=True)])
        )
