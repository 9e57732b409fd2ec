"""A linear-chain conditional random field (Lafferty et al. 2001)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lexmill.tasks.base import MISTAKES, Array, Losses

_BARRED = -1e4


class Crf(nn.Module):
    """`moves[a, b]` scores the label b after a. `I-X` may follow only `B-X` and `I-X`."""

    barred: Tensor

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self.moves = nn.Parameter(torch.zeros(len(labels), len(labels)))
        barred = [[b.startswith("I-") and a[2:] != b[2:] for b in labels] for a in labels]
        self.register_buffer("barred", _BARRED * torch.tensor(barred))

    def forward(self, logits: Tensor, targets: Tensor) -> Losses:
        """The summed negative log-likelihood. Negative targets pad the rows.

        On held-out rows it also counts the words that Viterbi's path has wrong.
        """
        logits, moves = logits.float(), (self.moves + self.barred).float()
        real, tags = targets >= 0, targets.clamp(min=0)
        gold = logits.gather(2, tags[..., None])[..., 0][real].sum()
        gold = gold + moves[tags[:, :-1], tags[:, 1:]][real[:, 1:]].sum()
        paths, *later = logits.unbind(1)
        for own, is_real in zip(later, real[:, 1:, None].unbind(1), strict=True):
            paths = torch.where(is_real, (paths[..., None] + moves).logsumexp(1) + own, paths)
        losses = {"loss": paths.logsumexp(1)[real[:, 0]].sum() - gold}
        if not self.training:
            arrays = (own.detach().cpu().numpy() for own in (logits, targets, moves))
            losses[MISTAKES] = logits.new_tensor(_mistakes(*arrays))
        return losses


def best_path(logits: Array, moves: Array) -> list[int]:
    """Viterbi's, from (words, labels)."""
    if not len(logits):
        return []
    scores, came_from = logits[0].astype(np.float64), []
    for own in logits[1:]:
        paths = scores[:, None] + moves
        came_from.append(paths.argmax(0))
        scores = paths.max(0) + own
    path = [int(scores.argmax())]
    for earlier in reversed(came_from):
        path.append(int(earlier[path[-1]]))
    return path[::-1]


def _mistakes(logits: Array, targets: Array, moves: Array) -> int:
    rows = zip(logits, targets, targets >= 0, strict=True)
    return sum(int((tags[real] != best_path(own[real], moves)).sum()) for own, tags, real in rows)
