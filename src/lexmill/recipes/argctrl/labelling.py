"""The steps that give sentences a stance and aspects, where they came without."""

from collections.abc import Iterator
from functools import partial

from lexmill.formats.arguments import NO_ARGUMENT
from lexmill.recipes.argctrl.aspects import AspectFinder, AspectModel
from lexmill.recipes.argctrl.mining import SENTENCES, require_rows
from lexmill.recipes.argctrl.stance import StanceLabeller, StanceModels
from lexmill.runtime import shards
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row, batched

CHUNK_ROWS = 1024


@step(version=1)
def label_stances(here: Step, sentences: Step, models: StanceModels) -> Facts:
    label = partial(_with_stances, StanceLabeller(models))
    facts = shards.map_table(here, SENTENCES, sentences, label, uses_model=True)
    return require_rows(facts, "No sentence is an argument. Lower label.margin, or add input.")


@step(version=1)
def label_aspects(here: Step, arguments: Step, model: AspectModel) -> Facts:
    label = partial(_with_aspects, AspectFinder(model))
    return shards.map_table(here, SENTENCES, arguments, label, uses_model=True)


def _with_stances(labeller: StanceLabeller, rows: Iterator[Row]) -> Iterator[Outcome]:
    for chunk in batched(rows, CHUNK_ROWS):
        todo = [row for row in chunk if row["stance"] is None]
        for row, stance in zip(todo, labeller.label(*topics_and_texts(todo)), strict=True):
            row["stance"] = stance
        for row in chunk:
            yield Rejected("not an argument", row["text"]) if row["stance"] == NO_ARGUMENT else row


def _with_aspects(finder: AspectFinder, rows: Iterator[Row]) -> Iterator[Outcome]:
    for chunk in batched(rows, CHUNK_ROWS):
        todo = [row for row in chunk if row["aspects"] is None]
        for row, spans in zip(todo, finder.find(*topics_and_texts(todo)), strict=True):
            row["aspects"] = [row["text"][start:end] for start, end in spans]
        yield from chunk


def topics_and_texts(rows: list[Row]) -> tuple[list[str], list[str]]:
    return [row["topic"] for row in rows], [row["text"] for row in rows]
