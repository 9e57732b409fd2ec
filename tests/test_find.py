import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from sklearn.metrics import confusion_matrix
from support import DATA, ROOT, needs_data, write

import lexmill
from lexmill import UserError
from lexmill.formats.columns import Columns
from lexmill.metrics.fairness import equality_differences
from lexmill.recipes.find import policies
from lexmill.recipes.find.network import WIDTHS, Maskable
from lexmill.recipes.find.rows import groups_of, read_texts, require_own_rows
from lexmill.recipes.find.settings import Shape
from lexmill.runtime import reading, tables
from lexmill.runtime.steps import Plan
from lexmill.tasks.batching import pad
from lexmill.tasks.table import TableConfig, TableModel

SAMPLE = ROOT / "src/lexmill/recipes/find/sample"
ODD = '<img src=x onerror="alert(1)">'
ROWS = st.lists(st.lists(st.integers(0, 19), min_size=1, max_size=9), min_size=1, max_size=4)


def network_of(kind):
    torch.manual_seed(0)
    network = Maskable(TableModel(TableConfig(vocab_size=20, hidden_size=6)), Shape(kind, 2, 3), 2)
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.7)
    return network.double().requires_grad_(False)


def inputs(rows):
    return pad(rows, 0), torch.tensor(list(map(len, rows)))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, bert):
    folder = tmp_path_factory.mktemp("find")
    text = (SAMPLE / "train.csv").read_text().replace(",baker", ',"' + ODD.replace('"', '""') + '"')
    keys = {"preset": "tiny", "model": bert, "data.train": write(folder / "a.csv", text).uri}
    return folder / "out", keys, lexmill.run("find", keys, out=folder / "out").metrics


def facts_of(out, name):
    newest = max(out.glob(f"steps/{name}-*/_manifest.json"), key=lambda own: own.stat().st_mtime)
    return json.loads(newest.read_text())


@pytest.mark.parametrize("kind", ["cnn", "bilstm"])
@given(rows=ROWS)
def test_relevance_is_conserved_and_padding_changes_nothing(kind, rows):
    network = network_of(kind)
    features, relevance = network.features(*inputs(rows)), network.relevance(*inputs(rows))
    for row, whole, parts in zip(rows, features, relevance, strict=True):
        assert torch.allclose(parts[: len(row)].sum(0), whole, atol=1e-3)
        assert not parts[len(row) :].any()
        assert torch.allclose(network.relevance(*inputs([row]))[0], parts[: len(row)], atol=1e-6)


