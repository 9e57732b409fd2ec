"""A recipe's model whose task says all that there is to say of its results."""

from abc import abstractmethod

from lexmill.inference.applied import Applied
from lexmill.inference.cards import Card
from lexmill.inference.predictor import Predictor
from lexmill.inference.settings import Prediction
from lexmill.runtime.models import Model
from lexmill.runtime.tables import Row
from lexmill.tasks.base import PredictingTask


class OwnModel(Applied):
    def __init__(self, model: Model, card: Card, settings: Prediction) -> None:
        super().__init__(model, card, settings)
        self.predictor = Predictor(self.task(), settings.precision)
        self.results = self.predictor.task.results

    @abstractmethod
    def task(self) -> PredictingTask: ...

    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        return list(map(self.predictor.task.result, rows, self.predictor(rows)))
