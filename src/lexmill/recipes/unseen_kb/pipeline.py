"""The steps of `unseen-kb`: knowledge bases, the generator, indexes, rerankers and scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import resources

import msgspec

from lexmill.formats.entities import Columns
from lexmill.formats.mentions import read_documents
from lexmill.linking.mixing import Mix
from lexmill.linking.steps import set_names, take_share, write_card
from lexmill.recipes.unseen_kb import data, evaluation
from lexmill.recipes.unseen_kb.generator import Generate
from lexmill.recipes.unseen_kb.ranker import Card
from lexmill.recipes.unseen_kb.reranking import LearnRerank
from lexmill.recipes.unseen_kb.results import OWN, collect_results, run_name
from lexmill.recipes.unseen_kb.settings import Data, Flattening, Settings
from lexmill.retrieval import kb
from lexmill.retrieval.building import plan_index
from lexmill.retrieval.encoder import find_encoder
from lexmill.running import Results
from lexmill.runtime import storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Plan, Step
from lexmill.training.settings import Training
from lexmill.training.steps import plan_training


@dataclass(frozen=True)
class _Labelled:
    """Documents, and the name of their knowledge base."""

    documents: Step
    kb: str


@dataclass(frozen=True)
class _Stage:
    """A reranker's training: its rows, its held-out rows, and those as documents with indexes."""

    name: str
    settings: Training
    rows: Step
    dev_rows: Step
    dev: list[tuple[Step, Step]]


class _Planner:
    def __init__(self, settings: Settings, plan: Plan) -> None:
        self.settings, self.plan, self.data = settings, plan, _checked(settings.data)
        self.kbs: dict[str, Step] = {}
        self.indexes: dict[str, Step] = {}
        self._names: dict[str, str] = {}
        self.task = LearnRerank(find_model(settings.model), lengths=settings.rerank)
        self.task.check()
        self.encoder = find_encoder(settings.retrieve.model)
        for training in (settings.generator, settings.train, settings.tune):
            training.check()
        given = self.data
        self.train = self._read("train", given.train, given.kb)
        self.dev = self._read("dev", given.dev, given.kb)
        self.tests = dict(
            zip(set_names(given.test), self._read("test", given.test, given.test_kb), strict=True)
        )
        self.tune = self._read("tune", given.tune, given.test_kb[:1] * len(given.tune))
        trained_on = [self.kbs[name] for name in dict.fromkeys(own.kb for own in self.train)]
        self.attributes = plan.add("attributes", kb.count_attributes, trained_on)

    def plan_models(self) -> None:
        settings, plan, given = self.settings, self.plan, self.data
        train, dev = self.train, self.dev
        if not dev:
            dev, train = (
                self._share("dev", train, 0, given.held_out),
                self._share("train", train, given.held_out, 1),
            )
        encoder = self._plan_generator(train, dev) if settings.retrieve.trained else self.encoder
        for name, entities in self.kbs.items():
            self.indexes[name] = plan_index(
                plan, f"{name}-index", entities, encoder, settings.index
            )
        stages = [self._stage("train", settings.train, train, dev)]
        if self.tune:
            held = min(
                given.tune_held_out / tables.count_rows(*(t.documents for t in self.tune)), 0.5
            )
            tune = self._share("tune", self.tune, held, held + (1 - held) * given.tune_share)
            stages.append(
                self._stage(
                    "tune", settings.tune, tune, self._share("tune-dev", self.tune, 0, held)
                )
            )
        tests = {name: self._candidates(name, own) for name, own in self.tests.items()}
        for variant, flattening in variants(settings).items():
            for run in range(settings.runs):
                self._plan_reranker(
                    run_name(variant, run), flattening, settings.seed + run, stages, tests
                )

    def _read(self, side: str, patterns: Sequence[str], kbs: Sequence[str]) -> list[_Labelled]:
        found = []
        for number, (pattern, place) in enumerate(zip(patterns, kbs, strict=False), 1):
            name = self._names.setdefault(place, f"kb{len(self._names) + 1}")
            if name not in self.kbs:
                sources = kb.plan_sources(
                    self.plan, name, find_inputs([place]), Columns(self.data.id_column)
                )
                self.kbs[name] = self.plan.add(name, kb.join_entities, sources, False)
            raw = self.plan.add(
                f"read-{side}{number}", read_documents, find_inputs([pattern]), True
            )
            shown = storage.redact(pattern).rpartition("/")[2]
            settled = self.plan.add(f"{side}{number}", data.settle_ids, raw, self.kbs[name], shown)
            found.append(_Labelled(settled, name))
        return found

    def _share(
        self, side: str, sets: Sequence[_Labelled], start: float, end: float
    ) -> list[_Labelled]:
        seed = self.settings.seed
        return [
            _Labelled(
                self.plan.add(f"{side}{n}-share", take_share, [own.documents], start, end, seed),
                own.kb,
            )
            for n, own in enumerate(sets, 1)
        ]

    def _pairs(self, name: str, sets: Sequence[_Labelled]) -> Step:
        documents, kbs = [own.documents for own in sets], [self.kbs[own.kb] for own in sets]
        return self.plan.add(f"{name}-pairs", data.pair_up, documents, kbs, self.data.repeats)

    def _plan_generator(self, train: Sequence[_Labelled], dev: Sequence[_Labelled]) -> Model:
        settings, index = self.settings, self.settings.index
        task = Generate(
            self.encoder,
            index.max_length,
            settings.retrieve.pooling,
            index.context,
            negatives=settings.retrieve.negatives,
        )
        rows = self._pairs("train", train), self._pairs("train-dev", dev)
        return Model.trained_by(
            plan_training(self.plan, "generator", task, settings.generator, settings.seed, *rows)
        )

    def _stage(
        self, name: str, training: Training, train: Sequence[_Labelled], dev: Sequence[_Labelled]
    ) -> _Stage:
        def with_rivals(side: str, sets: Sequence[_Labelled]) -> Step:
            indexes, k = (
                [self.indexes[own.kb] for own in sets],
                self.settings.rerank.train_candidates,
            )
            return self.plan.add(
                f"{side}-rivals", data.add_rivals, self._pairs(side, sets), indexes, k
            )

        listed = [self._candidates(f"{name}-dev{n}", own) for n, own in enumerate(dev, 1)]
        return _Stage(
            name, training, with_rivals(name, train), with_rivals(f"{name}-dev", dev), listed
        )

    def _candidates(self, name: str, own: _Labelled) -> tuple[Step, Step]:
        index, k = self.indexes[own.kb], self.settings.rerank.candidates
        return self.plan.add(
            f"{name}-candidates", evaluation.find_candidates, own.documents, index, k
        ), index

    def _plan_reranker(
        self,
        name: str,
        flattening: Flattening,
        seed: int,
        stages: Sequence[_Stage],
        tests: dict[str, tuple[Step, Step]],
    ) -> None:
        plan, commonest = self.plan, self.attributes.facts()["attributes"]
        attributes = tuple(dict.fromkeys(flattening.rename.get(own, own) for own in commonest))
        task = replace(self.task, attributes=attributes, flattening=flattening)
        for stage in stages:
            trained = plan_training(
                plan, f"{name}-{stage.name}", task, stage.settings, seed, stage.rows, stage.dev_rows
            )
            task = replace(task, model=Model.trained_by(trained))
        card = Card(attributes, flattening, self.settings.rerank)
        weighed = plan.add(f"{name}-dev", evaluation.weigh_index, task.model, card, stages[-1].dev)
        for test, own in tests.items():
            plan.add(f"{name}-{test}", evaluation.score_set, task.model, card, weighed, *own)

        def add_card() -> None:
            mixed = replace(card, mix=Mix(**weighed.facts()["mix"]))
            plan.add("card", write_card, "unseen-kb", msgspec.to_builtins(mixed))

        if name == run_name(OWN, 0):
            plan.then(add_card)


