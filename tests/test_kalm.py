import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import ROOT, write

import lexmill
from lexmill import UserError
from lexmill.recipes.kalm import gazetteers
from lexmill.recipes.kalm.lexicon import lexicon_of
from lexmill.recipes.kalm.settings import Decoding, Shape
from lexmill.recipes.kalm.task import Typed
from lexmill.runtime import tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Plan

SAMPLE = ROOT / "src/lexmill/recipes/kalm/sample"
KEYS = {
    "preset": "tiny",
    "train": {"epochs": 12, "batch_size": 32, "learning_rate": 0.05, "precision": "fp32"},
    "lstm.dropout": 0,
    "data.held_out": 0,
    "decode.prior": 0.4,
}
WORDS = ["Yesterday", "Ada", "flew", "to", "Jordan", "."]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("kalm")
    return out, lexmill.run("kalm", KEYS | {"damage.shares": "1"}, out=out).metrics


def fresh(trained, ways, **shape):
    (folder,) = trained[0].glob("steps/train-lexicon-*/model")
    task = Typed(Model(str(folder), str(folder)), 32, Shape(16, 8, 2, 4, **shape), ways)
    torch.manual_seed(0)
    return task, task.build(torch.float32).eval()


def states(task, network, *rows):
    batch = task.collate(network, list(task.encode([{"words": words} for words in rows])))
    return network(batch.inputs["input_ids"], batch.inputs["lengths"])


def entries(tmp_path, *patterns):
    plan, lists = Plan(str(tmp_path / "out")), gazetteers.find_lists(list(map(str, patterns)))
    table = plan.add("lists", gazetteers.read_lists, lists, ["name"])
    plan.run()
    return [(row["type"], " ".join(row["words"]), row["count"]) for row in tables.read_rows(table)]


def test_context_decides_a_name_of_two_types_and_wrong_lists_give_wrong_types(trained):
    out, metrics = trained
    assert metrics["test_f1"] > 0.9 > metrics["prior_test_f1"]
    assert metrics["corrupt_100_test_f1"] < 0.3
    assert max(metrics["kalm_perplexity"], metrics["plain_perplexity"]) < 4
    found = lexmill.load(out)(
        ["Yesterday Jordan flew to Jordan.", "It rained all day in Zanzibar."]
    )
    spans = [(span["text"], span["label"]) for own in found for span in own["spans"]]
    assert spans == [("Jordan", "PER"), ("Jordan", "LOC"), ("Zanzibar", "LOC")]
    assert "Harm to the lists" in (out / "report.html").read_text()


def test_predict_gives_what_was_scored_from_a_moved_model(trained, tmp_path):
    model = shutil.copytree(trained[0] / "model", tmp_path / "moved")
    lexmill.predict(model, SAMPLE / "test.conll", tmp_path / "a.conll")
    assert (tmp_path / "a.conll").read_text() == (trained[0] / "predictions/test.conll").read_text()
    assert len(lexmill.load(model)([{"words": ["Ada"] * 999}])[0]["tags"]) == 999


def test_the_prior_alone_asks_the_network_only_for_the_texts_own_unknown_mark(trained):
    task, network = fresh(trained, 2)
    task, passes = replace(task, decode=Decoding(prior=1)), []
    network.register_forward_hook(lambda *_: passes.append(1))
    known, marked = (
        task.predict(network, task.collate(network, list(task.encode([{"words": words}]))))[0]
        for words in (WORDS, [*WORDS, "<unk>"])
    )
    assert passes == [1]
    assert torch.equal(known, marked[:-1])
    assert marked[-1].sum().item() == pytest.approx(1)


def test_no_training_follows_from_any_tag(trained):
    manifests = {
        path.parent.name: json.loads(path.read_text())["step"]
        for path in trained[0].glob("steps/*/_manifest.json")
    }

    def functions(name):
        return {manifests[name]["function"]}.union(*map(functions, manifests[name]["inputs"]))

    trainings = [name for name, own in manifests.items() if own["function"] == "fit"]
    assert len(trainings) == 4
    assert all("read_tagged" not in functions(name) for name in trainings)


@pytest.mark.parametrize("feedback", [True, False])
@pytest.mark.parametrize("ways", [1, 2])
@torch.no_grad()
def test_no_word_sees_itself_and_all_words_shares_sum_to_one(trained, ways, feedback):
    task, network = fresh(trained, ways, feedback=feedback)
    contexts, types = states(task, network, WORDS)
    changed = (states(task, network, [*WORDS[:2], "hired", *WORDS[3:]])[0] != contexts).any(1)
    assert changed[:6].tolist() == [ways == 2] * 2 + [False] + [True] * 3
    torch.testing.assert_close(
        states(task, network, ["to"], WORDS, WORDS * 2)[0][3 - ways :][: len(contexts)], contexts
    )
    every = torch.arange(len(task.tokenizer))
    shares = network.log_shares(contexts[[1] * len(every)], types[[1] * len(every)], every).exp()
    assert float(shares.sum()) == pytest.approx(1)


