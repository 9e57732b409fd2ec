import json
import re

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import r2_score
from support import DATA, ROOT, needs_data, write

import lexmill
from lexmill import UserError
from lexmill.formats.archives import each_member
from lexmill.formats.treebank import read_treebank
from lexmill.inference.predictor import Predictor
from lexmill.recipes.probing import edges
from lexmill.recipes.probing.probes import Probes
from lexmill.recipes.probing.results import divergences
from lexmill.recipes.probing.states import Layers
from lexmill.runtime import reading, tables
from lexmill.runtime.models import find_model
from lexmill.runtime.steps import Plan

SAMPLE = ROOT / "src/lexmill/recipes/probing/sample"
NLI = ROOT / "src/lexmill/recipes/artifacts/sample"
KEYS = {"preset": "tiny", "precision": "fp32", "train.learning_rate": 0.02}
TREES = st.integers(1, 6).flatmap(
    lambda n: st.tuples(
        st.lists(
            st.tuples(st.sampled_from(["#", "Y", "a b", "_", "7"]), st.integers(0, n)),
            min_size=n,
            max_size=n,
        ),
        st.dictionaries(
            st.integers(0, n - 1),
            st.lists(st.sampled_from(["_", "V", "A0", "AM-TMP"]), min_size=n, max_size=n),
        ),
    )
)


def spelt(layout, words, roles):
    lines = ["# a comment", "1-2\tdu\t_\t_\t_\t_\t_\t_\t_\t_"] * (layout != "2009")
    for at, (form, head) in enumerate(words):
        mark, sense = ("Y", "go.01") if at in roles else ("_", "_")
        cells = {
            "english": ["X", "NN", "_", head, "dep", "_", "_", sense],
            "german": ["X", "NN", "_", head, "dep", mark, sense],
            "2009": ["l", "NN", "NN", "_", "_", head, head, "dep", "dep", mark, sense],
        }[layout]
        lines.append(
            "\t".join(map(str, [at + 1, form, "l", *cells, *(roles[p][at] for p in sorted(roles))]))
        )
    return "\n".join(lines) + "\n\n"


def read(tmp_path, files, **more):
    plan = Plan(str(tmp_path / "out"))
    given = edges.Annotations(**{"formalisms": {}, "protoroles": (), "skip": ()} | more)
    table = plan.add("edges", edges.read_edges, files, given)
    plan.run()
    return list(tables.read_rows(table))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, steady_bert):
    folder, text = tmp_path_factory.mktemp("probing"), (SAMPLE / "train.conllu").read_text()
    both = text + (SAMPLE / "test.conllu").read_text()
    rated = {
        f"s-{side}-{n}": {
            f"s-pred-3%%s-arg-{at}": {"protoroles": {"volition": {"value": 1.5 - at}}}
            for at in (1, 2)
        }
        for side in ("train", "test")
        for n in range(1, 11)
    }
    keys = KEYS | {"model": steady_bert, "data.held_out": 5}
    keys |= {f"data.{side}": SAMPLE / f"{side}.conllu" for side in ("train", "test")}
    keys |= {f"data.nli.{side}": NLI / f"{side}.tsv" for side in ("train", "test")}
    keys["data.verbnet"] = write(
        folder / "vn.conllu", both.replace("ARG0", "Agent").replace("ARG1", "Theme")
    ).uri
    keys["data.protoroles"] = write(folder / "spr.json", json.dumps({"data": rated})).uri
    return folder / "out", lexmill.run("probing", keys, out=folder / "out").metrics


@pytest.mark.parametrize("layout", ["english", "german", "2009"])
@given(tree=TREES)
def test_each_layout_gives_its_words_and_roles(tmp_path_factory, layout, tree):
    words, roles = tree
    file = write(tmp_path_factory.getbasetemp() / f"{layout}.conll", spelt(layout, *tree) * 2)
    first, second = each_member(read_treebank, [file])
    assert [(own.form, own.head + 1, own.pos) for own in first.words] == [(*w, "NN") for w in words]
    expected = [(p, at, r) for p in sorted(roles) for at, r in enumerate(roles[p]) if r[0] == "A"]
    assert first.roles == second.roles == expected


def test_a_broken_tree_is_refused_by_its_line(tmp_path):
    whole = spelt("english", [("a", 0), ("b", 1)], {0: ["V", "A0"]})
    for old, new, cause in (
        ("\t1\tdep", "\t9\tdep", "line 4: the head '9'"),
        ("\tA0", "", "line 4: expected word 2"),
        ("\t_\tA0", "\tgo.02\tA0", "2 predicates and 1 columns"),
    ):
        with pytest.raises(UserError, match=cause):
            read(tmp_path, [write(tmp_path / "a.conllu", whole.replace(old, new))])


