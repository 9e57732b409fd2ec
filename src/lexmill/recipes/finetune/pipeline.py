"""The steps of `finetune`: read, describe, split, train and score."""

from collections.abc import Callable
from dataclasses import replace

from lexmill.formats import examples
from lexmill.formats.columns import Columns, Kind
from lexmill.formats.sets import or_sample
from lexmill.formats.splitting import plan_sides
from lexmill.inference.cards import Card
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.recipes.finetune import scores
from lexmill.recipes.finetune.results import collect_results
from lexmill.recipes.finetune.settings import Settings
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Facts, Plan, Step
from lexmill.tasks.base import TrainableTask
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.classify import Classify, Regress
from lexmill.tasks.embed import Embed, EmbedMatching, EmbedScored
from lexmill.tasks.masked import MaskedLM
from lexmill.tasks.qa import QA
from lexmill.tasks.seq2seq import Seq2Seq
from lexmill.tasks.tag import Tag
from lexmill.training.steps import encode, measure_loss, plan_training

_SAMPLES = {
    "tag": "tag.conll",
    "qa": "qa.jsonl",
    "causal_lm": "classify.csv",
    "masked_lm": "classify.csv",
}


def plan_finetune(settings: Settings, plan: Plan) -> Callable[[], Results]:
    kind = settings.task
    given = or_sample(settings.data, __package__, train=_SAMPLES.get(kind, f"{kind}.csv"))
    settings.train.check()
    base = find_model(settings.model)
    columns = Columns(given.text_column, given.pair_column, given.label_column)
    inputs = {"train": given.train, "dev": given.dev, "test": given.test}
    read = {
        side: plan.add(f"read-{side}", examples.read_labelled, kind, find_inputs(own), columns)
        for side, own in inputs.items()
        if own
    }
    about, sides = plan_sides(plan, kind, read, given.held_out, settings.seed)
    plan.then(lambda: _plan_model(plan, settings, base, columns, about.facts(), sides))
    return lambda: collect_results(kind, plan.by_name())


def _plan_model(
    plan: Plan,
    settings: Settings,
    base: Model,
    columns: Columns,
    about: Facts,
    sides: dict[str, Step],
) -> None:
    kind = settings.task
    length = min(settings.max_length, base.positions() or settings.max_length)
    task = _task(kind, base, length, about)
    scored = {
        side: rows for side, rows in sides.items() if side != "train" and tables.count_rows(rows)
    }
    training = plan_training(
        plan, "train", task, settings.train, settings.seed, sides["train"], scored.get("dev")
    )
    model = Model.trained_by(training)
    unlabelled = replace(columns, label="")
    card = Card(kind, length, unlabelled, about["paired"], about.get("abstains", False))
    plan.add("card", write_card, card)
    for side, rows in scored.items():
        if kind == "embed":
            plan.add(f"{side}-scores", scores.score_vectors, Embed(model, length), rows)
        elif kind not in ("causal_lm", "masked_lm"):
            how = Prediction(max_tokens=length)
            results = plan.add(f"{side}-results", predict_rows, model, card, how, rows)
            plan.add(f"{side}-scores", scores.score_results, kind, rows, results)
        elif side == "test":  # training has measured the other
            tokens = plan.add("test-tokens", encode, task, rows)
            plan.add("test-loss", measure_loss, replace(task, model=model), settings.train, tokens)


def _task(kind: Kind, model: Model, length: int, about: Facts) -> TrainableTask:
    match kind:
        case "classify":
            return Classify(model, length, tuple(about["labels"]))
        case "regress":
            return Regress(model, length, mean=about["mean"], spread=about["spread"])
        case "tag":
            return Tag(model, length, tuple(about["labels"]))
        case "qa":
            return QA(model, length, about["abstains"])
        case "embed" if "top" in about:
            return EmbedScored(model, length, about["top"])
        case "embed":
            return EmbedMatching(model, length)
        case "causal_lm":
            return CausalLM(model, length)
        case "masked_lm":
            return MaskedLM(model, length)
        case "seq2seq":
            return Seq2Seq(model, length)
