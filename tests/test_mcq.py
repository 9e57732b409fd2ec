import csv
import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, needs_data, write

import lexmill
from lexmill import UserError
from lexmill.curate import parsing
from lexmill.formats.archives import each_member
from lexmill.formats.treebank import Word, read_treebank
from lexmill.recipes.mcq import answering, distractors, files, sources
from lexmill.recipes.mcq.questions import questions_of
from lexmill.runtime import reading, tables
from lexmill.runtime.steps import Plan

SAMPLE = ROOT / "src/lexmill/recipes/mcq/sample"
needs_spacy = pytest.mark.skipif(
    not parsing.is_installed(parsing.ENGLISH), reason="no en_core_web_sm"
)
ASKED = {
    "Plants need sunlight.": {"What needs sunlight?": "plants", "What do plants need?": "sunlight"},
    "However, the pump (a machine) carries water, which is cold.": {
        "What carries water, which is cold?": "the pump",
        "What does the pump carry?": "water, which is cold",
    },
    "In 1859, Charles Darwin published a book.": {
        "Who published a book?": "Charles Darwin",
        "What did Charles Darwin publish?": "a book",
        "When did Charles Darwin publish a book?": "in 1859",
    },
    "The eggs were laid in the sand.": {
        "What was laid in the sand?": "the eggs",
        "Where were the eggs laid?": "in the sand",
    },
    "Bears sleep during the winter, and birds fly south.": {
        "What sleeps during the winter?": "bears",
        "When do bears sleep?": "during the winter",
    },
    "The snakes can't hear music.": {
        "What can't hear music?": "the snakes",
        "What can't the snakes hear?": "music",
    },
    "Oysters are filter feeders.": {
        "What are filter feeders?": "oysters",
        "What are oysters?": "filter feeders",
    },
    "Growth depends on light.": {"What depends on light?": "growth"},
    "It has a tail.": {},
    "There are many stars.": {},
    "Do fish sleep?": {},
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, steady_bert, t5):
    out = tmp_path_factory.mktemp("mcq")
    keys = {
        "preset": "tiny",
        "ranker": steady_bert,
        "model": t5,
        "precision": "fp32",
        "rank.precision": "fp32",
    }
    keys |= {"data.text": SAMPLE / "text.conllu", "data.test": SAMPLE / "test.csv", "questions": 0}
    keys["data.train"] = write(out.parent / "own.csv", (SAMPLE / "test.csv").read_text()).uri
    return out, lexmill.run("mcq", keys, out=out).metrics


def rows_of(tmp_path, *call):
    plan = Plan(str(tmp_path / "out"))
    table = plan.add("rows", *call)
    plan.run()
    return table


@needs_spacy
@pytest.mark.parametrize(("sentence", "expected"), ASKED.items())
def test_questions_have_do_support_inversion_and_agreement(sentence, expected):
    (found,) = sources.questions_in(parsing.ENGLISH, [sentence])
    assert {own["text"]: own["answer"] for own in found if isinstance(own, dict)} == expected


def test_universal_dependencies_have_no_copula_for_a_head():
    parses = each_member(read_treebank, reading.find_files([f"{SAMPLE}/text.conllu"]))
    found = {own["text"]: own["answer"] for one in parses for own in questions_of(one.words)}
    expected = {
        "What is a whale?": "a mammal",
        "What is a mammal?": "a whale",
        "Who studies minerals?": "geologists",
    }
    expected |= {"Where does moss grow?": "on rocks", "When do bats fly?": "at night"}
    assert expected.items() <= found.items()


WORDS = st.tuples(
    st.sampled_from(["the", "cats", ",", "were", "in", "n't", "-"]),
    st.sampled_from(["NNS", "VBP", "VBD", "IN"]),
    st.sampled_from(["nsubj", "obj", "obl", "case", "cop", "aux", "prep", "pobj", "attr", "conj"]),
)


@given(st.lists(WORDS, min_size=1, max_size=7), st.randoms())
def test_any_tree_gives_whole_questions_or_none(words, random):
    order = random.sample(range(len(words)), len(words))
    heads = {at: random.choice(order[: min(n, 2)] or [-1]) for n, at in enumerate(order)}
    parsed = [
        Word(form, form, pos, "", "", heads[at], relation, True)
        for at, (form, pos, relation) in enumerate(words)
    ]
    assert all(own["text"].endswith("?") and own["answer"] for own in questions_of(parsed))


def test_no_distractor_is_the_answer_again_or_from_its_sentence():
    answers = ["The Cells", "a cell", "red cells", "oxygen", "salt", "Salts", "iron"]
    row = {
        "text": "What carries oxygen?",
        "answer": "cells",
        "kind": "what",
        "sentence": "Cells carry oxygen.",
    }
    pools = distractors.pools_of(
        [*({"kind": "what", "answer": a} for a in answers), {"kind": "when", "answer": "now"}]
    )
    assert sorted(distractors.candidates(row, pools, 9, 0)) == ["iron", "salt"]


