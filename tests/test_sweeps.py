"""Sweeps in one process: spaces, pruning, resume, export, the report and the dashboard."""

import json
import socket
from dataclasses import replace

import pytest
import requests
import yaml
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from support import LEXMILL, sample_sentences, started, wait_for, write
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lexmill
from lexmill import UserError, recipes
from lexmill.cli import main
from lexmill.runtime import storage
from lexmill.tuning import halving, space
from lexmill.tuning.records import Records, Trial
from lexmill.tuning.request import Sweeping, read_request
from lexmill.tuning.study import Study
from lexmill.tuning.trial import Outcome

RATE = "train.learning_rate"
FINETUNE = recipes.named("finetune")


@pytest.fixture(scope="module")
def base(gpt):
    """A language model, whose held-out loss tells every rate from every other."""
    own = {"task": "causal_lm", "model": gpt, "ray": "never", "train.precision": "fp32"}
    return own | {"train.epochs": 2, "train.batch_size": 6, RATE: 1e-3}


@pytest.fixture(scope="module")
def asked(base):
    return base | {f"space.{RATE}": "1e-6..1e-2:log", "space.train.warmup": "0.06,0.3"}


@pytest.fixture(scope="module")
def swept(asked, tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    return out, lexmill.tune("finetune", asked | {"sweep.trials": 7}, out=out)


def course(trials):
    return [(own.point, own.state, own.held_out, own.score) for own in trials]


def space_of(**typed):
    keys = {f"space.{key.replace('__', '.')}": value for key, value in typed.items()}
    return read_request(FINETUNE, keys).space


@pytest.mark.parametrize(
    ("typed", "axis"),
    [
        ({"train__learning_rate": "1e-5..1E-3:LOG"}, FloatDistribution(1e-5, 1e-3, log=True)),
        ({"Train__Warmup": " 0 .. .5"}, FloatDistribution(0, 0.5)),
        ({"train__epochs": "1..4"}, IntDistribution(1, 4)),
        ({"train__rates__Head": "1..10 log"}, FloatDistribution(1, 10, log=True)),
        ({"train__batch_size": "[8, 16,]"}, CategoricalDistribution([8, 16])),
        (
            {"train__schedule": ["Linear", "constant"]},
            CategoricalDistribution(["linear", "constant"]),
        ),
        ({"train__freeze": ["a,b", "c"]}, CategoricalDistribution(["a,b", "c"])),
        ({"model": "../a,../b"}, CategoricalDistribution(["../a", "../b"])),
    ],
)
def test_a_space_takes_its_settings_type(typed, axis):
    assert list(space_of(**typed).values()) == [axis]


@given(st.floats(1e-8, 1), st.floats(1.01, 100), st.booleans())
def test_a_range_is_read_as_it_is_shown(low, factor, log):
    axis = FloatDistribution(float(f"{low:g}"), float(f"{low * factor:g}"), log=log)
    assert space_of(train__learning_rate=space.as_typed(axis)) == {RATE: axis}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"space.train.learning_rat": "1,2"}, "Did you mean 'train.learning_rate'"),
        ({f"space.{RATE}": "1e-3..1e-5"}, "must be the lower"),
        ({f"space.{RATE}": "0..1:log"}, "above 0"),
        ({f"space.{RATE}": "loguniform(1e-5, 1e-3)"}, r"Write LOW\.\.HIGH"),
        ({f"space.{RATE}": "1e-5"}, "leaves no choice"),
        ({"space.train.batch_size": "8...32"}, r"=8\.\.\.32 is not allowed"),
        ({"space.train.max_steps": "1,500,2,500"}, "comes twice"),
        ({"space.train.workers": "1,2"}, "all trials share"),
        ({"trials": "3"}, "Did you mean 'sweep.trials'"),
        ({"sweep.trials": "0"}, "not allowed"),
        ({"space.train.warmup": "0..2"}, "not allowed"),
        ({"space.train.epochs": "1.5..3"}, "not allowed"),
        ({RATE: "1e-5..1e-3:log"}, f"write space.{RATE}="),
        ({"space.seed": "1,2"}, "runs=3"),
        ({"space.data.held_out": "0.1,0.2"}, "all trials share"),
        ({"space.data.test": "a,b"}, "all trials share"),
        ({"space.model": "https://a:b@c/d,e"}, "no password"),
        ({"sweep.metric": "test_accuracy"}, "not measured on the dev rows"),
        ({"sweep.search": "grid"}, "a range of real numbers"),
        ({"sweep.trails": "3"}, "Did you mean 'sweep.trials'"),
        ({"sweep.training": "trian"}, "Did you mean 'train'"),
        ({"space.train.micro_tokens": "9,99"}, "does not change the training"),
        ({"data.held_out": 0}, "no held-out rows"),
        ({"sweep.metric": "dev_los", "train.max_steps": 1}, "Did you mean 'dev_loss'"),
    ],
)
def test_mistakes_name_their_cause(keys, message, base, tmp_path):
    usual = {key: value for key, value in base.items() if key != RATE}
    with pytest.raises(UserError, match=message):
        lexmill.tune("finetune", usual | keys, out=tmp_path)
    assert len(list(tmp_path.glob("sweeps/*/trial-*"))) <= 3


