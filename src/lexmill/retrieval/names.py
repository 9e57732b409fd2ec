"""Finds entities by how their names are spelt: exactly, and by shared runs of three characters."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from lexmill.retrieval.vectors import Array
from lexmill.runtime.shards import stable_hash
from lexmill.runtime.tables import Row

BITS = 20
MAX_CHARS = 160
MAX_SPELLINGS = 64
SHORT_VALUE = 32

_ACCENTS = re.compile("[\u0300-\u036f]")
LETTER = r"[^\W_]|[\u0300-\u036f\u0900-\u0963\u0966-\u0eff]"
"""Python counts neither accents nor the vowel signs of South Asian scripts as parts of words."""
_WORDS = re.compile(f"(?:{LETTER})+")
_INNER_MARKS = re.compile(r"(?<=\w)[-/.'’](?=\w)")


def normalised(text: str) -> str:
    """`Déjà-Vu!` is `deja vu`."""
    plain = text if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return " ".join(_WORDS.findall(plain.casefold()))


def alias_key(text: str) -> int:
    spelt = text.replace("+", " plus ").replace("#", " sharp ")  # C, C++ and C# differ
    return stable_hash(f"={normalised(spelt) or text}")


def id_key(id: str) -> int:
    return stable_hash(f"#{id}")


def spellings(entity: Row) -> list[str]:
    """Its commonest names, and its first name with its short values, such as a model's number."""
    aliases = sorted(entity["aliases"], key=lambda alias: (-alias["count"], alias["text"]))
    names = [alias["text"] for alias in aliases[:MAX_SPELLINGS]]
    first, *rest = (attribute["value"] for attribute in entity["attributes"])
    short = [value for value in rest if len(value) <= SHORT_VALUE and value not in names]
    return list(dict.fromkeys([*names, first, " ".join([first, *short[:8]])]))


def trigrams(texts: Sequence[str]) -> sparse.csr_array:
    """Of shape (texts, 2 ** BITS), with 1 for each hashed trigram that a text has."""
    padded = [f" {normalised(_INNER_MARKS.sub('', text[:MAX_CHARS]))} " for text in texts]
    codes = np.frombuffer("".join(padded).encode("utf-32-le"), np.uint32).astype(np.uint64)
    owners = np.repeat(np.arange(len(texts), dtype=np.int32), [len(text) for text in padded])
    mixed = (codes[:-2] << 42 | codes[1:-1] << 21 | codes[2:]) * np.uint64(0x9E3779B97F4A7C15)
    inside = owners[:-2] == owners[2:]
    places = owners[:-2][inside], (mixed[inside] >> (64 - BITS)).astype(np.int32)
    found = sparse.csr_array((np.ones(inside.sum(), np.float32), places), (len(texts), 1 << BITS))
    found.data[:] = 1
    return found


def rarities(entities: Iterable[Row]) -> Array:
    """Each trigram's inverse document frequency."""
    texts = [spellings(entity)[-1] for entity in entities]
    counts = np.bincount(trigrams(texts).indices, minlength=1 << BITS)
    return np.asarray(1 + np.log((len(texts) + 1) / (counts + 1)), np.float16)


def weighted(texts: Sequence[str], weights: Array) -> sparse.csr_array:
    """Unit vectors, so that a product is a cosine."""
    found = trigrams(texts)
    found.data = weights[found.indices].astype(np.float32)
    owners = np.repeat(np.arange(len(texts)), np.diff(found.indptr))
    found.data /= np.sqrt(np.bincount(owners, found.data**2))[owners]
    return found


class Keys:
    """From the hashes of aliases and ids to rows. A key's rows come by falling count."""

    def __init__(self, folder: Path) -> None:
        self._keys, self._rows, self._counts = _load(folder, "keys", "key-rows", "key-counts")

    @staticmethod
    def entries(entities: Sequence[Row], first_row: int) -> Array:
        """Another id has the count 0, and so comes after the entity whose own it is."""
        found: dict[tuple[int, int], float] = {}
        for row, entity in enumerate(entities, first_row):
            found |= {(id_key(id), row): 0 for id in entity["also"]}
            found[id_key(entity["id"]), row] = 1
            for alias in entity["aliases"]:
                place = alias_key(alias["text"]), row
                found[place] = found.get(place, 0) + alias["count"]
        columns = [("key", np.int64), ("row", np.int32), ("count", np.float32)]
        return np.array([(*place, count) for place, count in found.items()], columns)

    @staticmethod
    def save(folder: Path, parts: Sequence[Array]) -> None:
        joined = np.concatenate(parts)
        joined = joined[np.lexsort((-joined["count"], joined["key"]))]
        _save(
            folder,
            {"keys": joined["key"], "key-rows": joined["row"], "key-counts": joined["count"]},
        )

    def find(self, keys: Sequence[int], alive: Array) -> list[tuple[Array, Array]]:
        """Each key's rows and counts."""
        starts, ends = (self._keys.searchsorted(keys, side).tolist() for side in ("left", "right"))
        nothing, found = (self._rows[:0], self._counts[:0]), []
        for start, end in zip(starts, ends, strict=True):
            if start == end:
                found.append(nothing)
            else:
                kept = alive[rows := self._rows[start:end]]
                found.append((rows[kept], self._counts[start:end][kept]))
        return found


class Spellings:
    """An inverted index from trigrams to the spellings of entities."""

    def __init__(self, folder: Path) -> None:
        *matrix, self._owners = _load(folder, "weights", "spellings", "starts", "owners")
        self._matrix = sparse.csr_array(tuple(matrix), (1 << BITS, len(self._owners)))

    @staticmethod
    def save(folder: Path, parts: Sequence[sparse.csr_array], counts: Sequence[int]) -> None:
        """`counts` says how many of the spellings each entity has."""
        matrix = sparse.vstack(parts).tocsc()
        arrays = {"weights": matrix.data, "spellings": matrix.indices, "starts": matrix.indptr}
        _save(
            folder, arrays | {"owners": np.repeat(np.arange(len(counts), dtype=np.int32), counts)}
        )

    def cosines(self, queries: sparse.csr_array) -> Iterator[Array]:
        """Each query's, with every spelling. A sparse product would take four times as long."""
        for start, end in itertools.pairwise(queries.indptr):
            yield queries.data[start:end] @ self._matrix[queries.indices[start:end]]

    def nearest(self, cosines: Array, alive: Array, k: int) -> Array:
        """The k living entities with the best spellings. Mostly, a high bar leaves enough."""
        for bar in cosines.max() * np.array([0.8, 0.6, 0.45, 0.3, 0.15, 0], np.float32):
            (above,) = (cosines > bar).nonzero()
            owners = self._owners[above[np.argsort(-cosines[above], kind="stable")]]
            owners = owners[alive[owners]]
            if len(firsts := np.unique(owners, return_index=True)[1]) >= k:
                break
        return np.asarray(owners[np.sort(firsts)[:k]])

    def best(self, cosines: Array, entities: Array) -> Array:
        """For each entity, the cosine of its nearest spelling."""
        rows = entities.astype(self._owners.dtype)
        starts, ends = (self._owners.searchsorted(rows, side) for side in ("left", "right"))
        places = starts[:, None] + np.arange((ends - starts).max(initial=1))
        return np.asarray(cosines[np.minimum(places, ends[:, None] - 1)].max(1))


def _save(folder: Path, arrays: dict[str, Array]) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def _load(folder: Path, *names: str) -> list[Array]:
    return [np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names]
