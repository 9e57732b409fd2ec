"""Recall against exact search, time and memory of the index's vector search, at two sizes.

    python benchmarks/linking/vectors.py DATA OUT

The vectors are the default encoder's states of a million tokens of Wikipedia articles, as unit
vectors: embedding a million entities takes two cores an hour. Queries come from other articles.
"""

import multiprocessing
import resource
import sys
import time
from pathlib import Path

import numpy as np

from lexmill.retrieval import vectors

SIZES, QUERIES, K = (250_000, 1_000_000), 1000, 32


def make(data, out):
    import pyarrow.parquet as pq
    import torch
    import transformers

    import lexmill
    from lexmill.retrieval.settings import DEFAULT_ENCODER

    lexmill.ingest_corpus("wikipedia", data / "global-ed/wikipedia", out / "articles")
    texts = pq.read_table(out / "articles")["text"].to_pylist()
    tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_ENCODER)
    model = transformers.AutoModel.from_pretrained(DEFAULT_ENCODER)

    @torch.inference_mode()
    def states(texts, count):
        ids = tokenizer(" ".join(texts), add_special_tokens=False, verbose=False)["input_ids"]
        # A second reading, cut at other places, gives each token another context.
        rows = [ids[at : at + 32] for first in (0, 16) for at in range(first, len(ids) - 32, 32)]
        framed = torch.tensor([[tokenizer.cls_token_id, *r, tokenizer.sep_token_id] for r in rows])
        parts = (model(part)[0][:, 1:-1].flatten(0, 1) for part in framed[: count // 32].split(32))
        return torch.cat([torch.nn.functional.normalize(part).half() for part in parts]).numpy()

    np.save(out / "queries.npy", states([text[:2000] for text in texts[-10:]], 4000)[::4])
    np.save(out / "states.npy", states(texts[:-10], SIZES[-1]))


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def build(out, size):
    (folder := out / str(size)).mkdir(exist_ok=True)
    given = np.load(out / "states.npy", mmap_mode="r")[:size]
    assert len(given) == size
    start, stored = time.perf_counter(), vectors.allocate(folder, *given.shape)
    stored[:] = given
    del given
    vectors.build(folder, stored, vectors.kind_for(size))
    return time.perf_counter() - start, peak()


def search(out, size, kind):
    opened = vectors.Vectors(out / str(size), kind)
    opened.restrict(np.ones(size, bool))
    queries = np.load(out / "queries.npy").astype(np.float32)
    start = time.perf_counter()
    found = [
        rows[np.argsort(-opened.scores(query, rows))[:K]]
        for query, rows in zip(queries, opened.propose(queries, K), strict=True)
    ]
    return found, len(queries) / (time.perf_counter() - start)


def apart(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main(data, out):
    data, out = Path(data), Path(out)
    if not (out / "states.npy").exists():
        apart(make, data, out)
    print(
        "| Vectors | Kind | Recall@32 | Queries/s | Exact, queries/s | Build, s "
        "| Build's peak, GiB | In memory, MiB | Mapped, MiB |"
    )
    print("| --: | --- | --: | --: | --: | --: | --: | --: | --: |")
    for size in SIZES:
        kind, (seconds, memory) = vectors.kind_for(size), apart(build, out, size)
        (exact, slow), (found, fast) = (apart(search, out, size, own) for own in ("flat", kind))
        recall = np.mean([len(set(a) & set(b)) / K for a, b in zip(exact, found, strict=True)])
        files = [(out / f"{size}/vectors.{end}").stat().st_size >> 20 for end in ("faiss", "npy")]
        cells = [
            f"{size:,}",
            kind,
            f"{recall:.3f}",
            f"{fast:,.0f}",
            f"{slow:,.0f}",
            f"{seconds:.0f}",
            f"{memory:.1f}",
            *files,
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
