"""The table that each measure of stories gives, and the tables of all of them that users get."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from lexmill.curate.words import words
from lexmill.formats.writing import write_rows
from lexmill.recipes.narrative.stories import NUMBERS
from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

MEASURED = pa.schema({"story": NUMBERS, "sentences": pa.list_(NUMBERS)})
"""A row for each story, in order: its measures by name, and perhaps those of each sentence."""
LENGTH = "words"
COUNTS = ("events", "commonsense")
"""These grow with a story's length."""


def measured_stories(stories: Step, measures: Sequence[Step]) -> Iterator[Row]:
    """With `measures`, and a map of those of each sentence in `of_sentences`."""
    for story, *found in zip(*map(tables.read_rows, [stories, *measures]), strict=True):
        whole = {LENGTH: len(words(story["text"]))} | {
            k: v for own in found for k, v in own["story"]
        }
        each = zip(
            story["sentences"], *(o["sentences"] for o in found if o["sentences"]), strict=True
        )
        parts = [{k: v for own in maps for k, v in own} for _, *maps in each]
        yield story | {"measures": whole, "of_sentences": parts}


@step(version=1)
def write_measures(here: Step, stories: Step, measures: Sequence[Step]) -> Facts:
    def whole() -> Iterator[Row]:
        for story in measured_stories(stories, measures):
            yield story["measures"] | {"id": story["id"], "group": story["group"]}

    def parts() -> Iterator[Row]:
        for story in measured_stories(stories, measures):
            for n, (text, own) in enumerate(
                zip(story["sentences"], story["of_sentences"], strict=True), 1
            ):
                yield {"id": story["id"], "sentence": str(n), "text": text} | own

    for name, rows, texts in (
        ("stories", whole, ["id", "group"]),
        ("sentences", parts, ["id", "sentence", "text"]),
    ):
        kinds = dict.fromkeys(texts, pa.string())
        kinds |= {key: pa.float64() for row in rows() for key in row if key not in texts}
        write_rows(here.path(f"files/{name}.csv"), pa.schema(kinds), rows())
    return {}
