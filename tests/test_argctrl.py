"""The main job through its real entry points."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import transformers
from support import LEXMILL, as_words, sample_sentences, started, write

import lexmill
from lexmill.cli import main
from lexmill.corpora import documents
from lexmill.formats.argctrl_files import Code
from lexmill.recipes.argctrl import supervised
from lexmill.recipes.argctrl.arguer import Arguer
from lexmill.recipes.argctrl.evaluation import has_aspect
from lexmill.recipes.argctrl.settings import Supervised
from lexmill.recipes.argctrl.stance import StanceModels
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Plan


def finished_steps(out):
    return {
        path.parent.name: path.stat().st_mtime_ns for path in out.glob("steps/*/_manifest.json")
    }


def results(out):
    """What a run made, less its timings."""
    metrics = json.loads((out / "metrics.json").read_text())
    del metrics["train_tokens_per_second"]
    files = [path for name in ("model", "training_data") for path in (out / name).rglob("*")]
    return metrics, {path.relative_to(out): path.read_bytes() for path in files if path.is_file()}


def command(capsys, *words):
    with pytest.raises(SystemExit) as exit:
        main(list(map(str, words)))
    return exit.value.code, *capsys.readouterr()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The tiny preset, with its pretrained models."""
    out = tmp_path_factory.mktemp("tiny")
    done = subprocess.run(
        [*LEXMILL, "run", "argctrl", "preset=tiny", "--out", out], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return out, done


@pytest.fixture(scope="module")
def toy_run(tmp_path_factory, toy):
    out = tmp_path_factory.mktemp("toy")
    lexmill.run("argctrl", toy, out=out)
    return out


def test_the_tiny_preset_prints_arguments_and_nothing_from_libraries(tiny):
    out, done = tiny
    assert re.search(
        r"Arguments\n  \[nuclear energy (PRO|CON) .*Counter-arguments", done.stdout, re.S
    )
    assert all(
        re.match(r"\[\d+/\d+\] |No data|[\w-]+: +\d+%", line) for line in done.stderr.splitlines()
    )
    metrics = json.loads((out / "metrics.json").read_text())
    assert (metrics["aspect_presence"], metrics["copied"]) == (1, 0)
    assert {"aspect_presence_unguided", "stance_accuracy", "meteor_retrieval", "rouge_l"} < {
        *metrics
    }
    assert transformers.AutoModelForCausalLM.from_pretrained(out / "model").config.n_layer == 6


def test_the_labels_of_the_tiny_preset_make_sense(tiny):
    merged = tiny[0] / "training_data/lexmill/nuclear_energy/processed/merged.jsonl"
    rows = {row["sent"]: row for row in map(json.loads, merged.read_text().splitlines())}
    row = next(row for text, row in rows.items() if text.startswith("Heat from nuclear reactors"))
    assert row["stance"] == "Argument_for"
    assert any("emissions" in aspect for aspect in row["aspect_string"])


def test_a_moved_model_generates_counters_and_flags(tiny, tmp_path, capsys):
    model = shutil.copytree(tiny[0] / "model", tmp_path / "moved")
    known = command(capsys, "generate", model, "--list")[1].splitlines()
    unknown = "nuclear energy CON safeguards"
    text = "Nuclear reactors are dangerous because of their accidents."
    words = [known[0].upper(), unknown, "--json", "--counter", text, "rounds=4"]
    status, out, err = command(capsys, "generate", model, *words)
    answers = [json.loads(line) for line in out.splitlines()]
    assert status == 0
    assert str(Code(*list(answers[0].values())[:3])) == known[0]
    assert all(has_aspect(answer["arguments"][0], answer["aspect"]) for answer in answers)
    assert re.search(f'"{unknown}" was not trained. The nearest codes are "nuclear energy', err)
    assert {answer["stance"] for answer in answers[2:]} == {"PRO"}
    status, _, err = command(capsys, "generate", model, "nuclear enrgy PRO cost")
    assert (status, "Did you mean 'nuclear energy'" in err) == (2, True)


def test_a_model_that_knows_its_text_by_heart_returns_no_copy(tmp_path, toy):
    texts = [text for text in sample_sentences() if "waste" in text][:3]
    rows = [
        {"topic": "t", "stance": "CON", "sent": text, "aspect_string": ["waste"]} for text in texts
    ]
    file = write(tmp_path / "given.jsonl", "\n".join(map(json.dumps, rows)))
    changes = {"topics": "", "data.arguments": file.uri, "data.held_out": 0, "train.epochs": 150}
    metrics = lexmill.run("argctrl", toy | changes, out=tmp_path / "out").metrics
    assert metrics["copied_unguided"] == 1
    (answer,) = Arguer.load(tmp_path / "out", {"count": 2}).argue(["t CON waste"])
    assert not set(answer.arguments) & set(texts)
    assert len(answer.arguments) == 2 or "whole and new" in answer.warning


@pytest.mark.parametrize(
    ("change", "rerun"),
    [
        ({}, set()),
        ({"train.checkpoint_steps": 7, "train.micro_tokens": 500, "ray": "never"}, set()),
        ({"generate.samples": 3}, {"card", "generate", "counter", "scores", "nearest"}),
        (
            {"train.epochs": 1},
            {"train", "card", "generate", "generate-unguided", "counter", "scores", "nearest"},
        ),
    ],
)
def test_a_changed_setting_reruns_only_what_depends_on_it(toy_run, toy, tmp_path, change, rerun):
    out = Path(shutil.copytree(toy_run, tmp_path / "copy"))
    before = finished_steps(out)
    lexmill.run("argctrl", toy | change, out=out)
    changed = finished_steps(out).items() - before.items()
    assert {name.rpartition("-")[0] for name, _ in changed} == rerun
    same_weights = (
        results(out)[1][Path("model/model.safetensors")]
        == (toy_run / "model/model.safetensors").read_bytes()
    )
    assert same_weights == ("train" not in rerun)


def test_killed_again_and_again_it_ends_like_the_unbroken_run(toy_run, toy, tmp_path):
    out = tmp_path / "out"
    run = [*LEXMILL, "run", "argctrl", *as_words(toy), "train.checkpoint_steps=5", "--out", out]
    moments = [
        "documents-*/part-*",
        "stances-*/part-*",
        "train-*/checkpoints/*/state.json",
        "generate-*",
    ]
    finished = {}
    for moment in moments:
        with started(run, tmp_path / "log") as attempt:
            attempt.until(lambda moment=moment: list(out.glob(f"steps/{moment}")))
        assert not (out / "metrics.json").exists()
        finished = {path: path.stat().st_mtime_ns for path in out.glob("steps/*/part-*")} | finished
    lexmill.run("argctrl", toy, out=out)
    assert results(out) == results(toy_run)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    (training,) = out.glob("steps/*/result.json")
    assert json.loads(training.read_text())["resumed_at"] >= 5


def test_the_originals_files_give_the_same_training_again(toy_run, toy, tmp_path):
    write(shutil.copytree(toy_run / "training_data", tmp_path / "in") / "LICENSE.txt", "Terms")
    archive = shutil.make_archive(tmp_path / "given", "zip", tmp_path / "in")
    lexmill.run("argctrl", toy | {"data.arguments": archive}, out=tmp_path / "a")
    codes = Path("model/control_codes.jsonl")
    assert (tmp_path / "a" / codes).read_text() == (toy_run / codes).read_text()
    documents = {"data.arguments": f"{toy_run}/training_data/*/*/final", "data.held_out": 0}
    again = lexmill.run("argctrl", toy | documents, out=tmp_path / "b").metrics
    assert again["codes"] == json.loads((toy_run / "metrics.json").read_text())["codes"]


def test_the_paper_preset_runs_on_ctrls_architecture(tmp_path, toy, ctrl, make_bert):
    changes = {key: value for key, value in toy.items() if not key.startswith("train.")}
    changes |= {
        "preset": "paper",
        "model": ctrl,
        "evaluate.judge": make_bert(),
        "evaluate.codes": 3,
    }
    changes |= {"train.max_steps": 8, "data.held_out": 0.2}
    metrics = lexmill.run("argctrl", changes, out=tmp_path).metrics
    (training,) = [
        p for p in tmp_path.glob("steps/train-*/result.json") if "aspects" not in p.parent.name
    ]
    losses = [point["loss"] for point in json.loads(training.read_text())["curve"]]
    assert losses[-1] < losses[0]
    assert {"aspect_presence_no_aspects", "stance_accuracy_no_aspects"} < {*metrics}
    assert transformers.AutoConfig.from_pretrained(tmp_path / "model").model_type == "ctrl"


@pytest.mark.parametrize("finder", ["tagger", "ranker"])
def test_labelled_data_trains_the_labellers(tmp_path, toy, steady_bert, finder):
    """The labels follow rules that a small model can learn, so the scores must be high."""
    stances, spans, quality = ["topic\tsentence\tannotation"], [], ["argument\ttopic\tWA"]
    for number, text in enumerate(sample_sentences()):
        found = list(re.finditer(r"\b(cost|waste|jobs|parents|safety|bullying)\b", text))
        side = "Argument_for" if "uniform" in text else "Argument_against"
        stances.append(f"t\t{text}\t{side if re.search('uniform|uclear', text) else 'NoArgument'}")
        quality.append(f"{text}\tt\t{0.9 if 'uniform' in text else 0.1}")
        positions = [f"({match.start()},{len(match[0])})" for match in found]
        spans.append(
            json.dumps({"topic": "ab"[number % 4 == 0], "sentence": text, "aspect_pos": positions})
        )
    files = {"argument": stances, "stance": stances, "quality": quality, finder: spans}
    changes = {f"{finder}.test_topics": "b"}
    for kind, lines in files.items():
        changes |= {
            f"{kind}.data": write(tmp_path / f"{kind}.tsv", "\n".join(lines)).uri,
            f"{kind}.model": steady_bert,
            f"{kind}.train": {
                "epochs": 3 if kind == "ranker" else 25,
                "learning_rate": 5e-3,
                "precision": "fp32",
            },
        }
    metrics = lexmill.run("argctrl", toy | changes, out=tmp_path / "out").metrics
    assert metrics["argument_macro_f1"] > 0.8
    assert metrics["stance_macro_f1"] > 0.8
    assert metrics["quality_pearson"] > 0.7
    assert metrics["tagger_f1_b" if finder == "tagger" else "ranker_recall_at_5"] > 0.6
    assert "quality_references" in metrics
    shutil.rmtree(tmp_path / "out/steps")
    codes = Arguer.load(tmp_path / "out").counter_codes("Uniforms cost a lot.", None, "PRO")
    assert Code("school uniforms", "CON", "cost") in codes


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["data.train=missing.warc"], "No file matches missing.warc"),
        (["train.epoch=1"], "Did you mean 'train.epochs'"),
        (["topics=space elevators"], 'space elevators: "space" AND "elevators"'),
        (["queries.nuclear energy=(nuclear"], "bracket is not closed"),
        (["model=./no/such/folder"], "model=./no/such/folder: no folder"),
        (["documents.min_arguments=500"], "lower documents.min_arguments"),
        (["sentences.min_words=59"], "No sentence is left"),
        (["topics=nuclear energy,lentil soup", "documents.min_arguments=4"], "on 'lentil soup'"),
        (["topics=should we ban cars?"], "is a question"),
        (["max_length=1024"], "lower max_length"),
        (["train.workers=2", "ray=never"], "need Ray"),
    ],
)
def test_a_mistake_exits_with_2_before_training(capsys, tmp_path, toy, words, message):
    status, _, err = command(capsys, "run", "argctrl", *as_words(toy), "--out", tmp_path, *words)
    assert (status, "Traceback" in err) == (2, False)
    assert message in err
    assert not list(tmp_path.glob("steps/train*"))


