"""The encoder with its six kinds of positions. The decoder is the plain one."""

from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from lexmill.recipes.xlpe.settings import Encoding
from lexmill.tasks.attention import Attention, Heads, sinusoids
from lexmill.tasks.transformer import Encoder, Transformer, TransformerConfig

REACH = 16
"""Relative positions further away count as this far."""


class XlConfig(TransformerConfig):
    model_type = "lexmill-xlpe"
    positions: dict[str, Any] | None = None


class XlEncoder(Encoder):
    def __init__(self, config: Any) -> None:
        how = Encoding(**config.positions)
        super().__init__(config, (2 * REACH + 1) * (how.kind == "relative"))
        self.how, self.heads = how, config.heads
        fuses = how.reorders and how.kind != "headxl"
        # Its weight is U and V side by side.
        self.fuse = nn.Linear(2 * config.width, config.width, bias=False) if fuses else None

    def forward(
        self, vectors: Tensor, seen: Tensor, places: Tensor | None = None, **_: Any
    ) -> Tensor:
        """`places` are those of the tokens once they are reordered."""
        kind, (count, size) = self.how.kind, vectors.shape[1:]
        steps = torch.arange(count, device=vectors.device)
        absolute = sinusoids(steps, size).to(vectors).expand_as(vectors)
        moved = absolute if places is None else sinusoids(places, size).to(vectors)
        if self.fuse:
            moved = self.fuse(torch.cat([absolute, moved], 2)).tanh()
        own = 0 if kind in ("relative", "directional") else moved if kind == "inxl" else absolute
        states, labels = self.dropout(vectors + own), None
        if kind == "relative":
            labels = (steps - steps[:, None]).clamp(-REACH, REACH)[None] + REACH
        elif kind == "directional":  # half of the heads look back, and the others ahead
            ways = torch.arange(self.heads, device=steps.device)[:, None, None] % 2 * 2 - 1
            seen = (seen & ((steps - steps[:, None]) * ways >= 0)) | (steps == steps[:, None])
        heads = None
        if self.how.reorders and kind != "inxl":
            heads = partial(
                _parted, self.how.tau, self.layers[0].norm(self.dropout(vectors + moved))
            )
        for layer in self.layers:
            states = layer(states, seen, labels, heads) if self.how.attention else layer.fed(states)
            heads = None
        return self.norm(states)  # type: ignore[no-any-return]


class XlTransformer(Transformer):
    config_class = XlConfig

    def __init__(self, config: Any) -> None:
        super().__init__(config, XlEncoder(config))


def _parted(tau: int, other: Tensor, attention: Attention, states: Tensor) -> tuple[Tensor, Heads]:
    """The first `tau` heads take their queries, keys and values from `other`."""
    both = ((attention.asked(own), *attention.offered(own)) for own in (other, states))
    queries, keys, values = (
        torch.cat([a[:, :tau], b[:, tau:]], 1) for a, b in zip(*both, strict=True)
    )
    return queries, (keys, values)


transformers.AutoConfig.register(XlConfig.model_type, XlConfig, exist_ok=True)
