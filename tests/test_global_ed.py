"""The recipe `global-ed`: its windows, its decoders, and whole runs."""

import itertools
import json
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, write

import lexmill
from lexmill import UserError
from lexmill.formats.linked import mention
from lexmill.linking.candidates import with_candidates
from lexmill.linking.mixing import MODEL_ALONE, Mix
from lexmill.recipes.global_ed import evaluation, persons, windows
from lexmill.recipes.global_ed.network import MASK
from lexmill.recipes.global_ed.task import MaskedEntities
from lexmill.runtime import tables
from lexmill.runtime.models import find_model
from lexmill.runtime.steps import Step

SAMPLE = ROOT / "src/lexmill/recipes/global_ed/sample"
plain = runpy.run_path(str(ROOT / "benchmarks/linking/decoding.py"))["plain"]


@pytest.fixture(scope="module")
def run(tmp_path_factory, steady_bert):
    """Learns the training documents by heart."""
    out, train = tmp_path_factory.mktemp("global-ed"), SAMPLE / "train.jsonl"
    settings = {"preset": "tiny", "model": steady_bert, "encoder": steady_bert}
    settings |= {"data.wikipedia": SAMPLE / "wiki.xml", "data.train": train, "data.dev": train}
    settings |= {"data.test": SAMPLE / "test.jsonl", "decode.candidates": 5}
    settings |= {"train.max_steps": 0, "train.epochs": 40, "train.learning_rate": 0.01}
    return out, lexmill.run("global-ed", settings, out=out).metrics


def documents(name):
    return [json.loads(line) for line in (SAMPLE / f"{name}.jsonl").read_text().splitlines()]


def step_in(out, name):
    (folder,) = out.glob(f"steps/{name}-{'?' * 16}")
    return Step(name, folder.name[-16:], str(folder))


@st.composite
def spanned(draw):
    length = draw(st.integers(1, 400))
    firsts = draw(st.lists(st.integers(0, length - 1), max_size=20)) * draw(
        st.sampled_from([1, 20])
    )
    return length, [(first, min(first + draw(st.integers(1, 30)), length)) for first in firsts]


@pytest.mark.parametrize("cut", [windows.near_equal, windows.centred])
@given(spanned(), st.integers(30, 200))
def test_every_mention_is_decided_in_one_window_that_holds_it(cut, document, room):
    length, spans = document
    cuts = list(cut(length, spans, room))
    assert sorted(m for *_, targets in cuts for m in targets) == list(range(len(spans)))
    for start, end, members, targets in cuts:
        assert 0 < end - start <= room
        assert set(targets) <= set(members)
        assert len(members) <= windows.MAX_ENTITIES
        assert all(start <= spans[m][0] < end for m in members)


def test_cuts_are_near_equal_and_go_around_a_mention():
    spans = [(0, 1), (48, 53), (99, 100)]
    assert [cut[:2] for cut in windows.near_equal(100, spans, 90)] == [(0, 48), (48, 100)]
    assert [cut[:2] for cut in windows.centred(100, spans, 45)] == [(0, 45), (28, 73), (55, 100)]


def test_it_learns_and_the_saved_run_links_as_it_was_scored(run):
    out, metrics = run
    assert metrics["dev_confidence_accuracy"] > metrics["dev_first_accuracy"]
    assert metrics["dev_accuracy"] > 0.95
    for name, key in (("train", "dev_accuracy"), ("test", "test_accuracy")):
        found = lexmill.load_linker(out, {"nil": 0}).link(rows := documents(name))
        pairs = [
            p
            for row, own in zip(rows, found, strict=True)
            for p in zip(row["mentions"], own, strict=True)
        ]
        assert sum(gold["id"] == link["id"] for gold, link in pairs) / len(pairs) == metrics[key]
        assert all(sorted(link["step"] for link in own) == list(range(len(own))) for own in found)
    lines = (out / "model/entity_vocab.jsonl").read_text().splitlines()
    assert [json.loads(line)["entities"][0][0] for line in lines[:3]] == [
        "[PAD]",
        "[UNK]",
        "[MASK]",
    ]
    assert type(transformers.AutoModel.from_pretrained(out / "model")) is transformers.BertModel
    assert "Decisions in the first document" in (out / "report.html").read_text()


