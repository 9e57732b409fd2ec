"""A recipe of one's own: a classifier with the focal loss, for labels that are rare."""

from dataclasses import dataclass

from lexmill.formats.columns import Columns
from lexmill.formats.examples import read_labelled
from lexmill.formats.splitting import plan_sides
from lexmill.report.manifests import loss_curves, training_metrics
from lexmill.running import Recipe, Results, model_parts
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.models import find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.variants import Compared
from lexmill.tasks.classify import Classify, label_losses
from lexmill.training.settings import Training
from lexmill.training.steps import plan_training


@dataclass(frozen=True)
class Settings(Compared):
    data: tuple[str, ...] = ("reviews.csv",)
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    gamma: float = 2.0
    seed: int = 0
    ray: RayUse = "auto"
    train: Training = Training(epochs=3, batch_size=16, learning_rate=1e-4, keep="best")


@dataclass(frozen=True)
class Focal(Classify):
    gamma: float = 0.0

    def loss(self, network, batch):
        logits, targets = self.predict(network, batch), batch.targets.long()
        log_p = logits.log_softmax(1).gather(1, targets[:, None])
        focal = -((1 - log_p.exp()) ** self.gamma * log_p).sum()  # a sum: the loop divides
        return label_losses(logits, targets) | {"loss": focal}


def plan_focal(settings, plan):
    rows = plan.add("read", read_labelled, "classify", find_inputs(settings.data), Columns())
    about, sides = plan_sides(plan, "classify", {"train": rows}, 0.1, settings.seed)

    def plan_model():  # once the labels are known
        task = Focal(
            find_model(settings.model), 256, tuple(about.facts()["labels"]), settings.gamma
        )
        plan_training(plan, "train", task, settings.train, settings.seed, *sides.values())

    def collect():
        training = plan.by_name()["train"]
        blocks = [loss_curves("Loss", {"focal": training})]
        return Results(training_metrics(training), blocks, {"model": model_parts(training)})

    plan.then(plan_model)
    return collect


RECIPE = Recipe("focal", "A classifier with the focal loss", {"small": Settings()}, plan_focal)
