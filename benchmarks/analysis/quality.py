"""The recipes that look into data and models, on public data.

python benchmarks/analysis/quality.py DATA OUT NAME [key=value...]

NAME is one of the functions in RUNS.
"""

import gzip
import sys
import tarfile
from pathlib import Path

import lexmill
from lexmill.runtime import progress, settings

WORDNET = Path("/usr/share/wordnet/data.noun")


def once(path, make):
    """A new file would void the steps that have read it."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(make()))
    return path


def wordnet_as_mesh():
    """Its nouns in their first senses. A tree number follows each one's first hypernym."""
    senses = (line.split() for line in WORDNET.with_name("index.noun").open() if line[0] != " ")
    first = {cells[0]: cells[-int(cells[2])] for cells in senses}
    rows = {c[0]: c for c in (line.split() for line in WORDNET.open() if line[0] != " ")}

    def tree(key):
        marks = [at for at, cell in enumerate(rows[key]) if cell in ("@", "@i")]
        return f"{tree(rows[key][marks[0] + 1])}.{key}" if marks else "Z01"

    for key, cells in rows.items():
        names = [own for own in cells[4 : 4 + 2 * int(cells[3], 16) : 2] if own.islower()]
        if names := [own.replace("_", " ") for own in names if first[own] == key]:
            yield f"*NEWRECORD\nMH = {names[0]}\nMN = {tree(key)}\nUI = {key}\n"
            yield from (f"ENTRY = {own}\n" for own in names[1:])


def snli(data, out):
    own = {f"data.{s}": data / f"artifacts/snli/{s}.tsv.gz" for s in ("train", "dev", "test")}
    if WORDNET.exists():
        own["data.ontology"] = once(out / "inputs/wordnet.bin", wordnet_as_mesh)
    return "artifacts", own


def revised(data, out):
    test = data / "artifacts/snli-revised-premise/test.tsv.gz"
    return "artifacts", snli(data, out)[1] | {"data.test": test, "aflite.run": "no"}


def sick(data, out):
    own = data / "artifacts/sick"
    return "artifacts", {
        "data.train": own / "SICK_train.txt.gz",
        "data.test": own / "SICK_trial.txt.gz",
    }


def english(data, out):
    return "probing", {
        "data.train": data / "probing/en_ewt-up-dev.conllu.gz",
        "data.test": data / "probing/en_ewt-up-test.conllu.gz",
        "data.protoroles": data / "probing/protoroles.json.gz",
        "data.nli.train": data / "artifacts/snli/train.tsv.gz",
        "data.nli.test": data / "artifacts/snli/test.tsv.gz",
    }


def german(data, out):
    """It has one file. Every fifth sentence is for the test."""
    text = gzip.decompress((data / "probing/de-up-dev.conllu.gz").read_bytes()).decode()
    blocks = [f"{own}\n\n" for own in text.strip().split("\n\n")]
    rest = [own for number, own in enumerate(blocks) if number % 5]
    return "probing", {
        "data.train": once(out / "inputs/de-train.conllu", lambda: rest),
        "data.test": once(out / "inputs/de-test.conllu", lambda: blocks[::5]),
    }


def newsgroups(data, out, name="20Newsgroups"):
    return "find", {f"data.{s}": data / f"find/{name}.json.gz" for s in ("train", "dev", "test")}


def biosbias(data, out):
    own = {"data.group_column": "gender", "positive": "nurse", "disable.words": "gender"}
    return "find", newsgroups(data, out, "Biosbias2")[1] | own


def reviews(data, out):
    text = gzip.decompress((data / "find/amazon_cells_labelled.txt.gz").read_bytes()).decode()
    lines = text.splitlines(keepends=True)
    test = once(out / "inputs/amazon.txt", lambda: lines[800:])
    return "find", {
        "data.train": once(out / "inputs/amazon-train.txt", lambda: lines[:800]),
        "data.test": [test, data / "find/yelp_labelled.txt.gz"],
        "data.text_column": 1,
        "data.label_column": 2,
    }


def narrative(data, out):
    """Every fifth book by name is for the test."""
    own = data / "narrative"
    with tarfile.open(own / "litbank-events.tar.xz") as archive:
        books = {m.name: archive.extractfile(m).read().decode() for m in archive if m.isfile()}
    for number, name in enumerate(sorted(books), 1):
        side = "train" if number % 5 else "test"
        once(out / f"inputs/litbank/{side}/{Path(name).name}", lambda name=name: [books[name]])
    return "narrative", {
        "data.stories": own / "hcV3-eventAnnotsAggOverWorkers.csv.gz",
        "data.train": out / "inputs/litbank/train",
        "data.test": out / "inputs/litbank/test",
        "data.atomic": own / "atomic2020-test-sample.tsv.gz",
        "data.concreteness": own / "concreteness-brysbaert.txt.gz",
    }


def books(data):
    with tarfile.open(data / "narrative/litbank-events.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            for block in archive.extractfile(member).read().decode().split("\n\n"):
                text = " ".join(line.split("\t")[0] for line in block.splitlines())
                yield text.replace(" '", "'").replace(" ’", "’").replace(" n't", "n't") + "\n"


def reranking(data, out):
    lists = data / "electric/librispeech-10best.tar.xz"
    own = {"data.dev": lists, "data.test": lists, "data.pairs": data / "electric/blimp-50.jsonl.gz"}
    return "electric", own | {"rerank.parts.decoder": 0.6, "rerank.parts.ctc": 0.4}


def electric(data, out):
    """On novels, on Tatoeba, and on `curate`'s table of Reddit comments."""
    if not (table := out / "inputs/curated").exists():
        dumps = sorted((data / "corpora/reddit").glob("RC_200*"))
        lexmill.curate_corpus(dumps, table, {"languages": "en"})
    novels = once(out / "inputs/novels.txt", lambda: books(data))
    texts = [novels, data / "corpora/opus/moses/Tatoeba.cmn-en.en.gz", table]
    return "electric", reranking(data, out)[1] | {"data.train": texts}


RUNS = (
    snli,
    revised,
    sick,
    english,
    german,
    newsgroups,
    biosbias,
    reviews,
    narrative,
    reranking,
    electric,
)


def main(data, out, name, *words):
    progress.show_progress()
    recipe, chosen = {own.__name__: own for own in RUNS}[name](Path(data), Path(out))
    chosen |= settings.parse_assignments(words)
    print(lexmill.run(recipe, chosen, out=Path(out) / name).summary)


if __name__ == "__main__":
    main(*sys.argv[1:])