def test_each_stage_trains_its_own_parameters(run, steady_bert):
    folders = [
        steady_bert,
        *(step_in(run[0], n).path("model") for n in ("pretrain-frozen", "pretrain", "train")),
    ]
    task = MaskedEntities(find_model(steady_bert), entities=step_in(run[0], "vocabulary"))
    networks = [replace(task, model=find_model(folder)).build(torch.float32) for folder in folders]

    def changed(name):
        values = [network.get_parameter(name) for network in networks]
        return [not torch.equal(a, b) for a, b in itertools.pairwise(values)]

    assert changed("bert.encoder.layer.0.output.dense.weight") == [False, True, True]
    assert changed("entities.table") == changed("entities.bias") == [True, True, False]


@pytest.mark.parametrize("sees", [False, True])
@pytest.mark.parametrize("split", ["simple", "per_mention"])
@pytest.mark.parametrize("order", ["local", "natural", "confidence"])
def test_decoders_answer_as_a_whole_pass_for_each_mention_does(run, order, split, sees):
    linker, text, spans = lexmill.load_linker(run[0]), "", []
    for row in documents("test"):
        spans += [(len(text) + one["start"], len(text) + one["end"]) for one in row["mentions"]]
        text += f"{row['text']} "
    own = [
        mention(text, *span, candidates=[None, None, ["Gold"], None, []][n % 5])
        for n, span in enumerate(spans)
    ]
    ranker = linker.ranker
    rows = with_candidates(linker.index, [{"text": text, "mentions": own}], ranker.lookup)
    ranker.network.shape = replace(ranker.network.shape, words_see_entities=sees)
    ranker.decoding, ranker.mix = replace(ranker.decoding, order=order, split=split), Mix(0.1, 1)
    described = ranker.described(rows)
    found = [[answer["id"] for answer in own] for own in ranker.answers(rows, described)]
    assert found == plain(ranker, rows, described)
    assert [id is None for id in found[0]] == [n % 5 == 4 for n in range(len(spans))]


def test_a_resolved_mention_bears_on_the_next(run):
    ranker, text = lexmill.load_linker(run[0]).ranker, "Gold and Mercury"
    ranker.mix = MODEL_ALONE

    def score(order, first):
        ranker.decoding = replace(ranker.decoding, order=order)
        own = [
            mention(text, 0, 4, candidates=[first]),
            mention(text, 9, 16, candidates=["Sun", "Venus"]),
        ]
        return ranker([{"text": text, "mentions": own}])[0][1]["scores"]["Sun"]

    assert score("local", "Gold") == score("local", "Chess")
    assert score("confidence", "Gold") != score("confidence", "Chess")


def test_any_number_of_mentions_and_entities_outside_the_vocabulary(run):
    given = [{"start": 0, "end": 4, "candidates": ["Tin", "Zinc"]}] * 300
    long = {"text": "Java and gold. " * 200}
    crowded, spread = lexmill.load_linker(run[0]).link([{"text": "Lead", "mentions": given}, long])
    assert len(crowded) == 300
    assert {link["id"] for link in crowded} <= {"Tin", "Zinc"}
    assert len(spread) == 400
    assert all(link["id"] for link in spread)


def test_masked_entities_alone_are_hidden_and_learnt_from_however_they_are_batched(run):
    known = step_in(run[0], "vocabulary")
    task = MaskedEntities(find_model(str(run[0] / "model")), 64, known, masked=0.3)
    rows = tables.read_rows(step_in(run[0], "pretrain-tokens"))
    examples = [row | {"seed": [n]} for n, row in enumerate(rows)]
    network = task.build(torch.float32).eval()
    batch = task.collate(network, examples)
    assert network.packs
    assert torch.equal(batch.inputs["shown"] == MASK, batch.inputs["hidden"])
    assert batch.counts["loss"] == sum(max(round(0.3 * len(e["gold"])), 1) for e in examples)
    apart = sum(task.loss(network, task.collate(network, [one]))["loss"] for one in examples)
    assert task.loss(network, batch)["loss"].item() == pytest.approx(apart.item(), rel=1e-4)


def test_the_papers_model_picks_from_its_vocabulary_alone(tmp_path, steady_bert):
    test = {
        "text": "Tin, USA",
        "mentions": [
            {"start": 0, "end": 3, "id": "Tin", "candidates": ["Tin"]},
            {"start": 5, "end": 8, "id": "U.S.", "candidates": ["U.S.", "Salt_&amp;_Pepper"]},
            {"start": 0, "end": 3, "id": "Gone"},
        ],
    }
    files = {
        "test": json.dumps(test),
        "redirects": "U.S.\tUnited_States\n",
        "titles": "Tin\nUnited States\nSalt & Pepper\n",
    }
    settings = {f"data.{key}": write(tmp_path / key, content).uri for key, content in files.items()}
    settings |= {"preset": "paper", "model": steady_bert, "encoder": steady_bert}
    settings |= {"data.wikipedia": SAMPLE / "wiki.xml", "pretrain.max_steps": 2}
    metrics = lexmill.run("global-ed", settings, out=tmp_path / "out").metrics
    keys = ("mentions", "first_accuracy", "accuracy", "precision")
    assert [metrics[f"test_{key}"] for key in keys] == [2, 1, 0.5, 0.5]
    assert metrics["test_confidence_prior_accuracy"] == 1  # the prior can choose any
    linker = lexmill.load_linker(tmp_path / "out")
    assert [link["id"] for link in linker.link([test])[0]] == [None, "United States", None]
    assert [hit["id"] for hit in linker.candidates(["Gold"])[0]] == [
        "United States"
    ]  # no other is valid


