"""Data-Juicer's MinHash deduplication, on its default executor: INPUT OUT CORES."""

import json
import os
import sys
from pathlib import Path

source, out, cores = sys.argv[1:]
bands = {"window_size": 5, "num_permutations": 112, "num_bands": 14, "num_rows_per_band": 8}
config = {
    "dataset_path": source,
    "export_path": f"{out}/kept/documents.jsonl",
    "np": int(cores),
    "process": [{"document_minhash_deduplicator": bands}],
}
path = Path(out, "config.yaml")
path.write_text(json.dumps(config))
# A cache that outlived the run would spare the next one its work.
os.environ.update(HF_HOME=f"{out}/cache", CACHE_HOME=f"{out}/cache")
program = Path(sys.executable).with_name("dj-process")
os.execv(program, [program, "--config", path])
