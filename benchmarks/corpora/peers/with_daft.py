"""Daft's MinHash signatures, written beside the texts: INPUT OUT CORES. It takes all cores."""

import sys

import daft
from daft.functions import minhash, normalize

source, out, _ = sys.argv[1:]
text = normalize(
    daft.col("text"), remove_punct=True, lowercase=True, nfd_unicode=True, white_space=True
)
signature = minhash(text, num_hashes=112, ngram_size=5, hash_function="xxhash")
daft.read_json(f"{source}/*.jsonl").with_column("signature", signature).write_parquet(f"{out}/kept")
