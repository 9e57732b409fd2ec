import pytest
import torch
from support import sample_sentences

from lexmill.inference.decoding import Decoding
from lexmill.inference.generator import Generator, Request
from lexmill.runtime.models import find_model
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.seq2seq import Seq2Seq

PROMPTS = ["waste", "nuclear energy CON waste :", "school uniforms PRO a much longer aspect :"]
SAMPLING = Decoding(max_tokens=30, temperature=1.0, top_k=50, top_p=0.9)


@pytest.fixture(params=["gpt", "ctrl"])
def generator(request):
    return Generator(CausalLM(find_model(request.getfixturevalue(request.param))))


@pytest.mark.parametrize("kind", ["llama", "mistral", "t5"])
def test_long_texts_from_prompts_of_mixed_length_are_those_of_transformers(make_model, t5, kind):
    sizes = {"intermediate_size": 64, "num_key_value_heads": 1, "initializer_range": 0.3}
    folder = (
        t5
        if kind == "t5"
        else make_model(
            kind, "ForCausalLM", sliding_window=20 if kind == "mistral" else None, **sizes
        )
    )
    generator = Generator((Seq2Seq if kind == "t5" else CausalLM)(find_model(folder)))
    tokenizer, prompts = (
        generator.task.tokenizer,
        [" ".join(sample_sentences()[n : n + n * n + 1]) for n in range(4)],
    )
    ours = generator(list(map(Request, prompts)), Decoding(max_tokens=40, repetition_penalty=1))
    for prompt, completion in zip(prompts, ours, strict=True):
        ids = torch.tensor(generator.task.encode_prompts([prompt]))
        theirs = generator.network.generate(
            ids, max_new_tokens=40, eos_token_id=tokenizer.eos_token_id
        )[0]
        new = theirs[1 if kind == "t5" else ids.shape[1] :]
        assert completion.text == tokenizer.decode(new, skip_special_tokens=True).strip()


def test_greedy_text_is_that_of_transformers(generator):
    tokenizer = generator.task.tokenizer
    ours = generator(list(map(Request, PROMPTS)), Decoding(max_tokens=12, repetition_penalty=1))
    for prompt, completion in zip(PROMPTS, ours, strict=True):
        ids = torch.tensor(generator.task.encode_prompts([prompt]))
        theirs = generator.network.generate(ids, max_new_tokens=12, do_sample=False)
        assert completion.text == tokenizer.decode(theirs[0, ids.shape[1] :]).strip()


def test_a_sample_follows_its_seed_and_not_its_batch(generator):
    requests = [Request(prompt, seed) for prompt in PROMPTS for seed in range(3)]
    together = [done.text for done in generator(requests, SAMPLING)]
    assert together == [generator([request], SAMPLING)[0].text for request in requests]
    assert len(set(together)) == len(requests)


def test_a_required_phrase_comes_before_the_sentence_ends(generator):
    requests = [Request(PROMPTS[1], seed, "black market") for seed in range(20)]
    for done in generator(requests, SAMPLING):
        before, phrase, _ = done.text.lower().partition("black market")
        assert phrase
        assert not set(before) & set(".!?")


def test_text_stops_at_the_models_last_position(generator):
    (done,) = generator([Request("waste " * 40)], Decoding(max_tokens=1000))
    assert done.text


def test_the_penalty_lowers_negative_logits_too(ctrl):
    generator = Generator(CausalLM(find_model(ctrl)))
    head = generator.network.lm_head
    head.weight = torch.nn.Parameter(torch.zeros_like(head.weight))
    a, b, unknown = generator.task.tokenizer.convert_tokens_to_ids(["a", "b", "<unk>"])
    head.bias.data.fill_(-50)
    head.bias.data[[a, b, unknown]] = torch.tensor([-1.0, -1.1, 9.0])
    assert generator([Request("x")], Decoding(max_tokens=2))[0].text == "a b"
