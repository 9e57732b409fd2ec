"""A trained model by its name or folder, and what its task is."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from lexmill.formats.columns import Columns, Kind
from lexmill.inference.settings import LINKER_CARD, LISTING
from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.settings import added
from lexmill.runtime.steps import read_versioned, write_versioned
from lexmill.tasks.embed import Pooling
from lexmill.tasks.head import Head

CARD = "lexmill.json"
WINDOW_TOKENS = 512

_BY_ARCHITECTURE: dict[str, Kind] = {
    "ForSequenceClassification": "classify",
    "ForTokenClassification": "tag",
    "ForQuestionAnswering": "qa",
    "ForMaskedLM": "masked_lm",
    "ForConditionalGeneration|WithLMHeadModel|MTModel": "seq2seq",
    "ForCausalLM|LMHeadModel": "causal_lm",
}


@dataclass(frozen=True)
class Card:
    """What a model's own files do not say of how to use it."""

    task: Kind
    max_length: int = WINDOW_TOKENS
    columns: Columns = Columns()
    paired: bool | None = None
    """Whether it was trained on pairs of texts, if that is known."""
    abstains: bool = False
    layouts: tuple[Columns, ...] = added(())
    """Other names of its columns, the likeliest first."""
    pooling: Pooling = added("mean")
    prompt: str = added("")
    """If there is one, it classifies as `Cloze` does, into `labels`."""
    labels: tuple[str, ...] = added(())
    label_norm: float = added(0.0)
    prefixes: tuple[str, ...] = added(())
    """If there are any, each text starts with one, or has it as its pair."""
    language: str = added("")
    head: Head = added(Head())
    beams: int = added(1)
    recipe: str = added("")
    """If one is named, it applies the model, and `own` is what it has noted for that."""
    own: dict[str, Any] = added({})

    @classmethod
    def read(cls, folder: str) -> "Card":
        return msgspec.convert(read_versioned(f"{folder}/{CARD}"), cls)

    def write(self, folder: str) -> None:
        write_versioned(f"{folder}/{CARD}", msgspec.to_builtins(self))


def find_trained(name: str, kind: str = "auto") -> tuple[Model, Card]:
    """`name` is a run's folder, a model's folder or a hub id. Any model can be asked to embed."""
    if storage.exists(f"{name}/model/config.json"):
        name = f"{name}/model"
    if storage.exists(f"{name}/{LINKER_CARD}") or storage.exists(f"{name}/{LISTING}"):
        raise UserError(f"{storage.redact(name)} links entities. Use `lexmill link`.")
    model = find_model(name, "MODEL")
    if not model.on_hub and storage.exists(f"{model.location}/{CARD}"):
        card = Card.read(model.location)
    else:
        card = Card(_kind_of(model))
    if kind not in ("auto", card.task, "embed"):
        raise UserError(f"{storage.redact(name)} is trained for {card.task}, and not for {kind}.")
    return model, card if kind in ("auto", card.task) else Card("embed", card.max_length)


def _kind_of(model: Model) -> Kind:
    config = model.config()
    architecture = (config.get("architectures") or [""])[0]
    for pattern, kind in _BY_ARCHITECTURE.items():
        if re.search(pattern, architecture):
            is_number = kind == "classify" and len(config.get("id2label", ())) == 1
            return "regress" if is_number else kind
    return "embed"
