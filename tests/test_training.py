"""The loop in one process. test_training_on_ray.py has it on several."""

from dataclasses import replace

import pyarrow as pa
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from support import table_of
from trainings import (
    ROWS,
    SETTINGS,
    TEXTS,
    assert_same_bits,
    assert_same_course,
    changed,
    curve,
    interrupt,
    make_job,
    result,
    weights,
)

from lexmill.runtime import storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import find_model
from lexmill.runtime.settings import override
from lexmill.runtime.steps import Plan
from lexmill.tasks.classify import Regress
from lexmill.training import batches, checkpoints, engines
from lexmill.training.history import History
from lexmill.training.loop import train
from lexmill.training.settings import Training
from lexmill.training.steps import plan_training
from lexmill.training.stopping import Stopped


@given(st.lists(st.integers(1, 25), min_size=1, max_size=5), st.integers(1, 9))
def test_an_epoch_has_every_row_once_in_any_order_of_asking(tmp_path_factory, sizes, size):
    folder, numbers = tmp_path_factory.mktemp("shards"), iter(range(1000))
    uris = [f"{folder}/{index}.parquet" for index in range(len(sizes))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "GROUP_ROWS", 4)
        patch.setattr(batches, "WINDOW_GROUPS", 3)
        for uri, count in zip(uris, sizes, strict=True):
            rows = [{"input_ids": [next(numbers)]} for _ in range(count)]
            tables.write_shard(uri, pa.schema({"input_ids": pa.list_(pa.int32())}), rows)
        order = batches.Batches(uris, size, seed=1)
        second_epoch = range(order.per_epoch, 2 * order.per_epoch)
        whole = [order.get(n) for n in second_epoch]
        assert sorted(row["input_ids"][0] for batch in whole for row in batch) == [
            *range(sum(sizes))
        ]
        assert [order.get(n) for n in reversed(second_epoch)] == whole[::-1]
        assert len(order._window) <= 4 * 3


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"optimizer": "adagrad"},
        {"lora": 2, "recompute": True},
        {"precision": "fp16"},
        {"weights": "bf16"},
    ],
    ids=str,
)
def test_a_resumed_run_ends_bit_for_bit_like_the_unbroken_one(tmp_path, gpt_with_dropout, changes):
    whole, broken = (make_job(tmp_path / n, gpt_with_dropout, **changes) for n in "ab")
    train(whole)
    interrupt(broken, at=6)
    storage.write_text(f"{broken.checkpoints}/step-000000008/part-0000.safetensors", "cut off")
    train(broken)
    assert result(broken)["resumed_at"] == 4
    assert curve(broken) == curve(whole)
    assert_same_bits(broken, whole)


def test_a_request_to_stop_saves_and_old_checkpoints_are_pruned_on_s3(
    tmp_path, gpt_with_dropout, bucket
):
    whole = make_job(tmp_path, gpt_with_dropout, checkpoint_steps=2, checkpoints=2)
    remote, steps = replace(whole, folder=f"{bucket}/job"), []
    train(whole)
    with pytest.raises(Stopped):
        train(remote, steps.append, stop=lambda: len(steps) == 7)
    assert checkpoints.saved_steps(remote.checkpoints) == [4, 6, 7]
    train(remote)
    assert result(remote)["resumed_at"] == 7
    assert storage.names_in(remote.checkpoints) == ["step-000000007", "step-000000008"]
    assert_same_bits(remote, whole)


@pytest.mark.parametrize("changes", [{"micro_tokens": 60}, {"recompute": True}], ids=str)
def test_micro_batches_and_recomputation_change_nothing(tmp_path, ctrl, gpt, changes):
    model = gpt if "micro_tokens" in changes else ctrl
    whole, other = make_job(tmp_path / "a", model), make_job(tmp_path / "b", model, **changes)
    train(whole)
    train(other)
    assert_same_course(other, whole)


def test_recomputation_keeps_fewer_activations_of_ctrl(tmp_path, ctrl):
    def kept(job):
        network, sizes = job.network().train(), []
        batch = job.task.collate(network, list(job.task.encode(ROWS)))
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            job.task.loss(network, batch)
        return sum(sizes)

    job = make_job(tmp_path, ctrl)
    assert kept(changed(job, recompute=True)) < kept(job) / 3


def test_an_overflow_in_fp16_costs_no_batch(tmp_path, gpt, monkeypatch):
    monkeypatch.setattr(engines, "FP16_SCALE", 2.0**30)
    exact, coarse = make_job(tmp_path / "a", gpt), make_job(tmp_path / "b", gpt, precision="fp16")
    train(exact)
    train(coarse)
    assert checkpoints.read_state(checkpoints.place(coarse.checkpoints, 8))["loss_scale"] < 2**25
    assert_same_course(coarse, exact, rel=0.01)


