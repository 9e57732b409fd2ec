"""The commands in the README and the pages, and their links. `test_pages.py` runs them."""

import re
import shlex
import subprocess
import sys

import pytest
from support import LEXMILL, ROOT

from lexmill import cli, recipes
from lexmill.runtime import settings
from lexmill.tuning.request import read_request

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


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
