"""The recipe `ppa`: MoCo and TLM, the choice of pairs, code-switching, and whole runs."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from support import DATA, ROOT, needs_data, table_of, write
from trainings import PAIRS, assert_same_bits, interrupt, make_job

import lexmill
from lexmill.corpora.parallel import read_pairs
from lexmill.formats import examples
from lexmill.formats.columns import Columns
from lexmill.metrics.spans import answer_scores
from lexmill.recipes.ppa import pairs, switching, transfer
from lexmill.recipes.ppa.alignment import Align
from lexmill.recipes.ppa.settings import PRESETS, Alignment
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import find_model
from lexmill.runtime.reading import find_files
from lexmill.runtime.steps import Plan
from lexmill.tasks.embed import Embed
from lexmill.tasks.qa import QA
from lexmill.training.engines import Engine
from lexmill.training.loop import train
from lexmill.training.passes import AfterStep, Stepper
from lexmill.training.settings import Training

SAMPLE = ROOT / "src/lexmill/recipes/ppa/sample"
HOW = Alignment(queue=6, momentum=0.9, projection=8)


def prepared(model, rows=PAIRS[:4], **changes):
    task = Align(find_model(model), how=replace(HOW, **changes))
    encoded = [one | {"seed": [0, 0, n]} for n, one in enumerate(task.encode(rows))]
    return task, task.build(torch.float32).train(), encoded


def stepped(task, network, encoded):
    stepper = Stepper(task, Engine(task, network, Training(precision="fp32")))
    stepper.learn(encoded, 1e-2, [0])
    task.after_step(network, AfterStep(stepper, encoded, 0, None))


def test_the_loss_is_infonce_on_the_projected_first_state(steady_bert):
    task, network, encoded = prepared(steady_bert, swap=False, queue=500, temperature=0.5)
    loss = task.loss(network, task.collate(network, encoded))["moco"]

    def projected(text):
        state = network.query.bert(**task.tokenizer(text, return_tensors="pt"))[0][0, 0]
        z = network.head[2].weight @ (network.head[0].weight @ (state / state.norm())).relu()
        return z / z.norm()

    expected = 0
    for row in PAIRS[:4]:
        keys = torch.cat([projected(row["tgt"])[None], network.queue])
        shares = (keys @ projected(row["src"]) / 0.5).exp()
        expected -= (shares[0] / shares.sum()).log()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta"])
def test_the_momentum_encoder_follows_and_the_queue_takes_the_keys_after_the_loss(make_model, kind):
    task, network, encoded = prepared(
        make_model(kind, "ForMaskedLM", intermediate_size=64, pad_token_id=0)
    )
    assert not [*network.key.parameters(), *network.key_head.parameters()]
    before = {name: value.clone() for name, value in network.state_dict().items()}
    task.loss(network, task.collate(network, encoded))
    assert torch.equal(network.queue, before["queue"])
    keys = torch.stack(list(network.fresh.values()))
    stepped(task, network, encoded)
    torch.testing.assert_close(network.queue, torch.cat([before["queue"][4:], keys]))
    now = network.state_dict()
    followers = [name for name in now if name.startswith("key")]
    assert len(followers) > 30
    for name in followers:
        leader = (
            f"query.{network.query.base_model_prefix}{name[3:]}" if name[3] == "." else name[4:]
        )
        torch.testing.assert_close(now[name], 0.9 * before[name] + 0.1 * now[leader])
    assert not torch.equal(now["key_head.0.weight"], before["key_head.0.weight"])


def test_a_queued_key_of_the_same_sentence_is_no_negative(steady_bert):
    task, network, encoded = prepared(steady_bert, PAIRS[:1], queue=1)
    stepped(task, network, encoded)
    for other, is_rival in ((PAIRS[0] | {"tgt": "another"}, False), (PAIRS[5], True)):
        batch = task.collate(network, [next(task.encode([other])) | {"seed": [1, 1, 1]}])
        assert (task.loss(network, batch)["moco"] > 0) == is_rival


@pytest.mark.parametrize("words", ["tlm", "mlm"])
def test_each_pair_is_swapped_by_itself_and_joined_in_that_order(steady_bert, words):
    task, network, encoded = prepared(steady_bert, PAIRS[:1] * 200, words=words)
    batch = task.collate(network, encoded).inputs["words"]
    ids, (places, wanted) = batch.inputs["input_ids"].clone(), batch.targets
    share = (ids.view(-1)[places] == task.tokenizer.mask_token_id).float().mean()
    ids.view(-1)[places] = wanted
    rows = [row[row != 0].tolist() for row in ids]
    src, tgt = (task.tokenizer(PAIRS[0][side])["input_ids"] for side in ("src", "tgt"))
    assert 70 < rows[:200].count(src) < 130
    orders = [(src, tgt) if query == src else (tgt, src) for query in rows[:200]]
    joined = [[a + b[1:]] if words == "tlm" else [a, b] for a, b in orders]
    assert rows[200:] == [one for own in joined for one in own]
    assert len(places) / 200 / (len(src) + len(tgt) - 4) == pytest.approx(0.15, abs=0.02)
    assert share == pytest.approx(0.8, abs=0.04)


def test_the_queue_and_the_momentum_encoder_survive_a_resume(tmp_path, bert):
    task = Align(find_model(bert), how=replace(HOW, queue=20))
    whole, broken = (make_job(tmp_path / name, task, PAIRS) for name in "ab")
    train(whole)
    interrupt(broken, at=6)
    train(broken)
    assert_same_bits(whole, broken)


def test_pairs_are_chosen_by_length_and_capped_for_each_language(tmp_path, bert):
    plan = Plan(str(tmp_path))
    rows = [{"src": "a " * a, "tgt": "b " * b} for a, b in ((1, 5), (3, 3), (5, 6), (4, 6), (3, 4))]
    languages = [table_of(plan, "de", rows), table_of(plan, "es", rows[:2])]
    chosen = plan.add("pairs", pairs.select_pairs, Embed(find_model(bert)), languages, (3, 10), 2)
    plan.run()
    assert list(tables.read_rows(chosen)) == [rows[1], rows[3], rows[1]]
    reasons = {"too few tokens": 2, "too many tokens": 1, "past data.pairs": 1}
    assert chosen.facts()["rejected"] == reasons


@needs_data
def test_no_pair_of_the_chinese_retrieval_set_is_trained_on(tmp_path):
    plan, opus = Plan(str(tmp_path)), DATA / "corpora/opus"
    test = plan.add("test", read_pairs, find_files([f"{opus}/tatoeba-retrieval/*cmn-eng*"]))
    files = find_files([f"{opus}/moses/Tatoeba*"])
    whole, kept = (
        plan.add("all", read_pairs, files),
        plan.add("kept", pairs.curate_pairs, files, [test]),
    )
    plan.run()
    asked, given, left = (
        {(r["src"], r["tgt"]) for r in tables.read_rows(t)} for t in (test, whole, kept)
    )
    assert len(asked & given) == 816
    assert not {text for pair in asked for text in pair} & {text for pair in left for text in pair}
    assert len(left) > 40_000


def labelled(plan, kind, path, code):
    known = transfer.LAYOUTS if kind == "classify" else ()
    read = plan.add("read", examples.read_labelled, kind, find_files([str(path)]), Columns(), known)
    return plan.add(code, transfer.settle_rows, read, code, f"data.{code}")


def test_a_switched_answer_lies_in_its_contexts_language_and_both_share_a_batch(tmp_path, bert):
    plan = Plan(str(tmp_path))
    german, english = (labelled(plan, "qa", SAMPLE / "qa-train.csv", code) for code in ("de", "en"))
    switched = plan.add("switched", switching.switch_codes, german, english, "key")
    plan.run()
    rows = list(tables.read_rows(switched))
    assert [(p["text"][:9], p["pair"], p["answers"]) for p in rows[1]["parts"]] == [
        ("Mara eröf", "What is Mara known for?", ["Roggenbrot"]),
        ("Mara open", "Wofür ist Mara bekannt?", ["rye bread"]),
    ]
    task = switching.Switched(model := find_model(bert), plain=QA(model))
    batch = task.collate(task.build(torch.float32), [list(task.encode(rows))[1]])
    spans = zip(batch.inputs["input_ids"], batch.targets, strict=True)
    assert [task.tokenizer.decode(ids[a : b + 1]) for ids, (a, b) in spans] == [
        "roggenbrot",
        "rye bread",
    ]


@pytest.mark.parametrize(
    "content",
    [
        'He said "no\tIt is "so\tcontradiction\n',
        'premise\thypo\tlabel\nHe said "no\tIt is "so\tcontradictory\n',
        'prem\thyp\tlabel\tgenre\nHe said "no\tIt is "so\tContradiction\tx\nA\tB\t-\tx\n',
        "language\tgold_label\tsentence1\tsentence2\nfr\tneutral\tA\tB\n"
        'de\tcontradiction\tHe said "no\tIt is "so\n',
    ],
)
def test_the_spellings_of_nli_files(tmp_path, content):
    write(tmp_path / "a.tsv", content)
    table = labelled(plan := Plan(str(tmp_path / "out")), "classify", tmp_path / "a.tsv", "de")
    plan.run()
    found = [(row["text"], row["pair"], row["label"]) for row in tables.read_rows(table)]
    assert found == [('He said "no', 'It is "so', "contradiction")]


@pytest.mark.parametrize(
    ("answer", "accepted", "language", "expected"),
    [
        ("„der Hund“", "Hund", "de", (1, 1)),
        ("the dog", "dog", "de", (0, 2 / 3)),
        ("¿los perros?", "unos perros", "es", (1, 1)),
        ("《北京》大学。", "北京", "zh", (0, 2 / 3)),
        ("a 1990年", "1990", "zh", (0, 0.5)),
        ("der Hund", "Hund", "", (0, 2 / 3)),
    ],
)
def test_answers_are_scored_by_their_language(answer, accepted, language, expected):
    assert answer_scores(answer, [accepted], language) == pytest.approx(expected)


def test_a_whole_run_aligns_and_its_models_predict(tmp_path, bert):
    settings = {"data.train.de": [SAMPLE / "pairs.en", SAMPLE / "pairs.de"]}
    settings |= {"model": bert, "train.freeze": "", "train.precision": "fp32"}
    settings |= {"train.epochs": 150, "train.learning_rate": 3e-3, "align.pooling": "mean"}
    settings |= {"align.words": "none", "align.momentum": 0.95, "data.max_tokens": 200}
    lexmill.run("ppa", settings, out=tmp_path)

    def found(model):
        lines = ((SAMPLE / f"pairs.{code}").read_text().splitlines() for code in ("en", "de"))
        a, b = (np.array([row["embedding"] for row in model(own)]) for own in lines)
        return ((a @ b.T).argmax(1) == np.arange(len(a))).mean()

    assert found(lexmill.load(tmp_path)) > found(lexmill.load(bert, {"task": "embed"})) + 0.3


def test_the_papers_preset_with_every_ablation(tmp_path, steady_bert):
    assert "bert-base-multilingual-cased" in PRESETS["paper"].model
    settings = {
        "preset": "paper",
        "model": steady_bert,
        "ablation": "objectives",
        "data.min_tokens": 3,
    }
    settings |= {"transfer": "translate_train", "variants.plain.switch": False}
    settings |= {f"{stage}.max_steps": 1 for stage in ("train", "nli", "qa")}
    metrics = lexmill.run("ppa", settings, out=tmp_path).metrics
    for variant in ("", "unaligned.", "no_moco.", "no_tlm.", "mlm.", "plain."):
        for score in ("nli_accuracy", "qa_f1"):
            values = [metrics[f"{variant}{score}_{code}"] for code in ("en", "de")]
            assert metrics[f"{variant}{score}_mean"] == pytest.approx(np.mean(values))
    assert metrics["unaligned.retrieval_de"] == metrics["retrieval_before_de"]
    network, loading = transformers.BertForMaskedLM.from_pretrained(
        tmp_path / "model", output_loading_info=True
    )
    assert not any(loading.values())
    (found,) = lexmill.load(tmp_path)(["a cat"])
    first = network.bert(**lexmill.load(tmp_path).task.tokenizer("a cat", return_tensors="pt"))[0][
        0, 0
    ]
    assert found["embedding"] == pytest.approx((first / first.norm()).tolist(), abs=1e-5)

    lexmill.predict(tmp_path / "qa-de", SAMPLE / "qa-test.csv", tmp_path.parent / "answers.jsonl")
    rows = [*map(json.loads, (tmp_path.parent / "answers.jsonl").read_text().splitlines())][4:]
    stored = json.loads((tmp_path / "predictions/qa-de.json").read_text())
    assert {row["id"]: row["answer"] for row in rows} == stored
    assert (
        lexmill.load(tmp_path / "nli")([{"text": "a", "pair": "b"}])[0]["label"] in transfer.LABELS
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train.lora": 2}, "momentum encoder"),
        ({"data.train": "a.en,a.de"}, r"data.train.NAME="),
        ({"data.train.../x": SAMPLE / "pairs.en"}, "a language's code"),
        ({"data.test.de": f"{SAMPLE}/test.[de]*"}, "nothing to align on"),
        ({"data.train.de": SAMPLE / "nli-test.csv"}, "no parallel text"),
    ],
)
def test_mistakes_are_named(tmp_path, steady_bert, changes, message):
    with pytest.raises(UserError, match=message):
        lexmill.run("ppa", {"model": steady_bert} | changes, out=tmp_path)
