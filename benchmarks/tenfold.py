"""For each recipe, the settings of a run on ten times its bundled sample.

The training text is copied ten times, each copy with another spelling of "the" and with ids of its
own. Where `preset=tiny` caps the steps or the rows, the cap grows too. The test sets stay.
"""

import gzip
import re
from functools import partial
from pathlib import Path

from compression import zstd

import lexmill

COPIES = range(10)


def sample(recipe, name=""):
    return Path(lexmill.__file__).parent / "recipes" / recipe.replace("-", "_") / "sample" / name


def copied(recipe, folder, pattern, ids=""):
    """The copies' paths. Each match of `ids` gets the copy's letter."""
    paths = []
    for number, letter in zip(COPIES, b"abcdefghij", strict=True):
        for source in sorted(sample(recipe).glob(pattern)):
            packer = {".gz": gzip, ".zst": zstd}.get(source.suffix)
            text = packer.decompress(source.read_bytes()) if packer else source.read_bytes()
            text = text.replace(b" the ", b" th%c " % letter)  # so that offsets stay right
            text = re.sub(ids.encode(), rb"\g<0>%c" % letter, text) if ids else text
            paths.append(folder / recipe / str(number) / source.relative_to(sample(recipe)))
            paths[-1].parent.mkdir(parents=True, exist_ok=True)
            paths[-1].write_bytes(packer.compress(text) if packer else text)
    return paths


def joined(paths):
    """One file of the copies' lines."""
    (whole := paths[0].parents[1] / paths[0].name).write_text("".join(map(Path.read_text, paths)))
    return whole


def papers(folder):
    lines = ["name\tset"]
    for paper, side in map(str.split, sample("sofc", "metadata.csv").read_text().splitlines()[1:]):
        for number in COPIES if side == "train" else [0]:
            lines.append(f"{paper}{number}\t{side}")
            for source in sample("sofc").rglob(f"{paper}.*"):
                copy = folder / source.relative_to(sample("sofc")).with_stem(f"{paper}{number}")
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(source.read_bytes())
    (folder / "metadata.csv").write_text("\n".join(lines))
    return folder


def settings_of(recipe, folder):
    ten, one = partial(copied, recipe, folder), partial(sample, recipe)

    def data(**files):
        return {f"data.{key}": own for key, own in files.items()}

    match recipe:
        case "adaptive-questions":
            return {"data.learners": 240, "generate.states": 400}
        case "argctrl":
            return data(train=ten("*")) | {"documents.quota": 240}
        case "artifacts":
            return data(train=ten("train.tsv"), test=one("test.tsv"), ontology=one("ontology.txt"))
        case "cast":
            return data(train=ten("headers.csv", r"\n\w+"))
        case "electric":
            lists = {side: one(f"{side}.tsv") for side in ("dev", "test", "pairs")}
            return data(train=ten("train.txt"), **lists)
        case "find":
            return data(train=ten("train.csv"), test=one("test.csv")) | {"disable.words": "gender"}
        case "finetune":
            return data(train=ten("classify.csv"))
        case "global-ed":
            own = data(wikipedia=one("wiki.xml"), test=one("test.jsonl"))
            steps = dict.fromkeys(["pretrain.max_steps", "train.max_steps"], 40)
            return own | data(train=ten("train.jsonl", r"train-\d+")) | steps
        case "kalm":
            scored = dict.fromkeys(["test", "perplexity"], one("test.conll"))
            return data(train=ten("train.txt"), gazetteers=one("names"), **scored)
        case "lexical-unmt":
            own = data(test=one("test.tsv"), dictionary=one("words.tsv"))
            return own | data(first=ten("first.txt"), second=ten("second.txt"))
        case "mcq":
            text = ten("text.conllu", r"(?<=\t)\w+(?=\t\S+\tNOUN)")
            return data(text=text, test=one("test.csv")) | {"questions": 400}
        case "multimodal-qe":
            return data(train=ten("train.csv", r"item\d+"), test=one("test.csv"))
        case "narrative":
            own = data(atomic=one("atomic.tsv"), categories=one("categories.dic"))
            own |= data(concreteness=one("concreteness.tsv"), train=ten("books/*"))
            return own | data(stories=ten("stories.csv", r"\n\w+|(?<=\d,)\d+(?=,)"))
        case "ppa":
            long = r"[a-z]{4,}"  # or curation would drop the copies
            english, own = joined(ten("pairs.en", long)), {}
            for code in ("de", "es"):
                own[f"data.train.{code}"] = [english, joined(ten(f"pairs.{code}", long))]
                own[f"data.test.{code}"] = [one("test.en"), one(f"test.{code}")]
            for task in ("nli", "qa"):
                own[f"data.{task}.train.en"] = ten(f"{task}-train.csv")
                own[f"data.{task}.test.en"] = one(f"{task}-test.csv")
            return own | {f"{stage}.max_steps": 30 for stage in ("train", "nli", "qa")}
        case "probing":
            return data(train=ten("train.conllu"), test=one("test.conllu"))
        case "sciner":
            return data(train=ten("train.conll"), test=one("test.conll"))
        case "sofc":
            return data(corpus=papers(folder / recipe))
        case "stance":
            own = data(train=joined(ten("town-train.json")), test=one("stadt-test.json"))
            return own | {"train.max_steps": 30}
        case "syntax":
            return {"grammar.train": 160, "train.max_steps": 20, "train.snapshot_steps": 10}
        case "unseen-kb":
            own = data(test=one("birds-mentions.csv"), test_kb=one("birds.jsonl"))
            return own | data(train=ten("films-mentions.csv"), kb=ten("films.csv"))
        case "word-qe":
            return data(train=ten("*/train.*"), test=one("*/test.*"))
        case "xlpe":
            own = data(aligned=one("aligned.txt"), links=one("links.txt"), test=one("test.tsv"))
            return own | data(train=ten("train.tsv"))
