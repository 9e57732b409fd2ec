"""Resolves the mentions of windows: all at once, from the left, or the surest first.

The answers are those of one whole pass for each mention. Less is computed: a mention with one
candidate takes no pass, a window ends once its targets are resolved, the last layer runs for open
mentions alone, words that do not see entities are read once, and several windows go in step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention as attend

from lexmill.recipes.global_ed.network import EntityBert
from lexmill.recipes.global_ed.settings import Order

Memory = list[list[Tensor]]
"""For each layer, the keys and values of tokens that were read before."""


@dataclass
class Problem:
    """A window of n mentions with up to k candidates each."""

    words: Tensor  # (tokens, size), embedded
    places: Tensor  # (n, size)
    tokens: Tensor  # (n, size): [MASK] until a mention is resolved
    vectors: Tensor  # (n, k, size)
    offsets: Tensor  # (n, k): added to the scores, and -inf for padding
    targets: set[int]
    weight: float = 1.0
    """Of the model's part of a score."""
    answers: dict[int, tuple[int, Tensor]] = field(default_factory=dict)
    """In the order of decision: a mention's candidate, and the scores of all of them."""
    memory: Memory = field(default_factory=list)

    @property
    def open(self) -> list[int]:
        return [mention for mention in range(len(self.tokens)) if mention not in self.answers]

    def scores(self, network: EntityBert, states: Tensor, mentions: list[int]) -> Tensor:
        products = (network.head(states)[:, None] * self.vectors[mentions]).sum(2)
        scores: Tensor = self.weight * products.float() + self.offsets[mentions]
        return scores

    def resolve(self, network: EntityBert, mention: int, scores: Tensor) -> None:
        best = int(scores.argmax())
        self.answers[mention] = best, scores
        self.tokens[mention] = network.entity_tokens(
            self.vectors[mention, best], self.places[mention]
        )


def decode(network: EntityBert, problems: Sequence[Problem], order: Order) -> None:
    """Fills the answers of each problem's targets."""
    is_blind = not network.shape.words_see_entities
    while True:
        for problem in problems if order != "local" else ():
            _resolve_certain(network, problem, order)
        if not (problems := [p for p in problems if not p.targets <= p.answers.keys()]):
            return
        if is_blind and not problems[0].memory:
            _, seen = _read(network, [p.words for p in problems], [[] for _ in problems], None)
            for problem, memory in zip(problems, seen, strict=True):
                problem.memory = memory
        asked = [p.open[:1] if order == "natural" else p.open for p in problems]
        inputs = [p.tokens if is_blind else torch.cat([p.tokens, p.words]) for p in problems]
        last, _ = _read(network, inputs, [p.memory for p in problems], asked)
        for problem, mentions, states in zip(problems, asked, last, strict=True):
            scores = problem.scores(network, states, mentions)
            for place in range(len(mentions)) if order == "local" else [surest(scores)]:
                problem.resolve(network, mentions[place], scores[place])


def surest(scores: Tensor) -> int:
    """The row whose best candidate is likeliest. In fp32, many would tie at a probability of 1."""
    return int(scores.double().log_softmax(1).amax(1).argmax())


def _resolve_certain(network: EntityBert, problem: Problem, order: Order) -> None:
    is_certain = (problem.offsets.isfinite().sum(1) == 1).tolist()
    for mention in problem.open:
        if is_certain[mention]:
            problem.resolve(network, mention, problem.offsets[mention])
        elif order == "natural":
            return


def _read(
    network: EntityBert, inputs: list[Tensor], memories: list[Memory], asked: list[list[int]] | None
) -> tuple[Sequence[Tensor], list[Memory]]:
    """The last states of the tokens that are asked for, and the keys and values of all."""
    sizes, states = [len(own) for own in inputs], torch.cat(inputs)
    layers, heads = network.bert.encoder.layer, network.config.num_attention_heads
    seen: list[Memory] = [[] for _ in inputs]

    def by_head(linear: Any) -> Any:
        return linear(states).unflatten(1, (heads, -1)).transpose(0, 1)[None].split(sizes, 2)

    for depth, layer in enumerate(layers):
        attention = layer.attention.self
        keys, values = by_head(attention.key), by_head(attention.value)
        for own, memory, *new in zip(seen, memories, keys, values, strict=True):
            own.append(
                [torch.cat([memory[depth][n], new[n]], 2) for n in (0, 1)] if memory else new
            )
        if depth == len(layers) - 1:
            if asked is None:
                return [], seen
            parts = [own[rows] for own, rows in zip(states.split(sizes), asked, strict=True)]
            sizes, states = list(map(len, parts)), torch.cat(parts)
        mixed = [
            attend(query, own[depth][0], own[depth][1])[0].transpose(0, 1)
            for query, own in zip(by_head(attention.query), seen, strict=True)
        ]
        states = layer.feed_forward_chunk(
            layer.attention.output(torch.cat(mixed).flatten(1), states)
        )
    return states.split(sizes), seen
