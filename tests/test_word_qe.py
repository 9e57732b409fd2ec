import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, needs_data, write

import lexmill
from lexmill import UserError
from lexmill.formats import wmt
from lexmill.recipes.word_qe import scoring
from lexmill.recipes.word_qe.task import GAP, GapTag
from lexmill.runtime import reading
from lexmill.runtime.models import find_model
from lexmill.runtime.steps import Plan

SAMPLE = ROOT / "src/lexmill/recipes/word_qe/sample"
FILES = {"src": "a é\n", "mt": "x\u00a0y\n", "source_tags": "OK BAD\n", "tags": "BAD OK OK\n"}


@pytest.fixture(scope="module")
def trained(steady_bert, tmp_path_factory):
    """Tested on a copy of its training rows, which so small a model can only learn by heart."""
    out, copy = tmp_path_factory.mktemp("word-qe"), tmp_path_factory.mktemp("copy")
    shutil.copytree(SAMPLE, copy, dirs_exist_ok=True)
    keys = {
        "preset": "tiny",
        "model": steady_bert,
        "train.learning_rate": 0.005,
        "train.epochs": 40,
    }
    keys |= {"train.batch_size": 16, "train.freeze": "", "train.eval_steps": 100}
    sides = {"train": SAMPLE, "dev": copy, "test": copy}
    keys |= {f"data.{side}": own / "en-de/train.*" for side, own in sides.items()}
    return out, lexmill.run("word-qe", keys, out=out).metrics


def read(tmp_path, files, labelled=True):
    found = [write(tmp_path / f"a.{part}", content) for part, content in files.items()]
    ((stem, parts),) = wmt.group_files(found).items()
    return list(wmt.read_wmt(wmt.require_parts(stem, parts, labelled=labelled)))


def test_it_learns_and_predict_writes_the_files_that_were_scored(trained, tmp_path):
    out, metrics = trained
    assert min(metrics[f"test_en_de_{part}_f1_multi"] for part in scoring.PARTS) > 0.6
    assert metrics["test_en_de_source_mcc"] > 0.6
    for part in wmt.TAG_FILES:
        lexmill.predict(out, SAMPLE / "en-de/train.*", tmp_path / f"test.{part}")
        assert (tmp_path / f"test.{part}").read_text() == (
            out / f"predictions/en-de.{part}"
        ).read_text()
    texts = [SAMPLE / "en-de/train.src", SAMPLE / "en-de/train.mt"]
    files = reading.find_files(map(str, [*texts, tmp_path / "test.*tags"]))
    parts = dict(zip(["src", "mt", "gap_tags", "source_tags", "tags"], files, strict=False))
    assert len(list(wmt.read_wmt(parts))) == 48


