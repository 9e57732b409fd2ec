"""What the translating recipes share: attention, the plain Transformer, beams and scores."""

import itertools

import numpy as np
import pytest
import sacrebleu
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import sample_sentences

from lexmill import UserError
from lexmill.inference.beams import beam_search
from lexmill.inference.decoding import Decoding
from lexmill.inference.generator import Generator, Request
from lexmill.metrics import translation
from lexmill.runtime.models import find_model
from lexmill.tasks.attention import Attention, sinusoids
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.fresh import learn_subwords
from lexmill.tasks.seq2seq import Seq2Seq
from lexmill.tasks.transformer import Transformer, TransformerConfig
from lexmill.training.settings import Training

GOLD = sample_sentences()[:40]


def test_relation_aware_attention_follows_shaws_equations():
    torch.manual_seed(0)
    attention, x = Attention(8, 2, relations=3), torch.randn(1, 5, 8)
    labels, seen = torch.randint(3, (1, 5, 5)), torch.tensor([True] * 4 + [False])
    found = attention(attention.asked(x), attention.offered(x), seen, labels)[0]
    (keys, values), queries = attention.key_value(x[0]).chunk(2, 1), attention.query(x[0])
    for_keys, for_values = attention.relations(labels[0]).chunk(2, 2)
    for i in range(5):
        heads = []
        for own in (slice(4), slice(4, 8)):
            e = torch.stack(
                [queries[i, own] @ (keys[j, own] + for_keys[i, j]) / 2 for j in range(4)]
            )
            heads.append(
                sum(a * (values[j, own] + for_values[i, j]) for j, a in enumerate(e.softmax(0)))
            )
        assert torch.allclose(found[i], attention.out(torch.cat(heads)), atol=1e-5)


def test_the_sinusoids_are_the_usual_ones():
    assert sinusoids(torch.tensor([3]), 4)[0].tolist() == pytest.approx(
        [np.sin(3), np.cos(3), np.sin(0.03), np.cos(0.03)]
    )


def test_the_decoder_gives_the_same_step_by_step_and_with_padding():
    torch.manual_seed(0)
    network = Transformer(TransformerConfig(layers=2, decoder_layers=2)).eval()
    source, target = torch.randint(5, 99, (2, 1, 6))
    whole, cache = network(target, input_ids=source).logits, None
    padded = {
        "input_ids": torch.cat([source, source], 1),
        "attention_mask": (torch.arange(12) < 6)[None],
    }
    for at in range(6):
        output = network(target[:, at : at + 1], cache=cache, **padded)
        cache = output.cache
        assert torch.allclose(output.logits[:, 0], whole[:, at], atol=1e-4)


class Chain:
    """A context in which a token's chances follow from all before it."""

    def __init__(self, seeds):
        self.texts = [(seed,) for seed in seeds]

    @staticmethod
    def after(text):
        return torch.tensor(np.random.default_rng([len(text), *text]).normal(0, 2, 3)).log_softmax(
            0
        )

    @property
    def logits(self):
        return torch.stack([self.after(own) for own in self.texts])

    def advance(self, live, tokens):
        self.texts = [
            (*self.texts[at], token) for at, token in zip(live, tokens.tolist(), strict=True)
        ]


@given(st.lists(st.integers(0, 99), min_size=1, max_size=3))
def test_a_wide_beam_finds_the_best_of_all_texts(seeds):
    found = beam_search(Chain(seeds), [4] * len(seeds), 40, {0}, torch.tensor([], dtype=torch.long))
    for seed, beam in zip(seeds, found, strict=True):

        def mean(text, seed=seed):
            return np.mean([Chain.after((seed, *text[:at]))[t] for at, t in enumerate([*text, 0])])

        best = max((own for n in range(4) for own in itertools.product((1, 2), repeat=n)), key=mean)
        assert (beam.tokens, beam.ended) == ([*best], True)


@pytest.mark.parametrize(("name", "kind"), [("t5", Seq2Seq), ("gpt", CausalLM)])
def test_a_beams_text_does_not_depend_on_its_batch(name, kind, request):
    generate, how = Generator(kind(find_model(request.getfixturevalue(name)))), Decoding(5, beams=3)
    requests = [Request(own[:size]) for own, size in zip(GOLD, (9, 40, 20), strict=False)]
    alone = [generate([own], how)[0] for own in requests]
    for found, expected in zip(generate(requests, how), alone, strict=True):
        assert (found.text, found.log_probability) == (
            expected.text,
            pytest.approx(expected.log_probability, abs=1e-4),
        )
    with pytest.raises(UserError, match="neither samples"):
        generate(requests, Decoding(beams=2, temperature=1))


@pytest.mark.parametrize(("language", "tokeniser"), [("de", "13a"), ("zh", "zh"), ("ja", "char")])
def test_the_scores_are_sacrebleus(language, tokeniser):
    found = [" ".join(own.lower().split()[n % 3 :]) + "你好" for n, own in enumerate(GOLD)]
    scores, _ = translation.translation_scores(found, GOLD, language)
    bleu = sacrebleu.corpus_bleu(found, [GOLD], tokenize=tokeniser)
    chrf = sacrebleu.corpus_chrf(found, [GOLD], beta=1)
    assert [*scores.values()] == pytest.approx([bleu.score, chrf.score, bleu.precisions[0]])


def test_each_test_tells_a_better_system_from_an_equal_one():
    worse = ["x " + own[9:] if n < 12 else own for n, own in enumerate(GOLD)]
    good, bad = (translation.translation_scores(own, GOLD)[1] for own in (GOLD, worse))
    for test in (translation.bootstrap_p, translation.sign_p, translation.wilcoxon_p):
        assert test(good, bad) < 0.01 < 0.9 < min(test(bad, good), test(good, good))
    assert translation.sign_p(good, bad) == pytest.approx(
        scipy.stats.binomtest(12, 12, alternative="greater").pvalue
    )


@given(st.lists(st.sampled_from(["Der", "Bär", "isst", "(viel)", "Eis.", "z.B.", "-"]), min_size=1))
def test_subwords_give_the_text_back(words):
    tokenizer = learn_subwords([" ".join(words)], 80, lower=False, starts=False)
    assert tokenizer.decode(
        tokenizer(" \n".join(words))["input_ids"], skip_special_tokens=True
    ) == " ".join(words)


def test_the_root_schedule_halves_the_rate_at_four_times_the_warm_up():
    how = Training(learning_rate=1, schedule="root", warmup_steps=10)
    assert [how.rate_at(step, 99) for step in (4, 9, 39)] == pytest.approx([0.5, 1, 0.5])
