import csv
import json
import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from support import DATA, ROOT, needs_data, table_of, write

import lexmill
from lexmill import UserError
from lexmill.formats.columns import Columns
from lexmill.formats.nli import read_pairs
from lexmill.recipes.artifacts import aflite, clues
from lexmill.recipes.artifacts.ontology import Ontology, merged
from lexmill.recipes.artifacts.settings import Filtering, Heuristics, Pmi
from lexmill.runtime import reading, tables
from lexmill.runtime.steps import Plan
from lexmill.tasks.plain import plain_words

SAMPLE = ROOT / "src/lexmill/recipes/artifacts/sample"
CONCEPTS = [
    ("Endocrine System Diseases", ["C19"], []),
    ("Diabetes Mellitus", ["C18.452", "C19.246"], ["Diabetes"]),
    ("Near Miss", ["C19.24"], []),
    ("Heart Failure", ["C14.280"], ["Failure, Cardiac", "WHO"]),
    ("Smoking", ["F01.145"], []),
    ("Patients", ["M01.643"], []),
    ("Hospitals", ["N02.278"], []),
]


def as_ascii():
    return "".join(
        f"*NEWRECORD\nMH = {name}\n"
        + "".join(f"ENTRY = {e}|T047|NON\n" for e in entries)
        + "".join(f"MN = {t}\n" for t in trees)
        for name, trees, entries in CONCEPTS
    )


def as_xml():
    def tagged(name, values, inner="{}"):
        return "".join(f"<{name}>{inner.format(own)}</{name}>" for own in values)

    records = [
        tagged("DescriptorName", [name], "<String>{}</String>")
        + tagged("TreeNumberList", [tagged("TreeNumber", trees)])
        + tagged("ConceptList", [tagged("Term", entries, "<String>{}</String>")])
        for name, trees, entries in CONCEPTS
    ]
    return tagged("DescriptorRecordSet", [tagged("DescriptorRecord", records)])


def as_table():
    rows = (f"{name}\t{', '.join(trees)}\t{'|'.join(own)}\n" for name, trees, own in CONCEPTS)
    return "Name\tTree numbers\tSynonyms\n" + "".join(rows)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, bert):
    out = tmp_path_factory.mktemp("artifacts")
    return out, lexmill.run("artifacts", {"preset": "tiny", "model": bert}, out=out)


def pairs(tmp_path, *files):
    plan = Plan(str(tmp_path / "out"))
    table = plan.add("pairs", read_pairs, files, Columns())
    plan.run()
    return table


@pytest.mark.parametrize("make", [as_ascii, as_xml, as_table])
def test_each_format_links_the_longest_names(tmp_path, make):
    ontology = Ontology([write(tmp_path / "mesh.txt", make())])
    words = plain_words("The patient who has cardiac failure and diabetes-mellitus has patience.")
    spans = ontology.link(words)
    assert [name for *_, name in spans] == ["Patients", "Heart Failure", "Diabetes Mellitus"]
    assert merged(words, spans)[4:7] == ["cardiac_failure", "and", "diabetes_mellitus"]
    assert ontology.trees["Diabetes Mellitus"] == {("C18", "452"), ("C19", "246")}


def test_a_blank_ontology_is_refused(tmp_path):
    with pytest.raises(UserError, match="no concept with a tree number"):
        Ontology([write(tmp_path / "mesh.txt", "\n \n")])


def test_the_tree_file_gathers_a_concepts_numbers(tmp_path):
    ontology = Ontology([write(tmp_path / "mtrees.bin", "Gout;C05.550\nGout;C18.452\n")])
    assert ontology.trees == {"Gout": {("C05", "550"), ("C18", "452")}}


@pytest.mark.parametrize(
    ("premise", "hypothesis", "expected"),
    [
        ("He has diabetes.", "He has an endocrine system disease.", ["hypernym"]),
        ("He has an endocrine system disease.", "He has diabetes.", []),
        ("He has diabetes.", "He has diabetes.", []),
        ("He has diabetes.", "A near miss.", []),
        ("He has heart failure.", "He likes smoking.", ["probable cause"]),
        ("He is in hospital.", "He likes smoking.", []),
        ("He has diabetes.", "He does not have diabetes.", ["everything is fine"]),
        ("The patient has diabetes.", "The patient is healthy.", []),
        ("He has diabetes.", "Diabetes is known and abnormal.", []),
    ],
)
def test_the_heuristics(tmp_path, premise, hypothesis, expected):
    linker = clues.Linker([write(tmp_path / "mesh.bin", as_ascii())], Heuristics(), True)
    assert next(linker([{"text": premise, "pair": hypothesis}]))["heuristics"] == expected


def test_pmi_follows_its_formula(tmp_path):
    rows = [
        {"hypothesis": ["no"] * 6 + ["the"] * 2, "label": "a"},
        {"hypothesis": ["the"] * 5 + ["rare"] * 4, "label": "b"},
    ]
    plan = Plan(str(tmp_path))
    ranked = plan.add("pmi", clues.rank_tokens, table_of(plan, "rows", rows), Pmi())
    plan.run()
    top = ranked.facts()["top"]
    assert [[own["token"] for own in top[label]] for label in "ab"] == [["no", "the"], ["the"]]
    assert top["a"][0]["pmi"] == pytest.approx(math.log2((56 / 213) / (106 / 213 * 108 / 213)))


def test_the_ensemble_predicts_as_scikit_learn():
    random = np.random.default_rng(0)
    features = random.normal(size=(1500, 20)).astype(np.float32) / 4
    labels = (features[:, :3] + random.normal(size=(1500, 3)) / 4).argmax(1) * 2
    trains = random.random((6, 1500)) < 0.4
    fits = [LogisticRegression(tol=1e-8).fit(features[own], labels[own]) for own in trains]
    same = aflite.predictions(features, labels, trains) == [own.predict(features) for own in fits]
    assert same.mean() > 0.997


