"""The steps of `lexical-unmt`: subwords, aligned vectors, the masked model, and the translator."""

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from lexmill.corpora.parallel import read_pairs
from lexmill.curate.sentences import sentence_key
from lexmill.formats.columns import Columns
from lexmill.formats.examples import read_labelled
from lexmill.formats.sets import or_sample, plan_held_out
from lexmill.inference.cards import Card
from lexmill.inference.steps import write_card
from lexmill.inference.translating import directed, score_translations, translate
from lexmill.recipes.lexical_unmt import network, vectors
from lexmill.recipes.lexical_unmt.network import LANGUAGES
from lexmill.recipes.lexical_unmt.results import collect_results
from lexmill.recipes.lexical_unmt.settings import Settings
from lexmill.recipes.lexical_unmt.tasks import BilingualMasked, Unsupervised
from lexmill.running import Results
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Outcome, Rejected
from lexmill.tasks.fresh import joint_subwords
from lexmill.training.steps import plan_training

_ROWS = pa.schema(dict.fromkeys(["id", "text", "pair", "label"], pa.string()))
Sides = tuple[Step, Step | None]
"""To train on, and held out."""


def plan_unmt(settings: Settings, plan: Plan) -> Callable[[], Results]:
    files = {
        "first": "first.txt",
        "second": "second.txt",
        "test": "test.tsv",
        "dictionary": "words.tsv",
    }
    data = or_sample(settings.data, __package__, **files)
    _check(settings, bool(data.second))
    given = {"dev": data.dev, "test": data.test}
    tests = {
        side: plan.add(f"read-{side}", read_pairs, find_inputs(own))
        for side, own in given.items()
        if own
    }
    texts = []
    for language in LANGUAGES:
        read = plan.add(
            f"read-{language}",
            read_labelled,
            "masked_lm",
            find_inputs(getattr(data, language)),
            Columns(),
        )
        texts.append(plan.add(language, gather, [read], [language], [*tests.values()]))
    words = Model.trained_by(
        plan.add("subwords", joint_subwords, texts, settings.vocabulary, settings.lower, False)
    )
    earlier = None
    if settings.route == "re-lm":
        own = Model.trained_by(
            plan.add(
                "first-subwords",
                joint_subwords,
                texts[:1],
                settings.vocabulary,
                settings.lower,
                False,
            )
        )
        words = Model.trained_by(plan.add("all-subwords", network.extend_subwords, own, words))
        start = plan.add(
            "first-start", network.start_masked, own, settings.network, None, None, settings.seed
        )
        earlier = _plan_masked(
            plan,
            "pretrain-first",
            settings,
            start,
            plan_held_out(plan, texts[0], data.held_out, 0),
            False,
        )
    stages: dict[str, Step | Model] = {}
    aligned = (
        None if settings.embeddings == "random" else _plan_vectors(plan, settings, words, texts)
    )
    sides = plan_held_out(
        plan, plan.add("both", gather, texts, LANGUAGES, []), 2 * data.held_out, 0
    )
    start = plan.add(
        "masked-start",
        network.start_masked,
        words,
        settings.network,
        earlier,
        aligned,
        settings.seed,
    )
    stages |= {"mapped": aligned} if aligned else {}
    stages["masked"] = masked = _plan_masked(
        plan, "pretrain", settings, start, sides, settings.embeddings == "frozen"
    )
    start = plan.add("start", network.start_translator, masked, texts, settings.seed)
    task = Unsupervised(Model.trained_by(start), settings.max_length, objective=settings.objective)
    stages["translator"] = model = Model.trained_by(
        plan_training(plan, "train", task, settings.train, settings.seed, *sides)
    )
    for name, table in stages.items() if data.dictionary else ():
        plan.add(
            f"{name}-lexicon",
            vectors.induce_lexicon,
            words,
            table,
            texts,
            find_inputs(data.dictionary),
        )
    for side, pairs in tests.items():
        _plan_scores(plan, settings, replace(task, model=model), side, pairs)
    plan.add(
        "card",
        write_card,
        Card("seq2seq", settings.max_length, beams=settings.beams, recipe="lexical-unmt"),
    )
    return lambda: collect_results({step.name: step for step in plan})


def _check(settings: Settings, has_second: bool) -> None:
    settings.network.check("network")
    if not has_second:
        raise UserError("There is no data.second to go with data.first.")
    if settings.vectors.size > settings.network.width:
        raise UserError("vectors.size must not be above network.width.")
    if settings.train.zero == 3:  # workers would gather the weights unequally often
        raise UserError(
            "Back-translation goes token by token, which ZeRO 3 cannot. Take train.zero=2."
        )
    if settings.embeddings != "random" and not importlib.util.find_spec("gensim"):
        raise UserError("The vectors need gensim: pip install 'lexmill[unmt]'")


def _plan_vectors(plan: Plan, settings: Settings, words: Model, texts: Sequence[Step]) -> Step:
    how = replace(settings.vectors, size=settings.vectors.size or settings.network.width, mapped=1)
    sides = [
        plan.add(f"{own.name}-vectors", vectors.skip_gram, words, own, how, settings.seed)
        for own in texts
    ]
    return plan.add(
        "mapping", vectors.align_vectors, words, sides, settings.vectors.mapped, settings.seed
    )


def _plan_masked(
    plan: Plan, name: str, settings: Settings, start: Step, sides: Sides, is_frozen: bool
) -> Model:
    task = BilingualMasked(Model.trained_by(start), settings.max_length, settings.streams)
    how = replace(settings.pretrain, freeze=(*settings.pretrain.freeze, *["words"] * is_frozen))
    return Model.trained_by(
        plan_training(plan, name, task, how, settings.seed, *sides, key="pretrain")
    )


def _plan_scores(
    plan: Plan, settings: Settings, task: Unsupervised, side: str, pairs: Step
) -> None:
    for language, way, columns in zip(
        LANGUAGES, ("there", "back"), (("src", "tgt"), ("tgt", "src")), strict=True
    ):
        name = f"{side}-{way}"
        rows = plan.add(
            f"{name}-rows",
            gather,
            [plan.add(f"{name}-pairs", directed, pairs, *columns)],
            [language],
            [],
        )
        found = plan.add(f"{name}-translations", translate, task, settings.beams, rows)
        for own, results in ((f"copy-{name}", None), (name, found)):
            plan.add(f"{own}-scores", score_translations, rows, results, own, "", settings.lower)


@step(version=1)
def gather(
    here: Step, sources: Sequence[Step], languages: Sequence[str], tests: Sequence[Step]
) -> Facts:
    """Each source's rows with its language, less any sentence of the `tests`."""
    known = {
        sentence_key(text)
        for own in tests
        for row in tables.read_rows(own, ["src", "tgt"])
        for text in row.values()
    }
    parts = [
        (uri, language)
        for own, language in zip(sources, languages, strict=True)
        for uri in tables.shard_uris(own)
    ]
    large = tables.count_rows(*sources) > shards.RAY_ROWS
    return shards.map_shards(here, _ROWS, parts, partial(_gathered, known), large=large)


def _gathered(known: set[str], part: tuple[str, str]) -> Iterator[Outcome]:
    for row in tables.shard_rows(part[0]):
        is_known = known and sentence_key(row["text"]) in known
        yield (
            Rejected("in data.dev or data.test", row["text"])
            if is_known
            else row | {"pair": part[1]}
        )
