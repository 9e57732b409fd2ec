"""The settings of `finetune`. The model and the learning rate follow from the task."""

from dataclasses import dataclass
from typing import Any

from lexmill.formats.columns import Kind
from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Share, override
from lexmill.runtime.variants import Compared
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """By default, the task's bundled sample."""
    dev: Names = ()
    """By default, a share of the training rows."""
    test: Names = ()
    held_out: Share = 0.1
    text_column: str = ""
    pair_column: str = ""
    label_column: str = ""


@dataclass(frozen=True)
class Settings(Compared):
    task: Kind = "classify"
    model: str = ""
    max_length: Window = 512
    """The tokens in a window of a long text, if the model takes so many."""
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    train: Training = Training(epochs=3, batch_size=16, keep="best", checkpoint_steps=500)


PRESETS = {
    "tiny": override(Settings(), {"train.epochs": 2, "train.batch_size": 8}),
    "small": Settings(),
    "paper": override(Settings(), {"train.batch_size": 32}),
}
_MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
_DISTILBERT, _BERT_LARGE = "distilbert/distilbert-base-uncased", "google-bert/bert-large-uncased"
# For `tiny`, `small` and `paper`.
_ENCODERS = (_MINI_LM, _DISTILBERT, _BERT_LARGE)
_MODELS = {
    "masked_lm": (_DISTILBERT, _DISTILBERT, _BERT_LARGE),
    "causal_lm": ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M", "Salesforce/ctrl"),
    "seq2seq": ("google-t5/t5-small", "google/flan-t5-small", "google/flan-t5-base"),
    "embed": (_MINI_LM, _MINI_LM, "sentence-transformers/all-mpnet-base-v2"),
}
_RATES = {"seq2seq": 3e-4, "causal_lm": 1e-4, "embed": 2e-5}
_LORA_RATE = 5e-4


def defaults_for(preset: str, chosen: Settings) -> dict[str, Any]:
    rate = _RATES.get(chosen.task, {"tiny": 2e-4, "small": 5e-5, "paper": 2e-5}[preset])
    return {
        "model": _MODELS.get(chosen.task, _ENCODERS)[list(PRESETS).index(preset)],
        "train.learning_rate": _LORA_RATE if chosen.train.lora else rate,
    }