def test_topics_reach_their_depth_and_pages_need_their_views(tmp_path):
    pages = {
        "Category:Optics": "[[Category:Physics]]",
        "Category:Lenses": "[[Category:Optics]]",
        "Category:Physics": "[[Category:Lenses]]",
    }
    pages |= {
        f"{name} page": f"A note\n\n{name} is first.\n\nMore follows.[[Category:{name}]]"
        for name in ("Physics", "Optics", "Lenses", "Art")
    }
    xml = "".join(
        f"<page><title>{t}</title><ns>{14 * (':' in t)}</ns><id>{n}</id>"
        f"<revision><text>{text}</text></revision></page>"
        for n, (t, text) in enumerate(pages.items(), 1)
    )
    leads = rows_of(
        tmp_path,
        sources.read_leads,
        [write(tmp_path / "wiki.xml", f"<mediawiki>{xml}</mediawiki>")],
    )
    views = [
        write(
            tmp_path / "views.csv",
            "title,views\nOptics_page,801\nPhysics page,800\nArt page,9999\n",
        )
    ]

    def texts(*chosen):
        return [
            row["text"]
            for row in tables.read_rows(
                rows_of(tmp_path, sources.select_pages, leads, *chosen, 800)
            )
        ]

    assert texts(["physics"], 1, []) == ["Physics is first.", "Optics is first."]
    assert (len(texts(["Physics"], 4, [])), texts(["Physics"], 4, views)) == (
        3,
        ["Optics is first."],
    )
    with pytest.raises(UserError, match="category 'fysics'"):
        texts(["Fysics"], 1, [])
    with pytest.raises(UserError, match="1,200 may mean"):
        texts(["Physics"], 1, [write(tmp_path / "b.tsv", "title\tviews\nOptics page\t1,200\n")])


@pytest.mark.parametrize(
    ("written", "credit"),
    [("The Hart", 1), ("(b)", 1), ("b", 1), ("a", 0), ("(c) the heart", 0), ("", 1 / 3)],
)
def test_the_nearest_choice_wins_and_ties_share(written, credit):
    row = {"answer": "the heart", "choices": ["skin", "the heart", "a lung"]}
    assert answering.credit(row, answering.nearness(written, row["choices"])) == pytest.approx(
        credit
    )


def test_a_run_scores_four_models_and_its_exports_read_back(trained, tmp_path):
    out, metrics = trained
    for name in ("untuned", "random", "refined", "supervised"):
        share = metrics[f"test_{name}_accuracy"]
        assert metrics[f"test_{name}_margin"] == pytest.approx(
            1.96 * (share * (1 - share) / 6) ** 0.5, abs=1e-3
        )
    assert all(metrics[f"{kind}_questions"] > 3 for kind in ("who", "what", "when", "where"))
    layouts = [
        [
            *tables.read_rows(
                rows_of(tmp_path, files.read_questions, [own]), ["text", "answer", "choices"]
            )
        ]
        for own in reading.find_files([f"{out}/questions/refined*"])
    ]
    assert layouts[0] == layouts[1] == layouts[2]
    assert len({row["choices"].index(row["answer"]) for row in layouts[0]}) == 4
    assert all(len(set(row["choices"])) == 4 for row in layouts[0])
    assert json.loads((out / "questions/random.sciq.json").read_text()) != json.loads(
        (out / "questions/refined.sciq.json").read_text()
    )


@needs_spacy
def test_predict_asks_about_new_text_with_the_rankers_best_candidates(trained):
    examiner = lexmill.load(trained[0])
    found, none = examiner(["The glaciers carve valleys. Hello!", "Hello!"])
    assert [(own["question"], len(own["choices"])) for own in found["questions"]] == [
        ("What carves valleys?", 4),
        ("What do the glaciers carve?", 4),
    ]
    assert none["questions"] == []
    row, pools = (
        {"text": "What?", "answer": "z", "kind": "what", "sentence": ""},
        {"what": [*"bcdefg"]},
    )
    (best,) = distractors.refined(examiner._rank, [row], pools, 6, 3, 0)
    scores = {own: examiner._rank([{"text": "What?", "pair": own}])[0][0] for own in pools["what"]}
    assert set(best["choices"]) == {"z", *sorted(scores, key=scores.get)[-2:]}


@needs_spacy
def test_predict_joins_wrapped_lines_and_a_csv_file_has_a_row_for_each_question(trained, tmp_path):
    sentence = "The large glaciers of the northern mountains carve deep valleys."
    file = write(tmp_path / "a.txt", f"Ice\n\n{textwrap.fill(sentence, 52)}\n")
    lexmill.predict(trained[0], file.uri, out := tmp_path / "b.csv")
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert [(row["question"], row["correct_answer"], row["support"]) for row in rows] == [
        ("What carves deep valleys?", "the large glaciers of the northern mountains", sentence),
        ("What do the large glaciers of the northern mountains carve?", "deep valleys", sentence),
    ]
    assert all(row["distractor3"] for row in rows)


@needs_data
@pytest.mark.parametrize(
    ("name", "count", "longest"), [("sciq", 1000, 0.269), ("csqa", 1500, 0.198)]
)
def test_the_real_sets_have_their_known_baselines(tmp_path, name, count, longest):
    rows = rows_of(tmp_path, files.read_questions, reading.find_files([f"{DATA}/mcq/{name}*"]))
    scored = rows_of(tmp_path, answering.score_longest, rows).facts()
    assert (tables.count_rows(rows), scored["accuracy"]) == (
        count,
        pytest.approx(longest, abs=5e-3),
    )
