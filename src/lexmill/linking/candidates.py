"""Gives the mentions of documents their candidates, from an index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lexmill.formats.linked import surface
from lexmill.retrieval.index import SHARPNESS, Index
from lexmill.runtime.shards import stable_hash
from lexmill.runtime.tables import Row

CONTEXT_CHARS = 1600


@dataclass(frozen=True)
class Lookup:
    k: int = 32
    aliases_only: bool = False


def in_place(document: Row, mention: Row) -> Row:
    """A mention as an index takes it."""
    text, start, end = document["text"], mention["start"], mention["end"]
    sides = {
        "left": text[max(start - CONTEXT_CHARS, 0) : start],
        "right": text[end : end + CONTEXT_CHARS],
    }
    return {"text": surface(document, mention), **sides}


def with_candidates(
    index: Index, documents: Sequence[Row], lookup: Lookup, nil: float = 0.0
) -> list[Row]:
    """A mention keeps the k likeliest of its own. One whose best scores under `nil` gets none."""
    asked = [in_place(d, m) for d in documents for m in d["mentions"] if m["candidates"] is None]
    found = iter(index.search(asked, lookup.k, aliases_only=lookup.aliases_only))

    def completed(mention: Row) -> Row:
        if mention["candidates"] is not None:
            pairs = zip(mention["candidates"], mention["priors"], strict=True)
            # A file may list the right one first, so its order breaks no tie.
            best = sorted(pairs, key=lambda pair: (-pair[1], stable_hash(pair[0])))[: lookup.k]
        elif lookup.aliases_only:
            best = [(hit["id"], hit["score"]) for hit in next(found)]
        else:
            hits = next(found)
            hits = hits if hits and (not nil or hits[0]["score"] >= nil) else []
            best = [(hit["id"], math.exp(SHARPNESS * (hit["score"] - 1))) for hit in hits]
        return mention | {"candidates": [id for id, _ in best], "priors": [p for _, p in best]}

    return [d | {"mentions": list(map(completed, d["mentions"]))} for d in documents]
