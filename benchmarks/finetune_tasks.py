"""`finetune` on real data for each task, with `preset=small` and little training.

    python benchmarks/finetune_tasks.py DATA [TASK...]

Only the columns and the length of training are set, and for qa a model that knows the task already.
The scores are on the default held-out tenth.
"""

import sys
import tempfile
from pathlib import Path

import lexmill

SICK = {"data.train": "artifacts/sick/SICK_train.txt.gz", "data.label_column": "relatedness_score"}
NEWS = {"data.train": "ppa/ntrex/newstest2019-src.eng.txt.gz"}
RUNS = {
    "classify": {
        "data.train": "find/yelp_labelled.txt.gz",
        "data.text_column": 1,
        "data.label_column": 2,
    },
    "regress": SICK,
    "tag": {"data.train": "kalm/wikigold.conll.txt.gz"},
    "qa": {
        "data.train": "ppa/xquad/xquad.en.json.gz",
        "train.max_steps": 20,
        "model": "distilbert/distilbert-base-cased-distilled-squad",
    },
    "causal_lm": NEWS | {"train.max_steps": 15},
    "masked_lm": NEWS | {"train.max_steps": 15},
    "seq2seq": {"data.train": "syntax/passiv_en_nps/passiv_en_nps.dev.json.gz"},
    "embed": SICK,
}

data, *names = sys.argv[1:]
print("| Task | Data | Steps | Held-out rows | Scores |\n| --- | --- | --: | --: | --- |")
for name in names or RUNS:
    settings = {"task": name, "train.max_steps": 60} | RUNS[name]
    with tempfile.TemporaryDirectory() as out:
        source = {"data.train": Path(data, settings["data.train"])}
        metrics = lexmill.run("finetune", settings | source, out=out).metrics
    held_out = {key[4:]: value for key, value in metrics.items() if key.startswith("dev_")}
    cells = [name, settings["data.train"], settings["train.max_steps"], held_out.pop("rows")]
    cells.append(
        ", ".join(f"{key} {value:.3f}" for key, value in held_out.items() if key != "loss")
    )
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
