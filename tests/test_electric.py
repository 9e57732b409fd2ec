import json
import math
import shutil
from dataclasses import replace

import jiwer
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, needs_data, sample_sentences, table_of, write
from trainings import make_job

import lexmill
from lexmill import UserError
from lexmill.inference.predictor import Predictor
from lexmill.recipes.electric import lists, reranking
from lexmill.recipes.electric.pipeline import new_encoder
from lexmill.recipes.electric.settings import Shape
from lexmill.recipes.electric.task import OnePass, Pretraining
from lexmill.runtime import reading, tables
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.steps import Plan
from lexmill.tasks.likelihood import Likelihood, PseudoLikelihood
from lexmill.training.loop import train
from lexmill.training.networks import parameter_groups
from lexmill.training.settings import Training

SAMPLE = ROOT / "src/lexmill/recipes/electric/sample"
KEYS = {"preset": "tiny", "train.precision": "fp32", "train.learning_rate": 0.01}
TEXTS = ["a b c d a b c d", "d c b", "b b a c d a"]


@pytest.fixture(scope="module")
def letters(tmp_path_factory):
    plan = Plan(str(tmp_path_factory.mktemp("letters")))
    rows = table_of(plan, "rows", [{"text": text} for text in TEXTS * 2])
    start = plan.add("start", new_encoder, rows, Shape(16, 32, 1, 2, 0), 50, 32, 0)
    plan.run()
    return Model.trained_by(start)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("electric")
    return out, lexmill.run("electric", KEYS | {"train.epochs": 20}, out=out).metrics


def batch_of(task, network, texts):
    examples = task.encode([{"text": text} for text in texts])
    return task.collate(network, [own | {"seed": [len(own["input_ids"])]} for own in examples])


def built(task):
    torch.manual_seed(0)
    return task.build(torch.float32).eval()


def test_no_tower_sees_its_own_token_or_the_padding(letters):
    network = built(Pretraining(letters))
    ids, lengths = torch.tensor([[3, 5, 6, 7, 8, 1, 0, 0]]), torch.tensor([6])
    asked = torch.tensor([[0, 1, 1, 1, 1, 0, 0, 0]]).bool()
    before = network.log_q(ids, lengths, asked)
    for place in range(1, 8):
        after = network.log_q(ids.index_fill(1, torch.tensor([place]), 9), lengths, asked)
        moved = ((after - before).abs().amax(1) > 1e-6).tolist()
        assert moved == [place < 6 and own != place for own in range(1, 5)]


@pytest.mark.parametrize("objective", ["electric", "naive"])
def test_the_loss_is_that_of_the_papers_algorithm(letters, objective):
    task = Pretraining(letters, objective=objective, noise=0.3, weight=1)
    network = built(task)
    batch = batch_of(task, network, TEXTS[:1])
    ids, draws = batch.inputs["ids"][0], batch.inputs["draws"][0]
    n, places = len(ids) - 2, draws.nonzero()[:, 0].tolist()
    asked = torch.tensor([[False, *[True] * n, False]])
    q = network.log_q(ids[None], torch.tensor([len(ids)]), asked).exp()
    samples = {t: int((q[t - 1].cumsum(0) <= draws[t]).sum()) for t in places}
    k, data = len(places), n - len(places) * (objective == "electric")

    def term(replaced, t):
        x = torch.tensor([[samples[at] if at in replaced else own for at, own in enumerate(ids)]])
        p = data * torch.exp(-network.energies({"input_ids": x})[0, t])
        noise = k * q[t - 1, x[0, t]]
        return -torch.log((noise if t in replaced else p) / (p + noise))

    if objective == "electric":
        expected = sum(term(places, t) for t in range(1, n + 1))
    else:
        expected = sum(term([], t) for t in range(1, n + 1)) + sum(term([t], t) for t in places)
    assert k == 2
    assert task.loss(network, batch)["loss"].item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("objective", ["electric", "naive", "electra", "electra-tt", "two-tower"])
