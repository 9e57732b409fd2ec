"""The costliest part of ten recipes, on a small and a large input, beside a plain way to do it.

python benchmarks/hot_paths.py DATA OUT [NAME...]

OUT holds writing/quality.py's runs `sciq` and `cast_de`, whose models are used. Models are loaded
before the clock starts. Both sides use one precision, and the peer gets sorted batches.
"""

import gzip
import json
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from torch import nn

import lexmill
from lexmill.curate.sentences import split_sentences
from lexmill.inference.predictor import Predictor
from lexmill.recipes.adaptive_questions import tracing
from lexmill.recipes.artifacts import aflite
from lexmill.recipes.electric.task import OnePass
from lexmill.recipes.narrative.flow import Histories
from lexmill.recipes.probing.states import Layers
from lexmill.runtime import tables
from lexmill.runtime.models import find_model
from lexmill.tasks import hardware
from lexmill.tasks.classify import Classify
from lexmill.tasks.likelihood import PseudoLikelihood
from lexmill.tasks.plain import plain_words, vectors_of

CAPTIONS = "corpora/opus/moses/multi30k-train.{}.gz"
MINI_LM, BATCH = "sentence-transformers/all-MiniLM-L6-v2", 32


def captions(data, count, language="en"):
    text = gzip.decompress((data / CAPTIONS.format(language)).read_bytes())
    return text.decode().replace("\t", " ").split("\n")[:count]


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def loaded(task):
    predict = Predictor(task)
    assert predict.network
    return predict


@torch.inference_mode()
def in_batches(model, sequences, then=lambda output: None, **options):
    for batch in tables.batched(sorted(sequences, key=len), BATCH):
        ids = nn.utils.rnn.pad_sequence(list(map(torch.tensor, batch)), batch_first=True)
        mask = torch.arange(ids.shape[1]) < torch.tensor(list(map(len, batch)))[:, None]
        then(model(input_ids=ids, attention_mask=mask, **options))


def plain_training(model, batches, loss, dtype):
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)

    def loop():
        for batch in batches:
            with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
                value = loss(batch)
            value.backward()
            optimizer.step()
            optimizer.zero_grad()

    return timed(loop)


def trained(recipe, keys, **files):
    """The seconds of a run's main training, and its tokenizer."""
    with tempfile.TemporaryDirectory() as folder:
        for key, rows in files.items():
            keys |= {f"data.{key}": (path := Path(folder, f"{key}.jsonl"))}
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        lexmill.run(recipe, keys | {"data.held_out": 0, "ray": "never"}, out=f"{folder}/out")
        (step,) = Path(folder).glob(f"out/steps/train-{'?' * 16}")
        seconds = json.loads((step / "result.json").read_text())["train_seconds"]
        return seconds, transformers.AutoTokenizer.from_pretrained(step / "model")


def begun(recipe, out, **keys):
    """`preset=small`'s model after one step on its sample."""
    lexmill.run(recipe, keys | {"train.max_steps": 1}, out=out / f"begun-{recipe}")
    return find_model(f"{out}/begun-{recipe}/model")


