import os
import signal
from dataclasses import replace

import psutil
import pyarrow as pa
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from support import sample_sentences, table_of

from lexmill.runtime import cluster, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import find_model
from lexmill.runtime.steps import Plan
from lexmill.tasks.causal import CausalLM
from lexmill.training import batches, checkpoints
from lexmill.training.loop import Job, train
from lexmill.training.settings import Training
from lexmill.training.steps import encode, plan_training

# 33 rows: each epoch ends on a batch of one, which leaves a second worker with nothing.
ROWS = [{"prompt": "a PRO b :", "text": text} for text in sample_sentences()[:33]]
SETTINGS = Training(
    epochs=2, batch_size=8, learning_rate=3e-3, precision="fp32", checkpoint_steps=4
)


class Stop(Exception):
    pass


def make_job(folder, model, **changes):
    plan, task = Plan(str(folder)), CausalLM(find_model(model))
    encoded = plan.add("tokens", encode, task, table_of(plan, "rows", ROWS))
    plan.run()
    uris = tables.shard_uris(encoded)
    return Job(task, replace(SETTINGS, **changes), 0, f"{folder}/job", uris, uris)


def interrupt(job, at):
    def report(progress):
        if progress.step == at:
            raise Stop

    with pytest.raises(Stop):
        train(job, report)


def weights(job):
    return load_file(f"{job.folder}/model/model.safetensors")


def curve(job, key="loss"):
    return [point[key] for point in storage.read_json(job.result)["curve"]]


@given(st.lists(st.integers(1, 25), min_size=1, max_size=5), st.integers(1, 9), st.integers(1, 4))
def test_an_epoch_has_every_row_once_on_any_number_of_workers(tmp_path_factory, sizes, size, ranks):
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
        whole = [sorted(row["input_ids"][0] for row in order.get(n)) for n in second_epoch]
        assert sorted(n for batch in whole for n in batch) == list(range(sum(sizes)))
        for number, expected in reversed(list(zip(second_epoch, whole, strict=True))):
            parts = [
                row["input_ids"][0] for r in range(ranks) for row in order.get(number, r, ranks)
            ]
            assert sorted(parts) == expected


@pytest.mark.parametrize("optimizer", ["adamw", "adagrad"])
def test_a_resumed_run_ends_bit_for_bit_like_the_unbroken_one(
    tmp_path, gpt_with_dropout, optimizer
):
    whole, broken = (make_job(tmp_path / n, gpt_with_dropout, optimizer=optimizer) for n in "ab")
    train(whole)
    interrupt(broken, at=6)
    storage.write_text(f"{broken.checkpoints}/step-000000008/part-0000.safetensors", "cut off")
    train(broken)
    assert storage.read_json(broken.result)["resumed_at"] == 4
    assert curve(broken) == curve(whole)
    torch.testing.assert_close(weights(broken), weights(whole), rtol=0, atol=0)


def test_micro_batches_change_nothing(tmp_path, gpt):
    whole, parts = make_job(tmp_path / "a", gpt), make_job(tmp_path / "b", gpt, micro_tokens=60)
    train(whole)
    train(parts)
    for key in ("loss", "norm"):
        assert curve(parts, key) == pytest.approx(curve(whole, key), rel=1e-4)


def test_the_export_has_learnt_and_loads_with_transformers(tmp_path, gpt):
    job = make_job(tmp_path, gpt)
    train(job)
    network = transformers.AutoModelForCausalLM.from_pretrained(f"{job.folder}/model")
    network.keeps_examples_apart = True
    batch = job.task.collate(network, list(job.task.encode(ROWS)))
    loss = job.task.loss(network, batch)["loss"].item() / batch.counts["loss"]
    assert loss == pytest.approx(storage.read_json(job.result)["dev_curve"][-1]["loss"], rel=1e-5)
    assert loss < curve(job)[0] - 0.5


def test_divergence_stops_the_run(tmp_path, gpt):
    job = make_job(tmp_path, gpt, learning_rate=1e9, clip=0, checkpoint_steps=1)
    with pytest.raises(UserError, match="diverged"):
        train(job)
    kept = load_file(f"{checkpoints.latest(job.checkpoints)}/part-0000.safetensors")
    assert all(tensor.isfinite().all() for tensor in kept.values())


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="two workers need two cores")
class TestOnRay:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def ray():
        with cluster.session("auto"):
            cluster.wanted(large=True)
            yield

    @pytest.mark.parametrize(("zero", "optimizer"), [(0, "adamw"), (2, "adagrad"), (3, "adamw")])
    def test_two_deepspeed_workers_go_on_as_one_worker_would(self, tmp_path, gpt, zero, optimizer):
        from lexmill.training.on_ray import train_on_ray

        alone, moved = (make_job(tmp_path / n, gpt, optimizer=optimizer) for n in "ab")
        train(alone)
        interrupt(moved, at=4)
        shared = replace(moved.settings, workers=2, zero=zero, micro_tokens=100)
        train_on_ray(replace(moved, settings=shared), lambda _: None)
        result = storage.read_json(moved.result)
        assert (result["engine"], result["workers"], result["resumed_at"]) == (
            "DeepSpeedEngine",
            2,
            4,
        )
        for key in ("loss", "norm"):
            assert curve(moved, key) == pytest.approx(curve(alone, key), rel=1e-4)
        torch.testing.assert_close(weights(moved), weights(alone), rtol=0, atol=1e-3)
        train(moved)  # back on one worker, from the checkpoint that the two wrote
        assert storage.read_json(moved.result)["resumed_at"] == 8
        assert curve(moved) == pytest.approx(curve(alone), rel=1e-4)

    def test_a_killed_worker_changes_nothing(self, tmp_path, gpt_with_dropout):
        from lexmill.training.on_ray import train_on_ray

        changes = {"workers": 2, "zero": 1, "epochs": 16, "checkpoint_steps": 10}
        whole, broken = (make_job(tmp_path / n, gpt_with_dropout, **changes) for n in "ab")
        killed = []

        def kill_once(progress):
            if progress.step >= 12 and not killed:
                family = psutil.Process().children(recursive=True)
                killed.append(next(p for p in family if "RayTrainWorker" in " ".join(p.cmdline())))
                killed[0].send_signal(signal.SIGKILL)

        train_on_ray(whole, lambda _: None)
        train_on_ray(broken, kill_once)
        assert storage.read_json(broken.result)["resumed_at"] >= 10
        torch.testing.assert_close(weights(broken), weights(whole), rtol=0, atol=0)

    def test_too_many_workers_are_refused_with_the_shortfall(self, tmp_path, gpt):
        plan, settings = Plan(str(tmp_path)), replace(SETTINGS, workers=9999)
        plan_training(plan, "lm", CausalLM(find_model(gpt)), settings, 0, table_of(plan, "r", ROWS))
        with pytest.raises(UserError, match=r"train.workers=9999 needs .* short"):
            plan.run()
