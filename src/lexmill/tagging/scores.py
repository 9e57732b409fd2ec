"""Scores of predicted tags, as a step and as parts of a report."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lexmill.formats.conll import write_conll
from lexmill.metrics.spans import Counts, counts_by, span_scores, tagged_spans
from lexmill.report.blocks import Table
from lexmill.runtime import storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tagging.rows import passages

MEASURES = ("precision", "recall", "f1", "macro_f1", "token_f1")
SAMPLES, LONG = 15, 5


class Mention(NamedTuple):
    row: int
    first: int
    label: str
    words: tuple[str, ...]


def _case(mention: Mention) -> str:
    text = "".join(mention.words)
    if text.lower() == text.upper():
        return "no letters"
    if text.isupper() or text.islower():
        return "upper case" if text.isupper() else "lower case"
    return "capitalised" if " ".join(mention.words).istitle() else "mixed"


_GROUPS: dict[str, Callable[[Mention], str]] = {
    "type": lambda own: own.label,
    "length": lambda own: f"{LONG}+" if len(own.words) >= LONG else str(len(own.words)),
    "capitalisation": _case,
}


@step(version=1)
def score_tags(
    here: Step, rows: Step, results: Step, name: str, ignored: Sequence[str] = ()
) -> Facts:
    """Exact spans, as seqeval counts them. Writes the predictions as `NAME.conll`."""
    gold, found = _mentions(rows, results, ignored)
    groups = {title: counts_by(group, gold, found) for title, group in _GROUPS.items()}
    words = (
        {(one.row, one.first + n, one.label) for one in own for n in range(len(one.words))}
        for own in (gold, found)
    )
    metrics = span_scores(_GROUPS["type"], gold, found) | {"token_f1": Counts.of(*words).f1}
    with storage.write_atomically(here.path(f"files/{name}.conll")) as stream:
        write_conll(stream, tables.read_rows(results))
    wrong = [
        ["missed" if one in gold else "not in the gold tags", one.label, " ".join(one.words)]
        for one in tables.spread(sorted(gold ^ found), SAMPLES)
    ]
    return {"metrics": metrics, "counts": Counts.of(gold, found), "groups": groups, "wrong": wrong}


def sentence_counts(rows: Step, results: Step) -> list[Counts]:
    """What a bootstrap draws from. A span belongs to the sentence in which it starts."""
    starts = [
        (number, part.start)
        for number, row in enumerate(tables.read_rows(rows))
        for part in passages(row["words"], 0, row["tags"])
    ]
    counts = counts_by(lambda one: str(bisect.bisect(starts, one[:2])), *_mentions(rows, results))
    return [counts.get(str(number + 1), Counts(0, 0, 0)) for number in range(len(starts))]


def metrics_of(scored: Mapping[str, Step]) -> dict[str, float]:
    return {
        f"{name}_{measure}".replace("-", "_"): value
        for name, one in scored.items()
        for measure, value in one.facts()["metrics"].items()
    }


def summary_table(title: str, scored: Mapping[str, Step]) -> Table:
    facts = {name: one.facts()["metrics"] for name, one in scored.items()}
    return Table(title, ["Rows", *MEASURES], [[n, *map(f.get, MEASURES)] for n, f in facts.items()])


def detail_tables(name: str, scored: Step, groups: Sequence[str] = (*_GROUPS,)) -> Iterator[Table]:
    facts, columns = scored.facts(), ["Precision", "Recall", "F1", "Predicted", "Gold"]
    for title in groups:
        counts = {group: Counts(*own) for group, own in facts["groups"][title].items()}
        rows = [[group, *own.scores().values(), *own[1:]] for group, own in counts.items()]
        yield Table(f"{name}, by {title}", [title.capitalize(), *columns], rows)
    yield Table(f"{name}: mistakes", ["Kind", "Type", "Span"], facts["wrong"], folded=True)


def _mentions(
    rows: Step, results: Step, ignored: Sequence[str] = ()
) -> tuple[set[Mention], set[Mention]]:
    sides: tuple[set[Mention], set[Mention]] = set(), set()
    pairs = itertools.zip_longest(tables.read_rows(rows), tables.read_rows(results))
    for number, pair in enumerate(pairs):
        _require_alike(*pair)
        for side, row in zip(sides, pair, strict=True):
            for first, end, label in tagged_spans(row["tags"]):
                if label not in ignored:
                    side.add(Mention(number, first, label, tuple(row["words"][first:end])))
    return sides


def _require_alike(gold: Row | None, found: Row | None) -> None:
    if not (gold and found):
        raise UserError(
            f"The predictions and the gold tags differ in length: {(gold or found or {})['id']} "
            "is in one alone."
        )
    for number, (ours, theirs) in enumerate(
        itertools.zip_longest(gold["words"], found["words"]), 1
    ):
        if ours != theirs:
            raise UserError(
                f"Word {number} of {found['id']} is {theirs!r}, and of {gold['id']} {ours!r}. "
                "Predictions need the gold file's words, in the same rows."
            )
