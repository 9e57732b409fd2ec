"""The baseline that tags the longest known name at each place."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from lexmill.metrics.spans import Span, bio_tags, tagged_spans
from lexmill.runtime import shards, tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tagging.rows import SCHEMA


@step(version=1)
def memorise(here: Step, train: Step, rows: Step) -> Facts:
    """The names are the training spans, each with its commonest type."""
    spans = (
        (tuple(row["words"][first:end]), kind, 1)
        for row in tables.read_rows(train)
        for first, end, kind in tagged_spans(row["tags"])
    )
    return tag_names(here, commonest(spans), rows)


def commonest[K](counted: Iterable[tuple[K, str, int]]) -> dict[K, str]:
    """From keys, labels and counts, each key's commonest label. A tie goes to the first."""
    seen: dict[K, Counter[str]] = defaultdict(Counter)
    for key, label, count in counted:
        seen[key][label] += count
    return {key: own.most_common(1)[0][0] for key, own in seen.items()}


class Names:
    """Finds the longest name at each place."""

    def __init__(self, types: Mapping[tuple[str, ...], str]) -> None:
        """`types` are by each name's words."""
        self._types, self._longest = types, Counter[str]()
        for name in types:
            self._longest[name[0]] = max(self._longest[name[0]], len(name))

    def __call__(self, words: Sequence[str]) -> Iterator[Span]:
        at = 0
        while at < len(words):
            ends = range(min(at + self._longest[words[at]], len(words)), at, -1)
            if end := next((end for end in ends if tuple(words[at:end]) in self._types), 0):
                yield at, end, self._types[tuple(words[at:end])]
            at = end or at + 1


def tag_names(here: Step, types: Mapping[tuple[str, ...], str], rows: Step) -> Facts:
    return shards.map_table(here, SCHEMA, rows, partial(_tagged, Names(types)))


def _tagged(names: Names, rows: Iterator[Row]) -> Iterator[Row]:
    return (row | {"tags": bio_tags(names(row["words"]), len(row["words"]))} for row in rows)
