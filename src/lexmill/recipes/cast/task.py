"""One header to one header. A row's `pair` is its context."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import torch

from lexmill.recipes.cast.headers import Context
from lexmill.recipes.cast.network import Cast, Part
from lexmill.recipes.cast.settings import Graph
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row
from lexmill.tasks.base import IDS, Network
from lexmill.tasks.batching import is_longer, pad
from lexmill.tasks.pieces import Ids, tokenise
from lexmill.tasks.seq2seq import Seq2Seq

HEADER_TOKENS = 256
_NAMES = {"en": "English", "de": "German", "fr": "French", "ro": "Romanian", "es": "Spanish"}
_NAMES |= {"zh": "Chinese", "ja": "Japanese"}
Marked = tuple[int, Part]
"""A token, and what it belongs to."""


@dataclass(frozen=True)
class Headers(Seq2Seq):
    languages: tuple[str, str] = ("en", "de")
    has_context: bool = False
    graph: Graph | None = None
    """Of the further layers, if there are any."""

    schema = pa.schema([*Seq2Seq.schema, ("parts", IDS)])

    def build(self, dtype: torch.dtype) -> Network:
        translator = super().build(dtype)
        if not self.graph:
            return translator
        network = Cast(translator, self.graph)
        network.restore(self.model)
        return network.to(dtype)

    def check(self) -> None:
        super().check()
        assert self._openings

    def refusal(self, row: Row) -> str:
        is_long = any(is_longer(self, row[key], HEADER_TOKENS) for key in ("text", "label"))
        return f"a header of over {HEADER_TOKENS} tokens" * is_long

    def sources(self, rows: Sequence[Row]) -> list[Row]:
        found = []
        for row, header in zip(rows, tokenise(self, [row["text"] for row in rows]), strict=True):
            tokens = [*_marked(self._openings[0], Part.OTHER), *_marked(header, Part.TARGET)]
            room = self.limit - len(tokens) - 3  # the header is never cut
            if self.has_context and room > 0:
                tokens += self._context(Context.of(row.get("pair")), room)
            ids, parts = zip(*tokens, (self.tokenizer.eos_token_id, Part.OTHER), strict=True)
            example = {"input_ids": [*ids], "parts": [*map(int, parts)]}
            found.append(example | {"room": 3 * len(header) + 8})
        return found

    def _context(self, own: Context, room: int) -> list[Marked]:
        """The values may take half of the room, and what the other headers leave."""
        mark = (self.tokenizer.sep_token_id or self.tokenizer.eos_token_id, Part.OTHER)
        others = self._joined(own.headers[:room], Part.HEADER)
        values = self._joined(own.values[:room], Part.VALUE)[: max(room // 2, room - len(others))]
        return [mark, *others[: room - len(values)], mark, *values]

    def _joined(self, texts: Sequence[str], part: Part) -> list[Marked]:
        """A bar inside a text would look like one between two."""
        bar, *each = tokenise(self, ["|", *(text.replace("|", "/") for text in texts)])
        return [own for ids in each for own in [(bar[-1], Part.OTHER), *_marked(ids, part)]][1:]

    def targets(self, texts: list[str]) -> list[Ids]:
        return [
            [*self._openings[1], *ids, self.tokenizer.eos_token_id] for ids in tokenise(self, texts)
        ]

    def opening(self, network: Network) -> Ids:
        return [network.generation_config.decoder_start_token_id, *self._openings[1]]

    def inputs(self, network: Network, examples: Sequence[Row]) -> dict[str, Any]:
        parts = {"parts": pad([own["parts"] for own in examples], 0)} if self.graph else {}
        return super().inputs(network, examples) | parts

    @cached_property
    def _openings(self) -> tuple[Ids, Ids]:
        """Of a source and a target: the model's tokens of the languages, or else T5's prompt."""
        known = self.tokenizer.get_vocab()
        tags = {
            own: n
            for own, n in known.items()
            if re.fullmatch(r"__[a-z]{2,3}__|[a-z]{2,3}_([A-Z]{2}|[A-Z][a-z]{3})", own)
        }
        tags |= {own.strip("_").partition("_")[0]: n for own, n in tags.items()}
        if not tags:
            source, target = (_NAMES.get(own.lower(), own) for own in self.languages)
            return tokenise(self, [f"translate {source} to {target}:"])[0], []
        for language in (own for own in self.languages if own not in tags):
            raise UserError(f"{self.model.location} has no token for the language {language!r}.")
        return [tags[self.languages[0]]], [tags[self.languages[1]]]


def _marked(ids: Ids, part: Part) -> list[Marked]:
    return [(token, part) for token in ids]
