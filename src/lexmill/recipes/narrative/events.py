"""Realis events: words that state what has happened."""

from collections.abc import Iterator
from functools import partial

from lexmill.curate.tokens import spacy_words
from lexmill.inference.cards import Card
from lexmill.inference.settings import Prediction
from lexmill.inference.trained import TrainedModel
from lexmill.recipes.narrative.measures import MEASURED
from lexmill.runtime import shards, tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tagging.lookup import commonest
from lexmill.tagging.rows import SCHEMA

EVENT = "EVENT"


@step(version=1)
def count_events(here: Step, model: Model, card: Card, stories: Step) -> Facts:
    count = partial(_counts, TrainedModel(model, card, Prediction()))
    return shards.map_table(here, MEASURED, stories, count, uses_model=True)


@step(version=1)
def look_up(here: Step, train: Step, rows: Step) -> Facts:
    """Each word gets its commonest training tag, in any letter case."""
    usual = commonest(
        (word.lower(), "O" if tag == "O" else f"B-{EVENT}", 1)
        for row in tables.read_rows(train)
        for word, tag in zip(row["words"], row["tags"], strict=True)
    )
    return shards.map_table(here, SCHEMA, rows, partial(_looked_up, usual))


def _looked_up(usual: dict[str, str], rows: Iterator[Row]) -> Iterator[Row]:
    return (row | {"tags": [usual.get(w.lower(), "O") for w in row["words"]]} for row in rows)


def _counts(tagger: TrainedModel, stories: Iterator[Row]) -> Iterator[Row]:
    for chunk in tables.batched(stories, 64):
        texts = [text for story in chunk for text in story["sentences"]]
        found = iter(tagger([{"text": text, "words": spacy_words(text)} for text in texts]))
        for story in chunk:
            counts = [sum(t != "O" for t in next(found)["tags"] or ()) for _ in story["sentences"]]
            yield {"story": {"events": sum(counts)}, "sentences": [{"events": n} for n in counts]}