@torch.no_grad()
def test_feedback_joins_a_word_with_the_type_that_was_expected_of_it(trained):
    reader, words = fresh(trained, 1)[1].readers[0], torch.randn(1, 2, 16)
    found = reader(words, torch.tensor([2]))
    first = reader.cells[0](torch.cat([words[:, 0], torch.zeros(1, 4)], 1))
    top = reader.cells[1](first[0])
    expected = (reader.gate.shrink(top[0]) @ reader.gate.types.T).softmax(1) @ reader.gate.types
    second = reader.cells[1](reader.cells[0](torch.cat([words[:, 1], expected], 1), first)[0], top)
    torch.testing.assert_close(found[0], torch.cat([top[0], second[0]]))


def test_the_vocabularies_and_the_prior(trained):
    task = fresh(trained, 2)[0]
    lexicon, known = lexicon_of(task.model), task.tokenizer.get_vocab()
    kinds = {w: [known[w] in own for own in lexicon.members] for w in ("<unk>", "flew", "Jordan")}
    assert lexicon.types == ["LOC", "ORG", "PER"]
    assert kinds["<unk>"] == [True] * 4
    assert kinds["flew"] == [True, False, False, False]
    assert (kinds["Jordan"][0], kinds["Jordan"][1], kinds["Jordan"][3]) == (False, True, True)
    priors = np.array([lexicon.prior(word) for word in ("ADA", "Oslo", "Unheard", "unheard")])
    assert priors.argmax(1).tolist() == [3, 1, 1, 0]
    assert priors.min() > 0
    np.testing.assert_allclose(priors.sum(1), 1, rtol=1e-5)


def test_lower_case_text_an_empty_cell_tags_in_a_txt_and_a_type_without_a_list(tmp_path):
    text = (SAMPLE / "train.txt").read_text().lower()
    tagged = "-DOCSTART- -X- O\n\nN NN B-MISC\noslo NN B-LOC\n"
    files = {"a.csv": f"id,text\n1,\n2,{' '.join(text.split())}\n", "train.txt": tagged}
    paths = [write(tmp_path / name, own).uri for name, own in files.items()]
    keys = {"data.train": paths, "data.test": paths[1], "data.gazetteers": SAMPLE / "names"}
    metrics = lexmill.run(
        "kalm", KEYS | keys | {"train.max_steps": 1}, out=tmp_path / "run"
    ).metrics
    assert metrics["test_recall"] < 1
    model = tmp_path / "run/model"
    assert "B-LOC" not in (model / "tokenizer.json").read_text()
    assert "oslo" in json.loads((model / "lexicon.json").read_text())["general"]


def test_lists_in_any_layout(tmp_path):
    write(tmp_path / "a/per.txt", "MARY\r\n\r\nJOSÉ\r\n".encode("cp1252"))
    write(tmp_path / "a/Loc/cities.csv", "Cities\nCountry;Name;Count\nUK;St. Ives;7\n")
    write(tmp_path / "a/Loc/more", "Oslo\t3\nUSA\n")
    write(tmp_path / "a/README.md", "Lists")
    places = [("LOC", "St. Ives", 7), ("LOC", "Oslo", 3), ("LOC", "USA", 1)]
    people = [("PER", "Mary", 1), ("PER", "José", 1)]
    assert entries(tmp_path, tmp_path / "a") == places + people
    assert entries(tmp_path, tmp_path / "a/*") == places + people
    assert entries(tmp_path, tmp_path / "a/per.txt") == people
    assert entries(tmp_path, tmp_path / "a/per.txt", tmp_path / "a/Loc") == places + people
    with pytest.raises(UserError, match="unpack it"):
        entries(tmp_path, write(tmp_path / "names.zip", "PK").uri)
    with pytest.raises(UserError, match=r"Set data\.name_columns"):
        entries(tmp_path, write(tmp_path / "b/org.csv", "firm,size\nAcme,3\n").uri)


def test_the_papers_preset_with_extra_text_removal_and_the_ablation(tmp_path):
    keys = {
        "preset": "paper",
        "lstm.units": 8,
        "lstm.word_size": 8,
        "train.max_steps": 1,
        "ablation": "parts",
    }
    keys |= {"data.train": SAMPLE / "train.txt", "data.gazetteers": SAMPLE / "names"}
    keys |= {
        "data.extra": write(tmp_path / "a.txt", "Quokkas smile.").uri,
        "data.test": SAMPLE / "test.conll",
    }
    metrics = lexmill.run(
        "kalm", keys | {"damage": {"shares": "1", "kind": "remove"}}, out=tmp_path / "run"
    ).metrics
    assert metrics["remove_100_lists_test_f1"] == 0 < metrics["lists_test_f1"]
    assert metrics["basic.test_f1"] < metrics["test_f1"]
    assert "Quokkas" in (tmp_path / "run/model/tokenizer.json").read_text()
