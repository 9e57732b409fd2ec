"""The two linking recipes, and the default index, on public data.

python benchmarks/linking/quality.py DATA OUT NAME [key=value...]

NAME is global-ed, unseen-kb, index or baselines.
"""

import sys
import tarfile
from pathlib import Path

import lexmill
from lexmill.formats.entities import Columns, read_entities
from lexmill.formats.linked import surface
from lexmill.formats.mentions import read_documents
from lexmill.runtime import progress, reading, settings, tables
from lexmill.runtime.steps import Plan

PRODUCTS = ("abt-buy", "walmart-amazon")


def split_aida(archive, out):
    """Documents 1 to 946 are for training, the next 216 are testA, and the rest testB."""
    if out.exists():
        return
    with tarfile.open(archive) as tar:
        for entry in filter(tarfile.TarInfo.isfile, tar):
            number = int(Path(entry.name).name)
            path = out / ("train" if number <= 946 else "testa" if number <= 1162 else "testb")
            path.mkdir(parents=True, exist_ok=True)
            (path / str(number)).write_bytes(tar.extractfile(entry).read())


def global_ed(data, out):
    folder, aida = data / "global-ed", out / "aida"
    split_aida(folder / "pprforned/AIDA_candidates.tar.xz", aida)

    def docs(*names):
        return [folder / f"docs/{name}.json.gz" for name in names]

    return {
        "data.wikipedia": folder / "wikipedia",
        "data.train": [*docs("RSS-500", "oke_2015"), aida / "train"],
        "data.dev": docs("Reuters-128", "oke_2016"),
        "data.test": [*docs("msnbc", "ace2004", "KORE50"), aida / "testb"],
    }


def unseen_kb(data, out):
    folder = data / "unseen-kb"
    return {
        "data.train": [folder / "hpo/GSCplus_*", folder / "walmart-amazon/train.txt.gz"],
        "data.kb": [folder / "hpo/hp.obo.gz", folder / "walmart-amazon"],
        "data.test": [folder / "ncbi-disease/test.tar.gz", folder / "abt-buy/test.txt.gz"],
        "data.test_kb": [folder / "ncbi-disease/TERMINOLOGY.txt.gz", folder / "abt-buy"],
        "ablation": "flattenings",
    }


def mentions(path, out):
    """Each one's text and right answers."""
    plan = Plan(str(out / "queries"))
    table = plan.add("read", read_documents, reading.find_files([str(path)]), True)
    plan.run()
    return [(surface(d, m), m["gold"]) for d in tables.read_rows(table) for m in d["mentions"]]


def entities(path, out):
    plan = Plan(str(out / "queries"))
    table = plan.add("kb", read_entities, reading.find_files([str(path)]), Columns())
    plan.run()
    return list({row["id"]: row for row in tables.read_rows(table)}.values())


def baselines(data, out):
    """The first disease with the mention as a name, in any case; the product of most overlap."""
    folder, named = data / "unseen-kb", {}
    for row in entities(folder / "ncbi-disease/TERMINOLOGY.txt.gz", out):
        for alias in row["aliases"]:
            named.setdefault(alias["text"].lower(), {row["id"], *row["also"]})
    asked = mentions(folder / "ncbi-disease/test.tar.gz", out)
    right = sum(
        any(id.removeprefix("OMIM:") in named.get(text.lower(), ()) for id in gold)
        for text, gold in asked
    )
    print(f"ncbi-disease: exact name {right / len(asked):.3f}")
    words = {
        row["id"]: {word for own in row["attributes"] for word in own["value"].split()}
        for row in entities(folder / "abt-buy", out)
    }

    def nearest(own):
        return max(words, key=lambda id: len(own & words[id]) / len(own | words[id]))

    asked = mentions(folder / "abt-buy/test.txt.gz", out)
    right = sum(nearest(set(text.split())) in gold for text, gold in asked)
    print(f"abt-buy: token Jaccard {right / len(asked):.3f}")


def index(data, out):
    for name in PRODUCTS:
        lexmill.index(data / "unseen-kb" / name, out / name)
        asked = mentions(data / "unseen-kb" / name / "test.txt.gz", out)
        found = lexmill.load_linker(out / name).candidates([text for text, _ in asked], 32)
        for k in (1, 32):
            pairs = zip(asked, found, strict=True)
            right = sum(any(hit["id"] in gold for hit in hits[:k]) for (_, gold), hits in pairs)
            print(f"{name}: recall@{k} {right / len(asked):.3f} of {len(asked)}")


def main(data, out, name, *words):
    progress.show_progress()
    data, out = Path(data), Path(out)
    if own := {"index": index, "baselines": baselines}.get(name):
        return own(data, out)
    given = {"global-ed": global_ed, "unseen-kb": unseen_kb}[name](data, out)
    return print(
        lexmill.run(name, given | settings.parse_assignments(words), out=out / name).summary
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
