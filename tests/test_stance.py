"""The recipe `stance`: its prompt, loss, weights, readers and side objectives, and whole runs."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from support import DATA, ROOT, needs_data, table_of, write
from torch.nn import functional
from trainings import stance_inputs

import lexmill
from lexmill.formats.synonyms import read_thesaurus
from lexmill.recipes.stance import sets
from lexmill.recipes.stance.files import find_sets
from lexmill.recipes.stance.network import first_weights
from lexmill.recipes.stance.rows import join_sets, swap_words
from lexmill.recipes.stance.settings import PRESETS, Data, Objective
from lexmill.recipes.stance.side import OBJECTIVES
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import find_model
from lexmill.runtime.steps import Plan
from lexmill.tasks.cloze import Cloze
from lexmill.training.engines import Engine
from lexmill.training.passes import AfterStep, Stepper
from lexmill.training.settings import Training

SAMPLE = ROOT / "src/lexmill/recipes/stance/sample"
PROMPT = "the {text} is {mask} of {pair}"


def prepared(model, route="stance", **changes):
    task, rows = stance_inputs(model, **changes)
    own = [row for row in rows if row["route"] == route][:6]
    encoded = [one | {"seed": [0, 0, n]} for n, one in enumerate(task.encode(own))]
    return task, task.build(torch.float32).train(), encoded


@given(st.integers(1, 60), st.integers(0, 60))
def test_the_longer_part_is_cut_first_and_the_mask_stays(bert, text, topic):
    task = Cloze(find_model(bert), 32, ("for",), PROMPT)
    (one,) = task.encode([{"text": "a " * text, "pair": "b " * topic}])
    while text + topic > 32 - 6:
        text, topic = (text - 1, topic) if text > topic else (text, topic - 1)
    words = ["[CLS]", "the", *"a" * text, "is", "[MASK]", "of", *"b" * topic, "[SEP]"]
    assert task.tokenizer.convert_ids_to_tokens(one["input_ids"]) == words
    assert words[one["at"]] == "[MASK]"
    assert [words[at] for at in one["filled"]] == [*"a" * text, *"b" * topic]


def test_the_last_layer_skips_all_but_the_mask_and_the_scores_stay(steady_bert):
    task = Cloze(find_model(steady_bert), 64, ("for", "not so"), PROMPT, label_norm=5)
    network = task.build(torch.float32)
    encoded = list(task.encode([{"text": "a " * n, "pair": "b"} for n in (1, 9, 4)]))
    batch, widths = task.collate(network, encoded), []
    last = network.encoder.layer[-1].output.dense
    with last.register_forward_pre_hook(lambda _, args: widths.append(args[0].shape[1])):
        ours = task.predict(network, batch)
    assert widths == [3]
    table = network.get_input_embeddings().weight
    words = [table[task.tokenizer.encode(w, add_special_tokens=False)].mean(0) for w in task.labels]
    states = [network(torch.tensor([e["input_ids"]]))[0][0, e["at"]] for e in encoded]
    theirs = torch.stack(states) @ (5 * functional.normalize(torch.stack(words))).T
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_a_mask_or_a_slot_in_a_text_stays_text(bert):
    task = Cloze(find_model(bert), 64, ("for",), PROMPT)
    (one,) = task.encode([{"text": "[MASK] {mask}", "pair": "[MASK]"}])
    assert one["input_ids"].count(task.tokenizer.mask_token_id) == 1


@pytest.mark.parametrize("balance", [False, True])
def test_the_loss_is_bce_on_the_sets_own_labels_and_drawn_synonyms(steady_bert, balance):
    task, _, encoded = prepared(steady_bert, weighting="scaled", negatives=9, balance=balance)
    network = replace(task, routes=()).build(torch.float32).train()
    losses, expected = task.loss(network, task.collate(network, encoded)), [0, 0]
    embeddings = network.encoder.get_input_embeddings().weight
    for one in encoded:
        right, own = task.labels[one["label"]], task.sets[one["group"]]
        state = network.encoder(torch.tensor([one["input_ids"]]))[0][0, one["at"]]
        wrong = {s for word in own if word != right for s in task.synonyms.get(word, ())}
        for word in {*own, *wrong - set(task.synonyms.get(right, ()))}:
            vector = embeddings[task.tokenizer.encode(word, add_special_tokens=False)].mean(0)
            bce = functional.binary_cross_entropy_with_logits(
                state @ vector, torch.tensor(float(word == right))
            )
            expected[one["group"]] += (
                bce * network.set_weights[one["group"]] * one["rarity"] ** balance
            )
    found = [losses[f"set {n}"].item() for n in (0, 1)]
    assert found == pytest.approx([value.item() for value in expected], rel=1e-4)

    (losses["set 0"] + losses["set 1"]).backward()
    unseen = set(task._label_ids.flatten().tolist()) - {
        -1,
        *(t for e in encoded for t in e["input_ids"]),
    }
    assert unseen
    assert not embeddings.grad[sorted(unseen)].any()


def test_with_shared_words_a_set_learns_against_those_that_it_lacks(steady_bert):
    task, network, encoded = prepared(steady_bert, negatives=0)
    task = replace(task, shared=("against", "in favour", "none"))
    for trains, expected in ((True, {*task.shared}), (False, {"against", "in favour"})):
        (roles,) = task.collate(network.train(trains), encoded[:1]).targets
        assert {task.labels[n] for n in roles.nonzero()[:, 0]} == expected


def test_mlm_masks_only_the_rows_own_words_and_takes_its_share(steady_bert):
    task, network, encoded = prepared(steady_bert, mlm=0.5, mlm_rate=0.4)
    one, counts = encoded[0], set()
    for seed in range(60):
        words = task.collate(network, [one | {"seed": [seed]}]).inputs["words"]
        places = words.targets[0].tolist()
        masks = (words.inputs["input_ids"][0] == task.tokenizer.mask_token_id).nonzero()[:, 0]
        assert set(places) <= set(one["filled"])
        assert masks.tolist() == sorted([*places, one["at"]])
        counts.add(len(places))
    assert (min(counts), max(counts)) == (1, int(0.4 * len(one["filled"])))
    batch, quarter = task.collate(network, encoded), replace(task, how=replace(task.how, mlm=0.25))
    ours, theirs = task.loss(network, batch), quarter.loss(network, batch)
    assert ours["words"].item() == pytest.approx(2 * theirs["words"].item())
    assert ours["set 0"].item() == pytest.approx(theirs["set 0"].item() * 2 / 3)


def test_noise_is_bounded_drawn_thrice_and_only_for_training(steady_bert):
    task, network, encoded = prepared(steady_bert, noise=0.1)
    noise = task.collate(network, encoded).inputs["noise"]
    assert noise.shape == (6, 3, 32)
    assert -0.1 <= noise.min() < -0.09 < 0.09 < noise.max() <= 0.1
    assert not task.collate(network.eval(), encoded).inputs["noise"].any()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("equal", [1, 1]),
        ("scaled", [2 / 9, 16 / 9]),
        ("inverse", [9 / 2, 9 / 16]),
        ("uncorrected", [1 / 9, 8 / 9]),
    ],
)
def test_the_weightings(name, expected):
    found = first_weights([1, 2**10], Objective(weighting=name))  # (2**10)**0.3 is 8
    assert found.tolist() == pytest.approx(expected)


def after_step(task, network, encoded, held_out=None):
    stepper = Stepper(task, Engine(task, network, Training(precision="fp32")))
    task.after_step(network, AfterStep(stepper, encoded, 0, {0: held_out}))
    return network.set_weights


def test_random_weights_are_drawn_at_each_step(steady_bert):
    task, network, _ = prepared(steady_bert, weighting="random")
    drawn = torch.stack([after_step(task, network, [{"seed": [n]}]).clone() for n in range(200)])
    assert drawn.sum(1).tolist() == pytest.approx([2] * 200)
    assert (drawn[:, 0] / drawn[:, 1]).log().std() == pytest.approx(0.1 * 2**0.5, rel=0.2)


def test_tartan_raises_a_set_by_its_gradients_cosine_with_that_of_dev(steady_bert):
    task, network, encoded = prepared(steady_bert, weighting="tartan")
    by_set, gradients = [[e for e in encoded if e["group"] == n] for n in (0, 1)], []
    for number, own in enumerate(by_set):
        loss = task.loss(network.eval(), task.collate(network, own))[f"set {number}"]
        slopes = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
        gradients.append(torch.cat([slope.flatten() for slope in slopes]))
    cosines = torch.tensor([1, functional.cosine_similarity(*gradients, dim=0)])
    found = after_step(task, network, encoded, held_out=by_set[0])
    torch.testing.assert_close(found, (0.05 * cosines).softmax(0))
    assert all(parameter.grad is None for parameter in network.parameters())


def test_the_discriminator_gives_the_encoder_its_gradient_reversed(steady_bert):
    task, network, encoded = prepared(steady_bert, "language")
    batch, weight = task.collate(network, encoded), network.encoder.get_input_embeddings().weight
    mask = batch.inputs["attention_mask"][..., None]
    logits = network.heads["language"]((network.states(batch.inputs) * mask).sum(1) / mask.sum(1))
    plain = functional.cross_entropy(logits, batch.targets, reduction="sum")
    both = [weight, network.heads["language"].weight]
    ours, theirs = (
        torch.autograd.grad(x, both) for x in (task.loss(network, batch)["language"], plain)
    )
    torch.testing.assert_close(ours, (-theirs[0], theirs[1]), atol=1e-4, rtol=1e-3)


def test_a_word_points_at_the_first_token_of_its_head(bert):
    task = Cloze(find_model(bert))
    (one,) = OBJECTIVES["parse"].encode(task, [{"words": ["xq", "is", "a"], "heads": [2, 0, 1]}])
    assert one["targets"] == [-100, 3, -100, 0, 1, -100]


def test_simcse_has_hard_negatives_and_no_rival_that_is_the_same_text(steady_bert):
    task, network, _ = prepared(steady_bert)
    triples = [("a", "b", "c"), ("d", None, None), ("a", "e", None)]
    rows = [{"text": t, "pair": p, "negative": n} for t, p, n in [*triples, ("f", "b", None)]]
    simcse = OBJECTIVES["simcse"]
    batch = simcse.collate(task, network, [*simcse.encode(task, rows)])
    assert "".join(task.tokenizer.decode(batch.inputs["input_ids"][:, 1]).split()) == "adafbdebc"
    roles = [[2, 1, 1, 0, 1], [1, 2, 1, 1, 1], [1, 1, 2, 1, 1], [0, 1, 1, 2, 1]]
    assert batch.targets.tolist() == roles
    twice = simcse.collate(task, network, [*simcse.encode(task, rows)] * 2)
    losses = [simcse.loss(task, network, one).item() for one in (batch, twice)]
    assert 2 * losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_each_word_is_drawn_from_itself_and_its_neighbours(tmp_path):
    file = write(tmp_path / "near.txt", "# note\nBig: large, huge\n\ncat\tlion\nalone\n")
    thesaurus, random = read_thesaurus([file]), np.random.default_rng(0)
    assert thesaurus == {"big": ["huge", "large"], "cat": ["lion"]}
    found = {swap_words("A Big cat, scat!", thesaurus, random) for _ in range(99)}
    assert found == {f"A {a} {b}, scat!" for a in ("Big", "huge", "large") for b in ("cat", "lion")}


def read(path, out, shared=False, words=None):
    ((name, files),) = find_sets(Data(train=(str(path),)))[0].items()
    how = sets.Reading.of(name, Data(words=words or {}), shared=shared, topic=True)
    table = (plan := Plan(str(out))).add("read", sets.read_set, files, how)
    plan.run()
    return name, [(row["text"], row["pair"], row["label"]) for row in tables.read_rows(table)]


@pytest.mark.parametrize(
    ("file", "content", "name", "own", "shared"),
    [
        (
            "arc-train.json",
            '{"premise": "P", "hypothesis": "T", "label": 3}',
            "arc",
            "disagreeing with",
            "against",
        ),
        (
            "semeval2016t6-dev.json",
            '{"premise": "P", "hypothesis": "T", "label": 1}',
            "semeval2016t6",
            "in favour",
            "in favour",
        ),
        ("trans_nlpcc-test.tsv", '7\t"P"\t"T"\tNONE', "trans_nlpcc", "neutral", "discussing"),
        ("ans/test.csv", "s1,s2,stance\nT,P,agree", "ans", "paraphrase of", "in favour"),
        ("vast-dev.csv", "post,topic_str,label\nT,P,2.0", "vast", "neutral", "discussing"),
        (
            "twitter2015-train.tsv",
            "index\t#1 Label\t#2 ImageID\t#3 String\t#3 String\n1\t0\ti\tT\tP",
            "twitter2015",
            "negative",
            "against",
        ),
        (
            "Mine_Train.csv",
            "My notes\n\nTopic;Text;Stance\nP;T;In_Favor",
            "mine",
            "in favor",
            "in favour",
        ),
    ],
)
def test_the_formats_of_sets(tmp_path, file, content, name, own, shared):
    write(tmp_path / file, content + "\n")
    assert read(tmp_path / file, tmp_path / "out") == (name, [("T", "P", own)])
    assert read(tmp_path / file, tmp_path / "out", shared=True) == (name, [("T", "P", shared)])


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("mine.csv", "text,topic,label\nT,P,1", "data.words.mine="),
        ("nlpcc.csv", "text,topic,label\nT,P,1", "nothing says what the label 1 means"),
        ("ibmcs.csv", "text,topic,label\nT,P,neutral", "none of con, pro"),
        ("mine.csv", "text,label\nT,pro", "no topic"),
        ("mine.csv", "text,topic,label\nT,P,maybe", "labels=own"),
    ],
)
def test_labels_and_topics_are_not_guessed(tmp_path, file, content, message):
    write(tmp_path / file, content + "\n")
    with pytest.raises(UserError, match=message):
        read(tmp_path / file, tmp_path / "out", shared=True)


@needs_data
@pytest.mark.parametrize(
    ("path", "counts"),
    [
        ("semeval2016t6/trainingdata.txt.gz", [1342, 741, 731]),
        ("nlpcc/evasampledata4-TaskAA.txt.gz", [1209, 612, 1165]),
        ("xstance/valid.jsonl.gz", [1967, 1959]),
        ("vast/vast_test-part.csv.gz", [476, 456]),
    ],
)
def test_the_public_sets_as_they_come(tmp_path, path, counts):
    name, rows = read(DATA / "stance" / path, tmp_path, shared=True)
    assert name.startswith(path.partition("/")[0])
    assert np.unique([label for *_, label in rows], return_counts=True)[1].tolist() == counts


def test_a_column_of_notes_is_not_the_text_and_ones_own_words_name_numbers(tmp_path):
    write(tmp_path / "mine.csv", "text,topic,label,comment,question\nT,P,1,note,q\nU,P,NA,,\n")
    found = read(tmp_path / "mine.csv", tmp_path / "out", words={"Mine": ("against", "In_Favour")})
    assert found == ("mine", [("T", "P", "in favour")])


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("test_de.csv test_fr.csv", "de fr"),
        ("de/x.csv fr/x.csv", "de_x fr_x"),
        ("n.de.csv.gz n.fr.csv", "n_de n_fr"),
        ("xstance/test_de.jsonl xstance/test_fr.jsonl", "xstance_de xstance_fr"),
        ("a-test-00000-of-00002.parquet a-test-00001-of-00002.parquet", "a"),
    ],
)
def test_files_that_differ_in_more_than_a_shard_are_two_sets(tmp_path, paths, names):
    files = tuple(write(tmp_path / path, "").uri for path in paths.split())
    assert list(find_sets(Data(test=files))[2]) == names.split()


@pytest.mark.parametrize("line", ['{"big": ["large"]}', "big = large", "big\tlarge\t0.93"])
def test_other_forms_of_synonyms_are_refused(tmp_path, line):
    with pytest.raises(UserError, match="line 1: expected words alone"):
        read_thesaurus([write(tmp_path / "near.txt", line + "\n")])


def test_labels_and_sets_count_alike_in_the_choice_of_a_checkpoint(tmp_path):
    plan = Plan(str(tmp_path))
    given = ["aaab", "cccccccdde"]
    own = [table_of(plan, name, [{"text": "t", "label": c} for c in name]) for name in given]
    joined = plan.add("rows", join_sets, list(enumerate(own)), [], [], 1, 0)
    plan.run()
    for key, expected in (("rarity", [2, 2, *[10 / 3] * 3]), ("stake", [3.5, 3.5, *[7 / 3] * 3])):
        sums = [sum(r[key] for r in tables.read_rows(joined) if r["label"] == c) for c in "abcde"]
        assert sums == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prompt": "{text} {mask}" + " a" * 120}, "leaves no room"),
        ({"prompt": "{text} {mask} {target}"}, "no slot {target}"),
        ({"prompt": "{text} {topic}"}, "needs {text} and {mask}"),
        ({"data.words.twon": "a,b"}, "Did you mean 'town'"),
        ({"loss.mlm": 0.5}, "without its head"),
        ({"loss.weighting": "tartan", "train.zero": 3}, "whole weights"),
    ],
)
def test_mistakes_are_named(tmp_path, bert, changes, message):
    with pytest.raises(UserError, match=message):
        lexmill.run("stance", {"model": bert} | changes, out=tmp_path)


def test_a_folder_trains_on_english_and_chooses_on_no_other_language(tmp_path):
    for name in ("arc-train", "arc-dev", "vast-train", "nlpcc-train", "nlpcc-dev", "nlpcc-test"):
        write(tmp_path / f"{name}.json", "")
    for name in ("arc-train.json.bak", "~$arc-train.json", "sardistance-train.json"):
        write(tmp_path / name, "")
    found = find_sets(Data(str(tmp_path)))
    assert [list(side) for side in found] == [["arc", "vast"], ["arc"], ["nlpcc"]]
    (file,) = find_sets(Data(str(tmp_path), test=("NLPCC-dev",)))[2]["nlpcc"]
    assert file.name == "nlpcc-dev.json"
    write(tmp_path / "arc-train.csv", "")
    with pytest.raises(UserError, match="one split of one set"):
        find_sets(Data(str(tmp_path)))


def test_a_whole_run_learns_and_predict_gives_its_scores(tmp_path, steady_bert):
    file, out = SAMPLE / "town-train.json", tmp_path / "run"
    settings = {"model": steady_bert, "data.train": file, "data.test": file, "data.held_out": 0}
    settings |= {"train.epochs": 80, "train.learning_rate": 3e-3, "train.precision": "fp32"}
    metrics = lexmill.run("stance", settings | {"train.freeze": ""}, out=out).metrics
    assert metrics["test_town_macro_f1"] > 0.8

    lexmill.predict(out, file, tmp_path / "found.jsonl")
    found, rows = (
        [*map(json.loads, p.read_text().splitlines())] for p in (tmp_path / "found.jsonl", file)
    )
    assert [row["text"] for row in found] == [row["hypothesis"] for row in rows]
    words = {"favour": "in favour", "against": "against", "none": "discussing"}
    gold, predicted = [words[row["label"]] for row in rows], [row["label"] for row in found]
    assert metrics["test_town_macro_f1"] == pytest.approx(
        f1_score(gold, predicted, average="macro")
    )
    two = lexmill.load(out, {"labels": "against,in favour"})(found)
    assert {row["label"] for row in two} == {"against", "in favour"}
    assert lexmill.load(out)(["no topic"])[0]["problem"] == "no pair"


def test_the_papers_preset_on_xlm_roberta_with_every_option(tmp_path, make_model):
    assert PRESETS["paper"].model == "microsoft/infoxlm-base"
    model = make_model("xlm-roberta", "ForMaskedLM", intermediate_size=64, pad_token_id=0)
    texts = write(tmp_path / "texts.txt", "a cat sleeps\nthe dog is here\n").uri
    tree = write(tmp_path / "a.conllu", "1\tit\t_\t_\t_\t_\t2\t_\n2\tis\t_\t_\t_\t_\t0\t_\n").uri
    settings = {
        "preset": "paper",
        "model": model,
        "prompt": "{topic}? {mask}: {text}",
        "neighbours": write(tmp_path / "near.txt", "the: a\n").uri,
        "loss": {"mlm": 0.5, "noise": 0.01, "weighting": "tartan"},
        "side": {"simcse": texts, "mlm": texts, "treebanks": tree},
        "side.languages": {"en": texts, "de": texts},
        "train.epochs": 1,
        "ablation": "topic",
        "train.freeze": "word_embeddings",
    }
    results = lexmill.run("stance", settings, out=tmp_path / "run")
    assert {"test_stadt_macro_f1", "no_topic.test_stadt_macro_f1"} <= results.metrics.keys()
    assert "zero-shot" in results.summary
    for rows in (tmp_path / "run").glob("steps/rows-*/_manifest.json"):
        assert json.loads(rows.read_text())["rows_kept"] == 3 * 31 + 9
