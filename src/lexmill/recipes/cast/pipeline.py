"""The steps of `cast`: read and split the headers, train one system, and score it."""

from collections.abc import Callable
from dataclasses import replace

from lexmill.formats.sets import or_sample, require_apart
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.inference.translating import score_translations
from lexmill.recipes.cast import headers, scoring
from lexmill.recipes.cast.results import collect_results
from lexmill.recipes.cast.settings import Data, Settings
from lexmill.recipes.cast.task import Headers
from lexmill.recipes.cast.translator import HeaderTranslator, card_of
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Plan, Step
from lexmill.training.steps import plan_training

_TENTHS = {"test": 0, "dev": 1}


def plan_cast(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = or_sample(settings.data, __package__, train="headers.csv", tables="tables")
    task = Headers(
        find_model(settings.model), settings.max_length, "", (settings.source, settings.language)
    )
    task.check()
    sides = _plan_sides(plan, data, task.languages, settings.values)
    plan.then(
        lambda: _plan_system(
            plan,
            settings,
            task,
            {s: own for s, own in sides.items() if s == "train" or tables.count_rows(own)},
        )
    )
    return lambda: collect_results({step.name: step for step in plan})


def _plan_sides(plan: Plan, data: Data, languages: tuple[str, str], values: int) -> dict[str, Step]:
    require_apart(given := {"train": data.train, "dev": data.dev, "test": data.test})
    sides = {
        side: plan.add(
            f"read-{side}",
            headers.read_headers,
            find_inputs(own),
            find_inputs(data.tables),
            languages,
            values,
        )
        for side, own in given.items()
        if own
    }
    tenths = {side: [tenth] for side, tenth in _TENTHS.items() if side not in sides}
    tenths["train"] = [n for n in range(10) if [n] not in tenths.values()]
    return sides | {
        s: plan.add(f"{s}-tables", headers.take_tables, sides["train"], own)
        for s, own in tenths.items()
    }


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
        own = sides[side]
        found = plan.add(
            f"{side}-translations",
            predict_rows,
            task.model,
            card,
            Prediction(),
            own,
            HeaderTranslator,
        )
        looked_up = plan.add(f"lookup-{side}", scoring.look_up, sides["train"], own)
        plan.add(f"{side}-scores", score_translations, own, found, side, settings.language, False)
        for name, results in ((f"lookup-{side}", looked_up), (side, found)):
            plan.add(
                f"{name}-parts",
                scoring.score_parts,
                sides["train"],
                own,
                results,
                settings.language,
            )
