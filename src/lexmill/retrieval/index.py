"""An open index: the candidates for mentions, and entities by their ids."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from lexmill.retrieval import names
from lexmill.retrieval.building import read_weights
from lexmill.retrieval.encoder import Encoder
from lexmill.retrieval.listing import Listing
from lexmill.retrieval.parts import MEANING, SPELLING, Entity, Hits, Queries, Shelf
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row

# Each source proposes this many at least, so that the best few do not depend on k.
LEAST_PROPOSED = 32
REFRESH_SECONDS = 1.0
SHARPNESS = 20
"""The odds between candidates are exp(SHARPNESS × the difference of their scores)."""

Ask = Callable[..., list[Any]]
"""As `Shelf.ask`."""


class Index:
    def __init__(self, root: str, listing: Listing | None = None, ask: Ask | None = None) -> None:
        """Without `listing`, it follows the changes of the one in `root`."""
        self._root, self._ask, self._follows = root, ask or Shelf().ask, listing is None
        self._adopt(listing or Listing.read(root))
        self._checked = time.monotonic()

    def search(
        self, mentions: Sequence[Row], k: int, *, aliases_only: bool = False
    ) -> list[list[Row]]:
        """For each `text`, with its `left` and `right` if any, the k best `id` and `score`.

        With `aliases_only`, they are the entities that have the text as an alias, scored by prior.
        """
        self._refresh()
        if not (mentions and self.listing.parts):
            return [[] for _ in mentions]
        texts = [mention["text"] for mention in mentions]
        queries = Queries([names.alias_key(text) for text in texts], None, None)
        if not aliases_only:
            trigrams = names.weighted(texts, self._weights)
            queries = queries._replace(vectors=self.encoder.mentions(mentions), trigrams=trigrams)
        found = self._parts("search", queries, max(k, LEAST_PROPOSED))
        return [_merged(hits, k, aliases_only) for hits in zip(*found, strict=True)]

    def are_aliases(self, texts: Sequence[str]) -> list[bool]:
        self._refresh()
        counts = self._parts("count", [names.alias_key(text) for text in texts])
        return [any(own) for own in zip([0] * len(texts), *counts, strict=True)]

    def entities(self, ids: Sequence[str]) -> list[Entity | None]:
        """An entity whose own id it is goes before one that has it as another."""
        found = zip(ids, *self._parts("entities", ids), strict=True)
        return [
            min(filter(None, own), key=lambda e: e.id != id, default=None) for id, *own in found
        ]

    def _parts(self, method: str, *arguments: Any) -> list[Any]:
        return self._ask(self._root, self.listing.parts, method, *arguments)

    def _adopt(self, listing: Listing) -> None:
        self.encoder = Encoder(listing.model(self._root))
        self._weights = read_weights(f"{self._root}/{listing.weights}")
        self.listing = listing

    def _refresh(self) -> None:
        if self._follows and time.monotonic() > self._checked + REFRESH_SECONDS:
            with suppress(UserError):  # a run is replacing its copy, and the open one serves on
                listing = Listing.read(self._root)
                if listing.built != self.listing.built:
                    self._adopt(listing)
                self.listing = listing
            self._checked = time.monotonic()


def _merged(parts: Sequence[Hits], k: int, aliases_only: bool) -> list[Row]:
    ids = [id for hits in parts for id in hits.ids]
    counts = np.concatenate([hits.counts for hits in parts])
    scores = counts / (sum(hits.total for hits in parts) or 1)  # the prior
    if not aliases_only:
        bonus = (1 - MEANING - SPELLING + np.log(scores.clip(1e-9)) / SHARPNESS).clip(0)
        scores = np.concatenate([hits.scores for hits in parts]) + bonus
    best = sorted(zip((-scores).round(5).tolist(), ids, strict=True))[:k]
    return [{"id": id, "score": 0.0 - score} for score, id in best]
