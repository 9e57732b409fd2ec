"""The generator's recall, the weight of the index's score, and a reranker's accuracy."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from statistics import fmean

from lexmill.formats import linked
from lexmill.linking.candidates import Lookup, with_candidates
from lexmill.linking.mixing import MODEL_ALONE, Mix, Scored, fit_mix
from lexmill.linking.steps import open_index
from lexmill.recipes.unseen_kb.ranker import Card, Reranker
from lexmill.runtime import tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step

RECALL_AT = (1, 8, 32)


@step(version=1, uses_model=True)
def find_candidates(here: Step, documents: Step, index: Step, k: int) -> Facts:
    """The right entity is never added: a miss here is an error of the reranker too."""
    opened, depths = open_index(index), sorted({*RECALL_AT, k})
    chunks = tables.batched(tables.read_rows(documents), 64)
    rows = [row for chunk in chunks for row in with_candidates(opened, chunk, Lookup(depths[-1]))]
    mentions = [one for row in rows for one in row["mentions"]]
    recall = {
        str(depth): fmean(not set(m["gold"]).isdisjoint(m["candidates"][:depth]) for m in mentions)
        for depth in depths * bool(mentions)
    }
    for one in mentions:
        one |= {key: one[key][:k] for key in ("candidates", "priors")}
    return tables.write_table(here, linked.SCHEMA, rows) | {
        "recall": recall,
        "mentions": len(mentions),
    }


@step(version=1, uses_model=True)
def weigh_index(here: Step, model: Model, card: Card, sets: Sequence[tuple[Step, Step]]) -> Facts:
    """`sets` are dev documents with candidates, and their indexes."""
    scored = [one for own in sets for _, one in _scored(model, card, *own)]
    mix = fit_mix(scored) if card.reranking.prior else MODEL_ALONE
    return {
        "mix": asdict(mix),
        "mentions": len(scored),
        "accuracy": mix.accuracy(scored),
        "alone": MODEL_ALONE.accuracy(scored),
    }


@step(version=1, uses_model=True)
def score_set(
    here: Step, model: Model, card: Card, weighed: Step, documents: Step, index: Step
) -> Facts:
    mix, by_type = Mix(**weighed.facts()["mix"]), dict[str, list[Scored]]()
    for kind, one in _scored(model, card, documents, index):
        by_type.setdefault(kind, []).append(one)
    scored = [one for own in by_type.values() for one in own]
    types = {kind: [mix.accuracy(own), len(own)] for kind, own in sorted(by_type.items()) if kind}
    return {"accuracy": mix.accuracy(scored), "alone": MODEL_ALONE.accuracy(scored), "types": types}


def _scored(model: Model, card: Card, documents: Step, index: Step) -> Iterator[tuple[str, Scored]]:
    rows = list(tables.read_rows(documents))
    logits = Reranker(model, card, open_index(index)).logits(rows)
    for one, own in zip((one for row in rows for one in row["mentions"]), logits, strict=True):
        is_right = [id in one["gold"] for id in one["candidates"]]
        yield one["type"], Scored(one["priors"], own.tolist(), is_right)
