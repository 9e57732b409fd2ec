"""The steps of `artifacts`: look for clues, train the two classifiers, and filter."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from lexmill.formats.columns import Columns
from lexmill.formats.nli import read_pairs
from lexmill.formats.sets import or_sample, require_apart
from lexmill.formats.splitting import plan_sides
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.recipes.artifacts import aflite, classifier, clues
from lexmill.recipes.artifacts.results import collect_results
from lexmill.recipes.artifacts.settings import Settings
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Plan, Step
from lexmill.tasks.plain import learnt_words
from lexmill.training.steps import plan_training

_TRAININGS = dict(zip(classifier.VIEWS, ("train", "train-both"), strict=True))


def plan_artifacts(settings: Settings, plan: Plan) -> Callable[[], Results]:
    files = {"train": "train.tsv", "test": "test.tsv", "ontology": "ontology.txt"}
    data = or_sample(settings.data, __package__, **files)
    require_apart(given := {"train": data.train, "dev": data.dev, "test": data.test})
    columns = Columns(data.text_column, data.pair_column, data.label_column)
    read = {
        s: plan.add(f"read-{s}", read_pairs, find_inputs(own), columns)
        for s, own in given.items()
        if own
    }
    about, sides = plan_sides(plan, "classify", read, data.held_out, 0)
    linker = clues.Linker(find_inputs(data.ontology), settings.heuristics, settings.merge)
    linked = {
        side: plan.add(f"{side}-linked", clues.link, linker, own) for side, own in sides.items()
    }
    plan.add("pmi", clues.rank_tokens, linked["train"], settings.pmi)
    if data.ontology:
        plan.add("heuristics", clues.count_heuristics, [*linked.values()])
    if settings.aflite.run:
        vectors = find_inputs(data.vectors) or find_model(settings.model)
        plan.add("aflite", aflite.partition, linked, vectors, settings.aflite, settings.seed)
    plan.then(lambda: _plan_classifiers(plan, settings, tuple(about.facts()["labels"]), sides))
    return lambda: collect_results(settings.examples, [*sides], plan.by_name())


def _plan_classifiers(
    plan: Plan, settings: Settings, labels: tuple[str, ...], sides: Mapping[str, Step]
) -> None:
    for view, name in _TRAININGS.items():
        rows = {
            side: plan.add(f"{side}-{view}-rows", classifier.take_view, own, view)
            for side, own in sides.items()
            if tables.count_rows(own)
        }
        words = plan.add(
            f"{view}-words", learnt_words, train := rows.pop("train"), settings.size, settings.seed
        )
        task = classifier.BagClassify(
            Model.trained_by(words), classifier.MOST_WORDS, labels, settings.buckets
        )
        training = plan_training(
            plan, name, task, settings.train, settings.seed, train, rows.get("dev")
        )
        task = replace(task, model=Model.trained_by(training))
        for side, own in rows.items():
            asked = task.model, task.card(), Prediction(), own, classifier.HypothesisOnly
            plan.add(f"{side}-{view}-labels", predict_rows, *asked)
    plan.add("card", write_card, task.card(settings.data.pair_column))
