"""The steps of `word-qe`: read each pair, train on all of them, and on some to test transfer."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lexmill.formats import wmt
from lexmill.formats.records import column_key
from lexmill.formats.sets import or_sample, plan_held_out, require_apart
from lexmill.inference.cards import Card
from lexmill.recipes.word_qe import estimator, scoring
from lexmill.recipes.word_qe.results import ALL, Trained, collect_results
from lexmill.recipes.word_qe.settings import Settings
from lexmill.recipes.word_qe.task import GapTag
from lexmill.running import Results
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.tagging.rows import shuffled
from lexmill.training.steps import plan_training

UNNAMED = "pair"
_PAIR = re.compile(r"(?<![a-z])([a-z]{2})[-_]([a-z]{2})(?![a-z])(?:[-_./]([ns]mt))?")


def plan_word_qe(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = or_sample(settings.data, __package__, train="*/train.*", test="*/test.*")
    require_apart({side: getattr(data, side) for side in ("train", "dev", "test")})
    train, dev, test = (_read(plan, side, getattr(data, side)) for side in ("train", "dev", "test"))
    _require_pairs("data.dev", [*dev], train)
    for pair in [pair for pair in train if pair not in dev]:
        train[pair], held = plan_held_out(plan, train[pair], data.held_out, 0)
        dev |= {pair: held} if held else {}
    models = _Models(settings, plan, train, dev, test)
    main = models.add(ALL, [*train])
    card = Card("classify", settings.max_length, paired=True, layouts=estimator.LAYOUTS)
    card = replace(card, head=settings.head, recipe="word-qe")
    written = plan.add("card", scoring.write_thresholds, card, main.scores)
    for name, pairs in _groups(settings, [*train]):
        _require_pairs(f"transfer.groups.{name}", pairs, train)
        models.add(name, pairs)
    curves = {pair: models.few_shot(pair) for pair in map(str.lower, settings.transfer.few_shot)}
    known = {
        name: plan.add(f"{name}-lookup", scoring.look_up, train[pair], rows)
        for name, rows in test.items()
        if (pair := name.partition(".")[0]) in train
    }
    return lambda: collect_results(models.trained, curves, known, written)


@dataclass
class _Models:
    settings: Settings
    plan: Plan
    train: Mapping[str, Step]
    dev: Mapping[str, Step]
    test: Mapping[str, Step]
    trained: dict[str, Trained] = field(default_factory=dict)

    def add(self, name: str, pairs: Sequence[str]) -> Trained:
        if name not in self.trained:
            rows = self.plan.add(f"{name}-rows", join, [self.train[pair] for pair in pairs])
            dev = self.plan.add(f"{name}-dev", join, [self.dev[p] for p in pairs if p in self.dev])
            self.trained[name] = self._fit(name, None, (rows, dev), self.test)
        return self.trained[name]

    def few_shot(self, pair: str) -> dict[str, dict[int, Trained]]:
        """By their start, and by the number of sentences, a fifth of which are dev rows."""
        others = [own for own in self.train if own != pair]
        test = {name: rows for name, rows in self.test.items() if name.partition(".")[0] == pair}
        sizes = self.settings.transfer.sizes
        if not (pair in self.train and others and test):
            raise UserError(
                f"transfer.few_shot={pair} needs training and test rows of it, and others."
            )
        if not all(size.isdecimal() and int(size) for size in sizes):
            raise UserError(f"transfer.sizes={','.join(sizes)} must be numbers of sentences.")
        zero_shot = self.add(f"without-{pair}", others)
        bases = {"others": Model.trained_by(zero_shot.training), "scratch": None}
        curves = {"others": {0: zero_shot}, "scratch": {}}
        for size in sorted(map(int, sizes)):
            rows = self.plan.add(
                f"{pair}-{size}-rows", draw, self.train[pair], size, self.settings.seed
            )
            sides = [own for own in plan_held_out(self.plan, rows, size, 0) if own]
            for start, base in bases.items():
                curves[start][size] = self._fit(f"{pair}-{size}-{start}", base, sides, test)
        return curves

    def _fit(
        self, name: str, base: Model | None, sides: Sequence[Step], test: Mapping[str, Step]
    ) -> Trained:
        own, plan, (rows, dev) = self.settings, self.plan, sides
        task = GapTag(base or find_model(own.model), own.max_length, head=own.head)
        training = plan_training(
            plan, "train" if name == ALL else name, task, own.train, own.seed, rows, dev
        )
        task = replace(task, model=Model.trained_by(training))
        precision = "fp32" if name == ALL else own.train.precision  # as `predict` computes it
        scores = plan.add(f"{name}-scores", scoring.evaluate, task, precision, dev, dict(test))
        return Trained(training, scores)


@step(version=1)
def join(here: Step, parts: Sequence[Step]) -> Facts:
    return shards.map_shards(here, wmt.SCHEMA, tables.shard_uris(*parts), tables.shard_rows)


@step(version=1)
def draw(here: Step, rows: Step, count: int, seed: int) -> Facts:
    """A larger draw holds each smaller one."""
    given = list(tables.read_rows(rows))
    if count > len(given):
        raise UserError(f"transfer.sizes has {count}, and the pair has {len(given)} rows.")
    places = {id: n for n, id in enumerate(shuffled({row["id"] for row in given}, seed))}
    given.sort(key=lambda row: places[row["id"]])
    return tables.write_table(here, wmt.SCHEMA, given[:count])


def _groups(settings: Settings, pairs: list[str]) -> Iterator[tuple[str, Sequence[str]]]:
    transfer = settings.transfer
    for pair in pairs if transfer.single else ():
        yield f"only-{pair}", [pair]
    for pair in pairs if transfer.all_but_one and pairs[1:] else ():
        yield f"without-{pair}", [own for own in pairs if own != pair]
    for name, own in transfer.groups.items():
        yield f"group-{column_key(name)}", [pair.lower() for pair in own]


def _read(plan: Plan, side: str, patterns: Sequence[str]) -> dict[str, Step]:
    """By pair. Several test sets of one pair stay apart, as `PAIR.NAME`."""
    sets = wmt.group_files(find_inputs(patterns))
    if patterns and not sets:
        raise UserError(f"data.{side} has no .src and .mt files.")
    by_pair: dict[str, dict[str, wmt.Parts]] = {}
    for stem, parts in sets.items():
        found = _PAIR.findall("/".join(stem.lower().split("/")[-3:]))
        pair = "-".join(filter(None, found[-1])) if found else UNNAMED
        by_pair.setdefault(pair, {})[stem] = wmt.require_parts(stem, parts, labelled=True)
    named = {
        pair: [*own.values()] for pair, own in by_pair.items() if side != "test" or len(own) < 2
    }
    for pair, own in by_pair.items():
        for stem, parts in own.items() if pair not in named else ():
            named.setdefault(f"{pair}.{column_key(stem.rpartition('/')[2])}", []).append(parts)
    return {n: plan.add(f"read-{side}-{n}", wmt.read_sets, own) for n, own in named.items()}


def _require_pairs(key: str, pairs: Sequence[str], train: Mapping[str, Step]) -> None:
    for pair in pairs:
        if pair not in train:
            raise UserError(f"{key} has {pair}, which data.train lacks. {suggest(pair, train)}")
