"""Indexes: their three kinds, their parts, and adding and removing entities."""

import csv
import json

import numpy as np
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

import lexmill
from lexmill import UserError
from lexmill.cli import main
from lexmill.formats.sets import set_names
from lexmill.linking.mixing import PRIOR_ALONE, Scored, fit_mix
from lexmill.retrieval import index as index_module
from lexmill.retrieval import names, vectors
from lexmill.runtime.models import find_model
from lexmill.tasks import pieces
from lexmill.tasks.retrieve import Encode

TOOLS = {"t1": "claw hammer", "t2": "sledge hammer", "t3": "hand saw", "t4": "DSC-W120 camera"}


def table(path, rows):
    with open(path, "w", newline="") as stream:
        csv.writer(stream).writerows([("id", "name"), *rows.items()])
    return path


def ids(hits):
    return [hit["id"] for hit in hits]


@pytest.fixture
def tools(tmp_path, steady_bert):
    lexmill.index(table(tmp_path / "kb.csv", TOOLS), tmp_path / "index", {"encoder": steady_bert})
    return tmp_path / "index"


def test_the_kind_follows_the_size():
    assert [vectors.kind_for(n) for n in (1, 49_999, 50_000, 1_000_000)] == [
        "flat",
        "flat",
        "hnsw",
        "ivfpq",
    ]
    assert [vectors.kind_for(10, kind) for kind in ("hnsw", "ivfpq")] == ["hnsw", "flat"]


@pytest.mark.parametrize("kind", ["flat", "hnsw", "ivfpq"])
def test_each_kind_finds_the_nearest_living_rows_and_no_others(tmp_path, kind):
    random = np.random.default_rng(0)
    points = random.normal(size=(3000, 8)) @ random.normal(size=(8, 32))
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    stored = vectors.allocate(tmp_path, *points.shape)
    stored[:] = points
    vectors.build(tmp_path, stored, kind)
    opened, alive = vectors.Vectors(tmp_path, kind), np.arange(3000) % 3 > 0
    opened.restrict(alive)
    exact = np.argsort(-(points[:50] @ points.T) * alive)[:, :32]
    found = opened.propose(points[:50], 32)
    assert all(alive[rows].all() for rows in found)
    assert np.mean([np.isin(a, b).mean() for a, b in zip(exact, found, strict=True)]) > 0.95
    opened.restrict(np.arange(3000) < 2)  # FAISS now fills up with -1
    assert all(set(rows) <= {0, 1} for rows in opened.propose(points[:50], 32))


def test_names_are_found_however_they_are_spelt(tools):
    linker = lexmill.load_linker(tools)
    found = linker.candidates(["CLAW  Hammer!", "dscw120", "hand-saws", " "], k=100)
    assert [ids(hits[:1]) for hits in found] == [["t1"], ["t4"], ["t3"], []]
    assert sorted(ids(found[0])) == sorted(TOOLS)  # more were asked for than there are


def test_the_prior_orders_the_entities_of_an_alias(wiki_index):
    index = lexmill.load_linker(wiki_index).index
    (hits,) = index.search([{"text": "mercury"}], 9, aliases_only=True)
    shares = {"Mercury (planet)": 4 / 8, "Mercury (element)": 3 / 8, "Freddie Mercury": 1 / 8}
    assert {hit["id"]: hit["score"] for hit in hits} == pytest.approx(shares)
    assert ids(index.search([{"text": "mercury"}], 3)[0]) == list(shares)
    assert [e and e.id for e in index.entities(["USA", "Gold", "Tin"])] == [
        "United States",
        "Gold",
        None,
    ]


def test_parts_and_batches_change_no_answer(wiki_index, wiki, steady_bert, tmp_path):
    lexmill.index(wiki, tmp_path, {"encoder": steady_bert})
    mentions = ["Java", {"text": "Paris", "left": "a town named", "right": "in Texas"}, "[SEP] x"]
    whole = lexmill.load_linker(tmp_path).candidates(mentions, 10)
    for mention, hits in zip(mentions, whole, strict=True):
        (alone,) = lexmill.load_linker(wiki_index).candidates([mention], 10)
        assert ids(alone) == ids(hits)
        assert [h["score"] for h in alone] == pytest.approx([h["score"] for h in hits], abs=1e-4)


