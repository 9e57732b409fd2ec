"""A sweep of 12 trials, beside the same trials run one after another to their end.

    python benchmarks/sweep.py DATA

The sweep is the whole command, with Ray's start. The other trials run in one process that is warm
and has every core, share their data steps, and are scored on the dev rows alone.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lexmill
from lexmill.runtime import progress, storage
from lexmill.training.history import score
from lexmill.tuning.records import Records

REVIEWS = {
    "model": "sentence-transformers/all-MiniLM-L6-v2",
    "data.text_column": 1,
    "data.label_column": 2,
    "data.held_out": 0.2,
}


def swept(words, out):
    start = time.perf_counter()
    command = [sys.executable, "-m", "lexmill", "tune", "finetune", *words, "--out", out]
    subprocess.run(command, check=True, stdout=sys.stderr)
    seconds = time.perf_counter() - start
    return seconds, Records.open(str(next(Path(out).glob("sweeps/*")))).read()


def in_turn(settings, trials, out):
    lexmill.run("finetune", settings | {"train.max_steps": 2}, out=out)
    start, scores = time.perf_counter(), []
    for trial in trials:
        before = set(Path(out).glob("steps/train-*/result.json"))
        lexmill.run("finetune", settings | trial.point, out=out)
        (result,) = set(Path(out).glob("steps/train-*/result.json")) - before
        scores.append(min(map(score, storage.read_json(str(result))["dev_curve"])))
    return time.perf_counter() - start, scores


def main(data):
    progress.show_progress()
    settings = REVIEWS | {"data.train": f"{data}/find/amazon_cells_labelled.txt.gz"}
    with tempfile.TemporaryDirectory() as folder:
        ours, trials = swept([f"{key}={own}" for key, own in settings.items()], f"{folder}/sweep")
        theirs, scores = in_turn(settings, trials, f"{folder}/in-turn")
    complete = [trial.score for trial in trials if trial.score is not None]
    print("| | Seconds | Run to the end | Best share of mistakes |\n| --- | --: | --: | --: |")
    print(f"| In turn | {theirs:.0f} | {len(scores)} | {min(scores):.4f} |")
    seconds = f"{ours:.0f} ({theirs / ours:.1f}x)"
    print(f"| `lexmill tune` | {seconds} | {len(complete)} | {min(complete):.4f} |")
    print("\nAll trials, at their ends:", *(f"{own:.4f}" for own in scores))


if __name__ == "__main__":
    main(*sys.argv[1:])
