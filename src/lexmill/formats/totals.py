"""The row of totals that ends many a spreadsheet. `Total` is also a word, and a company."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NAMES = {"total", "totals", "grand total", "sum"}


def may_name_total(name: str) -> bool:
    return name.rstrip(":").casefold() in _NAMES


def without_total[T: (float, NDArray[np.float32])](
    entries: Iterable[tuple[str, T]],
) -> Iterator[tuple[str, T]]:
    """Names with their numbers, less one that is called so and holds the sum of those before it."""
    total: Any = 0.0
    for number, (name, value) in enumerate(entries):
        if not (number > 1 and may_name_total(name) and np.allclose(total, value, 1e-3, 1e-3)):
            total = total + value
            yield name, value
