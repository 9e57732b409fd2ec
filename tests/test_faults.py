"""A disk that takes no more, and a store that fails. `benchmarks/faults.py` has the long trials."""

import itertools
import os
import resource
import runpy
import sys
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import pytest
import s3fs
from support import ROOT, sample_sentences, write

import lexmill
from lexmill import UserError
from lexmill.cli import main
from lexmill.runtime import lease, storage
from lexmill.runtime.faults import StorageFault
from lexmill.runtime.outputs import claimed

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/faults.py"))
REMEDY = ". Once that is mended, the same command resumes the work."


@contextmanager
def files_of_at_most(size):
    """The system refuses the rest of a file as a full disk does, and this needs no mount."""
    before, caches = resource.getrlimit(resource.RLIMIT_FSIZE), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # Python would keep half of such a file
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        sys.dont_write_bytecode = caches


@pytest.fixture
def command(capsys):
    """Returns the status, and the last line on standard error."""

    def run(*words):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, words)))
        return exit.value.code, ["", *capsys.readouterr().err.splitlines()][-1]

    return run


def test_a_run_that_outgrows_its_disk_says_where_and_then_resumes(command, gpt, tmp_path):
    text = write(tmp_path / "rows.txt", "\n".join(sample_sentences()[:40]))
    words = ["run", "finetune", "task=causal_lm", f"model={gpt}", f"data.train={text.uri}"]
    words += ["train.batch_size=4", "train.checkpoint_steps=2", "train.precision=fp32", "--out"]
    whole, out = tmp_path / "whole", tmp_path / "out"
    assert command(*words, whole)[0] == 0
    for size, place in ((1000, ".parquet"), (100_000, "step-000000002")):
        with files_of_at_most(size):
            status, line = command(*words, out)
        assert status == 2
        assert line.startswith(f"error: Cannot use {out}/steps/")
        assert line.endswith(f"{place}: File too large{REMEDY}")
    write(out / ".metrics.json.0123abcd.draft", "of a killed command")
    assert command(*words, out)[0] == 0
    assert not list(out.glob(".*.draft"))
    assert BENCHMARK["contents"](out) == BENCHMARK["contents"](whole)


def test_half_a_model_does_not_load(steady_bert, tmp_path):
    card = write(tmp_path / "card/lexmill.json", "x" * (1 << 20))
    parts, model = {steady_bert: "", os.path.dirname(card.uri): ""}, tmp_path / "a model"
    with files_of_at_most(card.size - 1), pytest.raises(StorageFault, match=r"lexmill\.json"):
        storage.replace_folder(str(model), parts)
    assert (model / "model.safetensors").exists()
    with pytest.raises(UserError, match=r"no folder with a config\.json"):
        lexmill.load(model)


def test_what_safetensors_left_in_a_killed_attempt_is_not_kept(tmp_path):
    write(tmp_path / ".tmpXCzGr5", "half of the weights")
    with storage.writing_folder(str(tmp_path)) as local:
        assert not list(local.iterdir())


def test_an_unwritable_folder_is_named_before_the_work_and_in_it(tmp_path):
    user, out = os.geteuid(), str(tmp_path / "out")
    with claimed(out, "_record.json", {}):
        os.chmod(out, 0o500)
        os.seteuid(user or BENCHMARK["NOBODY"])  # root may write anywhere
        try:
            with pytest.raises(StorageFault, match=f"^Cannot use /.*: Permission denied{REMEDY}"):
                storage.write_text(f"{out}/a", "")
            refusal = pytest.raises(UserError, match=r"Cannot write to .*/b: Permission denied\.$")
            with refusal, claimed(f"{out}/b", "_record.json", {}):
                pass
        finally:
            os.seteuid(user)
            os.chmod(out, 0o700)


def test_a_store_may_fail_now_and_then_and_an_outage_is_named(
    command, bucket, s3_port, wiki, tmp_path, monkeypatch
):
    def ingest(faults, attempts):
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", str(attempts))
        s3fs.S3FileSystem.clear_instance_cache()
        proxy.fault = lambda: next(faults, "")
        return command("ingest", "wikipedia", wiki, "--out", f"{bucket}/out")

    monkeypatch.setattr(lease, "SECONDS", 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), BENCHMARK["Unreliable"]) as proxy:
        proxy.store = s3_port
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        status, line = ingest(itertools.chain([""] * 40, itertools.repeat("503")), 1)
        assert status == 2
        assert line.startswith(f"error: Cannot use {bucket}/out")
        assert line.endswith(f"Service Unavailable){REMEDY}")
        faults = (own for fault in ("500", "reply lost") for own in [*[""] * 30, fault])
        assert ingest(faults, 3)[0] == 0
        assert next(faults, None) is None
        lexmill.ingest_corpus("wikipedia", wiki, tmp_path / "whole")
        assert BENCHMARK["contents"](f"{bucket}/out") == BENCHMARK["contents"](tmp_path / "whole")
        proxy.shutdown()
