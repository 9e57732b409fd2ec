import csv
import io
import json

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data, write

import lexmill
from lexmill import UserError
from lexmill.formats.archives import open_members
from lexmill.formats.grids import read_grid
from lexmill.recipes.cast import headers, scoring
from lexmill.recipes.cast.network import BELONGING, SIBLING, Part, relations
from lexmill.recipes.cast.settings import Graph
from lexmill.recipes.cast.task import Headers
from lexmill.runtime import reading, tables
from lexmill.runtime.models import find_model
from lexmill.runtime.steps import Plan

EXACT = {f"{key}.precision": "fp32" for key in ("first", "train")}
ROW = {
    "text": "energy",
    "pair": json.dumps({"headers": ["waste", "a|b"], "values": ["power"]}),
    "label": "x",
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, t5):
    out = tmp_path_factory.mktemp("cast")
    keys = EXACT | {
        "preset": "tiny",
        "model": t5,
        "first": {"epochs": 40, "learning_rate": 0.01, "freeze": ""},
    }
    return out, lexmill.run(
        "cast", keys | {"train.learning_rate": 1e-4, "ablation": "systems"}, out=out
    ).metrics


@pytest.fixture(scope="module", params=["m2m_100", "mbart"])
def multilingual(request, tmp_path_factory, bert):
    """The paper's architectures, with their spellings of the languages."""
    folder, tokenizer = (
        tmp_path_factory.mktemp("m2m"),
        transformers.AutoTokenizer.from_pretrained(bert),
    )
    tags = ["__en__", "__de__"] if request.param == "m2m_100" else ["en_XX", "de_DE"]
    tokenizer.add_tokens(tags, special_tokens=True)
    tokenizer.eos_token = "[SEP]"
    sizes = {
        f"{side}_{key}": n
        for side in ("encoder", "decoder")
        for key, n in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 32))
    }
    ends = dict.fromkeys(["eos_token_id", "decoder_start_token_id"], tokenizer.eos_token_id)
    config = transformers.AutoConfig.for_model(
        request.param, vocab_size=len(tokenizer), d_model=16, pad_token_id=0, **sizes, **ends
    )
    transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder), tags


def test_the_input_has_its_parts_and_the_graph_its_edges(multilingual):
    task = Headers(find_model(multilingual[0]), has_context=True, graph=Graph())
    (example,) = task.encode([ROW])
    tokens, (source, target) = (
        task.tokenizer.convert_ids_to_tokens(example["input_ids"]),
        multilingual[1],
    )
    assert tokens == [
        source,
        "energy",
        "[SEP]",
        "waste",
        "|",
        "a",
        "/",
        "b",
        "[SEP]",
        "power",
        "[SEP]",
    ]
    assert task.tokenizer.convert_ids_to_tokens(example["second_ids"]) == [target, "x", "[SEP]"]
    parts = torch.tensor([example["parts"]])
    edges = relations(parts, Graph())[0]
    assert edges[1].tolist() == [0, Part.TARGET, 0, SIBLING, 0, *[SIBLING] * 3, 0, BELONGING, 0]
    assert edges[3].tolist() == [0, SIBLING, 0, Part.HEADER, *[0] * 7]
    assert not relations(parts, Graph(types=False))[0].diagonal().any()
    assert torch.equal(relations(parts, Graph(structure=False))[0], parts[0].diag())
    with pytest.raises(UserError, match="no token for the language 'xx'"):
        Headers(task.model, languages=("en", "xx")).check()


@given(words=st.integers(1, 60), others=st.integers(0, 30), values=st.integers(0, 30))
def test_the_context_is_cut_and_never_the_header(t5, words, others, values):
    task = Headers(find_model(t5), 64, has_context=True)
    pair = json.dumps({"headers": ["waste"] * others, "values": ["power"] * values})
    (example,) = task.sources([{"text": "energy " * words, "pair": pair}])
    assert example["parts"].count(Part.TARGET) == words
    assert len(example["input_ids"]) <= 64 or set(example["parts"]) == {Part.OTHER, Part.TARGET}
    assert words > 20 or (Part.VALUE in example["parts"], Part.HEADER in example["parts"]) == (
        values > 0,
        others > 0,
    )


def test_the_new_layers_start_as_the_identity(t5):
    tasks = [Headers(find_model(t5), has_context=True, graph=own) for own in (None, Graph())]
    networks = [own.build(torch.float32).eval() for own in tasks]
    plain, cast = (
        t.loss(n, t.collate(n, [*t.encode([ROW])]))["loss"]
        for t, n in zip(tasks, networks, strict=True)
    )
    assert cast.item() == pytest.approx(plain.item())


def test_the_papers_preset_runs_on_its_architectures(multilingual, tmp_path):
    keys = {
        "preset": "paper",
        "model": multilingual[0],
        "train.max_steps": 2,
        "score": "dev",
        "beams": 2,
    }
    assert lexmill.run("cast", keys, out=tmp_path).metrics["dev_bleu"] < 50
    assert lexmill.load(tmp_path)([{"text": "Year", "pair": "City | Points"}])[0]["output"]


