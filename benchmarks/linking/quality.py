"""The two linking recipes, and the default index, on public data.

python benchmarks/linking/quality.py DATA OUT {global-ed | unseen-kb | index} [key=value...]
"""

import sys
import tarfile
from pathlib import Path

import lexmill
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


def index(data, out):
    for name in PRODUCTS:
        lexmill.index(data / "unseen-kb" / name, out / name)
        plan, files = Plan(str(out / "queries")), [str(data / "unseen-kb" / name / "test.txt.gz")]
        table = plan.add("read", read_documents, reading.find_files(files), True)
        plan.run()
        asked = [(surface(d, m), m["gold"]) for d in tables.read_rows(table) for m in d["mentions"]]
        found = lexmill.load_linker(out / name).candidates([text for text, _ in asked], 32)
        for k in (1, 32):
            pairs = zip(asked, found, strict=True)
            right = sum(any(hit["id"] in gold for hit in hits[:k]) for (_, gold), hits in pairs)
            print(f"{name}: recall@{k} {right / len(asked):.3f} of {len(asked)}")


def main(data, out, name, *words):
    progress.show_progress()
    data, out = Path(data), Path(out)
    if name == "index":
        return index(data, out)
    given = {"global-ed": global_ed, "unseen-kb": unseen_kb}[name](data, out)
    return print(
        lexmill.run(name, given | settings.parse_assignments(words), out=out / name).summary
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
