"""Small training jobs, and what they leave behind."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from safetensors.torch import load_file
from support import sample_sentences, table_of

from lexmill import recipes
from lexmill.formats.linked import mention
from lexmill.recipes.global_ed.network import SPECIAL
from lexmill.recipes.global_ed.settings import Shape
from lexmill.recipes.global_ed.task import MaskedEntities
from lexmill.recipes.kalm.lexicon import make_lexicon
from lexmill.recipes.kalm.settings import Shape as Lstm
from lexmill.recipes.kalm.task import Typed
from lexmill.recipes.multimodal_qe.birnn import Estimate
from lexmill.recipes.stance.settings import Objective
from lexmill.recipes.stance.task import Stance
from lexmill.recipes.unseen_kb.generator import Generate
from lexmill.recipes.unseen_kb.reranking import LearnRerank
from lexmill.runtime import cluster, storage, tables
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.steps import Plan, step
from lexmill.tasks.base import Batch
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.classify import Classify
from lexmill.tasks.head import Head
from lexmill.tasks.tag import Tag
from lexmill.training.loop import Job, train
from lexmill.training.settings import Training
from lexmill.training.steps import encode, job_of

# 33 rows: each epoch ends on a batch of one, which leaves a second worker with nothing.
TEXTS = sample_sentences()[:33]
ROWS = [{"prompt": "a PRO b :", "text": text} for text in TEXTS]
PAIRS = [{"src": a[:60], "tgt": b[-60:]} for a, b in zip(TEXTS, TEXTS[::-1], strict=True)]
SETTINGS = Training(
    epochs=2, batch_size=8, learning_rate=3e-3, precision="fp32", checkpoint_steps=4
)


@dataclass(frozen=True)
class TwoHeads(Classify):
    """One row goes through the second head: in most steps no worker uses it, and else just one."""

    schema = Classify.schema.append(pa.field("route", pa.string()))

    def build(self, dtype):
        network = super().build(dtype)
        network.second = torch.nn.Linear(2, 2)
        return network

    def encode(self, rows):
        return (e | {"route": "second" if e["row"] == 3 else "first"} for e in super().encode(rows))

    def collate(self, network, examples):
        (route,) = {example["route"] for example in examples}
        batch = super().collate(network, examples)
        return Batch(batch.inputs, batch.targets, {route: len(examples)})

    def loss(self, network, batch):
        (route,), logits = batch.counts, self.predict(network, batch)
        logits = network.second(logits) if route == "second" else logits
        return {
            route: torch.nn.functional.cross_entropy(logits, batch.targets.long(), reduction="sum")
        }


class Stop(Exception):
    pass


def make_job(folder, model, rows=ROWS, dev=None, **changes):
    """`model` is a task, or the folder of a causal model."""
    plan, task = Plan(str(folder)), CausalLM(find_model(model)) if isinstance(model, str) else model
    sides = [
        plan.add("tokens", encode, task, table_of(plan, "rows", own)) for own in (rows, dev or rows)
    ]
    plan.run()
    return Job(
        task, replace(SETTINGS, **changes), 0, f"{folder}/job", *map(tables.shard_uris, sides)
    )


def recipe_job(folder, name, **keys):
    """Three steps of a recipe's first training, on its sample."""
    recipe, plan = recipes.named(name), Plan(str(folder))
    recipe.plan(recipe.settings({"preset": "tiny", "train.max_steps": 3, **keys}), plan)
    with cluster.session("never"):
        for planned in plan.walk():
            if planned in plan.keys:
                return job_of(planned, *plan.work[planned].args)
            plan.run_step(planned)
    raise AssertionError(f"{name} trains nothing")


