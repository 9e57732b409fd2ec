"""Prediction as a step of a plan."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from lexmill.inference.applied import Applied
from lexmill.inference.cards import Card
from lexmill.inference.settings import Prediction
from lexmill.inference.trained import TrainedModel
from lexmill.runtime import shards, tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

_SHOWN = pa.schema(dict.fromkeys(["id", "text"], pa.string()))


@step(version=1)
def predict_rows(
    here: Step,
    model: Model,
    card: Card,
    settings: Prediction,
    rows: Step,
    kind: type[Applied] = TrainedModel,
) -> Facts:
    """A row for each of `rows`, in order: its id and texts, and the model's result."""
    trained = kind(model, card, settings)
    schema = pa.schema([*_SHOWN, *[("pair", pa.string())] * trained.has_pair, *trained.schema])
    return shards.map_table(here, schema, rows, partial(_predict, trained), uses_model=True)


@step(version=1)
def write_card(here: Step, card: Card) -> Facts:
    card.write(here.path("files"))
    return {}


def _predict(trained: Applied, rows: Iterator[Row]) -> Iterator[Row]:
    for chunk in tables.batched(rows, 2048):
        asked = [
            {"text": row.get("prompt") or row["text"]}
            | {key: row.get(key) for key in ("pair", "words", "language", "image")}
            for row in chunk
        ]
        for row, question, result in zip(chunk, asked, trained(asked), strict=True):
            yield {"id": row["id"], **question, **result}
