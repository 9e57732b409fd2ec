import numpy as np
import pytest
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from support import ROOT, write

import lexmill
from lexmill import UserError
from lexmill.recipes.lexical_unmt import mapping
from lexmill.recipes.lexical_unmt.settings import Objective
from lexmill.recipes.lexical_unmt.skipgram import SkipGram
from lexmill.recipes.lexical_unmt.tasks import Unsupervised
from lexmill.runtime.models import find_model
from lexmill.tasks.base import load_tokenizer

SAMPLE = ROOT / "src/lexmill/recipes/lexical_unmt/sample"
KEYS = {"preset": "tiny", "train.precision": "fp32", "pretrain.precision": "fp32"}
TEXT = "The dog has seen a house today."


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("unmt")
    keys = KEYS | {
        "train": {"epochs": 15, "learning_rate": 0.01},
        "objective": {"wait": 40, "fade": 60},
    }
    return out, lexmill.run("lexical-unmt", keys, out=out).metrics


def weights(out, name):
    (folder,) = out.glob(f"steps/{name}-{'?' * 16}/model")
    return load_file(folder / "model.safetensors")


@pytest.mark.parametrize("same", [[], [(n, n) for n in range(6)] + [(7, 50), (8, 70)]])
def test_the_mapping_finds_a_rotation_without_a_dictionary(same):
    random = np.random.default_rng(0)
    first = random.normal(size=(150, 8)) + 2 * random.normal(size=(5, 8)).repeat(30, 0)
    second = first @ scipy.stats.ortho_group.rvs(8, random_state=0) + random.normal(
        0, 0.02, first.shape
    )
    first, second = map(mapping.normalised, (first, second))
    moved = second @ mapping.rotation(first, second, same, 0)
    assert (mapping.nearest(first, moved, first) == np.arange(150)).mean() > 0.95


@given(st.integers(0, 99), st.integers(1, 30))
def test_csls_follows_its_formula(seed, count):
    x, y = (mapping.unit(own) for own in np.random.default_rng(seed).normal(size=(2, count, 4)))
    cosines = x @ y.T
    r_x, r_y = (np.sort(own)[:, -10:].mean(1) for own in (cosines, cosines.T))
    assert (
        mapping.nearest(x, y, x).tolist() == (2 * cosines - r_x[:, None] - r_y).argmax(1).tolist()
    )


@given(seed=st.integers(0, 999))
def test_noise_moves_words_at_most_three_places_and_keeps_the_ends(trained, seed):
    model = find_model(f"{trained[0]}/model")
    task = Unsupervised(model, objective=Objective(drop=0, blank=0))
    (example,) = task.sources([{"text": TEXT, "pair": "first"}])
    ids, example["seed"] = example["input_ids"], [seed]
    noisy = task.noisy(example)
    assert (noisy[0], noisy[-1], sorted(noisy)) == (ids[0], ids[-1], sorted(ids))
    assert max(abs(noisy.index(token) - at) for at, token in enumerate(ids)) <= 3
    lost = Unsupervised(model, objective=Objective(drop=1, blank=1)).noisy(example)
    assert lost == [ids[0], task.tokenizer.mask_token_id, ids[-1]]


def test_the_loss_fades_from_denoising_to_back_translation(trained):
    task = Unsupervised(find_model(f"{trained[0]}/model"), objective=Objective(fade=10, wait=5))
    network = task.build(torch.float32)
    examples = [own | {"seed": [0]} for own in task.encode([{"text": TEXT, "pair": "first"}])]
    losses = {}
    for step in (0, 10, 30):
        network.steps.fill_(step)
        losses[step] = task.loss(network, batch := task.collate(network, examples))
    assert [list(own) for own in losses.values()] == [
        ["denoising"],
        ["denoising", "back-translation"],
        ["back-translation"],
    ]
    assert losses[10]["denoising"].item() == pytest.approx(
        losses[0]["denoising"].item() / 10, rel=1e-3
    )
    tag, *source = batch.inputs["input_ids"][0].tolist()
    assert tag == network.tag(1)
    assert set(task.tokenizer.decode(source[:-1]).strip(".").split()) <= set(
        (SAMPLE / "second.txt").read_text().lower().replace(".", "").split()
    )


def test_a_run_writes_the_other_language_whichever_it_is_given(trained):
    out, metrics = trained
    for way in ("there", "back"):
        assert metrics[f"test_{way}_bleu"] > metrics[f"copy_test_{way}_bleu"] + 3
    assert (metrics["mapped_coverage"], metrics["mapped_same"]) == (1, 0)
    german, english = lexmill.load(out)([TEXT, "Der Junge hat ein Boot gekauft."])
    assert ("hat" in german["output"].split(), "has" in english["output"].split()) == (True, True)


