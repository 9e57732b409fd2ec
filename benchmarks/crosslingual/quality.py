"""The cross-lingual recipes on public data.

python benchmarks/crosslingual/quality.py DATA OUT NAME [key=value...]

NAME is ppa, stance, questions, passives or scorer.
"""

import gzip
import json
import sys
from pathlib import Path

import lexmill
from lexmill.runtime import progress, settings

TATOEBA = {"de": "deu", "es": "spa", "fr": "fra", "zh": "cmn"}
XQUAD_EVERY = 3


def load(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def keep(path, content):
    """A file that is written anew would void the steps that read it."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return path


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def xquad(data, out, code):
    articles = load(data / f"ppa/xquad/xquad.{code}.json.gz")["data"]
    paragraphs = (paragraph for article in articles for paragraph in article["paragraphs"])
    rows = [qa | {"context": p["context"]} for p in paragraphs for qa in p["qas"]]
    return keep(out / f"inputs/xquad-{code}.jsonl", as_lines(rows[::XQUAD_EVERY]))


def ppa(data, out):
    opus, own = data / "corpora/opus", data / "ppa"
    moses = opus / "moses"
    return "ppa", {
        "ablation": "unaligned",
        "data.train": {
            "de": [moses / "multi30k-train.en.gz", moses / "multi30k-train.de.gz"],
            "es": [own / "ntrex/*src.eng*", own / "ntrex/*ref.spa*"],
            "fr": [moses / "multi30k-train.en.gz", moses / "multi30k-train.fr.gz"],
            "zh": [moses / "Tatoeba.cmn-en.en.gz", moses / "Tatoeba.cmn-en.cmn.gz"],
        },
        "data.test": {
            code: [opus / f"tatoeba-retrieval/tatoeba.{long}-eng.*"]
            for code, long in TATOEBA.items()
        },
        "data.nli.train.en": [own / "mnli/taxinli10k.tsv.gz"],
        "data.nli.test": {c: [own / f"xnli/dev-{c}.tsv.gz"] for c in ("en", "de", "es", "zh")},
        "data.qa.train.en": [own / "mlqa/dev-context-en-question-en.json.gz"],
        "data.qa.test": {code: [xquad(data, out, code)] for code in ("en", "es", "zh")},
    }


def perspectrum(folder):
    """By split, in the original's format."""
    texts = {one["pId"]: one["text"] for one in load(folder / "perspective_pool_v1.0.json.gz")}
    splits, rows = load(folder / "dataset_split_v1.0.json.gz"), {}
    for claim in load(folder / "perspectrum_with_answers_v1.0.json.gz"):
        for cluster in claim["perspectives"]:
            label = ["UNDERMINE", "SUPPORT"].index(cluster["stance_label_3"])
            rows.setdefault(splits[str(claim["cId"])], []).extend(
                {"premise": claim["text"], "hypothesis": texts[id], "label": label}
                for id in cluster["pids"]
            )
    return rows


def reviews(folder):
    """Sentiment, as in the original's two Twitter sets."""
    for name, topic in (("amazon_cells", "phone"), ("yelp", "restaurant")):
        text = gzip.decompress((folder / f"{name}_labelled.txt.gz").read_bytes()).decode()
        for sentence, _, label in (line.rpartition("\t") for line in text.splitlines()):
            yield {"text": sentence, "topic": topic, "label": ["negative", "positive"][int(label)]}


def stance(data, out):
    own, folder = data / "stance", out / "inputs/stance"
    for split, rows in perspectrum(own / "perspectrum").items():
        keep(folder / f"perspectrum-{split}.json", as_lines(rows))
    for name, source in {
        "semeval2016t6-train.txt.gz": "semeval2016t6/trainingdata.txt.gz",
        "semeval2016t6-test.txt.gz": "semeval2016t6/test-gold.txt.gz",
        "vast-test.csv.gz": "vast/vast_test-part.csv.gz",
        "nlpcc-test.txt.gz": "nlpcc/evasampledata4-TaskAA.txt.gz",
        "ans-test.csv.gz": "ans/test.csv.gz",
        "xstance-test.jsonl.gz": "xstance/valid.jsonl.gz",
    }.items():
        keep(folder / name, (own / source).read_bytes())
    keep(folder / "reviews-train.json", as_lines(reviews(data / "find")))
    return "stance", {"data.folder": folder, "data.train": "semeval2016t6,perspectrum,reviews"}


def syntax(stem):
    """Trains on the authors' test file, which has the distribution of their training file."""
    splits = {"train": "test", "test": "dev", "gen": "gen"}
    return "syntax", {f"data.{side}": [f"{stem}.{own}.json.gz"] for side, own in splits.items()}


def questions(data, out):
    return syntax(data / "syntax/question_have-havent_en/question_have")


def passives(data, out):
    return syntax(data / "syntax/passiv_en_nps/passiv_en_nps")


def scorer(data, out):
    stem = data / "syntax/question_have-havent_en/question_have.test"
    return "syntax", {
        "data.test": [f"{stem}.json.gz"],
        "data.predictions": f"{stem}.eval_preds_seq2seq.txt.gz",
    }


def main(data, out, name, *words):
    progress.show_progress()
    given = {own.__name__: own for own in (ppa, stance, questions, passives, scorer)}
    recipe, chosen = given[name](Path(data), Path(out))
    chosen |= settings.parse_assignments(words)
    print(lexmill.run(recipe, chosen, out=Path(out) / name).summary)


if __name__ == "__main__":
    main(*sys.argv[1:])
