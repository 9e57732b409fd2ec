"""Recall against exact search, time and memory of one part of an index, at two sizes.

    python benchmarks/linking/vectors.py DATA OUT

Embedding a million real entities takes two cores hours. So an entity here is a token of a
Wikipedia article: its vector is the default encoder's state there, and its name is the four tokens
from there on. Queries come from other articles.
"""

import json
import multiprocessing
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from lexmill.formats.entities import entity_row
from lexmill.retrieval import kb, names, parts, vectors

SIZES, K = (250_000, 1_000_000), 32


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
    def save(name, texts, count, every):
        text = " ".join(texts)
        encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids, spans = encoded["input_ids"], encoded["offset_mapping"]
        # A second reading, cut at other places, gives each token another context.
        starts = [at for first in (0, 16) for at in range(first, len(ids) - 36, 32)][: count // 32]
        ends = [tokenizer.cls_token_id], [tokenizer.sep_token_id]
        framed = torch.tensor([ends[0] + ids[at : at + 32] + ends[1] for at in starts])
        states = (model(part)[0][:, 1:-1].flatten(0, 1) for part in framed.split(32))
        found = torch.cat([torch.nn.functional.normalize(own).half() for own in states])
        np.save(out / f"{name}.npy", found.numpy()[::every])
        spelt = [text[spans[n][0] : spans[n + 3][1]] for at in starts for n in range(at, at + 32)]
        (out / f"{name}.json").write_text(json.dumps(spelt[::every]))

    save("queries", [text[:2000] for text in texts[-10:]], 3200, 4)
    save("states", texts[:-10], SIZES[-1], 1)


def build(out, size):
    (folder := out / str(size)).mkdir(exist_ok=True)
    spelt = json.loads((out / "states.json").read_text())

    def entities(first, last):
        return [entity_row(str(n), [("name", spelt[n].strip() or "-")]) for n in range(first, last)]

    def pieces():
        nonlocal making
        for at in range(0, size, 1000):
            started, states = time.perf_counter(), np.load(out / "states.npy", mmap_mode="r")
            column = pa.FixedSizeListArray.from_arrays(states[at : at + 1000].ravel(), 384)
            piece = pa.Table.from_pylist(entities(at, at + 1000), kb.SCHEMA)
            making += time.perf_counter() - started
            yield piece.append_column("vector", column)

    np.save(folder / "rarities.npy", weights := names.rarities(entities(0, 50_000)))
    making, start = 0, time.perf_counter()
    parts.write_part(folder, pieces(), size, vectors.kind_for(size), weights)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return time.perf_counter() - start - making, peak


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


def search_all_ways(out, size, kind):
    part = parts.Part(str(out), parts.Listed(str(size), size, kind))
    texts, queries = json.loads((out / "queries.json").read_text()), np.load(out / "queries.npy")
    start = time.perf_counter()
    trigrams = names.weighted(texts, np.load(out / f"{size}/rarities.npy"))
    part.search(
        parts.Queries([*map(names.alias_key, texts)], queries.astype(np.float32), trigrams), K
    )
    return len(texts) / (time.perf_counter() - start)


def apart(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main(data, out):
    data, out = Path(data), Path(out)
    if not (out / "states.json").exists():
        apart(make, data, out)
    for size in SIZES:
        kind, (seconds, memory) = vectors.kind_for(size), apart(build, out, size)
        (exact, slow), (found, fast) = (apart(search, out, size, own) for own in ("flat", kind))
        recall = np.mean([len(set(a) & set(b)) / K for a, b in zip(exact, found, strict=True)])
        held = (out / f"{size}/vectors.faiss").stat().st_size >> 20
        mapped = (sum(path.stat().st_size for path in (out / str(size)).iterdir()) >> 20) - held
        print(
            f"{size:,} entities, {kind}: recall@{K} {recall:.3f}; built in {seconds:.0f} s with "
            f"{memory:.1f} GiB; {held} MiB in memory, {mapped} mapped; queries/s: {fast:,.0f} by "
            f"vector, {slow:,.0f} exact, {apart(search_all_ways, out, size, kind):,.0f} all ways",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
