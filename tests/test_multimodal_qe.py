import csv
import json
from typing import get_args

import numpy as np
import pytest
from support import DATA, ROOT, needs_data, write

import lexmill
from lexmill import UserError
from lexmill.recipes.multimodal_qe import documents, features
from lexmill.recipes.multimodal_qe.settings import Fusion
from lexmill.runtime import reading, tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Plan

SAMPLE = ROOT / "src/lexmill/recipes/multimodal_qe/sample"
HEADER = "segment_id\tannotation_start\tannotation_length\tseverity\tseverity_weight\tcategory\n"
FOLDER = {
    "source.segments": "One two.\nThree.\n",
    "mt.segments": "Un deux é.\nTrois.\n",
    "annotations.tsv": f"{HEADER}0 0\t0 3\t2 4\tmajor\t5.0\tA\n1\t0\t1\tCritical\t10.0\tB\n",
    "total_words": "8\n",
    "document_mqm": "0.000000\n",
}


def read(tmp_path, path, side="train"):
    plan = Plan(str(tmp_path / "out"))
    table = plan.add(
        "read", documents.read_documents, reading.find_files([str(path)]), side, "floored"
    )
    plan.run()
    return list(tables.read_rows(table))


def folder(tmp_path, changes):
    for name, content in (FOLDER | changes).items():
        if content is not None:
            write(tmp_path / "in/007" / name, content)
    return tmp_path / "in"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def pictured(tmp_path_factory):
    """Documents whose scores follow from their vectors alone, and the same vectors shuffled."""
    place, draw = tmp_path_factory.mktemp("pictured"), np.random.default_rng(0)
    quality = draw.random(160)
    vectors = np.outer(quality, draw.normal(size=6)) + 0.02 * draw.normal(size=(160, 6))
    for name, own in {"informative": vectors, "shuffled": draw.permutation(vectors)}.items():
        write(
            place / f"{name}.txt",
            "".join(f"d{n} {' '.join(map(str, v))}\n" for n, v in enumerate(own)),
        )
    rows = [f"d{n},it is {n % 3},il est {n % 3},{100 * own}\n" for n, own in enumerate(quality)]
    for side, own in {"train": rows[:100], "test": rows[100:]}.items():
        write(place / f"{side}.csv", "".join(["id,src,mt,score\n", *own]))
    keys = {"preset": "tiny", "baselines": "no", "data.held_out": 0, "birnn.units": 8}
    keys |= {"train": {"epochs": 25, "batch_size": 50, "learning_rate": 0.02, "precision": "fp32"}}
    keys |= {f"data.{side}": place / f"{side}.csv" for side in ("train", "test")}
    images = {"data.images": place / "informative.txt"}
    return place, keys | images | {"variants.shuffled.data.images": str(place / "shuffled.txt")}


@pytest.mark.parametrize(
    "fusion",
    [
        *({"birnn.fusion": name} for name in get_args(Fusion)[1:]),
        {"network": "features", "components": 1},
    ],
    ids=lambda own: str(next(iter(own.values()))),
)
def test_each_fusion_gains_from_informative_vectors_and_not_from_shuffled_ones(
    fusion, pictured, tmp_path
):
    place, keys = pictured
    metrics = lexmill.run("multimodal-qe", keys | fusion, out=tmp_path / "run").metrics
    assert metrics["test_document_pearson"] > 0.8
    assert metrics.get("shuffled.test_document_pearson", 0) < 0.3
    assert metrics["p_over_shuffled"] < 0.001
    given = {"images": place / "informative.txt"}
    lexmill.predict(tmp_path / "run", place / "test.csv", tmp_path / "a.jsonl", given)
    with open(place / "test.csv") as stream:
        gaps = [
            float(a["score"]) - b["score"]
            for a, b in zip(csv.DictReader(stream), lines(tmp_path / "a.jsonl"), strict=True)
        ]
    assert np.abs(gaps).mean() == pytest.approx(metrics["test_document_mae"], rel=1e-4)


