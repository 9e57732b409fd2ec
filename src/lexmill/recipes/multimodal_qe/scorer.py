"""A trained model of `multimodal-qe` on users' translations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import msgspec
import numpy as np
import pyarrow as pa

from lexmill.formats import wmt
from lexmill.formats.columns import Columns
from lexmill.inference.applied import Applied
from lexmill.inference.cards import Card
from lexmill.inference.predictor import Predictor
from lexmill.inference.settings import Prediction
from lexmill.recipes.multimodal_qe import documents, units
from lexmill.recipes.multimodal_qe.birnn import Estimate
from lexmill.recipes.multimodal_qe.features import FeatureModel
from lexmill.recipes.multimodal_qe.pictures import plan_images
from lexmill.recipes.multimodal_qe.settings import Level, Scale, Shape
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Plan, Step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array


@dataclass(frozen=True)
class Trained:
    """The card's own part."""

    level: Level
    learnt: Level
    scale: Scale
    birnn: Shape | None
    """None for the feature model."""
    image_size: int = 0
    image_model: str = ""

    def card(self, max_length: int) -> Card:
        own = msgspec.to_builtins(self)
        return Card("regress", max_length, paired=True, recipe="multimodal-qe", own=own)


class Scorer(Applied):
    """A document has a line of `text` and of `pair` for each sentence. `mqm` has no floor."""

    results = pa.schema({"score": pa.float64(), "mqm": pa.float64()})
    has_pair = True

    def __init__(self, model: Model, card: Card, settings: Prediction) -> None:
        self._own = own = msgspec.convert(card.own, Trained)
        super().__init__(model, card, settings, "images" * bool(own.image_size))
        self._predict: Callable[[Sequence[Row]], list[Array]] = FeatureModel(model)
        if own.birnn:
            task = Estimate(model, self.max_length, own.birnn, own.image_size)
            self._predict = Predictor(task, settings.precision)

    def prepared(self, row: Row) -> Row:
        if (row := super().prepared(row)).get("problem"):
            return row
        if self._own.level == "sentence":
            row |= {side: " ".join(row[side].split()) for side in ("text", "pair")}
        if row["text"].count("\n") != row["pair"].count("\n"):
            return row | {"problem": "the text and its translation differ in their number of lines"}
        if (size := self._own.image_size) and np.shape(row.get("image", ())) != (size,):
            return row | {"problem": f"no picture, or no vector of {size} numbers"}
        return row

    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        parts = [[*units.cut(row, self._own.learnt)] for row in rows]
        found = iter(np.minimum(self._predict([one for own in parts for one in own]), 1).tolist())
        shares = (documents.shares_of([one["pair"] for one in own]) for own in parts)
        means = (fmean([next(found) for _ in own], own) for own in shares)
        return [{"score": documents.on_scale(mqm, self._own.scale), "mqm": mqm} for mqm in means]

    def plan_rows(self, plan: Plan, files: Sequence[InputFile], columns: Columns) -> Step:
        own, given = self._own, self.settings.images
        if own.image_size and not given:
            raise UserError(
                "The model was trained with pictures. Name those of the input: images=."
            )
        images = [plan_images(plan, given, own.image_model)[0]] if given else []
        if sets := wmt.group_files(files):
            read = plan.add("documents", wmt.read_sets, wmt.unlabelled(sets, files))
        elif columns != Columns():
            read = super().plan_rows(plan, files, columns)
        else:
            read = plan.add("documents", documents.read_documents, files, "", own.scale)
        return plan.add("units", units.make_units, read, own.level, own.scale, images)
