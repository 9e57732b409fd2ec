"""`lexmill plan`: its steps and counts against real runs, and its layouts against arithmetic."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, sample_sentences, table_of, write

import lexmill
from lexmill import UserError, recipes
from lexmill.cli import main
from lexmill.deploy import layouts
from lexmill.deploy.machines import Machines, read_machines
from lexmill.deploy.rehearsal import Rehearsal, Rehearsed
from lexmill.runtime import shards, tables
from lexmill.runtime.steps import step
from lexmill.training.footprint import GIB, Footprint
from lexmill.training.settings import Training

CTRL = Footprint(1_630_000_000, 0, 48, 256, 1024, 256, 5e6, 3.3e9)


def test_a_plan_has_the_runs_steps_and_counts_and_then_finds_them_cached(bert, tmp_path, capsys):
    keys, out = {"model": bert, "ray": "never", "train.batch_size": 8}, tmp_path / "out"
    found = lexmill.plan("finetune", keys, out=out)
    assert not out.exists()
    lexmill.run("finetune", keys, out=out)
    names = sorted(path.name.rpartition("-")[0] for path in out.glob("steps/*"))
    assert sorted(own.name for own in found.steps) == names
    assert found.is_whole
    facts = json.loads(next(out.glob("steps/train-*/result.json")).read_text())
    (training,) = found.trainings
    assert (training.trained.steps, training.trained.tokens) == (
        facts["steps"],
        pytest.approx(facts["tokens"]),
    )
    assert (training.smallest.workers, training.smallest.zero) == (1, 0)

    with pytest.raises(SystemExit, match="0"):
        main(["plan", "finetune", f"model={bert}", "train.batch_size=4", f"--out={out}"])
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert "cached" in lines["train-tokens"]
    assert "sample" in lines["train"]
    assert "ZeRO 3" in lines["Workers"]
    assert sorted(path.name.rpartition("-")[0] for path in out.glob("steps/*")) == names


@pytest.mark.parametrize("name", sorted(set(recipes.names()) - {"finetune"}))
def test_every_recipe_is_planned_to_its_end(name, toy, steady_bert, t5, tmp_path):
    models = {"global-ed": ["model", "encoder"], "unseen-kb": ["model", "retrieve.model"]}
    models |= dict.fromkeys(["kalm", "electric", "xlpe", "lexical-unmt", "adaptive-questions"], ())
    keys = dict.fromkeys(
        models.get(name, ["model"]), t5 if name in ("syntax", "cast", "mcq") else steady_bert
    )
    keys |= {"ranker": steady_bert} if name == "mcq" else {}
    keys |= {"flow.model": toy["model"]} if name == "narrative" else {}
    keys = toy if name == "argctrl" else keys | {"preset": "tiny"}
    keys = keys | {"cluster.profile": ROOT / "cluster/aws.yaml", "plan.sample": 5}
    found = lexmill.plan(name, keys, out=tmp_path)
    assert found.is_whole, str(found)
    assert all(0 < training.gib < 2 for training in found.trainings)
    assert "arithmetic" in {own.basis for own in found.steps}


def test_a_slow_step_is_timed_on_few_rows_and_scaled(tmp_path, monkeypatch):
    """The clock counts rows, so that nothing here is timed."""
    seen = []
    monkeypatch.setattr("time.perf_counter", lambda: len(seen) / 100)

    def halve(rows):
        for row in rows:
            seen.append(row)
            yield row if row["n"] % 2 else tables.Rejected("even")

    @step(version=1)
    def slow(here, rows):
        return shards.map_table(here, tables.schema_of(rows), rows, halve)

    plan, rehearsal = Rehearsed(str(tmp_path / "out"), str(tmp_path)), Rehearsal(str(tmp_path), 2)
    first = plan.add("first", slow, table_of(plan, "rows", [{"n": n} for n in range(50_000)]))
    second = plan.add("second", slow, first)
    rehearsal.go_through(plan)
    assert len(seen) < 1000
    assert [rehearsal.timings[own].seconds for own in (first, second)] == pytest.approx([500, 250])


def test_a_large_file_is_read_in_part_and_its_rows_are_guessed(bert, tmp_path):
    texts = sample_sentences()[:200]
    lines = (f"{n} {texts[n % 200]}\t{n % 2}\n" for n in range(1_800_000))
    rows = write(tmp_path / "rows.tsv", "text\tlabel\n" + "".join(lines))
    keys = {"model": bert, "data.train": rows.uri, "plan.sample": 0.5, "train.epochs": 1}
    found = lexmill.plan("finetune", keys, out=tmp_path / "out")
    assert found.steps[0].basis == "sample"
    assert found.trainings[0].trained.steps == pytest.approx(1_800_000 / 16, rel=0.25)


def test_the_mistakes_of_a_run_show_in_its_plan(bert, tmp_path):
    rows = write(tmp_path / "rows.csv", "words,class\na,b\n")
    with pytest.raises(UserError, match=r"data\.text_column"):
        lexmill.plan("finetune", {"model": bert, "data.train": rows.uri}, out=tmp_path / "out")


def test_adam_takes_sixteen_bytes_a_weight_and_zero_3_divides_them():
    alone, _ = CTRL.memory(Training(precision="fp32"), on_gpu=True)
    shared, _ = CTRL.memory(Training(precision="fp32", workers=8, zero=2), on_gpu=True)
    assert 16 * CTRL.trained < alone < 16 * CTRL.trained + 10 * GIB
    assert shared < alone / 2


@given(st.sampled_from(["T4", "L4", "A100-40G", "H100"]), st.integers(1, 8), st.integers(1, 4))
def test_no_layout_with_fewer_workers_than_the_smallest_fits(gpu, gpus, nodes):
    machines = read_machines({"gpu": gpu, "gpus": gpus, "gpu_nodes": nodes}, Machines())
    smallest = layouts.smallest(CTRL, Training(), machines)
    assert smallest is None or layouts.fits(CTRL, smallest, machines)
    fewer = [n for n in layouts.worker_counts(machines) if not smallest or n < smallest.workers]
    for layout in (
        Training(workers=n, zero=zero, recompute=True) for n in fewer for zero in range(4)
    ):
        offload = bool(smallest and smallest.offload)
        assert not layouts.fits(CTRL, replace(layout, offload=offload), machines)


@pytest.mark.parametrize(
    ("keys", "shown"),
    [
        ({"profile": "local"}, "3 × a node of 16 cores and 48 GiB"),
        ({"profile": "aws"}, "32 × a node of 32 cores and 80 GiB, and 16 × A100-40G of 39 GiB"),
        (
            {"profile": "gcp", "nodes": 2},
            "2 × a node of 32 cores and 80 GiB, and 16 × A100-80G of 79 GiB",
        ),
        ({"gpu": "h100", "gpus": 4}, "8 × a node of 8 cores and 32 GiB, and 4 × H100 of 79 GiB"),
    ],
)
def test_profiles_and_keys_describe_the_machines(keys, shown):
    keys |= {"profile": ROOT / f"cluster/{keys['profile']}.yaml"} if "profile" in keys else {}
    assert str(read_machines(keys, Machines())) == shown


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- a", "no file for `ray up`"),
        ("a: [", "no file for"),
        ("provider: {}", "must state its `CPU`"),
    ],
)
def test_a_bad_profile_is_refused(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read_machines({"profile": write(tmp_path / "a.yaml", text).uri}, Machines())
