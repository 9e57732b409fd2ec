"""The steps of `narrative`: train the tagger of events, take each measure, and test them all."""

from collections.abc import Callable
from dataclasses import replace

from lexmill.curate import parsing
from lexmill.formats.sets import or_sample, require_apart
from lexmill.inference.cards import Card, find_trained
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.recipes.narrative import analysis, commonsense, events, flow, lexicons
from lexmill.recipes.narrative.measures import write_measures
from lexmill.recipes.narrative.results import collect_results
from lexmill.recipes.narrative.settings import Data, Settings
from lexmill.recipes.narrative.stories import read_stories
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Plan, Step
from lexmill.tagging.rows import labels_of, read_tagged, take_documents
from lexmill.tagging.scores import score_tags
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.tag import Tag
from lexmill.training.steps import plan_training

FLOW_TOKENS = 1024


def plan_narrative(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = _data(settings)
    tagger = find_trained(settings.tagger, "tag") if settings.tagger else None
    if tagger and data.train:
        raise UserError("Give data.train to train a tagger, or tagger= to use one, but not both.")
    measures: list[Step] = []
    if data.stories:
        stories = plan.add("stories", read_stories, find_inputs(data.stories), settings.columns)
        reference = plan.add("groups", analysis.choose_reference, stories, settings.reference)
        measures = _plan_measures(plan, settings, data, stories)

    def plan_tests(tagger: tuple[Model, Card] | None) -> None:
        if data.stories:
            counted = [plan.add("events", events.count_events, *tagger, stories)] if tagger else []
            plan.add("themes", lexicons.find_themes, stories)
            plan.add("measures", write_measures, stories, counted + measures)
            plan.add("tests", analysis.analyse, stories, counted + measures, reference)

    if data.train:
        sides, start = _plan_books(plan, settings, data), find_model(settings.model)
        plan.then(lambda: plan_tests(_plan_tagger(plan, settings, start, sides)))
    else:
        plan_tests(tagger)
    return lambda: collect_results(settings.flow, plan.by_name())


def _data(settings: Settings) -> Data:
    data = settings.data
    if data.stories or data.train:
        if (data.dev or data.test) and not data.train:
            raise UserError("There is no data.train to go with data.dev or data.test.")
        if (data.atomic or data.categories or data.concreteness) and not data.stories:
            raise UserError("There is no data.stories to measure.")
        return data
    files = {"stories": "stories.csv", "atomic": "atomic.tsv", "categories": "categories.dic"}
    files |= {"concreteness": "concreteness.tsv"} | ({} if settings.tagger else {"train": "books"})
    data = or_sample(data, __package__, **files)
    if not parsing.is_installed(settings.spacy):
        log.info("spaCy has no pipeline %r, so the sample has no commonsense.", settings.spacy)
        return replace(data, atomic=())
    return data


def _plan_measures(plan: Plan, settings: Settings, data: Data, stories: Step) -> list[Step]:
    """The quick ones first, so that a mistake in a file wastes no work."""
    found = []
    if files := find_inputs(data.categories):
        found.append(
            plan.add("categories", lexicons.count_categories, files, settings.categories, stories)
        )
    if files := find_inputs(data.concreteness):
        found.append(plan.add("concreteness", lexicons.rate_concreteness, files, stories))
    if files := find_inputs(data.atomic):
        parsing.require_pipeline(settings.spacy, "leave out data.atomic")
        atomic = plan.add("atomic", commonsense.read_atomic, files)
        asked = [atomic], settings.spacy, settings.window, stories
        found.insert(0, plan.add("commonsense", commonsense.match_stories, *asked))
    if (own := settings.flow).model:
        model = find_model(own.model, "flow.model")
        CausalLM(model, 1).check()
        lengths = (*range(own.curve + 1), own.history or FLOW_TOKENS)
        task = flow.Histories(model, FLOW_TOKENS, lengths)
        found.insert(0, plan.add("flow", flow.measure_flow, task, own.precision, stories))
    return found


def _plan_books(plan: Plan, settings: Settings, data: Data) -> dict[str, Step]:
    given = {"train": data.train, "dev": data.dev, "test": data.test}
    require_apart(given)
    sides = {
        side: plan.add(f"read-{side}", read_tagged, find_inputs(own), [events.EVENT])
        for side, own in given.items()
        if own
    }
    whole = sides["train"]
    for side in () if data.dev else ("train", "dev"):
        sides[side] = plan.add(
            f"{side}-books", take_documents, whole, data.held_out, 0, side == "dev"
        )
    return sides


def _plan_tagger(
    plan: Plan, settings: Settings, start: Model, sides: dict[str, Step]
) -> tuple[Model, Card]:
    scored = {
        side: own for side, own in sides.items() if side != "train" and tables.count_rows(own)
    }
    task = Tag(start, settings.max_length, labels_of([events.EVENT]))
    training = plan_training(
        plan, "train", task, settings.train, settings.seed, sides["train"], scored.get("dev")
    )
    tagger = Model.trained_by(training), Card("tag", settings.max_length)
    plan.add("card", write_card, tagger[1])
    for side, rows in scored.items():
        found = {
            side: plan.add(f"{side}-tags", predict_rows, *tagger, Prediction(), rows),
            f"lookup-{side}": plan.add(f"lookup-{side}-tags", events.look_up, sides["train"], rows),
        }
        for name, own in found.items():
            plan.add(f"{name}-scores", score_tags, rows, own, name)
    return tagger
