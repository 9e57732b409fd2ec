"""Masked entity prediction: among all entities in pretraining, among candidates in fine-tuning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch

from lexmill.recipes.global_ed.network import MASK, SPECIAL, UNKNOWN, EntityBert, positions_of
from lexmill.recipes.global_ed.settings import Shape
from lexmill.recipes.global_ed.vocabulary import Known, read_known
from lexmill.recipes.global_ed.windows import windows_of
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import IDS, MISTAKES, Batch, Losses, Network, TrainableTask
from lexmill.tasks.batching import pad, size_of
from lexmill.tasks.classify import label_losses
from lexmill.tasks.packing import Packing


@dataclass(frozen=True)
class MaskedEntities(TrainableTask):
    """Examples number their entities by the rows of the table `entities`."""

    entities: Step | None = None
    """Not needed to load a trained model."""
    shape: Shape = Shape()
    masked: float = 0.3
    among_candidates: bool = False

    schema = pa.schema(
        {"input_ids": IDS, "size": pa.int32(), "gold": IDS}
        | {"spans": pa.list_(IDS), "candidates": pa.list_(IDS)}
    )

    @property
    def known(self) -> Known:
        assert self.entities
        return read_known(self.entities)

    def check(self) -> None:
        if (kind := self.model.config().get("model_type")) != "bert":
            raise UserError(f"{self.model.location} is a {kind}, and global-ed needs a BERT.")
        super().check()

    def build(self, dtype: torch.dtype) -> Network:
        sizes = (self.known.learnt, self.known.described.shape[1]) if self.entities else (0, 0)
        return EntityBert.load(self, dtype, self.shape, *sizes)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for index, row in enumerate(rows):
            usable = [(one, found) for one in row["mentions"] if (found := self._numbers(one))]
            for window in windows_of(self, row["text"], [one for one, _ in usable], "simple"):
                own = [usable[member][1] for member in window.members]
                yield {
                    "row": index,
                    "input_ids": window.input_ids,
                    "size": len(window.input_ids) + len(own),
                    "spans": window.spans,
                    "gold": [numbers[0] for numbers in own],
                    "candidates": own,
                }

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        hidden = torch.from_numpy(np.concatenate([self._draw(example) for example in examples]))
        gold = torch.tensor([number for example in examples for number in example["gold"]])
        slots = [
            (owner, slot)
            for owner, example in enumerate(examples)
            for slot in range(len(example["input_ids"]), size_of(example))
        ]
        lengths = list(map(size_of, examples))
        inputs = {
            "input_ids": pad([example["input_ids"] for example in examples], 0),
            "words": torch.tensor([len(example["input_ids"]) for example in examples]),
            "lengths": torch.tensor(lengths),
            **dict(zip(("owners", "slots"), torch.tensor(slots).T, strict=True)),
            "positions": positions_of([span for example in examples for span in example["spans"]]),
            "shown": gold.masked_fill(hidden, MASK),
            "hidden": hidden,
            **({"packing": Packing.of(lengths)} if network.packs else {}),
        }
        targets = gold[hidden] - len(SPECIAL)
        if self.among_candidates:  # the right one is first, which the model cannot see
            lists = pad([own for example in examples for own in example["candidates"]], 0)
            inputs["candidates"], targets = lists[hidden], torch.zeros_like(targets)
        return Batch(inputs, targets, dict.fromkeys(["loss", MISTAKES], len(targets)))

    def loss(self, network: Network, batch: Batch) -> Losses:
        inputs = batch.inputs
        states = network(inputs, self._embed(network, inputs["shown"])[0])
        meant = network.head(states[inputs["hidden"]])
        if not self.among_candidates:
            everyone = torch.arange(len(SPECIAL), self.known.learnt, device=meant.device)
            vectors, bias = self._embed(network, everyone)
            return label_losses((meant @ vectors.T + bias).float(), batch.targets)
        vectors, bias = self._embed(network, inputs["candidates"])
        logits = ((meant[:, None] * vectors).sum(2) + bias).float()
        return label_losses(
            logits.masked_fill(inputs["candidates"] == 0, -torch.inf), batch.targets
        )

    def _embed(self, network: Network, numbers: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        known = self.known
        described = torch.from_numpy(known.described)[numbers.cpu()].to(numbers.device)
        found: tuple[torch.Tensor, torch.Tensor] = network.entities(
            numbers.masked_fill(numbers >= known.learnt, UNKNOWN), described
        )
        return found

    def _numbers(self, mention: Row) -> list[int]:
        """Of the right entity, and then of its rivals; none if it cannot be learnt from."""
        known = self.known
        if not self.among_candidates:
            return [
                n for id in mention["gold"] if 0 < (n := known.numbers.get(id, 0)) < known.learnt
            ][:1]
        listed = [id for id in mention["candidates"] if id in known.numbers]
        right = [id for id in listed if id in mention["gold"]][:1]
        rivals = [id for id in listed if id not in mention["gold"]]
        return [known.numbers[id] for id in right + rivals] if right else []

    def _draw(self, example: Row) -> np.ndarray:
        """Which of a window's entities are masked: at least one."""
        count = len(example["gold"])
        order = np.random.default_rng(example["seed"]).permutation(count)
        return order < max(round(self.masked * count), 1)
