import gzip
import json

import pytest
from support import DATA, ROOT, needs_data, write

import lexmill
from lexmill import UserError
from lexmill.recipes.sciner.papers import PaperTagger

SAMPLE = ROOT / "src/lexmill/recipes/sciner/sample"
PAPER = """\
A Study of Herons

1 Introduction
We propose Heron, a model for question answering that reads docu-
ments of any length and is tested on RiverQA, OakCorpus and NLP-
Bench. It wins.
Our second paragraph reports 81.4, 37.0, and 64.5 on three sets.

Model Acc F1
Heron 81.4 92.0
Table 1: Scores of all models, each the mean over five runs with a
new seed.

7

Table 1 shows the scores.

References

A. Author. 2020. A title. In Proceedings.

A Hyperparameters
We set the dropout to 0.1.
"""


@pytest.fixture(scope="module")
def trained(steady_bert, tmp_path_factory):
    out = tmp_path_factory.mktemp("sciner")
    keys = {"preset": "tiny", "model": steady_bert, "train.learning_rate": 0.01, "train.epochs": 12}
    keys |= {"train.batch_size": 8, "train.freeze": "", "variants.idle.train.max_steps": 1}
    return out, lexmill.run("sciner", keys, out=out).metrics


def test_it_learns_beats_an_untrained_one_and_predicts_as_it_was_scored(trained, tmp_path):
    out, metrics = trained
    assert metrics["test_f1"] > 0.8
    assert metrics["p_over_idle"] < 0.01 < 0.99 < metrics["idle.p_over_given"]
    lexmill.predict(out, SAMPLE / "test.conll", tmp_path / "a.conll")
    assert (tmp_path / "a.conll").read_text() == (out / "predictions/test.conll").read_text()
    report = (out / "report.html").read_text()
    assert all(f"by {own}" in report for own in ("type", "length", "capitalisation"))


def test_no_paper_is_on_both_sides(trained):
    import pyarrow.parquet as pq

    def papers(name):
        shards = trained[0].glob(f"steps/{name}-{'?' * 16}/*.parquet")
        return set(pq.read_table(list(map(str, shards)))["document"].to_pylist())

    assert (len(papers("rest")), len(papers("dev"))) == (5, 2)
    assert not papers("rest") & papers("dev")


def test_a_raw_papers_running_text_is_kept_and_the_rest_is_counted(trained, tmp_path):
    facts = lexmill.predict(trained[0], write(tmp_path / "a.txt", PAPER).uri, tmp_path / "a.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert [row["text"] for row in rows] == [
        "A Study of Herons",
        "1 Introduction",
        "We propose Heron, a model for question answering that reads documents of any length and "
        "is tested on RiverQA, OakCorpus and NLP-Bench. It wins.",
        "Our second paragraph reports 81.4, 37.0, and 64.5 on three sets.",
        "Model Acc F1",
        "Table 1 shows the scores.",
        "A Hyperparameters",
        "We set the dropout to 0.1.",
    ]
    assert sum(facts["problems"].values()) == 5
    assert facts["problems"]["left out, references"] == 2
    assert rows[-1]["words"][-2:] == ["0.1", "."]
    assert {"start": 11, "end": 18, "label": "HyperparameterName", "text": "dropout"} in rows[-1][
        "spans"
    ]


def test_a_paragraph_on_each_line_stays_so():
    lines = ["Title", "A long paragraph. " * 20, "Short one", "Another long one. " * 20]
    assert [text for _, text in PaperTagger.paragraphs(enumerate(lines))] == [
        own.strip() for own in lines
    ]


@pytest.mark.parametrize(
    "lines",
    [
        ["Heron wins on RiverQA.", "Tern loses on NewsBits.", "Both are quite new."],
        ["References", "1 Introduction", "Heron wins."],
        ["References", "A. Hyperparameters", "The dropout is 0.1."],
    ],
)
def test_lines_that_only_look_like_wrapped_text_or_references_are_kept(lines):
    found = [own[1] for own in PaperTagger.paragraphs(enumerate(lines)) if isinstance(own, tuple)]
    assert found == [line for line in lines if line != "References"]


def test_given_tokens_do_not_change(trained, tmp_path):
    text = "-DOCSTART- Table 1 : do n't split-this .\nReferences\n\n1 2 3\n"
    lexmill.predict(trained[0], write(tmp_path / "a.txt", text).uri, tmp_path / "a.conll")
    blocks = (tmp_path / "a.conll").read_text().split("\n\n")[:-1]
    assert [own.split()[::2] for own in blocks] == [
        own.split() for own in text[11:].split("\n") if own
    ]
    assert lexmill.load(trained[0], {"tokenised": "yes"})(["a-b, c", " "])[0]["words"] == [
        "a-b,",
        "c",
    ]
    with pytest.raises(UserError, match="fast= is for a standard model"):
        lexmill.load(trained[0], {"fast": "yes"})


def test_two_systems_files_are_scored_and_compared(tmp_path):
    gold = (SAMPLE / "test.conll").read_text()
    files = {
        "good": gold,
        "bad": gold.replace("-MethodName", "-TaskName"),
        "odd": gold.replace("We", "I"),
    }
    good, bad, odd = (write(tmp_path / f"{name}.conll", own).uri for name, own in files.items())
    keys = {"data.test": good, "data.predictions": [good, bad]}
    metrics = lexmill.run("sciner", keys, out=tmp_path / "out").metrics
    assert metrics["test_good_f1"] == 1 > metrics["test_bad_f1"]
    assert metrics["test_good.p_over_test_bad"] < 0.05
    with pytest.raises(UserError, match=r"is 'I', and of good.conll:\d+ 'We'"):
        lexmill.run("sciner", keys | {"data.predictions": odd}, out=tmp_path / "out")


@needs_data
def test_the_courses_sample_has_its_score_and_its_test_file_its_shape(trained, tmp_path):
    course = DATA / "sciner/course"
    keys = {"data.test": course / "bert.conll", "data.predictions": course / "bert-mysys1.conll"}
    metrics = lexmill.run("sciner", keys, out=tmp_path / "out").metrics
    assert (metrics["test_precision"], metrics["test_recall"]) == (34 / 44, 34 / 38)
    assert round(metrics["test_f1"], 3) == 0.829
    empty = gzip.decompress((course / "anlp-sciner-test-empty.conll.gz").read_bytes()).decode()
    for name in ("withdocstart.txt.gz", "empty.conll.gz"):
        facts = lexmill.predict(
            trained[0], course / f"anlp-sciner-test-{name}", tmp_path / "a.conll"
        )
        ours, theirs = (
            [line.split("\t")[0] for line in own.split("\n")]
            for own in ((tmp_path / "a.conll").read_text(), empty)
        )
        assert ours == theirs
        assert (facts, sum(map(bool, ours))) == ({"rows": 922, "problems": {}}, 72_511)
