"""Each cross-lingual recipe's training and prediction, beside the core's and plain transformers.

python benchmarks/crosslingual/speed.py DATA

The plain loops pad each batch, and have the same models, frozen parts and fused AdamW. They run
first, before Lexmill changes how memory is allocated.
"""

import copy
import csv
import gzip
import json
import random
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from torch.nn import functional

import lexmill
from lexmill import recipes

STEPS, BATCH, ASKED = 6, 32, 256
MODELS = {name: recipes.named(name).presets["small"].model for name in ("ppa", "stance", "syntax")}
WORDS = ["against", "discussing", "in favour"]


def lines(path):
    return gzip.decompress(path.read_bytes()).decode(errors="replace").splitlines()


def sampled(data):
    """For each recipe, rows of two texts."""
    captions = (lines(data / f"corpora/opus/moses/multi30k-val.{c}.gz") for c in ("en", "de"))
    tweets = (
        line.split("\t") for line in lines(data / "stance/semeval2016t6/test-gold.txt.gz")[1:]
    )
    passives = lines(data / "syntax/passiv_en_nps/passiv_en_nps.dev.json.gz")
    sentences = (json.loads(line)["translation"] for line in passives)
    rows = {
        "ppa": list(zip(*captions, strict=True)),
        "stance": [(row[2], row[1]) for row in tweets],
        "syntax": [(row["prefix"] + row["src"], row["tgt"]) for row in sentences],
    }
    return {name: random.Random(0).sample(own, ASKED) for name, own in rows.items()}


def rate(work, rows):
    started = time.perf_counter()
    work(rows)
    return len(rows) / (time.perf_counter() - started)


def in_batches(work):
    return lambda rows: [
        work(*zip(*rows[n : n + BATCH], strict=True)) for n in range(0, len(rows), BATCH)
    ]


class Plain:
    def __init__(self, name, auto_class):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS[name])
        self.model = auto_class.from_pretrained(MODELS[name])
        self.model.get_input_embeddings().requires_grad_(name == "syntax")

    def padded(self, *texts, **options):
        return self.tokenizer(*map(list, texts), padding=True, return_tensors="pt", **options)

    def rates(self, rows):
        """Prediction first, with the pretrained weights, on rows sorted by length."""
        with torch.inference_mode():
            in_batches(self.predict)(rows[:1])
            predicted = rate(in_batches(self.predict), sorted(rows, key=lambda row: len(row[0])))
        trained = [p for p in self.model.train().parameters() if p.requires_grad]
        optimizer = torch.optim.AdamW(trained, 1e-5, fused=True)

        def step(*columns):
            self.loss(*columns).backward()
            torch.nn.utils.clip_grad_norm_(trained, 1)
            optimizer.step()
            optimizer.zero_grad()

        return rate(in_batches(step), rows[: STEPS * BATCH]), predicted


class PlainAlignment(Plain):
    """Without the projection heads, which take no time to speak of."""

    def __init__(self):
        super().__init__("ppa", transformers.AutoModelForMaskedLM)
        self.key, self.queue = copy.deepcopy(self.model.base_model), torch.randn(256, 768)

    def predict(self, src, tgt):
        return self.model.base_model(**self.padded(src))[0][:, 0]

    def loss(self, src, tgt):
        with torch.no_grad():
            for twin, own in zip(
                self.key.parameters(), self.model.base_model.parameters(), strict=True
            ):
                if own.requires_grad:
                    twin.lerp_(own, 0.01)
            keys = functional.normalize(self.key(**self.padded(tgt))[0][:, 0])
        queries, both = functional.normalize(self.predict(src, tgt)), self.padded(src, tgt)
        logits = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ self.queue.T], 1)
        hidden = (torch.rand(both.input_ids.shape) < 0.15) & both.attention_mask.bool()
        labels = both.input_ids.masked_fill(~hidden, -100)
        both["input_ids"] = both.input_ids.masked_fill(hidden, self.tokenizer.mask_token_id)
        return self.model(**both, labels=labels).loss - logits.log_softmax(1)[:, 0].mean()


