"""Cuts a document into the windows that the model reads."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lexmill.recipes.global_ed.settings import Split
from lexmill.runtime import tables
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Task

MAX_ENTITIES = 128
MAX_MENTION_TOKENS = 30

Span = tuple[int, int]
Cut = tuple[int, int, list[int], list[int]]
"""The tokens from and to, the mentions in them, and those of them that are decided here."""


@dataclass(frozen=True)
class Window:
    input_ids: list[int]
    spans: list[Span]
    """Of its mentions, in the text's order, with [CLS] at 0."""
    members: list[int]
    """Their places in the list that was given."""
    targets: list[int]
    """The members that are decided in this window."""


def windows_of(task: Task, text: str, mentions: Sequence[Row], split: Split) -> list[Window]:
    """Every mention is the target of one window."""
    if not mentions:
        return []
    tokenizer = task.tokenizer
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    encoded = tokenizer(text, return_offsets_mapping=True, **options)
    ids = encoded["input_ids"] or [tokenizer.unk_token_id]
    starts, ends = zip(*encoded["offset_mapping"] or [(0, 1)], strict=True)
    spans = []
    for mention in mentions:  # one of mere spaces takes the next token
        first = min(bisect.bisect_right(ends, mention["start"]), len(ids) - 1)
        last = max(bisect.bisect_left(starts, mention["end"]), first + 1)
        spans.append((first, min(last, first + MAX_MENTION_TOKENS)))
    cut = near_equal if split == "simple" else centred
    return [
        Window(
            [tokenizer.cls_token_id, *ids[start:end], tokenizer.sep_token_id],
            [(spans[m][0] - start + 1, min(spans[m][1], end) - start + 1) for m in members],
            members,
            targets,
        )
        for start, end, members, targets in cut(len(ids), spans, task.limit - 2)
    ]


def near_equal(length: int, spans: Sequence[Span], room: int) -> Iterator[Cut]:
    """A cut moves back out of a mention. A piece with too many mentions is read several times."""
    order = sorted(range(len(spans)), key=spans.__getitem__)
    firsts = [spans[m][0] for m in order]
    inside = {at for first, last in spans for at in range(first + 1, last)}
    start = 0
    while start < length:
        even = start + math.ceil((length - start) / math.ceil((length - start) / room))
        end = next((at for at in range(even, start, -1) if at not in inside), even)
        own = order[bisect.bisect_left(firsts, start) : bisect.bisect_left(firsts, end)]
        yield from ((start, end, some, some) for some in tables.batched(own, MAX_ENTITIES))
        start = end


def centred(length: int, spans: Sequence[Span], room: int) -> Iterator[Cut]:
    """A window around each mention. Those whose windows are the same share one."""
    order = sorted(range(len(spans)), key=spans.__getitem__)
    firsts = [spans[m][0] for m in order]

    def around(place: int) -> tuple[int, int, list[int]]:
        first, last = spans[order[place]]
        start = max(min(first - max(room - (last - first), 0) // 2, length - room), 0)
        end = min(start + room, length)
        low, high = bisect.bisect_left(firsts, start), bisect.bisect_left(firsts, end)
        low = max(min(place - MAX_ENTITIES // 2, high - MAX_ENTITIES), low)
        near = order[low : min(low + MAX_ENTITIES, high)]
        return start, end, [m for m in near if spans[m][1] <= end or m == order[place]]

    for (start, end, members), places in itertools.groupby(range(len(order)), key=around):
        yield start, end, members, [order[place] for place in places]
