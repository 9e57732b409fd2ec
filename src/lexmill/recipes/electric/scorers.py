"""Any model as a scorer of texts."""

import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from lexmill.inference.cards import Card
from lexmill.inference.own import OwnModel
from lexmill.inference.predictor import Predictor
from lexmill.recipes.electric.task import OnePass
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.settings import Precision
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.likelihood import Likelihood, PseudoLikelihood, Scoring

_SCHEMA = pa.schema({"scores": pa.list_(pa.float64()), "tokens": pa.int64()})


def scoring_task(model: Model, card: Card) -> Scoring:
    objective = card.own["objective"] if card.recipe == "electric" else card.task
    if objective in ("electric", "naive", "electra-tt", "two-tower"):
        return OnePass(model, card.max_length, objective, card.own["noise"])
    if objective in ("masked", "masked_lm"):
        return PseudoLikelihood(model, card.max_length)
    if objective == "causal_lm":
        return Likelihood(model, card.max_length)
    raise UserError(
        f"{model.location} gives no probabilities of tokens, and ELECTRA's logits are no energies. "
        "Name a run of electric, a masked or a left-to-right language model."
    )


def as_scored(text: str, speech: bool) -> str:
    """To a cased model, a recogniser's capitals would be rare tokens."""
    if speech:
        return " ".join(re.findall(r"\w+(?:'\w+)*", text.lower().replace("’", "'")))
    return re.sub(r"\bi\b", "I", text.capitalize()) if text.isupper() else text


@step(version=1)
def score_texts(here: Step, model: Model, card: Card, precision: Precision, rows: Step) -> Facts:
    predict = Predictor(scoring_task(model, card), precision)
    score = partial(_scored, predict, card.own.get("speech", False))
    return shards.map_table(here, _SCHEMA, rows, score, uses_model=True)


def _scored(predict: Predictor, speech: bool, rows: Iterator[Row]) -> Iterator[Row]:
    for chunk in tables.batched(rows, 64):
        for own in predict([{"texts": [as_scored(t, speech) for t in r["texts"]]} for r in chunk]):
            yield {"scores": own[:, 0].tolist(), "tokens": int(own[:, 1].sum())}


class Scorer(OwnModel):
    def task(self) -> Scoring:
        return scoring_task(self.model, self.card)

    def prepared(self, row: Row) -> Row:
        if (row := super().prepared(row)).get("problem"):
            return row
        text = as_scored(row["text"], self.card.own["speech"])
        return row | {"texts": [text], "problem": "" if text else "no word"}
