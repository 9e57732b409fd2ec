"""`lexmill predict` for `mcq`: a text goes in, and its questions come out, with refined choices."""

import pyarrow as pa

from lexmill.curate import parsing
from lexmill.inference.applied import Applied
from lexmill.inference.cards import Card
from lexmill.inference.predictor import Predictor
from lexmill.inference.settings import Prediction
from lexmill.recipes.mcq import distractors
from lexmill.recipes.mcq.sources import questions_in
from lexmill.runtime.models import Model
from lexmill.runtime.steps import read_versioned
from lexmill.runtime.tables import Row
from lexmill.tasks.classify import Classify

_QUESTION = {"question": pa.string(), "answer": pa.string(), "choices": pa.list_(pa.string())}


class Examiner(Applied):
    """The distractors are answers from the run's text, and from the same row."""

    results = pa.schema({"questions": pa.list_(pa.struct(_QUESTION | {"sentence": pa.string()}))})

    def __init__(self, model: Model, card: Card, settings: Prediction) -> None:
        super().__init__(model, card, settings)
        parsing.require_pipeline(card.own["spacy"], "use another model")
        self._rank = Predictor(Classify(model, self.max_length), settings.precision)
        self._pools = read_versioned(f"{model.location}/{distractors.ANSWERS}")["pools"]

    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        own, found = self.card.own, []
        for outcomes in questions_in(own["spacy"], [row["text"] for row in rows]):
            asked = [one for one in outcomes if isinstance(one, dict)]
            pools = {
                kind: [*self._pools.get(kind, ()), *new]
                for kind, new in distractors.pools_of(asked).items()
            }
            done = distractors.refined(
                self._rank, asked, pools, own["candidates"], own["choices"], decoding.seed
            )
            questions = [
                {"question": q["text"]} | {k: q[k] for k in ("answer", "choices", "sentence")}
                for q in done
                if isinstance(q, dict)
            ]
            found.append({"questions": questions})
        return found
