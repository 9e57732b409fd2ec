"""Large seeded inputs, made from the samples.

A builder writes about `count` records into a folder and returns what it wrote.
"""

import json
import os
import random
import re
import shutil
import struct
import sys
import uuid
import zlib
from dataclasses import asdict, dataclass, field
from itertools import cycle, islice

import samples
from samples import zstd

CORES = len(os.sched_getaffinity(0))
# datatrove gives whole files to its workers, so each core gets the same number of them.
FILES = 2 * CORES
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\x03"
# One for each parallel-text filter, since the sample is clean.
_DAMAGE = [
    lambda src, tgt: (" ".join([src] * 12), " ".join([tgt] * 12)),
    lambda src, tgt: (src, " ".join(tgt.split()[:2])),
    lambda src, tgt: (src, f"{tgt.replace(' ', '')} {tgt}"),
    lambda src, tgt: (f"<b>{src}</b>", tgt),
    lambda src, tgt: (src, f"{tgt}!?!?!?!"),
    lambda src, tgt: (f"1987 {src}", f"2364 {tgt}"),
    lambda src, tgt: (src, f"Привет {tgt}"),
]


@dataclass
class Contents:
    records: int
    size: int  # in bytes, uncompressed
    probes: list = field(default_factory=list)  # ids of the records whose outputs are compared


def build(builder, count, corpora, folder):
    """The contents of `folder`, built if need be."""
    marker = folder.with_suffix(".json")
    request = {"count": count, "files": FILES}
    if marker.exists() and (stored := json.loads(marker.read_text()))["request"] == request:
        return Contents(**stored["contents"])
    print(f"Building the input for {folder.name}", file=sys.stderr)
    marker.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    contents = builder(corpora, folder, count)
    marker.write_text(json.dumps({"request": request, "contents": asdict(contents)}))
    return contents


def _deal(chunks, folder, suffix):
    """Deals the chunks to the files, in an order that cannot fall in step with their repeats."""
    files = [(folder / f"{number:04}{suffix}").open("wb") for number in range(FILES)]
    shuffled = random.Random(0)
    for index, chunk in enumerate(chunks):
        if index % FILES == 0:
            shuffled.shuffle(files)
        files[index % FILES].write(chunk)
    for file in files:
        file.close()


def _link_copies(path, count, records):
    """Hard-links a file of `records` until there are about `count`. Returns the number of files."""
    copies = CORES * max(1, round(count / records / CORES))
    for number in range(1, copies):
        os.link(path, path.with_name(path.name.replace("0000", f"{number:04}")))
    return copies


def _deflate(data, mode):
    compressor = zlib.compressobj(wbits=-15)
    return compressor.compress(data) + compressor.flush(mode)


def _member(headers, block, deflated_block):
    """A gzip member. A flushed header can precede a block that was compressed once for all."""
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    head = f"WARC/1.0\r\n{head}\r\n".encode()
    trailer = struct.pack("<II", zlib.crc32(block, zlib.crc32(head)), len(head) + len(block))
    return _GZIP_HEADER + _deflate(head, zlib.Z_FULL_FLUSH) + deflated_block + trailer


def _archives(records, folder, count, suffix):
    packed = []
    for headers, content in records:
        block = content + b"\r\n\r\n"
        headers = headers | {"Content-Length": len(content)}
        packed.append((headers, block, _deflate(block, zlib.Z_FINISH)))
    ids = [f"<{uuid.UUID(int=number, version=4).urn}>" for number in range(count)]
    chosen = list(islice(cycle(packed), count))
    members = (
        _member(headers | {"WARC-Record-ID": record_id}, block, deflated)
        for record_id, (headers, block, deflated) in zip(ids, chosen, strict=True)
    )
    _deal(members, folder, suffix)
    return Contents(count, sum(len(block) for _, block, _ in chosen), ids[: len(packed)])


