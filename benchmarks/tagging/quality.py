"""The recipes for tagging and for quality estimation, on public data.

python benchmarks/tagging/quality.py DATA OUT NAME [key=value...]

NAME is sciner, scorer, sofc, word-qe, multimodal-qe or kalm.
"""

import gzip
import sys
from pathlib import Path

import lexmill
from lexmill.runtime import progress, settings

DEV_EVERY = 5


def sciner(data, out):
    own = data / "sciner"
    tests = [own / "team-a/val.conll.gz", own / "team-b/emnlp.conll.gz"]
    train = own / "team-a/train.conll.gz"
    return "sciner", {"data.train": train, "data.held_out": 0, "data.test": tests}


def scorer(data, out):
    own = data / "sciner/course"
    return "sciner", {
        "data.test": own / "bert.conll",
        "data.predictions": own / "bert-mysys1.conll",
    }


def sofc(data, out):
    corpus = data / "sofc/sofc-exp-corpus.tar.xz"
    return "sofc", {"data.corpus": corpus, "baselines.spacy": "en_core_web_sm"}


def word_qe(data, out):
    """Only English-German has a test set, so the others' dev sets serve as theirs."""
    tests = ["en-de/test20", "en-zh/dev", "ro-en/dev", "et-en/dev"]
    return "word-qe", {
        "data.train": data / "word-qe/*/train.*",
        "data.test": [data / f"word-qe/{name}.*" for name in tests],
    }


def multimodal_qe(data, out):
    archive = data / "multimodal-qe/wmt-doc-qe-en-fr.tar.xz"
    return "multimodal-qe", {f"data.{side}": archive for side in ("train", "dev", "test")}


def wikigold(data, out):
    """It has no split of its own. Every fifth document is for choosing settings."""
    mark = b"-DOCSTART- O\n"
    documents = gzip.decompress((data / "kalm/wikigold.conll.txt.gz").read_bytes()).split(mark)
    rest = [own for number, own in enumerate(documents) if number % DEV_EVERY]
    for name, part in {"dev": documents[::DEV_EVERY], "rest": rest, "whole": documents}.items():
        if not (path := out / f"inputs/{name}.conll").exists():  # a new file would void its steps
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(mark.join(part))
        yield path


def kalm(data, out):
    own, (dev, *tests) = data / "kalm", wikigold(data, out)
    return "kalm", {
        "data.gazetteers": own / "gazetteers",
        "data.train": own / "wikitext-2/valid.txt.gz",
        "data.perplexity": own / "wikitext-2/test.txt.gz",
        "data.dev": dev,
        "data.test": tests,
    }


def main(data, out, name, *words):
    progress.show_progress()
    given = {own.__name__: own for own in (sciner, scorer, sofc, word_qe, multimodal_qe, kalm)}
    recipe, chosen = given[name.replace("-", "_")](Path(data), Path(out))
    chosen |= settings.parse_assignments(words)
    print(lexmill.run(recipe, chosen, out=Path(out) / name).summary)


if __name__ == "__main__":
    main(*sys.argv[1:])
