"""A table of token vectors as a transformers model: the encoder of a network without BERT."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import tokenizers
import torch
import transformers
from torch import Tensor, nn

from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.tasks.base import load_tokenizer
from lexmill.tasks.fresh import save_model

PAD, END, UNKNOWN = SPECIAL = ("<pad>", "</s>", "<unk>")


class TableConfig(transformers.PreTrainedConfig):  # type: ignore[misc]
    model_type = "lexmill-table"
    vocab_size: int = 100
    hidden_size: int = 300


class TableModel(transformers.PreTrainedModel):  # type: ignore[misc]
    config_class = TableConfig

    def __init__(self, config: TableConfig) -> None:
        super().__init__(config)
        self.word_embeddings = nn.Embedding(config.vocab_size, config.hidden_size)
        self.post_init()

    def forward(self, input_ids: Tensor, **_: Any) -> tuple[Tensor]:
        return (self.word_embeddings(input_ids),)


transformers.AutoConfig.register(TableConfig.model_type, TableConfig, exist_ok=True)


def encoder_class(model: Model) -> Any:
    is_table = model.config().get("model_type") == TableConfig.model_type
    return TableModel if is_table else transformers.AutoModel


def word_tokenizer(words: Iterable[str], split: Any = None, lower: bool = False) -> Any:
    """Of whole words, which `split` finds. Each text ends with `END`."""
    known = {word: n for n, word in enumerate(dict.fromkeys([*SPECIAL, *words]))}
    own = tokenizers.Tokenizer(tokenizers.models.WordLevel(known, UNKNOWN))
    own.pre_tokenizer = split
    own.normalizer = tokenizers.normalizers.Lowercase() if lower else None
    ending = [(END, known[END])]
    own.post_processor = tokenizers.processors.TemplateProcessing(f"$A {END}", None, ending)
    return transformers.TokenizersBackend(
        tokenizer_object=own, pad_token=PAD, eos_token=END, unk_token=UNKNOWN
    )


@lru_cache(maxsize=4)
def word_ids(model: Model) -> dict[str, int]:
    """A tokenizer builds its vocabulary anew each time that it is asked."""
    return dict(load_tokenizer(model).get_vocab())


def save_new_table(here: Step, tokenizer: Any, size: int, seed: int) -> None:
    shape, generator = (len(tokenizer), size), torch.Generator().manual_seed(seed)
    save_table(here, tokenizer, 0.1 * torch.randn(shape, generator=generator))


@step(version=1, uses_model=True)
def subword_table(here: Step, model: Model) -> Facts:
    """A pretrained model's vectors of subwords, without its layers."""
    save_table(here, load_tokenizer(model), subword_vectors(model))
    return {}


def subword_vectors(model: Model) -> Tensor:
    transformers.logging.disable_progress_bar()
    with model.local() as name:
        vectors: Tensor = transformers.AutoModel.from_pretrained(name).get_input_embeddings().weight
    return vectors.detach().float()


def save_table(here: Step, tokenizer: Any, vectors: Tensor) -> None:
    table = TableModel(TableConfig(vocab_size=len(vectors), hidden_size=vectors.shape[1]))
    table.word_embeddings.weight.data = vectors
    save_model(here, table, tokenizer)
