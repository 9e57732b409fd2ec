"""Parallel text: the pairs to align on, and those in which to find translations."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
import pyarrow as pa

from lexmill.corpora.parallel import open_pairs
from lexmill.corpus_commands import curate, sieve
from lexmill.corpus_commands.settings import Settings
from lexmill.curate.overlap import TestSets
from lexmill.inference.predictor import Predictor
from lexmill.runtime import shards, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected
from lexmill.tasks import pieces
from lexmill.tasks.base import Task
from lexmill.tasks.embed import Embed

_PAIRS = pa.schema(dict.fromkeys(["src", "tgt"], pa.string()))
_TEXTS = ("src", "tgt", "text", "pair")
_RANKED_AT_ONCE = 1024


@step(version=1)
def curate_pairs(here: Step, files: Sequence[InputFile], tests: Sequence[Step]) -> Facts:
    """As `lexmill curate` does. No pair is kept that overlaps a text of one of `tests`."""
    reader, sources = open_pairs(files)
    texts = (row.get(key) for table in tests for row in tables.read_rows(table) for key in _TEXTS)
    test_sets = TestSets.of(filter(None, texts)) if tests else None
    chosen = Settings(dedup="exact")
    facts = curate.sift(here, sieve.Sieve(chosen, reader, None, test_sets), sources)
    storage.remove(here.path("_steps"))
    return facts


@step(version=1)
def select_pairs(
    here: Step, task: Task, languages: Sequence[Step], lengths: tuple[int, int], cap: int
) -> Facts:
    """Each language's first `cap` pairs within `lengths`: a side's least, and both sides' most."""

    def select(table: Step) -> Iterator[Outcome]:
        kept, unread = 0, tables.count_rows(table)
        for chunk in tables.batched(tables.read_rows(table, _PAIRS.names), 1024):
            sides = (pieces.tokenise(task, [row[side] for row in chunk]) for side in _PAIRS.names)
            for row, src, tgt in zip(chunk, *sides, strict=True):
                unread -= 1
                if min(len(src), len(tgt)) < lengths[0]:
                    yield Rejected("too few tokens", row["src"])
                elif len(src) + len(tgt) > lengths[1]:
                    yield Rejected("too many tokens", row["src"])
                else:
                    yield row
                    if (kept := kept + 1) == cap:
                        yield from [Rejected("past data.pairs", count=unread)] * bool(unread)
                        return

    large = min(tables.count_rows(*languages), cap * len(languages)) > shards.RAY_ROWS
    facts = shards.map_shards(here, _PAIRS, languages, select, large=large)
    if not facts["rows_kept"]:
        raise UserError(
            f"Of {facts['rows_read']:,} curated pairs, none has data.min_tokens={lengths[0]} on "
            f"each side and at most data.max_tokens={lengths[1]} in all."
        )
    return facts


@step(version=1, uses_model=True)
def find_translations(here: Step, task: Embed, pairs: Step) -> Facts:
    """How often a sentence's nearest on the other side is its translation, in both directions."""
    rows, embed = list(tables.read_rows(pairs, _PAIRS.names)), Predictor(task)
    if not rows:
        raise UserError(f"There are no {pairs.name}. Raise data.held_out, or give more pairs.")
    right = {(row["src"], row["tgt"]) for row in rows}
    src, tgt = (list(dict.fromkeys(row[side] for row in rows)) for side in _PAIRS.names)
    sources, targets = embed.matrix(src), embed.matrix(tgt)
    there = [(src[own], tgt[n]) in right for own, n in enumerate(_nearest(sources, targets))]
    back = [(src[n], tgt[own]) in right for own, n in enumerate(_nearest(targets, sources))]
    return {"accuracy": fmean([fmean(there), fmean(back)])}


def _nearest(asked: np.ndarray, others: np.ndarray) -> Iterator[int]:
    for start in range(0, len(asked), _RANKED_AT_ONCE):
        yield from (asked[start : start + _RANKED_AT_ONCE] @ others.T).argmax(1)