def test_the_filters_are_convolutions_and_only_the_winning_words_are_relevant():
    network, ids = network_of("cnn"), torch.arange(3, 12)[None]
    vectors, own = network.words(ids)[0].transpose(1, 2), network.extractor
    kernels = own.weigh.weight.unflatten(0, (-1, 2)).split(list(WIDTHS))
    sums = [
        torch.conv1d(vectors, k.permute(1, 2, 0), b)[0]
        for k, b in zip(kernels, own.bias, strict=True)
    ]
    best, starts = (torch.cat(part) for part in zip(*(one.max(1) for one in sums), strict=True))
    assert torch.allclose(network.features(ids, torch.tensor([9]))[0], best.relu())
    for feature, scores in enumerate(network.relevance(ids, torch.tensor([9]))[0].T):
        places = range(starts[feature], starts[feature] + WIDTHS[feature // 2])
        assert scores.nonzero()[:, 0].tolist() == list(places)


def test_the_differences_follow_their_definition():
    gold, found, is_male = np.random.default_rng(0).random((3, 200)) < [[0.5], [0.4], [0.3]]

    def rates(mask):
        return confusion_matrix(gold[mask], found[mask], normalize="true")[[0, 1], [1, 0]]

    expected = sum(abs(rates(own) - rates(slice(None))) for own in (is_male, ~is_male))
    assert [
        *equality_differences(gold, found, {"m": is_male, "f": ~is_male}).values()
    ] == pytest.approx(expected)
    assert [*equality_differences(gold, found, {"m": is_male & gold, "f": ~is_male})] == ["fned"]


def test_answers_are_scored_by_the_weights_whatever_their_sign():
    two = {"weights": [-0.4, -0.1], "clouds": {"positive": {"a": 1}}}
    answers = {"p": (1, 2), "q": (0, 1), "r": (None, 2), "s": (1, 1)}
    assert policies.score(two, {"positive": answers}) == pytest.approx((2 - 1 + 0 + 1) / 4)
    assert policies.score(two, {"positive": {"p": (1, 2)}, "negative": {"p": (0, 1)}}) == 3
    three = two | {"weights": [-1, 0, 3]}
    assert policies.score(three, {"positive": {"p": (1, 2), "q": (None, 2)}}) == 0.125
    assert not policies.is_doubted(two, answers)
    assert policies.is_doubted(two, {"p": (1, 2), "q": (None, 2)})
    assert policies.ranks_of([0, 2, -1, 1, 0.5, -2]) == list("BACABC")
    assert policies.share_with({"she bakes": 3, "the shed": 1}, ["She", "he"]) == 0.75


@pytest.mark.parametrize("kind", ["cnn", "bilstm"])
def test_a_feature_stays_off_and_only_the_last_layer_is_tuned(bert, kind, tmp_path):
    keys = {"preset": "tiny", "model": bert, "network.kind": kind, "disable.features": "2,30"}
    jobs = {"baker": "bakes rye bread", "pilot": "flies large planes"}
    rows = "".join(
        f"On day {n} he {does}.,{job}\n" for n in range(40) for job, does in jobs.items()
    )
    keys |= {"data.train": write(tmp_path / "a.csv", f"text,label\n{rows}").uri}
    out = tmp_path / "out"
    metrics = lexmill.run("find", keys | {"train.learning_rate": 0.01}, out=out).metrics
    assert (metrics["features_off"], metrics["dev_accuracy"]) == (2, 1)
    (first,) = out.glob("steps/train-*/model/head.safetensors")
    before, after = load_file(first), load_file(out / "model/head.safetensors")
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"mask", "classifier.weight", "classifier.bias"}
    model = lexmill.load(out)
    found = model(["He bakes rye bread."])
    model.predictor.network.classifier.weight.data[:, [1, 29]] = 99
    assert model(["He bakes rye bread."]) == found
    ((words, scores),) = model.relevance(["He bakes."])
    assert (words, scores.shape) == (["he", "bakes", "."], (3, 30))
    assert len(facts_of(out, "clouds")["features"][0]["clouds"]) == 1 + (kind == "bilstm")


def test_the_word_list_switches_off_the_clouds_that_have_its_words(bert, tmp_path):
    lexmill.run("find", {"preset": "tiny", "model": bert, "runs": 2}, out=tmp_path)
    clouds, decided = (facts_of(tmp_path, name)["features"] for name in ("clouds", "decide"))
    shares = [policies.share_with(own["clouds"]["positive"], ["he", "she"]) for own in clouds]
    assert [bool(own["reasons"]) for own in decided] == [own >= 0.5 for own in shares]
    assert 0 < sum(own >= 0.5 for own in shares) < 30
    assert len(list(tmp_path.glob("review/*.html"))) == 2


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_person_answers_in_a_browser_and_the_run_follows(trained, tmp_path):
    from playwright.sync_api import sync_playwright

    out, keys, metrics = trained
    clouds, problems = facts_of(out, "clouds"), []
    favoured = [clouds["labels"][np.argmax(own["weights"])] for own in clouds["features"]]
    with sync_playwright() as driver:
        nowhere = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        page = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=nowhere
        ).new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.goto(next(out.glob("review/*.html")).as_uri())
        sections = page.locator("section")
        assert (
            next(iter(clouds["features"][0]["clouds"]["positive"])) in sections.first.inner_text()
        )
        sections.nth(0).get_by_label(f"mostly {favoured[0]}").check()
        sections.nth(1).get_by_label("neither").check()
        sections.nth(2).get_by_label(
            f"partly {({*clouds['labels']} - {favoured[2]}).pop()}"
        ).check()
        sections.nth(4).get_by_label("Switch this feature off").check()
        page.reload()
        assert page.locator("output").inner_text().endswith("answered, 1 switched off")
        with page.expect_download() as saved:
            page.get_by_text("Save the answers").click()
        saved.value.save_as(tmp_path / "answers.jsonl")
        assert (problems, page.locator("img").count()) == ([], 0)
    after = lexmill.run(
        "find", keys | {"data.answers": tmp_path / "answers.jsonl"}, out=out
    ).metrics
    decided = facts_of(out, "decide")["features"]
    assert [own["score"] for own in decided[:3]] == [2, 0, -1]
    assert [own["reasons"] for own in decided[:5]] == [
        [],
        ["the answers"],
        ["the answers"],
        [],
        ["ticked"],
    ]
    assert (metrics["features_off"], after["features_off"]) == (0, 3)


