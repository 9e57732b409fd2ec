"""The settings of one training."""

from dataclasses import dataclass
from typing import Literal

from lexmill.runtime.settings import Amount, Count, Positive, Precision, Share, placement


@dataclass(frozen=True)
class Training:
    epochs: Positive = 1
    batch_size: Positive = 32
    """Examples in one optimiser step, over all workers."""
    learning_rate: Amount = 5e-5
    optimizer: Literal["adamw", "adagrad"] = "adamw"
    schedule: Literal["linear", "constant"] = "linear"
    warmup: Share = 0.06
    weight_decay: Amount = 0.01
    clip: Amount = 1.0
    """The largest norm of the gradient; 0 for no limit."""
    max_steps: Count = 0
    """Stops sooner than the epochs would; 0 for no limit."""
    precision: Precision = "auto"
    """Of the arithmetic. Weights and optimiser state stay in fp32."""

    workers: Positive = placement(1)
    zero: Literal[0, 1, 2, 3] = placement(0)
    micro_tokens: Positive = placement(2048)
    """The most tokens that a worker takes through the model at once."""
    checkpoint_steps: Positive = placement(100)

    @property
    def is_distributed(self) -> bool:
        return self.workers > 1 or self.zero > 0

    def rate_at(self, step: int, steps: int) -> float:
        """The learning rate of a step, counted from 0."""
        rising = round(self.warmup * steps)
        if step < rising:
            return self.learning_rate * (step + 1) / rising
        if self.schedule == "constant":
            return self.learning_rate
        return self.learning_rate * (steps - step) / (steps - rising)
