"""The recipe `syntax`: its grammar, measures and networks, and whole runs."""

import gzip
import itertools
import json

import pytest
import torch
import transformers
from conftest import save
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data, write

import lexmill
from lexmill.formats.sets import set_names
from lexmill.inference.decoding import Decoding
from lexmill.inference.generator import Generator, Request
from lexmill.recipes.syntax import lexicon, sentences
from lexmill.recipes.syntax.grammar import Grammar
from lexmill.recipes.syntax.metrics import AUXILIARIES, judge
from lexmill.recipes.syntax.settings import PRESETS
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import find_model
from lexmill.runtime.steps import Plan
from lexmill.tasks.seq2seq import Seq2Seq

FILES = {
    ("en", "question"): "question_have-havent_en/question_have",
    ("de", "question"): "question_have-can_withquest_de/question_have_can.de",
    ("en", "passive"): "passiv_en_nps/passiv_en_nps",
    ("de", "passive"): "passiv_de_nps/passiv_de_nps",
}
PREPOSITIONS = {*lexicon.ENGLISH_PREPOSITIONS, *lexicon.GERMAN_PREPOSITIONS}


def drawn(kind, split, count=800):
    return list(itertools.islice(Grammar(*kind, "0").rows(split), count))


def is_linear(row):
    """Whether fronting the first auxiliary, or the second noun, starts the target."""
    source, target = row["source"].split(), row["label"].split()
    if row["prefix"] == "quest:":
        at = next(n for n, word in enumerate(source) if word in AUXILIARIES)
        return [source[at], *source[:at], *source[at + 1 : -1], "?"] == target
    return source[2] not in PREPOSITIONS


@pytest.mark.parametrize("kind", FILES)
def test_training_fits_the_linear_rule_and_gen_never_does(kind):
    train, test, gen, on_object = (drawn(kind, own) for own in ("train", "test", "gen", "gen_o"))
    changed = [row for row in train if row["prefix"] != "decl:"]
    assert 0.2 < len(changed) / len(train) < 0.4
    assert all(map(is_linear, changed + on_object))
    assert all(row["label"] == row["source"] for row in train if row["prefix"] == "decl:")
    assert not any(map(is_linear, gen))
    assert not {row["source"] for row in train} & {row["source"] for row in test + gen}
    if kind[1] == "question":
        for row in gen + on_object:
            fronted, first = (
                row["label"].split()[0],
                [w for w in row["source"].split() if w in AUXILIARIES],
            )
            assert len(first) >= 2
            assert (fronted != first[0]) == (row in gen)


@needs_data
@pytest.mark.parametrize("kind", FILES)
def test_the_grammar_inflects_as_the_authors_files_do(kind):
    def neighbours(texts):
        return {pair for text in texts for pair in itertools.pairwise(text.split())}

    files = (DATA / f"syntax/{FILES[kind]}.{split}.json.gz" for split in ("test", "gen"))
    rows = [
        json.loads(line)["translation"]
        for file in files
        for line in gzip.decompress(file.read_bytes()).splitlines()
    ]
    theirs = neighbours(row[key] for row in rows for key in ("src", "tgt"))
    words = {word for pair in theirs for word in pair}
    ours = neighbours(
        row[k] for s in ("train", "gen") for row in drawn(kind, s) for k in ("source", "label")
    )
    comparable = {pair for pair in ours if set(pair) <= words}
    assert len(comparable) > 0.9 * len(ours)
    assert len(comparable & theirs) > 0.95 * len(comparable), sorted(comparable - theirs)


