"""Arg-CTRL on real debates, on Ray Data and two DeepSpeed workers.

    python benchmarks/argctrl_debates.py DATA [key=value ...]

docs/benchmarks.md says where the files under DATA come from.
"""

import sys
from pathlib import Path

from lexmill.cli import main

data = Path(sys.argv[1]).resolve()
corpora = [
    "corpora/debate",
    "corpora/reddit",
    "corpora/commoncrawl/*.warc*",
    "argctrl/argkp/arguments_train.csv.gz",
    "argctrl/quality/webis-argquality20-arguments.csv.gz",
]
settings = {
    "ray": "always",
    "data.train": ",".join(str(data / name) for name in corpora),
    "data.text_column": 3,  # ProCon's table has no header
    "quality.data": data / "argctrl/quality/UKPConvArg1-Ranking-CSV.tar.gz",
    "documents.min_arguments": 3,
    "train.epochs": 1,
    "train.batch_size": 32,
    "train.learning_rate": 3e-4,
    "train.workers": 2,
    "train.zero": 1,
    "evaluate.codes": 150,
    "evaluate.no_aspects": True,
}
words = [f"{key}={value}" for key, value in settings.items()]
main(["run", "argctrl", *words, "--out", "runs/debates", *sys.argv[2:]])
