"""The original's side experiments: objectives on other data that train the same encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from lexmill.recipes.stance.network import ARC_SIZE
from lexmill.runtime.tables import Row
from lexmill.tasks import pieces
from lexmill.tasks.base import IGNORED, Batch, Network, Task
from lexmill.tasks.batching import model_inputs, pad
from lexmill.tasks.embed import SHARPNESS, Embed
from lexmill.tasks.masked import MaskedLM
from lexmill.tasks.tag import Tag

RIVALS = 16
"""SimCSE compares so many rows with each other."""


class SideObjective(Protocol):
    """A batch's one count is named after the objective."""

    def encode(self, task: Task, rows: Sequence[Row]) -> Iterator[Row]:
        """By default, the start of each text."""
        found = _starts(task, [row["text"] for row in rows])
        return ({"row": index, "input_ids": ids} for index, ids in enumerate(found))

    def collate(self, task: Task, network: Network, examples: Sequence[Row]) -> Batch: ...

    def loss(self, task: Task, network: Network, batch: Batch) -> Tensor: ...


class SimCSE(SideObjective):
    """Gao et al. 2021. A text without a pair is its own, under other dropout."""

    def encode(self, task: Task, rows: Sequence[Row]) -> Iterator[Row]:
        """An example is a run of rows, and its `others` start with their pairs."""
        for first in range(0, len(rows), RIVALS):
            own = rows[first : first + RIVALS]
            texts = _starts(task, [row["text"] for row in own])
            others = _starts(task, [row["pair"] or row["text"] for row in own])
            others += _starts(task, [row["negative"] for row in own if row["negative"]])
            size = sum(map(len, texts + others))
            yield {"row": first, "texts": texts, "others": others, "size": size}

    def collate(self, task: Task, network: Network, examples: Sequence[Row]) -> Batch:
        """The targets are 2 for a text's pair and 1 for a rival. An equal text is no rival."""
        blocks = []
        for texts, others in ((one["texts"], one["others"]) for one in examples):
            rivals = [
                [ids not in own for ids in others] for own in zip(texts, others, strict=False)
            ]
            blocks.append(torch.tensor(rivals) + 2 * torch.eye(len(texts), len(others)))
        every = [
            {"input_ids": ids} for key in ("texts", "others") for e in examples for ids in e[key]
        ]
        roles = torch.block_diag(*blocks)
        return Batch(model_inputs(network, every), roles, {"simcse": len(roles)})

    def loss(self, task: Task, network: Network, batch: Batch) -> Tensor:
        vectors, roles = functional.normalize(_means(task, network, batch)), batch.targets
        logits = SHARPNESS * vectors[: len(roles)] @ vectors[len(roles) :].T
        logits = logits.float().masked_fill(roles == 0, float("-inf"))
        return functional.cross_entropy(logits, roles.argmax(1), reduction="sum")


class Mlm(SideObjective):
    def collate(self, task: Task, network: Network, examples: Sequence[Row]) -> Batch:
        batch = MaskedLM(task.model).collate(network, examples)
        return replace(batch, counts={"mlm": batch.counts["loss"]})

    def loss(self, task: Task, network: Network, batch: Batch) -> Tensor:
        return MaskedLM(task.model).loss(network.encoder, batch)["loss"]


class Parse(SideObjective):
    """Each word's first token points at its head's. The root's points at the sentence's first."""

    def encode(self, task: Task, rows: Sequence[Row]) -> Iterator[Row]:
        for example in Tag(task.model, task.max_length).encode(rows):
            heads, words = rows[example["row"]]["heads"], example["starts"]
            places = {word + 1: at for at, word in enumerate(words)} | {0: 0}
            targets = [places.get(heads[word], IGNORED) if word >= 0 else IGNORED for word in words]
            yield example | {"targets": targets}

    def collate(self, task: Task, network: Network, examples: Sequence[Row]) -> Batch:
        targets = pad([example["targets"] for example in examples], IGNORED)
        return Batch(model_inputs(network, examples), targets, {"parse": int((targets >= 0).sum())})

    def loss(self, task: Task, network: Network, batch: Batch) -> Tensor:
        words, heads = network.heads["parse"](network.states(batch.inputs)).float().chunk(2, dim=2)
        padding = batch.inputs["attention_mask"][:, None] == 0
        logits = (words @ heads.mT / ARC_SIZE**0.5).masked_fill(padding, float("-inf"))
        return functional.cross_entropy(logits.mT, batch.targets, reduction="sum")


class Language(SideObjective):
    """The head learns a text's language, and the encoder gets its gradient reversed."""

    def collate(self, task: Task, network: Network, examples: Sequence[Row]) -> Batch:
        targets = torch.tensor([example["group"] for example in examples])
        return Batch(model_inputs(network, examples), targets, {"language": len(examples)})

    def loss(self, task: Task, network: Network, batch: Batch) -> Tensor:
        means = _means(task, network, batch).to(network.encoder.dtype)
        logits = network.heads["language"](2 * means.detach() - means).float()
        return functional.cross_entropy(logits, batch.targets, reduction="sum")


OBJECTIVES: dict[str, SideObjective] = {
    "simcse": SimCSE(),
    "mlm": Mlm(),
    "parse": Parse(),
    "language": Language(),
}


def _starts(task: Task, texts: Sequence[str]) -> list[pieces.Ids]:
    before, after = pieces.frame(task.model)
    room = task.limit - len(before) - len(after)
    found = pieces.tokenise(task, [text[: pieces.TOKEN_CHARS * room] for text in texts])
    return [before + ids[:room] + after for ids in found]


def _means(task: Task, network: Network, batch: Batch) -> Tensor:
    return Embed(task.model).pool(network.states(batch.inputs), batch.inputs["attention_mask"])
