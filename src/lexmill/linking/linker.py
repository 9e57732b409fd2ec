"""An index, with or without a trained model that chooses among its candidates."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import pyarrow as pa

from lexmill.formats import linked
from lexmill.inference.cards import find_trained
from lexmill.inference.settings import Prediction
from lexmill.inference.trained import TrainedModel
from lexmill.linking import spotting
from lexmill.linking.candidates import Lookup, with_candidates
from lexmill.linking.mixing import PRIOR_ALONE, choice
from lexmill.linking.settings import Linking
from lexmill.retrieval.index import Index
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row

LINK = pa.struct(
    {"start": pa.int32(), "end": pa.int32(), "text": pa.string()}
    | {"id": pa.string(), "score": pa.float64(), "step": pa.int32()}
)


class Ranker(Protocol):
    @property
    def lookup(self) -> Lookup:
        """The candidates that it wants."""

    @property
    def is_joint(self) -> bool:
        """Whether a mention's answer depends on the document's other mentions."""

    def __call__(self, documents: Sequence[Row]) -> list[list[Row]]:
        """An `id` and a `score` for each mention, and its `step` if they are decided in turn."""


class _ByPrior:
    lookup, is_joint = Lookup(), False

    def __call__(self, documents: Sequence[Row]) -> list[list[Row]]:
        return [
            [choice(m["candidates"], PRIOR_ALONE.scores(m["priors"])) for m in d["mentions"]]
            for d in documents
        ]


class Linker:
    def __init__(self, index: Index, ranker: Ranker | None, settings: Linking) -> None:
        self.index, self.ranker, self._nil = index, ranker or _ByPrior(), settings.nil
        self._spot: spotting.Spotter = partial(spotting.known_names, index)
        if settings.tagger:
            tagger = TrainedModel(*find_trained(settings.tagger, "tag"), Prediction())
            self._spot = partial(spotting.tagged, tagger)

    def candidates(
        self, mentions: Sequence[str | Mapping[str, str]], k: int = 32
    ) -> list[list[Row]]:
        """Takes texts, or rows with `text`, `left` and `right`. Gives each k `id` and `score`."""
        if not isinstance(k, numbers.Integral) or k < 1:
            raise UserError(f"k={k!r} is not a whole number from 1 up.")
        rows = _as_rows(mentions)
        for row, side in itertools.product(rows, ("left", "right")):
            if not isinstance(row.get(side), str):  # pandas has NaN for an empty cell
                row[side] = ""
        found = iter(self.index.search([row for row in rows if row["text"].strip()], int(k)))
        return [next(found) if row["text"].strip() else [] for row in rows]

    def mentions(self, texts: Sequence[str]) -> list[list[Row]]:
        """The `start` and `end` of those that it finds in each text."""
        return [[{"start": start, "end": end} for start, end in own] for own in self._spot(texts)]

    def link(self, documents: Sequence[str | Mapping[str, Any]]) -> list[list[Row]]:
        """Takes texts, or rows with `text` and `mentions`, each with a `start` and an `end`.

        Gives each mention's span, `text`, `id` and `score`. The id of NIL is None.
        """
        rows = _as_rows(documents)
        spotted = iter(self.mentions([row["text"] for row in rows if row.get("mentions") is None]))
        for row in rows:
            given = next(spotted) if row.get("mentions") is None else row["mentions"]
            row["mentions"] = [_checked(row["text"], one) for one in given]
        rows = with_candidates(self.index, rows, self.ranker.lookup, self._nil)
        return [
            [
                {"start": one["start"], "end": one["end"], "text": linked.surface(row, one)}
                | {"id": answer["id"], "score": answer["score"], "step": answer.get("step")}
                for one, answer in zip(row["mentions"], answers, strict=True)
            ]
            for row, answers in zip(rows, self.ranker(rows), strict=True)
        ]


def _as_rows(items: Sequence[str | Mapping[str, Any]]) -> list[Row]:
    if isinstance(items, str | Mapping):
        raise UserError("Give a list, even for one text.")
    rows = [dict(item) if isinstance(item, Mapping) else {"text": item} for item in items]
    for number, row in enumerate(rows, 1):
        if not isinstance(row.get("text"), str):
            raise UserError(f"Item {number} has no text.")
    return rows


def _checked(text: str, given: Mapping[str, Any]) -> Row:
    try:
        listed = given.get("candidates"), given.get("priors")
        return linked.mention(text, given["start"], given["end"], (), *listed)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"A mention needs a start and an end within its text: {error}.") from None
