"""Papers' sentences as rows for the detector and for the taggers."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row
from lexmill.tagging import rows as tagged

SCHEMA = pa.schema([*tagged.SCHEMA, ("label", pa.string())])
_, EXPERIMENT = LABELS = ("other", "experiment")


@step(version=1)
def all_sentences(here: Step, corpus: Step, papers: Sequence[str], drop: float, seed: int) -> Facts:
    """`drop` is the share of those about no experiment that is left out."""

    def outcomes() -> Iterator[Outcome]:
        for row, own in _sentences(corpus, papers):
            if own["is_experiment"] or not tagged.is_drawn(row, drop, seed):
                yield row | {"label": LABELS[own["is_experiment"]]}
            else:
                yield Rejected("no experiment, and drawn to be left out", row["text"])

    return tables.write_table(here, SCHEMA, outcomes())


@step(version=1)
def experiment_sentences(here: Step, corpus: Step, papers: Sequence[str], layer: str) -> Facts:
    rows = (
        row | {"tags": own[layer]}
        for row, own in _sentences(corpus, papers)
        if own["is_experiment"]
    )
    return tables.write_table(here, SCHEMA, rows)


def named_papers(corpus: Step, names: Sequence[str]) -> Iterator[Row]:
    wanted = set(names)
    return (paper for paper in tables.read_rows(corpus) if paper["id"] in wanted)


def _sentences(corpus: Step, papers: Sequence[str]) -> Iterator[tuple[Row, Row]]:
    """Each as a row, and as the corpus has it."""
    for paper in named_papers(corpus, papers):
        for own in paper["sentences"]:
            row = {"id": f"{paper['id']}:{own['start']}", "document": paper["id"]}
            row |= {"text": paper["text"][own["start"] : own["end"]], "words": own["words"]}
            yield row, own
