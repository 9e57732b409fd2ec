"""Two DeepSpeed workers on Ray Train, against one plain worker and against kills."""

import json
import os
import signal
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest
import torch
import trainings
from safetensors.torch import load_file
from support import LEXMILL, as_words, isolation, started, table_of, wait_for
from trainings import (
    PAIRS,
    ROWS,
    SETTINGS,
    TEXTS,
    TwoHeads,
    assert_same_bits,
    assert_same_course,
    changed,
    interrupt,
    linking_inputs,
    make_job,
    recipe_job,
    recurrent_inputs,
    result,
    stance_inputs,
)

import lexmill
from lexmill.recipes.ppa.alignment import Align
from lexmill.recipes.ppa.settings import Alignment
from lexmill.runtime import cluster
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import find_model
from lexmill.runtime.steps import Plan
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.embed import EmbedMatching
from lexmill.tasks.masked import MaskedLM
from lexmill.tasks.seq2seq import Seq2Seq
from lexmill.tasks.table import encoder_class
from lexmill.training import checkpoints
from lexmill.training.loop import snapshot_folder, train
from lexmill.training.steps import plan_training

pytestmark = [
    pytest.mark.ray,
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores"),
]

STAGES = range(4)
# For each case: its task, what changes the result, and what only says how it runs.
CASES = {
    **{f"zero {z}": ("ctrl", {}, {"zero": z}) for z in STAGES},
    **{f"two heads, zero {z}": ("heads", {}, {"zero": z}) for z in (0, 2, 3)},
    **{f"fp16, zero {z}": ("gpt", {"precision": "fp16"}, {"zero": z}) for z in (0, 3)},
    **{f"offload, zero {z}": ("gpt", {}, {"zero": z, "offload": True}) for z in (2, 3)},
    **{f"adagrad, zero {z}": ("gpt", {"optimizer": "adagrad"}, {"zero": z}) for z in (2, 3)},
    **{f"bf16 weights, zero {z}": ("gpt", {"weights": "bf16"}, {"zero": z}) for z in (0, 3)},
    "bf16": ("gpt", {"precision": "bf16"}, {"zero": 3}),
    "lora": ("ctrl", {"lora": 2}, {"zero": 3, "recompute": True}),
    "groups": ("gpt", {"rates": {"mlp": 3}, "freeze": ("wpe",)}, {"zero": 1}),
    "own settings": ("gpt", {}, {"deepspeed": {"zero_optimization.stage": "2"}}),
    "one row": ("one", {}, {"zero": 3}),
    "masked": ("masked", {}, {"zero": 3}),
    "seq2seq": ("t5", {}, {"zero": 3}),
    "embed": ("embed", {"batch_size": 24, "epochs": 5}, {"zero": 2}),
    "entities": ("entities", {}, {"zero": 3}),
    "towers": ("towers", {}, {"zero": 3}),
    "reranker": ("reranker", {}, {"zero": 3}),
    **{f"moco, zero {z}": ("moco", {"snapshot_steps": 7}, {"zero": z}) for z in (2, 3)},
    "crf": ("crf", {}, {"zero": 3}),
    "birnn": ("birnn", {"optimizer": "adadelta", "learning_rate": 0.3}, {"zero": 3}),
    "kalm": ("kalm", {}, {"zero": 2}),
    "stance": ("stance", {"epochs": 3}, {"zero": 3}),
    "tartan": ("tartan", {"epochs": 3}, {"zero": 2}),
}
LONG = {"workers": 2, "zero": 1, "epochs": 24, "checkpoint_steps": 10}


def workers_of(process):
    found = []
    for child in psutil.Process(process).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * ("RayTrainWorker" in " ".join(child.cmdline()))
    return found


@pytest.fixture(scope="module", autouse=True)
def on_ray():
    with cluster.session("auto"):
        cluster.wanted(large=True)
        from ray import cloudpickle

        from lexmill.training.on_ray import train_on_ray

        cloudpickle.register_pickle_by_value(trainings)
        yield train_on_ray


