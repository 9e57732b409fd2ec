"""The recipes for questions and translation, on public data.

python benchmarks/writing/quality.py DATA OUT NAME [key=value...]

NAME is one of the functions in RUNS.
"""

import gzip
import sys
from pathlib import Path

import lexmill
from lexmill.runtime import progress, settings


def lines(path):
    return gzip.decompress(path.read_bytes()).decode().removesuffix("\n").split("\n")


def once(path, rows):
    """A new file would void the steps that have read it."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{row}\n" for row in rows))
    return path


def multi30k(data, side, *languages):
    return [data / f"corpora/opus/moses/multi30k-{side}.{own}.gz" for own in languages]


def gold(data, pair):
    return {
        "data.aligned": data / f"xlpe/{pair}.src-tgt.gz",
        "data.links": data / f"xlpe/{pair}.gold.gz",
    }


def jaen(data, out):
    return "xlpe", gold(data, "jaen")


def roen(data, out):
    return "xlpe", gold(data, "roen")


def ende(data, out, target="de"):
    """Multi30k's validation set is the test set."""
    return "xlpe", {
        "data.train": multi30k(data, "train", "en", target),
        "data.test": multi30k(data, "val", "en", target),
    }


def enfr(data, out):
    return "xlpe", ende(data, out, "fr")[1] | gold(data, "enfr")


def unmt(data, out):
    """English has the even lines and German the odd ones, so no sentence has its translation."""
    english, german = map(lines, multi30k(data, "train", "en", "de"))
    return "lexical-unmt", {
        "data.first": once(out / "inputs/en.txt", english[::2]),
        "data.second": once(out / "inputs/de.txt", german[1::2]),
        "data.test": multi30k(data, "val", "en", "de"),
        "data.dictionary": data / "lexical-unmt/muse/en-de.5000-6500.txt.gz",
    }


def cast_de(data, out, language="de"):
    own = data / "cast"
    return "cast", {
        "data.train": own / f"EN-{language.upper()}.jsonl.gz",
        "data.tables": own / "wtq-first-rows.tar.xz",
        "language": language,
    }


def cast_fr(data, out):
    return cast_de(data, out, "fr")


def responses(data, out):
    return "adaptive-questions", {
        "data.train": data / "adaptive-questions/spanish_responses.tsv.gz"
    }


def simulated(data, out):
    return "adaptive-questions", {
        "data.questions": data / "adaptive-questions/generated_questions.tsv.gz"
    }


def sciq(data, out):
    own = data / "mcq/sciq-valid.json.gz"
    return "mcq", {"data.text": own, "data.test": own}


RUNS = (jaen, roen, ende, enfr, unmt, cast_de, cast_fr, responses, simulated, sciq)


def main(data, out, name, *words):
    progress.show_progress()
    recipe, chosen = {own.__name__: own for own in RUNS}[name](Path(data), Path(out))
    chosen |= settings.parse_assignments(words)
    print(lexmill.run(recipe, chosen, out=Path(out) / name).summary)


if __name__ == "__main__":
    main(*sys.argv[1:])
