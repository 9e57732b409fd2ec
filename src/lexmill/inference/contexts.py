"""What a model remembers of a batch while it writes: the keys and values of earlier tokens."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional
from transformers.cache_utils import DynamicCache, DynamicLayer
from transformers.modeling_outputs import BaseModelOutput

from lexmill.tasks.base import Network
from lexmill.tasks.batching import in_passes, pad

PROMPT_TOKENS = 2048
SPARE_TOKENS = 32

Prompts = Sequence[Sequence[int]]


class Context(Protocol):
    logits: Tensor
    """Of each row's next token."""

    def advance(self, live: list[int], tokens: Tensor) -> None:
        """Keeps these rows, some perhaps several times, and adds a token to each."""


class CausalContext:
    """The prompts come longest first. They are padded on the left, so that all end together."""

    def __init__(self, network: Network, prompts: Prompts) -> None:
        self._network, self._cache = network, DynamicCache(config=network.config)
        self._mask = _left_padded([[1] * len(prompt) for prompt in prompts]).to(network.device)
        ids = _left_padded(prompts).to(network.device)
        if {type(layer) for layer in self._cache.layers} != {DynamicLayer}:
            self.logits = self._read(ids, self._mask, self._cache)
            return
        # Prompts of like length are read together, which spares the layers most of the padding.
        layers, logits, first = [_RoomyLayer() for _ in self._cache.layers], [], 0
        for part in in_passes(({"input_ids": p} for p in prompts), PROMPT_TOKENS, packed=False):
            rows, own = slice(first, first + len(part)), DynamicCache(config=network.config)
            first = rows.stop
            place = rows, slice(-len(part[0]["input_ids"]), None)
            logits.append(self._read(ids[place], self._mask[place], own))
            for layer, read in zip(layers, own.layers, strict=True):
                layer.take(rows, read, ids.shape)
        self._cache.layers, self.logits = layers, torch.cat(logits)

    def advance(self, live: list[int], tokens: Tensor) -> None:
        if live != [*range(len(self._mask))]:
            self._cache.reorder_cache(torch.tensor(live, device=tokens.device))
        self._mask = functional.pad(self._mask[live], (0, 1), value=1)
        self.logits = self._read(tokens[:, None], self._mask, self._cache)

    def _read(self, ids: Tensor, mask: Tensor, cache: Any) -> Tensor:
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": positions}
        logits: Tensor = self._network(
            **inputs, cache=cache, use_cache=True, logits_to_keep=1
        ).logits
        return logits[:, -1]


class EncodedContext:
    """The decoder starts each row with its `opening`. Those are of one length."""

    def __init__(self, network: Network, inputs: dict[str, Any], openings: Prompts) -> None:
        inputs = {name: tensor.to(network.device) for name, tensor in inputs.items()}
        self._network, self._mask = network, inputs["attention_mask"]
        self._states = network.get_encoder()(**inputs).last_hidden_state
        self._cache: Any = None
        for tokens in torch.tensor(openings, device=network.device).T:
            self.advance([*range(len(openings))], tokens)

    def advance(self, live: list[int], tokens: Tensor) -> None:
        if live != [*range(len(self._mask))]:
            self._cache.reorder_cache(torch.tensor(live, device=tokens.device))
            self._states, self._mask = self._states[live], self._mask[live]
        output = self._network(
            encoder_outputs=BaseModelOutput(self._states),
            attention_mask=self._mask,
            decoder_input_ids=tokens[:, None],
            cache=self._cache,
            use_cache=True,
        )
        self.logits, self._cache = output.logits[:, -1], output.cache


class _RoomyLayer(DynamicLayer):  # type: ignore[misc]
    """A layer's cache with room to grow. transformers' own copies itself for each new token."""

    _stores: list[Tensor]

    def take(self, rows: slice, read: Any, shape: torch.Size) -> None:
        """Holds what another cache has read, as these rows of a batch of this shape."""
        (count, width), parts = shape, (read.keys, read.values)
        if not self.is_initialized:  # type: ignore[has-type]
            room = width + SPARE_TOKENS
            self._stores = [t.new_zeros(count, t.shape[1], room, t.shape[3]) for t in parts]
            self.is_initialized, self.device = True, read.device
        for store, part in zip(self._stores, parts, strict=True):
            store[rows, :, width - part.shape[2] : width] = part
        self._show(width)

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        width = self.keys.shape[2]
        if width == self._stores[0].shape[2]:
            self._stores = [
                functional.pad(t, (0, 0, 0, width // 4 + SPARE_TOKENS)) for t in self._stores
            ]
        for store, new in zip(self._stores, (keys, values), strict=True):
            store[:, :, width : width + 1] = new
        self._show(width + 1)
        return self.keys, self.values

    def reorder_cache(self, rows: Tensor) -> None:
        self._stores = [store.index_select(0, rows) for store in self._stores]
        self._show(self.keys.shape[2])

    def _show(self, width: int) -> None:
        self.keys, self.values = (store[:, :, :width] for store in self._stores)


def _left_padded(sequences: Prompts) -> Tensor:
    return pad([sequence[::-1] for sequence in sequences], 0).flip(1)
