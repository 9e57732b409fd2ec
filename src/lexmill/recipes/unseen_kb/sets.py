"""A run's labelled documents and their knowledge bases, as steps of its plan."""

from collections.abc import Sequence
from dataclasses import dataclass

from lexmill.formats.entities import Columns
from lexmill.formats.mentions import read_documents
from lexmill.formats.sets import or_sample, set_names, take_share
from lexmill.recipes.unseen_kb.data import settle_ids
from lexmill.recipes.unseen_kb.settings import Data
from lexmill.retrieval import kb
from lexmill.runtime import storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Plan, Step

_SAMPLE = {
    "train": "films-mentions.csv",
    "kb": "films.csv",
    "test": "birds-mentions.csv",
    "test_kb": "birds.jsonl",
}


@dataclass(frozen=True)
class Labelled:
    documents: Step
    kb: Step


class Sets:
    def __init__(self, plan: Plan, given: Data, seed: int) -> None:
        self._plan, self._seed = plan, seed
        self._given = given = _checked(given)
        self.kbs: dict[str, Step] = {}
        self.train = self._read("train", given.train, given.kb)
        self._dev = self._read("dev", given.dev, given.kb)
        tests = self._read("test", given.test, given.test_kb)
        self.tests = dict(zip(set_names(given.test), tests, strict=True))
        self._tune = self._read("tune", given.tune, given.test_kb[:1] * len(given.tune))

    def stages(self) -> dict[str, tuple[list[Labelled], list[Labelled]]]:
        """What each stage trains on and holds out. Call it once the documents are read."""
        given, train, dev = self._given, self.train, self._dev
        if not dev:
            dev = self._share("dev", train, 0, given.held_out)
            train = self._share("train", train, given.held_out, 1)
        if not self._tune:
            return {"train": (train, dev)}
        count = tables.count_rows(*(own.documents for own in self._tune))
        held = min(given.tune_held_out / count, 0.5)
        tune = self._share("tune", self._tune, held, held + (1 - held) * given.tune_share)
        return {"train": (train, dev), "tune": (tune, self._share("tune-dev", self._tune, 0, held))}

    def _read(self, side: str, patterns: Sequence[str], kbs: Sequence[str]) -> list[Labelled]:
        plan, found = self._plan, []
        for number, (pattern, place) in enumerate(zip(patterns, kbs, strict=False), 1):
            name, entities = f"{side}{number}", self._kb(place)
            raw = plan.add(f"read-{name}", read_documents, find_inputs([pattern]), True)
            shown = storage.redact(pattern).rpartition("/")[2]
            found.append(Labelled(plan.add(name, settle_ids, raw, entities, shown), entities))
        return found

    def _kb(self, place: str) -> Step:
        if place not in self.kbs:
            name, columns = f"kb{len(self.kbs) + 1}", Columns(self._given.id_column)
            sources = kb.plan_sources(self._plan, name, find_inputs([place]), columns)
            self.kbs[place] = self._plan.add(name, kb.join_entities, sources, False)
        return self.kbs[place]

    def _share(self, side: str, sets: list[Labelled], start: float, end: float) -> list[Labelled]:
        found = []
        for number, own in enumerate(sets, 1):
            name = f"{side}{number}-share"
            part = self._plan.add(name, take_share, own.documents, start, end, self._seed)
            found.append(Labelled(part, own.kb))
        return found


def _checked(given: Data) -> Data:
    if not any((given.train, given.kb, given.dev, given.test, given.test_kb, given.tune)):
        return or_sample(given, __package__, **_SAMPLE)
    if not given.train:
        raise UserError("There is nothing to learn from. Give data.train and data.kb.")
    for side, kbs in (("train", "kb"), ("dev", "kb"), ("test", "test_kb")):
        counts = len(getattr(given, side)), len(getattr(given, kbs))
        if counts[0] != counts[1] and (counts[0] or side != "dev"):
            raise UserError(
                f"data.{side} has {counts[0]} paths and data.{kbs} has {counts[1]}. Give a "
                "knowledge base for each set of mentions, in the same order."
            )
    if given.tune and not given.test_kb:
        raise UserError("data.tune needs data.test and data.test_kb, whose first it links to.")
    return given