def test_a_text_has_the_same_loss_in_any_batch(letters, objective):
    task = Pretraining(letters, objective=objective)
    network = built(task)
    whole = task.loss(network, batch_of(task, network, TEXTS))
    parts = [task.loss(network, batch_of(task, network, [text])) for text in TEXTS]
    for name, value in whole.items():
        assert value.item() == pytest.approx(sum(own[name].item() for own in parts), rel=1e-4)


def test_the_efficient_and_the_naive_loss_learn_one_normalised_distribution(letters, tmp_path):
    shares = {"a": 0.5, "b": 0.3, "c": 0.15, "d": 0.05}
    drawn = np.random.default_rng(0).choice([*shares], (4096, 7), p=[*shares.values()])
    rows = [{"text": " ".join(own)} for own in drawn]
    for objective in ("electric", "naive"):
        task = Pretraining(letters, objective=objective, weight=1)
        job = make_job(tmp_path / objective, task, rows, rows[:8], batch_size=32, epochs=1)
        train(replace(job, settings=Training(1, 32, 0.02, precision="fp32", micro_tokens=9999)))
        network = built(OnePass(find_model(f"{job.folder}/model")))
        ids = task.tokenizer([f"a b a {own} a c b" for own in shares], return_tensors="pt")
        found = torch.exp(-network.energies({"input_ids": ids["input_ids"]})[:, 4])
        assert found.sum().item() == pytest.approx(1, abs=0.15)
        assert found.tolist() == pytest.approx([*shares.values()], abs=0.1)


@pytest.mark.parametrize("kind", ["gpt2", "llama", "gpt_neox", "opt", "openai-gpt"])
def test_a_tree_of_texts_scores_as_each_text_alone(make_model, kind):
    sizes = {"opt": {"word_embed_proj_dim": 32, "ffn_dim": 32}, "gpt2": {}, "openai-gpt": {}}
    folder = make_model(kind, "ForCausalLM", **sizes.get(kind, {"intermediate_size": 32}))
    task = Likelihood(find_model(folder), 64)
    first = sample_sentences()[0][:60]
    texts = [first, first[:30] + " no", first, "", "Something else"]
    found = Predictor(task)([{"texts": texts}, {"texts": ["Other"]}])[0]
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder)
    for text, (total, count) in zip(texts, found, strict=True):
        ids = torch.tensor([[*task.mark, *task.tokenizer(text)["input_ids"], *task.mark]])
        shares = plain(ids).logits[0, :-1].log_softmax(1).gather(1, ids[0, 1:, None])
        assert (total, count) == pytest.approx((shares.sum().item(), len(shares)), rel=1e-4)


def test_each_token_of_a_long_text_is_scored_once(gpt):
    task = Likelihood(find_model(gpt), 33)
    texts = [" ".join(sample_sentences()[:4])[:size] for size in range(90, 300, 7)]
    counts = Predictor(task)([{"texts": texts}])[0][:, 1]
    assert counts.tolist() == [len(task.tokenizer(text)["input_ids"]) + 1 for text in texts]


def test_a_masked_model_hides_one_token_at_a_time(steady_bert):
    task = PseudoLikelihood(find_model(steady_bert))
    plain = transformers.AutoModelForMaskedLM.from_pretrained(steady_bert)
    ids, total = torch.tensor(task.tokenizer("the plants are safe")["input_ids"]), 0
    for place in range(1, len(ids) - 1):
        shown = ids.index_fill(0, torch.tensor([place]), task.tokenizer.mask_token_id)
        total += plain(shown[None]).logits[0, place].log_softmax(0)[ids[place]].item()
    found = Predictor(task)([{"texts": ["a", "the plants are safe"]}])[0]
    assert found[1].tolist() == pytest.approx([total, len(ids) - 2], rel=1e-4)


