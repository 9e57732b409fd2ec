"""The tagger that the recipes share, its readers, and its scorers beside independent ones."""

import json
import struct

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import table_of, write

from lexmill.curate.tokens import is_tokenised, sentence_slices, spacy_words
from lexmill.formats.vectors import read_vectors
from lexmill.inference.predictor import Predictor
from lexmill.metrics.binary import best_threshold, binary_scores
from lexmill.metrics.labels import errors
from lexmill.metrics.significance import bootstrap_p, williams_p
from lexmill.metrics.spans import bio_tags, tagged_spans
from lexmill.runtime import reading, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.steps import Plan
from lexmill.tagging import rows, scores
from lexmill.tasks.crf import Crf, best_path
from lexmill.tasks.head import Head
from lexmill.tasks.pieces import side_by_side
from lexmill.tasks.recurrent import TwoWay
from lexmill.tasks.table import subword_table
from lexmill.tasks.tag import Tag
from lexmill.tasks.words import gather_vectors
from lexmill.training.settings import Training
from lexmill.training.steps import plan_training

LABELS = rows.labels_of(["A", "B"])


def run(tmp_path, function, *arguments):
    plan = Plan(str(tmp_path / "out"))
    planned = plan.add("step", function, *arguments)
    plan.run()
    return planned


def read(tmp_path, name, content):
    return list(
        tables.read_rows(run(tmp_path, rows.read_tagged, [write(tmp_path / name, content)], ["Ab"]))
    )


def test_the_crf_is_pytorch_crfs():
    import torchcrf

    torch.manual_seed(0)
    ours, theirs = Crf(list("abcd")), torchcrf.CRF(4, batch_first=True)
    theirs.start_transitions.data.zero_()
    theirs.end_transitions.data.zero_()
    ours.moves.data = theirs.transitions.data = torch.randn(4, 4)
    logits, tags = torch.randn(3, 6, 4), torch.randint(4, (3, 6))
    real = torch.arange(6) < torch.tensor([[6], [1], [4]])
    torch.testing.assert_close(
        ours(logits, tags.masked_fill(~real, -100))["loss"], -theirs(logits, tags, real)
    )
    moves = ours.moves.data.numpy()
    paths = [best_path(own[mask].numpy(), moves) for own, mask in zip(logits, real, strict=True)]
    assert paths == theirs.decode(logits, real)


def test_held_out_mistakes_under_a_crf_are_those_of_its_best_path():
    """Each word's own best tag would be O, I-X: a path that the CRF bars."""
    logits = torch.tensor([[[1.0, 0.9, 0], [0, 0, 5], [9, 0, 0]]] * 2)
    targets = torch.tensor([[1, 2, -100], [0, 0, 0]])
    crf = Crf(["O", "B-X", "I-X"]).eval()
    assert [crf(logits[[n]], targets[[n]])["mistakes"] for n in (0, 1)] == [0, 2]


@given(st.integers(0, 999))
def test_no_path_of_the_crf_goes_into_the_middle_of_a_span(seed):
    logits = 5 * np.random.default_rng(seed).normal(size=(12, len(LABELS)))
    tags = [LABELS[n] for n in best_path(logits, Crf(LABELS).barred.numpy())]
    assert tags[1:] == bio_tags(tagged_spans(tags), 12)[1:]


def test_the_bilstm_is_torchs_on_packed_rows():
    ours, theirs = (
        TwoWay(torch.nn.LSTM, 3, 4, 2),
        torch.nn.LSTM(3, 4, 2, bidirectional=True, batch_first=True),
    )
    for name, weight in ours.named_parameters():
        side, layer, kind = name.split(".")
        getattr(theirs, kind[:-1] + layer + "_reverse" * (side == "back")).data = weight.data
    states, lengths = torch.randn(3, 5, 3), torch.tensor([2, 5, 1])
    for row, own, size in zip(states, ours(states, lengths), lengths, strict=True):
        torch.testing.assert_close(own[:size], theirs(row[:size])[0])


