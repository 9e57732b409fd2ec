"""The settings of one training."""

import math
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal

from lexmill.runtime.errors import UserError
from lexmill.runtime.settings import Amount, Count, Positive, Precision, Share, added, placement


@dataclass(frozen=True)
class Training:
    epochs: Positive = 1
    batch_size: Positive = 32
    """Examples in one optimiser step, over all workers."""
    learning_rate: Amount = 5e-5
    optimizer: Literal["adamw", "adagrad", "adadelta"] = "adamw"
    schedule: Literal["linear", "constant", "root"] = "linear"
    """After the warm-up. `root` falls with the inverse square root of the step."""
    warmup: Share = 0.06
    weight_decay: Amount = 0.01
    clip: Amount = 1.0
    """The largest norm of the gradient; 0 for no limit."""
    max_steps: Count = 0
    """Stops sooner than the epochs would; 0 for no limit."""
    precision: Precision = "auto"
    """Of the arithmetic."""
    weights: Literal["fp32", "bf16"] = added("fp32")
    """Of weights, gradients and optimiser state. bf16 halves them, and rounds small updates off."""
    lora: Count = added(0)
    """The rank of the adapters that are trained in place of the layers; 0 for none."""
    rates: dict[str, Amount] = added({})
    """Factors of the learning rate, for the parameters whose names hold a key."""
    layer_decay: Share = added(1.0)
    """Each layer's learning rate is this share of the one above it; the head has the whole."""
    freeze: tuple[str, ...] = added(())
    """Parameters whose names hold one of these are not trained."""
    freeze_epochs: Count = added(0)
    """If above 0, `freeze` holds for a first stage of so many epochs, and `epochs` follow it."""
    freeze_rate: Amount = added(0.0)
    """The learning rate of that stage, if it has its own."""
    warmup_steps: Count = added(0)
    """If above 0, it replaces the share `warmup`."""
    epsilon: Amount = added(1e-8)
    """AdamW's."""
    eval_steps: Count = added(0)
    """How often to measure the held-out loss; 0 for once an epoch."""
    keep: Literal["last", "best"] = added("last")
    patience: Count = added(0)
    """Stops after so many measurements without a new best, and keeps the best; 0 for never."""
    snapshot_steps: Count = added(0)
    """How often to export the model as it stands; 0 for only at the end."""

    workers: Positive = placement(1)
    zero: Literal[0, 1, 2, 3] = placement(0)
    offload: bool = placement(False)
    """Whether the optimiser, and with ZeRO 3 the weights, live in the machine's memory."""
    deepspeed: dict[str, str] = placement({})
    """Dotted keys of DeepSpeed's configuration, which replace the derived ones."""
    micro_tokens: Positive = placement(2048)
    """The most tokens that a worker takes through the model at once."""
    recompute: bool = placement(False)
    """Activation checkpointing: a third more arithmetic, and only one layer's activations."""
    compile: bool = placement(False)
    checkpoint_steps: Positive = placement(100)
    checkpoints: Positive = placement(1)
    """How many to keep, beside the best."""

    @property
    def is_distributed(self) -> bool:
        return self.workers > 1 or self.zero > 0 or self.offload or bool(self.deepspeed)

    @property
    def stage(self) -> int:
        """ZeRO's. DeepSpeed can neither offload nor hold its state in bf16 without one."""
        needs_one = self.offload or (self.weights == "bf16" and self.is_distributed)
        return self.zero or 2 * needs_one

    @property
    def keeps_best(self) -> bool:
        return self.keep == "best" or self.patience > 0

    def check(self) -> None:
        if self.weights == "bf16" and (self.offload or self.precision == "fp16"):
            raise UserError("train.weights=bf16 goes with neither train.offload nor fp16.")
        if self.compile and self.zero == 3:
            raise UserError("train.compile cannot trace ZeRO 3's hooks. Take train.zero=2.")
        if self.freeze_epochs and not self.freeze:
            raise UserError("train.freeze_epochs needs train.freeze, the parameters to hold still.")

    def steps(self, examples: int) -> int:
        steps = self.epochs * math.ceil(examples / self.batch_size)
        return min(steps, self.max_steps or steps)

    def rate_at(self, step: int, steps: int) -> float:
        """The learning rate of a step, counted from 0."""
        rising = self.warmup_steps or round(self.warmup * steps)
        if step < rising:
            return self.learning_rate * (step + 1) / rising
        if self.schedule == "constant":
            return self.learning_rate
        if self.schedule == "root":
            return self.learning_rate * math.sqrt(max(rising, 1) / (step + 1))
        return self.learning_rate * (steps - step) / (steps - rising)


def trainings_in(settings: Any) -> dict[str, Training]:
    """Those of a recipe's settings, by their dotted keys."""
    found = {}
    for field in fields(settings):
        if isinstance(value := getattr(settings, field.name), Training):
            found[field.name] = value
        elif is_dataclass(value):
            found |= {f"{field.name}.{key}": own for key, own in trainings_in(value).items()}
    return found
