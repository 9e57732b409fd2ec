"""Training speed beside the Hugging Face Trainer, on the same model, examples and global batch.

    python benchmarks/training.py DATA      # pretrained small models, on real sentences
    python benchmarks/training.py --random  # 1.63B CTRL and BERT-large for a GPU: no Ray, no hub

DATA holds ppa/ntrex. `--random --shrink` takes the second form through in seconds on any machine.
Beside torch, transformers, accelerate and pyarrow, it needs `src` on PYTHONPATH, and msgspec, isal,
indexed-bzip2 and tensorboardX. With backports.zstd it runs on Python 3.12, as GPU hosts often have.

Each contender runs in a process of its own. Its first steps, which may compile, are not timed.
"""

import argparse
import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
import transformers

with suppress(ImportError):
    import backports.zstd

    sys.modules.setdefault("compression", backports)

ON_GPU = torch.cuda.is_available()
PUBLISHED_PEAKS = {"H100": 989e12, "H200": 989e12, "A100": 312e12}  # dense bf16, SXM boards
TUNED = {"bf16": True, "tf32": True} if ON_GPU else {}
TRAINERS = {
    "Trainer, defaults": {},
    "Trainer, grouped by length": TUNED | {"train_sampling_strategy": "group_by_length"},
    "Trainer, padding-free": TUNED,
}
if ON_GPU:
    TRAINERS["Trainer, grouped and compiled"] = TRAINERS["Trainer, grouped by length"] | {
        "torch_compile": True
    }
# The Trainer sorts by length within runs of a quarter of the batches, so one whole run is timed.
SORTED_RUNS = 4


class Enough(Exception):
    pass


class Clock:
    """Tokens a second, from the end of the warm-up."""

    def __init__(self, warm_up, steps):
        self.warm_up, self.steps, self.times = warm_up, steps, []

    def tick(self):
        if ON_GPU:
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())
        if len(self.times) == self.warm_up + self.steps:
            raise Enough

    def rate(self, tokens_by_step):
        timed = tokens_by_step[self.warm_up : self.warm_up + self.steps]
        return sum(timed) / (self.times[-1] - self.times[self.warm_up - 1])


def run_lexmill(case, examples, clock, folder):
    from lexmill.runtime import tables
    from lexmill.runtime.models import find_model
    from lexmill.tasks.causal import CausalLM
    from lexmill.tasks.classify import Classify
    from lexmill.training.batches import Batches
    from lexmill.training.loop import Job, train
    from lexmill.training.settings import Training

    model = find_model(case["model"])
    task = CausalLM(model) if case["causal"] else Classify(model, labels=("a", "b"))
    rows = (
        {"input_ids": ids, "prompt_length": 0, "label": n % 2} for n, ids in enumerate(examples)
    )
    tables.write_shard(shard := f"{folder}/rows.parquet", task.schema, rows)
    on_gpu = {"micro_tokens": 8192 if case["causal"] else 32768, "compile": True} if ON_GPU else {}
    settings = Training(epochs=2, batch_size=case["batch"], checkpoint_steps=10**6, **on_gpu)
    with suppress(Enough):
        train(Job(task, settings, 0, folder, [shard]), lambda _: clock.tick())
    batches = Batches([shard], case["batch"], 0)
    return [sum(len(e["input_ids"]) for e in batches.get(n)) for n in range(len(clock.times))]


def run_trainer(name, case, examples, clock, folder):
    # `parts` suits fp32. In bf16, the Trainer gets passes about as large as Lexmill's.
    tokens, parts = [], case["parts"] if "defaults" in name else max(case["parts"] // 4, 1)

    def collate(rows):
        tokens.append(sum(len(row["input_ids"]) for row in rows))
        if "padding-free" in name:
            return transformers.DataCollatorWithFlattening()(rows)
        ids = [torch.tensor(row["input_ids"]) for row in rows]
        padded = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True, padding_value=-100)
        labels = padded if case["causal"] else torch.tensor([row["label"] for row in rows])
        return {"input_ids": padded.clamp(min=0), "attention_mask": padded >= 0, "labels": labels}

    class Ticking(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            clock.tick()

    kind = "CausalLM" if case["causal"] else "SequenceClassification"
    model = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(
        case["model"], dtype=torch.float32
    )
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=case["batch"] // parts,
        gradient_accumulation_steps=parts,
        report_to="none",
        disable_tqdm=True,
        **TRAINERS[name],
    )
    rows = [{"input_ids": ids, "label": n % 2} for n, ids in enumerate(examples)]
    with suppress(Enough):
        transformers.Trainer(model, arguments, collate, rows, callbacks=[Ticking()]).train()
    return [sum(tokens[at : at + parts]) for at in range(0, len(tokens), parts)]


def contend(name, folder):
    case = json.loads(Path(folder, "case.json").read_text())
    clock = Clock(case["warm_up"], case["sorted_steps" if "grouped" in name else "steps"])
    arguments = (case, case["examples"], clock, tempfile.mkdtemp(dir=folder))
    tokens = run_lexmill(*arguments) if name == "Lexmill" else run_trainer(name, *arguments)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        json.dumps([clock.rate(tokens), torch.cuda.max_memory_allocated() if ON_GPU else resident])
    )


