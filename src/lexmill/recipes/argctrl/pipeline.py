"""Arg-CTRL's steps, from dumps to scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import resources

from lexmill.formats.argctrl_files import select_argument_files
from lexmill.recipes.argctrl import documents, evaluation, labelling, mining, supervised
from lexmill.recipes.argctrl.aspects import AspectModel
from lexmill.recipes.argctrl.bundle import Bundle, index_training, write_card
from lexmill.recipes.argctrl.results import collect_results
from lexmill.recipes.argctrl.settings import Generation, Settings
from lexmill.recipes.argctrl.stance import StanceModels
from lexmill.recipes.argctrl.topics import Topic, choose_topics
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
    labelled = {
        kind: supervised.plan_reading(plan, kind, getattr(settings, kind), seed)
        for kind in supervised.KINDS
        if getattr(settings, kind).data
    }
    corpora = {"": _train_inputs(settings), "dev-": data.dev, "test-": data.test}
    sentences = {
        prefix: _plan_mining(plan, prefix, inputs, topics, settings)
        for prefix, inputs in corpora.items()
        if inputs or not prefix
    }

    top = settings.label.aspects
    trained = {
        kind: supervised.plan_labeller(plan, kind, getattr(settings, kind), seed, table, top)
        for kind, table in labelled.items()
    }
    stance, aspects = _labellers(settings, topics, trained)
    arguments = {}
    for prefix, table in sentences.items():
        sided = plan.add(f"{prefix}stances", labelling.label_stances, table, stance)
        arguments[prefix] = plan.add(f"{prefix}aspects", labelling.label_aspects, sided, aspects)

    references = arguments.get("test-") or plan.add(
        "references", documents.hold_out, arguments[""], data.held_out, seed
    )
    dev, limits = arguments.get("dev-", references), settings.documents
    bounds = (limits.min_arguments, limits.max_arguments, limits.quota)
    grouped = plan.add("codes", documents.group_arguments, arguments[""], [references, dev], bounds)
    plan.add("original-files", documents.original_files, arguments[""], grouped)
    index = plan.add("index", index_training, grouped)

    model = _plan_model(plan, "train", settings, grouped, dev, with_aspects=True)
    # Choosing among samples takes no margin, and no argument classifier.
    sides = replace(stance, arguments=None, margin=0.0)
    bundle = Bundle(model, index, sides, aspects, topics, settings.generate)
    plan.add("card", write_card, bundle)
    outputs = _plan_generation(plan, settings, bundle, grouped, dev)
    plan.add("counter", evaluation.counter_examples, bundle, references, 3)
    _plan_scores(plan, settings, outputs, grouped, references, trained.get("quality"))
    return lambda: collect_results({step.name: step for step in plan}, bundle)


def _train_inputs(settings: Settings) -> Sequence[str]:
    if settings.data.train or settings.data.arguments:
        return settings.data.train
    log.info("No data.train is given, so this runs on the bundled, model-written sample.")
    return [str(resources.files(__package__) / "sample")]


def _plan_mining(
    plan: Plan, prefix: str, inputs: Sequence[str], topics: Sequence[Topic], settings: Settings
) -> Step:
    sources = []
    given = () if prefix else settings.data.arguments
    if given:
        files = select_argument_files(find_files(given))
        names = [topic.name for topic in topics] if settings.topics else []
        sources.append(plan.add("given", mining.given_arguments, files, names))
    if inputs:
        each = bool(settings.topics) and not prefix and not given
        arguments = (find_files(inputs), topics, settings.data.text_column, each)
        found = plan.add(f"{prefix}documents", mining.select_documents, *arguments)
        rules = settings.sentences
        sources.append(
            plan.add(f"{prefix}sentences", mining.topical_sentences, found, topics, rules)
        )
    return plan.add(f"{prefix}distinct", mining.distinct_sentences, sources)


def _labellers(
    settings: Settings,
    topics: tuple[Topic, ...],
    trained: dict[supervised.Kind, supervised.Trained],
) -> tuple[StanceModels, AspectModel]:
    label, models = settings.label, {kind: result.model for kind, result in trained.items()}
    sides = models.get("stance") or find_model(label.nli, "label.nli")
    stance = StanceModels(
        sides, "stance" in models, models.get("argument"), label.margin, label.precision
    )
    for method in ("tagger", "ranker"):
        if method in models:
            return stance, AspectModel(method, models[method], label.aspects, label.precision)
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
    quality: supervised.Trained | None,
) -> None:
    asked = settings.evaluate
    wordnet = find_files([f"{asked.wordnet}/data.*"]) if asked.wordnet else ()
    plan.add("scores", evaluation.score_text, outputs, grouped, references, wordnet)
    if asked.judge:
        if asked.judge == settings.label.nli and not settings.stance.data:
            raise UserError(
                f"evaluate.judge is {asked.judge}, which as label.nli also picks the samples. "
                "Name another NLI model, or none with evaluate.judge=."
            )
        judge = StanceModels(find_model(asked.judge, "evaluate.judge"))
        plan.add("judge", evaluation.judge_stances, outputs, judge)
    embedder = find_model(settings.label.embedder, "label.embedder")
    plan.add("nearest", evaluation.nearest_training, outputs, grouped, embedder)
    if quality:
        plan.add("rate-quality", evaluation.rate_quality, outputs, references, quality.model)
