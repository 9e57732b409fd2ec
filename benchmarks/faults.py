"""The main job under kills, a full disk, an unwritable folder and a failing object store.

    unshare --mount python benchmarks/faults.py [TRIAL...] [key=value...]

The trials are kills, writes, disk, unwritable and store; by default, all. Each breaks
`lexmill run argctrl`, runs it again, and compares what it leaves with what an unbroken run leaves.
The models are small and have random weights. The mounts need root, and end with the command.
"""

import hashlib
import http.client
import json
import multiprocessing
import os
import random
import re
import signal
import string
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from lexmill import cli
from lexmill.runtime import lease, progress, storage

SETTINGS = {
    "preset": "tiny",
    "topics": "nuclear energy,school uniforms",
    "label.margin": 0,
    "label.precision": "fp32",
    "documents.min_arguments": 2,
    "documents.quota": 40,
    "train.precision": "fp32",
    "train.learning_rate": 0.01,
    "train.epochs": 2,
    "train.checkpoint_steps": 5,
    "generate.precision": "fp32",
    "evaluate.judge": "",
}
IMPORTED_ONCE = [
    "__main__",
    "lexmill.recipes.argctrl.pipeline",
    "transformers.models.bert.modeling_bert",
    "transformers.models.gpt2.modeling_gpt2",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "s3fs",
    "spacy",
]
VARYING = {"seconds", "train_seconds", "resumed_at", "train_tokens_per_second"}
CREATING, CHANGING = ("open", "os.mkdir"), ("os.rename", "os.remove", "shutil.rmtree")
NOBODY = 65534
PROCESSES = multiprocessing.get_context("forkserver")


def make_models(folder):
    import torch
    import transformers

    from lexmill.runtime import reading

    text = ""
    for file in reading.find_files([str(resources.files("lexmill.recipes.argctrl") / "sample")]):
        with reading.open_bytes(file) as stream:
            text += stream.read().decode()
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    pieces = transformers.GPT2Tokenizer().train_new_from_iterator([text], 1500, show_progress=False)
    ends = dict.fromkeys(["bos_token_id", "eos_token_id"], pieces.eos_token_id)
    config = transformers.GPT2Config(vocab_size=1500, n_embd=48, n_layer=2, n_head=2, **ends)
    for part in (pieces, transformers.GPT2LMHeadModel(config)):
        part.save_pretrained(folder / "gpt")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation]
    tokens += dict(Counter(re.findall(r"[a-z]+", text.lower())).most_common(1500))
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.2,
        id2label=dict(enumerate(["contradiction", "entailment", "neutral"])),
    )
    words = transformers.BertTokenizer({token: n for n, token in enumerate(tokens)})
    for part in (words, transformers.BertForSequenceClassification(config)):
        part.save_pretrained(folder / "bert")


def contents(out):
    """Every file of a run, less its timings. Those of the report and of TensorBoard are empty."""

    def steady(pairs):
        return {key: value for key, value in pairs if key not in VARYING}

    found = {}
    with storage.reading_folder(str(out)) as folder:
        for path in folder.rglob("*"):
            name = str(path.relative_to(folder))
            # An object store renames by copying and deleting, and may stop between the two.
            if path.is_dir() or name.startswith(".lock") or "._manifest.json." in name:
                continue
            if path.suffix == ".parquet":
                found[name] = pq.read_table(path).to_pylist()
            elif path.suffix == ".json":
                text = path.read_text().replace(str(out), "")
                found[name] = json.loads(text, object_pairs_hook=steady)
            elif name.endswith("report.html") or "tfevents" in name:
                found[name] = None
            else:
                found[name] = hashlib.sha256(path.read_bytes()).hexdigest()
    return found


def command(words, log, prepare):
    """The real command, in a process that has its imports done."""
    with open(log, "w") as stream:
        for descriptor in (1, 2):
            os.dup2(stream.fileno(), descriptor)
    os.chdir(log.parent)
    multiprocessing.set_start_method("fork", force=True)  # as in a process of its own
    if prepare:
        prepare()
    cli.main(words)


