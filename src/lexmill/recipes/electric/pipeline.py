"""The steps of `electric`: pretrain, then score n-best lists and minimal pairs with each model."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import transformers

from lexmill.curate.sentences import split_sentences
from lexmill.formats.columns import Columns
from lexmill.formats.examples import read_labelled
from lexmill.formats.sets import or_sample, plan_held_out, set_names
from lexmill.inference.cards import Card, find_trained
from lexmill.inference.steps import write_card
from lexmill.recipes.electric import lists, reranking
from lexmill.recipes.electric.results import BONUS, Scored, collect_results
from lexmill.recipes.electric.scorers import as_scored, score_texts, scoring_task
from lexmill.recipes.electric.settings import Data, Settings, Shape
from lexmill.recipes.electric.task import Pretraining
from lexmill.running import Results
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row
from lexmill.tasks.base import TrainableTask
from lexmill.tasks.fresh import learn_subwords, save_model, seed_torch
from lexmill.tasks.masked import MaskedLM
from lexmill.training.steps import plan_training

VOCABULARY_ROWS = 1_000_000
POSITIONS = 512


def plan_electric(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = settings.data
    if not settings.scorers:
        files = {"dev": "dev.tsv", "test": "test.tsv", "pairs": "pairs.tsv"}
        data = or_sample(data, __package__, train="train.txt", **files)
    if data.test and not data.dev:
        raise UserError("data.test needs data.dev, on whose lists the weight is chosen.")
    if settings.scorers and not (data.dev or data.pairs):
        raise UserError("The scorers have nothing to score. Give data.dev or data.pairs.")
    names = [name.partition("-")[2] for name in set_names([*settings.scorers, "/own"])]
    scorers = {name: find_trained(own) for name, own in zip(names, settings.scorers, strict=False)}
    for model, card in scorers.values():
        scoring_task(model, card)
    sides = [
        plan.add(f"read-{side}", lists.read_lists, find_inputs(own), side, settings.rerank.parts)
        for side, own in (("dev", data.dev), ("test", data.test))
        if own
    ]
    if data.test:
        plan.add("lists-apart", lists.check_sides, *sides)
    pairs = (
        plan.add("read-pairs", lists.read_pairs, find_inputs(data.pairs)) if data.pairs else None
    )
    trained = _plan_pretraining(plan, settings, data) if data.train else None
    if trained and settings.objective != "electra":
        scorers = {"own": (Model.trained_by(trained[0]), _card(settings))} | scorers
    scored, bonus = {}, settings.rerank.bonus
    if sides and bonus:
        alone = plan.add("rerank", reranking.rerank, BONUS, [[own] for own in sides], bonus)
        scored[BONUS] = Scored([], alone, None)
    for name, scorer in scorers.items():
        scored[name] = _plan_scorer(plan, settings, name, scorer, sides, pairs)
    return lambda: collect_results(trained, scored)


def _plan_scorer(
    plan: Plan,
    settings: Settings,
    name: str,
    scorer: tuple[Model, Card],
    sides: Sequence[Step],
    pairs: Step | None,
) -> Scored:
    scores = {}
    for rows in filter(None, [*sides, pairs]):
        own = f"{name}-{rows.name.removeprefix('read-')}-scores"
        scores[rows] = plan.add(own, score_texts, *scorer, settings.precision, rows)
    reranked = judged = None
    if sides:
        both = [[rows, scores[rows]] for rows in sides]
        reranked = plan.add(f"{name}-rerank", reranking.rerank, name, both, settings.rerank.bonus)
    if pairs:
        judged = plan.add(f"{name}-pairs", reranking.judge_pairs, pairs, scores[pairs])
    return Scored([*scores.values()], reranked, judged)


def _plan_pretraining(plan: Plan, settings: Settings, data: Data) -> tuple[Step, Step]:
    """The training, and its model's card."""
    if settings.train.zero == 3 and settings.objective != "masked":
        raise UserError(
            "The towers share the encoder's vectors, which ZeRO 3 parts. Take train.zero=2."
        )
    if settings.encoder.width % settings.encoder.heads:
        raise UserError("encoder.width must be a multiple of encoder.heads.")
    text = plan.add("text", read_labelled, "masked_lm", find_inputs(data.train), Columns())
    rows, dev = plan_held_out(plan, text, data.held_out, 0)
    if settings.speech:
        rows = plan.add(f"{rows.name}-sentences", spoken, rows, is_needed=True)
        dev = dev and plan.add(f"{dev.name}-sentences", spoken, dev, is_needed=False)
    if settings.model:
        start = find_model(settings.model)
    else:
        sizes = settings.encoder, settings.vocabulary, max(settings.max_length, POSITIONS)
        start = Model.trained_by(plan.add("encoder", new_encoder, rows, *sizes, settings.seed))
    task: TrainableTask = MaskedLM(start, settings.max_length)
    if settings.objective != "masked":
        task = Pretraining(
            start, task.max_length, settings.objective, settings.noise, settings.weight
        )
    training = plan_training(plan, "train", task, settings.train, settings.seed, rows, dev)
    return training, plan.add("card", write_card, _card(settings))


def _card(settings: Settings) -> Card:
    own = {"objective": settings.objective, "noise": settings.noise, "speech": settings.speech}
    return Card("masked_lm", settings.max_length, recipe="electric", own=own)


@step(version=1)
def spoken(here: Step, rows: Step, is_needed: bool) -> Facts:
    schema = pa.schema(dict.fromkeys(["id", "text"], pa.string()))
    facts = shards.map_table(here, schema, rows, _sentences)
    if is_needed and not facts["rows_kept"]:
        raise UserError(
            "No sentence of data.train has two words. If they are not parted by spaces, set "
            "speech=no."
        )
    return facts


def _sentences(rows: Iterator[Row]) -> Iterator[Outcome]:
    for row in rows:
        for number, sentence in enumerate(split_sentences(row["text"])):
            if " " in (text := as_scored(sentence, True)):
                yield {"id": f"{row['id']}+{number}", "text": text}
            else:
                yield Rejected("under two words", sentence)


@step(version=1)
def new_encoder(
    here: Step, rows: Step, shape: Shape, size: int, positions: int, seed: int
) -> Facts:
    every = tables.count_rows(rows) // VOCABULARY_ROWS + 1
    texts = (
        row["text"] for row in itertools.islice(tables.read_rows(rows, ["text"]), 0, None, every)
    )
    tokenizer = learn_subwords(texts, size, lower=True, starts=True)
    config = transformers.ElectraConfig(
        vocab_size=len(tokenizer),
        embedding_size=shape.embedding,
        hidden_size=shape.width,
        intermediate_size=4 * shape.width,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        max_position_embeddings=positions,
        hidden_dropout_prob=shape.dropout,
        attention_probs_dropout_prob=shape.dropout,
        initializer_range=max(0.02, shape.width**-0.5 / 2),
    )
    seed_torch(seed)
    save_model(here, transformers.ElectraForMaskedLM(config), tokenizer)
    return {}
