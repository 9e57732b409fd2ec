"""The steps of `adaptive-questions`: train the tracers, label states, and train the generator."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import msgspec

from lexmill.formats.sets import or_sample, require_apart
from lexmill.inference.cards import Card
from lexmill.inference.steps import write_card
from lexmill.recipes.adaptive_questions import baselines, logs, tracing
from lexmill.recipes.adaptive_questions.checks import check_control
from lexmill.recipes.adaptive_questions.generator import Generating, label_states
from lexmill.recipes.adaptive_questions.results import collect_results
from lexmill.recipes.adaptive_questions.scoring import score_tracers
from lexmill.recipes.adaptive_questions.settings import Settings
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Plan, Step
from lexmill.tasks.causal import CausalLM
from lexmill.training.steps import plan_training

_EVERY = {"test": 4, "dev": 8}
DKT_RESPONSES, CHECKED_STATES = 1000, 200


def plan_questions(settings: Settings, plan: Plan) -> Callable[[], Results]:
    whole, sides = _plan_sides(plan, settings)
    if settings.model:
        CausalLM(model := find_model(settings.model), settings.max_length).check()
        start = plan.add("start", tracing.with_markers, model, settings.seed)
    else:
        settings.network.check("network")
        sizes = settings.network, settings.max_length
        start = plan.add("start", tracing.new_model, sides["train"], *sizes, settings.seed)
    how = settings.generate
    judge = find_model(how.judge, "generate.judge") if how.run and how.judge else None

    def plan_models() -> None:
        filled = {side: own for side, own in sides.items() if tables.count_rows(own)}
        untrained = Model.trained_by(start)
        tracer = _plan_tracers(plan, settings, untrained, filled)
        writes = how.run and whole.facts()["has_text"]
        if writes:
            first = tracer.model if how.warm else untrained
            _plan_generator(plan, settings, first, tracer, filled, judge)
        elif how.run:
            log.info("  The questions are ids and not texts, so there is no generator.")
        decode = msgspec.to_builtins(how.decode) if writes else None
        own = {"recall": settings.recall, "decode": decode}
        card = Card("causal_lm", settings.max_length, recipe="adaptive-questions", own=own)
        plan.add("card", write_card, card)

    plan.then(plan_models)
    return lambda: collect_results(not settings.data.train, plan.by_name())


def _plan_sides(plan: Plan, settings: Settings) -> tuple[Step, dict[str, Step]]:
    """All of the training table, and each side's learners."""
    data = settings.data
    if (data.train and data.questions) or (not data.train and (data.dev or data.test)):
        raise UserError(
            "Give logs in data.train, perhaps with data.dev and data.test; or data.questions alone."
        )
    require_apart(given := {"train": data.train, "dev": data.dev, "test": data.test})
    sides = {
        s: plan.add(f"read-{s}", logs.read_logs, find_inputs(own))
        for s, own in given.items()
        if own
    }
    if not data.train:
        files = find_inputs(or_sample(data, __package__, questions="questions.txt").questions)
        sides["train"] = plan.add(
            "read-train", logs.simulate, files, data.learners, data.responses, 0
        )
    whole = sides["train"]
    for side, every in _EVERY.items():
        if side not in sides:
            rows = sides["train"]
            sides[side] = plan.add(f"{side}-learners", logs.take_learners, rows, every, True)
            sides["train"] = plan.add(
                f"not-{side}-learners", logs.take_learners, rows, every, False
            )
    return whole, sides


def _plan_tracers(
    plan: Plan, settings: Settings, start: Model, sides: Mapping[str, Step]
) -> tracing.Chances:
    rows, seed, dkt = (sides["train"], sides.get("dev")), settings.seed, None
    task = tracing.Tracing(start, settings.max_length, settings.recall, settings.answer_weight)
    training = plan_training(plan, "train", task, settings.train, seed, *rows)
    tracer = tracing.Chances(Model.trained_by(training), settings.max_length, settings.recall)
    if settings.dkt_units:
        ids = plan.add("question-ids", baselines.question_ids, rows[0], settings.dkt_units, seed)
        dkt = baselines.DeepTracing(Model.trained_by(ids), DKT_RESPONSES)
        training = plan_training(plan, "dkt", dkt, settings.dkt, seed, *rows, key="dkt")
        dkt = replace(dkt, model=Model.trained_by(training))
    # Learners that were taken out of data.train come before any later file's responses.
    scored = sorted(
        sides.keys() - {"train"}, key=lambda side: (bool(getattr(settings.data, side)), side)
    )
    for at, side in enumerate(scored):
        earlier = [sides[own] for own in ("train", *scored[:at])]
        plan.add(f"{side}-scores", score_tracers, tracer, dkt, rows[0], earlier, sides[side])
    return tracer


def _plan_generator(
    plan: Plan,
    settings: Settings,
    start: Model,
    tracer: tracing.Chances,
    sides: Mapping[str, Step],
    judge: Model | None,
) -> None:
    """The questions that it learns from are those of the held-out learners, as in the paper."""
    how, seed, pool = settings.generate, settings.seed, sides.get("dev", sides["train"])
    states = {}
    for side, own in sides.items():
        count = how.states if side == "train" else min(how.states, CHECKED_STATES)
        asked = own if side == "test" else pool
        states[side] = plan.add(
            f"{side}-states", label_states, tracer, own, asked, count, how.questions, seed
        )
    task = Generating(start, settings.max_length, settings.recall)
    rows = states["train"], states.get("dev")
    training = plan_training(
        plan, "generator", task, settings.generator, seed, *rows, key="generator"
    )
    if checked := states.get("test") or states.get("dev"):
        task = replace(task, model=Model.trained_by(training))
        plan.add(
            "control", check_control, task, tracer, checked, [*sides.values()], how, judge, seed
        )