def test_a_sentence_gives_each_tasks_edges(tmp_path):
    text = spelt(
        "english",
        [("a", 2), ("b", 0), *[("c", 2)] * 20],
        {1: ["A0", "V", "AM-TMP", "R-A0", *"_" * 18]},
    )
    (row,) = read(tmp_path, [write(tmp_path / "a.conllu", text)])
    tasks = {}
    for own in row["edges"]:
        tasks.setdefault(own["task"], []).append(
            (own["source"], own["target"], own["label"] or own["value"])
        )
    assert (tasks["lex.unit"][0], tasks["token.ix"][-1]) == ((0, None, "l.N"), (19, None, 19))
    assert (len(tasks["deprel"]), tasks["deprel"][0]) == (21, (1, 0, "dep"))
    assert (tasks["role.pb"], len(tasks["role.pb.all"])) == ([(1, 0, "A0")], 3)


def test_empty_cells_and_a_sentence_for_each_predicate_lose_nothing(tmp_path):
    words = [("a", 0), ("b", 1)]
    each = [{0: ["V", "Agent"]}, {1: ["Theme", "V"]}, {0: ["V", "Agent"]}]
    roles = write(tmp_path / "vn.conllu", "".join(spelt("english", words, own) for own in each))
    bare = write(tmp_path / "a.tsv", spelt("english", words, {}).replace("X\tNN", "\t"))
    (row,) = read(tmp_path, [bare], formalisms={"vn": [roles]})
    found = [[*own.values()][:4] for own in row["edges"] if own["task"] in ("role.vn", "pos")]
    assert found == [["role.vn", 0, 1, "Agent"], ["role.vn", 1, 0, "Theme"]]


def test_a_table_gives_ones_own_edges(tmp_path):
    text = "# Edges\nText;Source;Target;Label;Task\n"
    text += "Ada saw Bo;1;3;sees; Who\nAda saw Bo;2; ;verb;kind\n"
    (row,) = read(tmp_path, [write(tmp_path / "a.txt", text)])
    assert [[*own.values()][:4] for own in row["edges"]] == [
        ["who", 0, 2, "sees"],
        ["kind", 1, None, "verb"],
    ]
    with pytest.raises(UserError, match="from 1 to 3"):
        read(tmp_path, [write(tmp_path / "b.csv", text.replace(";1;", ";0;"))])


@pytest.mark.parametrize("name", ["steady_bert", "gpt", "t5"])
def test_a_word_has_its_first_pieces_state_in_every_layer(name, request):
    folder, words = request.getfixturevalue(name), ["unbelievably", "safe", "plants"]
    task = Layers(find_model(folder))
    found = Predictor(task)([{"words": ["a"] * 9}, {"words": words}])[1]
    encoded = task.tokenizer(words, is_split_into_words=True, return_tensors="pt")
    plain = transformers.AutoModel.from_pretrained(folder)
    states = (plain.encoder if name == "t5" else plain)(
        encoded["input_ids"], output_hidden_states=True
    )
    firsts = [encoded.word_ids().index(n) for n in range(3)]
    expected = torch.stack(states.hidden_states, 2)[0, firsts].detach().numpy()
    assert found.shape[:2] == (3, 3)
    assert found == pytest.approx(expected, rel=2e-3, abs=2e-3)
    random = Predictor(Layers(task.model, is_random=True))([{"words": words}])[0]
    assert name != "steady_bert" or not np.allclose(random, found, atol=0.1)


def test_all_probes_learn_from_one_store_and_the_report_has_its_plots(trained):
    out, metrics = trained
    for task in ("pos", "deprel", "role_pb", "role_vn", "token_ix", "spr_volition"):
        assert metrics[f"test_{task}"] > 0.7
        assert f"test_{task}_control" in metrics
    assert metrics["test_pos"] > metrics["test_pos_majority"]
    assert 0 <= metrics["test_nli"] <= 1
    assert metrics["centre_deprel_source"] != metrics["centre_deprel_target"]
    assert len(list(out.glob("steps/encoder-*-states-*/*.f16"))) == 6
    report = (out / "report.html").read_text()
    for title in ("Mix weights", "Centres of gravity", "Anchor tasks", "Cosines between words"):
        assert re.search(f"<h2>{title}</h2>\n(<p.*\n)?<svg", report)
    with pytest.raises(UserError, match="predicts nothing"):
        lexmill.load(out)