def test_pretraining_lowers_the_word_errors_and_the_model_scores_any_text(trained):
    out, metrics = trained
    assert metrics["own_test_wer"] < metrics["test_start_wer"] / 2
    assert metrics["own_pairs_accuracy"] > 0.7
    good, bad, none = lexmill.load(out)(
        ["The doctor lit the fire.", "FIRE THE THE LIT DOCTOR", "?"]
    )
    assert good["log_likelihood"] > bad["log_likelihood"]
    assert (good["tokens"], none["problem"]) == (5, "no word")
    chosen = (out / "predictions/own-test.tsv").read_text().splitlines()[1:]
    rows = [line.split("\t") for line in (SAMPLE / "test.tsv").read_text().splitlines()[1:]]
    wer = jiwer.wer([*{r[0]: r[3] for r in rows}.values()], [c.split("\t")[1] for c in chosen])
    assert metrics["own_test_wer"] == pytest.approx(100 * wer)


def test_every_objective_trains_and_electra_is_no_scorer(gpt, tmp_path):
    keys = KEYS | {"ablation": "objectives", "train.max_steps": 2}
    metrics = lexmill.run("electric", keys, out=tmp_path / "all").metrics
    scored = [key.partition(".")[0] for key in metrics if key.endswith(".own_test_wer")]
    assert scored == ["masked", "electra-tt", "two-tower"]
    assert math.isfinite(metrics["electra.train_loss"])
    lexmill.run(
        "electric", KEYS | {"objective": "electra", "train.max_steps": 1}, out=tmp_path / "e"
    )
    given = {"data.dev": SAMPLE / "dev.tsv", "scorers": tmp_path / "e"}
    with pytest.raises(UserError, match="logits are no energies"):
        lexmill.run("electric", given, out=tmp_path / "no")
    metrics = lexmill.run(
        "electric", given | {"scorers": [gpt, tmp_path / "all"]}, out=tmp_path / "two"
    ).metrics
    assert sum(key.endswith("_dev_weight") for key in metrics) == 3


@pytest.mark.parametrize("task", ["classify", "qa", "tag"])
def test_the_encoder_is_fine_tuned_like_any_other(trained, task, tmp_path):
    keys = {"task": task, "model": trained[0] / "model", "train.layer_decay": 0.8, "preset": "tiny"}
    metrics = lexmill.run("finetune", keys | {"train.max_steps": 2}, out=tmp_path).metrics
    assert math.isfinite(metrics["dev_loss"])
    assert json.loads((tmp_path / "model/config.json").read_text())["architectures"][0].startswith(
        "ElectraFor"
    )


def test_the_rate_falls_from_the_head_to_the_embeddings(bert):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(bert)
    groups = parameter_groups(network, Training(layer_decay=0.5))
    factors = {weight: group["factor"] for group in groups for weight in group["params"]}
    layers, base = network.bert.encoder.layer, network.bert
    parts = network.classifier, base.pooler, layers[1], layers[0], base.embeddings
    assert [{factors[w] for w in own.parameters()} for own in parts] == [
        {1},
        {1},
        {0.5},
        {0.25},
        {0.125},
    ]


def test_a_model_that_lost_its_head_is_refused(trained, tmp_path):
    shutil.copytree(trained[0] / "model", tmp_path / "m", ignore=shutil.ignore_patterns("pretr*"))
    with pytest.raises(UserError, match=r"lacks pretraining\.safetensors"):
        lexmill.load(tmp_path / "m")(["a text"])


def read(tmp_path, path, side="dev", **parts):
    plan = Plan(str(tmp_path / "out"))
    table = plan.add("lists", lists.read_lists, reading.find_files([str(path)]), side, parts)
    plan.run()
    return list(tables.read_rows(table))


