"""Logits and cross-entropy over a vocabulary, at those positions alone that have a target.

The output layer is half of a small model's work, and its logits are most of its memory. So the
loss takes the tokens in chunks, and works out each chunk's gradient at once, in place.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lexmill.tasks.base import IGNORED, Batch, Losses, Network
from lexmill.tasks.batching import pad

CHUNK_LOGITS = {"cpu": 1 << 25, "cuda": 1 << 29}
SLAB_WORDS = 2048


def token_batch(inputs: dict[str, Any], targets: Sequence[Sequence[int]]) -> Batch:
    """Its `targets` are two rows: places in the flattened batch, and the tokens wanted there."""
    flat = pad(targets, IGNORED).flatten()
    places = (flat != IGNORED).nonzero()[:, 0]
    return Batch(inputs, torch.stack([places, flat[places]]), {"loss": len(places)})


@torch.no_grad()
def has_plain_head(network: Network) -> bool:
    """Whether the logits are a linear layer's output as it stands. Some models scale or cap it."""
    head, seen = network.get_output_embeddings(), []
    ids = torch.tensor([[5]])
    inputs = {"decoder_input_ids": ids} if network.config.is_encoder_decoder else {}
    with head.register_forward_hook(lambda *call: seen.append(call[2].clone())):
        logits = network(input_ids=ids, **inputs).logits
    return type(head) is torch.nn.Linear and len(seen) == 1 and torch.equal(seen[0], logits)


def token_logits(network: Network, batch: Batch) -> Tensor:
    """Of shape (targets, vocabulary)."""
    head = network.get_output_embeddings()
    whole = head.forward
    with _forward(head, lambda states: whole(states.flatten(0, 1)[batch.targets[0]][None])):
        logits: Tensor = network(**batch.inputs, use_cache=False).logits[0]
    return logits.float()


def token_loss(network: Network, batch: Batch) -> Losses:
    head, (places, tokens, *_) = network.get_output_embeddings(), batch.targets
    device = tokens.device.type
    is_mixed = torch.is_autocast_enabled(device)
    dtype = torch.get_autocast_dtype(device) if is_mixed else head.weight.dtype
    # The chunks' gradients come before the loss is scaled, and fp16 has too little range for that.
    if not network.has_plain_head or dtype == torch.float16:
        logits = token_logits(network, batch)
        return {"loss": functional.cross_entropy(logits, tokens, reduction="sum")}

    def loss(states: Tensor) -> Any:
        wanted = states.flatten(0, 1)[places].to(dtype)
        softmax = _compiled_softmax() if getattr(network, "is_compiled", False) else _softmax
        arguments = (head.weight, head.bias, tokens, softmax, torch.is_grad_enabled())
        with torch.autocast(device, enabled=False):
            return _ChunkedLoss.apply(wanted, *arguments).view(1, 1, 1)

    # As the head's own output, since ZeRO-3 has a layer's weights only while that layer runs.
    with _forward(head, loss):
        return {"loss": network(**batch.inputs, use_cache=False).logits[0, 0, 0]}


def loss_and_states(network: Network, batch: Batch) -> tuple[Tensor, Tensor]:
    """`token_loss`, and from the same pass the last layer's states."""
    seen: list[Tensor] = []
    with network.base_model.register_forward_hook(lambda *call: seen.append(call[2][0])):
        loss = token_loss(network, batch)["loss"]
    return loss, seen[0]


@contextmanager
def _forward(module: Any, replacement: Callable[[Tensor], Any]) -> Iterator[None]:
    module.forward = replacement
    try:
        yield
    finally:
        del module.forward


def _softmax(logits: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The summed loss, and its gradient by the logits."""
    log_shares = logits.log_softmax(1, dtype=torch.float32)
    wanted = log_shares.gather(1, tokens[:, None])
    return -wanted.sum(), log_shares.exp_().scatter_(1, tokens[:, None], wanted.expm1()).to(logits)


@cache
def _compiled_softmax() -> Any:
    return torch.compile(_softmax, dynamic=True)


class _ChunkedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        states: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        tokens: Tensor,
        softmax: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
        learning: bool,
    ) -> Tensor:
        words, (matrix, offsets) = len(weight), _aligned(weight, bias, states.dtype)
        needs = [learning and needed for needed in context.needs_input_grad[:3]]
        rows = max(CHUNK_LOGITS[states.device.type] // words, 1)
        total = torch.zeros((), device=states.device)
        by_states = torch.empty_like(states) if needs[0] else None
        by_weight, by_bias = None, weight.new_zeros(words) if needs[2] else None
        for start in range(0, max(len(states), 1), rows):
            chunk = states[start : start + rows]
            loss, slope = softmax(_logits(chunk, matrix, offsets), tokens[start : start + rows])
            total += loss
            if by_states is not None:
                by_states[start : start + rows] = slope @ matrix
            if needs[1]:
                by_weight = _add_product(by_weight, slope.T, chunk, weight.dtype)
            if by_bias is not None:
                by_bias += slope.sum(0, dtype=torch.float32)[:words]
        if by_weight is not None and len(by_weight) > words:
            by_weight = by_weight[:words]
        context.slopes = [by_states, by_weight, by_bias]
        return total

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        slopes, context.slopes = context.slopes, None
        return *(None if s is None else s.mul_(upstream[0]) for s in slopes), None, None, None


def _logits(states: Tensor, matrix: Tensor, offsets: Tensor | None) -> Tensor:
    """On a CPU, a product as wide as a vocabulary is a quarter slower than its slabs."""
    if states.is_cuda or states.dtype != torch.float32:
        return functional.linear(states, matrix, offsets)
    logits = states.new_empty(len(states), len(matrix))
    for slab, out in zip(matrix.split(SLAB_WORDS), logits.split(SLAB_WORDS, 1), strict=True):
        torch.mm(states, slab.T, out=out)
    return logits if offsets is None else logits.add_(offsets)


def _add_product(total: Tensor | None, left: Tensor, right: Tensor, dtype: torch.dtype) -> Tensor:
    if total is None:
        return (left @ right).to(dtype)
    return total.addmm_(left, right) if left.dtype == torch.float32 else total.add_(left @ right)


def _aligned(
    weight: Tensor, bias: Tensor | None, dtype: torch.dtype
) -> tuple[Tensor, Tensor | None]:
    """Tensor cores want aligned sizes, so a copy that is made anyway gets words of no chance."""
    if weight.dtype == dtype:
        return weight, bias
    words = len(weight)
    matrix = weight.new_empty(words + -words % 64, weight.shape[1], dtype=dtype)
    offsets = matrix.new_full((len(matrix),), float("-inf"))
    matrix[:words], matrix[words:], offsets[:words] = weight, 0, 0 if bias is None else bias
    return matrix, offsets
