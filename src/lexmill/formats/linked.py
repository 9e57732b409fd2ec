"""The shape of a document with mentions, which every linker reads."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from lexmill.runtime.tables import Row

MENTION = pa.struct(
    {
        "start": pa.int32(),  # in characters
        "end": pa.int32(),
        "gold": pa.list_(pa.string()),  # any of them is right; none for NIL
        "type": pa.string(),
        "candidates": pa.list_(pa.string()),  # null if they are still to be looked up
        "priors": pa.list_(pa.float64()),
    }
)
SCHEMA = pa.schema({"id": pa.string(), "text": pa.string(), "mentions": pa.list_(MENTION)})


def mention(
    text: str,
    start: int,
    end: int,
    gold: Sequence[str] = (),
    candidates: Sequence[str] | None = None,
    priors: Sequence[float] | None = None,
    type: str = "",
) -> Row:
    """Candidates without priors are taken as ranked, and the nth gets the weight 1 / n²."""
    if not 0 <= operator.index(start) < operator.index(end) <= len(text):
        raise ValueError(f"{start} to {end} is no span of a text of {len(text)} characters")
    if candidates is not None and priors is None:
        priors = [rank**-2.0 for rank in range(1, len(candidates) + 1)]
    if len(candidates or ()) != len(priors or ()):
        raise ValueError("there must be one prior for each candidate")
    if not all(0 <= prior < math.inf for prior in priors or ()):
        raise ValueError("a prior must be a number from 0 up")
    span = {"start": start, "end": end, "gold": list(gold), "type": type}
    return span | {"candidates": candidates, "priors": priors}


def in_context(id: str, left: str, name: str, right: str, **details: Any) -> Row:
    """A document of one mention."""
    before = f"{left} " if left else ""
    text = f"{before}{name} {right}".rstrip()
    own = mention(text, len(before), len(before) + len(name.rstrip()), **details)
    return {"id": id, "text": text, "mentions": [own]}


def surface(document: Row, one: Row) -> str:
    return str(document["text"][one["start"] : one["end"]])