def test_the_saved_probes_give_the_reported_scores_by_the_formula(trained, steady_bert, tmp_path):
    out, metrics = trained
    probes, rows = (
        Probes.from_pretrained(out / "model"),
        read(tmp_path, reading.find_files([f"{SAMPLE}/test.conllu"])),
    )
    states = Predictor(Layers(find_model(steady_bert), normalise=True))(rows)
    names = [own["name"] for own in probes.config.probes]

    def outputs(task):
        n = names.index(task)
        mixes = (probes.mixes[n].softmax(1) * probes.gammas[n, :, None]).detach().numpy()
        for row, own in zip(rows, states, strict=True):
            for edge in (one for one in row["edges"] if one["task"] == task):
                ends = [at for at in (edge["source"], edge["target"]) if at is not None]
                inputs = np.concatenate([*(mixes[e] @ own[at] for e, at in enumerate(ends)), [1]])
                yield edge, probes.matrices()[n].detach().numpy() @ inputs, probes.config.probes[n]

    hits = [
        probe["labels"][found.argmax()] == edge["label"] for edge, found, probe in outputs("deprel")
    ]
    assert metrics["test_deprel"] == pytest.approx(np.mean(hits))
    values = [
        (edge["value"], found[0] * p["spread"] + p["mean"])
        for edge, found, p in outputs("token.ix")
    ]
    assert metrics["test_token_ix"] == pytest.approx(r2_score(*zip(*values, strict=True)), abs=1e-3)
    mix = probes.mixes[names.index("pos"), 0].softmax(0)
    assert metrics["centre_pos"] == pytest.approx((mix[1] + 2 * mix[2]).item())


def test_the_divergence_is_of_the_target_from_the_anchor():
    expected = 0.9 * np.log(0.9 / 0.5) + 0.1 * np.log(0.1 / 0.5)
    assert divergences({"t": [0.9, 0.1]}, {"a": [0.5, 0.5]}) == [[pytest.approx(expected)]]


def test_the_states_may_lie_on_an_object_store(bucket, steady_bert):
    keys = KEYS | {"model": steady_bert, "control": "no", "tasks": "pos", "train.epochs": 1}
    assert lexmill.run("probing", keys, out=f"{bucket}/run").metrics["test_pos"] > 0.5


def test_each_epoch_is_a_candidate_when_few_sentences_have_the_task(steady_bert, tmp_path):
    keys = KEYS | {"model": steady_bert, "control": "no", "tasks": "POS", "train.epochs": 4}
    keys |= {"data.train": SAMPLE / "train.conllu", "data.held_out": 5}
    keys |= {f"data.nli.{side}": NLI / f"{side}.tsv" for side in ("train", "test")}
    metrics = lexmill.run("probing", keys, out=tmp_path).metrics
    assert len(list(tmp_path.glob("steps/train-*/**/model.safetensors"))) >= 4
    assert metrics["dev_pos"] > metrics["dev_pos_majority"]


def test_labels_that_are_spelt_otherwise_in_the_test_are_refused(steady_bert, tmp_path):
    text = re.sub(r"\t(\w+)\n", r"\t\1s\n", (NLI / "test.tsv").read_text())
    keys = {"model": steady_bert, "data.train": SAMPLE / "train.conllu"}
    keys |= {"data.nli.train": NLI / "train.tsv"}
    keys["data.nli.test"] = write(tmp_path / "a.tsv", text.replace("gold_labels", "label")).uri
    with pytest.raises(UserError, match="'nli' is scored only on labels that it never trains on"):
        lexmill.run("probing", keys, out=tmp_path / "out")


def test_annotations_that_fit_no_sentence_are_refused(steady_bert, tmp_path):
    other = write(tmp_path / "fn.conllu", spelt("english", [("zz", 0)], {0: ["Buyer"]}))
    keys = {"model": steady_bert, "data.train": SAMPLE / "train.conllu", "data.framenet": other.uri}
    with pytest.raises(UserError, match=r"data\.framenet annotates no sentence"):
        lexmill.run("probing", keys, out=tmp_path / "out")


@needs_data
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("en_ewt-up-dev", (2002, 25148, 9682)),
        ("en_ewt-up-test", (2077, 25096, 9435)),
        ("de-up-dev", (799, 12348)),
    ],
)
def test_the_real_treebanks_have_their_counts(tmp_path, name, counts):
    rows = read(tmp_path, reading.find_files([f"{DATA}/probing/{name}.conllu.gz"]))
    roles = sum(edge["task"] == "role.pb.all" for row in rows for edge in row["edges"])
    assert (len(rows), sum(len(row["words"]) for row in rows), roles)[: len(counts)] == counts
