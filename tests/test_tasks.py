import numpy as np
import pytest
import torch
import transformers
from conftest import save
from support import sample_sentences

from lexmill.inference.predictor import Predictor
from lexmill.runtime.models import find_model
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.classify import Classify
from lexmill.tasks.embed import Embed
from lexmill.tasks.tag import Tag


@pytest.fixture(scope="module")
def bloom(gpt, tmp_path_factory):
    """An architecture that takes no positions, and so cannot be packed."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(gpt)
    config = transformers.BloomConfig(
        vocab_size=len(tokenizer), hidden_size=32, n_layer=1, n_head=2
    )
    return save(tmp_path_factory.mktemp("bloom"), transformers.BloomForCausalLM, config, tokenizer)


@pytest.mark.parametrize(("name", "packs"), [("gpt", True), ("ctrl", True), ("bloom", False)])
def test_the_packed_loss_is_that_of_transformers_on_each_example(request, name, packs):
    task = CausalLM(find_model(request.getfixturevalue(name)))
    network = task.build(torch.float32)
    rows = [{"prompt": "a PRO b :", "text": text[:40]} for text in sample_sentences()[:9]]
    examples = list(task.encode(rows))
    batch = task.collate(network, examples)
    expected = 0
    for example in examples:
        ids = torch.tensor([example["input_ids"]])
        labels = ids.clone()
        labels[0, : example["prompt_length"]] = -100
        expected += network(ids, labels=labels).loss.item() * (labels >= 0).sum().item()
    assert (len(batch.targets) < len(examples)) == packs
    assert task.loss(network, batch)["loss"].item() == pytest.approx(expected, rel=1e-5)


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