def test_the_three_layouts_give_one_list(tmp_path):
    paper = {
        "u-1-A": {
            "hyp_10": {"score": -2.5, "text": ""},
            "hyp_2": {"score": -1, "text": "A B"},
            "ref": "A C",
        }
    }
    write(tmp_path / "json/dev.json", json.dumps(paper, indent=1))
    write(tmp_path / "csv/dev.csv", "Lists\n\nID;Text;Score;Ref\nu-1-A;A B;-1;A C\nu-1-A;;-2,5;\n")
    for rank, text, score in ((2, " A B", "-1"), (10, "", "-2.5, device='cuda:0'")):
        write(tmp_path / f"esp/dev/{rank}best_recog/text", f"u-1-A{text}\n")
        write(tmp_path / f"esp/dev/{rank}best_recog/score", f"u-1-A tensor({score})\n")
    write(tmp_path / "esp/dev/references/ref.trn", "A C\t(u-1-u-1-A)\n")
    row = {
        "id": "u-1-A",
        "set": "dev",
        "reference": "A C",
        "texts": ["A B", ""],
        "scores": [-1, -2.5],
    }
    assert [read(tmp_path, tmp_path / own) for own in ("json", "csv", "esp")] == [[row]] * 3
    with pytest.raises(UserError, match="has no 'ctc'"):
        read(tmp_path, tmp_path / "csv", ctc=1.0)
    with pytest.raises(UserError, match="has no reference"):
        read(tmp_path, write(tmp_path / "bare.csv", "id,text,score\n1,a,0\n").uri)


def test_lists_that_share_an_id_or_lack_a_text_are_refused(tmp_path):
    for word in "ab":
        write(tmp_path / f"same/{word}/nbest.csv", f"id,text,score,ref\n1,{word},0,{word}\n")
    with pytest.raises(UserError, match="nbest, 1: two different lists have this id"):
        read(tmp_path, tmp_path / "same")
    null = write(tmp_path / "a.json", '{"u": {"ref": "a", "hyp_1": {"score": 1, "text": null}}}')
    with pytest.raises(UserError, match="a hypothesis has no text"):
        read(tmp_path, null.uri)


def test_test_lists_never_tune_and_are_scored_whole(gpt, tmp_path):
    some = write(tmp_path / "some.csv", "id,text,score,ref\n1,a,0,a\n2,b,0,\n").uri
    for test, cause in ((SAMPLE / "dev.tsv", "is in both"), (some, "2 has no reference")):
        keys = {"scorers": gpt, "data.dev": SAMPLE / "dev.tsv", "data.test": test}
        with pytest.raises(UserError, match=cause):
            lexmill.run("electric", keys, out=tmp_path / "out")


def test_text_without_spaces_names_its_setting(tmp_path):
    keys = KEYS | {"data.train": write(tmp_path / "a.txt", "你好世界。\n再见。\n").uri}
    with pytest.raises(UserError, match="speech=no"):
        lexmill.run("electric", keys, out=tmp_path / "out")


@given(
    st.lists(st.lists(st.tuples(st.integers(-3, 0), st.integers(-3, 0)), min_size=1), min_size=1)
)
def test_the_best_hypothesis_is_chosen_and_of_equals_the_first(scores):
    rows = [
        {
            "reference": "a",
            "texts": ["a"] * len(own),
            "scores": [a for a, _ in own],
            "scorer": [b for _, b in own],
        }
        for own in scores
    ]
    found = reranking.Lists.of(rows)
    expected = [np.argmax([a + b / 2 for a, b in own]) for own in scores]
    assert (found.chosen(0.5, 1) - found.starts).tolist() == expected


@needs_data
def test_the_real_lists_have_their_known_error_rates(tmp_path):
    path = DATA / "electric/librispeech-10best.tar.xz"
    for side, count, *wers in (("dev", 716, 3.94, 4.36), ("test", 735, 3.51, 3.91)):
        for parts, wer in zip(({}, {"decoder": 0.6, "ctc": 0.4}), wers, strict=True):
            rows = [row | {"scorer": [0] * 10} for row in read(tmp_path, path, side, **parts)]
            found = reranking.Lists.of(rows)
            assert (len(rows), round(found.wer(found.errors[found.chosen(0, 0)]), 2)) == (
                count,
                wer,
            )