def test_held_out_articles_count_for_no_prior(tmp_path, steady_bert):
    pages = (
        f"<page><title>T{n}</title><ns>0</ns><id>{n}</id><revision><text>[[T{n // 2}|w{n * 77}]]."
        "</text></revision></page>"
        for n in range(40)
    )
    dump = write(tmp_path / "d.xml", f"<mediawiki>{''.join(pages)}</mediawiki>")
    settings = {"preset": "tiny", "model": steady_bert, "encoder": steady_bert}
    settings |= {"data.wikipedia": dump.uri, "data.held_out": 0.3, "decode.aliases_only": True}
    results = lexmill.run("global-ed", settings, out=tmp_path / "out")
    assert results.metrics["dev_mentions"] > 3
    assert results.metrics["dev_first_accuracy"] == 0
    assert "The prior alone decides" in results.summary


def test_a_tie_never_goes_to_the_candidate_that_is_listed_first(run):
    linker, own = lexmill.load_linker(run[0]), {"start": 0, "end": 1, "priors": [1, 1]}
    linker.ranker.mix = Mix(1, 0)
    lists = (["Sun", "Gold"], ["Gold", "Sun"])
    rows = [{"text": "x", "mentions": [own | {"candidates": listed}]} for listed in lists]
    assert len({links[0]["id"] for links in linker.link(rows)}) == 1


def test_an_index_of_another_encoder_is_refused(run, wiki, bert, wiki_index, tmp_path):
    assert lexmill.load_linker(run[0], {"index": wiki_index}).link(["Gold"])[0][0]["id"]
    lexmill.index(wiki, tmp_path, {"encoder": bert})
    with pytest.raises(UserError, match="another encoder"):
        lexmill.load_linker(run[0], {"index": tmp_path}).link(["Gold"])


def test_a_persons_short_name_takes_the_candidates_of_the_long():
    text = "Ann Lee, Bo Lee, Lee, Lee Bridge, Bridge, Le"
    lists = [["Ann Lee", "Mother"], ["Bo Lee"], ["River"], ["A bridge"], ["Game"], ["Article"]]
    own, at = [], 0
    for name, listed in zip(text.split(", "), lists, strict=True):
        own.append(mention(text, at, at + len(name), candidates=listed))
        at += len(name) + 2
    found = persons.with_coreference({"text": text, "mentions": own}, {"Ann Lee", "Bo Lee"}, 30)
    lists[2] = ["Bo Lee", "Ann Lee", "Mother"]
    assert [one["candidates"] for one in found["mentions"]] == lists
    assert found["mentions"][2]["priors"] == pytest.approx([0.5, 0.4, 0.1])


def test_an_unanswered_mention_counts_against_recall_alone():
    answers = [("A", "A"), ("B", "A"), ("C", None), ("B", "B")]
    pairs = [
        ({"gold": [gold], "candidates": ["A", "B"] * bool(id)}, {"id": id}) for gold, id in answers
    ]
    found = evaluation.scores(pairs, {"B": 11})
    assert [found[key] for key in ("accuracy", "precision", "f1")] == pytest.approx(
        [1 / 2, 2 / 3, 4 / 7]
    )
    assert found["by_frequency"] == {
        "0": [1, 1],
        "1 to 10": [0, 0],
        "11 to 50": [1, 2],
        "over 50": [0, 0],
    }


def test_mistakes_show_before_any_work(tmp_path, steady_bert, gpt):
    for settings, message in [
        ({"model": gpt}, "needs a BERT"),
        ({"data.test": SAMPLE / "test.jsonl"}, "nothing to learn"),
        ({"data.wikipedia": SAMPLE / "test.jsonl"}, "no Wikipedia dump"),
    ]:
        with pytest.raises(UserError, match=message):
            lexmill.run(
                "global-ed", {"model": steady_bert, "encoder": steady_bert} | settings, out=tmp_path
            )
    assert not list(Path(tmp_path).iterdir())
