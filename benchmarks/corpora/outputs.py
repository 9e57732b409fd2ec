"""Each tool's output, reduced to a digest that is small enough to keep."""

import html
import json
import re
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

_LINK_TAG = re.compile(r'<a href="[^"]*">|</a>')


@dataclass
class Digest:
    counts: dict  # how many rows have each id
    values: dict  # the text or signature of each probe


def _digest(batches, probes):
    """From batches of an id column and, if there are probes, a column of values."""
    counts, values, wanted = [], {}, pa.array(probes, pa.string())
    for ids, *others in (batch.columns for batch in batches):
        counts.append(ids.cast(pa.large_string()))
        if len(wanted) and pc.any(found := pc.is_in(ids, wanted)).as_py():
            columns = (column.filter(found).to_pylist() for column in (ids, others[0]))
            values.update(zip(*columns, strict=True))
            wanted = pa.array(set(probes) - values.keys(), pa.string())
    tally = pc.value_counts(pa.chunked_array(counts, pa.large_string()))
    keys, numbers = (column.to_pylist() for column in tally.flatten())
    return Digest(dict(zip(keys, numbers, strict=True)), values)


def parquet_texts(folder, probes):
    columns = ["id", "text"] if probes else ["id"]
    return _digest(ds.dataset(folder).to_batches(columns=columns), probes)


def json_texts(folder, probes):
    schema = pa.schema({"id": pa.string(), "text": pa.string()})
    files = [path for path in folder.glob("*.jsonl") if path.stat().st_size]
    return _digest(ds.dataset(files, schema, format="json").to_batches(), probes)


def parquet_signatures(folder, probes):
    dataset = ds.dataset(folder)
    names = [name for name in dataset.schema.names if re.search("signature|minhash|band", name)]
    digest = _digest(dataset.to_batches(columns=["id", names[0]]), probes)
    return Digest(digest.counts, {key: list(value) for key, value in digest.values.items()})


def wikiextractor_texts(folder, probes):
    counts, values = Counter(), {}
    for path in folder.glob("*/wiki_*"):
        for page in map(json.loads, path.read_bytes().splitlines()):
            key = f"enwiki:{page['id']}"
            if page["text"]:
                counts[key] += 1
                if key not in values:
                    values[key] = _LINK_TAG.sub("", html.unescape(page["text"]))
    return Digest(dict(counts), values)


def _pair_digest(pairs):
    """A pair has no id but its words."""
    counts = Counter()
    for pair, count in Counter(pairs).items():
        counts["\t".join(" ".join(side.split()) for side in pair)] += count
    return Digest(dict(counts), {})


def parquet_pairs(folder, probes):
    batches = ds.dataset(folder).to_batches(columns=["src", "tgt"])
    sides = (batch.to_pydict().values() for batch in batches)
    return _pair_digest(pair for both in sides for pair in zip(*both, strict=True))


def moses_pairs(folder, probes):
    with (
        (folder / "corpus.en").open(encoding="utf-8") as src,
        (folder / "corpus.de").open(encoding="utf-8") as tgt,
    ):
        return _pair_digest(zip(src, tgt, strict=True))
