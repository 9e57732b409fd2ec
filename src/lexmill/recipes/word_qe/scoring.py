"""A model's chances of BAD, its thresholds and its scores, and those of a look-up baseline."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from lexmill.formats import wmt
from lexmill.inference.cards import Card
from lexmill.inference.predictor import Predictor
from lexmill.metrics.binary import best_threshold, binary_scores
from lexmill.recipes.word_qe.estimator import tags_of
from lexmill.recipes.word_qe.task import GapTag
from lexmill.runtime import storage, tables
from lexmill.runtime.settings import Precision
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

PARTS = {**{kind: [kind] for kind in wmt.KINDS}, "target": ["word", "gap"]}
MEASURES = {"f1_ok": "f1_no", "f1_bad": "f1", "f1_multi": "f1_multi", "mcc": "mcc"}


@step(version=1, uses_model=True)
def evaluate(
    here: Step, task: GapTag, precision: Precision, dev: Step, sets: Mapping[str, Step]
) -> Facts:
    """Chooses each kind's threshold on `dev`, then scores `sets` and writes their tags."""
    chances = partial(_chances, Predictor(task, precision))
    rows = list(tables.read_rows(dev))
    found = list(chances(rows))
    thresholds = {
        kind: best_threshold(_bad(rows, [kind]), _pooled(found, f"{kind}_scores"), "f1_multi")
        for kind in wmt.KINDS
    }
    scores = {"dev": _scores(rows, [tags_of(own, thresholds) for own in found])} if rows else {}
    for name, table in sets.items():
        rows = list(tables.read_rows(table))
        tags = [tags_of(own, thresholds) for own in chances(rows)]
        scores[name] = _scores(rows, tags)
        for part in wmt.TAG_FILES:
            with storage.write_atomically(here.path(f"files/{name}.{part}")) as stream:
                wmt.write_tags(part, stream, tags)
    return {"thresholds": thresholds, "scores": scores}


@step(version=1)
def write_thresholds(here: Step, card: Card, evaluated: Step) -> Facts:
    replace(card, own=evaluated.facts()["thresholds"]).write(here.path("files"))
    return {}


@step(version=1)
def look_up(here: Step, train: Step, rows: Step) -> Facts:
    """A word is BAD if it is new, or was BAD more often than most. A gap goes by the next word."""
    seen: dict[str, Counter[str]] = {kind: Counter() for kind in wmt.KINDS}
    bad: dict[str, Counter[str]] = {kind: Counter() for kind in wmt.KINDS}
    for row in tables.read_rows(train):
        for kind, words in _keys(row).items():
            seen[kind].update(words)
            tagged = zip(words, row[f"{kind}_tags"], strict=True)
            bad[kind].update(word for word, tag in tagged if tag == "BAD")
    usual = {kind: bad[kind].total() / max(seen[kind].total(), 1) for kind in wmt.KINDS}
    gold = list(tables.read_rows(rows))
    chances = (
        {
            f"{kind}_scores": [bad[kind][w] / seen[kind][w] if seen[kind][w] else 1 for w in words]
            for kind, words in _keys(row).items()
        }
        for row in gold
    )
    return {"scores": _scores(gold, [tags_of(own, usual) for own in chances])}


def _keys(row: Row) -> dict[str, list[str]]:
    mt = wmt.words_of(row["pair"])
    return {"source": wmt.words_of(row["text"]), "word": mt, "gap": [*mt, ""]}


def _chances(predict: Predictor, rows: Iterable[Row]) -> Iterator[Row]:
    for chunk in tables.batched(rows, 2048):
        asked = [{"text": row["text"], "pair": row["pair"]} for row in chunk]
        yield from map(predict.task.result, asked, predict(asked))


def _scores(gold: Sequence[Row], found: Sequence[Row]) -> dict[str, float]:
    """Over all words at once."""
    parts = {p: binary_scores(_bad(gold, own), _bad(found, own)) for p, own in PARTS.items()}
    return {f"{p}_{name}": own[key] for p, own in parts.items() for name, key in MEASURES.items()}


def _bad(rows: Sequence[Row], kinds: Sequence[str]) -> list[bool]:
    return [tag == "BAD" for kind in kinds for tag in _pooled(rows, f"{kind}_tags")]


def _pooled(rows: Sequence[Row], column: str) -> list[float | str]:
    return [value for row in rows for value in row[column]]
