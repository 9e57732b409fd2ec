"""The steps of `sciner`: read, hold papers out, cut into passages, train and score."""

from collections.abc import Callable, Mapping

from lexmill.formats.sets import named_sets, or_sample, require_apart, set_names
from lexmill.inference.cards import Card
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.metrics.significance import bootstrap_p
from lexmill.recipes.sciner.papers import PaperTagger
from lexmill.recipes.sciner.settings import Data, Settings
from lexmill.report import manifests
from lexmill.report.blocks import Block, Funnel
from lexmill.report.comparison import significance
from lexmill.running import Results, model_parts
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Plan, Step
from lexmill.tagging import lookup, rows, scores
from lexmill.tasks.tag import Tag
from lexmill.training.steps import plan_training


def plan_sciner(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = or_sample(settings.data, __package__, train="train.conll", test="test.conll")
    seed, most = settings.seed, settings.passage_words
    given = {"train": data.train, "dev": data.dev}
    given |= named_sets(data.test)
    require_apart(given)
    sets = {name: _read(plan, name, own, settings) for name, own in given.items() if own}
    train = sets.pop("train")
    if not data.dev:
        sets = {"dev": plan.add("dev", rows.take_documents, train, data.held_out, 0, True)} | sets
        train = plan.add("rest", rows.take_documents, train, data.held_out, 0, False)
    passages = plan.add("passages", rows.cut_passages, train, most, settings.drop_empty, seed)
    dev = plan.add("dev-passages", rows.cut_passages, sets["dev"], most, 0.0, 0)
    labels = rows.labels_of(settings.types)
    task = Tag(find_model(settings.model), settings.max_length, labels, settings.head)
    training = plan_training(plan, "train", task, settings.train, seed, passages, dev)
    own = {"passage_words": most}
    card = Card("tag", settings.max_length, head=settings.head, recipe="sciner", own=own)
    parts = model_parts(training, plan.add("card", write_card, card))
    found, scored = {}, {}
    for name, table in sets.items():
        asked = Model.trained_by(training), card, Prediction(), table, PaperTagger
        found[name] = plan.add(f"{name}-tags", predict_rows, *asked)
        known = plan.add(f"{name}-memorised", lookup.memorise, train, table)
        for system, tags in ((name, found[name]), (f"{name}-memorised", known)):
            scored[system] = plan.add(f"{system}-scores", scores.score_tags, table, tags, system)

    def collect() -> Results:
        names = [name for name, table in sets.items() if tables.count_rows(table)]
        shown = {key: one for key, one in scored.items() if key.removesuffix("-memorised") in names}
        main, tests = scores.summary_table("Spans", shown), [n for n in names if n != "dev"]
        blocks: list[Block] = [
            main,
            *(t for name in tests or names for t in scores.detail_tables(name, scored[name])),
            manifests.loss_curves("Loss", {"tagger": training}),
            Funnel("Training data", [manifests.stage("Passages", passages)]),
        ]
        compared = tests if settings.variants else []
        return Results(
            scores.metrics_of(shown) | manifests.training_metrics(training),
            blocks,
            {"model": parts, "predictions": {scored[name].path("files"): "" for name in names}},
            main.as_text(),
            [f"{name}_f1".replace("-", "_") for name in names],
            [one for n in compared for one in scores.sentence_counts(sets[n], found[n])] or None,
        )

    return collect


def plan_scoring(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = settings.data
    if not data.test or data != Data(test=data.test, predictions=data.predictions):
        raise UserError("data.predictions goes with data.test, its gold file, and no other data.")
    gold, names = _read(plan, "test", data.test, settings), set_names(data.predictions)
    found = {
        n: _read(plan, f"{n}-tags", (p,), settings)
        for n, p in zip(names, data.predictions, strict=True)
    }
    scored = {n: plan.add(f"{n}-scores", scores.score_tags, gold, found[n], n) for n in names}
    return lambda: _compared(gold, found, scored)


def _compared(gold: Step, found: Mapping[str, Step], scored: Mapping[str, Step]) -> Results:
    counts = {n.replace("-", "_"): scores.sentence_counts(gold, own) for n, own in found.items()}
    p_values, tested = significance(counts, bootstrap_p)
    shown = [scores.summary_table("Spans", scored), *tested]
    blocks: list[Block] = [t for n, own in scored.items() for t in scores.detail_tables(n, own)]
    summary = "\n\n".join(table.as_text() for table in shown)
    return Results(scores.metrics_of(scored) | p_values, [*shown, *blocks], summary=summary)


def _read(plan: Plan, name: str, files: tuple[str, ...], settings: Settings) -> Step:
    return plan.add(f"read-{name}", rows.read_tagged, find_inputs(files), settings.types)