def test_a_model_of_the_wrong_kind_is_refused_first(tmp_path, toy, gpt, bert):
    bare = shutil.copytree(gpt, tmp_path / "bare", ignore=shutil.ignore_patterns("token*"))
    for change, message in [
        ({"model": bert}, "no causal language model"),
        ({"model": bare}, "tokenizer"),
        ({"evaluate.judge": gpt}, "no NLI model"),
    ]:
        with pytest.raises(UserError, match=message):
            lexmill.run("argctrl", toy | change, out=tmp_path / "out")
    assert not list(tmp_path.glob("out/steps/documents*"))


def test_a_run_does_not_replace_its_own_input(toy_run, toy):
    for change in ({"data.arguments": toy_run / "training_data"}, {"model": toy_run / "model"}):
        with pytest.raises(UserError, match="lies in --out"):
            lexmill.run("argctrl", toy | change, out=toy_run)


def test_a_mended_dump_costs_only_its_own_reading(tmp_path, toy, monkeypatch):
    text = "\n".join(sample_sentences())
    write(tmp_path / "in/a.txt", text)
    write(tmp_path / "in/b.txt.gz", gzip.compress(text.encode())[:-50])
    changes = toy | {"data.train": tmp_path / "in"}
    with pytest.raises(UserError, match=r"b\.txt\.gz is cut short"):
        lexmill.run("argctrl", changes, out=tmp_path / "out")
    write(tmp_path / "in/b.txt.gz", gzip.compress(text.encode()))
    read, cut = [], documents._cut
    monkeypatch.setattr(documents, "_cut", lambda *given: read.append(given[-1]) or cut(*given))
    lexmill.run("argctrl", changes, out=tmp_path / "out")
    assert [file.name for (file,) in read] == ["b.txt.gz"]


