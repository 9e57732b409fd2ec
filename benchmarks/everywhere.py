"""Each command and recipe, through each interface, on a small input and one ten times as large.

python benchmarks/everywhere.py DATA OUT [NAME...] [INTERFACE...]

The command line and a job are timed whole. Python has done its imports, and a server has loaded
its model. The inputs are made of Multi30k's captions. Times gather in OUT/times.json.
"""

import gzip
import itertools
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import tenfold

import lexmill
from lexmill import recipes
from lexmill.runtime.progress import QUIET_LIBRARIES

BIN = Path(sys.executable).parent
INTERFACES = ("cli", "python", "job", "http")
TINY = {"preset": "tiny"}
WITHOUT_PREDICTIONS = ("argctrl", "probing", "narrative")
SLOW = ("syntax", "cast", "mcq")
"""These get a fifth of the rows."""


@dataclass(frozen=True)
class Case:
    name: str
    size: str
    words: list
    """Of the command."""
    call: Callable
    """The same in Python."""
    out: Path | None = None
    served: tuple = ()
    """What to serve, the route, and the requests."""
    interfaces: tuple = INTERFACES


@cache
def captions(data, language="en"):
    text = gzip.decompress((data / f"corpora/opus/moses/multi30k-train.{language}.gz").read_bytes())
    return text.decode().split("\n")[:29_000]


def written(path, rows):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def drawn(data, count, together=1):
    pick = partial(random.Random(count).sample, captions(data), together)
    return (" ".join(pick()) for _ in range(count))


def as_words(settings):
    listed = {key: own if isinstance(own, list) else [own] for key, own in settings.items()}
    return [f"{key}={','.join(map(str, own))}" for key, own in listed.items()]


def run_case(name, size, recipe, settings, out):
    words = ["run", recipe, *as_words(settings), "--out", out]
    return Case(name, size, words, partial(lexmill.run, recipe, settings, out=out), out)


def applying_case(name, model, rows, folder, interfaces=INTERFACES):
    """`predict`, or `link` if the rows have mentions."""
    verb = "link" if "mentions" in rows[0] else "predict"
    given, out = written(folder / f"inputs/{name}-{len(rows)}.jsonl", rows), folder / "rows.jsonl"
    batches = [{"inputs": rows[at : at + 50]} for at in range(0, len(rows), 50)]
    served = model, f"/v1/{verb}", rows if verb == "link" else batches
    call = partial(getattr(lexmill, verb), model, given, out)
    words = [verb, model, given, "--out", out]
    return Case(name, f"{len(rows):,} rows", words, call, out, served, interfaces)


def rows_for(recipe, data, count):
    texts, german = captions(data)[-count:], captions(data, "de")[-count:]
    match recipe:
        case "word-qe" | "multimodal-qe" | "artifacts":
            return [{"text": a, "pair": b} for a, b in zip(texts, german, strict=True)]
        case "stance":
            return [{"text": own, "pair": "city parks"} for own in texts]
        case "syntax":
            return [{"text": f"quest: {own.lower()}"} for own in texts]
        case "global-ed" | "unseen-kb":
            ends = [len(" ".join(own.split()[:3])) for own in texts]
            return [
                {"text": own, "mentions": [{"start": 0, "end": end}]}
                for own, end in zip(texts, ends, strict=True)
            ]
    return [{"text": own} for own in texts]


def recipe_cases(data, folder):
    for name in recipes.names():
        model = folder / "runs" / name
        yield run_case(f"run {name}", "sample", name, TINY, model)
        larger = TINY | tenfold.settings_of(name, folder / "inputs/tenfold")
        yield run_case(f"tenfold {name}", "tenfold", name, larger, folder / "made")
        if name in WITHOUT_PREDICTIONS:
            continue
        for count in (20, 200) if name in SLOW else (100, 1000):
            label, rows = f"apply {name}", rows_for(name, data, count)
            case = applying_case(label, model, rows, folder, ("cli", "python", "http"))
            yield OWN_FILES.get(name, lambda own, _: own)(case, rows)


def with_file(case, suffix, text, served):
    given = case.words[2].with_suffix(suffix)
    given.write_text(text)
    words = [*case.words[:2], given, *case.words[3:]]
    call = partial(lexmill.predict, words[1], given, case.out)
    batches = [{"inputs": served[at : at + 50]} for at in range(0, len(served), 50)]
    served = (*case.served[:2], batches)
    return Case(case.name, case.size, words, call, case.out, served, case.interfaces)


def as_headers(case, rows):
    headers = [" ".join(row["text"].replace('"', "").split()[1:3]) for row in rows]
    text = "\t".join(headers) + "\n" + "\t".join(map(str, range(len(rows)))) + "\n"
    return with_file(
        case, ".tsv", text, [{"text": h, "pair": " | ".join(headers[:4])} for h in headers]
    )


def as_log(case, rows):
    """Each learner has answered ten questions, and is asked another."""
    questions = [" ".join(row["text"].lower().split()[:4]) for row in rows]
    log, served = [], []
    for number, question in enumerate(questions):
        history = [(questions[number - back], back % 3 > 0) for back in range(1, 11)]
        asked = [*history, (question, None)]
        log += [{"learner": number, "question": q, "correct": right} for q, right in asked]
        served.append({"text": question, "pair": json.dumps(history)})
    return with_file(case, ".log.jsonl", "".join(json.dumps(row) + "\n" for row in log), served)


