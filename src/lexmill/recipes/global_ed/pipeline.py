"""The steps of `global-ed`: entities and their index, pretraining, fine-tuning and scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec

from lexmill.formats.entities import Columns
from lexmill.formats.mentions import read_documents
from lexmill.formats.sets import named_sets, or_sample, take_share
from lexmill.linking.candidates import Lookup
from lexmill.linking.mixing import MODEL_ALONE, Mix
from lexmill.linking.steps import write_card
from lexmill.recipes.global_ed import evaluation, persons, titles, vocabulary
from lexmill.recipes.global_ed.ranker import Card
from lexmill.recipes.global_ed.results import collect_results
from lexmill.recipes.global_ed.settings import Data, Settings
from lexmill.recipes.global_ed.task import MaskedEntities
from lexmill.retrieval import kb, wikipedia
from lexmill.retrieval.building import listing_of, plan_index
from lexmill.retrieval.encoder import find_encoder
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.reading import InputFile, one_file
from lexmill.runtime.steps import Plan, Step
from lexmill.training.steps import plan_training

MAX_HELD_OUT = 200
"""Articles, which are long."""


def plan_global_ed(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = _or_sample(settings.data)
    task = MaskedEntities(find_model(settings.model), settings.max_length, shape=settings.shape)
    task.check()
    settings.pretrain.check()
    settings.train.check()
    dumps = find_inputs(data.wikipedia)
    for file in (file for file in dumps if not wikipedia.holds_articles(file)):
        raise UserError(f"{file} is no Wikipedia dump. Give a table of entities as data.kb.")
    sources = kb.plan_sources(plan, "kb", [*dumps, *find_inputs(data.kb)], Columns(), links=False)
    planned = plan.by_name()
    files = titles.TitleFiles(_file(data.titles), _file(data.redirects), planned.get("kb-pages"))
    if sources:
        plan.add("kb-settled", titles.settle_entities, sources, files)
    if "kb-articles" in planned:
        plan.add("articles", titles.settle_titles, planned["kb-articles"], files)

    def read(name: str, patterns: Sequence[str]) -> Step:
        raw = plan.add(f"read-{name}", read_documents, find_inputs([*patterns, *data.texts]), True)
        return plan.add(f"{name}-titles", titles.settle_titles, raw, files)

    given = {"train": data.train, "dev": data.dev}
    given |= named_sets(data.test)
    sets = {name: read(name, patterns) for name, patterns in given.items() if patterns}
    encoder = find_encoder(settings.encoder)
    plan.add("persons", persons.list_persons, _file(data.persons), files.pages)
    plan.then(lambda: _plan_models(plan, settings, task, encoder, sets))
    return lambda: collect_results(settings, plan.by_name())


def _plan_models(
    plan: Plan, settings: Settings, task: MaskedEntities, encoder: Model, sets: dict[str, Step]
) -> None:
    steps, seed = plan.by_name(), settings.seed
    sets = _with_dev(
        plan, settings, {"articles": steps["articles"]} | sets if "articles" in steps else sets
    )
    # Dev documents count for no prior, or the model would seem to add nothing to it.
    links = [
        plan.add(f"{name}-links", wikipedia.count_links, sets[name], name == "train")
        for name in ("articles", "train")
        if name in sets
    ]
    articles = sets.pop("articles", None)
    listed = [steps["kb-settled"]] if "kb-settled" in steps else []
    entities = plan.add("entities", kb.join_entities, listed + links, settings.pageless)
    index = plan_index(plan, "index", entities, encoder, settings.index)
    lookup = Lookup(settings.decode.candidates, settings.decode.aliases_only)
    sets = {
        name: plan.add(
            f"{name}-candidates", persons.find_candidates, own, index, lookup, steps["persons"]
        )
        for name, own in sets.items()
    }
    train, chosen = sets.pop("train", None), _file(settings.data.vocabulary)
    described = (
        (index, [train, sets["dev"]] if train else []) if task.shape.described else (None, [])
    )
    known = plan.add(
        "vocabulary", vocabulary.choose_entities, entities, chosen, settings.entities, *described
    )
    task = replace(task, entities=known, masked=settings.pretrain_masked)
    if articles:
        dev = sets["dev"] if settings.pretrain.keeps_best else None
        pretrained = plan_training(
            plan, "pretrain", task, settings.pretrain, seed, articles, dev, key="pretrain"
        )
        task = replace(task, model=Model.trained_by(pretrained))
    if train:
        task = replace(task, masked=settings.train_masked, among_candidates=True)
        tuned = plan_training(plan, "train", task, settings.train, seed, train, sets["dev"])
        task = replace(task, model=Model.trained_by(tuned))
    trained = evaluation.Trained(task.model, task.max_length, known, index, settings.decode.split)
    weighed = plan.add("prior", evaluation.weigh_prior, trained, sets["dev"])
    for name, documents in sets.items():
        plan.add(f"{name}-scores", evaluation.score_set, trained, weighed, documents, links)

    def add_card() -> None:
        mix = Mix(**weighed.facts()["mix"]) if settings.decode.prior else MODEL_ALONE
        card = Card(task.max_length, settings.decode, mix, listing_of(index)[1].encoder)
        plan.add("card", write_card, "global-ed", msgspec.to_builtins(card))

    plan.then(add_card)


def _with_dev(plan: Plan, settings: Settings, sets: dict[str, Step]) -> dict[str, Step]:
    if "dev" in sets:
        return sets
    name, share = "train" if "train" in sets else "articles", settings.data.held_out
    if name == "articles":
        share = min(share, MAX_HELD_OUT / max(tables.count_rows(sets[name]), 1))
    dev = plan.add("dev-documents", take_share, sets[name], 0.0, share, settings.seed)
    rest = plan.add("train-documents", take_share, sets[name], share, 1.0, settings.seed)
    return sets | {name: rest, "dev": dev}


def _or_sample(data: Data) -> Data:
    if data.wikipedia or data.train:
        return data
    if data.kb or data.dev or data.test:
        raise UserError("There is nothing to learn from. Give data.wikipedia, data.train or both.")
    files = {"wikipedia": "wiki.xml", "train": "train.jsonl", "test": "test.jsonl"}
    return or_sample(data, __package__, **files)


def _file(uri: str) -> InputFile | None:
    return one_file(uri) if uri else None
