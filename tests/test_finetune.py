"""`finetune` and `predict` for each task, through the functions and commands that users call."""

import csv
import json
import os
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import transformers
from support import LEXMILL, ROOT, as_words, sample_sentences

import lexmill
from lexmill import UserError, recipes
from lexmill.inference import fast

SAMPLE = ROOT / "src/lexmill/recipes/finetune/sample"
QUICK = {"train.learning_rate": 3e-3, "train.batch_size": 8, "train.precision": "fp32"}
# For each task: its sample, its epochs, and a score on the sample that shows that it has learnt.
TASKS = {
    "classify": ("classify.csv", 8, "accuracy", 0.95),
    "regress": ("regress.csv", 12, "pearson", 0.9),
    "tag": ("tag.conll", 10, "span_f1", 0.9),
    "qa": ("qa.jsonl", 25, "f1", 0.6),
    "causal_lm": ("classify.csv", 8, "loss", -4),
    "masked_lm": ("classify.csv", 10, "loss", -5.5),
    "seq2seq": ("seq2seq.csv", 30, "chrf", 30),
    "embed": ("embed.csv", 12, "mrr", 0.6),
}


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, steady_bert, gpt, t5):
    done = {}

    def run(task):
        if task not in done:
            sample, epochs, *_ = TASKS[task]
            model = {"causal_lm": gpt, "seq2seq": t5}.get(task, steady_bert)
            data = {"train": SAMPLE / sample, "test": SAMPLE / sample}
            settings = {"task": task, "model": model, "data": data, "train.epochs": epochs}
            done[task] = tmp_path_factory.mktemp(task)
            lexmill.run("finetune", QUICK | settings | {"max_length": 64}, out=done[task])
        return done[task]

    return run


@pytest.mark.parametrize("task", TASKS)
def test_each_task_learns_and_predicts_a_row_for_each_row(runs, tmp_path, task):
    (sample, _, score, bound), run = TASKS[task], runs(task)
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics[f"test_{score}"] * np.sign(bound) > bound
    assert metrics["train_rows"] + metrics["dev_rows"] == metrics["test_rows"]
    assert "<svg" in (run / "report.html").read_text()
    for suffix in ("jsonl", "csv", "parquet"):
        facts = lexmill.predict(run, SAMPLE / sample, tmp_path / f"out.{suffix}", {"max_tokens": 9})
        assert facts["rows"] == metrics["test_rows"]
    rows = rows_of(tmp_path / "out.jsonl")
    assert not any(row["problem"] for row in rows)
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == [r["id"] for r in rows]
    with open(tmp_path / "out.csv", newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)] == [row["text"] for row in rows]
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "out.csv",
        "out.jsonl",
        "out.parquet",
    ]


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_transformers_predicts_the_same_with_the_export(runs, task):
    texts = ["The lamp is noisy and slow.", "The tent does its job well."]
    theirs = transformers.pipeline("text-classification", str(runs(task) / "model"))(texts)
    ours = lexmill.load(runs(task))(texts)
    key = "score" if task == "classify" else "label"
    assert [row[key] for row in ours] == pytest.approx([row["score"] for row in theirs], abs=1e-4)
    if task == "classify":
        assert [row["label"] for row in ours] == ["negative", "positive"]
    else:
        assert [row["label"] for row in ours] == pytest.approx([2, 4], abs=0.8)


def test_spans_and_answers_point_into_the_text(runs):
    text = "Jonas  Berg bought a tent in Oslo."
    (tagged,) = lexmill.load(runs("tag"))([text])
    assert [(text[s["start"] : s["end"]], s["label"]) for s in tagged["spans"]] == [
        ("Jonas  Berg", "PER"),
        ("Oslo", "LOC"),
    ]
    asked, unasked = lexmill.load(runs("qa"))([{"text": text * 20, "pair": "Who bought it?"}, text])
    assert asked["answer"] == (text * 20)[asked["start"] : asked["end"]] != ""
    assert unasked["problem"] == "no question"


def test_each_mask_of_a_long_text_is_filled(runs):
    (row,) = lexmill.load(runs("masked_lm"))(["The lamp [MASK] noisy . " * 40])
    assert "[MASK]" not in row["output"]
    assert row["output"].count("The lamp ") == 40