def test_aflite_takes_out_the_rows_with_a_clue():
    random = np.random.default_rng(0)
    labels, has_clue = random.integers(3, size=600), np.arange(600) < 200
    features = random.normal(size=(600, 8)).astype(np.float32) / 4
    features[has_clue, labels[has_clue]] += 2
    easy, rounds = aflite.aflite(features, labels, Filtering(models=16, cut=40), 0)
    assert easy[has_clue].mean() > 0.6 > easy[~has_clue].mean()
    assert rounds[0][1] > 0.5 > 0.4 > rounds[-1][1]


@given(st.integers(1, 30), st.integers(1, 3), st.integers(0, 5), st.integers(0, 40))
def test_aflite_stops_on_any_small_set(count, classes, cut, size):
    random = np.random.default_rng(count)
    features = random.normal(size=(count, 3)).astype(np.float32)
    how = Filtering(models=2, cut=cut, train_size=size)
    easy, rounds = aflite.aflite(features, random.integers(classes, size=count), how, 0)
    assert easy.sum() <= len(rounds) * max(cut, 1)
    assert all(left > size for left, _ in rounds)


def test_a_run_finds_the_samples_clues_and_shows_no_text(trained):
    out, results = trained
    metrics = results.metrics
    assert metrics["test_hypothesis_accuracy"] > 0.6 > metrics["test_majority_accuracy"]
    counts = [metrics[f"hypernym_{own}"] for own in ("entailment", "neutral", "contradiction")]
    assert counts[0] > 15 > sum(counts[1:])
    assert metrics["hypernym_p_uniform"] == pytest.approx(scipy.stats.chisquare(counts).pvalue)
    parts = list(csv.DictReader((out / "tables/partitions.csv").read_text().splitlines()))
    assert len({(row["split"], row["id"]) for row in parts}) == len(parts) == 120
    assert {row["hypothesis"] for row in parts} == {"easy", "difficult"}
    shared = [out / "report.html", out / "metrics.json", *out.glob("tables/*")]
    shown = (results.summary + "".join(own.read_text() for own in shared)).lower()
    assert "the patient" not in shown
    assert "_disease" in shown
    assert lexmill.load(out)(["There is no gout."])[0]["label"] == "contradiction"


def test_predicting_reads_the_hypothesis_of_a_pair(trained, tmp_path):
    premise, hypothesis = "He has a kidney disease.", "There is no gout."
    model = lexmill.load(trained[0])
    assert model([{"text": premise, "pair": hypothesis}]) == model([hypothesis]) != model([premise])
    file = write(tmp_path / "a.csv", f"text,pair\n{premise},{hypothesis}\n")
    lexmill.predict(trained[0], [file.uri], tmp_path / "found.jsonl")
    found = json.loads((tmp_path / "found.jsonl").read_text())
    assert (found["text"], found["label"]) == (hypothesis, "contradiction")


def test_holding_out_every_pair_is_refused(bert, tmp_path):
    with pytest.raises(UserError, match="No pair is left to train on"):
        lexmill.run("artifacts", {"model": bert, "data.held_out": 1}, out=tmp_path)


def test_examples_are_shown_when_asked_for_and_vectors_may_be_a_file(tmp_path):
    vectors = write(tmp_path / "v.txt", "No 1 0\ndisease 0 1\nsmoker 1 1\nother 2 2\n")
    keys = {"preset": "tiny", "data.vectors": vectors.uri, "examples": 2, "train.epochs": 1}
    text = (SAMPLE / "train.tsv").read_text().replace("sentence1\tsentence2", "text\tclaim")
    keys |= {"data.train": write(tmp_path / "a.tsv", text).uri, "data.pair_column": "claim"}
    lexmill.run("artifacts", keys, out=tmp_path / "out")
    lexmill.predict(tmp_path / "out", [keys["data.train"]], tmp_path / "found.csv")
    assert "treated for" not in (tmp_path / "found.csv").read_text()
    assert "The patient has a" in (tmp_path / "out/report.html").read_text()


def test_layouts_keep_their_ids_and_no_message_has_text(tmp_path):
    snli = [
        {"pairID": "007", "sentence1": "A", "sentence2": "B", "gold_label": g}
        for g in ("neutral", "-")
    ]
    sick = "pair_ID\tsentence_A\tsentence_B\tscore\tentailment_judgment\n4\tC\tD\t3.6\tNEUTRAL\n"
    table = pairs(
        tmp_path,
        write(tmp_path / "a.jsonl", "\n".join(map(json.dumps, snli))),
        write(tmp_path / "b.txt", sick),
    )
    rows = [[*row.values()] for row in tables.read_rows(table, ["id", "text", "pair", "label"])]
    assert rows == [["007", "A", "B", "neutral"], ["4", "C", "D", "NEUTRAL"]]
    assert table.facts()["rejected"] == {"its annotators did not agree": 1}
    with pytest.raises(UserError, match="no header") as caught:
        pairs(tmp_path, write(tmp_path / "c.tsv", "Secret illness\tOf someone\tneutral\n"))
    assert "Secret" not in str(caught.value)


@needs_data
def test_the_real_sets_are_read_whole(tmp_path):
    for name, count in (("snli/train.tsv.gz", 1666), ("sick/SICK_train.txt.gz", 4500)):
        assert (
            tables.count_rows(pairs(tmp_path, reading.one_file(f"{DATA}/artifacts/{name}")))
            == count
        )