@dataclass
class Bench:
    folder: Path
    words: list[str]
    unbroken: dict = field(default_factory=dict)
    work: float = 0.0
    """The CPU seconds of the unbroken run's own process."""
    counts: Counter = field(default_factory=Counter)

    def attempt(self, out, prepare=None, kill_after=None):
        """Returns the exit status, and the CPU seconds used."""
        words = ["run", "argctrl", *self.words, "--out", str(out)]
        child = PROCESSES.Process(target=command, args=(words, self.folder / "log", prepare))
        child.start()
        used = 0.0
        with suppress(psutil.NoSuchProcess):
            watched = psutil.Process(child.pid)
            while child.is_alive():
                used = sum(watched.cpu_times()[:2])
                if kill_after is not None and used >= kill_after:
                    child.kill()
                child.join(0.02)
        child.join()
        return child.exitcode, used

    def note(self, place, status, expected=2):
        """Of a broken attempt. Unless it was killed, it must end in one line that says why."""
        lines = (self.folder / "log").read_text().splitlines()
        said = [line for line in lines if not re.match(r"\[\d+/|No data|Waiting|  \w|.*%\|", line)]
        is_clear = status == expected and len(said) == (status == 2)
        self.counts.update(broken=1, clear=int(is_clear))
        if not is_clear:
            print(*said[-12:], sep="\n")
        print(f"  {place}: {status} {(lines or [''])[-1]}", flush=True)

    def finish(self, out, prepare=None):
        status, _ = self.attempt(out, prepare)
        self.compare(out, status)

    def compare(self, out, status):
        found = {} if status else contents(out)
        names = found.keys() | self.unbroken.keys()
        differing = sorted(n for n in names if found.get(n, 0) != self.unbroken.get(n, 0))
        self.counts.update(finished=1, same=int(not differing))
        if differing:
            print("  DIFFERENT:", (self.folder / "log").read_text() if status else differing)
        storage.remove(str(out))

    def at_each_write(self, out, events, fault, mend=lambda: None, expected=2):
        """Breaks one run again and again: each time at the first kind of write that is new."""
        seen = self.folder / "seen"
        seen.write_text("")
        while True:
            before = seen.read_text()
            status, _ = self.attempt(out, partial(before_new_write, str(out), seen, events, fault))
            mend()
            if not status or seen.read_text() == before:
                return self.compare(out, status)
            self.note(seen.read_text().splitlines()[-1], status, expected)


def before_new_write(out, seen, events, fault):
    known, is_armed = set(seen.read_text().splitlines()), True

    def hear(event, arguments):
        nonlocal is_armed
        if event not in events or (event == "open" and not arguments[2] & os.O_CREAT):
            return
        if not is_armed or not (path := str(arguments[0])).startswith(out):
            return
        # All steps are alike here, and so are the files in `files`, `model` and the like.
        name = re.sub(r"[\w-]+-[0-9a-f]{16}", "STEP", path.removeprefix(out))
        name = re.sub(r"\.\w{8}\.draft|(?<=part-).*|\d+", "", name)
        name = re.sub(r"(/files|/model|/training_data)/(?!\.?config.json).*", r"\1/*", name)
        if event == "os.mkdir" and "step-" not in name:
            return
        if (kind := f"{event} {name}") not in known:
            is_armed = False
            seen.write_text("\n".join([*known, kind]))
            fault()

    sys.addaudithook(hear)


def kills(bench, count=20):
    """One moment in each twentieth of the work."""
    draw, out = random.Random(0), bench.folder / "killed"
    for number in range(count):
        share = (number + draw.random()) / count
        while (status := bench.attempt(out, kill_after=share * bench.work)[0]) == 0:
            storage.remove(str(out))  # this run was quicker, and ended before its kill
            share *= 0.97
        bench.note(f"{share:.0%}", status, -signal.SIGKILL)
        bench.finish(out)


def writes(bench):
    """Random moments seldom fall between two writes, where a kill can do the most harm."""
    kill = partial(signal.raise_signal, signal.SIGKILL)
    bench.at_each_write(
        bench.folder / "killed", CREATING + CHANGING, kill, expected=-signal.SIGKILL
    )


@contextmanager
def mounted(bench):
    """A small disk, and a function that changes its options."""
    (place := bench.folder / "disk").mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m,mode=755", "tmpfs", place], check=True)
    try:
        yield place, lambda own: subprocess.run(["mount", f"-oremount,{own}", place], check=True)
    finally:
        subprocess.run(["umount", place], check=True)


def fill(place):
    with suppress(OSError):
        (place / "filler").write_bytes(bytes(32 << 20))


def disk(bench):
    is_on_ray = "ray=always" in bench.words
    with mounted(bench) as (place, remount):
        for size in ("100k", "1m") if is_on_ray else ("4k", "30k", "100k", "200k", "1m", "4m"):
            remount(f"size={size}")
            bench.note(size, bench.attempt(place / "out")[0])
        remount("size=32m")
        bench.finish(place / "out")
        if not is_on_ray:  # whose workers' writes this process does not hear of
            mend = partial((place / "filler").unlink, missing_ok=True)
            bench.at_each_write(place / "out", CREATING, partial(fill, place), mend)


