"""Models that start from random weights, and subwords that are learnt from a run's own text."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers
from tokenizers import decoders, normalizers, pre_tokenizers, processors, trainers

from lexmill.runtime import storage, tables
from lexmill.runtime.steps import Facts, Step, step

PAD, END, UNKNOWN, START, MASK = SPECIAL = ("<pad>", "</s>", "<unk>", "<s>", "<mask>")
VOCABULARY_ROWS = 1_000_000


def seed_torch(*numbers: int) -> None:
    seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    # Without a GPU, `torch.manual_seed` formats the stack for each device that may yet come.
    (torch if torch.cuda.is_available() else torch.default_generator).manual_seed(seed)


def learn_subwords(texts: Iterable[str], size: int, *, lower: bool, starts: bool) -> Any:
    """Byte-pair encoding. Each text ends with `END`, and with `starts` it opens with `START`."""
    own = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token=UNKNOWN))
    spaces = [normalizers.Replace(tokenizers.Regex(r"\s+"), " "), normalizers.Strip()]
    own.normalizer = normalizers.Sequence(
        [normalizers.NFC(), *spaces, *[normalizers.Lowercase()] * lower]
    )
    marks = pre_tokenizers.Split(tokenizers.Regex(r"▁?[^\w▁]"), "isolated")
    own.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), marks])
    own.decoder = decoders.Metaspace()
    options: Any = {"min_frequency": 2, "limit_alphabet": size // 2, "show_progress": False}
    own.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=size, special_tokens=[*SPECIAL], **options)
    )
    single, ids = f"{START * starts} $A {END}".strip(), [(t, n) for n, t in enumerate(SPECIAL)]
    own.post_processor = processors.TemplateProcessing(single, f"{single} $B:1 {END}:1", ids)
    names = {"pad": PAD, "eos": END, "sep": END, "unk": UNKNOWN, "cls": START, "mask": MASK}
    return transformers.TokenizersBackend(
        tokenizer_object=own, **{f"{name}_token": token for name, token in names.items()}
    )


@step(version=1)
def joint_subwords(
    here: Step, sources: Sequence[Step], size: int, lower: bool, starts: bool
) -> Facts:
    """From the `text` and `label` of evenly spaced rows. It is saved as a model without weights."""
    every = tables.count_rows(*sources) // VOCABULARY_ROWS + 1
    rows = itertools.islice(itertools.chain(*map(tables.read_rows, sources)), 0, None, every)
    texts = (row[key] for row in rows for key in ("text", "label") if row.get(key))
    save_model(
        here, transformers.BertConfig(), learn_subwords(texts, size, lower=lower, starts=starts)
    )
    return {}


def save_model(here: Step, network: Any, tokenizer: Any) -> None:
    """As a training would, so that `Model.trained_by` finds it."""
    transformers.logging.disable_progress_bar()
    with storage.writing_folder(here.path("model")) as local:
        network.save_pretrained(local)
        tokenizer.save_pretrained(local)