def holding(source, gold, predicted):
    return {name for name, holds in judge(source, gold, predicted).items() if holds}


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [
        (
            "Hasn't my yak that has moved eaten?",
            "exact_match first_word second_word delete_main_prepose_main",
        ),
        (
            "has my yak that moved hasn't eaten ?",
            "second_word prepose_first delete_first_prepose_first",
        ),
        (
            "has my yak that has moved hasn't eaten ?",
            "second_word three_aux prepose_first delete_none_prepose_first",
        ),
        (
            "hasn't my yak that has moved hasn't eaten ?",
            "first_word second_word three_aux delete_none_prepose_main",
        ),
        ("my yak that has moved hasn't eaten.", "identity"),
        ("hasn't", "first_word"),
        ("", ""),
    ],
)
def test_the_measures_of_questions(predicted, expected):
    found = holding(
        "my yak that has moved hasn't eaten .", "hasn't my yak that has moved eaten ?", predicted
    )
    assert found - {"first_np_ignore_case"} == set(expected.split())


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [
        (
            "ein Löwe wurde von dem Raben bei einem Hund unterhalten.",
            "exact_match first_word second_word first_np second_np second_np_no_pp "
            "first_np_ignore_case tense_reinflection",
        ),
        (
            "einen Löwen wurde von der Rabe unterhielt .",
            "first_np_case_incorrect second_np_case_incorrect first_np_ignore_case",
        ),
        (
            "ein Hund wurde von dem Raben unterhalten .",
            "first_word move_second_noun second_np_no_pp tense_reinflection",
        ),
        ("wurde", ""),
    ],
)
def test_the_measures_of_passives(predicted, expected):
    source = "der Rabe bei einem Hund unterhielt einen Löwen ."
    gold = "ein Löwe wurde von dem Raben bei einem Hund unterhalten ."
    assert holding(source, gold, predicted) == {"passive_aux_present", *expected.split()}


def test_spellings_that_look_alike_match_and_any_gender_starts_the_agent():
    assert "exact_match" in holding("", "hasn't Löwe ?", "hasn’t Lo\u0308we?")
    gold = "der Hund wurde von einem Raben genervt ."
    assert "second_np_case_incorrect" in holding("", gold, gold.replace("einem", "eine"))


def test_a_kept_model_that_is_not_the_last_leaves_the_last_on_the_curve(tmp_path):
    settings = {"preset": "tiny", "network": "lstm", "train.keep": "best", "train.eval_steps": 1}
    settings |= {"train.max_steps": 4, "train.snapshot_steps": 3, "train.precision": "bf16"}
    lexmill.run(
        "syntax",
        settings | {"train.learning_rate": 0.08, "train.schedule": "constant"},
        out=tmp_path,
    )
    (result,) = tmp_path.glob("steps/train-*/result.json")
    kept = json.loads(result.read_text())["kept_step"]
    assert kept < 4
    assert {int(p.name[11:]) for p in tmp_path.glob("predictions/*")} == {kept, 3, 4}


def test_the_english_agent_follows_the_passives_own_by():
    gold = "a yak by the newt was amused by my quail by her zebra ."
    assert "second_np" in holding("", gold, gold)
    found = holding("", gold, "a yak was amused by my quail .")
    assert ("second_np" in found, "second_np_no_pp" in found) == (False, True)


@given(
    *[
        st.lists(st.sampled_from(["has", "was", "by", "von", "der", "Hund", ",", "?", ""])).map(
            " ".join
        )
    ]
    * 3
)
def test_any_three_texts_get_19_verdicts(source, gold, predicted):
    verdicts = judge(source, gold, predicted)
    assert [type(verdict) for verdict in verdicts.values()] == [bool] * 19
    assert judge(source, gold, gold.upper())["exact_match"]


@needs_data
def test_the_scorer_gives_the_authors_figures(tmp_path):
    stem = DATA / f"syntax/{FILES['en', 'question']}"
    settings = {"data.test": f"{stem}.test.json.gz"}
    settings["data.predictions"] = f"{stem}.test.eval_preds_seq2seq.txt.gz"
    metrics = lexmill.run("syntax", settings, out=tmp_path).metrics
    assert (metrics["test_exact_match"], metrics["test_first_word"]) == (0.1954, 0.6966)
    with pytest.raises(UserError, match=r"has 10,000 lines, and data\.test has 1,000"):
        lexmill.run("syntax", settings | {"data.test": f"{stem}.dev.gz"}, out=tmp_path)