@pytest.fixture(scope="module")
def trained(on_ray, tmp_path_factory, make_model, gpt, gpt_with_dropout, steady_bert, t5):
    """Each case on one worker, and begun on one and ended on two. One launch serves them all."""
    pairs = [
        {"text": a, "pair": b, "label": b[:30]} for a, b in zip(TEXTS, TEXTS[::-1], strict=True)
    ]
    labelled = [{"text": text, "label": "ab"[len(text) % 2]} for text in TEXTS]
    inputs = {
        "gpt": (gpt, ROWS),
        # Its odd size makes ZeRO pad the output layer's bias.
        "ctrl": (make_model("ctrl", "ForCausalLM", dff=63), ROWS),
        "one": (gpt, ROWS[:1]),
        "heads": (TwoHeads(find_model(steady_bert), labels=("a", "b")), labelled),
        "masked": (MaskedLM(find_model(steady_bert)), ROWS),
        "moco": (Align(find_model(steady_bert), how=Alignment(queue=20, momentum=0.8)), PAIRS),
        "stance": stance_inputs(steady_bert, mlm=0.5, noise=0.1, weighting="random"),
        "tartan": stance_inputs(steady_bert, weighting="tartan", tartan_rate=1),
        "t5": (Seq2Seq(find_model(t5)), pairs),
        "embed": (EmbedMatching(find_model(steady_bert)), [row | {"label": "0"} for row in pairs]),
    } | linking_inputs(tmp_path_factory.mktemp("linking"), steady_bert)
    inputs |= recurrent_inputs(tmp_path_factory.mktemp("recurrent"), steady_bert)
    jobs = {}
    for name, (kind, shaping, placing) in CASES.items():
        alone, moved = (
            make_job(tmp_path_factory.mktemp("job"), *inputs[kind], **shaping) for _ in "ab"
        )
        train(alone)
        if kind != "one":
            interrupt(moved, at=5)
        jobs[name] = alone, changed(moved, workers=2, micro_tokens=100, **placing)
    for name, keys in (("probing", {"model": steady_bert}), ("xlpe", {})):
        alone = recipe_job(tmp_path_factory.mktemp(name), name, train={"precision": "fp32"}, **keys)
        jobs[name] = alone, changed(replace(alone, folder=f"{alone.folder}-two"), workers=2, zero=3)
        train(alone)
    jobs["long"] = None, make_job(tmp_path_factory.mktemp("job"), gpt_with_dropout, **LONG)
    on_ray([moved for _, moved in jobs.values()], lambda _: None)
    return jobs


@pytest.mark.parametrize("name", CASES)
def test_two_workers_go_on_as_one_would_and_one_goes_on_from_them(trained, name):
    alone, moved = trained[name]
    rel = 0.03 if "16" in name else 1e-4
    facts = result(moved)
    assert (facts["engine"], facts["workers"]) == ("DeepSpeedEngine", 2)
    assert (facts["resumed_at"], facts["tokens"]) == (
        4 * (name != "one row"),
        result(alone)["tokens"],
    )
    assert_same_course(moved, alone, rel)

    exports = [
        encoder_class(find_model(place)).from_pretrained(place).float()
        for place in (f"{job.folder}/model" for job in (moved, alone))
    ]
    ids = torch.arange(5, 25)[None]
    states = [(model.encoder if name == "seq2seq" else model)(ids)[0] for model in exports]
    assert (states[0] - states[1]).norm() < 10 * rel * states[1].norm()

    if name != "one row":
        train(replace(moved, settings=alone.settings))
        assert result(moved)["resumed_at"] == 8
        assert_same_course(moved, alone, rel)


@pytest.mark.parametrize("name", ["probing", "xlpe"])
def test_a_recipes_own_network_learns_the_same_under_zero_3(trained, name):
    alone, moved = trained[name]
    assert result(moved)["zero"] == 3
    assert_same_course(moved, alone)