@pytest.mark.parametrize(
    ("head", "has_layers", "has_vectors"),
    [(Head(crf=True), True, False), (Head(lstm=16), True, True), (Head(True, 8, 1), False, True)],
)
def test_each_head_learns_reloads_and_tags_every_word_of_a_long_text(
    head, has_layers, has_vectors, steady_bert, tmp_path
):
    words, tags = (
        ["the", "nuclear", "plant", "and", "waste", "."],
        ["O", "B-A", "I-A", "O", "B-B", "O"],
    )
    plan, model = Plan(str(tmp_path / "out")), find_model(steady_bert)
    table = table_of(plan, "rows", [{"words": words * n, "tags": tags * n} for n in range(1, 9)])
    files = [
        write(tmp_path / "a.txt", "2 2\nplant 1 0\nWaste 0 1\n"),
        write(tmp_path / "b.txt", "▁ 0\n▁pl 1\nant 2"),
    ]
    vectors = (
        Model.trained_by(plan.add("vectors", gather_vectors, files, [table]))
        if has_vectors
        else None
    )
    model = model if has_layers else Model.trained_by(plan.add("table", subword_table, model))
    how = Training(
        epochs=15, batch_size=4, learning_rate=0.02, precision="fp32", rates={"encoder": 0.2}
    )
    training = plan_training(plan, "train", Tag(model, 32, LABELS, head, vectors), how, 0, table)
    plan.run()
    predict = Predictor(task := Tag(Model.trained_by(training), 32, LABELS, head))
    long, odd, short = predict([{"words": own} for own in (words * 40, ["\u200b"], words)])
    assert task.tags(long) == tags * 40
    assert task.tags(odd) == ["O"]
    np.testing.assert_allclose(predict([{"words": words}])[0], short, atol=1e-4)
    with pytest.raises(UserError, match="a head of another shape"):
        Tag(task.model, 32, LABELS, Head(lstm=3)).build(torch.float32)


@given(*[st.lists(st.integers(1, 5), max_size=60)] * 2, st.integers(20, 50))
def test_parts_of_a_pair_fit_and_hold_each_item_once(left, right, room):
    parts = side_by_side([left, right], room)
    assert all(sum(left[a]) + sum(right[b]) <= room for a, b in parts)
    for side, own in zip((left, right), zip(*parts, strict=True), strict=True):
        assert [size for part in own for size in side[part]] == side


@given(
    st.lists(st.sampled_from(["The", "cat", ".", "(", ")", "“", "’", "?", "", "a b", "é", "中"]))
)
def test_sentences_cover_all_words(words):
    parts = [words[part] for part in sentence_slices(words)]
    assert all(parts)
    assert [word for part in parts for word in part] == words


def test_sentences_end_after_stray_brackets_and_not_at_abbreviations():
    wanted = ["A ( stray ‘ one <x .", "Li et al . ( 2019 ) won .", "“ Why ? ”", "See Fig . 3 ."]
    words = " ".join(wanted).split()
    assert [" ".join(words[part]) for part in sentence_slices(words)] == wanted
    assert rows.passages(words, 0, ["I-A"] * len(words)) == [slice(0, len(words))]
    assert [len(words[part]) for part in rows.passages(words, 15)] == [7, 13, 5]


def test_raw_text_is_told_from_tokens_and_split_as_spacy_does():
    assert spacy_words(raw := "On STS-B, it gets 86.5%.\n") == [
        "On",
        "STS",
        "-",
        "B",
        ",",
        "it",
        "gets",
        "86.5",
        "%",
        ".",
    ]
    assert not is_tokenised(raw)
    assert is_tokenised(" ".join(spacy_words(raw)))
    assert spacy_words(f"a {'-' * 10**6}") == ["a", "-" * 10**6]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", "1\tO\n#\tB-Ab\ny\tI-Ab\n"),
        ("a.conll", "-DOCSTART- -X- O\r\n1 -X- _ O\r\n# -X- _ I-Ab\r\ny -X- _ i-AB\r\n\r\n"),
        ("a.txt", "1 o\n# B_ab\ny E-Ab".encode("utf-16")),
        ("a.csv", "Tokens;Tags\n1 # y;O Ab Ab\n"),
        ("a.jsonl", '{"words": ["1", "#", "y"], "tags": ["O", "B-Ab", "L-Ab"]}\n'),
    ],
)
def test_annotations_in_any_spelling_give_the_same_row(name, content, tmp_path):
    (row,) = read(tmp_path, name, content)
    assert (row["words"], row["tags"]) == (["1", "#", "y"], ["O", "B-Ab", "I-Ab"])


