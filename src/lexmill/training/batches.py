"""The order of the data. Batch n is a pure function of the seed, n and the encoded table.

Each epoch shuffles the table's row groups, and then the rows inside windows of several groups.
Only one window is in memory, however large the table.
"""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lexmill.runtime import tables
from lexmill.runtime.tables import Row

WINDOW_GROUPS = 128


class Batches:
    def __init__(self, shards: Sequence[str], batch_size: int, seed: int) -> None:
        self._batch_size, self._seed = batch_size, seed
        self._groups: list[tuple[str, int]] = []
        sizes = []
        for uri in shards:
            with tables.open_shard(uri) as shard:
                for index in range(shard.num_row_groups):
                    self._groups.append((uri, index))
                    sizes.append(shard.metadata.row_group(index).num_rows)
        self._sizes = np.array(sizes, dtype=np.int64)
        self.rows = sum(sizes)
        self.per_epoch = math.ceil(self.rows / batch_size)
        self._epoch, self._start, self._window = -1, 0, pa.table({})

    def get(self, number: int) -> list[Row]:
        """Global batch `number`, with a `seed` for each example. An epoch's last may be short."""
        epoch, index = divmod(number, self.per_epoch)
        first = position = index * self._batch_size
        end = min(position + self._batch_size, self.rows)
        parts = []
        while position < end:
            if epoch != self._epoch or not 0 <= position - self._start < len(self._window):
                self._load(epoch, position)
            parts.append(self._window.slice(position - self._start, end - position))
            position += len(parts[-1])
        rows = enumerate(pa.concat_tables(parts).to_pylist(), first)
        return [row | {"seed": [self._seed, epoch, place]} for place, row in rows]

    def _load(self, epoch: int, position: int) -> None:
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._groups))
        starts = np.concatenate([[0], np.cumsum(self._sizes[order])])[:-1:WINDOW_GROUPS]
        number = int(np.searchsorted(starts, position, side="right")) - 1
        parts = []
        for group in order[number * WINDOW_GROUPS : (number + 1) * WINDOW_GROUPS]:
            uri, index = self._groups[group]
            with tables.open_shard(uri) as shard:
                parts.append(shard.read_row_group(index))
        window = pa.concat_tables(parts)
        shuffled = np.random.default_rng([self._seed, epoch, number + 1]).permutation(len(window))
        self._epoch, self._start, self._window = epoch, int(starts[number]), window.take(shuffled)
