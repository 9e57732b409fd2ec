"""The steps of `find`: train, draw the clouds, decide, tune the last layer, and score."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from lexmill.formats.columns import Columns
from lexmill.formats.labels import label_key
from lexmill.formats.sets import named_sets, or_sample
from lexmill.formats.splitting import plan_sides
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.recipes.find.clouds import draw_clouds
from lexmill.recipes.find.policies import decide
from lexmill.recipes.find.results import collect_results
from lexmill.recipes.find.rows import read_texts, require_own_rows
from lexmill.recipes.find.scores import check_groups, score_set
from lexmill.recipes.find.settings import GENDERS, Policy, Settings
from lexmill.recipes.find.task import Classifier, Find
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Plan, Step
from lexmill.tasks.plain import pretrained_words
from lexmill.training.steps import plan_training

UNASKED_GROUP_ROWS = 100
"""With fewer, the genders' rates would be noise that nobody has asked for."""


def plan_find(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = or_sample(settings.data, __package__, train="train.csv", test="test.csv")
    if not (settings.data.train or data.answers) and settings.disable == Policy():
        settings = replace(settings, disable=Policy(words=("gender",), share=0.5))
    require_own_rows({"train": data.train, "dev": data.dev, "test": data.test})
    tests = named_sets(data.test)
    columns = Columns(data.text_column, label=data.label_column)
    read = {
        name: plan.add(
            f"read-{name}",
            read_texts,
            find_inputs(own),
            name.split("-")[0],
            columns,
            data.group_column,
        )
        for name, own in ({"train": data.train, "dev": data.dev} | tests).items()
        if own
    }
    if data.group_column:
        plan.add("groups-found", check_groups, [*read.values()], data.group_column)
    about, sides = plan_sides(plan, "classify", read, data.held_out, 0)
    source = find_inputs(data.vectors) or find_model(settings.model)
    words = Model.trained_by(plan.add("words", pretrained_words, sides["train"], source))
    answers = find_inputs(data.answers)

    def plan_first() -> None:
        task = Find(words, settings.max_length, tuple(about.facts()["labels"]), settings.network)
        task = _plan_model(plan, "train", task, settings, sides)
        plan.add("card", write_card, card := task.card(Columns(data.text_column)))
        clouds = plan.add(
            "clouds", draw_clouds, task.model, card, sides["train"], settings.phrases, settings.seed
        )
        decided = plan.add("decide", decide, clouds, answers, settings.disable)
        plan.then(lambda: plan_second(task, decided))

    def plan_second(task: Find, decided: Step) -> None:
        if off := tuple(n for n, own in enumerate(decided.facts()["features"]) if own["reasons"]):
            _plan_model(plan, "tune", replace(task, off=off), settings, sides)

    plan.then(plan_first)
    return lambda: collect_results([*sides][1:], plan.by_name())


def _plan_model(
    plan: Plan, key: str, task: Find, settings: Settings, sides: Mapping[str, Step]
) -> Find:
    """Trains under the settings of `key`, and scores."""
    labels = task.labels
    positives = [own for own in labels if label_key(own) == label_key(settings.positive)]
    if settings.positive and not positives:
        raise UserError(
            f"positive={settings.positive} is no class. {suggest(settings.positive, labels)}"
        )
    scored = {
        side: own for side, own in sides.items() if side != "train" and tables.count_rows(own)
    }
    is_asked = settings.groups or settings.data.group_column
    groups, least = (settings.groups, 1) if is_asked else (GENDERS, UNASKED_GROUP_ROWS)
    positives = positives or list(labels[1:] if len(labels) == 2 else labels)
    how = getattr(settings, key)
    training = plan_training(
        plan, key, task, how, settings.seed, sides["train"], scored.get("dev"), key=key
    )
    task = replace(task, model=Model.trained_by(training), off=())
    for side, rows in scored.items():
        asked = task.model, task.card(Columns()), Prediction(), rows, Classifier
        found = plan.add(f"{key}-{side}-labels", predict_rows, *asked)
        plan.add(f"{key}-{side}-scores", score_set, rows, found, groups, positives, least)
    return task
