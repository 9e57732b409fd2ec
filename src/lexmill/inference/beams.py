"""Beam search. A finished text is judged by its mean log-probability, the end token included."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lexmill.inference.contexts import Context


class Beam(NamedTuple):
    tokens: list[int]
    score: float
    ended: bool = False


def beam_search(
    context: Context, rooms: Sequence[int], width: int, ends: Collection[int], never: Tensor
) -> list[Beam]:
    """A row's search narrows with each text that ends, until `width` have, or it is out of room."""
    live = {row: [Beam([], 0.0)] for row in range(len(rooms))}
    done: list[list[Beam]] = [[] for _ in rooms]
    while live:
        shares = context.logits.float().log_softmax(1).index_fill_(1, never, float("-inf"))
        scores, tokens = (own.tolist() for own in shares.topk(min(width, shares.shape[1])))
        first, parents, added = 0, [], []
        for row, beams in [*live.items()]:
            grown = [
                (beam.score + score, at, token)
                for at, beam in enumerate(beams, first)
                for score, token in zip(scores[at], tokens[at], strict=True)
            ]
            live[row] = []
            grown.sort(key=lambda own: -own[0])
            for score, at, token in grown[: width - len(done[row])]:
                before = beams[at - first].tokens
                if token in ends:
                    done[row].append(Beam(before, score, True))
                elif len(before) + 1 >= rooms[row]:
                    done[row].append(Beam([*before, token], score))
                else:
                    live[row].append(Beam([*before, token], score))
                    parents.append(at)
                    added.append(token)
            first += len(beams)
        if live := {row: beams for row, beams in live.items() if beams}:
            context.advance(parents, torch.tensor(added, device=shares.device))
    return [max(own, key=lambda b: (b.ended, b.score / (len(b.tokens) + b.ended))) for own in done]