def unwritable(bench):
    with mounted(bench) as (place, remount):
        out = place / "out"
        bench.note("another user's", bench.attempt(out, partial(os.setuid, NOBODY))[0])
        for name in ("new", "begun"):
            remount("ro")
            bench.note(f"read-only, {name}", bench.attempt(out)[0])
            remount("rw")
            bench.attempt(out, kill_after=bench.work / 4)
        bench.finish(out)
        # A disk with open files cannot be made read-only, but it can be covered with such a view.
        # filelock forbids `subprocess` while it opens its file.
        cover = partial(os.system, f"mount --bind -o ro {out} {out}")
        uncover = partial(subprocess.run, ["umount", out], capture_output=True)
        bench.at_each_write(out, CREATING, cover, uncover)


class Unreliable(BaseHTTPRequestHandler):
    """Passes requests on to the store, unless `server.fault()` names something else to do."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (fault := self.server.fault()) in ("500", "503"):
            return self.send_error(int(fault))
        if fault == "request lost":
            return None
        store = http.client.HTTPConnection("127.0.0.1", self.server.store)
        store.request(self.command, self.path, body, dict(self.headers))
        reply = store.getresponse()
        content = reply.read()
        if fault != "reply lost":
            self.send_response_only(reply.status)
            for header in reply.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if fault == "reply cut" else content)
        return None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
    protocol_version = "HTTP/1.1"

    def handle(self):
        self.handle_one_request()

    def log_message(self, *_):
        pass


def use_store(port, attempts=""):
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
    if attempts:  # so that an outage ends a command in seconds, and its lease soon lapses
        os.environ["AWS_MAX_ATTEMPTS"], lease.SECONDS = attempts, 3


def store(bench):
    import logging

    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    (moto := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Unreliable)
    proxy.store = moto.get_host_and_port()[1]
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    use_store(proxy.store)
    storage.locate("s3://bucket")[0].mkdir("bucket")
    faults = ["500", "503", "request lost", "reply lost", "reply cut"]
    draw, met, out = random.Random(0), Counter(), "s3://bucket/out"

    def now_and_then():
        met[fault := draw.choice(faults) if draw.random() < 0.05 else "sound"] += 1
        return fault

    proxy.fault = now_and_then
    bench.finish(out, partial(use_store, proxy.server_port))
    print(f"  requests: {dict(met)}", flush=True)
    # Each outage comes later in its attempt, which has to get past the finished steps first.
    for number in range(100):
        fault, after = faults[number % 4], int(met.total() * 0.05 * (number + draw.random()))
        proxy.fault = partial(next, iter([""] * after), fault)
        if not (status := bench.attempt(out, partial(use_store, proxy.server_port, "1"))[0]):
            break
        bench.note(f"{fault} from request {after} on", status)
    bench.compare(out, status)


TRIALS = {trial.__name__: trial for trial in (kills, writes, disk, unwritable, store)}


def main(*words):
    os.environ.update(progress.QUIET_LIBRARIES, AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(AWS_ACCESS_KEY_ID="testing", AWS_SECRET_ACCESS_KEY="testing")
    PROCESSES.set_forkserver_preload(IMPORTED_ONCE)
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (making := PROCESSES.Process(target=make_models, args=[folder])).start()
        making.join()
        for path in folder.glob("*/*"):
            path.chmod(0o644)
        models = {"model": "gpt", "label.nli": "bert", "label.embedder": "bert"}
        chosen = SETTINGS | {key: folder / own for key, own in models.items()}
        chosen |= dict(word.split("=", 1) for word in words if "=" in word)
        trials = TRIALS | {"kills": partial(kills, count=int(chosen.pop("kills", 20)))}
        bench = Bench(folder, [f"{key}={own}" for key, own in chosen.items()])
        status, bench.work = bench.attempt(folder / "unbroken")
        if status:
            sys.exit((folder / "log").read_text())
        bench.unbroken, rows = contents(folder / "unbroken"), {}
        print(f"Unbroken: {len(bench.unbroken)} files, {bench.work:.1f} CPU seconds", flush=True)
        for trial in [word for word in words if "=" not in word] or TRIALS:
            print(trial, flush=True)
            bench.counts = rows[trial] = Counter()
            trials[trial](bench)
    print("\n| Trial | Broken attempts | Ended as they should | Runs | Same as unbroken |")
    print("| --- | --: | --: | --: | --: |")
    for trial, n in rows.items():
        print(f"| {trial} | {n['broken']} | {n['clear']} | {n['finished']} | {n['same']} |")
    sys.exit(any(n["broken"] > n["clear"] or n["finished"] > n["same"] for n in rows.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
