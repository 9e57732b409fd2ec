"""The commands in the README and the pages, as they are typed there."""

import csv
import gc
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import LEXMILL, ROOT

from lexmill import cli, recipes
from lexmill.runtime import settings
from lexmill.tuning.request import read_request

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SAMPLES = ROOT / "src/lexmill/recipes"
HUB_NAMES = ("distilbert/distilbert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    """The words after each `lexmill`."""
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            for typed in re.findall(r"(?:^|&& |\) )lexmill (.*?)(?= &&| \||$)", line):
                yield shlex.split(typed, comments=True)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings}


def test_every_command_parses_and_has_settings_that_exist(monkeypatch):
    monkeypatch.chdir(ROOT)
    found = [words for page in PAGES for words in commands(page)]
    assert len(found) > 80
    for words in found:
        arguments, rest = cli._parser().parse_known_args(words)
        assert all("=" in word for word in rest), words
        if getattr(arguments, "recipe", None):
            given = settings.parse_assignments(arguments.settings + rest)
            own = {k: v for k, v in given.items() if not k.startswith(("k8s.", "cluster."))}
            recipe = recipes.asked_for(arguments.recipe)
            assert read_request(recipe, own) if words[0] == "tune" else list(recipe.runs(own))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_scripts_are_there(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    for script in re.findall(r"\b(?:benchmarks|jobs|examples)/[a-z_/]+\.(?:py|yaml)", text):
        assert (ROOT / script).exists(), script


@pytest.mark.parametrize("name", recipes.names())
def test_each_recipe_has_a_job_a_page_and_a_row_among_the_systems(name):
    assert f'job("{name}")' in (ROOT / f"jobs/{name.replace('-', '_')}.py").read_text()
    assert f"]({name}.md)" in (ROOT / "docs/systems.md").read_text()


def test_help_loads_no_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *LEXMILL[1:], "--help"], capture_output=True, text=True
    )
    assert "COMMAND" in done.stdout
    assert not re.search(r"\| +(numpy|pyarrow|torch|ray|fsspec|yaml)$", done.stderr, re.MULTILINE)


@pytest.fixture
def desk(tmp_path, monkeypatch, steady_bert):
    """A folder with the files that the pages name, and small models under the defaults' names."""
    for name in HUB_NAMES:
        shutil.copytree(steady_bert, tmp_path / name)
    for name, sample in {
        "reviews.csv": "finetune/sample/classify.csv",
        "new.csv": "finetune/sample/classify.csv",
        "train.conll": "finetune/sample/tag.conll",
        "products.csv": "unseen_kb/sample/films.csv",
        "RC_2020-01.zst": "argctrl/sample/RC_sample.zst",
        "crawl/a.warc.gz": "argctrl/sample/sample.warc.gz",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(SAMPLES / sample, tmp_path / name)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    handler, threshold = signal.getsignal(signal.SIGTERM), gc.get_threshold()
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    yield tmp_path
    signal.signal(signal.SIGTERM, handler)
    gc.set_threshold(*threshold)


def follow(name, *starts):
    """Runs the page's first command that starts with each of these."""
    for start in starts:
        words = next(own for own in commands(ROOT / name) if shlex.join(own).startswith(start))
        with pytest.raises(SystemExit, match=r"^0$"):
            cli.main(words)


def rows(name):
    with open(name, newline="") as stream:
        return list(csv.DictReader(stream))


def test_the_readme_from_a_table_to_labels(desk):
    follow("README.md", "run finetune", "predict")
    assert [row["text"] for row in rows("labelled.csv")] == [row["text"] for row in rows("new.csv")]


def test_the_readme_from_dumps_to_tables(desk):
    follow("README.md", "ingest", "curate")
    for table in ("reddit", "web"):
        assert json.loads(Path(f"tables/{table}/_manifest.json").read_text())["rows_read"] > 10


def test_the_pages_on_linking_and_on_tagging_in_python(desk, capsys):
    film = rows("products.csv")[0]
    name = film.get("name") or film["title"]
    Path("notes.jsonl").write_text(json.dumps({"text": f"We saw {name} twice."}))
    follow("docs/linking.md", "index products.csv", "link")
    assert film["id"] in [row["id"] for row in rows("links.csv")]
    for page in ("linking", "finetune"):
        exec(blocks(ROOT / f"docs/{page}.md", "python")[0], {})
    assert "'Lisbon'" in capsys.readouterr().out


def test_the_page_on_a_recipe_of_ones_own(desk):
    follow("docs/own-recipe.md", "run", "predict")
    assert "plain.dev_loss" in json.loads(Path("runs/focal/metrics.json").read_text())
    assert {row["label"] for row in rows("labelled.csv")} <= {"positive", "negative"}
