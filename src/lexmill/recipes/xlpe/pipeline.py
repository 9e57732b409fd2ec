"""The steps of `xlpe`: align, learn to reorder, train the translator, and score."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from lexmill.corpora.parallel import read_pairs
from lexmill.formats.sets import or_sample, plan_held_out, require_apart
from lexmill.inference.cards import Card
from lexmill.inference.steps import write_card
from lexmill.inference.translating import directed, score_translations, translate
from lexmill.recipes.xlpe import links, reorderer
from lexmill.recipes.xlpe.network import XlConfig, XlTransformer
from lexmill.recipes.xlpe.results import collect_results
from lexmill.recipes.xlpe.settings import Data, Encoding, Settings
from lexmill.recipes.xlpe.task import Translate, link_by_attention
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.tasks.base import load_tokenizer
from lexmill.tasks.fresh import joint_subwords, save_model, seed_torch
from lexmill.tasks.sizes import Sizes
from lexmill.training.steps import plan_training


def plan_xlpe(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data, how = settings.data, settings.positions
    if not data.aligned or data.dev or data.test:
        files = {"test": "test.tsv", "aligned": "aligned.txt", "links": "links.txt"}
        data = or_sample(data, __package__, train="train.tsv", **files)
    settings.network.check("network")
    if how.kind in ("headxl", "both") and (how.tau > settings.network.heads or not how.attention):
        raise UserError("positions.tau needs self-attention, and at least so many network.heads.")
    gold = None
    if data.aligned or data.links:
        given = find_inputs(data.aligned), find_inputs(data.links)
        gold = plan.add("gold", links.read_aligned, *given)
    if data.train:
        sides = _plan_sides(plan, data)
        plan.then(lambda: _plan_models(plan, settings, sides, gold))
    elif gold:
        plan.add("against-gold", reorderer.check_against_gold, gold, [], settings.reorder)
    return lambda: collect_results(plan.by_name())


def _plan_sides(plan: Plan, data: Data) -> dict[str, Step]:
    require_apart(given := {"train": data.train, "dev": data.dev, "test": data.test})
    read = {
        s: plan.add(f"read-{s}", read_pairs, find_inputs(own)) for s, own in given.items() if own
    }
    sides = {s: plan.add(f"{s}-rows", directed, own, "src", "tgt") for s, own in read.items()}
    if not data.dev:
        sides["train"], dev = plan_held_out(plan, sides["train"], data.held_out, 0)
        sides |= {"dev": dev} if dev else {}
    return sides


def _plan_models(plan: Plan, settings: Settings, sides: dict[str, Step], gold: Step | None) -> None:
    """Of very few pairs, none may have been held out."""
    sides = {side: own for side, own in sides.items() if side != "dev" or tables.count_rows(own)}
    reorders, order = settings.positions.reorders, None
    if reorders or gold:
        order = plan.add("reorderer", reorderer.train_reorderer, sides["train"], settings.reorder)
    if gold and order:
        trained = [sides["train"], order]
        plan.add("against-gold", reorderer.check_against_gold, gold, trained, settings.reorder)
    task = _plan_translator(plan, settings, sides, order if reorders else None)
    if gold:
        plan.add("attention", link_by_attention, task, gold)


def _plan_translator(
    plan: Plan, settings: Settings, sides: dict[str, Step], order: Step | None
) -> Translate:
    words = plan.add(
        "subwords", joint_subwords, [sides["train"]], settings.vocabulary, settings.lower, False
    )
    how = settings.positions
    if how.kind in ("headxl", "both") and not how.tau:  # the same steps as the plain model's
        how = replace(how, kind="absolute")
    how = replace(
        how, tau=how.tau * (how.kind in ("headxl", "both")), noise=how.noise * how.reorders
    )
    start = plan.add(
        "start", new_translator, Model.trained_by(words), settings.network, how, settings.seed
    )
    task = Translate(Model.trained_by(start), settings.max_length, reorderer=order)
    training = plan_training(
        plan, "train", task, settings.train, settings.seed, sides["train"], sides.get("dev")
    )
    task = replace(task, model=Model.trained_by(training))
    card = Card("seq2seq", settings.max_length, beams=settings.beams, recipe="xlpe")
    plan.add("card", write_card, card)
    scoring = settings.data.language, settings.lower
    for side in sorted(sides.keys() - {"train"}):
        found = plan.add(f"{side}-translations", translate, task, settings.beams, sides[side])
        plan.add(f"{side}-scores", score_translations, sides[side], found, side, *scoring)
    return task


@step(version=1)
def new_translator(here: Step, words: Model, sizes: Sizes, how: Encoding, seed: int) -> Facts:
    tokenizer = load_tokenizer(words)
    own: dict[str, Any] = asdict(sizes) | {"decoder_layers": sizes.layers, "positions": asdict(how)}
    seed_torch(seed)
    save_model(here, XlTransformer(XlConfig(vocab_size=len(tokenizer), **own)), tokenizer)
    return {}
