"""The steps of `syntax`: draw or read sentences, train, and predict at each checkpoint."""

from collections.abc import Callable
from dataclasses import replace

from lexmill.formats.columns import Columns
from lexmill.formats.sets import set_names
from lexmill.inference.cards import Card
from lexmill.inference.steps import write_card
from lexmill.recipes.syntax import scoring, sentences
from lexmill.recipes.syntax.grammar import Split
from lexmill.recipes.syntax.results import collect_results
from lexmill.recipes.syntax.settings import Data, Settings
from lexmill.running import Results
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.reading import one_file
from lexmill.runtime.steps import Plan, Step
from lexmill.tasks.seq2seq import Seq2Seq
from lexmill.training.steps import plan_training, snapshots

_LAYOUTS = (Columns("src", "prefix"), Columns("source", "task"))


def plan_scoring(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = settings.data
    if not data.test or data != Data(test=data.test, predictions=data.predictions):
        raise UserError("data.predictions goes with data.test, its gold file, and no other data.")
    gold = plan.add("test", sentences.read, find_inputs(data.test), "", False)
    scored = plan.add("scores", scoring.score_file, gold, one_file(data.predictions))
    return lambda: collect_results({0: scored})


def plan_syntax(settings: Settings, plan: Plan) -> Callable[[], Results]:
    sets = _drawn(settings, plan) if settings.data == Data() else _read(settings, plan)
    sources = [sets.pop(name) for name in ("train", "declaratives") if name in sets]
    rows, dev = plan.add("rows", sentences.join, sources), sets.pop("dev", None)
    for name, table in sets.items() if settings.data.train else ():
        plan.add(f"compare-{name}", sentences.compare, rows, table, name)
    language = "de" if settings.language == "de" else "en"
    task = Seq2Seq(_model(settings, plan, rows), settings.max_length, language)
    training = plan_training(plan, "train", task, settings.train, settings.seed, rows, dev)
    scored: dict[int, Step] = {}

    def plan_predictions() -> None:
        prefixes = tuple(rows.facts()["prefixes"])
        card = Card(
            "seq2seq", task.max_length, layouts=_LAYOUTS, prefixes=prefixes, language=language
        )
        plan.add("card", write_card, card)
        for number, model in (models := snapshots(training, settings.train)).items():
            is_last = number == list(models)[-1]
            own = ({"dev": dev} if dev and (is_last or not sets) else {}) | sets
            asked = replace(task, model=model), own, 0 if is_last else settings.curve_rows
            scored[number] = plan.add(f"checkpoint{number}", scoring.predict_sets, *asked)

    plan.then(plan_predictions)
    return lambda: collect_results(scored, plan.by_name())


def _drawn(settings: Settings, plan: Plan) -> dict[str, Step]:
    splits: dict[str, Split] = {"train": "train", "dev": "dev", "test": "test"}
    is_zero_shot, sizes = settings.language == "zero_shot", settings.grammar
    splits |= {"gen-o": "gen_o", "gen-s": "gen"} if is_zero_shot else {"gen": "gen"}
    kind = settings.language, settings.transformation
    sets = {}
    for name, split in splits.items():
        count = getattr(sizes, name.partition("-")[0])
        sets[name] = plan.add(f"draw-{name}", sentences.draw, *kind, split, count, sizes.seed)
    return sets


def _read(settings: Settings, plan: Plan) -> dict[str, Step]:
    data = settings.data
    if not data.train:
        raise UserError("There is no data.train to go with the other files.")
    own, other = ("en", "de") if settings.language == "zero_shot" else (settings.language,) * 2
    given = {side: (getattr(data, side), own) for side in ("train", "dev", "test")}
    given["declaratives"] = data.declaratives, other
    given |= {n: ([p], other) for n, p in zip(set_names(data.gen, "gen"), data.gen, strict=True)}
    return {
        name: plan.add(
            f"read-{name}", sentences.read, find_inputs(files), code, name == "declaratives"
        )
        for name, (files, code) in given.items()
        if files
    }


def _model(settings: Settings, plan: Plan, rows: Step) -> Model:
    if settings.network == "pretrained":
        return find_model(settings.model)
    from lexmill.recipes.syntax import networks

    if settings.network == "random":
        Seq2Seq(model := find_model(settings.model)).check()
        return Model.trained_by(plan.add("start", networks.forget, model, settings.seed))
    shape = settings.network, settings.baseline, settings.max_length
    return Model.trained_by(plan.add("start", networks.baseline, *shape, rows, settings.seed))
