import itertools
import shutil

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate import Alignment, alignment_error_rate
from support import DATA, ROOT, needs_data, write

import lexmill
from lexmill import UserError
from lexmill.recipes.xlpe import btg, links, reorderer
from lexmill.recipes.xlpe.network import XlConfig, XlTransformer
from lexmill.recipes.xlpe.task import Translate
from lexmill.runtime import tables
from lexmill.runtime.models import find_model
from lexmill.runtime.steps import Plan
from lexmill.tasks.attention import sinusoids
from lexmill.tasks.transformer import Transformer, TransformerConfig

SAMPLE = ROOT / "src/lexmill/recipes/xlpe/sample"
KEYS = {"preset": "tiny", "train.precision": "fp32", "train.learning_rate": 0.01, "reorder.cost": 1}
IDS, MOVED = torch.tensor([[7, 8, 9, 1]]), torch.tensor([[1, 2, 0, 3]])


def oracle(targets):
    return btg.best_places(btg.wanted_swaps(np.array(targets, float))).tolist()


def network_of(**positions):
    torch.manual_seed(0)
    return XlTransformer(XlConfig(layers=2, positions={"tau": 0} | positions)).eval()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("xlpe")
    return out, lexmill.run("xlpe", KEYS | {"train.epochs": 20}, out=out).metrics


def test_btg_reaches_22_of_the_24_orders_of_four():
    missed = [own for own in itertools.permutations(range(4)) if oracle(own) != [*own]]
    assert missed == [(1, 3, 0, 2), (2, 0, 3, 1)]


def test_places_are_where_words_go_and_an_unlinked_word_stays_beside_a_neighbour():
    assert oracle(btg.target_places([(0, 1), (1, 2), (2, 0)], 3)) == [1, 2, 0]
    assert oracle([0, np.nan, 1]) == [0, 1, 2]
    assert oracle([1, 0, np.nan]) == [1, 0, 2]


@given(
    st.integers(1, 5).flatmap(
        lambda n: st.lists(st.integers(-3, 3), min_size=n * n, max_size=n * n)
    )
)
def test_the_parser_finds_the_best_of_all_trees(values):
    gains = np.triu(np.reshape(values, (size := round(len(values) ** 0.5), size)), 1)

    def orders(words):
        cuts = (
            itertools.product(orders(words[:n]), orders(words[n:])) for n in range(1, len(words))
        )
        return {own for a, b in itertools.chain(*cuts) for own in (a + b, b + a)} or {words}

    def worth(places):
        return (gains * (places[:, None] > places)).sum()

    every = orders(tuple(range(size)))
    assert tuple(np.argsort(found := btg.best_places(gains))) in every
    assert worth(found) == max(worth(np.argsort(own)) for own in every)


def test_tau_zero_is_the_plain_model():
    plain = Transformer(TransformerConfig(layers=2)).eval()
    for kind in ("absolute", "headxl", "both"):
        plain.load_state_dict((network := network_of(kind=kind)).state_dict())
        assert torch.equal(
            network(IDS, input_ids=IDS, places=MOVED).logits, plain(IDS, input_ids=IDS).logits
        )


@pytest.mark.parametrize("kind", ["inxl", "headxl", "both"])
def test_the_first_layer_follows_the_equations(kind):
    network = network_of(kind=kind, tau=1)
    encoder, layer = network.reader, network.reader.layers[0]
    x, absolute, moved = (
        network.vectors(IDS, IDS),
        sinusoids(torch.arange(4), 64),
        sinusoids(MOVED, 64),
    )
    if kind != "headxl":
        u, v = encoder.fuse.weight.T.chunk(2)
        moved = torch.tanh(absolute @ u + moved @ v)
    states, heads = x + (moved if kind == "inxl" else absolute), []
    for head in range(4):
        own = layer.norm(x + moved if head < 1 else states)
        q, k, v = (t[:, head] for t in (layer.attention.asked(own), *layer.attention.offered(own)))
        heads.append((q @ k.mT / 4).softmax(2) @ v)
    first = layer.fed(states + layer.attention.out(torch.cat(heads, 2)))
    expected = encoder.norm(encoder.layers[1](first, None))
    assert torch.allclose(network.read(IDS, places=MOVED).last_hidden_state, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["relative", "directional"])
def test_the_baselines_know_order_but_no_place(kind):
    network = network_of(kind=kind)
    found = network.read(IDS).last_hidden_state
    shifted = network.read(torch.cat([IDS, IDS], 1), (torch.arange(8) > 3)[None]).last_hidden_state
    assert torch.allclose(found, shifted[:, 4:], atol=1e-5)
    assert not torch.allclose(found.flip(1), network.read(IDS.flip(1)).last_hidden_state, atol=1e-3)


