"""The steps of `mcq`: ask, draw distractors, refine them, and tune a model on each kind."""

from collections.abc import Callable, Mapping

from lexmill.curate import parsing
from lexmill.formats.sets import or_sample, plan_held_out, require_apart
from lexmill.inference.cards import Card
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.recipes.mcq import answering, distractors, files, sources
from lexmill.recipes.mcq.results import collect_results
from lexmill.recipes.mcq.settings import Data, Settings
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Plan, Step
from lexmill.tasks.classify import Classify
from lexmill.tasks.seq2seq import Seq2Seq
from lexmill.training.steps import plan_training

ANSWER_TOKENS = 16
Sides = tuple[Step, Step | None]
"""To train on, and held out."""


def plan_mcq(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = settings.data
    if not data.wikipedia:
        data = or_sample(data, __package__, text="text.conllu", test="test.csv")
    require_apart({"train": data.train, "test": data.test})
    ranker = distractors.Choose(find_model(settings.ranker, "ranker"), settings.max_length)
    answerer = Seq2Seq(find_model(settings.model), settings.max_length) if settings.model else None
    given = {"supervised": data.train, "test": data.test}
    written = {
        n: plan.add(f"read-{n}", files.read_questions, find_inputs(own))
        for n, own in given.items()
        if own
    }
    asked = plan.add("ask", sources.ask, _plan_texts(plan, settings, data), settings.spacy)
    drawn = plan.add(
        "random", distractors.draw, asked, settings.questions, settings.choices, settings.seed
    )
    random = plan_held_out(plan, drawn, data.held_out, 0)

    def plan_models() -> None:
        dev = random[1] if random[1] and tables.count_rows(random[1]) else None
        training = plan_training(
            plan, "rank", ranker, settings.rank, settings.seed, random[0], dev, key="rank"
        )
        how = Classify(Model.trained_by(training), settings.max_length), settings.precision, [asked]
        refined = plan.add(
            "refined", distractors.refine, *how, settings.candidates, settings.seed, drawn
        )
        for table in (drawn, refined):
            plan.add(f"export-{table.name}", files.export, table, table.name)
        own = {key: getattr(settings, key) for key in ("spacy", "candidates", "choices")}
        card = Card("classify", settings.max_length, paired=False, recipe="mcq", own=own)
        plan.add("card", write_card, card)
        if answerer:
            sets = {
                "random": (random[0], dev),
                "refined": plan_held_out(plan, refined, data.held_out * bool(dev), 0),
            }
            _plan_answerers(plan, settings, answerer, sets, written)

    plan.then(plan_models)
    texts, tests = ({own.uri for own in find_inputs(side)} for side in (data.text, data.test))
    return lambda: collect_results(bool(texts & tests), plan.by_name())


def _plan_texts(plan: Plan, settings: Settings, data: Data) -> list[Step]:
    if bool(data.wikipedia) != bool(settings.topics):
        raise UserError(
            "topics and data.wikipedia go together: categories, and a dump that has them."
        )
    texts, dumps = find_inputs(data.text), find_inputs(data.wikipedia)
    if dumps or any(".conllu" not in own.name.lower() for own in texts):
        parsing.require_pipeline(settings.spacy, "give parses as CoNLL-U")
    found = [plan.add("text", sources.read_texts, texts)] if texts else []
    if dumps:
        chosen = settings.topics, settings.depth, find_inputs(data.views), settings.views
        leads = plan.add("leads", sources.read_leads, dumps)
        found.append(plan.add("pages", sources.select_pages, leads, *chosen))
    return found


def _plan_answerers(
    plan: Plan,
    settings: Settings,
    task: Seq2Seq,
    sets: Mapping[str, Sides],
    written: Mapping[str, Step],
) -> None:
    """The one tuned on random distractors also answers the held-out questions of both kinds.

    That shows how hard they are. An untuned small model is at chance on either.
    """

    def prompts(rows: Step) -> Step:
        return plan.add(f"{rows.name}-prompts", answering.as_prompts, rows)

    def score(name: str, model: Model, rows: Step) -> None:
        card = Card("seq2seq", settings.max_length)
        how = Prediction(ANSWER_TOKENS, precision=settings.precision)
        found = plan.add(f"{name}-answers", predict_rows, model, card, how, prompts(rows))
        plan.add(f"{name}-scores", answering.score_answers, rows, found)

    models = {"untuned": task.model}
    supervised = {name: (own, None) for name, own in written.items() if name != "test"}
    for name, (rows, dev) in {**sets, **supervised}.items():
        key = "train" if name == "refined" else f"train-{name}"
        training = plan_training(
            plan, key, task, settings.train, settings.seed, prompts(rows), dev and prompts(dev)
        )
        models[name] = Model.trained_by(training)
        if dev:
            score(f"dev-{name}-questions", models["random"], dev)
    if test := written.get("test"):
        plan.add("test-longest-scores", answering.score_longest, test)
        for name, model in models.items():
            score(f"test-{name}", model, test)