def test_every_system_is_scored_and_tuning_beats_the_base(trained):
    metrics = trained[1]
    assert metrics["h2h.test_chrf1"] > metrics["base.test_chrf1"] + 20
    assert metrics["lookup_test_seen_exact"] == 1
    assert {f"{own}.p_over_given" for own in ("base", "h2h", "context", "layers")} < metrics.keys()


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_comes_back_with_only_its_headers_changed(trained, separator, tmp_path):
    rows = [
        ["Races"],
        [],
        ["Year", "", "2019", "City", "City"],
        ["007", "NA", "=1+1", 'a "b", c', "x\ny"],
        ["1"],
    ]
    suffix, text = "tsv" if separator == "\t" else "csv", io.StringIO()
    csv.writer(text, delimiter=separator).writerows([*rows, *[rows[3]] * 3])
    lexmill.predict(
        trained[0],
        write(tmp_path / f"a.{suffix}", text.getvalue().encode("utf-16")).uri,
        out := tmp_path / f"b.{suffix}",
    )
    with out.open(encoding="utf-8-sig", newline="") as stream:
        found = list(csv.reader(stream, delimiter=separator))
    assert found[:2] + found[3:5] == rows[:2] + rows[3:]
    assert (len(found[2]), found[2][1:3]) == (5, ["", "2019"])
    assert found[2][0] not in ("", "Year")


def test_a_lone_column_keeps_its_commas(tmp_path):
    with (
        open_members(write(tmp_path / "a.csv", "Name\nAda\nBo\nLee, Cy\nDi\n")) as members,
        read_grid(next(members)) as grid,
    ):
        assert (grid.header, [*grid.rows][2]) == (["Name"], ["Lee, Cy"])


@pytest.mark.parametrize(
    ("above", "header"),
    [
        ([], ",Name"),
        ([], ",,Total"),
        ([], "Year,City,,,,"),
        (["Sales,"], "Year,City"),
        ([",,Sales,"], "Year,City,Name,Total"),
        (["Sales, by year", ""], "Year,City,Name,Total"),
        (["Exported:,today,,", "By:,Ada,,"], "Year,City,Name,Total"),
    ],
)
def test_the_header_is_told_from_titles_and_from_data(tmp_path, above, header):
    row = ",".join("x" * len(header.split(",")))
    file = write(tmp_path / "a.csv", "\n".join([*above, header, *[row] * 3]))
    with open_members(file) as members, read_grid(next(members)) as grid:
        assert (len(grid.above), grid.header) == (len(above), header.split(","))


@pytest.mark.parametrize(
    ("row", "cells", "cause"),
    [
        ("races,Year,年份", "races.csv", "cannot spell most of the headers in 'de'"),
        ("races,Year,Jahr", "other.csv", "named like a table, such as 'races'"),
    ],
)
def test_unfit_data_is_refused_before_training(t5, tmp_path, row, cells, cause):
    keys = {
        "data.train": write(tmp_path / "a.csv", f"table,en,de\n{row}\n").uri,
        "data.tables": write(tmp_path / cells, "Year\n1999\n").uri,
    }
    with pytest.raises(UserError, match=cause):
        lexmill.run("cast", keys | {"model": t5}, out=tmp_path / "out")


def test_one_side_may_lack_cells(t5, tmp_path):
    texts = {"train": "races,Year,Jahr", "test": "towns,City,Stadt"}
    keys = {
        f"data.{side}": write(tmp_path / f"{side}.csv", f"table,en,de\n{own}\n").uri
        for side, own in texts.items()
    }
    keys |= {"data.tables": write(tmp_path / "races.csv", "Year\n1999\n").uri, "system": "base"}
    metrics = lexmill.run("cast", keys | {"model": t5}, out=tmp_path / "out").metrics
    assert metrics["lookup_test_unseen_exact"] == 0


@needs_data
def test_the_real_headers_give_the_known_split_and_baseline(tmp_path):
    plan, files = (
        Plan(str(tmp_path)),
        [reading.find_files([f"{DATA}/cast/{own}*"]) for own in ("EN-DE", "wtq")],
    )
    read = plan.add("read", headers.read_headers, *files, ("en", "de"), 5)
    train, test = (
        plan.add("side", headers.take_tables, read, own) for own in ([*range(2, 10)], [0])
    )
    scored = plan.add(
        "scores",
        scoring.score_parts,
        train,
        test,
        plan.add("up", scoring.look_up, train, test),
        "de",
    )
    plan.run()
    assert (tables.count_rows(train), tables.count_rows(test)) == (9098, 1380)
    assert 4435 <= read.facts()["with_values"] + 100 <= 5446
    assert scored.facts()["parts"]["all"] == pytest.approx(
        {"rows": 1380, "bleu": 28.8, "exact": 0.401}, rel=0.01
    )
