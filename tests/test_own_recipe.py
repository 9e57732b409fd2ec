"""A recipe in a file outside the package."""

import json
import pickle
import shutil
import sys

import pytest
from support import ROOT

import lexmill
from lexmill import recipes
from lexmill.inference.cards import Card

SAMPLE = ROOT / "src/lexmill/recipes/finetune/sample/classify.csv"


@pytest.fixture
def focal(tmp_path):
    return shutil.copy(ROOT / "examples/focal.py", tmp_path / "focal.py")


@pytest.fixture
def keys(steady_bert):
    return {"data": SAMPLE, "model": steady_bert, "train.epochs": 1, "train.precision": "fp32"}


def steps(out, name):
    return list(out.glob(f"steps/{name}-{'?' * 16}"))


def test_the_page_shows_the_example_whole_and_it_is_under_60_lines():
    text = (ROOT / "examples/focal.py").read_text()
    assert text in (ROOT / "docs/own-recipe.md").read_text()
    assert len(text.splitlines()) < 60


def test_its_loss_is_used_and_an_edit_trains_again_without_reading_again(focal, keys, tmp_path):
    out = tmp_path / "out"
    metrics = lexmill.run(focal, keys | {"variants.plain.gamma": 0}, out=out).metrics
    assert metrics["train_loss"] == pytest.approx(metrics["plain.train_loss"] / 4, rel=0.5)
    assert lexmill.load(out)(["A fine book."])[0]["label"] in ("positive", "negative")

    assert "dev_loss" in lexmill.run(focal, keys, out=out).summary
    assert len(steps(out, "train")) == 2
    focal.write_text(focal.read_text().replace("focal = -(", "focal = -3 * ("))
    assert lexmill.run(focal, keys, out=out).metrics["train_loss"] > 2 * metrics["train_loss"]
    assert (len(steps(out, "train")), len(steps(out, "read"))) == (3, 1)


def test_postponed_annotations_still_check_the_settings(focal):
    focal.write_text("from __future__ import annotations\n" + focal.read_text())
    recipe = recipes.asked_for(str(focal))
    assert recipe.settings({"gamma": "3", "runs": "2"}).gamma == 3.0
    with pytest.raises(lexmill.UserError, match="ray"):
        recipe.settings({"ray": "sometimes"})


def test_it_travels_whole_to_a_worker_that_cannot_import_it(focal):
    from ray import cloudpickle

    sent = recipes.asked_for(str(focal))
    focal.unlink()
    assert "own_recipe" not in sys.modules
    arrived = pickle.loads(cloudpickle.dumps(sent))
    assert arrived.settings({"gamma": "3"}).gamma == 3.0
    assert arrived.plan.__globals__["Focal"].__name__ == sent.plan.__globals__["Focal"].__name__


def test_a_missing_file_and_one_without_a_recipe_are_named(tmp_path):
    with pytest.raises(lexmill.UserError, match=r"no file .*mine\.py"):
        lexmill.run(tmp_path / "mine.py")
    (tmp_path / "mine.py").write_text("recipe = 1")
    with pytest.raises(lexmill.UserError, match="must define RECIPE"):
        lexmill.run(tmp_path / "mine.py")


def test_a_model_cannot_have_a_file_run(bert, tmp_path):
    model, mark = shutil.copytree(bert, tmp_path / "model"), tmp_path / "ran"
    (model / "evil.py").write_text(f"open({str(mark)!r}, 'w')")
    Card("classify", recipe=str(model / "evil.py")).write(str(model))
    with pytest.raises(lexmill.UserError, match="no recipe"):
        lexmill.load(model)
    assert not mark.exists()


def test_the_pods_are_told_its_file(focal, keys, bucket):
    manifests = lexmill.k8s(focal, keys, out=f"{bucket}/run")
    assert f"run {focal} " in json.dumps(manifests)