def test_both_halves_start_from_the_masked_model(trained):
    masked, start = weights(trained[0], "pretrain"), weights(trained[0], "start")
    for half in ("reader.layers", "writer"):
        assert torch.equal(
            start[f"{half}.0.feed.1.weight"], masked["reader.layers.0.feed.1.weight"]
        )
    assert not torch.equal(
        masked["words.weight"], weights(trained[0], "masked-start")["words.weight"]
    )


def test_re_lm_keeps_the_first_tokens_and_frozen_vectors_stay(tmp_path):
    keys = {"route": "re-lm", "embeddings": "frozen", "streams": "yes", "vectors.ngrams": "yes"}
    lexmill.run("lexical-unmt", KEYS | keys | {"train.max_steps": 1}, out=tmp_path)
    first, both = (
        load_tokenizer(find_model(str(next(tmp_path.glob(f"steps/{n}-subwords-*/model")))))
        for n in ("first", "all")
    )
    assert first(TEXT)["input_ids"] == both(TEXT)["input_ids"]
    assert (len(both.tokenize("gefunden")), len(both) > len(first)) == (1, True)
    start, masked = weights(tmp_path, "masked-start"), weights(tmp_path, "pretrain")
    name = "reader.layers.0.feed.1.weight"
    assert torch.equal(start[name], weights(tmp_path, "pretrain-first")[name])
    assert torch.equal(start["words.weight"], masked["words.weight"])
    assert not torch.equal(masked["words.weight"], weights(tmp_path, "train")["words.weight"])


def test_test_sentences_are_taken_out_of_the_text(tmp_path):
    line = (SAMPLE / "first.txt").read_text().splitlines()[0]
    keys = {f"data.{own}": SAMPLE / f"{own}.txt" for own in ("first", "second")}
    keys |= {"data.test": write(tmp_path / "t.tsv", f"src\ttgt\n{line.upper()}\tJa.\n").uri}
    lexmill.run(
        "lexical-unmt",
        KEYS | keys | {"embeddings": "random", "train.max_steps": 1},
        out=tmp_path / "out",
    )
    assert "1 in data.dev or data.test" in (tmp_path / "out/report.html").read_text()
    with pytest.raises(UserError, match=r"no data\.second"):
        lexmill.run("lexical-unmt", {"data.first": SAMPLE / "first.txt"}, out=tmp_path / "no")


@pytest.mark.parametrize(
    ("key", "name", "cause"),
    [
        ("dictionary", "words.csv", "line 3: expected a word and its translation"),
        ("second", "first.txt", r"in both data\.first and data\.second"),
        ("test", "test.csv", r"Every sentence of data\.first"),
    ],
)
def test_unfit_data_is_refused_before_anything_is_learnt(tmp_path, key, name, cause):
    files = {"first.txt": "A dog.", "second.txt": "Ja.", "words.csv": "dog;Hund\n;\ncat;\n"}
    for own, text in (files | {"test.csv": "src,tgt\nA dog.,Ein Hund.\n"}).items():
        write(tmp_path / own, text)
    given = {"first": "first.txt", "second": "second.txt", key: name}
    keys = {f"data.{side}": tmp_path / own for side, own in given.items()}
    with pytest.raises(UserError, match=cause):
        lexmill.run("lexical-unmt", KEYS | keys, out=tmp_path / "out")
    assert not list(tmp_path.glob("out/steps/subwords-*"))


@pytest.mark.parametrize("ngrams", [False, True])
def test_tokens_of_the_same_contexts_get_like_vectors_and_the_same_each_time(ngrams):
    random = np.random.default_rng(0)
    sentences = np.arange(3000).repeat(8)
    text = sentences % 4 * 50 + random.integers(0, 50, len(sentences))  # four topics of 50 tokens
    tokens = ["".join(random.choice([*"abcdefghijklmnopqrstuvwxyz"], 3)) for _ in range(200)]

    def vectors():
        model = SkipGram(tokens, np.bincount(text) / len(text), 16, 5, ngrams, seed=0)
        for epoch in range(3):
            model.learn(text, sentences, epoch / 3)
        return mapping.normalised(model.vectors())

    cosines = (found := vectors()) @ found.T - 2 * np.eye(200)
    assert (cosines.argmax(1) // 50 == np.arange(200) // 50).all()
    assert np.array_equal(found, vectors())
