"""The models that give an index its vectors: one for mentions and entities, or one for each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from lexmill.inference.predictor import Predictor
from lexmill.retrieval.vectors import Array
from lexmill.runtime import storage
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.retrieve import Encode

MENTION_TOWER = "mention"
"""The folder of the mentions' model inside that of the entities', if they are two."""
CONFIG_KEY = "lexmill_retrieval"
"""Where in its `config.json` a model keeps the settings of `Encode`."""


def find_encoder(name: str) -> Model:
    """`name` is a hub id, a model's folder, or a run of `unseen-kb` or `finetune task=embed`."""
    places = (f"{name}/generator", f"{name}/model")
    return find_model(
        next((p for p in places if storage.exists(f"{p}/config.json")), name), "encoder"
    )


@step(version=1)
def store_encoder(here: Step, model: Model, max_length: int, context: int) -> Facts:
    """An index keeps its own copy, since its vectors are void if the model changes."""
    settings = {"max_length": max_length, "context": context} | model.config().get(CONFIG_KEY, {})
    towers = {"model": model}
    if settings.get("marked"):
        towers[f"model/{MENTION_TOWER}"] = mention_tower(model)
    for folder, tower in towers.items():
        task = Encode(tower, **settings)
        network = task.build(torch.float32)
        setattr(network.config, CONFIG_KEY, settings)
        with storage.writing_folder(here.path(folder)) as local:
            network.save_pretrained(local)
            task.tokenizer.save_pretrained(local)
    return {}


class Encoder:
    """Of a model that `store_encoder` wrote. It loads on first use."""

    def __init__(self, model: Model) -> None:
        self._task = Encode(model, **model.config()[CONFIG_KEY])

    def entities(self, attributes: Sequence[Sequence[Row]]) -> Array:
        return np.stack(self._entities([{"attributes": own} for own in attributes]))

    def mentions(self, mentions: Sequence[Row]) -> Array:
        return np.stack(self._mentions(mentions))

    @cached_property
    def _entities(self) -> Predictor:
        return Predictor(self._task)

    @cached_property
    def _mentions(self) -> Predictor:
        if not self._task.marked:
            return self._entities
        return Predictor(replace(self._task, model=mention_tower(self._task.model)))


def mention_tower(model: Model) -> Model:
    return replace(model, location=f"{model.location}/{MENTION_TOWER}")