def test_a_folder_with_other_files_is_left_alone(tmp_path, toy):
    write(tmp_path / "model/mine.txt", "precious")
    with pytest.raises(UserError, match="did not write"):
        lexmill.run("argctrl", toy, out=tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["model", "mine.txt"]


def test_the_report_has_its_parts_and_shows_text_as_text(tmp_path, toy):
    hostile = "\n".join(
        f"<script>alert({n})</script> is no sentence on any topic." for n in range(3)
    )
    inputs = [
        write(tmp_path / "a.txt", hostile).uri,
        write(tmp_path / "b.txt", "\n".join(sample_sentences())).uri,
    ]
    lexmill.run("argctrl", toy | {"data.train": inputs}, out=tmp_path / "out")
    html = (tmp_path / "out/report.html").read_text()
    for part in ("From documents to arguments", "<svg", "tokens/s", "Samples", "&lt;script&gt;"):
        assert part in html
    assert "<script" not in html
    assert not re.search(r'(src|href)="(?!#)', html)


def test_a_labeller_learns_from_the_thesis_that_it_is_asked_about(tmp_path):
    rows = [f"Screen Time,Sentence {n}.,{['PRO', 'CON'][n % 2]}" for n in range(20)]
    file = write(tmp_path / "stances.csv", "\n".join(["topic,sentence,stance", *rows]))
    plan, theses = Plan(str(tmp_path / "run")), {"screen time": "Screens harm children."}
    table = supervised.plan_reading(plan, "stance", Supervised(data=(file.uri,)), 0, theses)
    plan.run()
    asked = StanceModels(None, theses=theses).claims("screen time")[0]
    assert {row["pair"] for row in tables.read_rows(table)} == {asked} == {"Screens harm children."}