def linking_inputs(folder, bert):
    """The tasks of the linking recipes, each with its rows."""
    model, plan = find_model(bert), Plan(str(folder))
    titles = [*SPECIAL, *(text[:9] for text in TEXTS)]
    described = np.random.default_rng(0).normal(size=(len(titles), 4)).tolist()
    rows = [{"title": t, "described": own} for t, own in zip(titles, described, strict=True)]

    @step(version=1)
    def known(here):
        return tables.write_table(here, pa.Table.from_pylist(rows).schema, rows) | {
            "learnt": len(rows)
        }

    entities = MaskedEntities(
        model, entities=plan.add("known", known), shape=Shape(True, True, False)
    )
    plan.run()
    spans = [(0, 3), (5, 9)]
    documents = [
        {"text": t, "mentions": [mention(t, *span, [t[:9]]) for span in spans]} for t in TEXTS
    ]
    attributes = [
        [{"name": "name", "value": t[:20]}, {"name": "end", "value": t[-9:]}] for t in TEXTS
    ]
    pairs = [
        {"text": text[:30], "kb": 0, "gold": [text], "entities": [attributes[n], attributes[n - 1]]}
        for n, text in enumerate(TEXTS)
    ]
    return {
        "entities": (entities, documents),
        "towers": (Generate(model, negatives=4), pairs),
        "reranker": (LearnRerank(model, attributes=("name", "end")), pairs),
    }


def recurrent_inputs(folder, bert):
    """The tasks with recurrent layers, each with its rows."""
    model, plan = find_model(bert), Plan(str(folder))
    split = [text.split()[:12] for text in TEXTS]
    tagged = [{"words": own, "tags": ["B-A" if len(w) > 5 else "O" for w in own]} for own in split]
    names = table_of(plan, "names", [{"type": "A", "words": ["nuclear"], "count": 1}])
    start = plan.add(
        "start", make_lexicon, table_of(plan, "text", tagged), [names], ["A"], 99, 8, 0
    )
    plan.run()
    scored = [
        {"text": f"{p['src']}\na", "pair": f"b\n{p['tgt']}", "score": len(p["src"].split()) / 9}
        for p in PAIRS
    ]
    return {
        "crf": (Tag(model, 32, ("O", "B-A", "I-A"), Head(crf=True, lstm=4)), tagged),
        "birnn": (Estimate(model, top_layers=1), scored),
        "kalm": (Typed(Model.trained_by(start), 32, Lstm(8, 8, 2, 4, dropout=0), 2, 1.0), tagged),
    }


def stance_inputs(bert, **changes):
    """A task with two sets and every side objective, and its rows."""
    sets = (("against", "in favour"), ("con", "pro", "none"))
    synonyms = {"against": ["opposed", "both"], "in favour": ["zq", "both"], "pro": ["good"]}
    labels = (*sets[0], *sets[1], "opposed", "both", "zq", "good")
    routes, how = ("simcse", "mlm", "parse", "language"), Objective(**changes)
    task = Stance(
        find_model(bert),
        64,
        labels,
        "{text} {mask} {pair}",
        0,
        sets,
        (20, 5),
        (),
        synonyms,
        how,
        routes,
        2,
    )
    rows = [
        {"route": "stance" if n < 21 else routes[(n - 21) // 3], "group": n % 2, "text": text}
        | {"rarity": 1.0 + n % 3, "stake": 1.0}
        | {"pair": text[:9], "negative": None, "label": sets[n % 2][n // 2 % 2]}
        | {"words": text.split()[:3], "heads": [2, 0, 2]}
        for n, text in enumerate(TEXTS)
    ]
    return task, rows


def changed(job, **changes):
    return replace(job, settings=replace(job.settings, **changes))


def interrupt(job, at):
    def report(progress):
        if progress.step == at:
            raise Stop

    with pytest.raises(Stop):
        train(job, report)


def result(job):
    return storage.read_json(job.result)


def weights(job):
    with storage.reading_folder(f"{job.folder}/model") as folder:
        return {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()}


def curve(job, key="loss"):
    return [point[key] for point in result(job)["curve"]]


def assert_same_course(job, other, rel=1e-4):
    for key in ("loss", "norm"):
        assert curve(job, key) == pytest.approx(curve(other, key), rel=rel)
    held_out = [[point["loss"] for point in result(one)["dev_curve"]] for one in (job, other)]
    assert held_out[0] == pytest.approx(held_out[1], rel=rel)


def assert_same_bits(job, other):
    torch.testing.assert_close(weights(job), weights(other), rtol=0, atol=0)
