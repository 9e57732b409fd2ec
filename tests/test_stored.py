"""What the first release stored still opens, and what a later one stores is refused.

`outputs.tar.xz` holds that release's index, table, model and sweep, and its answers with them.
"""

import json
import shutil
import tarfile

import pytest
from support import ROOT
from trainings import SETTINGS, curve, result

import lexmill
from lexmill import UserError
from lexmill.recipes.argctrl.bundle import Bundle
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.steps import Step, fingerprint
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.classify import Classify, Regress
from lexmill.training.loop import Job, train
from lexmill.training.settings import Training
from lexmill.tuning.records import Records

STORED = ROOT / "tests/stored/format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
SWEEP = "sweep/sweeps/finetune-208fb969"


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    with tarfile.open(tmp_path / "outputs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def resume(stored):
    task = CausalLM(find_model(f"{stored}/base"), 16)
    train(job := Job(task, SETTINGS, 0, f"{stored}/job", [f"{stored}/rows.parquet"]))
    return job


def curate(stored):
    return lexmill.curate_corpus(stored / "table", stored / "new", {"rules": "", "dedup": "exact"})


def run_again(stored):
    (rows := stored / "rows.csv").write_text("text,label\ngood,yes\nbad,no\n")
    lexmill.run("finetune", {"model": f"{stored}/base", "data.train": rows}, out=stored / "sweep")


def link(stored):
    return lexmill.load_linker(stored / "index").candidates(["hack saw"])[0]


def predict(stored):
    return lexmill.load(stored / "sweep")(["the saw is good", "the key is bad"])


def trials(stored):
    records = Records.open(f"{stored}/{SWEEP}")
    return [records.frozen(trial) for trial in records.ranked(records.read())]


def test_steps_keep_their_names():
    model = Model("a/b", "a/b", on_hub=True)
    hashed = fingerprint(Training(), CausalLM(model), Classify(model), Regress(model))
    assert hashed == EXPECTED["fingerprint"]


def test_a_checkpoint_resumes(stored):
    job = resume(stored)
    assert result(job)["resumed_at"] == 4
    assert curve(job) == pytest.approx(EXPECTED["losses"], rel=1e-5)


def test_an_index_and_a_model_answer_as_they_did(stored):
    answers = json.loads((stored / "answers.json").read_text())
    # Some processors compute these in 16 bits.
    assert link(stored) == [pytest.approx(own, abs=0.01) for own in answers["candidates"][0]]
    assert predict(stored) == [pytest.approx(own, abs=0.01) for own in answers["predictions"]]


def test_a_table_and_a_sweep_are_read(stored):
    assert curate(stored)["rows_kept"] == 2
    best, *others = trials(stored)
    assert (best.value, set(best.params)) == (
        pytest.approx(0.5),
        {"train.learning_rate", "train.warmup"},
    )
    assert [own.state.name for own in others] == ["PRUNED", "PRUNED"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 2}', "has format 2, and this Lexmill reads up to 1. Upgrade"),
        ("", "is damaged"),
    ],
    ids=["later", "empty"],
)
@pytest.mark.parametrize(
    ("file", "use"),
    [
        ("_manifest.json", lambda stored: Step("a", "", str(stored)).facts()),
        ("table/_manifest.json", curate),
        ("job/checkpoints/step-000000004/state.json", resume),
        ("sweep/_run.json", run_again),
        ("sweep/model/lexmill.json", predict),
        ("sweep/model/argctrl.json", lambda stored: Bundle.load(f"{stored}/sweep")),
        (
            "sweep/model/linker.json",
            lambda stored: lexmill.load_linker(stored / "sweep", {"index": f"{stored}/index"}),
        ),
        ("index/index.json", link),
        ("index/_index.json", lambda stored: lexmill.change_index(stored / "index")),
        (f"{SWEEP}/sweep.json", trials),
        (f"{SWEEP}/trial-0001.json", trials),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_later_or_damaged_file_is_refused_and_left_alone(stored, file, use, content, message):
    (stored / file).write_text(content)
    with pytest.raises(UserError, match=f"{file} {message}"):
        use(stored)
    assert (stored / file).read_text() == content