def plan_unseen_kb(settings: Settings, plan: Plan) -> Callable[[], Results]:
    planner = _Planner(settings, plan)
    plan.then(planner.plan_models)

    def collect() -> Results:
        index = planner.indexes[next(iter(planner.tests.values()), planner.train[0]).kb]
        steps = {step.name: step for step in plan}
        return collect_results(
            steps, list(variants(settings)), settings.runs, list(planner.tests), index
        )

    return collect


def variants(settings: Settings) -> dict[str, Flattening]:
    """The run's own flattening, and those of the ablation that differ from it."""
    own = settings.flatten
    plain = replace(own, style="attributes", oov=0.0, shuffle=False)
    others = {
        "joined": replace(plain, style="joined"),
        "separated": replace(plain, style="separated"),
        "attributes": plain,
    }
    if settings.ablation == "all":
        others |= {"oov": replace(plain, oov=own.oov), "shuffle": replace(plain, shuffle=True)}
    return {OWN: own} | {
        name: one for name, one in others.items() if settings.ablation != "no" and one != own
    }


def _checked(given: Data) -> Data:
    if not any((given.train, given.kb, given.dev, given.test, given.test_kb, given.tune)):
        log.info("No data is given, so this runs on a bundled, model-written sample.")
        folder = resources.files(__package__) / "sample"
        files = {
            "train": "films-mentions.csv",
            "kb": "films.csv",
            "test": "birds-mentions.csv",
            "test_kb": "birds.jsonl",
        }
        return replace(given, **{key: (str(folder / name),) for key, name in files.items()})  # type: ignore[arg-type]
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