def test_ranks_switch_off_thirds_and_answers_fit_one_model_only(trained, tmp_path):
    out, keys, _ = trained
    clouds = facts_of(out, "clouds")
    rows = "".join(f"{clouds['model']};{n};PILOT\n" for n in range(1, 31))
    keys = keys | {"data.answers": write(tmp_path / "a.csv", f"Model;Feature;Label\n{rows}").uri}
    assert (
        lexmill.run("find", keys | {"disable.ranks": "bc"}, out=out).metrics["features_off"] == 20
    )
    with pytest.raises(UserError, match="No answer is about the model"):
        lexmill.run("find", keys | {"seed": 1}, out=tmp_path / "other")


def test_typed_answers_may_have_spaces_and_capitals(tmp_path):
    text = "Model, Person, Feature, Label, Degree, Off\n"
    text += "m, Bo, 1, baker, , \nm,BO ,1, Pilot, Partly,\nm, bo, 2, , , TRUE\n"
    features = [{"clouds": {"positive": {}}}] * 2
    clouds = {"model": "m", "labels": ["baker", "pilot"], "features": features}
    assert policies.read_answers([write(tmp_path / "a.csv", text)], clouds) == {
        (0, "positive"): {"bo": (1, 1)},
        (1, "off"): {"bo": (None, 0)},
    }


def test_a_groups_words_may_have_punctuation():
    lists = {"a": ["African-American"], "b": ["Mr."], "c": ["america"]}
    assert groups_of({"group": None, "text": "Mr. X is african-american"}, lists) == ["a", "b"]


def test_only_a_file_of_all_sides_may_be_named_twice(tmp_path):
    sides = {"text_train": ["a", "b"], "y_train": [0, 1], "age_train": [0, 1]}
    whole = write(tmp_path / "all.json", json.dumps({"class_names": ["x", "y"], **sides}))
    require_own_rows({"train": [whole.uri], "test": [whole.uri]})
    plan = Plan(str(tmp_path / "out"))
    table = plan.add("rows", read_texts, [whole], "train", Columns(), "age")
    plan.run()
    assert [row["group"] for row in tables.read_rows(table)] == ["0", "1"]
    twice = {"data.train": SAMPLE, "data.test": SAMPLE / "test.csv"}
    with pytest.raises(UserError, match=r"in both data\.train and data\.test"):
        lexmill.run("find", twice, out=tmp_path / "run")


def test_groups_are_scored_where_a_set_has_their_column(bert, tmp_path):
    rows = "".join(f"He flies.,{own},{age}\n" for own in ("pilot", "baker") for age in (20, 60))
    keys = {"model": bert, "data.train": SAMPLE / "train.csv", "train.epochs": 1}
    keys["data.group_column"] = "age"
    keys["data.test"] = write(tmp_path / "a.csv", f"text,label,age\n{rows}").uri
    metrics = lexmill.run("find", keys, out=tmp_path / "out").metrics
    assert (metrics["test_fped"], metrics["test_fned"], metrics.get("dev_fped")) == (0, 0, None)


def test_a_pickle_is_refused(bert, tmp_path):
    keys = {"model": bert, "data.train": write(tmp_path / "all.pickle", b"\x80\x04.").uri}
    with pytest.raises(UserError, match="is a pickle"):
        lexmill.run("find", keys, out=tmp_path / "out")


@needs_data
def test_the_papers_file_gives_each_side_with_its_groups(tmp_path):
    plan, files = Plan(str(tmp_path)), reading.find_files([f"{DATA}/find/Biosbias2.json.gz"])
    sides = [
        plan.add(s, read_texts, files, s, Columns(), "Gender") for s in ("train", "dev", "test")
    ]
    plan.run()
    assert list(map(tables.count_rows, sides)) == [3832, 1277, 1278]
    rows = list(tables.read_rows(sides[2]))
    assert np.mean(
        [(r["group"] == "f") == (r["label"].lower() == "nurse") for r in rows]
    ) == pytest.approx(0.883, abs=5e-4)