@pytest.mark.parametrize("lora", [0, 4])
def test_the_export_has_learnt_and_loads_with_transformers(tmp_path, gpt, lora):
    job = make_job(tmp_path, gpt, lora=lora, epochs=3)
    train(job)
    network = transformers.AutoModelForCausalLM.from_pretrained(f"{job.folder}/model")
    total = count = 0
    for example in job.task.encode(ROWS):
        labels = (ids := torch.tensor([example["input_ids"]])).clone()
        labels[0, : example["prompt_length"]] = -100
        count += (wanted := (labels >= 0).sum().item())
        total += network(ids, labels=labels).loss.item() * wanted
    assert total / count == pytest.approx(result(job)["dev_curve"][-1]["loss"], rel=1e-5)
    assert total / count < curve(job)[0] - 0.1
    before = load_file(f"{gpt}/model.safetensors")
    moved = {name for name, value in weights(job).items() if not value.equal(before[name])}
    assert moved == {n for n in before if not lora or (".c_" in n and n.endswith("weight"))}


def test_a_batch_without_a_supervised_token_gives_no_nan(tmp_path, ctrl):
    job = make_job(
        tmp_path, ctrl, [{"prompt": "", "text": text} for text in ("a", "b", "cd")], batch_size=1
    )
    train(job)
    assert sorted(curve(job))[:4] == [0, 0, 0, 0]
    assert all(tensor.isfinite().all() for tensor in weights(job).values())


@pytest.mark.parametrize(("rate", "epochs"), [(1e9, 20), (30, 20), (30, 2)])
def test_divergence_stops_the_run_and_keeps_a_good_checkpoint(tmp_path, gpt, rate, epochs):
    good = make_job(tmp_path, gpt, checkpoint_steps=1, epochs=epochs)
    interrupt(good, at=4)
    with pytest.raises(UserError, match=r"diverged.* last good checkpoint is .*step-000000003"):
        train(changed(good, learning_rate=rate, clip=0))
    assert storage.names_in(good.checkpoints) == ["step-000000003"]
    assert not storage.exists(f"{good.folder}/model")


def test_a_passing_spike_is_no_divergence():
    history = History()
    assert all(history.judge(loss, 1) for loss in [0, 11, *[500] * 19, 9, *[500] * 19])
    assert not history.judge(500, 1)


def test_early_stopping_exports_the_best_step_after_a_resume_too(tmp_path, gpt):
    options = {
        "rows": ROWS[:8],
        "dev": ROWS[8:],
        "learning_rate": 0.02,
        "schedule": "constant",
        "warmup": 0,
    }
    job, broken = (make_job(tmp_path / n, gpt, epochs=60, patience=3, **options) for n in "ab")
    train(job)
    losses, best = [point["loss"] for point in result(job)["dev_curve"]], result(job)["kept_step"]
    assert (losses.index(min(losses)) + 1, result(job)["steps"]) == (best, best + 3)
    train(short := make_job(tmp_path / "c", gpt, epochs=best, **options))
    assert_same_bits(job, short)
    interrupt(broken := changed(broken, checkpoint_steps=1), at=best + 3)
    train(broken)
    assert_same_bits(broken, short)


def test_rates_and_frozen_parts(tmp_path, gpt):
    job = make_job(tmp_path, gpt, rates={"h": 0, "h.1.mlp": 1}, freeze=("wte", "ln_f"))
    train(job)
    before = load_file(f"{gpt}/model.safetensors")
    moved = {name for name, value in weights(job).items() if not value.equal(before[name])}
    assert moved == {name for name in before if ".h.1.mlp." in name or ".wpe." in name}
    with pytest.raises(UserError, match=r"train.freeze names 'layer'.*transformer.h.N"):
        train(changed(job, freeze=("layer",)))


def test_a_frozen_stage_goes_first_and_the_next_starts_where_it_ended(tmp_path, steady_bert):
    rows = [{"text": text, "label": str(1000 + 10 * len(text))} for text in TEXTS]
    plan, task = Plan(str(tmp_path)), Regress(find_model(steady_bert), mean=2000, spread=300)
    settings = replace(SETTINGS, freeze=("bert",), freeze_epochs=1, epochs=1, batch_size=33)
    table = table_of(plan, "rows", rows)
    last = plan_training(plan, "m", task, settings, 0, table, table)
    plan.run()
    (first,) = (step for step in plan if step.name == "m-frozen")
    name, folders = (
        "bert.encoder.layer.0.output.dense.weight",
        (steady_bert, first.path("model"), last.path("model")),
    )
    base, frozen, thawed = (load_file(f"{folder}/model.safetensors")[name] for folder in folders)
    assert frozen.equal(base)
    assert not thawed.equal(base)
    assert last.facts()["curve"][0]["loss"] == pytest.approx(
        first.facts()["dev_curve"][0]["loss"], rel=1e-3
    )


def test_tensorboard_shows_each_point_once_after_a_resume(tmp_path, gpt):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    job = make_job(tmp_path, gpt, epochs=5)
    interrupt(job, at=11)
    train(job)
    events = EventAccumulator(f"{job.folder}/tensorboard").Reload()
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx(curve(job))
    assert [event.step for event in events.Scalars("dev/loss")] == [5, 10, 15, 20, 25]


def test_deepspeed_settings_are_derived_and_can_be_replaced():
    changes = {"offload": "yes", "zero": 3, "deepspeed.zero_optimization.reduce_bucket_size": 7}
    zero = engines.deepspeed_config(override(Training(), changes))["zero_optimization"]
    assert (zero["stage"], zero["reduce_bucket_size"], zero["offload_param"]["device"]) == (
        3,
        7,
        "cpu",
    )