class PlainStance(Plain):
    def __init__(self):
        super().__init__("stance", transformers.AutoModel)
        ids = self.tokenizer(WORDS, add_special_tokens=False).input_ids
        self.labels = torch.stack(
            [self.model.get_input_embeddings().weight[n].mean(0) for n in ids]
        )

    def predict(self, texts, topics):
        mask, both = self.tokenizer.mask_token, zip(texts, topics, strict=True)
        inputs = self.padded(f"The stance of the following {a} is {mask} the {b}" for a, b in both)
        return (
            self.model(**inputs)[0][inputs.input_ids == self.tokenizer.mask_token_id]
            @ self.labels.T
        )

    def loss(self, texts, topics):
        return functional.softplus(self.predict(texts, topics)).mean()


class PlainSyntax(Plain):
    def __init__(self):
        super().__init__("syntax", transformers.AutoModelForSeq2SeqLM)

    def predict(self, sources, targets):
        return self.model.generate(**self.padded(sources), max_new_tokens=48)

    def loss(self, sources, targets):
        inputs = self.padded(sources, text_target=list(targets))
        inputs["labels"] = inputs.labels.masked_fill(inputs.labels == 0, -100)
        return self.model(**inputs).loss


def table(path, header, rows):
    with open(path, "w", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    return path


def ours(name, rows, folder):
    """The recipe's settings, and those of the nearest task of `finetune`."""
    own = rows[: STEPS * BATCH]
    if name == "ppa":
        files = [folder / "pairs.en", folder / "pairs.de"]
        for file, side in zip(files, zip(*own, strict=True), strict=True):
            file.write_text("\n".join(side))
        texts = table(folder / "a.csv", ["text"], [[" ".join(row)] for row in own])
        return {"data.train.de": files}, {"task": "masked_lm", "data.train": texts}
    if name == "stance":
        labelled = [(*row, WORDS[n % 3]) for n, row in enumerate(own)]
        given = {"data.train": table(folder / "a.csv", ["text", "pair", "label"], labelled)}
        return given | {"data.held_out": 0}, given | {"task": "classify"}
    split = [(*source.split(" ", 1), target) for source, target in own]
    given = {"data.train": table(folder / "a.csv", ["prefix", "src", "tgt"], split)}
    core = {"task": "seq2seq", "data.train": table(folder / "b.csv", ["text", "label"], own)}
    return given | {"train.epochs": 1, "train.learning_rate": 0, "train.snapshot_steps": 0}, core


def trained(recipe, settings, out):
    """Rows and tokens a second."""
    lexmill.run(recipe, settings, out=out)
    (result,) = (json.loads(path.read_text()) for path in out.glob("steps/*/result.json"))
    return (result[key] / result["train_seconds"] for key in ("examples", "tokens"))


def main(data):
    samples = sampled(Path(data))
    peers = {"ppa": PlainAlignment, "stance": PlainStance, "syntax": PlainSyntax}
    plain = {name: peer().rates(samples[name]) for name, peer in peers.items()}
    print("| Recipe | Training, rows/s | Plain | Tokens/s | Core | Prediction, rows/s | Plain |")
    for name, rows in samples.items():
        with tempfile.TemporaryDirectory() as place:
            folder = Path(place)
            settings, core = ours(name, rows, folder)
            core |= {"model": MODELS[name], "data.held_out": 0, "train.epochs": 1}
            core |= {
                "train.batch_size": BATCH,
                "train.freeze": "word_embeddings" * (name != "syntax"),
            }
            _, core_tokens = trained("finetune", core, folder / "core")
            learnt, tokens = trained(name, settings, folder / "own")
            model = lexmill.load(folder / "own", {"max_tokens": 48})
            asked = [{"text": a, "pair": b} if name == "stance" else a for a, b in rows]
            model(asked[:1])
            figures = (
                learnt,
                plain[name][0],
                tokens,
                core_tokens,
                rate(model, asked),
                plain[name][1],
            )
        print(f"| {name} |", " | ".join(f"{figure:,.1f}" for figure in figures), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
