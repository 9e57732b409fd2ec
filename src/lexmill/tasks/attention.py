"""Transformer layers that normalise first, and whose attention may know how two tokens relate."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Heads = tuple[Tensor, Tensor]
"""Keys and values, each of shape (rows, heads, tokens, size)."""


class Attention(nn.Module):
    """With `relations`, each of so many labels has a vector for keys and one for values.

    e_ij = q_i (k_j + rK_ij) / sqrt(d), and z_i = sum_j a_ij (v_j + rV_ij) (Shaw et al. 2018).
    """

    def __init__(self, size: int, heads: int, relations: int = 0) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.out = nn.Linear(size, size), nn.Linear(size, size)
        self.key_value = nn.Linear(size, 2 * size)
        self.relations = nn.Embedding(relations, 2 * (size // heads)) if relations else None

    def asked(self, states: Tensor) -> Tensor:
        return self.query(states).unflatten(2, (self.heads, -1)).transpose(1, 2)  # type: ignore[no-any-return]

    def offered(self, states: Tensor) -> Heads:
        keys, values = (
            self.key_value(states).unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        return keys, values

    def forward(
        self, queries: Tensor, offered: Heads, seen: Tensor | None, labels: Tensor | None = None
    ) -> Tensor:
        """`seen` says which token may attend to which. `labels` are of shape (rows, i, j)."""
        if self.relations is None or labels is None:
            mixed = functional.scaled_dot_product_attention(queries, *offered, seen)
        else:  # by label, so that no vector is made for each pair of tokens
            every = torch.arange(self.relations.num_embeddings, device=labels.device)
            for_keys, for_values = self.relations(every).chunk(2, 1)
            labels = labels[:, None].expand(*queries.shape[:3], -1)
            shares = weights(queries, offered[0], seen, (queries @ for_keys.T).gather(3, labels))
            by_label = shares.new_zeros(*labels.shape[:3], len(every)).scatter_add(
                3, labels, shares
            )
            mixed = shares @ offered[1] + by_label @ for_values
        return self.out(mixed.transpose(1, 2).flatten(2))  # type: ignore[no-any-return]


class Layer(nn.Module):
    def __init__(
        self, size: int, heads: int, inner: int, dropout: float, relations: int = 0
    ) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(size), Attention(size, heads, relations)
        self.feed = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, inner), nn.GELU(), nn.Linear(inner, size)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(
        self,
        states: Tensor,
        seen: Tensor | None,
        labels: Tensor | None = None,
        heads: Callable[[Attention, Tensor], tuple[Tensor, Heads]] | None = None,
    ) -> Tensor:
        """`heads` may give other queries, keys and values than those of the states."""
        own, normed = self.attention, self.norm(states)
        queries, offered = heads(own, normed) if heads else (own.asked(normed), own.offered(normed))
        return self.fed(states + self.dropout(own(queries, offered, seen, labels)))

    def fed(self, states: Tensor) -> Tensor:
        return states + self.dropout(self.feed(states))  # type: ignore[no-any-return]


def weights(
    queries: Tensor, keys: Tensor, seen: Tensor | None, added: Tensor | float = 0
) -> Tensor:
    scores: Tensor = (queries @ keys.mT + added) * queries.shape[3] ** -0.5
    return (scores if seen is None else scores.masked_fill(~seen, float("-inf"))).softmax(3)


def sinusoids(positions: Tensor, size: int) -> Tensor:
    """Sines at the even places and cosines at the odd ones, with wavelengths to 10,000 * 2 pi."""
    angles = positions[..., None] * 1e4 ** -(
        torch.arange(0, size, 2, device=positions.device) / size
    )
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)
