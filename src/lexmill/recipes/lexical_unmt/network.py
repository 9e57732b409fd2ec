"""The bilingual network, and the steps that start each of its stages."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import tokenizers
import torch
import transformers
from torch import Tensor, nn

from lexmill.recipes.lexical_unmt import vectors
from lexmill.runtime import tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.tasks.base import load_tokenizer
from lexmill.tasks.fresh import save_model, seed_torch
from lexmill.tasks.sizes import Sizes
from lexmill.tasks.transformer import Transformer, TransformerConfig

LANGUAGES = ("first", "second")


class BilingualConfig(TransformerConfig):
    model_type = "lexmill-bilingual"


class Bilingual(Transformer):
    """The languages' tags are the two ids after the tokenizer's."""

    config_class = BilingualConfig

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.counts = nn.Buffer(torch.zeros(len(LANGUAGES), config.vocab_size))
        self.steps = nn.Buffer(torch.zeros((), dtype=torch.long))

    def tag(self, language: int) -> int:
        return int(self.config.vocab_size - len(LANGUAGES) + language)

    def vectors(self, ids: Tensor, first: Tensor) -> Tensor:
        return super().vectors(ids, first) + self.words(first) * self.config.width**0.25  # type: ignore[no-any-return]

    def forward(self, *args: Any, use_cache: bool = False, **options: Any) -> Any:
        """While it writes, the other language's tokens are barred: else it would learn to copy."""
        output = super().forward(*args, **options)
        if use_cache:
            foreign = self.counts[output.cache.first - self.tag(0)] == 0
            output.logits = output.logits.masked_fill(foreign, float("-inf"))
        return output


transformers.AutoConfig.register(BilingualConfig.model_type, BilingualConfig, exist_ok=True)


@step(version=1)
def extend_subwords(here: Step, own: Model, joint: Model) -> Facts:
    """RE-LM's: the first language's tokens and merges stay first, and the joint ones follow."""
    tokenizer = load_tokenizer(own)
    ours, theirs = (json.loads(load_tokenizer(m).backend_tokenizer.to_str()) for m in (own, joint))
    known, model = [*ours["model"]["vocab"], *theirs["model"]["vocab"]], ours["model"]
    model["vocab"] = {token: number for number, token in enumerate(dict.fromkeys(known))}
    model["merges"] = [*dict.fromkeys(map(tuple, model["merges"] + theirs["model"]["merges"]))]
    extended = tokenizers.Tokenizer.from_str(json.dumps(ours))
    save_model(
        here,
        transformers.BertConfig(),
        transformers.TokenizersBackend(tokenizer_object=extended, **tokenizer.special_tokens_map),
    )
    return {}


@step(version=1)
@torch.no_grad()
def start_masked(
    here: Step, words: Model, sizes: Sizes, earlier: Model | None, aligned: Step | None, seed: int
) -> Facts:
    """From an `earlier` model with the first tokens of this one, and with `aligned` vectors.

    A token without a vector keeps a random one. All have a length of about 1.
    """
    seed_torch(seed)
    tokenizer = load_tokenizer(words)
    network = Bilingual(
        BilingualConfig(
            vocab_size=len(tokenizer) + len(LANGUAGES), decoder_layers=0, **asdict(sizes)
        )
    )
    if earlier:
        old = _loaded(earlier)
        network.reader.load_state_dict(old.reader.state_dict())
        for new, own in zip(network.lm_head.parameters(), old.lm_head.parameters(), strict=True):
            new[: old.tag(0)], new[network.tag(0)] = own[: old.tag(0)], own[old.tag(0)]
    if aligned:
        table = torch.tensor(vectors.stored(aligned)["vectors"])
        known = table.any(1).nonzero()[:, 0]
        network.words.weight[known] = table[known] @ nn.init.orthogonal_(
            torch.empty(table.shape[1], sizes.width)
        )
    save_model(here, network, tokenizer)
    return {}


@step(version=1)
@torch.no_grad()
def start_translator(here: Step, masked: Model, texts: Sequence[Step], seed: int) -> Facts:
    """Both halves take the masked model's layers. Only the attention between them is new."""
    seed_torch(seed)
    old, tokenizer = _loaded(masked), load_tokenizer(masked)
    old.config.decoder_layers = old.config.layers
    network = Bilingual(old.config)
    network.load_state_dict(old.state_dict(), strict=False)
    network.writer.load_state_dict(old.reader.layers.state_dict(), strict=False)
    network.norm.load_state_dict(old.reader.norm.state_dict())
    for counts, rows in zip(network.counts, texts, strict=True):
        for chunk in tables.batched(tables.read_rows(rows, ["text"]), 4096):
            ids = [*itertools.chain(*tokenizer([row["text"] for row in chunk])["input_ids"])]
            counts += torch.bincount(torch.tensor(ids), minlength=len(counts))
    save_model(here, network, tokenizer)
    return {}


def _loaded(model: Model) -> Any:
    with model.local() as folder:
        return Bilingual.from_pretrained(folder)