def test_text_alone_for_sentences_and_documents(tmp_path):
    keys = {
        "preset": "tiny",
        "train.epochs": 60,
        "birnn.units": 8,
        "train.patience": 0,
        "train.learning_rate": 0.03,
        "train.batch_size": 32,
    }
    metrics = lexmill.run("multimodal-qe", keys, out=tmp_path / "run").metrics
    scores = [score for row in read(tmp_path, SAMPLE / "train.csv") for score in row["scores"]]
    assert metrics["train_loss"] < 0.6 * np.var(scores)
    assert metrics["features_test_document_pearson"] > 0.6
    assert 0 < metrics["p_over_ridge"] < 1
    asked = [
        write(tmp_path / "a.src", "This tent.\n\nx\n").uri,
        write(tmp_path / "a.mt", f"Cette\n\n{'y ' * 999}").uri,
    ]
    assert lexmill.predict(tmp_path / "run", asked, tmp_path / "a.csv") == {
        "rows": 3,
        "problems": {"no text": 1},
    }
    lexmill.predict(tmp_path / "run", folder(tmp_path, {}), tmp_path / "a.jsonl")
    first, second = lines(tmp_path / "a.jsonl")
    whole = lexmill.run("multimodal-qe", keys | {"level": "document"}, out=tmp_path / "run").metrics
    assert whole["test_document_mae"] == pytest.approx(metrics["test_document_mae"], rel=1e-4)
    lexmill.predict(tmp_path / "run", tmp_path / "in", tmp_path / "a.jsonl")
    (document,) = lines(tmp_path / "a.jsonl")
    assert (first["id"], document["id"]) == ("007:0", "007")
    assert document["mqm"] == pytest.approx(0.75 * first["mqm"] + 0.25 * second["mqm"], abs=1e-5)


def test_the_papers_preset_on_real_pictures_and_a_pretrained_extractor(steady_bert, tmp_path):
    import safetensors.torch
    from PIL import Image

    for number in range(1, 5):
        mode, colour = ("RGBA", "red") if number < 3 else ("P", "blue")
        Image.new(mode, (40 + number, 30), colour).save(tmp_path / f"item{number}.PNG", "png")
    rows = write(
        tmp_path / "a.csv", "".join((SAMPLE / "train.csv").read_text().splitlines(True)[:9])
    ).uri
    keys = {"preset": "paper", "runs": 1, "model": steady_bert, "top_layers": 1, "train.epochs": 2}
    keys |= {
        "level": "document",
        "scale": "floored",
        "birnn.output": "sigmoid",
        "birnn.fusion": "annot-mult",
    }
    keys |= {"data.train": rows, "data.images": tmp_path / "*.PNG", "data.held_out": 0}
    lexmill.run("multimodal-qe", keys, out=tmp_path / "run")
    (shard,) = tmp_path.glob("run/steps/images-*/*.parquet")
    vectors = np.array([row["image"] for row in tables.shard_rows(str(shard))])
    assert vectors.shape == (4, 2048)
    assert np.corrcoef(vectors)[0, 1] > 0.99 > np.corrcoef(vectors)[0, 2]
    before, after = (
        safetensors.torch.load_file(f"{own}/model.safetensors")
        for own in (steady_bert, tmp_path / "run/model")
    )
    moved = {
        name
        for name, own in after.items()
        if "pooler" not in name and not own.equal(before[f"bert.{name}"])
    }
    assert {".".join(name.split(".")[1:3]) for name in moved} == {
        "word_embeddings.weight",
        "layer.1",
    }
    facts = lexmill.predict(
        tmp_path / "run", rows, tmp_path / "a.jsonl", {"images": tmp_path / "item[12].PNG"}
    )
    assert facts["problems"] == {"no picture, or no vector of 2048 numbers": 2}


