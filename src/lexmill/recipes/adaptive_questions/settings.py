"""The settings of `adaptive-questions`."""

from dataclasses import dataclass, replace

from lexmill.inference.decoding import Decoding
from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Amount, Count, Names, Positive, override
from lexmill.runtime.variants import Compared
from lexmill.tasks.sizes import Sizes
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """Logs of responses, or SLAM's files with their keys."""
    dev: Names = ()
    test: Names = ()
    """Each of these two is by default a share of the learners."""
    questions: Names = ()
    """In place of logs: questions for simulated learners. By default, the bundled sample."""
    learners: Positive = 400
    responses: Positive = 80
    """These two are of the simulation."""


@dataclass(frozen=True)
class Writing:
    run: bool = True
    """A log without the questions' texts has no generator."""
    states: Positive = 10_000
    questions: Positive = 5
    """For each state of a learner that the generator learns from."""
    warm: bool = False
    """Whether it starts from LM-KT, and not from LM-KT's start."""
    learners: Positive = 15
    samples: Positive = 30
    """For each of those learners and each target, in the checks."""
    decode: Decoding = Decoding(max_tokens=20, temperature=1.0, top_p=0.99, repetition_penalty=1.0)
    judge: str = "openai-community/gpt2"
    """Of fluency. Empty for none."""


_TRAINING = Training(
    epochs=1000, max_steps=13_000, batch_size=2, eval_steps=1000, checkpoint_steps=1000
)


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "openai-community/gpt2"
    """Empty for a new one of whole words, with the sizes of `network`."""
    network: Sizes = Sizes(width=96, inner=192, heads=4, layers=2, dropout=0)
    recall: Count = 0
    answer_weight: Amount = 0.0
    """Of a further loss on the answers alone."""
    generate: Writing = Writing()
    dkt_units: Count = 100
    """0 for no DKT."""
    max_length: Window = 1024
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    train: Training = _TRAINING
    generator: Training = replace(_TRAINING, max_steps=25_000)
    dkt: Training = Training(
        epochs=20, batch_size=8, learning_rate=1e-2, patience=3, precision="fp32"
    )


_BRIEF = {"max_steps": 0, "eval_steps": 0, "keep": "best", "micro_tokens": 4096}
_SMALL = override(
    Settings(),
    {
        "model": "",
        "recall": 4,
        "answer_weight": 3,
        "max_length": 128,
        "generate": {
            "states": 3000,
            "questions": 12,
            "warm": True,
            "judge": "distilbert/distilgpt2",
        },
        "train": _BRIEF | {"epochs": 2, "batch_size": 16, "learning_rate": 3e-3},
        "generator": _BRIEF | {"epochs": 3, "batch_size": 8, "learning_rate": 3e-3},
    },
)
_TINY = {
    "network": {"width": 32, "inner": 64, "layers": 1},
    "data": {"learners": 24, "responses": 20},
    "generate": {"states": 40, "learners": 2, "samples": 3, "judge": ""},
    "max_length": 64,
    "dkt.epochs": 2,
}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
