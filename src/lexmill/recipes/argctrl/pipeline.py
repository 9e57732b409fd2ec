"""Arg-CTRL's steps, from dumps to scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lexmill.formats.argctrl_files import select_argument_files
from lexmill.formats.sets import sample_folder
from lexmill.recipes.argctrl import documents, evaluation, labelling, mining, supervised
from lexmill.recipes.argctrl.aspects import AspectModel
from lexmill.recipes.argctrl.bundle import Bundle, index_training, write_card
from lexmill.recipes.argctrl.results import collect_results
from lexmill.recipes.argctrl.settings import Generation, Settings
from lexmill.recipes.argctrl.stance import StanceModels, nli_columns
from lexmill.recipes.argctrl.topics import PAPER_TOPICS, Topic, choose_theses, choose_topics, claims
from lexmill.running import Results
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.progress import log
from lexmill.runtime.reading import find_files
from lexmill.runtime.steps import Plan, Step
from lexmill.tasks.causal import CausalLM
from lexmill.training.steps import plan_training


def plan_argctrl(settings: Settings, plan: Plan) -> Callable[[], Results]:
    """What can be wrong with the input is read first, and the training comes last."""
    data, seed = settings.data, settings.seed
    topics = choose_topics(settings.topics, settings.queries, settings.synonyms)
    theses = choose_theses(settings.theses, topics)
    named = [topic.name for topic in topics] if settings.topics else []
    for topic in topics:
        if topic.name not in PAPER_TOPICS:
            thesis = claims(topic.name, theses.get(topic.name, ""))[0]
            log.info(
                "Topic %r: its query is %s, and PRO means: %s", topic.name, topic.query, thesis
            )
    _check_nli_models(settings)
    labelled = {
        kind: supervised.plan_reading(plan, kind, getattr(settings, kind), seed, theses)
        for kind in supervised.KINDS
        if getattr(settings, kind).data
    }
    corpora = {"": _train_inputs(settings), "dev-": data.dev, "test-": data.test}
    sentences = {
        prefix: _plan_mining(plan, prefix, inputs, topics, [] if prefix else named, settings)
        for prefix, inputs in corpora.items()
        if inputs or not prefix
    }

    top = settings.label.aspects
    trained = {
        kind: supervised.plan_labeller(plan, kind, getattr(settings, kind), seed, table, top)
        for kind, table in labelled.items()
    }
    stance, aspects = _labellers(settings, topics, theses, trained)
    arguments = {}
    for prefix, table in sentences.items():
        sided = plan.add(f"{prefix}stances", labelling.label_stances, table, stance)
        arguments[prefix] = plan.add(f"{prefix}aspects", labelling.label_aspects, sided, aspects)

    references = arguments.get("test-") or plan.add(
        "references", documents.hold_out, arguments[""], data.held_out, seed
    )
    dev, limits = arguments.get("dev-", references), settings.documents
    bounds = (limits.min_arguments, limits.max_arguments, limits.quota)
    grouped = plan.add(
        "codes", documents.group_arguments, arguments[""], [references, dev], bounds, named
    )
    plan.add("original-files", documents.original_files, arguments[""], grouped)
    index = plan.add("index", index_training, grouped)

    model = _plan_model(plan, "train", settings, grouped, dev, with_aspects=True)
    # Choosing among samples takes no margin, and no argument classifier.
    sides = replace(stance, arguments=None, margin=0.0)
    bundle = Bundle(model, index, sides, aspects, topics, settings.generate)
    plan.add("card", write_card, bundle)
    outputs = _plan_generation(plan, settings, bundle, grouped, dev)
    plan.add("counter", evaluation.counter_examples, bundle, references, 3)
    _plan_scores(plan, settings, outputs, grouped, references, theses, trained.get("quality"))
    return lambda: collect_results(plan.by_name(), bundle)


def _check_nli_models(settings: Settings) -> None:
    names = {"evaluate.judge": settings.evaluate.judge}
    if not settings.stance.data:
        names["label.nli"] = settings.label.nli
        if settings.label.nli == settings.evaluate.judge:
            raise UserError(
                f"evaluate.judge is {settings.label.nli}, which as label.nli also picks the "
                "samples. Name another NLI model, or none with evaluate.judge=."
            )
    for model in (find_model(name, key) for key, name in names.items() if name):
        nli_columns(model, model.config().get("id2label", {}))


def _train_inputs(settings: Settings) -> Sequence[str]:
    if settings.data.train or settings.data.arguments:
        return settings.data.train
    return [sample_folder(__package__)]


def _plan_mining(
    plan: Plan,
    prefix: str,
    inputs: Sequence[str],
    topics: Sequence[Topic],
    named: list[str],
    settings: Settings,
) -> Step:
    sources = []
    given = () if prefix else settings.data.arguments
    if given:
        files = select_argument_files(find_files(given))
        sources.append(plan.add("given", mining.given_arguments, files, named))
    if inputs:
        queries, each = {topic.name: topic.query for topic in topics}, bool(named) and not given
        arguments = (find_files(inputs), queries, settings.data.text_column, each)
        found = plan.add(f"{prefix}documents", mining.select_documents, *arguments)
        rules = settings.sentences
        sources.append(
            plan.add(f"{prefix}sentences", mining.topical_sentences, found, topics, rules)
        )
    return plan.add(f"{prefix}distinct", mining.distinct_sentences, sources, named)


def _labellers(
    settings: Settings,
    topics: tuple[Topic, ...],
    theses: dict[str, str],
    models: dict[supervised.Kind, Model],
) -> tuple[StanceModels, AspectModel]:
    label = settings.label
    sides = models.get("stance") or find_model(label.nli, "label.nli")
    margin = 0.0 if "argument" in models else label.margin
    stance = StanceModels(
        sides, "stance" in models, models.get("argument"), margin, label.precision, theses
    )
    if "tagger" in models:
        return stance, AspectModel("tagger", models["tagger"], precision=label.precision)
    if "ranker" in models:
        return stance, AspectModel("ranker", models["ranker"], label.aspects, label.precision)
    embedder = find_model(label.embedder, "label.embedder")
    return stance, AspectModel("keyphrases", embedder, label.aspects, label.precision, topics)


def _plan_model(
    plan: Plan, name: str, settings: Settings, grouped: Step, dev: Step, *, with_aspects: bool
) -> Model:
    task = CausalLM(find_model(settings.model), settings.max_length)
    joined = settings.documents.joined
    text = plan.add(f"{name}-text", documents.training_text, grouped, joined, with_aspects)
    dev_text = plan.add(f"{name}-dev-text", documents.held_out_text, dev, with_aspects)
    training = plan_training(plan, name, task, settings.train, settings.seed, text, dev_text)
    return Model.trained_by(training)


def _plan_generation(
    plan: Plan, settings: Settings, bundle: Bundle, grouped: Step, dev: Step
) -> evaluation.Outputs:
    chosen, draw = settings.generate, (settings.evaluate.codes, settings.seed)
    plain = Generation(
        False, chosen.count, unguided=chosen.unguided, precision=chosen.precision, seed=chosen.seed
    )
    unguided = replace(bundle, generation=plain)
    outputs = {
        "": plan.add("generate", evaluation.generate, bundle, *draw, True),
        "_unguided": plan.add("generate-unguided", evaluation.generate, unguided, *draw, True),
    }
    if settings.evaluate.no_aspects:
        model = _plan_model(plan, "train-no-aspects", settings, grouped, dev, with_aspects=False)
        blind = replace(unguided, model=model)
        name = "generate-no-aspects"
        outputs["_no_aspects"] = plan.add(name, evaluation.generate, blind, *draw, False)
    return outputs


def _plan_scores(
    plan: Plan,
    settings: Settings,
    outputs: evaluation.Outputs,
    grouped: Step,
    references: Step,
    theses: dict[str, str],
    quality: Model | None,
) -> None:
    asked = settings.evaluate
    wordnet = find_files([f"{asked.wordnet}/data.*"]) if asked.wordnet else ()
    plan.add("scores", evaluation.score_text, outputs, grouped, references, wordnet)
    if asked.judge:
        judge = StanceModels(find_model(asked.judge, "evaluate.judge"), theses=theses)
        plan.add("judge", evaluation.judge_stances, outputs, judge)
    embedder = find_model(settings.label.embedder, "label.embedder")
    plan.add("nearest", evaluation.nearest_training, outputs, grouped, embedder)
    if quality:
        plan.add("rate-quality", evaluation.rate_quality, outputs, references, quality, theses)
