"""The steps of `cast`: read and split the headers, train one system, and score it."""

from collections.abc import Callable
from dataclasses import replace

from lexmill.formats.sets import or_sample, require_apart
from lexmill.inference.cards import Card
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.inference.translating import score_translations
from lexmill.recipes.cast import headers, scoring
from lexmill.recipes.cast.results import collect_results
from lexmill.recipes.cast.settings import Settings
from lexmill.recipes.cast.task import Headers
from lexmill.recipes.cast.translator import HeaderTranslator, card_of
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Plan, Step
from lexmill.tasks.pieces import tokenise
from lexmill.training.steps import plan_training

_TENTHS = {"test": 0, "dev": 1}
_CHECKED_ROWS = 500


def plan_cast(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = or_sample(settings.data, __package__, train="headers.csv", tables="tables")
    task = Headers(
        find_model(settings.model), settings.max_length, "", (settings.source, settings.language)
    )
    task.check()
    require_apart(given := {"train": data.train, "dev": data.dev, "test": data.test})
    how = find_inputs(data.tables), task.languages, settings.values
    read = {
        side: plan.add(f"read-{side}", headers.read_headers, find_inputs(own), *how)
        for side, own in given.items()
        if own
    }
    sides = _plan_sides(plan, read)

    def plan_system() -> None:
        if data.tables and not any(own.facts()["with_files"] for own in read.values()):
            name = next(tables.read_rows(read["train"]))["table"]
            raise UserError(f"No file of data.tables is named like a table, such as {name!r}.")
        if not tables.count_rows(sides["train"]):
            raise UserError("Every table was held out. Give more, or data.dev and data.test.")
        _require_script(task, sides["train"])
        filled = {side: own for side, own in sides.items() if tables.count_rows(own)}
        _plan_system(plan, settings, task, filled)

    plan.then(plan_system)
    return lambda: collect_results(plan.by_name())


def _plan_sides(plan: Plan, read: dict[str, Step]) -> dict[str, Step]:
    tenths = {side: [tenth] for side, tenth in _TENTHS.items() if side not in read}
    tenths["train"] = [n for n in range(10) if [n] not in tenths.values()]
    return read | {
        side: plan.add(f"{side}-tables", headers.take_tables, read["train"], own)
        for side, own in tenths.items()
    }


def _require_script(task: Headers, rows: Step) -> None:
    """T5 would train on Chinese without a word of warning, and then write nothing."""
    sample = tables.spread([*tables.read_rows(rows, ["text", "label"])], _CHECKED_ROWS)
    for key, language in zip(("text", "label"), task.languages, strict=True):
        encoded = tokenise(task, [row[key] for row in sample])
        if 2 * sum(task.tokenizer.unk_token_id in ids for ids in encoded) > len(sample):
            raise UserError(
                f"{task.model.location} cannot spell most of the headers in {language!r}. Take a "
                f"model that has the language, such as model={Settings().model}."
            )


def _plan_system(plan: Plan, settings: Settings, task: Headers, sides: dict[str, Step]) -> None:
    system, rows = settings.system, (sides["train"], sides.get("dev"))
    if system != "base":
        if settings.headers_first:
            first = plan_training(
                plan, "first", task, settings.first, settings.seed, *rows, key="first"
            )
            task = replace(task, model=Model.trained_by(first))
        graphs = {
            "cast": settings.graph,
            "layers": replace(settings.graph, types=False, structure=False),
        }
        task = replace(task, has_context=system != "h2h", graph=graphs.get(system))
        training = plan_training(plan, "train", task, settings.train, settings.seed + 1, *rows)
        task = replace(task, model=Model.trained_by(training))
    plan.add("card", write_card, card := card_of(task, settings.beams, settings.values))
    for side in sorted(sides.keys() & set(settings.score)):
        _plan_scores(plan, task, card, sides["train"], side, sides[side])


def _plan_scores(plan: Plan, task: Headers, card: Card, train: Step, side: str, rows: Step) -> None:
    how, language = (task.model, card, Prediction()), task.languages[1]
    found = plan.add(f"{side}-translations", predict_rows, *how, rows, HeaderTranslator)
    looked_up = plan.add(f"lookup-{side}", scoring.look_up, train, rows)
    plan.add(f"{side}-scores", score_translations, rows, found, side, language, False)
    for name, results in ((f"lookup-{side}", looked_up), (side, found)):
        plan.add(f"{name}-parts", scoring.score_parts, train, rows, results, language)
