import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write

from lexmill.recipes.argctrl import RECIPE
from lexmill.runtime import cluster
from lexmill.runtime.errors import UserError
from lexmill.runtime.settings import as_config, as_typed, parse_assignments, read_config


def test_values_take_their_fields_types():
    words = ["train.epochs=3", "train.learning_rate=1e-4", "topics=a b, 007", "model=007"]
    words += ["train.zero=2", "evaluate.no_aspects=Yes", "synonyms.a b=x,y", "RAY=Never"]
    chosen = RECIPE.settings(parse_assignments(words))
    assert (chosen.train.epochs, chosen.train.learning_rate, chosen.train.zero) == (3, 1e-4, 2)
    assert (chosen.topics, chosen.model, chosen.ray) == (("a b", "007"), "007", "never")
    assert chosen.evaluate.no_aspects is True
    assert chosen.synonyms == {"a b": ("x", "y")}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("train.epoch=3", "Did you mean 'train.epochs'"),
        ("workers=2", "train.workers"),
        ("train=2", "Unknown setting 'train'"),
        ("seed.x=2", "Unknown setting 'seed.x'"),
        ("train.epochs=many", "train.epochs=many is not allowed"),
        ("train.max_steps=10.000", "needs a whole number"),
        ("train.learning_rate=0,001", "such as 0.5"),
        ("train.epochs=0", ">= 1"),
        ("train.learning_rate=nan", "not allowed"),
        ("train.zero=4", "Choose from: 0, 1, 2, 3"),
        ("preset=smal", "Did you mean 'small'"),
        ("epochs", "Expected key=value"),
    ],
)
def test_a_mistake_names_its_remedy(word, message):
    with pytest.raises(UserError, match=message):
        RECIPE.settings(parse_assignments([word]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_file_equals_the_command_line(tmp_path, encoding):
    text = "preset: tiny\r\ntopics: [no, café culture]\r\ntrain:\r\n\tepochs: 4\r\n"
    file = write(tmp_path / "c.yaml", text.encode(encoding))
    typed = {"preset": "tiny", "topics": "no,café culture", "train.epochs": "4"}
    assert RECIPE.settings(read_config(file.uri)) == RECIPE.settings(typed)


@pytest.mark.parametrize("preset", RECIPE.presets)
def test_printed_settings_read_back(preset):
    chosen = RECIPE.presets[preset]
    assert RECIPE.settings(as_typed(chosen)) == chosen


def test_printed_settings_hold_no_credentials():
    chosen = RECIPE.settings({"data.train": "https://me:secret@host/a.warc?signature=secret"})
    assert as_typed(chosen)["data.train"] == "https://host/a.warc"


@given(st.sampled_from(sorted(as_typed(RECIPE.presets["paper"]))), st.text(max_size=8))
def test_any_value_is_taken_or_refused_clearly(key, value):
    try:
        RECIPE.settings({key: value})
    except UserError as error:
        message = str(error)
    else:
        message = key
    assert key in message


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("model: 1e5\ntopics: [NA, null, 007]", {"model": "1e5", "topics": "NA,null,007"}),
        ("train:\n\u00a0 epochs:\u00a0007", {"train.epochs": 7}),
        ("train.learning_rate: .5\nseed: ' 3'", {"train.learning_rate": 0.5, "seed": 3}),
        ("train:\n  # epochs: 2\nsynonyms:\n", {}),
        (json.dumps({"topics": ["🚲 lanes"]}), {"topics": "🚲 lanes"}),
    ],
)
def test_a_config_file_as_people_type_it(tmp_path, text, typed):
    file = write(tmp_path / "c.yaml", text)
    assert RECIPE.settings(read_config(file.uri)) == RECIPE.settings(typed)


def test_invalid_yaml_is_refused_with_its_line(tmp_path):
    with pytest.raises(UserError, match=r"c\.yaml, line 2: .*single quotes"):
        read_config(write(tmp_path / "c.yaml", "seed: 1\ndata.train: *.csv").uri)


def test_a_block_that_comes_twice_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("train:\n  epochs: 1\ntrain:\n  lora: 2\n")
    with pytest.raises(UserError, match="`train:` comes twice"):
        read_config(str(tmp_path / "a.yaml"))


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("https://a:b@c/d?token,s3://e/f", "https://c/d,s3://e/f"),
        ("s3://a/b?versionId=1", "s3://a/b"),
        ("s3://a/part-?.jsonl", "s3://a/part-?.jsonl"),
        ("abfs://container@account/a", "abfs://container@account/a"),
    ],
)
def test_a_stored_setting_loses_its_credentials_and_nothing_else(given, kept):
    assert as_config({"data": {"train": given}}) == {"data.train": kept}


@pytest.mark.parametrize(
    ("job", "threads"),
    [("", "1"), ('{"runtime_env": {}}', None), ('{"env_vars": {"OMP_NUM_THREADS": "1"}}', "1")],
)
def test_a_job_gets_all_cores_unless_its_user_asked_for_one(monkeypatch, job, threads):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", job)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    cluster.use_all_cores()
    assert os.environ.get("OMP_NUM_THREADS") == threads


def test_the_commands_quick_end_keeps_its_status_its_output_and_the_exit_handlers():
    program = """
import atexit, sys
from lexmill import cli

def fail(_):
    atexit.register(print, "handled")
    print("begun", end=" ")
    raise cli.UserError("refused")

cli._run, sys.argv = fail, ["lexmill", "run"]
cli.console()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (2, "begun handled\n", "error: refused\n")