def test_adding_and_removing_reach_an_open_index_and_leave_the_rest(tools, tmp_path, monkeypatch):
    monkeypatch.setattr(index_module, "REFRESH_SECONDS", 0)
    linker = lexmill.load_linker(tools)
    (before,) = linker.candidates(["sledge"], 1)
    written = {path: path.stat().st_mtime_ns for path in tools.glob("steps/**/*.npy")}
    new = table(tmp_path / "new.csv", {"t5": "pipe wrench", "t3": "bow saw"})
    gone = table(tmp_path / "gone.csv", {"t1": "", "t9": ""})
    facts = lexmill.change_index(tools, add=new, remove=gone)
    counts = [facts[key] for key in ("added", "replaced", "removed", "unknown", "entities")]
    assert counts == [1, 1, 1, ["t9"], 4]
    assert lexmill.change_index(tools, add=new)["entities"] == 4  # as after a kill
    assert sorted(ids(linker.candidates(["claw hammer"])[0])) == ["t2", "t3", "t4", "t5"]
    assert linker.index.are_aliases(["claw hammer", "hand saw", "bow saw"]) == [False, False, True]
    assert linker.candidates(["sledge"], 1) == [before]
    assert {path: path.stat().st_mtime_ns for path in written} == written
    lexmill.change_index(tools, remove=table(gone, dict.fromkeys(["t2", "t3", "t4", "t5"], "")))
    assert linker.candidates(["saw"]) == [[]]
    assert [
        link["id"]
        for link in linker.link([{"text": "saw", "mentions": [{"start": 0, "end": 3}]}])[0]
    ] == [None]


def test_a_build_keeps_what_was_added_unless_told_to_overwrite(tools, tmp_path, steady_bert):
    settings = {"encoder": steady_bert}
    lexmill.change_index(tools, add=(new := table(tmp_path / "new.csv", {"t5": "wrench"})))
    assert lexmill.index(tmp_path / "kb.csv", tools, settings)["entities"] == 5
    with pytest.raises(UserError, match="overwrite=yes"):
        lexmill.index(new, tools, settings)
    with pytest.raises(UserError, match="settled"):
        lexmill.change_index(tools, settings, add=new)
    assert lexmill.index(new, tools, settings | {"overwrite": "yes"})["entities"] == 1
    assert ids(lexmill.load_linker(tools).candidates(["saw"])[0]) == ["t5"]


def test_an_index_moves_and_lives_on_s3(tools, tmp_path, bucket, steady_bert):
    expected = lexmill.load_linker(tools).candidates(["saw"])
    tools.rename(tmp_path / "moved")
    assert lexmill.load_linker(tmp_path / "moved").candidates(["saw"]) == expected
    lexmill.index(tmp_path / "kb.csv", f"{bucket}/index", {"encoder": steady_bert})
    assert lexmill.load_linker(f"{bucket}/index").candidates(["saw"]) == expected


def test_the_index_command_says_what_it_did(tmp_path, steady_bert, capsys):
    def run(*words):
        with pytest.raises(SystemExit) as ended:
            main(["index", *map(str, words), "--out", str(tmp_path / "index")])
        return ended.value.code, " ".join("".join(capsys.readouterr()).split())

    kb, gone = table(tmp_path / "kb.csv", TOOLS), table(tmp_path / "gone.csv", {"t1": "", "x": ""})
    status, said = run(kb, f"encoder={steady_bert}")
    assert (status, "4 entities (flat)" in said) == (0, True)
    status, said = run("--remove", gone, "--add", table(tmp_path / "new.csv", {"t5": "axe"}))
    assert (status, "1 added 1 removed 4 entities" in said, "such as 'x'" in said) == (
        0,
        True,
        True,
    )
    assert run()[0] == run(kb, "--add", kb)[0] == 2


