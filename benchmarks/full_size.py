"""Training steps of the 1.63B CTRL and of BERT-large, through the job scripts, and their memory.

    python benchmarks/full_size.py [NAME...]

CTRL has its published architecture and kind of tokenizer, random weights, and merges learnt from
the bundled sample. Memory is the peak of the summed resident sizes of the job and all of Ray.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import tokenizers
import transformers

ROOT = Path(__file__).resolve().parents[1]
# The paper's preset, with little data around it, two steps, and a few tokens written.
CTRL = [
    *("argctrl.py", "preset=paper", "topics=nuclear energy", "documents.min_arguments=3"),
    *("label.nli=cross-encoder/nli-deberta-v3-xsmall", "evaluate.judge=", "evaluate.no_aspects=no"),
    *("evaluate.codes=1", "generate.samples=1", "generate.rounds=1"),
    *("generate.sampling.max_tokens=4", "generate.unguided.max_tokens=4"),
    *("train.max_steps=2",),
]
BERT = ["finetune.py", "preset=paper", "train.max_steps=4"]
RUNS = {
    "ctrl-lora": [*CTRL, "train.lora=8"],
    "ctrl-zero3": [*CTRL, "train.zero=3", "train.weights=bf16"],
    "bert-lora": [*BERT, "train.lora=8"],
    "bert-zero3": [*BERT, "train.zero=3", "train.workers=2"],
    # The paper's model and vocabulary on the sample: two steps of each of its three stages.
    "global-ed": ["global_ed.py", "preset=paper", "pretrain.max_steps=2", "train.max_steps=2"],
}
ENTITIES = 128_040


def save_ctrl(folder):
    config = transformers.CTRLConfig()
    learner = tokenizers.Tokenizer(tokenizers.models.BPE(end_of_word_suffix="</w>"))
    learner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    files = [str(path) for path in (ROOT / "examples/argctrl_sample").glob("*.yaml")]
    learner.train(
        files, tokenizers.trainers.BpeTrainer(end_of_word_suffix="</w>", show_progress=False)
    )
    folder.mkdir()
    vocabulary, merges = learner.model.save(str(folder))
    pieces = [
        p.removesuffix("</w>") if p.endswith("</w>") else f"{p}@@" for p in learner.get_vocab()
    ]
    pieces += [f"word{n}" for n in range(config.vocab_size - len(pieces) - 1)] + ["<unk>"]
    Path(vocabulary).write_text(json.dumps({piece: n for n, piece in enumerate(pieces)}))
    transformers.CTRLTokenizer(vocabulary, merges).save_pretrained(folder)
    transformers.CTRLLMHeadModel(config).save_pretrained(folder)


def save_titles(path):
    """The sample's articles, and made-up titles that fill the vocabulary."""
    dump = (ROOT / "src/lexmill/recipes/global_ed/sample/wiki.xml").read_text()
    titles = [*re.findall("<title>(.*?)<", dump), *(f"Entity {n}" for n in range(ENTITIES))]
    path.write_text("\n".join(titles[: ENTITIES - 3]))  # less [PAD], [UNK] and [MASK]
    return path


def measured(command):
    """Seconds, and the peak in GiB with and without mapped files, which the kernel can drop."""
    start, process = time.perf_counter(), psutil.Popen(command, stdout=subprocess.DEVNULL)
    peak = own = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes = [one.memory_info() for one in (process, *process.children(recursive=True))]
            peak = max(peak, sum(size.rss for size in sizes))
            own = max(own, sum(size.rss - size.shared for size in sizes))
        time.sleep(0.2)
    if process.returncode:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, peak / 2**30, own / 2**30


def main(names):
    print("| Run | Steps | Tokens | Training, s | Whole job, s | Peak GiB | Less mapped files |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        if any(name.startswith("ctrl") for name in names):
            save_ctrl(Path(folder, "ctrl"))
        for name in names:
            script, *words = RUNS[name]
            words += [f"model={folder}/ctrl"] * name.startswith("ctrl")
            if name == "global-ed":
                words.append(f"data.vocabulary={save_titles(Path(folder, 'titles.txt'))}")
            with tempfile.TemporaryDirectory() as out:
                command = [sys.executable, ROOT / "jobs" / script, *words, "--out", out]
                figures = measured(command)
                facts = json.loads(next(Path(out).glob("steps/train-*/result.json")).read_text())
            cells = [f"{figure:.1f}" for figure in (facts["train_seconds"], *figures)]
            print(
                f"| {name} | {facts['steps']} | {facts['tokens']} | {' | '.join(cells)} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:] or list(RUNS))