OWN_FILES = {"cast": as_headers, "adaptive-questions": as_log}


def command_cases(data, folder):
    from lexmill.recipes.argctrl.arguer import Arguer

    yield Case("--help", "", ["--help"], None, interfaces=("cli",))
    for factor in (1, 10):
        inputs, out = folder / f"inputs/{factor}", folder / "made"

        count = 30_000 * factor
        common = {"subreddit": "a", "author": "b", "score": 1, "created_utc": 1.6e9}
        rows = (common | {"id": f"c{n}", "body": t} for n, t in enumerate(drawn(data, count, 2)))
        given = written(inputs / "RC.ndjson", rows)
        words = ["ingest", "reddit", given, "--out", out]
        call = partial(lexmill.ingest_corpus, "reddit", given, out)
        yield Case("ingest", f"{count:,} comments", words, call, out)

        count = 3000 * factor
        given = written(inputs / "pages.jsonl", ({"text": t} for t in drawn(data, count, 12)))
        call = partial(lexmill.curate_corpus, given, out)
        yield Case("curate", f"{count:,} pages", ["curate", given, "--out", out], call, out)

        count, index = 300 * factor, folder / "index"
        rows = ({"id": n, "name": t} for n, t in enumerate(drawn(data, count)))
        given = written(inputs / "kb.jsonl", rows)
        call = partial(lexmill.index, given, index)
        yield Case("index", f"{count:,} entities", ["index", given, "--out", index], call, index)
        yield applying_case("link", index, rows_for("global-ed", data, 100 * factor), folder)

        count, model = 100 * factor, folder / "classifier"
        rows = ({"text": t, "label": " man " in t} for t in drawn(data, count))
        keys = TINY | {"data.train": written(inputs / "labelled.jsonl", rows)}
        yield run_case("train", f"{count:,} rows", "finetune", keys, model)
        yield applying_case("predict", model, rows_for("finetune", data, 300 * factor), folder)
        words, call = ["plan", "finetune", *as_words(keys)], partial(lexmill.plan, "finetune", keys)
        yield Case("plan", f"{count:,} rows", words, call, interfaces=("cli", "python"))

        keys = keys | {"sweep.trials": 3}
        words = ["tune", "finetune", *as_words(keys), "--out", out]
        call = partial(lexmill.tune, "finetune", keys, out=out)
        yield Case("tune", f"{count:,} rows", words, call, out)

        model, codes = folder / "runs/argctrl", ["nuclear energy CON waste"]
        words = ["generate", model, *codes, f"count={factor}"]
        call = partial(
            lambda *own: Arguer.load(*own[:2]).argue(own[2]), str(model), {"count": factor}, codes
        )
        yield Case("generate", f"{factor} arguments", words, call)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def ask(port, route, body=None):
    data, kind = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}{route}", data, kind)
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()


@contextmanager
def running(command, is_ready):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError):
                    if is_ready():
                        break
                time.sleep(0.1)
            yield
        finally:
            process.terminate()


def head():
    def takes_jobs():
        return subprocess.run([BIN / "ray", "job", "list"], capture_output=True).returncode == 0

    return running([sys.executable, "-m", "lexmill.runtime.head", "head"], takes_jobs)


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def command(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def measure(interface, cases):
    """Yields each case's name, size and seconds. Those over HTTP share one server."""
    if interface == "http":
        if cases[0].served:
            port, started = free_port(), time.perf_counter()
            words = [BIN / "lexmill", "serve", cases[0].served[0], "--port", str(port)]
            with running(words, lambda: ask(port, "/health") is not None):
                yield cases[0].name, "start", time.perf_counter() - started
                for case in cases:
                    requests = map(partial(ask, port, case.served[1]), case.served[2])
                    yield case.name, case.size, timed(partial(list, requests))
        return
    for case in cases:
        if case.out:
            shutil.rmtree(case.out, ignore_errors=True)
        submit = [BIN / "ray", "job", "submit", "--"] * (interface == "job")
        whole = partial(command, *submit, BIN / "lexmill", *case.words)
        yield case.name, case.size, timed(case.call if interface == "python" else whole)


def main(data, folder, *chosen):
    os.environ.update(QUIET_LIBRARIES, RAY_AUTH_MODE="token", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    data, folder = Path(data).resolve(), Path(folder).resolve()
    record, names = folder / "times.json", set(chosen) - set(INTERFACES)
    by_name = {}
    for case in itertools.chain(recipe_cases(data, folder), command_cases(data, folder)):
        if not names or names & {case.name, *case.name.split()}:
            by_name.setdefault(case.name, []).append(case)
    times = json.loads(record.read_text()) if record.exists() else {}
    for interface in [own for own in INTERFACES if own in chosen] or INTERFACES:
        with head() if interface == "job" else nullcontext():
            asked = ([c for c in own if interface in c.interfaces] for own in by_name.values())
            for cases in filter(None, asked):
                for name, size, seconds in measure(interface, cases):
                    times.setdefault(name, {}).setdefault(interface, {})[size] = round(seconds, 2)
                    print(interface, name, size, f"{seconds:.2f}", file=sys.stderr, flush=True)
                    record.write_text(json.dumps(times))
    print("| Case | Sizes |", " | ".join(INTERFACES), "|")
    for name, own in times.items():
        cells = (", ".join(f"{s:.1f}" for s in own.get(key, {}).values()) for key in INTERFACES)
        print(f"| {name} | {', '.join(next(iter(own.values())))} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