@pytest.mark.parametrize("preset", ["small", "paper"])
@pytest.mark.parametrize("name", recipes.names())
def test_each_recipes_usual_space_holds_its_own_settings(name, preset):
    request = read_request(recipes.named(name), {"preset": preset})
    assert RATE in request.space
    assert space.own_point(request.space, request.settings_at({}))
    assert RATE not in read_request(recipes.named(name), {"preset": preset, RATE: 1e-4}).space


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("adaptive-questions", {"generate.run": "no", "dkt_units": 0}),
        ("cast", {"score": ""}),
        ("lexical-unmt", {"embeddings": "random"}),
        ("mcq", {"model": ""}),
        ("xlpe", {}),
        ("argctrl", {}),
        ("artifacts", {"aflite.run": "no"}),
        ("electric", {}),
        ("find", {}),
        ("narrative", {"flow.model": ""}),
        ("probing", {"control": "no"}),
        ("global-ed", {}),
        ("global-ed", {"sweep.training": "pretrain"}),
        ("kalm", {}),
        ("multimodal-qe", {"baselines": "no"}),
        ("sciner", {}),
        ("sofc", {"baselines.run": "no"}),
        ("word-qe", {}),
        ("ppa", {}),
        ("ppa", {"space.nli.learning_rate": "1e-4,1e-3", "seed": 1}),
        ("stance", {}),
        ("syntax", {"network": "lstm"}),
        ("unseen-kb", {}),
    ],
)
def test_every_recipe_can_be_tuned(name, keys, toy, steady_bert, t5, tmp_path):
    models = {"global-ed": ["model", "encoder"], "unseen-kb": ["model", "retrieve.model"]}
    models |= dict.fromkeys(["kalm", "electric", "xlpe", "lexical-unmt", "adaptive-questions"], ())
    models["mcq"] = ["ranker"]
    own = dict.fromkeys(models.get(name, ["model"]), t5 if name == "cast" else steady_bert)
    own["preset"] = "tiny"
    own = {k: v for k, v in toy.items() if k != RATE} if name == "argctrl" else own
    tuned = lexmill.tune(name, own | keys | {"ray": "never", "sweep.trials": 2}, out=tmp_path)
    assert [trial.state in ("complete", "pruned") for trial in tuned.trials] == [True, True]
    assert tuned.trials[0].point != tuned.trials[1].point
    assert tuned.results.metrics["sweep_best_score"] == tuned.best.score
    assert (tmp_path / "model/config.json").exists()


def test_weak_trials_stop_and_the_best_is_what_a_plain_run_gives(swept, tmp_path):
    out, tuned = swept
    states = [trial.state for trial in tuned.trials]
    assert (len(states), set(states)) == (7, {"complete", "pruned"})
    assert tuned.trials[0].point == {RATE: 1e-3, "train.warmup": 0.06}
    assert tuned.best.score == min(own.score for own in tuned.trials if own.score)
    assert len(list(out.glob("steps/train-*/model"))) == states.count("complete")
    assert len(list(out.glob("steps/train-tokens-*"))) == 1
    assert not list(out.glob("steps/*/checkpoints"))

    again = lexmill.run("finetune", config=out / "best.yaml", out=tmp_path)
    assert again.metrics["dev_loss"] == tuned.best.score
    exports = [(own / "model/model.safetensors").read_bytes() for own in (out, tmp_path)]
    assert exports[0] == exports[1]


