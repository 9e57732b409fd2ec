"""Token sequences that are made of pieces: a mention in its context, an entity's values."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from lexmill.runtime.models import Model
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Task, load_tokenizer

Ids = list[int]

# Few tokens are longer, so a text is cut to this many characters a token before it is tokenised.
TOKEN_CHARS = 12


def tokenise(task: Task, texts: Sequence[str]) -> list[Ids]:
    """Without special tokens: a `[SEP]` in a user's text stays text."""
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    unused = {"return_attention_mask": False, "return_token_type_ids": False}
    filled = [text for text in texts if text]
    found = iter(task.tokenizer(filled, **options, **unused)["input_ids"] if filled else ())
    return [next(found) if text else [] for text in texts]


@lru_cache(maxsize=8)
def frame(model: Model) -> tuple[Ids, Ids]:
    """The special tokens before and after a text."""
    encoded = load_tokenizer(model)("a", return_special_tokens_mask=True)
    ids, marks = encoded["input_ids"], encoded["special_tokens_mask"]
    return ids[: marks.index(0)], ids[len(ids) - marks[::-1].index(0) :]


def side_by_side(sizes: Sequence[Sequence[int]], room: int) -> list[list[slice]]:
    """Cuts a text and its translation at the same shares of their lengths, so that each part fits.

    `sizes` are those of each side's items. None may be above a quarter of `room`.
    """
    ends = [np.cumsum([0, *own]) for own in sizes]
    total, largest = sum(own[-1] for own in ends), sum(max(own, default=0) for own in sizes)
    count = 1 if total <= room else -(-total // (room - largest))
    cuts = [np.searchsorted(own, np.linspace(0, own[-1], count + 1)).tolist() for own in ends]
    return [[slice(own[n], own[n + 1]) for own in cuts] for n in range(count)]


def in_context(
    task: Task, rows: Sequence[Row], room: int, context: int
) -> list[tuple[Ids, Ids, Ids]]:
    """Each row's `left`, `text` and `right` in `room` tokens, of which the text takes its fill.

    Each side keeps its nearest tokens, `context` at most.
    """
    chars = TOKEN_CHARS * context
    texts = []
    for row in rows:
        left, right = row.get("left") or "", row.get("right") or ""
        nearest = left[max(len(left) - chars, 0) :]
        texts += [nearest, row["text"][: TOKEN_CHARS * room], right[:chars]]
    ids = tokenise(task, texts)
    trimmed = []
    for before, own, after in zip(ids[::3], ids[1::3], ids[2::3], strict=True):
        spare = max(room - len(own), 0)
        kept = min(len(before), context, max(spare // 2, spare - min(len(after), context)))
        trimmed.append(
            (before[len(before) - kept :], own[:room], after[: min(context, spare - kept)])
        )
    return trimmed


def value_pieces(task: Task, entities: Sequence[Sequence[Row]], room: int) -> list[list[Ids]]:
    """The tokens of each attribute's value, `room` at most."""
    ids = iter(tokenise(task, [a["value"][: TOKEN_CHARS * room] for own in entities for a in own]))
    return [[next(ids)[:room] for _ in own] for own in entities]