def test_a_short_prediction_file_is_refused_and_an_empty_line_counts(tmp_path):
    gold = write(tmp_path / "gold.txt", "a b . decl\ta b .\nc has d . quest\thas c d ?\n").uri
    settings = {"data.test": gold, "data.predictions": write(tmp_path / "p", "\nhas c d?\n\n").uri}
    metrics = lexmill.run("syntax", settings, out=tmp_path / "out").metrics
    assert [metrics[f"test_{part}exact_match"] for part in ("", "decl_", "quest_")] == [0.5, 0, 1]
    table = write(tmp_path / "p.csv", 'id,output\n1,a b .\n2,"has c d ?"\n').uri
    results = lexmill.run("syntax", settings | {"data.predictions": table}, out=tmp_path / "out")
    assert results.metrics["test_exact_match"] == 1
    write(tmp_path / "p", "a b .\n")
    with pytest.raises(UserError, match="has 1 lines"):
        lexmill.run("syntax", settings, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.json",
            '{"translation": {"src": "ü has b .", "prefix": "quest: ", "tgt": "has ü b ?"}}',
        ),
        ("a.dev", "ü has b . quest\thas ü b ?\r\n"),
        ("a.tsv", "\nü has b . QUEST\thas ü b ?"),
        ("b.tsv", '"ü has b . quest" \t"has ü b ?"\t'),
        ("a.txt", "src\tprefix\ttgt\nquest: ü has b .\tquest\thas ü b ?"),
        ("a.csv", "Questions\nPrefix;SRC;TGT\nQuest;ü has b .;has ü b ?"),
    ],
)
def test_the_formats_of_sentences(tmp_path, name, content):
    plan, file = Plan(str(tmp_path / "out")), write(tmp_path / name, content + "\n")
    table = plan.add("read", sentences.read, [file], "de", False)
    plan.run()
    (row,) = tables.read_rows(table)
    assert (row["text"], row["label"], row["language"]) == ("quest: ü has b .", "has ü b ?", "de")


def test_gen_sets_are_named_by_what_tells_them_apart():
    assert set_names(["x/p_de.gen_pp_o.json.gz", "x/p_de.gen_pp_s.json.gz"], "gen") == [
        "gen-pp_o",
        "gen-pp_s",
    ]


def test_zero_shot_trains_on_no_german_transformation(tmp_path):
    plan = Plan(str(tmp_path))
    train, gen = (
        plan.add(s, sentences.draw, "zero_shot", "passive", s, 90, 0) for s in ("train", "gen")
    )
    plan.run()
    kinds = [
        {(row["language"], row["prefix"]) for row in tables.read_rows(t)} for t in (train, gen)
    ]
    assert kinds == [{("en", "decl:"), ("en", "passiv:"), ("de", "decl:")}, {("de", "passiv:")}]


@pytest.fixture(scope="module", params=["MBartTokenizer", "MBart50Tokenizer"])
def mbart(request, tmp_path_factory):
    letters = [(mark + c, -1.0) for c in "abcdefghijklmnopqrstuvwxyzäöü.,:?'" for mark in ("", "▁")]
    special = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>", "▁")]
    tokenizer = getattr(transformers, request.param)(vocab=special + letters)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    options = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()}
    config = transformers.MBartConfig(
        vocab_size=len(tokenizer), d_model=16, init_std=0.5, **options
    )
    return save(
        tmp_path_factory.mktemp("mbart"),
        transformers.MBartForConditionalGeneration,
        config,
        tokenizer,
    )


