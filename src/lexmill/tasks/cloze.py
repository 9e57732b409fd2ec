"""A class from the state at a prompt's mask, by its product with each label's embedding."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import transformers
from torch.nn import functional

from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row
from lexmill.tasks import packing, pieces
from lexmill.tasks.base import Batch, Network
from lexmill.tasks.batching import pad, reading
from lexmill.tasks.classify import Classify

_SLOT = re.compile(r"(\s*)\{(text|pair|mask)\}")
LEAST_ROOM = 8


@dataclass(frozen=True)
class Cloze(Classify):
    """`labels` are words. A long text and its pair are cut, the longer first."""

    prompt: str = "{text} {mask} {pair}"
    label_norm: float = 0.0
    """If above 0, the length that each label's vector is stretched to."""

    architectures = "MODEL_FOR_MASKED_LM_MAPPING_NAMES"

    def check(self) -> None:
        super().check()
        self.check_prompt()

    def check_prompt(self) -> None:
        slots = [slot for _, slot in _SLOT.findall(self.prompt)]
        if sorted(slots) not in (["mask", "text"], ["mask", "pair", "text"]):
            raise UserError("The prompt needs {text} and {mask}, and takes each slot once.")
        if unknown := re.search(r"\{\w*\}", _SLOT.sub("", self.prompt)):
            raise UserError(f"The prompt has no slot {unknown[0]}.")
        if self._room < LEAST_ROOM:
            raise UserError(f"The prompt leaves no room for a text in {self.limit} tokens.")

    def build(self, dtype: torch.dtype) -> Network:
        network = self.pretrained(transformers.AutoModel, dtype)
        packing.skip_unread_tokens(network)
        return network

    def refusal(self, row: Row) -> str:
        return ""

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        """`at` is the mask's place, and `filled` those of the row's own tokens."""
        texts, pairs = (self._tokens(rows, slot) for slot in ("text", "pair"))
        for index, (text, pair) in enumerate(zip(texts, pairs, strict=True)):
            text = text[: max(self._room - len(pair), (self._room + 1) // 2)]
            own = {"text": text, "pair": pair[: self._room - len(text)]}
            ids, filled, at = list[int](), list[int](), 0
            for part in self._parts:
                if part == "mask":
                    at = len(ids)
                    ids.append(self.tokenizer.mask_token_id)
                elif isinstance(part, str):
                    filled += range(len(ids), len(ids) + len(own[part]))
                    ids += own[part]
                else:
                    ids += part
            label = self.numbers.get(rows[index].get("label", ""), 0)
            yield {"row": index, "input_ids": ids, "at": at, "filled": filled, "label": label}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        batch = super().collate(network, examples)
        at = torch.tensor([example["at"] for example in examples])
        return replace(batch, inputs=reading(batch.inputs, at) | {"at": at})

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        inputs = dict(batch.inputs)
        at = inputs.pop("at")
        states = network(**inputs, use_cache=False).last_hidden_state
        return self.scores(network, states[torch.arange(len(at)), at])

    def scores(self, network: Network, states: torch.Tensor) -> torch.Tensor:
        """From (..., size) to (..., labels). No gradient reaches the labels' embeddings."""
        ids = self._label_ids.to(states.device)
        with torch.no_grad():
            vectors = network.get_input_embeddings()(ids.clamp(min=0)).float()
            means = (vectors * (ids >= 0)[..., None]).sum(1) / (ids >= 0).sum(1, keepdim=True)
        if self.label_norm:
            means = self.label_norm * functional.normalize(means)
        if means.shape[1] != states.shape[-1]:
            raise UserError(
                f"The embeddings of {self.model.location} are narrower than its states."
            )
        with torch.autocast(states.device.type, enabled=False):
            return torch.matmul(states.float(), means.T)

    @cached_property
    def _label_ids(self) -> torch.Tensor:
        ids = pieces.tokenise(self, [f" {label}" for label in self.labels])
        for label, own in zip(self.labels, ids, strict=True):
            if not set(own) - {self.tokenizer.unk_token_id}:
                raise UserError(f"{self.model.location} has no tokens for the label {label!r}.")
        return pad(ids, -1)

    @cached_property
    def _parts(self) -> list[pieces.Ids | str]:
        """The prompt's own tokens, and between them the names of its slots."""
        split = _SLOT.split(self.prompt)
        before, after = pieces.frame(self.model)
        parts: list[pieces.Ids | str] = [before]
        for ids, slot in zip(pieces.tokenise(self, split[::3]), [*split[2::3], after], strict=True):
            parts += [ids, slot]
        return parts

    @cached_property
    def _room(self) -> int:
        return self.limit - 1 - sum(len(part) for part in self._parts if isinstance(part, list))

    def _tokens(self, rows: Sequence[Row], slot: str) -> list[pieces.Ids]:
        spaces = {name: space for space, name in _SLOT.findall(self.prompt)}
        chars = pieces.TOKEN_CHARS * self._room * (slot in spaces)
        texts = [(row.get(slot) or "")[:chars] for row in rows]
        return pieces.tokenise(self, [text and spaces[slot] + text for text in texts])