@given(
    st.lists(st.tuples(*[st.integers(0, 9)] * 3), min_size=1, max_size=30),
    st.integers(1, 4),
    st.sampled_from([(11, 3), (12, 2)]),
)
def test_halving_ends_every_trial_and_finishes_one_that_leads_at_each_rung(curves, workers, shape):
    how = Sweeping(trials=len(curves), grace=shape[0], reduction=shape[1])
    leader, trials, running = len(curves) // 2, [], []
    curves[leader] = (-1, -1, -1)
    while True:
        while len(running) < workers:
            if not (due := halving.promoted(trials, how)) and len(trials) < how.trials:
                trials.append(due := Trial(len(trials), {}, 0))
            if not due:
                break
            due.state = "running"
            running.append(due)
        if not running:
            break
        rung = halving.next_rung(trial := running.pop(0), how)
        trial.state = "paused" if rung else "complete"
        trial.held_out[rung or 100] = curves[trial.number][how.rungs.index(rung) if rung else 0]
        while behind := halving.outrun(trials, how):
            behind.state = "pruned"
    assert (len(trials), any(trial.is_open for trial in trials)) == (len(curves), False)
    assert trials[leader].state == "complete"


def test_a_stopped_trial_goes_on_if_the_better_one_breaks_down(base, tmp_path, monkeypatch):
    end = Study.end

    def break_down(study, number, outcome):
        is_late = number == 0 and study.trials[0].held_out
        end(study, number, Outcome("failed", note="out of memory") if is_late else outcome)

    monkeypatch.setattr(Study, "end", break_down)
    tuned = lexmill.tune("finetune", base | {f"space.{RATE}": "1e-3,1e-7"}, out=tmp_path)
    assert [trial.state for trial in tuned.trials] == ["failed", "complete"]


def test_the_report_and_tensorboard_show_every_trial(swept):
    out, tuned = swept
    page = (out / "report.html").read_text()
    for title in ("History", "Importances", "Parallel coordinates", "stopped at 11%"):
        assert title in page
    for trial, logs in zip(tuned.trials, sorted(out.glob("sweeps/*/tensorboard/*")), strict=True):
        events = EventAccumulator(str(logs)).Reload()
        held_out = {event.step: event.value for event in events.Scalars("sweep/held_out")}
        assert held_out == pytest.approx(trial.held_out)
        assert events.Scalars("train/loss")


def test_an_interrupted_sweep_takes_the_unbroken_ones_course(swept, asked, bucket, monkeypatch):
    end, out = Study.end, f"{bucket}/sweep"

    def interrupt(study, number, outcome):
        if number == 5:
            raise KeyboardInterrupt
        end(study, number, outcome)

    with monkeypatch.context() as patched:
        patched.setattr(Study, "end", interrupt)
        with pytest.raises(KeyboardInterrupt):
            lexmill.tune("finetune", asked | {"sweep.trials": 7}, out=out)
    (name,) = storage.names_in(f"{out}/sweeps")
    before = Records.open(f"{out}/sweeps/{name}").read()
    assert [trial.state == "running" for trial in before] == [False] * 5 + [True]
    resumed = lexmill.tune("finetune", asked | {"sweep.trials": 7}, out=out)
    assert [own.started for own in resumed.trials[:6]] == [own.started for own in before]
    assert course(resumed.trials) == course(swept[1].trials)


def test_a_grid_with_seeds_tries_each_point_once_and_more_trials_extend_it(base, tmp_path):
    lines = "space:\n  train:\n    learning_rate: [1e-4, 1e-3]\n    epochs: 1..2\nruns: 2\n"
    config, out = write(tmp_path / "space.yaml", lines).uri, tmp_path / "out"
    keys = base | {"sweep.search": "grid", "sweep.prune": "no"}
    first = lexmill.tune("finetune", keys | {"sweep.trials": 2}, config=config, out=out)
    tuned = lexmill.tune("finetune", keys, config=config, out=out)
    assert tuned.trials[:2] == first.trials
    points = sorted(tuple(trial.point.values()) for trial in tuned.trials)
    assert points == [(1, 1e-4), (1, 1e-3), (2, 1e-4), (2, 1e-3)]
    assert len(list(out.glob("steps/train-*/model"))) == 8
    assert tuned.results.metrics["dev_loss"] == pytest.approx(tuned.best.score)
    assert tuned.results.metrics["dev_loss_deviation"] > 0


def test_a_finite_space_is_searched_without_repeats(base, tmp_path):
    keys = {"space.train.max_steps": "1..7", "sweep.trials": 6, "train.max_steps": 1}
    tuned = lexmill.tune("finetune", base | keys, out=tmp_path)
    assert len({trial.point["train.max_steps"] for trial in tuned.trials}) == 6


