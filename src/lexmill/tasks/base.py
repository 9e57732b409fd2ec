"""The contract between a model and the one training loop and the one inference path."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa
import torch
import transformers
from numpy.typing import NDArray

from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.tables import Row
from lexmill.tasks import kernels, packing

Array = NDArray[Any]
Network = Any
"""A transformers model."""
Losses = dict[str, torch.Tensor]

# transformers imports DeepSpeed to save a model, and that chatters on standard output.
logging.getLogger("DeepSpeed").addFilter(lambda record: record.levelno >= logging.ERROR)

IDS = pa.list_(pa.int32())
IGNORED = -100
MISTAKES = "mistakes"
"""A term that is counted like the others and not learnt from. It picks the best checkpoint."""


@dataclass(frozen=True)
class Batch:
    """`counts` says how many items each term of the loss sums over."""

    inputs: dict[str, Any]
    targets: torch.Tensor = field(default_factory=lambda: torch.empty(0))
    counts: dict[str, int] = field(default_factory=dict)

    def to(self, device: torch.device) -> "Batch":
        inputs = {name: value.to(device) for name, value in self.inputs.items()}
        return replace(self, inputs=inputs, targets=self.targets.to(device))


class Stepped(Protocol):
    """What a task may ask after an optimiser step. All workers must ask the same."""

    @property
    def examples(self) -> list[Row]:
        """The step's global batch."""

    def held_out(self) -> list[Row]:
        """A batch of the held-out examples, another at each step."""

    def weights(self) -> Iterator[tuple[str, torch.Tensor]]:
        """The trained ones, whole."""

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum over the workers."""

    def gradient(self, examples: list[Row]) -> torch.Tensor:
        """Of the loss without dropout, as one vector. It needs whole weights, so no ZeRO 3."""


@dataclass(frozen=True)
class Task(ABC):
    """How a model is built and fed. A task holds settings alone, so it hashes and travels."""

    model: Model
    max_length: int = 256

    @property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.model)

    @property
    def limit(self) -> int:
        """The most tokens in a window: `max_length`, or fewer if the model takes fewer."""
        own = int(self.tokenizer.model_max_length)
        return min(self.max_length, own, self.model.positions() or own)

    @abstractmethod
    def build(self, dtype: torch.dtype) -> Network: ...

    def encode_prompts(self, prompts: Sequence[str]) -> list[list[int]]:
        """Whole, however long."""
        ids: list[list[int]] = self.tokenizer(list(prompts))["input_ids"]
        return ids

    def sources(self, rows: Sequence[Row]) -> list[Row]:
        """For each row, the example that generation starts from."""
        return [{"input_ids": ids} for ids in self.encode_prompts([row["text"] for row in rows])]

    def refusal(self, row: Row) -> str:
        """Why `encode` cannot take this row, if it cannot."""
        return ""

    @abstractmethod
    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        """Examples with `input_ids`, and the index of their `row`. A long row gives several."""

    @abstractmethod
    def collate(self, network: Network, examples: Sequence[Row]) -> Batch: ...

    def pretrained(self, auto_class: Any, dtype: torch.dtype, **options: Any) -> Network:
        transformers.logging.disable_progress_bar()
        # By default transformers would fetch kernels from the hub, and swap them in at any time.
        options |= {"dtype": dtype, "use_kernels": False}
        network = _load(auto_class.from_pretrained, self.model, **options)
        kernels.speed_up(network)
        network.packs = packing.enable(network)
        return network


@dataclass(frozen=True)
class TrainableTask(Task):
    """An example's optional `route` names the parts of the network that it goes through.

    Examples of different routes never share a pass, and all workers take the routes in step. In
    training each example also has a `seed`, for whatever is random in `collate`.
    """

    schema: ClassVar[pa.Schema]
    """Of the examples that `encode` gives."""
    architectures: ClassVar[str] = ""
    """The name of transformers' table of the model types that can do the task."""
    unadapted: ClassVar[tuple[str, ...]] = ()
    """Parameters whose names hold one of these are trained whole, even beside LoRA."""

    @property
    def together(self) -> int:
        """If above 1, each run of so many examples in a global batch is a pass of its own."""
        return 1

    def check(self) -> None:
        """Refuses a model that does not suit the task, without loading its weights."""
        from transformers.models.auto import modeling_auto

        kind = self.model.config().get("model_type")
        if self.architectures and kind not in getattr(modeling_auto, self.architectures):
            raise UserError(
                f"{self.model.location} is a {kind}, which cannot be trained as "
                f"{type(self).__name__}. Name another model."
            )
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise UserError(f"{self.model.location} has no tokenizer. Save one beside the model.")

    @abstractmethod
    def loss(self, network: Network, batch: Batch) -> Losses:
        """Each term as a sum. The loop divides by the count of the whole global batch."""

    def after_step(self, network: Network, step: Stepped) -> None:
        """Updates what no gradient trains. Keep that in buffers, which checkpoints hold."""

    def finish(self, network: Network) -> None:
        """Makes a trained network ready to be saved."""


@dataclass(frozen=True)
class PredictingTask(Task):
    results: ClassVar[pa.Schema]
    """The columns that `result` fills."""
    pass_factor: ClassVar[int] = 1
    """A pass takes so many times the tokens that suit a transformer."""

    @abstractmethod
    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        """One output for each example."""

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        """A row's output, from those of its examples."""
        sizes = [len(example["input_ids"]) for example in examples]
        return np.asarray(np.average(outputs, axis=0, weights=sizes), dtype=np.float32)

    @abstractmethod
    def result(self, row: Row, output: Array) -> Row:
        """A row's output, as users see it."""


@lru_cache(maxsize=8)
def load_tokenizer(model: Model, **options: Any) -> Any:
    return _load(transformers.AutoTokenizer.from_pretrained, model, **options)


@lru_cache(maxsize=8)
def tokenizer_with(model: Model, *tokens: str, **options: Any) -> Any:
    """A copy that has further special tokens, since other tasks share `load_tokenizer`'s."""
    tokenizer = _load(transformers.AutoTokenizer.from_pretrained, model, **options)
    tokenizer.add_tokens([*tokens], special_tokens=True)
    return tokenizer


def _load(from_pretrained: Callable[..., Any], model: Model, **options: Any) -> Any:
    with model.local() as name:
        try:
            return from_pretrained(name, **options)
        except (OSError, ValueError, TypeError) as error:
            cause = str(error).strip().splitlines()[0]
            raise UserError(f"{model.location} does not load: {cause}") from None
