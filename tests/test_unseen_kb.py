"""The recipe `unseen-kb`: flattening, the generator, the reranker, and whole runs."""

import csv
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from support import ROOT

import lexmill
from lexmill import UserError
from lexmill.recipes.unseen_kb.generator import Generate
from lexmill.recipes.unseen_kb.reranking import LearnRerank, flatten
from lexmill.recipes.unseen_kb.settings import Flattening, Reranking
from lexmill.runtime.models import find_model
from lexmill.training import networks
from lexmill.training.settings import Training

SAMPLE = ROOT / "src/lexmill/recipes/unseen_kb/sample"
FILMS, BIRDS = SAMPLE / "films-mentions.csv", SAMPLE / "birds-mentions.csv"
PAIRS = [[901, 1, 2], [902, 3], [903, 4]]


def entity(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


@pytest.fixture(scope="module")
def tiny(steady_bert):
    return {"preset": "tiny", "model": steady_bert, "retrieve.model": steady_bert}


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("joined", [1, 2, 3, 4]),
        ("separated", [0, 1, 2, 0, 3, 0]),
        ("attributes", [901, 1, 2, 902, 3, 903]),
    ],
)
def test_the_three_flattenings(style, expected):
    assert flatten(PAIRS, Flattening(style), 0, 6) == expected


def test_each_regulariser_acts_alone_and_before_the_cut():
    def draws(**how):
        how = Flattening(**how)
        return [flatten(PAIRS, how, 0, 2, np.random.default_rng(seed)) for seed in range(600)]

    dropped = Counter(map(tuple, draws(oov=0.3, shuffle=False)))
    assert dropped.keys() == {(0, 1), (901, 1)}
    assert dropped[0, 1] / 600 == pytest.approx(0.3, abs=0.05)
    assert set(map(tuple, draws(oov=0, shuffle=True))) == {(901, 1), (902, 3), (903, 4)}


def test_tokens_come_from_the_training_kb_and_regularisers_are_off_outside_training(steady_bert):
    task = LearnRerank(
        find_model(steady_bert),
        attributes=("name", "year"),
        flattening=Flattening(rename={"title": "name"}),
        lengths=Reranking(context=1),
    )
    row = {
        "left": "a b",
        "text": "c",
        "right": "d e",
        "entities": [entity(title="[K2]", size="x", year="y")],
    }
    network, (example,) = task.build(torch.float32).eval(), task.encode([row])

    def read(seed):
        ids = task.collate(network, [example | {"seed": [seed]}]).inputs["input_ids"][0]
        return " ".join(task.tokenizer.convert_ids_to_tokens(ids))

    expected = "[CLS] b [M] c [/M] d [SEP] [K1] [ k ##2 ] [K2] y [SEP] x [SEP]"
    assert set(map(read, range(9))) == {expected}
    network.train()
    assert len(set(map(read, range(9)))) > 3


def test_an_unseen_name_stays_first_and_lora_leaves_the_new_tokens_trainable(steady_bert):
    task = LearnRerank(
        find_model(steady_bert), attributes=("text",), lengths=Reranking(entity_length=8)
    )
    ((mention, (pairs,)),) = task.sides(
        [{"text": "a", "entities": [entity(drug="z", text="b " * 9)]}]
    )
    assert "[SEP] z [K1] b" in task.tokenizer.decode(task.joined(mention, pairs)["input_ids"])
    for own, part in ((task, "word_embeddings"), (Generate(task.model), "token_type_embeddings")):
        named = networks.build(own, Training(lora=2)).named_parameters()
        assert {p.requires_grad for name, p in named if part in name} == {True}


