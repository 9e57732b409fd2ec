"""Nearest neighbours among unit vectors, by FAISS."""

import math
from pathlib import Path
from typing import Any, Literal

import faiss
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Kind = Literal["flat", "hnsw", "ivfpq"]

FLAT_UP_TO, HNSW_UP_TO = 50_000, 300_000
LEAST_IVFPQ = 1000
"""Fewer vectors cannot train its codes."""
CHUNK = 1 << 16
_VECTORS, _SEARCHER = "vectors.npy", "vectors.faiss"


def kind_for(count: int, wanted: str = "auto") -> Kind:
    if wanted == "auto":
        return "flat" if count < FLAT_UP_TO else "hnsw" if count < HNSW_UP_TO else "ivfpq"
    if wanted == "ivfpq" and count >= LEAST_IVFPQ:
        return "ivfpq"
    return "hnsw" if wanted == "hnsw" else "flat"


def allocate(folder: Path, count: int, size: int) -> Array:
    """The file that holds the vectors in 16 bits, to be filled."""
    return np.lib.format.open_memmap(folder / _VECTORS, "w+", np.float16, (count, size))


def build(folder: Path, vectors: Array, kind: Kind) -> None:
    if kind == "flat":
        return
    count, size = vectors.shape
    lists = min(2 ** round(math.log2(2 * math.sqrt(count))), count // 40)
    codes = size // 2 if size % 2 == 0 else size
    layout = "HNSW32,SQfp16" if kind == "hnsw" else f"IVF{lists},PQ{codes}x4fsr"
    index = faiss.index_factory(size, layout, faiss.METRIC_INNER_PRODUCT)
    if kind == "hnsw":
        index.hnsw.efConstruction = 80
    else:
        drawn = np.random.default_rng(0).choice(count, min(count, 48 * lists), replace=False)
        index.train(vectors[np.sort(drawn)].astype(np.float32))
    for start in range(0, count, CHUNK):
        index.add(vectors[start : start + CHUNK].astype(np.float32))
    faiss.write_index(index, str(folder / _SEARCHER))


class Vectors:
    """FAISS proposes rows, and the stored vectors, which stay on disk, give their exact scores.

    Where FAISS has GPUs, the search is exact, whatever the kind.
    """

    def __init__(self, folder: Path, kind: Kind) -> None:
        self.stored: Array = np.asarray(np.load(folder / _VECTORS, mmap_mode="r"))
        self._kind = "flat" if faiss.get_num_gpus() else kind
        self._index: Any = (
            None if self._kind == "flat" else faiss.read_index(str(folder / _SEARCHER))
        )
        self._rows: Array | None = None
        self._selector: Any = None

    def restrict(self, alive: Array) -> None:
        """Says which rows may be found. Call it before the first search."""
        if self._kind != "flat":
            self._bits = np.packbits(alive, bitorder="little")  # FAISS only points to them
            self._selector = None if alive.all() else faiss.IDSelectorBitmap(self._bits)
            return
        self._rows, self._index = np.flatnonzero(alive), faiss.IndexFlatIP(self.stored.shape[1])
        for start in range(0, len(self._rows), CHUNK):
            self._index.add(self.stored[self._rows[start : start + CHUNK]].astype(np.float32))
        if faiss.get_num_gpus():
            options = faiss.GpuMultipleClonerOptions()
            options.shard = options.useFloat16 = True
            self._index = faiss.index_cpu_to_all_gpus(self._index, options)

    def propose(self, queries: Array, k: int) -> list[Array]:
        """For each query, rows that should hold its k nearest."""
        options, k = None, min(k, len(self.stored))
        if self._kind == "hnsw":
            options = faiss.SearchParametersHNSW(efSearch=max(4 * k, 256), sel=self._selector)
        elif self._kind == "ivfpq":
            probes = max(self._index.nlist // 16, 24)
            options, k = faiss.SearchParametersIVF(nprobe=probes, sel=self._selector), 3 * k
        _, found = self._index.search(queries, k, params=options)
        hits = [row[row >= 0] for row in found]  # FAISS fills up with -1
        return hits if self._rows is None else [self._rows[row] for row in hits]

    def scores(self, query: Array, rows: Array) -> Array:
        return np.asarray(np.einsum("ij,j->i", self.stored[rows].astype(np.float32), query))