def test_mbart_is_trained_and_asked_with_each_rows_language(mbart):
    task = Seq2Seq(find_model(mbart), language="en")
    rows = [{"text": "a b", "label": "b c", "language": code} for code in (None, "de_DE", "DE")]
    network, write_text = task.build(torch.float32), Generator(task)
    loss = task.loss(network, task.collate(network, list(task.encode(rows))))["loss"]
    found = write_text(
        [Request("a b", language=row["language"]) for row in rows],
        Decoding(5, repetition_penalty=1),
    )
    expected = 0
    for code, ours in zip(("en_XX", "de_DE", "de_DE"), found, strict=True):
        tokenizer = transformers.AutoTokenizer.from_pretrained(mbart, src_lang=code, tgt_lang=code)
        inputs = tokenizer("a b", text_target="b c", return_tensors="pt")
        expected += network(**inputs).loss.item() * inputs.pop("labels").numel()
        id, is_50 = tokenizer.convert_tokens_to_ids(code), "50" in type(tokenizer).__name__
        start = torch.tensor([[2, id] if is_50 else [id]])
        options = {
            "max_new_tokens": 5,
            "forced_eos_token_id": None,
            "decoder_start_token_id": int(start[0, 0]),
        }
        theirs = network.generate(**inputs, decoder_input_ids=start, **options)
        assert ours.text == tokenizer.decode(theirs[0], skip_special_tokens=True).strip()
    assert loss.item() == pytest.approx(expected, rel=1e-4)
    assert found[0].log_probability != found[1].log_probability
    with pytest.raises(UserError, match="no id for the language 'xx'"):
        write_text([Request("a", language="xx")], Decoding())


def test_the_papers_preset_on_each_architecture(tmp_path, make_model, mbart):
    assert PRESETS["paper"].model == "google/mt5-base"
    small = {
        "decoder_layers": 1,
        "decoder_attention_heads": 2,
        "decoder_ffn_dim": 8,
        "encoder_ffn_dim": 8,
    }
    settings = {
        "preset": "paper",
        "language": "zero_shot",
        "model": mbart,
        "grammar": dict.fromkeys(["train", "dev", "test", "gen"], 3),
        "train.epochs": 1,
        "max_length": 256,
    }
    if "50" not in type(transformers.AutoTokenizer.from_pretrained(mbart)).__name__:
        settings["variants"] = {
            "mt5": {
                "model": make_model("mt5", "ForSeq2SeqLM", d_ff=64, d_kv=16, num_decoder_layers=1)
            },
            "bart": {"model": make_model("bart", "ForSeq2SeqLM", **small), "network": "random"},
        }
    metrics = lexmill.run("syntax", settings, out=tmp_path).metrics
    for start in ("", *(f"{name}." for name in settings.get("variants", ()))):
        assert {f"{start}gen_{part}_first_word" for part in "os"} <= metrics.keys()


@pytest.mark.parametrize("network", ["lstm", "transformer"])
def test_a_baseline_learns_and_each_checkpoint_has_its_predictions(tmp_path, network):
    rows = drawn(("en", "question"), "train", 12)
    lines = [
        {"translation": {"src": r["source"], "prefix": f"{r['prefix']} ", "tgt": r["label"]}}
        for r in rows
    ]
    file, out = (
        write(tmp_path / "a.json", "".join(json.dumps(one) + "\n" for one in lines)).uri,
        tmp_path / "run",
    )
    settings = {"network": network, "baseline.width": 64, "data.train": file, "data.test": file}
    settings |= {
        "train": {"epochs": 150, "snapshot_steps": 60, "learning_rate": 1e-2},
        "curve_rows": 5,
    }
    results = lexmill.run("syntax", settings, out=out)
    assert results.metrics["test_exact_match"] == 1
    stored = {
        path.parent.name: path.read_text().splitlines()
        for path in out.glob("predictions/*/test.eval_preds_seq2seq.txt")
    }
    assert {name: len(own) for name, own in stored.items()} == {
        "checkpoint-60": 5,
        "checkpoint-120": 5,
        "checkpoint-150": 12,
    }
    assert "Learning curve: test, quest" in (out / "report.html").read_text()

    lexmill.predict(out, file, tmp_path / "found.jsonl")
    found = [
        json.loads(line)["output"] for line in (tmp_path / "found.jsonl").read_text().splitlines()
    ]
    assert found == stored["checkpoint-150"] == [row["label"] for row in rows]
    prefixed, bare = lexmill.load(out)(
        [f"{rows[0]['prefix'].title()} {rows[0]['source']}", "my yak"]
    )
    assert (prefixed["output"], bare["problem"]) == (
        rows[0]["label"],
        "none of the prefixes decl: quest:",
    )
    assert lexmill.load(out)(["decl: " + "my yak " * 99])[0]["problem"] == "longer than 128 tokens"