def test_zero_3_exports_the_same_snapshots(trained):
    alone, moved = (
        load_file(f"{snapshot_folder(job.folder, 7)}/model.safetensors")
        for job in trained["moco, zero 3"]
    )
    torch.testing.assert_close(moved, alone, atol=2e-3, rtol=0)


def test_a_killed_worker_and_one_that_is_told_to_go_change_nothing(
    on_ray, trained, tmp_path, gpt_with_dropout
):
    broken, signals = make_job(tmp_path, gpt_with_dropout, **LONG | {"checkpoint_steps": 20}), {}

    def strike(progress):
        for step, number in ((22, signal.SIGKILL), (61, signal.SIGTERM)):
            if progress.step >= step and number not in signals:
                signals[number] = progress.step
                workers_of(os.getpid())[0].send_signal(number)

    on_ray([broken], strike)
    assert result(broken)["resumed_at"] > signals[signal.SIGTERM]
    assert_same_bits(broken, trained["long"][1])


def test_a_kill_in_a_save_and_sigterm_to_the_command_change_nothing(tmp_path, steady_bert):
    settings = {
        "model": steady_bert,
        "train.workers": 2,
        "train.zero": 3,
        "train.epochs": 6,
        "train.batch_size": 8,
    }
    settings |= {"train.keep": "last", "train.precision": "fp32", "ray": "auto"}
    whole, out = tmp_path / "whole", tmp_path / "out"
    command = [*isolation(), *LEXMILL, "run", "finetune", *as_words(settings), "--out", out]

    def saves():
        return {
            path.name: (path / "state.json").exists() for path in out.glob("steps/*/checkpoints/*")
        }

    with started([*command, "train.checkpoint_steps=1"], tmp_path / "killed") as run:
        run.until(lambda: any(name > "step-000000003" for name in saves()))
        workers = workers_of(run.process.pid)

        def caught_saving():
            for worker in workers:
                worker.suspend()
            if not (now := saves())[max(now)]:
                return True
            for worker in workers:
                worker.resume()
            return False

        wait_for(caught_saving)
    cut_off = max(saves())
    assert not saves()[cut_off]

    with started([*command, "train.checkpoint_steps=1000"], tmp_path / "stopped") as run:
        run.until(lambda: "resumed after step" in run.output)
        run.process.terminate()
        assert run.process.wait(60) == 130, run.output
    (folder,) = out.glob("steps/*/checkpoints")
    stopped_at = checkpoints.saved_steps(str(folder))[-1]
    assert stopped_at >= int(cut_off[5:])

    alone = {"train.workers": 1, "train.zero": 0, "ray": "never"}
    for place in (out, whole):
        lexmill.run("finetune", settings | alone, out=place)
    assert json.loads((folder.parent / "result.json").read_text())["resumed_at"] == stopped_at
    ours, theirs = (load_file(place / "model/model.safetensors") for place in (out, whole))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-5)


def test_too_many_workers_are_refused_with_the_shortfall(tmp_path, gpt):
    plan, settings = Plan(str(tmp_path)), replace(SETTINGS, workers=9999)
    plan_training(plan, "lm", CausalLM(find_model(gpt)), settings, 0, table_of(plan, "r", ROWS))
    with pytest.raises(UserError, match=r"train.workers=9999 needs .* short"):
        plan.run()


def test_prediction_on_ray_data_keeps_the_order(tmp_path, bert):
    texts = [f"{TEXTS[n % 33][: n % 50]} {n}" for n in range(4500)]
    (tmp_path / "in.txt").write_text("\n".join(texts))
    for use in ("always", "never"):
        lexmill.predict(bert, tmp_path / "in.txt", tmp_path / f"{use}.jsonl", {"ray": use})
    on_ray, here = (
        [*map(json.loads, (tmp_path / f"{use}.jsonl").read_text().splitlines())]
        for use in ("always", "never")
    )
    assert [row["text"] for row in on_ray] == texts
    assert [row["score"] for row in on_ray] == pytest.approx(
        [row["score"] for row in here], abs=1e-4
    )
