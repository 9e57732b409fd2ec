"""The steps of `stance`: read the sets, join them, train, and score each test set."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import resources

from lexmill.formats.columns import Columns
from lexmill.formats.records import column_key
from lexmill.formats.sets import sample_folder, take_share
from lexmill.formats.synonyms import read_thesaurus
from lexmill.inference.cards import Card
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.recipes.stance import rows, sets
from lexmill.recipes.stance.files import Files, find_sets
from lexmill.recipes.stance.labels import MEANINGS, SHARED
from lexmill.recipes.stance.results import collect_results, score_set
from lexmill.recipes.stance.settings import Settings
from lexmill.recipes.stance.task import Stance
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Plan, Step
from lexmill.training.steps import plan_training

MAX_WORDS = 100


def plan_stance(settings: Settings, plan: Plan) -> Callable[[], Results]:
    planner = _Planner(settings, plan)
    plan.then(planner.plan_model)
    return planner.collect


def _check(settings: Settings) -> None:
    train, side, learns_weights = settings.train, settings.side, settings.loss.weighting == "tartan"
    train.check()
    if learns_weights and train.zero == 3:
        raise UserError("TARTAN needs whole weights on each worker. Take train.zero=2.")
    if train.freeze_epochs and (learns_weights or side.treebanks or side.languages):
        raise UserError(
            "After train.freeze_epochs, TARTAN's weights and the heads of side.treebanks and "
            "side.languages would start anew. Leave it out."
        )
    if len(side.languages) == 1:
        raise UserError("side.languages needs texts in two languages at least.")


class _Planner:
    def __init__(self, settings: Settings, plan: Plan) -> None:
        self.settings, self.plan, data = settings, plan, settings.data
        _check(settings)
        self.sides = self._read_sides()
        self.task = Stance(
            find_model(settings.model),
            settings.max_length,
            prompt=settings.prompt.replace("{topic}", "{pair}" if settings.topic else ""),
            label_norm=settings.label_norm,
            how=settings.loss,
            routes=tuple(dict.fromkeys(route for route, _ in self.sides)),
            languages=len(settings.side.languages),
            side_weight=settings.side.weight,
        )
        self.task.check()
        bundled = [str(resources.files(__package__) / "synonyms.txt")]
        self.synonyms = read_thesaurus(find_inputs(settings.synonyms or bundled))
        if not (data.folder or data.train or data.dev or data.test):
            data = replace(data, folder=sample_folder(__package__))
        train, dev, test = find_sets(data)
        if not train:
            raise UserError("There is nothing to train on. Give data.train, or data.folder.")
        for name in set(map(column_key, data.words)) - (known := {*train, *dev, *test}):
            raise UserError(f"data.words.{name} names no set. {suggest(name, known)}")
        self.train, self.dev = self._read("train", train), self._read("dev", dev)
        self.test = self._read("test", test)
        for name in [] if data.dev else [name for name in train if name not in dev]:
            whole, share, seed = self.train[name], data.held_out, settings.seed
            self.dev[name] = plan.add(f"dev-{name}", take_share, whole, 0.0, share, seed)
            self.train[name] = plan.add(f"train-{name}", take_share, whole, share, 1.0, seed)

    def plan_model(self) -> None:
        settings, plan = self.settings, self.plan
        for own in (self.train, self.dev):
            for name in [name for name, table in own.items() if not tables.count_rows(table)]:
                del own[name]
        if not self.train or (settings.loss.weighting == "tartan" and not self.dev):
            raise UserError(f"data.held_out={settings.data.held_out} leaves no rows on one side.")
        names = list(self.train | self.dev)
        task = self._task(names)
        swaps = find_inputs(settings.neighbours), settings.copies, settings.seed
        train, dev = (
            [(names.index(n), t) for n, t in own.items()] for own in (self.train, self.dev)
        )
        joined = plan.add("rows", rows.join_sets, train, [t for _, t in self.sides], *swaps)
        held_out = plan.add("dev-rows", rows.join_sets, dev, [], [], 1, 0) if dev else None
        trained = plan_training(
            plan, "train", task, settings.train, settings.seed, joined, held_out
        )
        every = tuple(dict.fromkeys(word for own in task.sets[: len(self.train)] for word in own))
        card = Card(
            "classify",
            task.max_length,
            Columns(settings.data.text_column, settings.data.pair_column),
            "{pair}" in task.prompt,
            layouts=sets.LAYOUTS,
            prompt=task.prompt,
            label_norm=task.label_norm,
            labels=every if settings.labels == "shared" else task.sets[0],
        )
        plan.add("card", write_card, card)
        model = Model.trained_by(trained)
        for side, own in (("dev", self.dev), ("test", self.test)):
            for name, table in own.items():
                # Of a set without topics too, each row is scored.
                asked = replace(card, labels=self._words(name, own), paired=None)
                found = plan.add(
                    f"{side}-{name}-results", predict_rows, model, asked, Prediction(), table
                )
                plan.add(f"{side}-{name}-scores", score_set, table, found)

    def collect(self) -> Results:
        steps = {step.name: step for step in self.plan}
        return collect_results(steps, list(self.train), list(self.dev), list(self.test))

    def _reading(self, name: str) -> sets.Reading:
        shared, topic = self.settings.labels == "shared", "{pair}" in self.task.prompt
        return sets.Reading.of(name, self.settings.data, shared=shared, topic=topic)

    def _read(self, side: str, found: Files) -> dict[str, Step]:
        return {
            name: self.plan.add(f"read-{side}-{name}", sets.read_set, files, self._reading(name))
            for name, files in found.items()
        }

    def _read_sides(self) -> list[tuple[str, Step]]:
        side = self.settings.side
        given = [("simcse", 0, side.simcse), ("mlm", 0, side.mlm), ("parse", 0, side.treebanks)]
        given += [("language", n, own) for n, own in enumerate(side.languages.values())]
        read, add = rows.read_side, self.plan.add
        return [
            (route, add(f"read-{route}{n}", read, route, n, find_inputs(own), side.rows))
            for route, n, own in given
            if own
        ]

    def _words(self, name: str, side: dict[str, Step]) -> tuple[str, ...]:
        """Those that a set's rows choose from. Test rows have no say in a training set's."""
        if (how := self._reading(name)).words:
            return tuple(dict.fromkeys(MEANINGS.get(w, w) if how.shared else w for w in how.words))
        sources = [own[name] for own in (self.train, self.dev, side) if name in own]
        found = {row["label"] for table in sources for row in tables.read_rows(table, ["label"])}
        if len(found) == 1 and side is self.test:
            found.update(self._words(next(iter(self.train)), self.train))
        if not 2 <= len(found) <= MAX_WORDS:
            raise UserError(
                f"The set {name!r} has {len(found):,} different labels, and 2 to {MAX_WORDS} are "
                "needed. Check data.label_column."
            )
        if len({MEANINGS.get(word, word) for word in found}) < len(found):
            raise UserError(
                f"Of the labels {', '.join(sorted(found))} of the set {name!r}, some mean the "
                f"same. Name those that you want, as data.words.{name}=against,for."
            )
        return tuple(sorted(found))

    def _task(self, names: Sequence[str]) -> Stance:
        settings = self.settings
        words = tuple(self._words(name, self.train) for name in names)
        shared = SHARED if settings.labels == "shared" else ()
        labels = dict.fromkeys(word for own in (*words, shared) for word in own)
        synonyms = {
            word: self.synonyms.get(word) or self.synonyms.get(MEANINGS.get(word, word), [])
            for word in (labels if settings.loss.negatives else ())
        }
        if settings.synonyms and synonyms and not any(synonyms.values()):
            raise UserError(f"synonyms= has none for any of {', '.join(labels)}.")
        return replace(
            self.task,
            labels=tuple(labels | dict.fromkeys(s for own in synonyms.values() for s in own)),
            sets=words,
            sizes=tuple(map(tables.count_rows, self.train.values())),
            shared=shared,
            synonyms=synonyms,
        )
