"""A sweep of 12 trials, beside the same trials run one after another to their end.

    python benchmarks/sweep.py DATA [NAME...]

The sweep is the whole command, with Ray's start. The other trials run in one process that is warm
and has every core, share their data steps, and are scored on the dev rows alone. Scores are shares
of mistakes. Once all is timed, the two winners are scored on test rows, if the data has any.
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

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
SWEEPS = {
    "entailment": f"data.train={{}}/artifacts/sick/SICK_train.txt.gz model={MINI_LM} "
    "data.label_column=entailment_judgment train.epochs=1 train.learning_rate=1e-4",
    "reviews": f"data.train={{}}/find/amazon_cells_labelled.txt.gz model={MINI_LM} "
    "data.text_column=1 data.label_column=2 data.held_out=0.2",
}

TESTS = {"entailment": "artifacts/sick/SICK_trial.txt.gz"}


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


def main(data, *names):
    progress.show_progress()
    print("| Sweep | In turn, s | Sweep, s | Ratio | Stopped | Best in turn | Best of the sweep |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    for name in names or SWEEPS:
        words = [word.format(data) for word in SWEEPS[name].split()]
        with tempfile.TemporaryDirectory() as folder:
            ours, trials = swept(words, f"{folder}/sweep")
            settings = dict(word.split("=") for word in words)
            theirs, scores = in_turn(settings, trials, f"{folder}/in-turn")
            best = min((own for own in trials if own.score is not None), key=lambda own: own.score)
            winners = {"in-turn": trials[scores.index(min(scores))], "sweep": best}
            for place, trial in winners.items() if name in TESTS else ():
                keys = settings | trial.point | {"data.test": f"{data}/{TESTS[name]}"}
                right = lexmill.run("finetune", keys, out=f"{folder}/{place}").metrics[
                    "test_accuracy"
                ]
                print(f"The best of {place}, trial {trial.number}, on test rows: {1 - right:.4f}")
        print("To their ends:", *(f"{own:.4f}" for own in scores), file=sys.stderr)
        stopped = sum(trial.state == "pruned" for trial in trials)
        cells = f"{theirs:.0f} | {ours:.0f} | {theirs / ours:.2f}x | {stopped}"
        print(f"| {name} | {cells} | {min(scores):.4f} | {best.score:.4f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