def test_the_stored_feature_model_is_scikit_learns(tmp_path):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVR

    keys = {"network": "features", "data.held_out": 0, "baselines": "no"}
    lexmill.run("multimodal-qe", keys, out=tmp_path / "run")
    train, test = (read(tmp_path, SAMPLE / f"{side}.csv") for side in ("train", "test"))
    chosen = json.loads((tmp_path / "run/model/config.json").read_text())
    svr = SVR(**{name: chosen[f"svr__{name}"] for name in features.GRID})
    corpus, scores = features.Corpus.of(train), np.array([row["score"] for row in train])
    inputs = [corpus.features(row, features.Corpus.of([row])) for row in train]
    assert np.shape(inputs) == (40, 15)
    theirs = make_pipeline(StandardScaler(), svr).fit(
        inputs, (scores - scores.mean()) / scores.std()
    )
    wanted = theirs.predict([corpus.features(row) for row in test]) * scores.std() + scores.mean()
    ours = features.FeatureModel(Model("", str(tmp_path / "run/model")))(test)
    np.testing.assert_allclose(ours, wanted, atol=1e-3)


def test_a_document_may_be_numbered_0_and_must_stand_together(tmp_path):
    rows = [
        json.dumps({"document": n, "src": "a", "mt": "b", "score": 50}) + "\n" for n in (0, 0, 1, 0)
    ]
    assert [
        row["id"] for row in read(tmp_path, write(tmp_path / "a.jsonl", "".join(rows[:3])))
    ] == ["0", "1"]
    with pytest.raises(UserError, match="'0' in 2 places"):
        read(tmp_path, write(tmp_path / "b.jsonl", "".join(rows)))
    (row,) = read(tmp_path, folder(tmp_path, {"mt.segments": "Un.\n\n"}))
    assert row["pair"] == "Un.\n"


def test_a_documents_own_words_do_not_count_as_seen():
    rows = [{"text": "a b, a", "pair": "x y x!"}, {"text": "a c", "pair": "x"}]
    found = features.Corpus.of(rows).features(rows[0], features.Corpus.of(rows[:1]))
    assert found[:3] + found[5:6] + found[-3:] == [4, 4, 1, 4 / 3, 0.5, 1, 1]


def test_mqm_counts_each_error_once_and_goes_below_zero(tmp_path):
    (row,) = read(tmp_path, folder(tmp_path, {}))
    assert (row["id"], row["score"]) == ("007", 1 - 15 / 8)
    assert row["scores"] == pytest.approx([1 - 5 / 6, 1 - 10 / 2])
    clean = {
        "annotations.tsv": "",
        "document_mqm": "100,0\r\n",
        "mt.segments": "é\r\nb\r\n\r\n".encode("cp1252"),
    }
    (row,) = read(tmp_path, folder(tmp_path, clean))
    assert (row["pair"], row["scores"]) == ("é\nb", [1, 1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"total_words": None}, "007 lacks total_words"),
        ({"mt.segments": "Un.\n"}, "2 source segments and 1 translated"),
        ({"document_mqm": "50"}, "its errors give -87.50"),
        ({"annotations.tsv": f"{HEADER}2\t0\t1\tminor\t1\tA\n"}, "past the last segment"),
        ({"annotations.tsv": f"{HEADER}0\t0\t1\tgrave\t1\tA\n"}, "line 2: expected"),
    ],
)
def test_a_broken_folder_is_refused(changes, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, folder(tmp_path, changes))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scale": "mqm", "birnn.output": "sigmoid"}, "cannot give negative"),
        ({"components": 2}, "components is for network=features"),
        ({"data.train": SAMPLE / "train.csv", "birnn.fusion": "last-mult"}, "need data.images"),
        (
            {"data.train": SAMPLE / "train.csv", "data.test": SAMPLE / "train.csv"},
            "share 40 documents",
        ),
        ({"scale": "mqm"}, "scale=mqm up to 1"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, message, tmp_path):
    with pytest.raises(UserError, match=message):
        lexmill.run("multimodal-qe", {"preset": "tiny"} | keys, out=tmp_path)


@needs_data
def test_the_real_documents_errors_give_their_scores(tmp_path):
    archive = DATA / "multimodal-qe/wmt-doc-qe-en-fr.tar.xz"
    sides = [read(tmp_path, archive, side) for side in ("train", "dev", "test")]
    assert [(len(own), sum(len(row["scores"]) for row in own)) for own in sides] == [
        (1000, 6003),
        (200, 1301),
        (268, 1640),
    ]
    assert sum(row["score"] <= 0 for own in sides for row in own) == 455
