"""Labels from a coarse copy of a model, and from the model itself where the call is close."""

import warnings
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from lexmill.inference.predictor import Predictor
from lexmill.runtime.tables import Row
from lexmill.tasks import hardware
from lexmill.tasks.base import Array, Network, PredictingTask
from lexmill.tasks.packing import layer_stacks

SAMPLE_ROWS = 32
# A lead of this many times the copy's mean error on the sample is taken as safe.
SAFE_ERRORS = 2.0


class FastPredictor:
    """For tasks whose output is logits, with the labels on the last axis."""

    def __init__(self, task: PredictingTask) -> None:
        self._exact, self._coarse = Predictor(task), _Coarse(task)
        self._safe_lead: float | None = None

    def __call__(self, rows: Sequence[Row]) -> list[Array]:
        if self._safe_lead is None:
            if len(rows) < 4 * SAMPLE_ROWS:  # too few to repay the sample
                return self._exact(rows)
            self._safe_lead = SAFE_ERRORS * self._mean_error(rows[:: len(rows) // SAMPLE_ROWS])
        outputs = self._coarse(rows)
        close = [index for index, logits in enumerate(outputs) if _lead(logits) < self._safe_lead]
        for index, logits in zip(close, self._exact([rows[index] for index in close]), strict=True):
            outputs[index] = logits
        return outputs

    def _mean_error(self, rows: Sequence[Row]) -> float:
        """Of the differences between a row's logits."""
        pairs = zip(self._exact(rows), self._coarse(rows), strict=True)
        return float(np.mean([np.ptp(exact - coarse, axis=-1).max() for exact, coarse in pairs]))


class _Coarse(Predictor):
    """bf16 on a GPU. On a CPU, the layers' matrices and their inputs in 8 bits."""

    @cached_property
    def network(self) -> Network:
        if hardware.device().type == "cuda":
            return Predictor(self.task, "auto").network
        network = Predictor(self.task).network
        with warnings.catch_warnings(action="ignore"):  # its successor is fast only when compiled
            by_channel = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
            for layers in layer_stacks(network.base_model):
                torch.ao.quantization.quantize_dynamic(layers, by_channel, inplace=True)
        return network


def _lead(logits: Array) -> float:
    """Of the best label over the second. For several words, the least."""
    return float(np.diff(np.sort(logits)[..., -2:]).min())