def test_label_studios_export_and_its_faults(tmp_path):
    def task(text, *spans):
        values = [{"start": a, "end": b, "text": own, "labels": ["Ab"]} for a, b, own in spans]
        result = [{"type": "labels", "value": value} for value in values]
        return {"annotations": [{"result": result}], "data": {"text": text}}

    tasks = [
        task("Use STS-B, now.\n\nBye", (4, 9, "STS-B")),
        {"annotations": [], "data": {"text": "x"}},
    ]
    first, second = read(tmp_path, "a.json", json.dumps(tasks))
    assert first["words"] == ["Use", "STS", "-", "B", ",", "now", "."]
    assert tagged_spans(first["tags"]) == [(1, 4, "Ab")]
    assert (second["words"], second["document"]) == (["Bye"], first["document"])
    for message, spans in {
        "is not at": [(0, 2, "bc")],
        "overlap": [(0, 2, "ab"), (1, 3, "bc")],
    }.items():
        with pytest.raises(UserError, match=message):
            read(tmp_path, "b.json", json.dumps([task("abc", *spans)]))


def test_a_token_of_label_studios_may_hold_a_space(tmp_path):
    (row,) = read(tmp_path, "a.conll", "a -X- _ O\nUS\u00a01 -X- _ B-Ab\n")
    assert row["words"] == ["a", "US\u00a01"]


def test_a_file_for_each_paper_is_not_split_and_a_lone_one_is(tmp_path):
    files = [write(tmp_path / f"{name}.conll", "a O\nb O\n\n" * 2500) for name in "ab"]
    for given_files, count in ((files, 2), (files[:1], 2)):
        found = tables.read_rows(run(tmp_path, rows.read_tagged, given_files, ["Ab"]))
        assert len({row["document"] for row in found}) == count


def test_a_word_that_the_tokenizer_drops_leaves_the_crf_a_path(steady_bert):
    task = Tag(find_model(steady_bert), 32, LABELS, Head(crf=True))
    (example,) = task.encode([{"words": ["a", "\uf062", "b"], "tags": ["O", "B-A", "I-A"]}])
    assert example["targets"][1:-1] == [0, LABELS.index("B-A")]


def test_a_byte_pair_table_is_kept_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("lexmill.tasks.words.COMMON_WORDS", 1)
    files = [
        write(tmp_path / name, own) for name, own in (("a", "a 1\nb 1"), ("b", "▁a 1\nb 1\n▁ 1"))
    ]
    stored = storage.read_json(run(tmp_path, gather_vectors, files, []).path("model/words.json"))
    assert [own["words"] for own in stored["tables"]] == [["a"], ["▁a", "b", "▁"]]


def test_a_tag_of_another_type_is_refused_with_its_place(tmp_path):
    with pytest.raises(UserError, match=r"a.conll:3: the tag 'B-Abb'.*Did you mean 'Ab'"):
        read(tmp_path, "a.conll", "x O\n\ny B-Abb\n")


def test_utf_8_full_of_symbols_is_not_taken_for_windows_1252(tmp_path):
    text = "La0.1Sr0.9MnO3−δ-Ce0.8Sm0.2O2−δ → ≤ 5 Ω·cm² ± ‰ ∼ µ " * 20  # noqa: RUF001
    with reading.open_text(write(tmp_path / "a.txt", text)) as stream:
        assert stream.read() == text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "2 2\n007 1 2\né -0.5 4e0\n"),
        ("a.txt", "007\t1 2 \r\n\r\né\t-0.5 4".encode("cp1252")),
        (
            "a.bin",
            b"2 2\n007 " + struct.pack("<2f", 1, 2) + "\né ".encode() + struct.pack("<2f", -0.5, 4),
        ),
        ("a.csv", 'ID,Vector\n007,"[1, 2]"\né,[-0.5  4. ]\n'),
        ("a.csv", "Vectors\n\nid;x;y\n007;1;2\né;-0,5;4\n"),
        ("a.jsonl", '{"id": "007", "vector": [1, 2]}\n{"id": "é", "vector": [-0.5, 4]}\n'),
    ],
)
def test_vectors_in_any_form(name, content, tmp_path):
    found = {name: own.tolist() for name, own in read_vectors([write(tmp_path / name, content)])}
    assert found == {"007": [1, 2], "é": [-0.5, 4]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2\nb 1", "line 2"),
        ("a 1 nan", "finite"),
        ("a 1 x", "not all numbers"),
        ("\n", "no vectors"),
    ],
)
def test_bad_vectors_are_refused(content, message, tmp_path):
    with pytest.raises(UserError, match=message):
        list(read_vectors([write(tmp_path / "a.txt", content)]))


