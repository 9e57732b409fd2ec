"""Prediction beside the Hugging Face pipeline, and generation beside a batched `generate`.

    python benchmarks/prediction.py DATA [labels | generation | commands]

DATA holds ppa/ntrex and find/. In `labels` and `generation` the models are loaded and warm, and the
times include tokenising, and making the fast mode's copy.
 The peers run first, before Lexmill changes how memory is allocated.
"""

import gzip
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers

import lexmill

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
WRITER = "distilbert/distilgpt2"
SENTENCES, PROMPTS, NEW_TOKENS = 1000, 64, 32
PIPELINE_COMMAND = """
import sys, transformers
lines = open(sys.argv[2]).read().splitlines()
open(sys.argv[3], "w").write(str(transformers.pipeline("text-classification", sys.argv[1])(lines)))
"""


def lines_of(path):
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def inputs(data):
    reviews = [line.rpartition("\t")[0] for line in lines_of(data / "find/yelp_labelled.txt.gz")]
    news = lines_of(data / "ppa/ntrex/newstest2019-src.eng.txt.gz")
    return {"reviews": reviews[:SENTENCES], "news": news[:SENTENCES]}


def timed(work, items):
    work(items[:4])
    start = time.perf_counter()
    return work(items), time.perf_counter() - start


def print_rows(name, results, peer):
    wanted, base = results[peer]
    for contender, (found, seconds) in results.items():
        same = sum(a == b for a, b in zip(found, wanted, strict=True)) / len(wanted)
        print(
            f"| {name} | {contender} | {seconds:.1f} | {base / seconds:.2f}x | {same:.1%} |",
            flush=True,
        )


def labels(data):
    pipeline = transformers.pipeline("text-classification", CLASSIFIER)
    results = {name: {} for name in inputs(data)}
    makers = {
        "pipeline": lambda: pipeline,
        "pipeline, batches of 32": lambda: lambda texts: pipeline(texts, batch_size=32),
        "Lexmill": lambda: lexmill.load(CLASSIFIER),
        "Lexmill, fast": lambda: lexmill.load(CLASSIFIER, {"fast": True}),
    }
    for contender, make in makers.items():
        for name, texts in inputs(data).items():
            predict = make()
            found, seconds = timed(predict, texts)
            results[name][contender] = [one["label"] for one in found], seconds
    for name, own in results.items():
        print_rows(f"{SENTENCES:,} {name}", own, "pipeline")


def generation(data):
    """Prompts of one to eight sentences. The same greedy text is asked of both."""
    news, draw = inputs(data)["news"], random.Random(0)
    prompts = [" ".join(news[at : at + draw.randint(1, 8)]) for at in range(0, 8 * PROMPTS, 8)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(WRITER, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained(WRITER)

    def plain(size):
        @torch.inference_mode()
        def generate(texts):
            written = []
            for at in range(0, len(texts), size):
                batch = tokenizer(texts[at : at + size], padding=True, return_tensors="pt")
                ids = model.generate(**batch, max_new_tokens=NEW_TOKENS, do_sample=False)
                new = ids[:, batch["input_ids"].shape[1] :]
                written += map(str.strip, tokenizer.batch_decode(new, skip_special_tokens=True))
            return written

        return timed(generate, prompts)

    results = {f"generate, batches of {size}": plain(size) for size in (16, 64)}
    ours = lexmill.load(WRITER, {"max_tokens": NEW_TOKENS})
    results["Lexmill"] = timed(lambda texts: [one["output"] for one in ours(texts)], prompts)
    fastest = min(list(results)[:2], key=lambda name: results[name][1])
    print_rows(f"{PROMPTS} prompts", results, fastest)


def commands(data):
    """Whole programs, with their imports and the model's loading."""
    reviews = inputs(data)["reviews"]
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "texts.txt"), f"{folder}/out.jsonl"
        ours = [sys.executable, "-m", "lexmill", "predict", CLASSIFIER, source, "--out", out]
        peer = [sys.executable, "-c", PIPELINE_COMMAND, CLASSIFIER, source, out]
        for count, contenders in (
            (10, {"pipeline": peer, "lexmill predict": ours}),
            (2000, {"pipeline": peer, "lexmill predict": ours}),
            (24_000, {"lexmill predict, on Ray Data": ours}),
        ):
            source.write_text("\n".join(reviews[n % len(reviews)] for n in range(count)))
            for name, command in contenders.items():
                start = time.perf_counter()
                subprocess.run(command, check=True, capture_output=True)
                print(
                    f"| {count:,} reviews | {name} | {time.perf_counter() - start:.1f} | | |",
                    flush=True,
                )


def main(data, part=None):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    parts = {work.__name__: work for work in (labels, generation, commands)}
    if part:
        parts[part](Path(data))
        return
    print(
        "| Input | Contender | Seconds | Ratio | Same result |\n| --- | --- | --: | --: | --: |",
        flush=True,
    )
    for name in parts:
        subprocess.run([sys.executable, __file__, data, name], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
