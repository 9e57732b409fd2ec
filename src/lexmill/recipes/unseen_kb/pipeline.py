"""The steps of `unseen-kb`: the generator, indexes, rerankers and scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec

from lexmill.linking.mixing import Mix
from lexmill.linking.steps import write_card
from lexmill.recipes.unseen_kb import data, evaluation
from lexmill.recipes.unseen_kb.generator import Generate
from lexmill.recipes.unseen_kb.ranker import Card
from lexmill.recipes.unseen_kb.reranking import LearnRerank
from lexmill.recipes.unseen_kb.results import collect_results
from lexmill.recipes.unseen_kb.sets import Labelled, Sets
from lexmill.recipes.unseen_kb.settings import Settings
from lexmill.retrieval import kb
from lexmill.retrieval.building import plan_index
from lexmill.retrieval.encoder import find_encoder
from lexmill.running import Results
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.steps import Plan, Step
from lexmill.training.steps import plan_training


def plan_unseen_kb(settings: Settings, plan: Plan) -> Callable[[], Results]:
    planner = _Planner(settings, plan)
    plan.then(planner.plan_models)
    return planner.collect


class _Planner:
    def __init__(self, settings: Settings, plan: Plan) -> None:
        self.settings, self.plan = settings, plan
        self.name = f"reranker{settings.rerank_seed + 1}"
        self.task = LearnRerank(find_model(settings.model), lengths=settings.rerank)
        self.task.check()
        self.encoder = find_encoder(settings.retrieve.model)
        for training in (settings.generator, settings.train, settings.tune):
            training.check()
        self.sets = Sets(plan, settings.data, settings.seed)
        trained_on = list(dict.fromkeys(own.kb for own in self.sets.train))
        self.attributes = plan.add("attributes", kb.count_attributes, trained_on)
        self.indexes: dict[Step, Step] = {}

    def plan_models(self) -> None:
        settings, plan, stages = self.settings, self.plan, self.sets.stages()
        encoder = self._generator(*stages["train"]) if settings.retrieve.trained else self.encoder
        for own in self.sets.kbs.values():
            self.indexes[own] = plan_index(plan, f"{own.name}-index", own, encoder, settings.index)
        rows = {
            name: (self._with_rivals(name, train), self._with_rivals(f"{name}-dev", dev))
            for name, (train, dev) in stages.items()
        }
        _, held_out = [*stages.values()][-1]
        dev = [self._candidates(f"dev{number}", own) for number, own in enumerate(held_out, 1)]
        tests = {name: self._candidates(name, own) for name, own in self.sets.tests.items()}
        model, card = self._reranker(rows)
        weighed = plan.add(f"{self.name}-dev", evaluation.weigh_index, model, card, dev)
        for test, listed in tests.items():
            plan.add(f"{self.name}-{test}", evaluation.score_set, model, card, weighed, *listed)
        self._save(card, weighed)

    def collect(self) -> Results:
        first = [*self.sets.tests.values(), *self.sets.train][0]
        steps = {step.name: step for step in self.plan}
        return collect_results(self.name, steps, list(self.sets.tests), self.indexes[first.kb])

    def _pairs(self, name: str, sets: Sequence[Labelled]) -> Step:
        columns = [own.documents for own in sets], [own.kb for own in sets]
        return self.plan.add(f"{name}-pairs", data.pair_up, *columns, self.settings.data.repeats)

    def _with_rivals(self, name: str, sets: Sequence[Labelled]) -> Step:
        pairs, indexes = self._pairs(name, sets), [self.indexes[own.kb] for own in sets]
        k = self.settings.rerank.train_candidates
        return self.plan.add(f"{name}-rivals", data.add_rivals, pairs, indexes, k)

    def _candidates(self, name: str, own: Labelled) -> tuple[Step, Step]:
        """The documents with candidates, and their index."""
        index, k = self.indexes[own.kb], self.settings.rerank.candidates
        find = evaluation.find_candidates
        return self.plan.add(f"{name}-candidates", find, own.documents, index, k), index

    def _generator(self, train: Sequence[Labelled], dev: Sequence[Labelled]) -> Model:
        settings, index, own = self.settings, self.settings.index, self.settings.retrieve
        task = Generate(
            self.encoder, index.max_length, own.pooling, index.context, True, own.negatives
        )
        rows = self._pairs("train", train), self._pairs("train-dev", dev)
        trained = plan_training(
            self.plan, "generator", task, settings.generator, settings.seed, *rows, key="generator"
        )
        return Model.trained_by(trained)

    def _reranker(self, rows: dict[str, tuple[Step, Step]]) -> tuple[Model, Card]:
        how, seed = self.settings.flatten, self.settings.seed + self.settings.rerank_seed
        commonest = self.attributes.facts()["attributes"]
        attributes = tuple(dict.fromkeys(how.rename.get(own, own) for own in commonest))
        task = replace(self.task, attributes=attributes, flattening=how)
        for stage, own in rows.items():
            training = getattr(self.settings, stage)
            trained = plan_training(
                self.plan, f"{self.name}-{stage}", task, training, seed, *own, key=stage
            )
            task = replace(task, model=Model.trained_by(trained))
        return task.model, Card(attributes, how, self.settings.rerank)

    def _save(self, card: Card, weighed: Step) -> None:
        def add_card() -> None:
            mixed = replace(card, mix=Mix(**weighed.facts()["mix"]))
            self.plan.add("card", write_card, "unseen-kb", msgspec.to_builtins(mixed))

        self.plan.then(add_card)