def test_any_pair_gets_a_tag_for_each_word_and_gap(trained, tmp_path):
    long = f"{'the baker ' * 300};{'der Bäcker ' * 200}"
    table = f"Source;Translation\n{long}\n{GAP} \u200b;{GAP}\nhello;\n;x\n"
    facts = lexmill.predict(trained[0], write(tmp_path / "a.csv", table).uri, tmp_path / "a.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    sizes = [[len(row[f"{kind}_tags"] or ()) for kind in wmt.KINDS] for row in rows]
    assert sizes == [[600, 400, 401], [2, 1, 2], [1, 0, 1], [0, 0, 0]]
    assert facts["problems"] == {"no text": 1}
    assert 0.5 not in rows[0]["word_scores"] + rows[0]["source_scores"] + rows[0]["gap_scores"]


@given(*[st.lists(st.sampled_from(["a", "nuclear", "zq" * 20, GAP, "\u200b"]), max_size=40)] * 2)
def test_windows_fit_and_a_gap_is_one_token(steady_bert, source, mt):
    task = GapTag(find_model(steady_bert), 32)
    examples = list(task.encode([{"text": " ".join(source), "pair": " ".join(mt)}]))
    assert max(len(own["input_ids"]) for own in examples) <= 32
    tokens = {
        at: token
        for own in examples
        for at, token in zip(own["starts"], own["input_ids"], strict=True)
    }
    assert tokens.keys() - {-1} == set(range(len(source) + 2 * len(mt) + 1))
    gaps = {
        at for at, token in tokens.items() if token == task.tokenizer.convert_tokens_to_ids(GAP)
    }
    assert gaps == set(range(len(source), len(source) + 2 * len(mt) + 1, 2))


def test_the_papers_preset_with_every_kind_of_transfer(steady_bert, tmp_path):
    keys = {"preset": "paper", "model": steady_bert, "train.max_steps": 1, "head.lstm": 4}
    keys["transfer"] = {
        "single": 1,
        "all_but_one": 1,
        "groups.News": "en-de,EN-ES",
        "few_shot": "en-es",
        "sizes": "4,8",
    }
    metrics = lexmill.run("word-qe", keys, out=tmp_path).metrics
    for model in ("only_en_de", "without_en_es", "group_news", "others_4_en_es", "scratch_8_en_es"):
        assert f"{model}_test_en_es_word_f1_multi" in metrics
    results = {
        path.parent.name[:-17]: json.loads(path.read_text())
        for path in tmp_path.glob("steps/*/result.json")
    }
    assert (
        results["only-en-de"]["examples"] + results["only-en-es"]["examples"]
        == results["train"]["examples"]
    )
    assert 4 < results["en-es-8-others"]["examples"] <= 8
    assert "Few-shot: en-es" in (tmp_path / "report.html").read_text()
    with pytest.raises(UserError, match=r"has en-fr, which data\.train lacks"):
        lexmill.run("word-qe", keys | {"transfer.groups.x": "en-fr"}, out=tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"source_tags": None, "SRC_TAGS": "ok\tbad\r\n\r\n", "src": "a  é ".encode("cp1252")},
        {"tags": None, "word_tags": "0", "gap_tags": "\ufeff1 0\n", "hter": "0.5"},
    ],
)
def test_each_years_files_give_the_same_row(changes, tmp_path):
    (row,) = read(tmp_path, {part: own for part, own in (FILES | changes).items() if own})
    assert (row["text"], row["pair"], row["source_tags"]) == ("a é", "x\u00a0y", ["OK", "BAD"])
    assert (row["word_tags"], row["gap_tags"]) == (["OK"], ["BAD", "OK"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tags": "OK\n"}, r"a.tags, line 1: 1 words need 3 tags, and it has 1"),
        ({"source_tags": "OK GOOD\n"}, "'GOOD' is neither OK nor BAD"),
        ({"src": "a b\nc\n"}, r"a.mt ends at line 1"),
        ({"mt": None}, r"lacks \.mt"),
    ],
)
def test_files_that_do_not_match_are_refused(changes, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, {part: own for part, own in (FILES | changes).items() if own})


def test_a_no_break_space_parts_words_if_the_tags_count_them_so(tmp_path):
    (row,) = read(tmp_path, FILES | {"tags": "OK\u00a0BAD OK OK OK\n"})
    assert (row["pair"], row["word_tags"]) == ("x y", ["BAD", "OK"])


def test_a_folder_cannot_bring_the_test_set_into_training(tmp_path):
    keys = {"data.train": SAMPLE / "en-de", "data.test": SAMPLE / "en-de/test.*"}
    with pytest.raises(UserError, match=r"test\.mt is in both data\.train and data\.test"):
        lexmill.run("word-qe", keys, out=tmp_path)


def test_an_empty_line_keeps_its_place_in_texts_to_predict(tmp_path):
    rows = read(tmp_path, {"src": "a\n\nb\n\n", "mt": "x\n\ny"}, labelled=False)
    assert [row["pair"] for row in rows] == ["x", "", "y"]


@needs_data
def test_the_look_up_baseline_has_its_known_scores(tmp_path):
    plan = Plan(str(tmp_path))
    train, test = (
        plan.add(name, wmt.read_sets, [wmt.require_parts(*own, labelled=True)])
        for name in ("train", "test20")
        for own in wmt.group_files(reading.find_files([f"{DATA}/word-qe/en-de/{name}.*"])).items()
    )
    scored = plan.add("scores", scoring.look_up, train, test)
    plan.run()
    scores = scored.facts()["scores"]
    assert (round(scores["word_f1_multi"], 3), round(scores["word_mcc"], 3)) == (0.213, 0.152)
