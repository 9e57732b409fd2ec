import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from support import sample_sentences

from lexmill.inference.predictor import Predictor
from lexmill.runtime.models import find_model
from lexmill.tasks import vocabulary
from lexmill.tasks.batching import in_passes, size_of
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.classify import Classify
from lexmill.tasks.embed import Embed, EmbedMatching
from lexmill.tasks.masked import MaskedLM
from lexmill.tasks.packing import Packing
from lexmill.tasks.qa import QA
from lexmill.tasks.seq2seq import Seq2Seq
from lexmill.tasks.tag import Tag

TEXTS = [text[: 12 * (n + 1)] for n, text in enumerate(sample_sentences()[:9])]
GROUPED = {"intermediate_size": 64, "num_key_value_heads": 1, "head_dim": 16}


def loss_and_gradients(network, compute):
    network.zero_grad()
    (loss := compute()).backward()
    return loss.item(), {n: p.grad for n, p in network.named_parameters() if p.grad is not None}


def assert_same(ours, theirs):
    assert ours[0] == pytest.approx(theirs[0], rel=1e-5)
    torch.testing.assert_close(ours[1], theirs[1], rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize(
    ("kind", "options", "packs", "is_plain"),
    [
        ("gpt2", {}, True, True),
        ("ctrl", {"dff": 64}, True, True),
        ("llama", GROUPED, True, True),
        ("mistral", GROUPED | {"sliding_window": 6}, True, True),
        ("gemma2", GROUPED | {"final_logit_softcapping": 0.5}, False, False),
        ("bloom", {}, False, True),
    ],
)
def test_loss_and_gradient_are_those_of_transformers_on_each_example(
    make_model, monkeypatch, kind, options, packs, is_plain
):
    folder = make_model(kind, "ForCausalLM", **options)
    task, plain = (
        CausalLM(find_model(folder)),
        transformers.AutoModelForCausalLM.from_pretrained(folder),
    )
    network, examples = (
        task.build(torch.float32),
        list(task.encode([{"prompt": "a PRO b :", "text": t} for t in TEXTS])),
    )
    assert (network.packs, network.has_plain_head) == (packs, is_plain)

    def one_by_one():
        total = 0
        for example in examples:
            labels = (ids := torch.tensor([example["input_ids"]])).clone()
            labels[0, : example["prompt_length"]] = -100
            total += plain(ids, labels=labels).loss * (labels >= 0).sum()
        return total

    monkeypatch.setitem(vocabulary.CHUNK_LOGITS, "cpu", 50_000)
    batch = task.collate(network, examples)
    ours = loss_and_gradients(network, lambda: task.loss(network, batch)["loss"])
    assert_same(ours, loss_and_gradients(plain, one_by_one))


def test_the_loss_in_bf16_is_near_that_in_fp32(ctrl):
    task = CausalLM(find_model(ctrl))
    network = task.build(torch.float32)
    batch = task.collate(network, list(task.encode([{"prompt": "", "text": t} for t in TEXTS])))
    exact = loss_and_gradients(network, lambda: task.loss(network, batch)["loss"])
    coarse = loss_and_gradients(
        network, torch.autocast("cpu")(lambda: task.loss(network, batch)["loss"])
    )
    assert coarse[0] == pytest.approx(exact[0], rel=1e-3)
    for name in ("lm_head.bias", "transformer.w.weight"):
        assert (coarse[1][name] - exact[1][name]).norm() < 0.03 * exact[1][name].norm()


@pytest.mark.parametrize("kind", [Classify, Tag, QA, MaskedLM])
@pytest.mark.parametrize(
    ("model", "packs"),
    [
        ("bert", True),
        ("roberta", True),
        ("distilbert", True),
        ("albert", True),
        ("deberta-v2", False),
    ],
)
def test_packed_padded_and_alone_give_one_loss_and_gradient(make_model, kind, model, packs):
    sizes = {"hidden_dim": 64} if model == "distilbert" else {"intermediate_size": 64}
    folder = make_model(model, "ForMaskedLM", pad_token_id=0, **sizes)
    task = kind(find_model(folder), **{"labels": ("O", "B")} if kind in (Classify, Tag) else {})
    rows = [
        {"text": t, "pair": "why", "label": "OB"[n % 2], "answers": [t[:3]], "start": 0}
        | {"words": t.split(), "tags": ["OB"[len(word) % 2] for word in t.split()]}
        for n, t in enumerate(TEXTS)
    ]
    examples = [example | {"seed": n} for n, example in enumerate(task.encode(rows))]
    network = task.build(torch.float32)

    def summed(*parts):
        batches = [task.collate(network, part) for part in parts]
        return loss_and_gradients(
            network, lambda: sum(task.loss(network, b)["loss"] for b in batches)
        )

    assert network.packs == packs
    packed, network.packs = summed(examples), False
    assert_same(packed, summed(examples))
    assert_same(packed, summed(*([example] for example in examples)))


def test_the_loss_of_an_encoder_decoder_is_that_of_transformers(t5):
    task = Seq2Seq(find_model(t5))
    network = task.build(torch.float32)
    examples = list(
        task.encode([{"text": a, "label": b} for a, b in zip(TEXTS, TEXTS[::-1], strict=True)])
    )
    expected = sum(
        network(torch.tensor([e["input_ids"]]), labels=torch.tensor([e["second_ids"]])).loss.item()
        * len(e["second_ids"])
        for e in examples
    )
    assert task.loss(network, task.collate(network, examples))["loss"].item() == pytest.approx(
        expected, rel=1e-5
    )


@given(st.lists(st.integers(1, 40), min_size=1, max_size=12))
def test_packing_loses_and_moves_no_token(lengths):
    packing = Packing.of(lengths)
    real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    states = (torch.arange(1.0, real.numel() + 1).view(real.shape) * real)[..., None]
    packed = packing.pack(states)
    assert packed.flatten().tolist() == states[real].flatten().tolist()
    assert packing.unpack(packed).equal(states)
    assert packing.spread[packing.gather].tolist() == list(range(sum(lengths)))
    assert sum(count * width for count, width in packing.buckets) == len(packing.spread)


@given(st.lists(st.integers(1, 300), max_size=40), st.integers(1, 900), st.booleans())
def test_passes_hold_each_example_once_within_the_budget(lengths, budget, packed):
    passes = in_passes([{"input_ids": [0] * n} for n in lengths], budget, packed=packed)
    sizes = [list(map(size_of, part)) for part in passes]
    assert [size for part in sizes for size in part] == sorted(lengths, reverse=True)
    assert all(len(s) == 1 or (sum(s) if packed else len(s) * s[0]) <= budget for s in sizes)


def test_masking_follows_its_seed_and_spares_special_tokens(steady_bert):
    task = MaskedLM(find_model(steady_bert))
    network, examples = (
        task.build(torch.float32),
        list(task.encode([{"text": t} for t in sample_sentences()[:200]])),
    )
    first, again, other = (
        task.collate(network, [e | {"seed": [epoch, n]} for n, e in enumerate(examples)])
        for epoch in (0, 0, 1)
    )
    assert first.targets.equal(again.targets)
    assert first.targets.tolist() != other.targets.tolist()
    assert not set(first.targets[1].tolist()) & set(task.tokenizer.all_special_ids)
    assert first.counts["loss"] / sum(size_of(e) - 2 for e in examples) == pytest.approx(
        0.15, abs=0.015
    )
    shown = first.inputs["input_ids"].flatten()[first.targets[0]]
    assert (shown == task.tokenizer.mask_token_id).float().mean() == pytest.approx(0.8, abs=0.05)


def test_an_answer_is_marked_in_each_window_that_holds_it(steady_bert):
    task, before = QA(find_model(steady_bert), 48), " ".join(sample_sentences()[:5])
    row = {"text": f"{before} nuclear waste {before}", "pair": "what", "answers": ["nuclear waste"]}
    examples = list(task.encode([row | {"start": len(before) + 1}]))
    marked = {
        task.tokenizer.decode(e["input_ids"][e["span"][0] : e["span"][1] + 1]) for e in examples
    }
    assert marked == {"[CLS]", "nuclear waste"}


def test_rows_with_the_same_pair_are_no_rivals(steady_bert):
    task = EmbedMatching(find_model(steady_bert))
    network, examples = (
        task.build(torch.float32),
        list(task.encode([{"text": t, "pair": "x"} for t in TEXTS])),
    )
    assert task.loss(network, task.collate(network, examples))["loss"].item() == 0


def test_ctrl_is_neither_padded_into_its_loss_nor_given_an_end(ctrl):
    task = CausalLM(find_model(ctrl))
    assert (task.tokenizer.pad_token_id, task.tokenizer.eos_token_id) == (None, None)
    examples = list(task.encode([{"prompt": "a", "text": "bc"}, {"prompt": "a", "text": "d"}]))
    wanted = task.collate(task.build(torch.float32), examples).targets[1]
    assert task.tokenizer.convert_ids_to_tokens(wanted.tolist()) == ["b@@", "c", "d"]


def test_the_prompt_opens_every_window_and_the_last_is_kept(gpt):
    task, text = CausalLM(find_model(gpt), 32), " ".join(sample_sentences()[:6])
    windows = [
        e["input_ids"] for e in task.encode([{"prompt": "gun control CON cost :", "text": text}])
    ]
    (prompt,) = task.encode_prompts(["gun control CON cost :"])
    assert len(windows) > 3
    assert all(window[: len(prompt)] == prompt and len(window) <= 32 for window in windows)
    body = [token for window in windows for token in window[len(prompt) :]]
    assert task.tokenizer.decode(body) == f" {text}{task.tokenizer.eos_token}"


@pytest.mark.parametrize("kind", [Classify, Embed])
def test_results_keep_their_order_and_do_not_depend_on_the_batch(bert, kind):
    predictor, texts = Predictor(kind(find_model(bert))), sample_sentences()[:70]
    alone = np.concatenate([predictor.matrix([text]) for text in texts])
    np.testing.assert_allclose(predictor.matrix(texts), alone, atol=1e-4)


def test_the_end_of_a_long_text_counts(bert):
    predictor, start = Predictor(Classify(find_model(bert), 32)), " ".join(sample_sentences()[:5])
    first, second = predictor.matrix([f"{start} waste", f"{start} jobs"], ["claim"] * 2)
    assert not np.allclose(first, second)


def test_every_word_of_a_long_text_is_tagged(bert):
    words = " ".join(sample_sentences()[:9]).split()
    (logits,) = Predictor(Tag(find_model(bert), 32))([{"words": words}])
    assert logits.shape == (len(words), 3)
    assert np.abs(logits).sum(1).all()