def test_the_link_command_finds_mentions_and_answers_nil(wiki_index, tmp_path, capsys):
    rows = [
        {"id": "a", "text": "In the USA, Michael Jordan and the rest."},
        {"id": "b", "text": "Zzyzx or Amman", "mentions": [{"start": 0, "end": 5}]},
    ]
    (tmp_path / "in.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    with pytest.raises(SystemExit) as ended:
        main(
            [
                "link",
                wiki_index,
                str(tmp_path / "in.jsonl"),
                "nil=0.5",
                "--out",
                str(tmp_path / "out.csv"),
            ]
        )
    assert ended.value.code == 0
    assert "3 mentions, 1 of them NIL" in capsys.readouterr().out
    with open(tmp_path / "out.csv") as stream:
        found = [(row["document"], row["text"], row["id"]) for row in csv.DictReader(stream)]
    assert found == [
        ("a", "USA", "United States"),
        ("a", "Michael Jordan", "Michael Jordan"),
        ("b", "Zzyzx", ""),
    ]


def test_names_are_spotted_whole_and_within_a_sentence(tmp_path, steady_bert):
    known = dict(enumerate(["C++", "C#", "दिल्ली", "hand saw", "St. Louis", "The"]))
    lexmill.index(table(tmp_path / "kb.csv", known), tmp_path / "index", {"encoder": steady_bert})
    text = "The C# or C++ in दिल्ली and St. Louis. Give me a hand. Saw it."
    (links,) = lexmill.load_linker(tmp_path / "index").link([text])
    assert [(link["text"], link["id"]) for link in links] == [
        (known[n], str(n)) for n in (1, 0, 2, 4)
    ]


def test_added_entities_bring_their_attributes_and_aliases_alone_replace_none(tools, tmp_path):
    (tmp_path / "new.csv").write_text("id,alias,count\nt3,ripper,5\n")
    with pytest.raises(UserError, match="Aliases alone"):
        lexmill.change_index(tools, add=tmp_path / "new.csv")
    (tmp_path / "new.csv").write_text("id,name,brand\nt5,axe,Acme\n")
    lexmill.change_index(tools, add=tmp_path / "new.csv")
    index = lexmill.load_linker(tools).index
    assert index.listing.attributes == ("name", "brand")
    assert index.are_aliases(["hand saw", "ripper"]) == [True, False]


def test_sets_have_names_of_their_own():
    assert set_names(["a/test.jsonl"]) == ["test"]
    assert set_names(["a/test.tar.gz", "b/test.txt"]) == ["test-a", "test-b"]
    assert set_names(["a/x.jsonl", "a/x_test.jsonl"]) == ["test-x", "test-x_test"]


def test_a_tagger_can_find_the_mentions(wiki_index, steady_bert, tmp_path):
    tagger = transformers.BertForTokenClassification.from_pretrained(
        steady_bert, id2label={0: "B-X", 1: "O"}
    )
    tagger.classifier.bias.data[0] = 100  # every word is a mention
    tagger.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(steady_bert).save_pretrained(tmp_path)
    (links,) = lexmill.load_linker(wiki_index, {"tagger": tmp_path, "nil": 0.5}).link(
        ["Zzyzx Gold"]
    )
    assert [(link["text"], link["id"]) for link in links] == [("Zzyzx", None), ("Gold", "Gold")]


def test_mistakes_in_using_an_index(wiki_index, tmp_path):
    linker = lexmill.load_linker(wiki_index)
    for call, message in [
        (lambda: linker.link("one text"), "list"),
        (lambda: linker.link([{"text": "ab", "mentions": ["ab"]}]), "a start and an end"),
        (lambda: linker.candidates(["ab"], "5"), "whole number"),
        (lambda: linker.link([{"text": "ab", "mentions": [{"start": 1, "end": 5}]}]), "no span"),
        (lambda: lexmill.load(wiki_index), "lexmill link"),
        (lambda: lexmill.load_linker(tmp_path), "neither an index"),
        (lambda: lexmill.change_index(tmp_path, add=__file__), "holds no index"),
    ]:
        with pytest.raises(UserError, match=message):
            call()


@given(st.lists(st.text(), min_size=1, max_size=5))
def test_trigrams_of_a_text_do_not_depend_on_its_neighbours(texts):
    weights = np.ones(1 << names.BITS, np.float16)
    together = names.weighted(texts, weights)
    for row, text in enumerate(texts):
        assert together[[row]].indices.tolist() == names.weighted([text], weights).indices.tolist()
    assert all(abs(norm - 1) < 1e-4 or not norm for norm in together.multiply(together).sum(1))


@given(st.lists(st.integers(0, 30), min_size=3, max_size=3), st.integers(1, 40), st.integers(0, 40))
def test_the_mention_survives_any_trimming_of_its_context(steady_bert, sizes, room, context):
    row = dict(zip(("left", "text", "right"), ("a " * n for n in sizes), strict=True))
    ((left, own, right),) = pieces.in_context(Encode(find_model(steady_bert)), [row], room, context)
    wanted = min(sizes[0], context) + sizes[1] + min(sizes[2], context)
    assert len(own) == min(sizes[1], room)
    assert len(left + own + right) == min(wanted, room)
    assert max(len(left), len(right)) <= context


def test_a_model_counts_only_as_far_as_it_helps():
    random = np.random.default_rng(0)

    def mentions(skill):
        rights = (np.arange(4) == random.choice(4, p=[0.7, 0.1, 0.1, 0.1]) for _ in range(300))
        return [Scored([7, 1, 1, 1], random.normal(size=4) + skill * own, own) for own in rights]

    useless, useful = mentions(0), mentions(3)
    assert fit_mix(useless).accuracy(useless) >= PRIOR_ALONE.accuracy(useless)
    assert fit_mix(useless).model < 0.2
    assert fit_mix(useful).accuracy(useful) > 0.95
    assert fit_mix([]) == PRIOR_ALONE
