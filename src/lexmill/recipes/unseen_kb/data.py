"""From labelled documents to the rows that the generator and the reranker learn from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from lexmill.formats import linked
from lexmill.formats.entities import ATTRIBUTES
from lexmill.linking.candidates import in_place
from lexmill.linking.steps import open_index
from lexmill.recipes.unseen_kb.ranker import attributes_of
from lexmill.retrieval import kb
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

_PAIRS = pa.schema(
    dict.fromkeys(["left", "text", "right"], pa.string())
    | {"kb": pa.int32(), "gold": pa.list_(pa.string()), "entities": pa.list_(ATTRIBUTES)}
)


@step(version=1)
def settle_ids(here: Step, documents: Step, entities: Step, place: str) -> Facts:
    """Right answers become the KB's own ids, and NIL is left out. Candidates are the index's."""
    rows = list(tables.read_rows(documents))
    ids = {id for row in rows for one in row["mentions"] for id in one["gold"]}
    # `OMIM:12` is found as `12` too, and so is the `12.0` that pandas writes.
    spelt = {id: (id, id.partition(":")[2], id.removesuffix(".0")) for id in ids}
    found = kb.find(entities, {one for own in spelt.values() for one in own})
    own = {id: [e["id"] for e in next(filter(None, map(found.get, spelt[id])), [])] for id in ids}
    if not any(own.values()):
        raise UserError(
            f"No entity that {place} names, such as {min(ids, default='NIL')!r}, is in its "
            "knowledge base. Give mentions and knowledge bases in the same order."
        )
    for row in rows:
        row["mentions"] = [
            one
            | {"gold": [new for id in one["gold"] for new in own[id] or [id]]}
            | {"candidates": None, "priors": None}
            for one in row["mentions"]
            if one["gold"]
        ]
    return tables.write_table(here, linked.SCHEMA, rows)


@step(version=1)
def pair_up(here: Step, documents: Sequence[Step], kbs: Sequence[Step], repeats: int) -> Facts:
    """Each mention with its entity. `kb` numbers the knowledge base."""

    def pairs(number: int) -> Iterator[Outcome]:
        mentions = [(d, m) for d in tables.read_rows(documents[number]) for m in d["mentions"]]
        found = kb.find(kbs[number], {id for _, one in mentions for id in one["gold"]})
        seen: Counter[tuple[str, str]] = Counter()
        for document, one in mentions:
            row, gold = in_place(document, one), [id for id in one["gold"] if id in found]
            seen[key := (row["text"].casefold(), str(gold))] += 1
            if not gold:
                yield Rejected("its entity is not in the knowledge base", row["text"])
            elif 0 < repeats < seen[key]:
                yield Rejected("a repeat", row["text"])
            else:
                right = found[gold[0]][0]["attributes"]
                yield row | {"kb": number, "gold": gold, "entities": [right]}

    return shards.map_shards(here, _PAIRS, range(len(kbs)), pairs)


@step(version=1)
def add_rivals(here: Step, pairs: Step, indexes: Sequence[Step], k: int) -> Facts:
    """The right entity, and the index's best k - 1 others."""
    return shards.map_table(here, _PAIRS, pairs, partial(_with_rivals, indexes, k), uses_model=True)


def _with_rivals(indexes: Sequence[Step], k: int, rows: Iterator[Row]) -> Iterator[Row]:
    index = None
    for chunk in tables.batched(rows, 512):
        index = index or open_index(indexes[chunk[0]["kb"]])  # a shard has one knowledge base
        for row, hits in zip(chunk, index.search(chunk, 2 * k), strict=True):
            rivals = [hit["id"] for hit in hits if hit["id"] not in row["gold"]][: k - 1]
            yield row | {"entities": attributes_of(index, [row["gold"][0], *rivals])}