def test_a_batch_that_holds_an_entity_twice_does_not_set_it_against_itself(steady_bert):
    task = Generate(find_model(steady_bert), context=4)
    row = {
        "left": "a",
        "text": "b",
        "right": "c",
        "kb": 0,
        "gold": ["1"],
        "entities": [entity(name="b", size="x")],
    }
    examples, network = list(task.encode([row, row, row | {"kb": 1}])), task.build(torch.float32)
    assert examples[0]["mention"]["token_type_ids"] == [0, 0, 1, 0, 0]
    assert task.tokenizer.decode(examples[0]["entity"]["input_ids"]) == "[CLS] b [SEP] x [SEP]"
    assert task.loss(network, task.collate(network, examples[:2]))["loss"] == 0
    assert task.loss(network, task.collate(network, examples[1:]))["loss"] > 0


def test_it_learns_from_two_kbs_and_the_saved_run_links_as_it_was_scored(tiny, tmp_path):
    kbs = [SAMPLE / "birds.jsonl", SAMPLE / "films.csv"]
    settings = tiny | {"data.kb": kbs, "data.test_kb": kbs, "data.repeats": 0}
    settings |= {f"data.{side}": [BIRDS, FILMS] for side in ("train", "dev", "test")}
    settings |= {"flatten.oov": 0, "flatten.shuffle": False, "rerank.train_candidates": 8}
    for stage in ("generator", "train"):
        settings |= {
            f"{stage}.max_steps": 0,
            f"{stage}.epochs": 25,
            f"{stage}.learning_rate": 0.005,
        }
    settings["train.eval_steps"] = settings["generator.eval_steps"] = 1000
    metrics = lexmill.run("unseen-kb", settings, out=(out := tmp_path / "run")).metrics
    assert metrics["dev_accuracy_alone"] > 0.6  # by chance, 1 in 8
    assert metrics["test_films_mentions_recall_at_1"] > 0.9

    lexmill.index(kbs[1], tmp_path / "films", {"encoder": out})
    for path, own in ((BIRDS, {}), (FILMS, {"index": tmp_path / "films"})):
        lexmill.link(out, path, tmp_path / "links.csv", own | {"nil": 0})
        with open(path) as given, open(tmp_path / "links.csv") as found:
            pairs = list(zip(csv.DictReader(given), csv.DictReader(found), strict=True))
        right = sum(row["entity"] == link["id"] for row, link in pairs)
        assert right / len(pairs) == metrics[f"test_{path.stem.replace('-', '_')}_accuracy"]

    saved = transformers.AutoTokenizer.from_pretrained(out / "model")
    assert saved.tokenize("a[K7]b") == ["a", "[K7]", "b"]
    towers = [
        transformers.AutoModel.from_pretrained(out / own)
        for own in ("generator", "generator/mention")
    ]
    assert not torch.equal(*(tower.embeddings.token_type_embeddings.weight for tower in towers))
    assert "Accuracy by type" in (out / "report.html").read_text()


def test_runs_the_ablation_and_further_training(tiny, tmp_path):
    settings = tiny | {
        "runs": 2,
        "ablation": "flattenings",
        "train.max_steps": 1,
        "tune.max_steps": 1,
    }
    settings |= {"data.train": FILMS, "data.kb": SAMPLE / "films.csv", "retrieve.trained": False}
    settings |= {"data.test": BIRDS, "data.test_kb": SAMPLE / "birds.jsonl", "data.tune": BIRDS}
    metrics = lexmill.run("unseen-kb", settings, out=tmp_path).metrics
    for variant in ("", "joined.", "separated.", "attributes."):
        assert metrics[f"{variant}test_accuracy_deviation"] >= 0
    assert len(list(tmp_path.glob("steps/*-tune-*/model"))) == 8
    card = (tmp_path / "model/linker.json").read_text()
    assert '"director"' in card
    assert '"latin"' not in card


def test_mentions_and_knowledge_bases_must_go_together(tiny, tmp_path):
    with pytest.raises(UserError, match="same order"):
        lexmill.run("unseen-kb", tiny | {"data.train": FILMS}, out=tmp_path)
    with pytest.raises(UserError, match=r"films-mentions\.csv names, such as 'f1'"):
        lexmill.run(
            "unseen-kb",
            tiny | {"data.train": FILMS, "data.kb": SAMPLE / "birds.jsonl"},
            out=tmp_path,
        )
