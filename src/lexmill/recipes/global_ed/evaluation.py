"""The weight of the prior, and the scores of each decoder with and without it."""

import bisect
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import get_args

from lexmill.formats.linked import surface
from lexmill.linking.mixing import MODEL_ALONE, Mix, Scored, fit_mix
from lexmill.linking.steps import open_index
from lexmill.recipes.global_ed import vocabulary
from lexmill.recipes.global_ed.ranker import Card, Disambiguator
from lexmill.recipes.global_ed.settings import Decoding, Order, Split
from lexmill.runtime import tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

FREQUENCIES = {"0": 0, "1 to 10": 10, "11 to 50": 50, "over 50": float("inf")}


@dataclass(frozen=True)
class Trained:
    model: Model
    max_length: int
    entities: Step
    index: Step
    split: Split

    def load(self) -> Disambiguator:
        card = Card(self.max_length, Decoding("local", self.split, prior=True), MODEL_ALONE)
        rows = vocabulary.read_vocabulary(self.entities.path("files"))
        return Disambiguator(self.model, card, open_index(self.index), rows)


@step(version=1, uses_model=True)
def weigh_prior(here: Step, trained: Trained, dev: Step) -> Facts:
    documents, ranker = list(tables.read_rows(dev)), trained.load()
    answers, scored = ranker.answers(documents, ranker.described(documents)), []
    for mention, answer in _paired(documents, answers):
        logits = [answer["scores"][id] for id in mention["candidates"]]
        is_right = [id in mention["gold"] for id in mention["candidates"]]
        scored.append(Scored(mention["priors"], logits, is_right))
    return {"mix": asdict(fit_mix(scored)), "mentions": len(scored)}


@step(version=1, uses_model=True)
def score_set(
    here: Step, trained: Trained, weighed: Step, documents: Step, links: Sequence[Step]
) -> Facts:
    rows, ranker = list(tables.read_rows(documents)), trained.load()
    counts, described = Counter[str](), ranker.described(rows)
    for row in (row for table in links for row in tables.read_rows(table, ["id", "aliases"])):
        counts[row["id"]] += sum(alias["count"] for alias in row["aliases"])
    firsts = [[{"id": next(iter(m["candidates"]), None)} for m in d["mentions"]] for d in rows]
    systems, decisions = {"first": scores(_paired(rows, firsts), counts)}, {}
    mixes = {"": MODEL_ALONE, "_prior": Mix(**weighed.facts()["mix"])}
    for order, suffix in itertools.product(get_args(Order), mixes):
        ranker.decoding = replace(ranker.decoding, order=order, prior=bool(suffix))
        ranker.mix = mixes[suffix]
        answers = ranker.answers(rows, described)
        systems[order + suffix] = scores(_paired(rows, answers), counts)
        decisions[order + suffix] = [
            [a["step"], surface(rows[0], m), a["id"], a["score"], " | ".join(m["gold"]) or "NIL"]
            for m, a in (_paired(rows[:1], answers[:1], nil=True))[:40]
            if a["id"]
        ]
    return {"systems": systems, "decisions": decisions}


def scores(pairs: Sequence[tuple[Row, Row]], counts: Mapping[str, float]) -> Facts:
    """Over the mentions that have an entity. Recall is the in-KB accuracy."""
    right = sum(answer["id"] in mention["gold"] for mention, answer in pairs)
    answered = sum(bool(mention["candidates"]) for mention, _ in pairs)
    by_frequency: dict[str, list[bool]] = {name: [] for name in FREQUENCIES}
    for mention, answer in pairs:
        if not set(mention["gold"]).isdisjoint(mention["candidates"]):
            bucket = bisect.bisect_left([*FREQUENCIES.values()], counts.get(mention["gold"][0], 0))
            by_frequency[[*FREQUENCIES][bucket]].append(answer["id"] in mention["gold"])
    return {
        "mentions": len(pairs),
        "accuracy": right / max(len(pairs), 1),
        "precision": right / max(answered, 1),
        "f1": 2 * right / max(answered + len(pairs), 1),
        "candidate_recall": sum(map(len, by_frequency.values())) / max(len(pairs), 1),
        "by_frequency": {name: [sum(own), len(own)] for name, own in by_frequency.items()},
    }


def _paired(
    documents: Sequence[Row], answers: Sequence[Sequence[Row]], *, nil: bool = False
) -> list[tuple[Row, Row]]:
    return [
        (mention, answer)
        for document, own in zip(documents, answers, strict=True)
        for mention, answer in zip(document["mentions"], own, strict=True)
        if mention["gold"] or nil
    ]
