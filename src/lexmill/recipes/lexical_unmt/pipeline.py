"""The steps of `lexical-unmt`: subwords, aligned vectors, the masked model, and the translator."""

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
from lexmill.recipes.lexical_unmt.settings import Data, Settings
from lexmill.recipes.lexical_unmt.tasks import BilingualMasked, Unsupervised
from lexmill.running import Results
from lexmill.runtime import shards, storage, tables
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
    _check(settings, data)
    given = {"dev": data.dev, "test": data.test}
    tests = {
        side: plan.add(f"read-{side}", read_pairs, find_inputs(own))
        for side, own in given.items()
        if own
    }
    dictionary = None
    if data.dictionary:
        dictionary = plan.add("dictionary", vectors.read_dictionary, find_inputs(data.dictionary))
    texts = [_plan_text(plan, own, getattr(data, own), [*tests.values()]) for own in LANGUAGES]
    words, earlier = _plan_subwords(plan, "subwords", settings, texts), None
    if settings.route == "re-lm":
        words, earlier = _plan_first_language(plan, settings, words, texts[0])
    is_random = settings.embeddings == "random"
    aligned = None if is_random else _plan_vectors(plan, settings, words, texts)
    both = plan.add("both", gather, texts, LANGUAGES, [])
    sides = plan_held_out(plan, both, 2 * data.held_out, 0)

    origins = words, settings.network, earlier, aligned
    start = plan.add("masked-start", network.start_masked, *origins, settings.seed)
    is_frozen = settings.embeddings == "frozen"
    masked = _plan_masked(plan, "pretrain", settings, start, sides, is_frozen)
    start = plan.add("start", network.start_translator, masked, texts, settings.seed)
    task = Unsupervised(Model.trained_by(start), settings.max_length, objective=settings.objective)
    training = plan_training(plan, "train", task, settings.train, settings.seed, *sides)
    model = Model.trained_by(training)

    stages: dict[str, Step | Model | None] = {
        "mapped": aligned,
        "masked": masked,
        "translator": model,
    }
    for name, table in stages.items():
        if dictionary and table:
            plan.add(f"{name}-lexicon", vectors.induce_lexicon, words, table, texts, dictionary)
    for side, pairs in tests.items():
        _plan_scores(plan, settings, replace(task, model=model), side, pairs)
    card = Card("seq2seq", settings.max_length, beams=settings.beams, recipe="lexical-unmt")
    plan.add("card", write_card, card)
    return lambda: collect_results(plan.by_name())


def _check(settings: Settings, data: Data) -> None:
    settings.network.check("network")
    if not data.second:
        raise UserError("There is no data.second to go with data.first.")
    first, second = ({own.uri for own in find_inputs(side)} for side in (data.first, data.second))
    for uri in sorted(first & second):
        raise UserError(f"{storage.redact(uri)} is in both data.first and data.second.")
    if settings.vectors.size > settings.network.width:
        raise UserError("vectors.size must not be above network.width.")
    if settings.train.zero == 3:  # workers would gather the weights unequally often
        raise UserError(
            "Back-translation goes token by token, which ZeRO 3 cannot. Take train.zero=2."
        )


def _plan_text(plan: Plan, language: str, names: Sequence[str], tests: Sequence[Step]) -> Step:
    read = plan.add(f"read-{language}", read_labelled, "masked_lm", find_inputs(names), Columns())
    return plan.add(language, gather, [read], [language], tests)


def _plan_subwords(plan: Plan, name: str, settings: Settings, texts: Sequence[Step]) -> Model:
    learnt = plan.add(name, joint_subwords, texts, settings.vocabulary, settings.lower, False)
    return Model.trained_by(learnt)


def _plan_first_language(
    plan: Plan, settings: Settings, joint: Model, text: Step
) -> tuple[Model, Model]:
    """RE-LM's extended subwords, and its masked model of the first language alone."""
    own = _plan_subwords(plan, "first-subwords", settings, [text])
    words = Model.trained_by(plan.add("all-subwords", network.extend_subwords, own, joint))
    start = plan.add(
        "first-start", network.start_masked, own, settings.network, None, None, settings.seed
    )
    sides = plan_held_out(plan, text, settings.data.held_out, 0)
    return words, _plan_masked(plan, "pretrain-first", settings, start, sides, False)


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
        turned = plan.add(f"{name}-pairs", directed, pairs, *columns)
        rows = plan.add(f"{name}-rows", gather, [turned], [language], [])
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
    facts = shards.map_shards(here, _ROWS, parts, partial(_gathered, known), large=large)
    if not facts["rows_kept"]:
        raise UserError(f"Every sentence of data.{languages[0]} is in data.dev or data.test too.")
    return facts


def _gathered(known: set[str], part: tuple[str, str]) -> Iterator[Outcome]:
    for row in tables.shard_rows(part[0]):
        if known and sentence_key(row["text"]) in known:
            yield Rejected("in data.dev or data.test", row["text"])
        else:
            yield row | {"pair": part[1]}
