"""Recurrent layers that read both ways, and attention that pools their states."""

import torch
from torch import Tensor, nn


def real_steps(lengths: Tensor, width: int) -> Tensor:
    return torch.arange(width, device=lengths.device) < lengths[:, None]


def picked(states: Tensor, places: Tensor) -> Tensor:
    """From (rows, steps, size), the steps that `places` lists for each row."""
    return states[torch.arange(len(states), device=states.device)[:, None], places]


def backwards(states: Tensor, lengths: Tensor) -> Tensor:
    """Each row's real steps in reverse. Padding stays last, so it changes no real state."""
    steps = torch.arange(states.shape[1], device=states.device)
    return picked(states, (lengths[:, None] - 1 - steps) % len(steps))


class TwoWay(nn.Module):
    """On a CPU, torch's own needs packed rows, for which it has no fast kernel."""

    def __init__(self, kind: type[nn.LSTM | nn.GRU], size: int, units: int, layers: int) -> None:
        super().__init__()
        sizes = [size] + [2 * units] * (layers - 1)
        self.ahead, self.back = (
            nn.ModuleList(kind(own, units, batch_first=True) for own in sizes) for _ in range(2)
        )

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        states = states.to(next(self.parameters()).dtype)
        with torch.autocast(states.device.type, enabled=False):  # a CPU may lack its kernel
            for ahead, back in zip(self.ahead, self.back, strict=True):
                behind = backwards(back(backwards(states, lengths))[0], lengths)
                states = torch.cat([ahead(states)[0], behind], 2)
        return states


class Attention(nn.Module):
    """A weighted mean of each row's real states (Yang et al. 2016)."""

    def __init__(self, size: int, hidden: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(
            nn.Linear(size, hidden), nn.Tanh(), nn.Linear(hidden, 1, bias=False)
        )

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        padding = ~real_steps(lengths, states.shape[1])[..., None]
        weights: Tensor = self.weigh(states).masked_fill(padding, float("-inf")).softmax(1)
        return (weights * states).sum(1)
