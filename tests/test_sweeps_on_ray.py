"""Sweeps on Ray Tune: killed, resumed, and with trials of several workers."""

import os

import pytest
from support import LEXMILL, as_words, isolation, refusals, started, titles

import lexmill
from lexmill.runtime import cluster
from lexmill.tuning.records import Records

pytestmark = [
    pytest.mark.ray,
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores"),
]


@pytest.fixture
def base(gpt):
    return {"task": "causal_lm", "model": gpt, "train.precision": "fp32", "train.batch_size": 4}


def test_a_killed_trial_and_a_killed_sweep_resume(base, watched, tmp_path):
    """The trials of the second length share tokens that the driver has not made."""
    out, (environment, contacts) = tmp_path / "out", watched
    keys = {"space.train.learning_rate": "1e-5..1e-2:log", "space.max_length": "32,64"}
    keys |= {"train.epochs": 4, "train.checkpoint_steps": 10, "sweep.trials": 8}
    command = [*isolation(), *LEXMILL, "tune", "finetune", *as_words(base | keys), "--out", out]

    def trials():
        found = [path.parent for path in out.glob("sweeps/*/sweep.json")]
        return Records.open(str(found[0])).read() if found else []

    with started(command, tmp_path / "killed", env=environment) as run:
        run.until(lambda: any(trial.held_out for trial in trials()))
        next(one for one in run.alive() if "_Inner" in str(list(titles([one])))).kill()
        run.until(lambda: len(trials()) >= 5 and "runs again" in run.output)
    assert "runs again: its process died" in run.output
    assert "Traceback" not in run.output
    before = trials()
    assert sum(trial.state == "running" for trial in before) <= len(os.sched_getaffinity(0))

    with started(command, tmp_path / "resumed", env=environment) as run:
        assert run.process.wait(300) == 0, run.output
    assert "Traceback" not in run.output
    after = trials()
    assert (len(after), {trial.state for trial in after}) == (8, {"complete", "pruned"})
    assert all(new == old for new, old in zip(after, before, strict=False) if old.ended)
    assert [new.point for new in after[: len(before)]] == [old.point for old in before]
    assert len({str(trial.point) for trial in after}) == 8
    assert all(trial.held_out for trial in after)
    assert len(list(out.glob("steps/train-tokens-*"))) == 2
    assert refusals(contacts) == []


def test_a_trial_of_two_workers_makes_room_when_it_pauses_and_then_goes_on(base, tmp_path):
    keys = {"space.train.learning_rate": "3e-3,1e-9", "train.learning_rate": 3e-3}
    keys |= {"train.workers": 2, "sweep.grace": 30}
    with cluster.session("auto"):
        cluster.wanted(large=True, data=False)
        tuned = lexmill.tune("finetune", base | keys, out=tmp_path)
    assert [trial.state for trial in tuned.trials] == ["complete", "pruned"]
    assert list(tuned.best.held_out) == [30, 100]
    assert "2 × DeepSpeed" in (tmp_path / "report.html").read_text()
    assert len(list(tmp_path.glob("steps/train-*/model"))) == 1