def matmul_limit():
    """The published peak of a known GPU; else the best of several products of square matrices."""
    name = torch.cuda.get_device_name() if ON_GPU else ""
    if peak := next((peak for key, peak in PUBLISHED_PEAKS.items() if key in name), 0):
        return peak
    size, options = (8192, {"device": "cuda", "dtype": torch.bfloat16}) if ON_GPU else (2048, {})
    matrix, seconds = torch.randn(size, size, **options), []
    for _ in range(8):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def flops_per_token(case):
    """Of the matrices and of attention, forward and back, as in PaLM's appendix B."""
    config = transformers.AutoConfig.from_pretrained(case["model"])
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config)
    layered = (p for name, p in model.named_parameters() if any(map(str.isdigit, name.split("."))))
    weights = (
        sum(p.numel() for p in layered) + case["causal"] * config.vocab_size * config.hidden_size
    )
    lengths = np.array([len(ids) for ids in case["examples"]])
    context = (lengths**2).sum() / lengths.sum()
    return 6 * weights + 12 * config.num_hidden_layers * config.hidden_size * context


def real_cases(data):
    path = data / "ppa/ntrex/newstest2019-src.eng.txt.gz"
    sizes = {"batch": 16, "parts": 1, "warm_up": 2, "steps": 12, "sorted_steps": 25}
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()[: SORTED_RUNS * 25 * 16]
    for model, causal in (
        ("distilbert/distilgpt2", True),
        ("distilbert/distilbert-base-uncased", False),
    ):
        examples = transformers.AutoTokenizer.from_pretrained(model)(lines)["input_ids"]
        yield {
            "name": model.partition("/")[2],
            "model": model,
            "causal": causal,
            "examples": examples,
            **sizes,
        }


def random_cases(folder, shrink):
    """Lengths are log-normal, as paragraphs' are: a median of 100 tokens, and 256 at most."""
    small = {
        "vocab_size": 1001,
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    large = {
        "hidden_size": 1024,
        "num_hidden_layers": 24,
        "num_attention_heads": 16,
        "intermediate_size": 4096,
    }
    configs = {
        "CTRL": transformers.CTRLConfig(**small | {"dff": 64} if shrink else {}),
        "BERT-large": transformers.BertConfig(**small if shrink else large),
    }
    random = np.random.default_rng(0)
    steps, batch = (2, 8) if shrink else (8, 256)
    sizes = {
        "batch": batch,
        "parts": 1 if shrink else 16,
        "warm_up": 3,
        "steps": steps,
        "sorted_steps": steps,
    }
    for name, config in configs.items():
        causal = name == "CTRL"
        auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModel
        auto.from_config(config).save_pretrained(model := f"{folder}/{name}")
        lengths = random.lognormal(np.log(100), 0.6, SORTED_RUNS * steps * batch).clip(8, 256)
        examples = [random.integers(5, config.vocab_size, int(n)).tolist() for n in lengths]
        own = sizes | {"parts": sizes["parts"] if causal else max(sizes["parts"] // 4, 1)}
        yield {"name": name, "model": model, "causal": causal, "examples": examples, **own}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--shrink", action="store_true", help="toy sizes, with --random")
    parser.add_argument("--only", default="", help="the contenders whose names hold this")
    parser.add_argument("--contend", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contend:
        return contend(options.contend, options.data)
    if not (options.random or options.data):
        parser.error("give DATA or --random")
    limit = matmul_limit()
    print(f"The matmul limit is {limit / 1e9:,.0f} GFLOP/s.\n")
    print("| Model | Contender | Tokens/s | Share of the limit | Peak GiB | Lexmill's ratio |")
    print("| --- | --- | --: | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        for case in (
            random_cases(folder, options.shrink) if options.random else real_cases(options.data)
        ):
            Path(folder, "case.json").write_text(json.dumps(case))
            names = [
                n for n in TRAINERS if options.only in n and (case["causal"] or "free" not in n)
            ]
            ours = flops = None
            for name in ("Lexmill", *names):
                command = [sys.executable, __file__, folder, "--contend", name]
                quiet = os.environ | {"TRANSFORMERS_VERBOSITY": "error"}
                done = subprocess.run(command, capture_output=True, text=True, env=quiet)
                if done.returncode:
                    print(f"| {case['name']} | {name} | FAILED: {done.stderr.splitlines()[-1:]} |")
                    continue
                rate, memory = json.loads(done.stdout.splitlines()[-1])
                ours, flops = rate if name == "Lexmill" else ours, flops or flops_per_token(case)
                ratio = f"{ours / rate:.2f}x" if ours and name != "Lexmill" else ""
                cells = (
                    f"{rate:,.0f}",
                    f"{rate * flops / limit:.0%}",
                    f"{memory / 2**30:.1f}",
                    ratio,
                )
                print(f"| {' | '.join([case['name'], name, *cells])} |", flush=True)
    return None


if __name__ == "__main__":
    main()