@pytest.mark.parametrize("seed", range(3))
def test_span_scores_are_seqevals(seed, tmp_path):
    from seqeval.metrics import classification_report

    draw, plan = np.random.default_rng(seed), Plan(str(tmp_path))
    gold, other = (draw.choice(LABELS, (30, 9), p=[0.6, 0.1, 0.1, 0.1, 0.1]) for _ in range(2))
    sides = gold.tolist(), np.where(draw.random(gold.shape) < 0.8, gold, other).tolist()
    words = ["Some", "WORDS", "end", ".", "Then", "more", "1", "iPod", "."]
    both = [
        table_of(plan, "rows", [{"words": words, "tags": own} for own in side]) for side in sides
    ]
    scored = plan.add("scores", scores.score_tags, *both, "a")
    plan.run()
    report, facts = classification_report(*sides, output_dict=True), scored.facts()
    for ours, theirs in {"precision": "precision", "recall": "recall", "f1": "f1-score"}.items():
        assert facts["metrics"][ours] == pytest.approx(report["micro avg"][theirs])
    assert facts["metrics"]["macro_f1"] == pytest.approx(report["macro avg"]["f1-score"])
    assert [facts["groups"]["type"][kind][2] for kind in "AB"] == [
        report[kind]["support"] for kind in "AB"
    ]
    for counts in (
        *(own.values() for own in facts["groups"].values()),
        scores.sentence_counts(*both),
    ):
        assert np.sum(list(counts), 0).tolist() == facts["counts"]
    assert {"capitalised", "upper case", "no letters", "mixed"} < facts["groups"][
        "capitalisation"
    ].keys()


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1, max_size=30))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_binary_scores_are_scikit_learns_and_no_threshold_beats_the_best(pairs):
    from sklearn import metrics

    gold, shares = map(np.array, zip(*pairs, strict=True))
    ours = binary_scores(gold, shares > 2)
    no, yes = metrics.f1_score(gold, shares > 2, labels=[0, 1], average=None, zero_division=0)
    assert (ours["f1_no"], ours["f1"], ours["f1_multi"]) == pytest.approx((no, yes, no * yes))
    assert ours["mcc"] == pytest.approx(metrics.matthews_corrcoef(gold, shares > 2))
    best = binary_scores(gold, shares > best_threshold(gold, shares, "f1_multi"))["f1_multi"]
    assert best == max(binary_scores(gold, shares > cut)["f1_multi"] for cut in range(6))


def test_errors_and_the_williams_test_are_other_libraries():
    from nlpstats.correlations import williams_test
    from sklearn import metrics

    gold, first, second = np.random.default_rng(0).normal(size=(3, 60))
    first, second = first + gold, second + gold / 2 + first / 3
    theirs = williams_test(first[None], second[None], gold[None], "global", "pearson", "greater")
    assert williams_p(gold, first, second) == pytest.approx(theirs.pvalue)
    assert williams_p(gold, second, first) == pytest.approx(1 - theirs.pvalue)
    assert williams_p(gold, first, first) == 0.5
    assert np.isnan(williams_p(gold, first, np.ones(60)))
    wanted = metrics.mean_absolute_error(gold, first), metrics.root_mean_squared_error(gold, first)
    assert tuple(errors(gold, first).values()) == pytest.approx(wanted)


def test_the_bootstrap_is_scipys():
    import scipy.stats

    draw = np.random.default_rng(0)
    gold = draw.integers(0, 4, 80)
    right = [draw.binomial(gold, share) for share in (0.62, 0.6)]
    sides = [np.stack([own, own + draw.integers(0, 2, 80), gold], 1) for own in right]

    def lead(a, b, c, d, e, f, axis):
        return a.sum(axis) / (b + c).sum(axis) - d.sum(axis) / (e + f).sum(axis)

    theirs = scipy.stats.bootstrap(np.hstack(sides).T, lead, paired=True, method="basic", rng=0)
    wanted = (theirs.bootstrap_distribution <= 0).mean()
    assert 0.02 < wanted < 0.98
    assert bootstrap_p(*sides) == pytest.approx(wanted, abs=0.02)
    assert bootstrap_p(sides[0], sides[0]) == 1
