"""Each recipe's training and prediction on a small and a large input, beside the core and a peer.

python benchmarks/tagging/speed.py DATA [RECIPE...]

All read the same words with all of MiniLM-L6's layers. The core is `finetune task=tag`. The peer is
a plain loop over padded batches, with the same precision and fused AdamW; for kalm it is torch's
two-way LSTM of the same size, with one softmax. Predictions are `lexmill.predict` on a raw file,
and the peer gets its rows ready and sorted. Both load their model in that time.
"""

import gzip
import json
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import torch
import transformers
from torch import nn

import lexmill
from lexmill.curate.tokens import spacy_words
from lexmill.formats.wmt import merged
from lexmill.recipes.sofc.extractor import sentences_of
from lexmill.tasks import hardware

MODEL, BATCH, SIZES = "sentence-transformers/all-MiniLM-L6-v2", 16, (50, 500)
ONCE = {"train.epochs": 1, "train.batch_size": BATCH, "train.freeze": "word_embeddings"}
SHARED = ONCE | {"model": MODEL, "data.held_out": 0}


def lines(path):
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def saved(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{row}\n" for row in rows))
    return path


def sciner(data, folder, size):
    """Each gives its settings, its input for `predict`, and that input's sentences as words."""
    blocks = "\n".join(lines(data / "sciner/team-b/acl.conll.gz")).split("\n\n")[:size]
    words = [[line.split()[0] for line in block.splitlines()] for block in blocks]
    keys = {"data.train": saved(folder / "a.conll", [f"{own}\n" for own in blocks])}
    return keys | SHARED | {"drop_empty": 0}, saved(folder / "a.txt", map(" ".join, words)), words


def sofc(data, folder, size):
    """Only the tagger's training is timed. Its short training leaves the detector choosy."""
    with tarfile.open(data / "sofc/sofc-exp-corpus.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    corpus = folder / "sofc-exp-corpus"
    papers = sorted(corpus.glob("texts/*"))
    kept = ["dev", *["train"] * (size // 50)]
    for path in corpus.glob("annotations/*/*.csv"):
        if path.stem not in [own.stem for own in papers[: len(kept)]]:
            path.unlink()
    rows = (f"{own.stem},{split}" for own, split in zip(papers, kept, strict=False))
    saved(corpus / "SOFC-Exp-Metadata.csv", ["name,set", *rows])
    found = [own for paper in papers[-4:] for own in sentences_of(paper.read_text())][:size]
    keys = ONCE | {"model": MODEL, "data.corpus": corpus, "baselines.run": "no"}
    keys |= {"detect.max_steps": size // 25, "detect.learning_rate": 2e-4}
    return (
        keys,
        saved(folder / "a.txt", [own["text"] for own in found]),
        [o["words"] for o in found],
    )


def word_qe(data, folder, size):
    parts = ("src", "mt", "tags", "source_tags")
    files = {part: lines(data / f"word-qe/en-de/dev.{part}.gz")[:size] for part in parts}
    for part, own in files.items():
        saved(folder / f"en-de/a.{part}", own)
    pairs = ((a.split(), b.split()) for a, b in zip(files["src"], files["mt"], strict=True))
    words = [source + merged(["|"] * (len(mt) + 1), mt) for source, mt in pairs]
    return SHARED | {"data.train": folder / "en-de/a.*"}, folder / "en-de/a.*", words


def multimodal_qe(data, folder, size):
    sides = (lines(data / f"word-qe/ro-en/dev.{part}.gz")[:size] for part in ("src", "mt"))
    rows = [{"src": a, "mt": b, "score": len(a) % 100} for a, b in zip(*sides, strict=True)]
    table = saved(folder / "a.jsonl", map(json.dumps, rows))
    keys = SHARED | {"data.train": table, "top_layers": 6, "baselines": "no"}
    return keys, table, [f"{row['src']} {row['mt']}".split() for row in rows]


def kalm(data, folder, size):
    """Ten times the rows, as its model is that much faster."""
    words = " ".join(lines(data / "kalm/wikitext-2/test.txt.gz")).split()[: 300 * size]
    rows = [words[at : at + 30] for at in range(0, len(words), 30)]
    text = saved(folder / "a.txt", map(" ".join, rows))
    keys = {"data.train": text, "data.gazetteers": data / "kalm/gazetteers", "train.epochs": 1}
    return keys | {"train.batch_size": 2 * BATCH, "data.held_out": 0}, text, rows


class PlainTagger:
    batch = BATCH

    def __init__(self, rows):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        self.model = transformers.AutoModelForTokenClassification.from_pretrained(MODEL)
        self.model.get_input_embeddings().requires_grad_(False)

    def loss(self, rows, learning):
        options = {"padding": True, "truncation": True, "return_tensors": "pt"}
        inputs = self.tokenizer(rows, is_split_into_words=True, **options)
        loss = self.model(**inputs, labels=inputs.attention_mask).loss
        return loss, int(inputs.attention_mask.sum())


class PlainLstm:
    batch = 2 * BATCH

    def __init__(self, rows):
        self.ids = {word: n for n, word in enumerate({word for row in rows for word in row})}
        lstm = nn.LSTM(128, 256, batch_first=True, bidirectional=True)
        outputs = nn.Linear(512, 128), nn.Linear(128, len(self.ids))
        self.model = nn.Sequential(nn.Embedding(len(self.ids), 128), lstm, *outputs)

    def loss(self, rows, learning):
        ids = torch.tensor([[self.ids[word] for word in row] for row in rows])
        with torch.autocast("cpu", enabled=False):
            states = self.model[2](self.model[:2](ids)[0])
        if learning:
            states = nn.functional.cross_entropy(self.model[3](states).flatten(0, 1), ids.flatten())
        return states, ids.numel()


def peer(kind, rows):
    """Tokens a second in training, and seconds to predict."""
    started = time.perf_counter()
    plain, ordered = kind(rows), sorted(rows, key=len)
    plain.model.eval()
    with torch.inference_mode():
        for at in range(0, len(rows), plain.batch):
            plain.loss(ordered[at : at + plain.batch], False)
    predicted = time.perf_counter() - started
    trained = [own for own in plain.model.train().parameters() if own.requires_grad]
    optimizer, dtype = torch.optim.AdamW(trained, 1e-5, fused=True), hardware.dtype("auto")
    started, tokens = time.perf_counter(), 0
    for at in range(0, min(len(rows), 12 * plain.batch), plain.batch):
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            loss, count = plain.loss(rows[at : at + plain.batch], True)
        loss.backward()
        nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        optimizer.zero_grad()
        tokens += count
    return tokens / (time.perf_counter() - started), predicted


def ours(recipe, keys, asked, out):
    metrics = lexmill.run(recipe, keys | {"ray": "never"}, out=out).metrics
    started = time.perf_counter()
    lexmill.predict(out, asked, out.with_suffix(".jsonl"), {"ray": "never"})
    return metrics["train_tokens_per_second"], time.perf_counter() - started


def core(rows, folder):
    tagged = ({"words": own, "tags": ["B-A"] + ["O"] * (len(own) - 1)} for own in rows)
    table = saved(folder / "core-rows.jsonl", map(json.dumps, tagged))
    keys = SHARED | {"task": "tag", "data.train": table, "train.max_steps": 12}
    return ours("finetune", keys, table, folder / "core")


def main(data, *names):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    makers = {
        own.__name__.replace("_", "-"): own for own in (sciner, sofc, word_qe, multimodal_qe, kalm)
    }
    spacy_words("Imports are not timed.")
    with tempfile.TemporaryDirectory() as place:
        core([["warm", "up"]] * 4, Path(place))
        print("| Recipe | Words | Training, tokens/s | Core | Peer | Prediction, s | Core | Peer |")
        for name, size in ((name, size) for name in names or makers for size in SIZES):
            (folder := Path(place, f"{name}-{size}")).mkdir()
            keys, asked, rows = makers[name](Path(data), folder, size)
            found = [ours(name, keys, asked, folder / "own")]
            if name == "kalm":
                found += [(None, None), peer(PlainLstm, rows)]
            else:
                found += [core(rows, folder), peer(PlainTagger, rows)]
            cells = [f"{own:,.0f}" if own else "" for own, _ in found]
            cells += [f"{own:.2f}" if own else "" for _, own in found]
            print(f"| {name} | {sum(map(len, rows)):,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