def test_no_long_text_is_cut_silently(runs, monkeypatch):
    long = " ".join(sample_sentences()[:30])
    short, refused = lexmill.load(runs("causal_lm"), {"max_tokens": 2})(["The lamp", long])
    assert (short["problem"], short["ended"]) == (None, False)
    assert refused["output"] is None
    assert refused["problem"].endswith("tokens, and the model takes 256")

    model, prompts = lexmill.load(runs("seq2seq"), {"max_tokens": 2}), []
    write = model.generator
    monkeypatch.setattr(
        model,
        "generator",
        lambda asked, how: prompts.extend(r.prompt for r in asked) or write(asked, how),
    )
    model([long])
    assert "".join("".join(prompts).split()) == "".join(long.split())
    assert max(map(len, model.task.encode_prompts(prompts))) <= 64


def test_fast_mode_gives_the_labels_of_the_model(bert):
    texts = [text[:n] for text in sample_sentences()[:150] for n in (20, 60)]
    exact, quick = lexmill.load(bert)(texts), lexmill.load(bert, {"fast": "yes"})(texts)
    assert len({row["label"] for row in exact}) > 1
    assert np.mean([a["label"] == b["label"] for a, b in zip(exact, quick, strict=True)]) >= 0.99
    assert (
        sum(abs(a["score"] - b["score"]) > 1e-4 for a, b in zip(exact, quick, strict=True))
        > fast.SAMPLE_ROWS
    )


