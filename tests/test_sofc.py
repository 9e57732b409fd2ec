import csv
import importlib.util
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, needs_data, write

import lexmill
from lexmill import UserError
from lexmill.recipes.sofc.corpus import read_corpus
from lexmill.recipes.sofc.extractor import sentences_of
from lexmill.runtime import reading, tables
from lexmill.runtime.steps import Plan

SAMPLE = ROOT / "src/lexmill/recipes/sofc/sample"


@pytest.fixture(scope="module")
def keys(steady_bert):
    how = {"learning_rate": 0.01, "epochs": 25, "eval_steps": 25, "freeze": ""}
    return {"preset": "tiny", "model": steady_bert, "train": how, "detect": how}


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "copy")


def read(path, tmp_path):
    plan = Plan(str(tmp_path / "out"))
    corpus = plan.add("corpus", read_corpus, reading.find_files([str(path)]), True)
    plan.run()
    return corpus.facts(), list(tables.read_rows(corpus))


def test_a_raw_paper_gives_records_whose_offsets_are_right(keys, tmp_path):
    metrics = lexmill.run("sofc", keys, out=tmp_path / "run").metrics
    for name in (
        "test_sentences",
        "test_entities",
        "test_slots",
        "raw_test_slots",
        "crf_test_slots",
    ):
        assert metrics[f"{name}_f1"] > 0.6, name
    assert metrics["svm_test_sentences_f1"] == metrics["logistic_test_sentences_f1"] == 1
    text = "Ünïcode 😀 title\n\n" + (SAMPLE / "texts/paper4.txt").read_text().replace(" a ", " a\n")
    papers = [
        write(tmp_path / "a.txt", text).uri,
        write(tmp_path / "b.txt", "Costs remain high.").uri,
    ]
    lexmill.predict(tmp_path / "run", papers, tmp_path / "a.jsonl")
    records = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert len(records) >= 4
    assert {record["paper"] for record in records} == {"a.txt"}
    for own in (
        one for record in records for one in (record, *record["entities"], *record["slots"])
    ):
        assert text[own["start"] : own["end"]] == own["text"]
    assert any(slot["label"] == "power_density" for record in records for slot in record["slots"])
    lexmill.predict(tmp_path / "run", papers, tmp_path / "a.csv")
    with open(tmp_path / "a.csv", newline="") as stream:
        assert [json.loads(row["slots"]) for row in csv.DictReader(stream)] == [
            r["slots"] for r in records
        ]


def test_bilstms_on_stacked_vectors_in_folds_of_whole_papers(keys, tmp_path):
    own = {
        "layers": "no",
        "head.lstm": 8,
        "detector_lstm": 8,
        "folds": 3,
        "train.epochs": 2,
        "train.freeze": "",
    }
    own["vectors"] = write(tmp_path / "v.txt", "nickel 1 0\ncell 0 1\n").uri
    metrics = lexmill.run("sofc", keys | own, out=tmp_path / "run").metrics
    assert metrics["test_sentences_f1"] > 0.9
    assert metrics["crf_test_entities_f1_deviation"] >= 0
    papers = {}
    for path in tmp_path.glob("run/steps/fold?-slots-*/_manifest.json"):
        if (step := json.loads(path.read_text())["step"])["function"] == "experiment_sentences":
            papers.setdefault(path.parent.name.split("-")[2], []).append(step["arguments"][0][1])
    assert sorted(papers["dev"]) == [["paper1"], ["paper2"], ["paper3"]]
    assert sorted(map(len, papers["train"])) == [2, 2, 2]
    assert papers["test"] == [["paper4"]] * 3


@pytest.mark.skipif(not importlib.util.find_spec("en_core_web_sm"), reason="no en_core_web_sm")
def test_the_papers_preset_with_parts_of_speech(steady_bert, tmp_path):
    keys = {
        "preset": "paper",
        "model": steady_bert,
        "folds": 1,
        "train.epochs": 1,
        "detect.epochs": 1,
    }
    metrics = lexmill.run("sofc", keys | {"ablation": "bilstm"}, out=tmp_path).metrics
    assert metrics["crf_test_entities_f1"] > 0.8
    assert {"bilstm.test_slots_f1", "bert-bilstm.test_slots_f1"} < metrics.keys()
    with pytest.raises(UserError, match="python -m spacy download xx_none"):
        lexmill.run("sofc", keys | {"baselines.spacy": "xx_none"}, out=tmp_path)


def test_two_annotators_agreement(copy, tmp_path):
    path = copy / "annotations/sentences/paper1.csv"
    path.write_text(path.read_text().replace("\t1\t", "\t0\t", 2))
    path = copy / "annotations/entity_types_and_slots/paper2.csv"
    path.write_text(path.read_text().replace("B-DEVICE", "B-VALUE", 1))
    metrics = lexmill.run(
        "sofc", {"data.corpus": SAMPLE, "data.second": copy}, out=tmp_path / "a"
    ).metrics
    chance = (20 * 18 + 16 * 18) / 36**2
    assert metrics["kappa"] == pytest.approx((34 / 36 - chance) / (1 - chance))
    assert (metrics["sentences_precision"], metrics["sentences_recall"]) == (1, 0.9)
    assert 0.95 < metrics["entities_f1"] < metrics["slots_f1"] == 1


def test_a_corpus_saved_on_windows_reads_the_same(copy, tmp_path):
    for path in copy.rglob("*.*"):
        text = path.read_text().replace("\n", "\r\n").replace("\t", ";")
        path.write_bytes(text.encode("cp1252" if path.suffix == ".txt" else "utf-8-sig"))
    assert read(copy, tmp_path)[1] == read(SAMPLE, tmp_path)[1]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("texts/paper1.txt", "e", "ee", "The text has been changed"),
        (
            "annotations/sentences/paper1.csv",
            "\t0\t",
            "\tx\t",
            "paper1.csv, line 1: expected whole",
        ),
        ("annotations/entity_types_and_slots/paper1.csv", "\tO\tO", "\tO", "two BIO tags"),
        ("annotations/frames/paper1.csv", "SPAN\t1\t", "SPAN\t99\t", "no SPAN 1"),
        ("metadata.csv", "paper2", "other", "paper2 lacks a row"),
    ],
)
def test_a_broken_corpus_is_refused(name, old, new, message, copy, tmp_path):
    (copy / name).write_text((copy / name).read_text().replace(old, new, 1))
    with pytest.raises(UserError, match=message):
        read(copy, tmp_path)


@given(st.text("aB.-/ \n\u00a0(1é", max_size=60))
def test_every_character_but_spaces_is_in_one_sentence(text):
    found = list(sentences_of(text))
    assert "".join(word for own in found for word in own["words"]) == "".join(text.split())
    assert all("".join(own["text"].split()) == "".join(own["words"]) for own in found)


@needs_data
def test_the_real_corpus_has_its_known_counts(tmp_path):
    facts, papers = read(DATA / "sofc/sofc-exp-corpus.tar.xz", tmp_path)
    wanted = {"sentences": 9466, "experiment_sentences": 876, "entities": 4590, "slots": 4263}
    assert wanted.items() < facts["counts"].items()
    assert list(map(len, facts["papers"].values())) == [26, 8, 11]
    paper = papers[0]
    spans = {own["id"]: paper["text"][own["start"] : own["end"]] for own in paper["spans"]}
    slots = {own["slot"]: spans[own["span"]] for own in paper["frames"][0]["slots"]}
    assert slots["support_material"] == "Anode"
    assert paper["links"][0] == {"label": "thickness", "source": 5, "target": 4}
