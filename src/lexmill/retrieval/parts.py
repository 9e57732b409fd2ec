"""A part of an index: some entities, with all that finds them. Once written, it never changes."""

import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lexmill.retrieval import names, vectors
from lexmill.retrieval.vectors import Array, Kind
from lexmill.runtime import storage
from lexmill.runtime.tables import Row

# The shares of a score. The rest goes to an alias that is the mention's text.
MEANING, SPELLING = 0.3, 0.5
_ENTITIES = "entities.arrow"
_SCHEMA_NAMES = ("id", "attributes")


@dataclass(frozen=True)
class Listed:
    """A part as its index lists it. The paths are relative to the index's folder."""

    folder: str
    entities: int
    kind: Kind
    removed: str = ""
    """A file with the numbers of the rows that count no more."""

    def alive(self, root: str) -> Array:
        """For each row, whether it still counts."""
        alive = np.ones(self.entities, bool)
        if self.removed:
            alive[read_array(f"{root}/{self.removed}")] = False
        return alive


class Queries(NamedTuple):
    keys: list[int]
    vectors: Array | None
    """None asks for aliases alone."""
    trigrams: Any


class Hits(NamedTuple):
    """A part's for one query. The priors follow once all parts have given their counts."""

    ids: list[str]
    scores: Array
    counts: Array
    """Of the alias that is the query, or 0 if the entity lacks it."""
    total: float


class Entity(NamedTuple):
    id: str
    attributes: list[Row]
    vector: Array


def read_array(uri: str) -> Array:
    return np.asarray(np.load(io.BytesIO(storage.read_bytes(uri))))


def write_part(
    folder: Path, pieces: Iterable[pa.Table], count: int, kind: Kind, weights: Array
) -> None:
    """From tables with the columns of a knowledge base and `vector`, `count` rows in all."""
    keys, trigrams, spellings = [], [], list[int]()
    at, writer = 0, None
    for piece in pieces:
        own = piece["vector"].combine_chunks().flatten().to_numpy().reshape(len(piece), -1)
        kept = piece.select(_SCHEMA_NAMES).replace_schema_metadata()
        if writer is None:
            writer = pa.ipc.new_file(str(folder / _ENTITIES), kept.schema)
            stored = vectors.allocate(folder, count, own.shape[1])
        writer.write_table(kept)
        stored[at : at + len(own)] = own
        entities = piece.drop_columns("vector").to_pylist()
        texts = [names.spellings(entity) for entity in entities]
        spellings += map(len, texts)
        trigrams.append(names.weighted([text for some in texts for text in some], weights))
        keys.append(names.Keys.entries(entities, at))
        at += len(own)
    assert writer is not None
    writer.close()
    names.Keys.save(folder, keys)
    names.Spellings.save(folder, trigrams, spellings)
    vectors.build(folder, stored, kind)


def rows_with(folder: str, alive: Array, ids: Collection[str]) -> dict[str, int]:
    """The living rows of those of the ids that a part has."""
    with storage.reading_folder(folder) as local:
        found = names.Keys(local).find([names.id_key(id) for id in ids], alive)
    return {id: int(rows[0]) for id, (rows, own) in zip(ids, found, strict=True) if own.any()}


class Part:
    def __init__(self, root: str, listed: Listed) -> None:
        with storage.reading_folder(f"{root}/{listed.folder}") as local:  # maps outlive a copy
            table = pa.ipc.open_file(pa.memory_map(str(local / _ENTITIES))).read_all()
            self._keys, self._spellings = names.Keys(local), names.Spellings(local)
            self._vectors = vectors.Vectors(local, listed.kind)
        self._ids, self._attributes = table["id"].combine_chunks(), table["attributes"]
        self.restrict(root, listed)

    def restrict(self, root: str, listed: Listed) -> None:
        self._alive = listed.alive(root)
        self._vectors.restrict(self._alive)
        self.listed = listed

    def search(self, queries: Queries, k: int) -> list[Hits]:
        """The k best by alias, by meaning and by spelling, each with its score by the last two."""
        aliased = self._keys.find(queries.keys, self._alive)
        if queries.vectors is None:
            return [
                self._hits(rows[:k], counts, k, np.zeros(len(rows[:k]))) for rows, counts in aliased
            ]
        near = self._vectors.propose(queries.vectors, k)
        alike = self._spellings.cosines(queries.trigrams)
        found = []
        for (rows, counts), query, close, cosines in zip(
            aliased, queries.vectors, near, alike, strict=True
        ):
            spelt = self._spellings.nearest(cosines, self._alive, k)
            proposed = np.concatenate([rows[:k], close, spelt]).tolist()
            own = np.array(list(dict.fromkeys(proposed)), int)
            scores = MEANING * self._vectors.scores(query, own)
            scores += SPELLING * self._spellings.best(cosines, own)
            found.append(self._hits(own, counts, k, scores))
        return found

    def count(self, keys: Sequence[int]) -> list[int]:
        """How many entities have each alias."""
        return [len(rows) for rows, _ in self._keys.find(keys, self._alive)]

    def entities(self, ids: Sequence[str]) -> list[Entity | None]:
        """The entity that has each id, as its own or as another."""
        found = self._keys.find([names.id_key(id) for id in ids], self._alive)
        return [self._entity(int(rows[0])) if len(rows) else None for rows, _ in found]

    def _entity(self, row: int) -> Entity:
        vector = self._vectors.stored[row]
        return Entity(self._ids[row].as_py(), self._attributes[row].as_py(), vector)

    def _hits(self, rows: Array, counts: Array, k: int, scores: Array) -> Hits:
        """`rows` start with those that have the alias."""
        own = np.concatenate([counts[:k], np.zeros(len(rows) - len(counts[:k]))])
        return Hits(self._ids.take(rows).to_pylist(), scores, own, float(counts.sum()))


class Shelf:
    """Keeps parts open. Each call names its parts, so a shelf that is made anew loses nothing."""

    def __init__(self) -> None:
        self._open: dict[str, Part] = {}

    def ask(self, root: str, parts: Sequence[Listed], method: str, *arguments: Any) -> list[Any]:
        """What a method of `Part` gives for each of the parts."""
        self._open = {p.folder: self._open.get(p.folder) or Part(root, p) for p in parts}
        for listed, part in zip(parts, self._open.values(), strict=True):
            if part.listed != listed:
                part.restrict(root, listed)
        return [getattr(part, method)(*arguments) for part in self._open.values()]
