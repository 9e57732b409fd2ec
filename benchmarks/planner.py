"""What `lexmill plan` foretells, beside what the same runs then take.

    python benchmarks/planner.py DATA [NAME...]

Time is the whole command's. Memory is the peak resident size of the process that trains, or of the
largest of Ray Train's workers. The planner's constants were set on the runs named `fitted-`, and
the others were first run afterwards.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

TEXTS = "find/yelp_labelled.txt.gz data.text_column=1"
YELP = f"{TEXTS} data.label_column=2"
AMAZON = YELP.replace("yelp", "amazon_cells")
NEWS, SICK = "ppa/ntrex/newstest2019-src.eng.txt.gz", "artifacts/sick/SICK_train.txt.gz"
MINI_LM, DISTIL_GPT = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
FITTED = {
    "fitted-classify": f"finetune data.train={{}}/{YELP} model={MINI_LM} train.epochs=2",
    "fitted-lm": f"finetune task=causal_lm data.train={{}}/{TEXTS} model={DISTIL_GPT} "
    "train.epochs=1 train.batch_size=64 train.max_steps=6",
    **{
        f"fitted-zero{zero}": f"finetune data.train={{}}/{YELP} train.max_steps=12 "
        f"train.workers=2 train.zero={zero}"
        for zero in (0, 1, 3)
    },
}
RUNS = {
    "regress": f"finetune task=regress data.train={{}}/{SICK} data.label_column=relatedness_score "
    "train.max_steps=80",
    "lora": f"finetune task=causal_lm data.train={{}}/{NEWS} train.lora=8 train.max_steps=30",
    "zero2": f"finetune data.train={{}}/{AMAZON} model=google-bert/bert-base-uncased "
    "train.epochs=1 train.batch_size=32 train.workers=2 train.zero=2",
    "syntax": "syntax train.max_steps=30 train.snapshot_steps=0 grammar.test=300 grammar.gen=300",
    "argctrl": "argctrl",
}
FORETELL = """
import sys, lexmill.runtime.progress
lexmill.runtime.progress.show_progress()
found = lexmill.plan(sys.argv[1], dict(w.split("=", 1) for w in sys.argv[3:]), out=sys.argv[2])
print(found, file=sys.stderr)
print(found.seconds, max(training.gib for training in found.trainings))
"""


def peak_gib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**20


def measured(command):
    start, process = time.perf_counter(), psutil.Popen(command, stdout=subprocess.DEVNULL)
    driver = worker = 0
    while process.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            driver = max(driver, peak_gib(process))
            for child in process.children(recursive=True):
                if "RayTrainWorker" in " ".join(child.cmdline()):
                    worker = max(worker, peak_gib(child))
        time.sleep(0.25)
    if process.returncode:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, worker or driver


def main(data, *names):
    print(
        "| Run | Planning, s | Foretold, s | Taken, s | Error | Foretold GiB | Taken GiB | Error |"
    )
    print("| --- | --: | --: | --: | --: | --: | --: | --: |")
    for name in names or RUNS:
        recipe, *words = (word.format(data) for word in (FITTED | RUNS)[name].split())
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            foretold = subprocess.check_output(
                [sys.executable, "-c", FORETELL, recipe, out, *words]
            )
            planning = time.perf_counter() - start
            taken = measured([sys.executable, "-m", "lexmill", "run", recipe, *words, "--out", out])
        pairs = zip(map(float, foretold.split()), taken, strict=True)
        cells = " | ".join(f"{own:.1f} | {real:.1f} | {own / real - 1:+.0%}" for own, real in pairs)
        print(f"| {name} | {planning:.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
