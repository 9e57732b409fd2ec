"""What `lexmill predict`, `load` and `serve` ask of a trained model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from lexmill.formats import examples
from lexmill.formats.columns import Columns
from lexmill.formats.writing import Writer
from lexmill.inference.cards import Card
from lexmill.inference.settings import LEAST_WINDOW, Prediction
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Plan, Step
from lexmill.runtime.tables import Row

_OPTIONAL = {
    "fast": "a standard model that classifies or tags",
    "labels": "a model that was trained with a prompt, as by stance",
    "tokenised": "a model of sciner or kalm",
    "images": "a model of multimodal-qe that was trained with images",
}


class Applied(ABC):
    """Gives one result for each row, in order. A row that it cannot take gets a `problem`."""

    results: pa.Schema
    has_pair = False
    """Whether an output file repeats each row's second text."""

    def __init__(self, model: Model, card: Card, settings: Prediction, *takes: str) -> None:
        """Loads no weights. `takes` are those of the optional settings that it can follow."""
        if 0 < settings.max_length < LEAST_WINDOW:
            raise UserError(
                f"max_length={settings.max_length} is too short: {LEAST_WINDOW} is the least."
            )
        for key, use in _OPTIONAL.items():
            if key not in takes and getattr(settings, key) != getattr(Prediction(), key):
                raise UserError(f"{key}= is for {use}.")
        self.model, self.card, self.settings = model, card, settings
        self.max_length = settings.max_length or card.max_length

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([*self.results, ("problem", pa.string())])

    def __call__(
        self, items: Sequence[str | Mapping[str, Any]], decoding: Prediction | None = None
    ) -> list[Row]:
        """Takes texts, or rows with `text`, and `pair` for a second text or a question."""
        if isinstance(items, str):
            raise UserError("Give a list of texts, and not one text.")
        given = (dict(item) if isinstance(item, Mapping) else {"text": item} for item in items)
        rows = list(map(self.prepared, given))
        sound = [row for row in rows if not row.get("problem")]
        found = iter(self.results_of(sound, decoding or self.settings) if sound else ())
        blank = dict.fromkeys(self.schema.names)
        return [
            blank | ({"problem": row["problem"]} if row.get("problem") else next(found))
            for row in rows
        ]

    def prepared(self, row: Row) -> Row:
        """With what the model needs, or with its `problem`."""
        return examples.prepared(self.card.task, row, self.card.paired)

    @abstractmethod
    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]: ...

    def plan_rows(self, plan: Plan, files: Sequence[InputFile], columns: Columns) -> Step:
        """Adds the steps that read a user's files."""
        known = (self.card.columns, *self.card.layouts)
        return plan.add("rows", examples.read_rows, self.card.task, files, columns, known)

    def writers(self) -> Mapping[str, Writer]:
        """By extension, for the files that it writes in a form of its own."""
        return {}
