"""OpusFilter's seven usual filters: INPUT OUT CORES."""

import json
import os
import sys
from pathlib import Path

FILTERS = [
    {"LengthFilter": {"unit": "word", "min_length": 1, "max_length": 100}},
    {"LengthRatioFilter": {"unit": "word", "threshold": 3}},
    {"LongWordFilter": {"threshold": 40}},
    {"TerminalPunctuationFilter": {"threshold": -2}},
    {"NonZeroNumeralsFilter": {"threshold": 0.5}},
    {"CharacterScoreFilter": {"scripts": ["Latin", "Latin"], "thresholds": [1, 1]}},
    {"HtmlTagFilter": {}},  # the slowest, so it sees only what the others keep
]
NAMES = ["corpus.en", "corpus.de"]

source, out, cores = sys.argv[1:]
parameters = {
    "inputs": [f"{source}/{name}" for name in NAMES],
    "outputs": NAMES,
    "filters": FILTERS,
    "n_jobs": int(cores),
}
config = {
    "common": {"output_directory": f"{out}/kept"},
    "steps": [{"type": "filter", "parameters": parameters}],
}
path = Path(out, "config.yaml")
path.write_text(json.dumps(config))
program = Path(sys.executable).with_name("opusfilter")
os.execv(program, [program, path])
