"""What a training has done so far, and what follows from it: its best step, or that it diverged."""

import math
from dataclasses import dataclass, field

from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts

# A loss that stays so many times above its first value for so many steps, or for the last few, has
# diverged.
RISE, RISEN_STEPS, LAST_STEPS = 10, 20, 3


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int
    loss: float
    tokens_per_second: float


def score(point: Facts) -> float:
    """A held-out measurement as one number: the share of mistakes if counted, else the loss."""
    loss: float = point["loss"]
    return float(point["mistakes"] + 1e-7 * loss) if "mistakes" in point else loss


class Paused(Exception):
    """Training has come as far as it was to, and has saved a checkpoint."""

    def __init__(self, held_out: float) -> None:
        super().__init__(held_out)
        self.held_out = held_out


class Diverged(UserError):
    """The learning rate is too high."""


End = UserError | Paused
"""What ends a training early, and would not be changed by a restart."""


@dataclass
class History:
    """A checkpoint's `state.json`."""

    step: int = 0
    tokens: int = 0
    train_seconds: float = 0.0
    curve: list[Facts] = field(default_factory=list)
    dev_curve: list[Facts] = field(default_factory=list)
    loss_scale: float = 0.0
    first_loss: float = 0.0
    bad_steps: int = 0
    """How many of the last steps had a loss that was far too high, or no number."""

    def judge(self, loss: float, norm: float, *, is_last: bool = False) -> bool:
        """Counts a step, and says whether training may go on."""
        is_finite = math.isfinite(loss) and math.isfinite(norm)
        self.step += 1
        self.first_loss = self.first_loss or (loss if is_finite else 0.0)
        is_good = is_finite and loss <= RISE * max(self.first_loss, 1)
        self.bad_steps = 0 if is_good else self.bad_steps + 1
        return is_finite and self.bad_steps < (LAST_STEPS if is_last else RISEN_STEPS)

    @property
    def last_good(self) -> int:
        """The last step after which the weights were seen to give a sound loss."""
        return self.step - self.bad_steps - 1

    @property
    def best_step(self) -> int:
        """The held-out measurement with the fewest mistakes, and then the least loss; else 0."""
        ranked = ((p.get("mistakes", 0), p["loss"], p["step"]) for p in self.dev_curve)
        return int(min(ranked, default=[0])[-1])

    def has_stalled(self, patience: int) -> bool:
        best = self.best_step
        return 0 < patience <= sum(point["step"] > best for point in self.dev_curve)
