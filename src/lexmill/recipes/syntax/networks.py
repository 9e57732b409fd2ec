"""Models that start from random weights: a pretrained one's architecture, or a small baseline."""

from typing import Any

import tokenizers
import transformers
from tokenizers import pre_tokenizers

from lexmill.recipes.syntax.settings import Architecture, Baseline
from lexmill.runtime import tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.tasks import lstm
from lexmill.tasks.base import load_tokenizer
from lexmill.tasks.fresh import save_model, seed_torch
from lexmill.tasks.table import word_tokenizer

_IDS = {"pad_token_id": 0, "decoder_start_token_id": 0, "eos_token_id": 1}


@step(version=1)
def forget(here: Step, model: Model, seed: int) -> Facts:
    with model.local() as name:
        config = transformers.AutoConfig.from_pretrained(name)
    return _save(here, config, load_tokenizer(model), seed)


@step(version=1)
def baseline(
    here: Step, network: Architecture, shape: Baseline, max_length: int, rows: Step, seed: int
) -> Facts:
    tokenizer, width, layers = _word_tokenizer(rows), shape.width, shape.layers
    options: dict[str, Any] = _IDS | {"vocab_size": len(tokenizer)}
    if network == "lstm":
        lstm.register()
        config = lstm.LstmConfig(hidden_size=width, num_hidden_layers=layers, **options)
        return _save(here, config, tokenizer, seed)
    for side in ("encoder", "decoder"):
        sizes = {"layers": layers, "attention_heads": 4, "ffn_dim": 4 * width}
        options |= {f"{side}_{name}": size for name, size in sizes.items()}
    options |= {"d_model": width, "max_position_embeddings": max_length, "init_std": width**-0.5}
    unused = dict.fromkeys(["bos_token_id", "forced_eos_token_id"])
    return _save(here, transformers.BartConfig(**options, **unused), tokenizer, seed)


def _word_tokenizer(rows: Step) -> Any:
    marks = pre_tokenizers.Split(tokenizers.Regex("[?.,]"), "isolated")
    split = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), marks])
    texts = (text for row in tables.read_rows(rows, ["text", "label"]) for text in row.values())
    chunks = {chunk for text in texts for chunk in text.split()}
    words = {word for chunk in chunks for word, _ in split.pre_tokenize_str(chunk)}
    return word_tokenizer(sorted(words), split)


def _save(here: Step, config: Any, tokenizer: Any, seed: int) -> Facts:
    seed_torch(seed)
    save_model(here, transformers.AutoModelForSeq2SeqLM.from_config(config), tokenizer)
    return {}
