import json
import os
import re
import socket
import string
import sys
import tempfile
from collections import Counter
from functools import cache

import pytest
from hypothesis import settings

from lexmill.runtime.progress import QUIET_LIBRARIES

os.environ.update(QUIET_LIBRARIES, AWS_EC2_METADATA_DISABLED="true")
os.environ.pop("RAY_ADDRESS", None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def save(folder, model_class, config, tokenizer):
    import torch

    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def make_gpt(tmp_path_factory):
    """Small GPT-2 models with random weights, on a vocabulary learnt from the sample."""
    import transformers
    from support import sample_sentences

    tokenizer = transformers.GPT2Tokenizer().train_new_from_iterator(sample_sentences(), 1500)

    def make(dropout):
        drops = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], dropout)
        ends = dict.fromkeys(["bos_token_id", "eos_token_id"], tokenizer.eos_token_id)
        config = transformers.GPT2Config(
            vocab_size=len(tokenizer),
            n_positions=256,
            n_embd=48,
            n_layer=2,
            n_head=2,
            **drops,
            **ends,
        )
        return save(tmp_path_factory.mktemp("gpt"), transformers.GPT2LMHeadModel, config, tokenizer)

    return make


@pytest.fixture(scope="session")
def gpt(make_gpt):
    return make_gpt(dropout=0.0)


@pytest.fixture(scope="session")
def gpt_with_dropout(make_gpt):
    return make_gpt(dropout=0.1)


@pytest.fixture(scope="session")
def ctrl(tmp_path_factory):
    """CTRL's architecture and tokenizer, which has no padding token and no end token."""
    import transformers

    folder = tmp_path_factory.mktemp("ctrl")
    letters = [c + end for c in string.printable[:94] for end in ("", "@@")]
    vocabulary = {token: index for index, token in enumerate([*letters, "<unk>"])}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    tokenizer = transformers.CTRLTokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))
    config = transformers.CTRLConfig(
        vocab_size=len(vocabulary), n_positions=256, n_embd=32, dff=64, n_layer=2, n_head=2
    )
    return save(folder, transformers.CTRLLMHeadModel, config, tokenizer)


@pytest.fixture(scope="session")
def make_bert(tmp_path_factory):
    """Small BERT models with random weights and the labels of an NLI model."""
    import transformers
    from support import sample_sentences

    # By hand, since WordPiece's trainer gives another vocabulary each time.
    words = Counter(re.findall(r"[a-z]{2,}", " ".join(sample_sentences()).lower()))
    letters = [mark + c for c in string.printable[:94] if not c.isupper() for mark in ("", "##")]
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens = [*special, *letters, *(word for word, _ in words.most_common(1350))]
    tokenizer = transformers.BertTokenizer({token: n for n, token in enumerate(tokens)})
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.2,
        id2label=dict(enumerate(["contradiction", "entailment", "neutral"])),
    )
    model_class = transformers.BertForSequenceClassification
    return lambda: save(tmp_path_factory.mktemp("bert"), model_class, config, tokenizer)


@pytest.fixture(scope="session")
def bert(make_bert):
    return make_bert()


@pytest.fixture(scope="session")
def make_model(tmp_path_factory, gpt, bert):
    """A small model of any architecture, with random weights and without dropout."""
    import transformers

    @cache
    def make(kind, auto, **options):
        tokenizer = transformers.AutoTokenizer.from_pretrained(gpt if "Causal" in auto else bert)
        if "Seq2Seq" in auto:
            tokenizer.eos_token, tokenizer.model_input_names = "[SEP]", ["input_ids"]
            options |= {"decoder_start_token_id": 0, "eos_token_id": tokenizer.eos_token_id}
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = transformers.AutoConfig.for_model(
            kind, vocab_size=len(tokenizer), **sizes | options
        )
        for name, value in config.to_dict().items():
            if "drop" in name and isinstance(value, float):
                setattr(config, name, 0.0)
        model_class = getattr(transformers, f"AutoModel{auto}").from_config
        return save(tmp_path_factory.mktemp(kind), model_class, config, tokenizer)

    return make


@pytest.fixture(scope="session")
def steady_bert(make_model):
    return make_model("bert", "ForMaskedLM", intermediate_size=64, initializer_range=0.1)


@pytest.fixture(scope="session")
def t5(make_model):
    return make_model("t5", "ForSeq2SeqLM", d_ff=64, d_kv=16, num_decoder_layers=2)


@pytest.fixture
def s3_port(tmp_path, monkeypatch):
    """A real S3 server, which s3:// URLs lead to."""
    import s3fs
    from support import started

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with started(command, tmp_path / "s3.log") as moto:
        moto.until(lambda: "Running on" in moto.output)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "testing")
        yield port
        s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def bucket(s3_port):
    from lexmill.runtime import storage

    storage.locate("s3://bucket")[0].mkdir("bucket")
    return "s3://bucket"


@pytest.fixture(scope="session")
def toy(gpt_with_dropout, bert):
    """Settings that run all of argctrl in seconds, on models that need no download."""
    return {
        "preset": "tiny",
        "model": gpt_with_dropout,
        "topics": "nuclear energy,school uniforms",
        "label.nli": bert,
        "label.embedder": bert,
        "label.margin": "0",
        "label.precision": "fp32",
        "documents.min_arguments": "2",
        "documents.quota": "100",
        "train.precision": "fp32",
        "train.learning_rate": "0.01",
        "train.epochs": "2",
        "generate.precision": "fp32",
        "evaluate.judge": "",
    }


@pytest.fixture(scope="session")
def wiki():
    from support import ROOT

    return str(ROOT / "src/lexmill/recipes/global_ed/sample/wiki.xml")


@pytest.fixture(scope="session")
def wiki_index(tmp_path_factory, wiki, steady_bert):
    import lexmill

    out = tmp_path_factory.mktemp("index")
    lexmill.index(wiki, out, {"encoder": steady_bert, "parts": 3})
    return str(out)


@pytest.fixture
def watched(tmp_path):
    """An environment in which Python refuses outside contact, and the log of its attempts."""
    from support import ROOT

    log = tmp_path / "contacts"
    (tmp_path / "home").mkdir()
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # Ray's socket paths have a limit
        environment = {
            "PYTHONPATH": str(ROOT / "tests/no_contact"),
            "NO_CONTACT_LOG": str(log),
            "HOME": str(tmp_path / "home"),
            "RAY_TMPDIR": short,
        }
        yield os.environ | environment, log