def artifacts(data, out, size):
    """A round of AFLite: 64 of scikit-learn's fits"""
    texts = list(map(plain_words, captions(data, size)))
    vectors = vectors_of({word for own in texts for word in own}, find_model(MINI_LM))
    features, labels = (
        aflite.mean_vectors(iter(texts), vectors),
        np.array([len(t) // 5 % 3 for t in texts]),
    )
    masks = np.random.default_rng(0).random((64, size)) < 0.4
    fits = (LogisticRegression().fit(features[own], labels[own]).predict(features) for own in masks)
    with threadpool_limits(1):  # with more, the peer takes many times as long
        peer = timed(partial(list, fits))
    return timed(partial(aflite.predictions, features, labels, masks)), peer


def probing(data, out, size):
    """Sentences' states in all layers of MiniLM: transformers"""
    texts, task = captions(data, size), Layers(find_model(MINI_LM))
    predict, model = loaded(task), transformers.AutoModel.from_pretrained(MINI_LM)
    chunks = tables.batched(({"words": own.split()} for own in texts), 256)

    def keep(output):
        return torch.stack(output.hidden_states, 2).half().numpy()

    def peer():
        in_batches(model, task.tokenizer(texts).input_ids, keep, output_hidden_states=True)

    return timed(lambda: list(map(predict, chunks))), timed(peer)


def find(data, out, size):
    """An epoch of the CNN on biographies: torch's convolutions"""
    whole = json.loads(gzip.decompress((data / "find/Biosbias2.json.gz").read_bytes()))
    rows = [
        {"text": t, "label": y}
        for t, y in zip(whole["text_train"][:size], whole["y_train"], strict=False)
    ]
    seconds, tokenizer = trained("find", {"train.epochs": 1}, train=rows)
    table = nn.Embedding(len(tokenizer), 384).requires_grad_(False)
    model = nn.ModuleList([*(nn.Conv1d(384, 10, width) for width in (2, 3, 4)), nn.Linear(30, 2)])
    ids = [
        torch.tensor(tokenizer.convert_tokens_to_ids(plain_words(r["text"])[:150])) for r in rows
    ]

    def loss(batch):
        vectors = table(nn.utils.rnn.pad_sequence(batch, batch_first=True)).mT
        return model[3](torch.cat([own(vectors).amax(2) for own in model[:3]], 1).relu()).mean()

    return seconds, plain_training(model, tables.batched(ids, 64), loss, torch.float32)


def narrative(data, out, size):
    """Flow of stories, with DistilGPT2: transformers, two texts a sentence"""
    name, whole = (
        "distilbert/distilgpt2",
        json.loads(gzip.decompress((data / "mcq/sciq-valid.json.gz").read_bytes())),
    )
    stories = [[*split_sentences(own["support"])] for own in whole]
    rows = [
        {"summary": own[0], "sentences": own[1:13], "texts": own[1:13] * 2}
        for own in stories
        if len(own) > 12
    ]
    task, model = (
        Histories(find_model(name), 1024, (0, 999)),
        transformers.AutoModelForCausalLM.from_pretrained(name),
    )
    ids = [own for row in rows[:size] for _, own, _ in task.asked(row)]
    peer = partial(in_batches, model, ids, lambda output: output.logits.log_softmax(2))
    return timed(partial(loaded(task), rows[:size])), timed(peer)


def electric(data, out, size):
    """Sentences' scores: the same encoder as a masked model"""
    rows, text = [{"texts": [own]} for own in captions(data, size)], data / CAPTIONS.format("en")
    model = begun("electric", out, data={"train": text})
    return [timed(partial(loaded(task(model)), rows)) for task in (OnePass, PseudoLikelihood)]


def adaptive_questions(data, out, size):
    """Chances of a pool's questions for a learner: transformers, a text for each"""
    task = tracing.Chances(
        begun("adaptive-questions", out, generate={"run": False}, dkt_units=0), 128, 4
    )
    texts = [" ".join(own.lower().split()[:5]) for own in captions(data, size + 50)]
    learner = {"questions": texts[:50], "answers": [True, False] * 25, "next": texts[50:]}
    model = transformers.AutoModelForCausalLM.from_pretrained(task.model.location)
    peer = lambda: in_batches(model, [ids for _, ids, _ in task.asked(learner)], logits_to_keep=2)  # noqa: E731
    return timed(partial(tracing.chances, loaded(task), [learner])), timed(peer)


def mcq(data, out, size):
    """Ranking candidates: transformers"""
    task, texts = Classify(find_model(f"{out}/sciq/model")), captions(data, size)
    pairs = [" ".join(own.split()[:3]) for own in texts[::-1]]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(task.model.location)
    peer = lambda: in_batches(model, task.tokenizer(texts, pairs).input_ids)  # noqa: E731
    return timed(partial(loaded(task).matrix, texts, pairs)), timed(peer)


def cast(data, out, size):
    """Headers with 3 beams: transformers' `generate`, without the new layers"""
    lines = gzip.decompress((data / "cast/EN-FR.jsonl.gz").read_bytes()).splitlines()
    headers = [json.loads(own)["en"] for own in lines[: size + 4]]
    rows = [{"text": headers[n], "pair": "|".join(headers[n + 1 : n + 5])} for n in range(size)]
    ours, model = (
        lexmill.load(out / "cast_de"),
        transformers.T5ForConditionalGeneration.from_pretrained(out / "cast_de/model"),
    )
    ours(rows[:1])
    ids = [own["input_ids"] for own in replace(ours._task, graph=None).sources(rows)]
    return timed(partial(ours, rows)), timed(
        partial(in_batches, model.generate, ids, num_beams=3, max_new_tokens=24)
    )


def bart(tokenizer, width, inner, heads):
    sizes = {"layers": 2, "attention_heads": heads, "ffn_dim": inner}
    both = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    config = transformers.BartConfig(vocab_size=len(tokenizer), d_model=width, dropout=0.0, **both)
    return transformers.BartForConditionalGeneration(config)


def xlpe(data, out, size):
    """An epoch on pairs: a plain loop on transformers' BART of that size"""
    pairs = list(zip(captions(data, size), captions(data, size, "de"), strict=True))
    seconds, tokenizer = trained(
        "xlpe", {"train.epochs": 1}, train=[{"src": a, "tgt": b} for a, b in pairs]
    )
    model, encode = (
        bart(tokenizer, 192, 384, 8),
        partial(tokenizer, padding=True, return_tensors="pt"),
    )
    batches = [
        [encode(list(side)) for side in zip(*own, strict=True)] for own in tables.batched(pairs, 96)
    ]
    loss = lambda both: model(**both[0], labels=both[1].input_ids).loss  # noqa: E731
    return seconds, plain_training(model, batches, loss, hardware.dtype("auto"))


def lexical_unmt(data, out, size):
    """An epoch of both losses on sentences: the same, with `generate`"""
    first, second = (
        [{"text": own} for own in captions(data, size // 2, code)] for code in ("en", "de")
    )
    keys = {"train.epochs": 1, "objective.wait": 0, "embeddings": "random", "pretrain.max_steps": 1}
    seconds, tokenizer = trained("lexical-unmt", keys, first=first, second=second)
    model, texts = (
        bart(tokenizer, 128, 384, 4),
        [row["text"] for pair in zip(first, second, strict=True) for row in pair],
    )

    def loss(batch):
        ids = batch.input_ids
        with torch.autocast("cpu", enabled=False):
            back = model.generate(**batch, max_new_tokens=int(1.3 * ids.shape[1]) + 5)
        return model(**batch, labels=ids).loss + model(back, labels=ids).loss

    batches = [
        tokenizer(own, padding=True, return_tensors="pt") for own in tables.batched(texts, 64)
    ]
    return seconds, plain_training(model, batches, loss, hardware.dtype("auto"))


SIZES = {
    artifacts: (2000, 29_000),
    probing: (200, 3000),
    find: (400, 3800),
    narrative: (1, 5),
    electric: (100, 1500),
    adaptive_questions: (100, 5000),
    mcq: (200, 3000),
    cast: (10, 200),
    xlpe: (500, 5000),
    lexical_unmt: (300, 2000),
}


def main(data, out, *names):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print("| Recipe | Work: peer | Size | Seconds | Peer | Ratio |")
    for case, sizes in SIZES.items():
        name = case.__name__.replace("_", "-")
        for size in sizes if name in (names or [name]) else ():
            ours, peer = case(Path(data), Path(out), size)
            cells = f"{size:,} | {ours:.2f} | {peer:.2f} | {peer / ours:.1f}x"
            print(f"| `{name}` | {case.__doc__ * (size == sizes[0])} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
