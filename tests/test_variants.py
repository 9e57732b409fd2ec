"""Several seeds and a table of variants, for any recipe."""

import json
import statistics
from dataclasses import dataclass

import pytest

from lexmill import recipes
from lexmill.report.blocks import Curves
from lexmill.running import Recipe, Results, run_recipe
from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import step
from lexmill.runtime.variants import Compared


@dataclass(frozen=True)
class Settings(Compared):
    seed: int = 3
    factor: int = 1
    names: tuple[str, ...] = ()
    ray: str = "never"


@step(version=1)
def constant(here):
    return {"value": 10}


@step(version=1)
def product(here, base, seed, factor):
    storage.write_text(here.path("files/seed"), str(seed))
    return {"value": base.facts()["value"] + seed**2 * factor}


def plan_toy(settings, plan):
    made = plan.add("product", product, plan.add("base", constant), settings.seed, settings.factor)

    def collect():
        value = made.facts()["value"]
        curves = Curves("Course", "x", "y", {"line": [(1, value)]})
        folders = {name: {made.path("files"): ""} for name in ("model", *settings.names)}
        return Results({"value": value, "none": float("nan")}, [curves], folders)

    return collect


ABLATIONS = {"factors": {"double": {"factor": 2}}}
TOY = Recipe("toy", "A toy", {"small": Settings()}, plan_toy, ablations=ABLATIONS)


def test_means_deviations_curves_and_shared_steps(tmp_path):
    changes = {"runs": 3, "ablation": "Factors", "variants": {"b": {"factor": 5}}}
    results = run_recipe(TOY, changes, str(tmp_path))
    expected = {}
    for start, factor in (("", 1), ("double.", 2), ("b.", 5)):
        values = [10 + seed**2 * factor for seed in (3, 4, 5)]
        expected[f"{start}value"] = statistics.mean(values)
        expected[f"{start}value_deviation"] = statistics.stdev(values)
    assert json.loads((tmp_path / "metrics.json").read_text()) == pytest.approx(expected)
    table, curves = results.blocks
    assert table.rows == [["value", "26.667 ± 8.021", "43.333 ± 16.042", "93.333 ± 40.104"]]
    assert curves.lines["double: line"] == [(1, pytest.approx(expected["double.value"]))]
    assert len(list(tmp_path.glob("steps/base-*"))) == 1
    assert (tmp_path / "model/seed").read_text() == "3"


def test_a_variant_run_by_itself_is_cached_and_replaces_the_folders(tmp_path):
    run_recipe(TOY, {"variants.b.seed": 7, "names": "extra"}, str(tmp_path))
    before = sorted(tmp_path.glob("steps/*"))
    assert run_recipe(TOY, {"seed": 7}, str(tmp_path)).metrics == {"value": 59}
    assert sorted(tmp_path.glob("steps/*")) == before
    assert (tmp_path / "model/seed").read_text() == "7"
    assert not (tmp_path / "extra").exists()


def test_a_variant_takes_a_list():
    _, (_, own) = TOY.runs({"variants": {"b": {"names": ["x", "y"]}}})
    assert own.names == ("x", "y")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ablation": "factor"}, "Did you mean 'factors'"),
        ({"variants.factor": 2}, "Expected variants.NAME.KEY=VALUE"),
        ({"variants.b.facter": 2}, "Did you mean 'factor'"),
        ({"variants.b.ray": "always"}, "all variants share"),
        ({"variants": "b"}, "Name each"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        run_recipe(TOY, changes, str(tmp_path))
    assert not list(tmp_path.iterdir())


def test_every_ablation_of_every_recipe_names_real_settings():
    found = [(r, name) for r in map(recipes.named, recipes.names()) for name in r.ablations]
    assert len(found) >= 12
    for recipe, name in found:
        assert len(dict(recipe.runs({"ablation": name}))) > 1
