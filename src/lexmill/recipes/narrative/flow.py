"""Narrative flow: how much likelier a sentence is after those before it, than after the summary."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from lexmill.inference.predictor import Predictor
from lexmill.recipes.narrative.measures import MEASURED
from lexmill.runtime import shards, tables
from lexmill.runtime.settings import Precision
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array
from lexmill.tasks.likelihood import Asked, Likelihood
from lexmill.tasks.pieces import tokenise

_SCHEMA = pa.schema([*MEASURED, ("curve", pa.list_(pa.float64()))])


@dataclass(frozen=True)
class Histories(Likelihood):
    """A row's `texts` are its `sentences`, once for each length of history."""

    lengths: tuple[int, ...] = (0,)

    def asked(self, row: Row) -> Iterator[Asked]:
        """A sentence has the same tokens in every context. The oldest history is cut first."""
        summary, *sentences = tokenise(self, [row["summary"], *(f" {s}" for s in row["sentences"])])
        start = [*self.mark, *summary[: self.limit // 4]] or tokenise(self, ["."])[0]
        for at, own in enumerate(sentences):
            own = own[: self.limit // 2]
            room = self.limit - len(start) - len(own)
            for number, length in enumerate(self.lengths):
                before = sentences[max(at - min(length, room), 0) : at]
                context = [*start, *[token for one in before for token in one][-room:]]
                yield number * len(sentences) + at, context + own, len(context)


@step(version=1)
def measure_flow(here: Step, task: Histories, precision: Precision, stories: Step) -> Facts:
    """The first length is 0, and the last is that of the measure."""
    flows = partial(_flows, Predictor(task, precision), len(task.lengths))
    return shards.map_table(here, _SCHEMA, stories, flows, uses_model=True)


def _flows(predict: Predictor, count: int, stories: Iterator[Row]) -> Iterator[Row]:
    for chunk in tables.batched(stories, 16):
        asked = [story | {"texts": story["sentences"] * count} for story in chunk]
        for scores in predict(asked):
            gains = _gains(scores, count)
            own = {"story": {"flow": gains[-1].mean()}, "curve": gains.mean(1).tolist()}
            yield own | {"sentences": [{"flow": gain} for gain in gains[-1].tolist()]}


def _gains(scores: Array, count: int) -> Array:
    each = (scores[:, 0] / np.maximum(scores[:, 1], 1)).reshape(count, -1)
    gains: Array = each - each[0]
    return gains