def test_without_attention_no_token_sees_another():
    network = network_of(kind="absolute", attention=False)
    assert torch.allclose(
        network.read(IDS).last_hidden_state[:, :2],
        network.read(IDS[:, :2]).last_hidden_state,
        atol=1e-5,
    )


def test_the_error_rate_is_nltks():
    found, sure, possible = [(0, 0), (1, 2), (2, 2)], [(0, 0), (1, 1)], [(1, 2)]
    expected = alignment_error_rate(Alignment(sure), Alignment(found), Alignment(sure + possible))
    scores = links.link_scores([found], [{"sure": sure, "possible": possible}])
    assert [*scores.values()] == pytest.approx([expected, 2 / 3, 1 / 2])


def test_links_count_from_one_unless_there_is_a_zero(tmp_path):
    texts = write(tmp_path / "a.txt", "a \u3000 ||| x y\nb ||| z\nc ||| w\n")

    def read(content):
        plan = Plan(str(tmp_path / "out"))
        table = plan.add("gold", links.read_aligned, [texts], [write(tmp_path / "links", content)])
        plan.run()
        return [(row["sure"], row["possible"]) for row in tables.read_rows(table)]

    assert (
        read("2-1 1p2\n\n1-1\n")
        == read("1-0 0p1\n\n0-0")
        == [([[1, 0]], [[0, 1]]), ([], []), ([[0, 0]], [])]
    )
    with pytest.raises(UserError, match="line 2: '1-2' links no two words"):
        read("1-1\n1-2\n1-1\n")
    with pytest.raises(UserError, match="ends at line 2"):
        read("1-1\n1-1\n")


def test_a_run_learns_to_align_to_reorder_and_to_translate(trained):
    out, metrics = trained
    assert metrics["aligner_aer"] < metrics["diagonal_aer"]
    assert (
        metrics["unchanged_tau"]
        < metrics["trained_tau"]
        <= metrics["oracle_tau"]
        == pytest.approx(1)
    )
    assert metrics["test_bleu"] > 80
    assert 0 <= metrics["attention_aer"] < 1
    source, _, output = (out / "predictions/test.tsv").read_text().splitlines()[1].split("\t")
    assert lexmill.load(out)([source])[0]["output"] == output


def test_the_subwords_of_a_word_move_together_and_the_end_stays_last(trained, monkeypatch):
    monkeypatch.setattr(btg, "best_places", lambda gains: np.roll(np.arange(len(gains)), 1))
    task = Translate(find_model(f"{trained[0]}/model"))
    text = "dogboat has painted boatboat"
    (example,) = task.sources([{"text": text}])
    moved = [example["input_ids"][n] for n in np.argsort(example["places"])]
    assert moved[-1] == task.tokenizer.eos_token_id
    assert task.tokenizer.decode(moved[:-1]) == "has painted boatboat dogboat"


def test_a_replaced_model_has_its_own_reorderer(trained, tmp_path):
    folder, found = shutil.copytree(trained[0] / "model", tmp_path / "model"), []
    for weight in (-1, 1):
        weights = {"weights": np.full(reorderer.BUCKETS, weight, np.float32)}
        safetensors.numpy.save_file(weights, folder / reorderer.FILE)
        (example,) = Translate(find_model(str(folder))).sources([{"text": "a dog"}])
        found.append(example["places"])
    assert found == [[0, 1, 2], [1, 0, 2]]


def test_too_few_pairs_to_hold_out_still_train_and_dropped_ones_are_reported(tmp_path):
    file = write(tmp_path / "a.csv", "src,tgt\nA dog.,Ein Hund.\nA cat.,\n")
    results = lexmill.run("xlpe", KEYS | {"data.train": file.uri}, out=tmp_path / "out")
    assert "Nothing is scored" in results.summary
    assert "1 an empty side" in (tmp_path / "out/report.html").read_text()


def test_variants_share_their_steps_and_get_a_sign_test(tmp_path):
    variants = {
        "plain": {"positions.kind": "absolute"},
        "zero": {"positions.tau": 0},
        "noisy": {"positions.noise": 1},
    }
    metrics = lexmill.run(
        "xlpe", KEYS | {"variants": variants, "train.max_steps": 2}, out=tmp_path
    ).metrics
    assert len(list(tmp_path.glob("steps/train-*/model"))) == 3
    assert metrics["zero.p_over_plain"] == 1
    assert metrics["noisy.train_loss"] != metrics["train_loss"]


@needs_data
def test_the_reorderer_brings_japanese_nearer_to_english(tmp_path):
    keys = {"data.aligned": DATA / "xlpe/jaen.src-tgt.gz", "data.links": DATA / "xlpe/jaen.gold.gz"}
    metrics = lexmill.run("xlpe", keys | {"reorder.folds": 2}, out=tmp_path).metrics
    assert [round(metrics[key], 3) for key in ("diagonal_aer", "unchanged_tau")] == [0.881, 0.375]
    assert metrics["cross_validated_tau"] > 0.5