def test_the_commands(steady_bert, tmp_path):
    settings = as_words(QUICK | {"preset": "tiny", "model": steady_bert, "train.lora": 2})
    job = [sys.executable, ROOT / "jobs/finetune.py", *settings, "--out", tmp_path / "run"]
    done = subprocess.run(job, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("dev_accuracy")
    (source := tmp_path / "in.csv").write_text("ID;Text\n007;=1+1\n008;\n009;NA\n")
    command = [*LEXMILL, "predict", tmp_path / "run", source, "--out"]
    done = subprocess.run(
        [*command, tmp_path / "out.csv"], capture_output=True, text=True, check=True
    )
    assert "warning: 1 of the rows: no text" in done.stderr
    with open(tmp_path / "out.csv", newline="") as file:
        rows = [(row["id"], row["text"], row["problem"]) for row in csv.DictReader(file)]
    assert rows == [("007", "'=1+1", ""), ("008", "", "no text"), ("009", "NA", "")]
    refused = subprocess.run([*command, source], capture_output=True, text=True)
    assert (refused.returncode, "among the inputs" in refused.stderr) == (2, True)


def test_the_output_of_curate_is_trained_on(gpt, tmp_path):
    lines = [json.dumps({"text": text}) for text in sample_sentences()[:40]]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    kept = lexmill.curate_corpus(
        tmp_path / "in.jsonl", tmp_path / "table", {"rules": "", "dedup": "exact"}
    )["rows_kept"]
    settings = {
        "task": "causal_lm",
        "model": gpt,
        "data.train": tmp_path / "table",
        "train.epochs": 1,
    }
    metrics = lexmill.run("finetune", settings, out=tmp_path / "run").metrics
    assert metrics["train_rows"] + metrics["dev_rows"] == kept == 40


def test_spellings_of_a_label_are_one_label_and_equal_texts_stay_on_one_side(steady_bert, tmp_path):
    rows = [f"text {n % 20},{['Yes', 'Yes', ' yes', '1', '1', '1.0'][n % 6]}" for n in range(120)]
    (tmp_path / "in.csv").write_text("\n".join(["text,label", *rows]))
    settings = {
        "model": steady_bert,
        "data.train": tmp_path / "in.csv",
        "data.held_out": 0.3,
        "train.max_steps": 1,
    }
    lexmill.run("finetune", settings, out=tmp_path / "run")
    assert lexmill.load(tmp_path / "run").task.labels == ("1", "Yes")
    train, dev = (
        set(pq.read_table(next(tmp_path.glob(f"run/steps/{side}-rows-*")))["text"].to_pylist())
        for side in ("train", "dev")
    )
    assert (len(train | dev), train & dev, bool(dev)) == (20, set(), True)


def test_pairs_are_trained_on_and_asked_for(gpt, tmp_path):
    (tmp_path / "in.tsv").write_text(
        "premise\thypothesis\tlabel\n" + "a b\tc\tx\nd\te f g\ty\n" * 4
    )
    settings = {"model": gpt, "data.train": tmp_path / "in.tsv", "data.held_out": 0}
    assert "no scores" in lexmill.run("finetune", settings, out=tmp_path / "run").summary
    model, rows = (
        lexmill.load(tmp_path / "run"),
        [{"text": "a", "pair": "b c d"}, "a", {"text": "d", "pair": "e"}],
    )
    assert [row["problem"] for row in model(rows)] == [None, "no pair", None]
    assert model(rows)[2]["score"] == pytest.approx(model(rows[2:])[0]["score"], abs=1e-5)


@pytest.mark.parametrize(
    ("content", "changes", "message"),
    [
        ("text,label\na,x\nb,x\n", {}, "Every row has the label 'x'"),
        ("text,label\n", {}, "There are no rows"),
        ("text,label\na,1\nb,1\n", {"task": "regress"}, "nothing to learn"),
        ("text,label\na,x\nb,y\n", {"task": "seq2seq"}, "is a bert, which cannot be trained"),
        ("text,label\na,x\nb,y\n", {"train.workers": 2, "ray": "never"}, "need Ray"),
        ("text,label\na,x\nb,y\n", {"train.freeze": "bert,classifier"}, "nothing to train"),
    ],
)
def test_mistakes_are_named(steady_bert, tmp_path, content, changes, message):
    (tmp_path / "in.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        lexmill.run(
            "finetune",
            {"model": steady_bert, "data.train": tmp_path / "in.csv"} | changes,
            out=tmp_path / "run",
        )


def test_test_rows_that_cannot_match_are_refused_before_training(steady_bert, tmp_path):
    (tmp_path / "test.csv").write_text("text,label\na,1\nb,0\n")
    data = {"train": SAMPLE / "classify.csv", "test": tmp_path / "test.csv"}
    with pytest.raises(UserError, match=r"labels that data.train lacks: 1, 0"):
        lexmill.run("finetune", {"model": steady_bert, "data": data}, out=tmp_path / "run")


def test_a_large_mean_survives_bf16_weights(steady_bert, tmp_path):
    (tmp_path / "in.csv").write_text("text,label\n" + "old,2001\nnew,2005\n" * 4)
    settings = {
        "task": "regress",
        "model": steady_bert,
        "train.weights": "bf16",
        "train.epochs": 30,
    }
    settings |= {"data.train": tmp_path / "in.csv", "data.held_out": 0}
    lexmill.run("finetune", QUICK | settings, out=tmp_path / "run")
    rows = lexmill.load(tmp_path / "run", {"precision": "bf16"})(["old", "new", None])
    assert [row["label"] for row in rows] == pytest.approx([2001, 2005, None], abs=1)


@pytest.mark.parametrize(
    ("out", "changes", "message"),
    [
        ("folder.csv", {}, "is a folder"),
        ("out.xlsx", {}, "must end in"),
        ("out.csv", {"max_length": 8}, "too short"),
        ("out.csv", {"pair_column": "label"}, "single texts"),
        ("out.csv", {"task": "qa"}, "trained for classify"),
    ],
)
def test_mistakes_in_predicting_are_named(runs, tmp_path, out, changes, message):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(UserError, match=message):
        lexmill.predict(runs("classify"), SAMPLE / "classify.csv", tmp_path / out, changes)
    assert [path.name for path in tmp_path.iterdir()] == ["folder.csv"]


def test_defaults_follow_the_task_and_yield_to_the_user():
    recipe = recipes.named("finetune")
    assert "t5" in recipe.settings({"task": "seq2seq"}).model
    assert recipe.settings({"train.lora": 8}).train.learning_rate == 5e-4
    assert recipe.settings({"train.lora": 8, "train.learning_rate": 1}).train.learning_rate == 1


def test_the_gpu_benchmark_needs_no_ray_or_hub(tmp_path):
    (tmp_path / "ray.py").write_text("raise ModuleNotFoundError('ray')")
    command = [
        sys.executable,
        ROOT / "benchmarks/training.py",
        "--random",
        "--shrink",
        "--only",
        "defaults",
    ]
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    table = subprocess.run(
        command, capture_output=True, text=True, env=environment, check=True
    ).stdout
    assert (table.count("| Lexmill |"), table.count("x |"), "FAILED" in table) == (2, 2, False)