def warc(corpora, folder, count):
    return _archives(samples.responses(corpora), folder, count, ".warc.gz")


def wet(corpora, folder, count):
    return _archives(samples.conversions(corpora), folder, count, ".warc.wet.gz")


def _line(fields):
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def _size(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def texts(corpora, folder, count):
    pool = samples.english_texts(corpora)
    lines = (_line({"id": f"d{n}", "text": pool[n % len(pool)]}) for n in range(count))
    _deal(lines, folder, ".jsonl")
    return Contents(count, _size(folder), [f"d{n}" for n in range(len(pool))])


def _families(corpora, count):
    """Documents of random real sentences. Every tenth has an earlier one's words, but for 1 in 200.

    That is a Jaccard similarity of about 0.95. An id is `FAMILY-NUMBER`.
    """
    pool, rng, originals = samples.english_sentences(corpora), random.Random(0), []
    for number in range(count):
        if number % 10 == 9:
            family, sentences = rng.choice(originals)
            words = "\n".join(sentences).split(" ")
            for place in rng.sample(range(len(words)), max(1, len(words) // 200)):
                words[place] = rng.choice(words)
            yield {"id": f"f{family}-{number}", "text": " ".join(words)}
        else:
            sentences = rng.sample(pool, rng.randint(20, 80))
            originals.append((number, sentences))
            yield {"id": f"f{number}-{number}", "text": "\n".join(sentences)}


def near_duplicates(corpora, folder, count):
    _deal(map(_line, _families(corpora, count)), folder, ".jsonl")
    return Contents(count, _size(folder))


def linked_near_duplicates(corpora, folder, count):
    """Copies of one file: a signature costs the same whether or not its text was seen before."""
    documents = list(_families(corpora, min(10_000, count // FILES)))
    path = folder / "0000.jsonl"
    path.write_bytes(b"".join(map(_line, documents)))
    copies = _link_copies(path, count, len(documents))
    return Contents(copies * len(documents), _size(folder), [entry["id"] for entry in documents])


def wikipedia(corpora, folder, count):
    """Page ids repeat with their streams, since compressing new ones takes minutes."""
    (header, _), *streams, (footer, _) = samples.wikipedia_streams(corpora)
    xml = b"".join(xml for _, xml in streams)
    ids = re.findall(rb"</ns>\s*<id>(\d+)</id>", xml)
    repeats = max(1, round(count / len(ids)))
    pages = b"".join(stream for stream, _ in streams)
    (folder / "enwiki-multistream.xml.bz2").write_bytes(header + pages * repeats + footer)
    return Contents(repeats * len(ids), repeats * len(xml), [f"enwiki:{int(n)}" for n in ids])


def reddit(corpora, folder, count):
    """Copies of one file, within which ids are distinct."""
    pool = samples.comments(corpora)
    records = min(250_000, count // FILES)
    chosen = [
        comment | {"id": f"{comment['id']}x{number // len(pool)}"}
        for number, comment in enumerate(islice(cycle(pool), records))
    ]
    data = b"".join(map(_line, chosen))
    path = folder / "RC_0000.zst"
    # This level's window of 2 MiB is within every peer's limit, and too short to see the repeats.
    path.write_bytes(zstd.compress(data, level=3))
    copies = _link_copies(path, count, records)
    probes = [f"t1_{comment['id']}" for comment in chosen[:2000]]
    return Contents(copies * records, copies * len(data), probes)


def pairs(corpora, folder, count):
    """English and German Moses files, with one pair in ten damaged."""
    rng = random.Random(0)
    pool = [
        rng.choice(_DAMAGE)(*pair) if rng.random() < 0.1 else pair
        for pair in samples.sentence_pairs(corpora)
    ]
    for name, side in zip(("corpus.en", "corpus.de"), zip(*pool, strict=True), strict=True):
        with (folder / name).open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in islice(cycle(side), count))
    return Contents(count, _size(folder))