def test_test_rows_have_no_say_and_are_scored_once(bert, tmp_path):
    rows = [f"{word} {n},{word}" for n in range(30) for word in ("good", "bad")]
    train = write(tmp_path / "train.csv", "\n".join(["text,label", *rows])).uri
    keys = {"model": bert, "ray": "never", "data.train": train, "train.epochs": 4}
    keys |= {f"space.{RATE}": "1e-6,1e-2", "sweep.prune": False}
    test = write(tmp_path / "test.csv", "text,label\ngood 99,bad\nbad 99,good\n").uri
    tuned = lexmill.tune("finetune", keys | {"data.test": test}, out=tmp_path / "out")
    assert (tuned.best.point, tuned.results.metrics["test_accuracy"]) == ({RATE: 1e-2}, 0)
    assert len(list(tmp_path.glob("out/steps/test-scores-*"))) == 1

    by_metric = lexmill.tune(
        "finetune", keys | {"sweep.metric": "dev_accuracy"}, out=tmp_path / "out"
    )
    assert (by_metric.best.point, by_metric.best.score) == ({RATE: 1e-2}, 1)


def test_trials_share_their_dev_rows_and_a_changed_file_starts_a_new_sweep(base, tmp_path):
    def texts(name, start):
        return write(tmp_path / name, "\n".join(sample_sentences()[start : start + 30])).uri

    keys = base | {"space.data.train": [texts("a.txt", 0), texts("b.txt", 30)], "train.epochs": 1}
    with pytest.raises(UserError, match=r"changes the held-out rows.*dev data of its own"):
        lexmill.tune("finetune", keys, out=tmp_path / "out")
    keys |= {"data.dev": texts("dev.txt", 60), "sweep.prune": False}
    first = lexmill.tune("finetune", keys, out=tmp_path / "out")
    texts("b.txt", 60)
    second = lexmill.tune("finetune", keys, out=tmp_path / "out")
    assert second.best.point == {"data.train": str(tmp_path / "b.txt")}
    assert second.best.score == second.results.metrics["dev_loss"] < first.best.score
    assert len(list(tmp_path.glob("out/sweeps/*/best.yaml"))) == 2


@pytest.mark.parametrize(
    ("name", "key", "values"),
    [("global-ed", "train_masked", "0.1,1"), ("syntax", "language", "en,de")],
)
def test_a_key_that_makes_the_dev_rows_easier_is_refused(name, key, values, steady_bert, tmp_path):
    keys = (
        {"model": steady_bert, "encoder": steady_bert}
        if name == "global-ed"
        else {"network": "lstm"}
    )
    with pytest.raises(UserError, match="would not compare"):
        lexmill.tune(name, keys | {"preset": "tiny", f"space.{key}": values}, out=tmp_path)


def test_a_trial_that_diverges_or_fails_leaves_the_others_be(base, tmp_path, capsys):
    keys = {f"space.{RATE}": "1e-3,1e6", "space.train.freeze": "wpe,nothing", "sweep.prune": "no"}
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "tune",
                "finetune",
                *(f"{k}={v}" for k, v in (base | keys).items()),
                f"--out={tmp_path}",
            ]
        )
    shown = capsys.readouterr().out
    assert "diverged" in shown
    assert "train.freeze names 'nothing'" in shown
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert [metrics[f"sweep_{state}"] for state in ("complete", "pruned", "failed")] == [1, 1, 2]
    assert yaml.safe_load((tmp_path / "best.yaml").read_text())["train.freeze"] == "wpe"


def test_the_dashboard_follows_the_sweep_and_only_shows_it(swept, tmp_path):
    out, tuned = swept
    (folder,) = out.glob("sweeps/*")
    records = replace(Records.open(str(folder)), folder=str(tmp_path / "sweeps/a"))
    records.begin()
    records.save(replace(tuned.trials[0], state="running", score=None, ended=None))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        url = f"http://127.0.0.1:{(port := probe.getsockname()[1])}/api/studies/0"

    def states():
        return [trial["state"].lower() for trial in client.get(url).json()["trials"]]

    command = [*LEXMILL, "dashboard", tmp_path, f"--port={port}"]
    with started(command, tmp_path / "log") as server, requests.Session() as client:
        client.trust_env = False
        server.until(lambda: "The dashboard is at" in server.output)
        assert states() == ["running"]
        for trial in tuned.trials:
            records.save(trial)
        wait_for(lambda: states() == [trial.state for trial in tuned.trials], seconds=20)
        assert client.delete(url).status_code == 405
        assert client.get(url, headers={"Host": "example.com"}).status_code == 403
