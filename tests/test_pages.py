"""Each page's commands and Python blocks, in order and as typed, on the files that it describes.

Small models with random weights stand under the hub's names, and `QUICK` lowers some defaults.
The reports' plots are left out, since they would take a sixth of the time.
"""

import ast
import bz2
import csv
import gc
import gzip
import json
import re
import shlex
import shutil
import signal
import sys
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from xml.sax.saxutils import escape

import pyarrow.parquet as pq
import pytest
import yaml
from support import ROOT, sample_sentences, write

import lexmill
from lexmill import cli
from lexmill.curate import parsing
from lexmill.running import Recipe
from lexmill.runtime import settings
from lexmill.runtime.compression import zstd

PAGES = {page.name: page for page in [*ROOT.glob("docs/*.md"), ROOT / "README.md"]}
needs_spacy = pytest.mark.skipif(
    not parsing.is_installed(parsing.ENGLISH), reason="no en_core_web_sm"
)

# Commands by their first words, why they are not run here, and the test that stands for them.
NOT_RUN = [
    ("make *", "installs, and runs these tests", None),
    ("PYTHON=* platform/install.sh *", "installs from the network", None),
    ("python -m spacy download *", "needs the network", None),
    ("python benchmarks/*", "measures on public data", None),
    ("lexmill * DATA/*", "measures on public data", "index::the_index_command"),
    (
        "unshare --mount python benchmarks/faults.py",
        "needs root",
        "faults::a_run_that_outgrows_its_disk",
    ),
    ("docker *", "needs Docker", None),
    ("ray up *", "needs a cloud", "manifests::a_profile_is_valid_for_rays_launcher"),
    ("ray dashboard *", "needs a cloud", None),
    ("kubectl apply --kustomize *", "needs Kubernetes", "manifests::each_overlay_builds"),
    ("kubectl apply --filename -", "needs Kubernetes", "manifests::the_command_asks_for"),
    ("kubectl create secret *", "needs Kubernetes", None),
    ("kubectl logs *", "needs Kubernetes", None),
    ("python -m lexmill.deploy.kustomize *", "rewrites k8s/", "manifests::the_checked_in_files"),
    ("cluster/start.sh * --host *", "needs machines", "several_machines::nodes_that_die"),
    ("cluster/start.sh head &", "starts Ray", "ray_nodes::jobs_are_submitted"),
    ("*RAY_AUTH_MODE=token*", "needs a head", "ray_nodes::jobs_are_submitted"),
    ("ray job submit *", "needs a head", "ray_nodes::jobs_are_submitted"),
    ("lexmill run * train.workers=2 *", "starts Ray", "training_on_ray::two_workers"),
    ("lexmill tune * --trials 30 *", "takes too long", "sweeps::a_grid_with_seeds"),
    ("lexmill tune * --config sweep.yaml", "takes too long", "sweeps::weak_trials_stop"),
    ("lexmill serve *", "starts Ray and a server", "serving::killed_replicas"),
    ("curl localhost:8000/*", "needs the server", "serving::a_linker_answers_over_http"),
    ("LEXMILL_TOKEN=* lexmill serve *", "opens a port to all", "serving::the_token_guards"),
    ("lexmill dashboard *", "starts a server", "sweeps::the_dashboard_follows"),
    ("lexmill k8s * s3://*", "needs S3", "manifests::the_command_asks_for"),
    ("lexmill plan * preset=paper *", "needs S3 and CTRL", "planner::profiles_and_keys"),
    ("lexmill ingest * wet.paths.gz *", "needs the network", "ingest::a_crawls_listing"),
]

HUB = {
    "encoder": [
        "distilbert/distilbert-base-uncased",
        "distilbert/distilbert-base-cased",
        "distilbert/distilbert-base-multilingual-cased",
        "distilbert/distilroberta-base",
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "google-bert/bert-base-multilingual-cased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
    ],
    "nli": ["cross-encoder/nli-deberta-v3-xsmall"],
    "gpt": ["HuggingFaceTB/SmolLM2-135M", "distilbert/distilgpt2", "openai-community/gpt2"],
    "t5": ["google-t5/t5-small", "google/flan-t5-small"],
    "tagger": ["dslim/bert-base-NER"],
    "resnet": ["microsoft/resnet-50"],
}

# Defaults for a test's time, beside a cap on every training's steps. What is typed goes first.
QUICK = {
    "adaptive-questions": "preset=tiny",
    "argctrl": "label.margin=0 documents.min_arguments=2 documents.quota=60 evaluate.judge= "
    "evaluate.codes=1 generate.samples=2 generate.rounds=1 generate.sampling.max_tokens=24 "
    "generate.unguided.max_tokens=8",
    "artifacts": "preset=tiny",
    "cast": "preset=tiny",
    "electric": "preset=tiny",
    "find": "preset=tiny",
    "kalm": "preset=tiny",
    "lexical-unmt": "preset=tiny",
    "mcq": "preset=tiny",
    "multimodal-qe": "baselines=no",
    "syntax": "preset=tiny grammar.dev=1 grammar.test=3 grammar.gen=1 train.snapshot_steps=0 "
    "baseline.width=16 baseline.layers=1",
    "xlpe": "preset=tiny",
}
STEPS = 2


def typed(page):
    """Each command, and each block that is a program, in order.

    A block whose first comment has a command is no program, but the file that this command takes.
    """
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "sh":
            for line in re.sub(r"\s*\\\n\s*", " ", block).splitlines():
                commands = re.split(r" (?:&&|\|) ", re.sub(r"(^|\s+)#.*", "", line))
                yield from filter(None, commands)
        elif used := re.match(r"#.* (lexmill .*)", block):
            yield used[1]
        elif language == "python":
            yield block


def to_run(page):
    return [own for own in typed(page) if not any(fnmatchcase(own, row[0]) for row in NOT_RUN)]


class Reader:
    """Takes a page's next command or block, whichever that is."""

    def __init__(self, name, capsys):
        self.text, self.left, self._capsys = PAGES[name].read_text(), to_run(PAGES[name]), capsys

    def run(self, start):
        """What the command prints. `start` only shows which one it should be."""
        command = self.left.pop(0)
        assert command.startswith(f"lexmill {start}")
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            cli.main(shlex.split(command)[1:])
        printed = self._capsys.readouterr()
        assert ending.value.code == 0, f"{command}\n{printed.err}"
        return printed.out

    def python(self):
        """The block's names, and what it prints."""
        self._capsys.readouterr()
        exec(self.left.pop(0), names := {})
        return names, self._capsys.readouterr().out


FOLLOWED = set()


def follows(name):
    """Makes a test of a function that takes the page's `Reader` to its end."""
    FOLLOWED.add(name)

    def as_test(follow):
        def test(desk, capsys):
            follow(page := Reader(name, capsys))
            assert not page.left

        return test

    return as_test


def test_every_command_is_run_or_has_its_reason():
    assert {name for name, page in PAGES.items() if to_run(page)} == FOLLOWED


@pytest.mark.parametrize(("pattern", "test"), [(row[0], row[2]) for row in NOT_RUN])
def test_a_reason_is_for_a_command_that_is_there_and_names_a_test(pattern, test):
    assert any(fnmatchcase(text, pattern) for page in PAGES.values() for text in typed(page))
    if test:
        file, start = test.split("::")
        assert f"def test_{start}" in (ROOT / f"tests/test_{file}.py").read_text()


@pytest.fixture(scope="module")
def hub(tmp_path_factory, bert, gpt, make_model):
    import transformers

    encoder = make_model("bert", "ForMaskedLM", num_hidden_layers=1, intermediate_size=64)
    t5 = make_model("t5", "ForSeq2SeqLM", num_hidden_layers=1, num_decoder_layers=1, d_ff=64)
    folder = tmp_path_factory.mktemp("hub")
    resnet = tmp_path_factory.mktemp("resnet")
    sizes = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetModel(sizes).save_pretrained(resnet)
    transformers.ConvNextImageProcessor(size={"shortest_edge": 16}).save_pretrained(resnet)
    tagger = tmp_path_factory.mktemp("tagger")
    transformers.AutoTokenizer.from_pretrained(encoder).save_pretrained(tagger)
    transformers.set_seed(0)
    transformers.AutoModelForTokenClassification.from_pretrained(
        encoder, id2label=dict(enumerate(["O", "B-MISC", "I-MISC"]))
    ).save_pretrained(tagger)
    made = {"encoder": encoder, "nli": bert, "gpt": gpt, "t5": t5}
    for kind, model in (made | {"resnet": resnet, "tagger": tagger}).items():
        for name in HUB[kind]:
            shutil.copytree(model, folder / name)
    return folder


@pytest.fixture
def desk(tmp_path, monkeypatch, hub):
    """A folder to work in, with the checkout's examples and the models."""
    for folder in (*hub.iterdir(), ROOT / "examples"):
        (tmp_path / folder.name).symlink_to(folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("lexmill.report.page.plot", lambda block: "")
    unchanged, lowered = Recipe.settings, {}

    def quick(recipe, changes):
        if recipe.name not in lowered:
            keys = settings.as_typed(unchanged(recipe, {}))
            lowered[recipe.name] = {
                "ray": "never",
                **{key: STEPS for key in keys if key.endswith(".max_steps")},
                **{key: "fp32" for key in keys if key.endswith("precision")},
                **settings.parse_assignments(QUICK.get(recipe.name, "").split()),
            }
        return unchanged(recipe, lowered[recipe.name] | dict(changes))

    monkeypatch.setattr(Recipe, "settings", quick)
    handler, threshold = signal.getsignal(signal.SIGTERM), gc.get_threshold()
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    yield
    signal.signal(signal.SIGTERM, handler)
    gc.set_threshold(*threshold)


def sample(name):
    recipe, _, rest = name.partition("/")
    return ROOT / "src/lexmill/recipes" / recipe / "sample" / rest


def copy(name, source):
    if sample(source).is_dir():
        shutil.copytree(sample(source), name)
    else:
        write(Path(name), sample(source).read_bytes())


def lines(path):
    return Path(path).read_text().splitlines()


def rows(path):
    path = Path(path)
    if path.suffix in (".json", ".jsonl"):
        return [json.loads(line) for line in lines(path)]
    if path.suffix in ("", ".parquet"):
        return pq.read_table(path).to_pylist()
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t" if path.suffix == ".tsv" else ","))


def column(path, name):
    return [row[name] for row in rows(path)]


def save(name, content):
    """Lines, or rows in the format that the name ends in. Returns them."""
    path, content = Path(name), list(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as stream:
        if isinstance(content[0], str):
            stream.writelines(f"{line}\n" for line in content)
        elif path.suffix in (".json", ".jsonl"):
            stream.writelines(f"{json.dumps(row)}\n" for row in content)
        else:
            table = csv.DictWriter(stream, content[0], delimiter=",\t"[path.suffix != ".csv"])
            table.writeheader()
            table.writerows(content)
    return content


def metrics(run, *names):
    """Those of a finished run, which must have these."""
    assert Path(run, "report.html").exists()
    found = json.loads(Path(run, "metrics.json").read_text())
    assert set(names) <= found.keys(), sorted(found)
    return found


def predicted(path, texts, *names):
    """The rows of `lexmill predict`: one for each text, with these columns and no problem."""
    found = rows(path)
    assert list(found[0]) == ["id", "text", *names, "problem"]
    assert [(row["text"], row["problem"] or None) for row in found] == [(t, None) for t in texts]
    return found


def blocks(path):
    """The tokens and tags of each row of a CoNLL file."""
    text = Path(path).read_text().strip()
    found = [[line.split("\t") for line in own.splitlines()] for own in text.split("\n\n")]
    return [tuple(zip(*own, strict=True)) for own in found if own[0][0] != "-DOCSTART-"]


def reviews():
    """Lays out reviews.csv and new.csv, and returns the latter's texts."""
    copy("reviews.csv", "finetune/classify.csv")
    save("new.csv", [{"text": text} for text in column("reviews.csv", "text")[::8]])
    return column("new.csv", "text")


def labelled(texts, labels=("positive", "negative")):
    found = predicted("labelled.csv", texts, "label", "score")
    assert all(row["label"] in labels and 0.5 <= float(row["score"]) <= 1 for row in found)


def posts(name, bodies=()):
    """The sample's comments and these, as a Reddit dump of 2020 with several days and scores."""
    dump = zstd.decompress(sample("argctrl/RC_sample.zst").read_bytes())
    given = [json.loads(line) for line in dump.splitlines()]
    given += [given[0] | {"id": f"m{n}", "body": body} for n, body in enumerate(bodies)]
    found = [
        own | {"created_utc": 1577836800 + n % 50 * 604800, "score": n % 4}
        for n, own in enumerate(given)
    ]
    write(Path(name), zstd.compress("".join(f"{json.dumps(own)}\n" for own in found).encode()))
    return found


def remote_work():
    """Dumps on another topic. The comments leave even a random model only one aspect to find."""
    pages = gzip.decompress(sample("argctrl/sample.warc.gz").read_bytes())
    reworded = re.sub(rb"(?i)nuclear power", b"remote work  ", pages)  # WARC states its lengths
    write(Path("dumps/a.warc.gz"), gzip.compress(reworded))
    bodies = [
        f"Remote work is {how} about the savings for {whom}."
        for how in ("all", "not", "only", "more")
        for whom in ("me", "you", "him", "her", "them")
    ]
    posts("dumps/RC_2020-01.zst", bodies)


@cache
def demo_in(folder):
    keys = {"topics": "nuclear energy,minimum wage", "train.learning_rate": 0.01}
    lexmill.run("argctrl", keys | {"train.max_steps": 0}, out=folder / "demo")
    return folder / "demo"


def demo():
    """What `make demo` leaves. The desks share one."""
    shutil.copytree(demo_in(Path.cwd().parent), "runs/demo")


def wiki(name, change=str):
    write(Path(name), bz2.compress(change(sample("global_ed/wiki.xml").read_text()).encode()))


def parallel(source, first, second):
    for name, side in ((first, "src"), (second, "tgt")):
        save(name, column(sample(source), side))


def mentions(kb):
    """A sample's mentions as documents with offsets."""
    for row in rows(sample(f"unseen_kb/{kb}-mentions.csv")):
        start, text = len(row["left"]) + 1, f"{row['left']} {row['mention']} {row['right']}"
        mention = {"start": start, "end": start + len(row["mention"]), "id": row["entity"]}
        yield {"text": text, "mentions": [mention]}


def manifest(table):
    facts = json.loads(Path(table, "_manifest.json").read_text())
    assert facts["rows_read"] == facts["rows_kept"] + sum(facts["rejected"].values())
    assert facts["rows_kept"] == len(rows(table)) > 0
    assert Path(table, "_report.html").exists()
    return facts


LINKS = ["document", "start", "end", "text", "id", "score", "step"]


@follows("README.md")
def test_readme(page):
    demo()
    assert page.run("generate").startswith("nuclear energy CON waste: ")
    texts = reviews()
    page.run("run finetune")
    metrics("runs/reviews", "dev_accuracy")
    assert re.search(r"^ *train ", page.run("plan finetune"), re.MULTILINE)
    assert not Path("runs/finetune").exists()
    page.run("tune finetune")
    assert metrics("runs/reviews")["sweep_trials"] == 12
    page.run("predict")
    labelled(texts)
    remote_work()
    page.run("run argctrl")
    assert [own.name for own in Path("runs/mine/training_data/lexmill").iterdir()] == [
        "remote_work"
    ]
    copy("products.csv", "unseen_kb/films.csv")
    assert f"{len(rows('products.csv'))}  entities" in page.run("index")
    posts("RC_2020-01.zst")
    page.run("ingest reddit")
    assert manifest("tables/reddit")["rejected"]["in another subreddit"] > 0
    assert set(column("tables/reddit", "subreddit")) == {"energy"}
    copy("crawl/a.warc.gz", "argctrl/sample.warc.gz")
    page.run("curate")
    assert set(column("tables/web", "language")) == {"en"}


@follows("adaptive-questions.md")
def test_adaptive_questions(page):
    questions = lines(sample("adaptive_questions/questions.txt"))
    log = (
        {"learner": f"pupil {n}", "question": question, "correct": int(len(question) < 8 + n)}
        for n in range(16)
        for question in questions[n % 3 :: 2]
    )
    save("log.csv", log)
    page.run("run")
    metrics("runs/tutor", "test_lm_kt_auc", "test_dkt_auc", "rmse", "novel")
    today = ["learner,question,correct,target", "ada,yes,1,", "ada,thank you,,", "ada,,,0.7"]
    save("today.csv", today)
    page.run("predict")
    asked, written = predicted("next.csv", ["thank you", "target=0.7"], "question", "chance")
    assert (asked["id"], asked["question"]) == ("ada", "thank you")
    assert written["question"]
    assert 0 < float(written["chance"]) < 1


@follows("argctrl.md")
def test_argctrl(page):
    remote_work()
    page.run("run")
    metrics("runs/mine", "aspect_presence", "train_loss", "dev_loss")
    codes = page.run("generate runs/mine --list").splitlines()
    assert any(code.endswith(" savings") for code in codes)
    assert all(re.match("remote work (PRO|CON) ", code) for code in codes)
    demo()
    written = {line.split(":")[0] for line in page.run("generate").splitlines()}
    assert written == {"nuclear energy CON waste", "minimum wage PRO poverty"}
    assert page.run("generate runs/demo --counter").startswith("nuclear energy ")
    (known,) = Path("runs/demo/model").glob("**/control_codes.jsonl")
    given = save("control_codes.jsonl", rows(known)[:2])
    answers = map(json.loads, page.run("generate runs/demo --codes").splitlines())
    assert [own["aspect"] for own in answers] == [own["aspect"] for own in given]
    assert "waste" in ast.literal_eval(page.python()[1])[0].lower()


@follows("artifacts.md")
def test_artifacts(page):
    train, test = (
        save(f"{side}.jsonl", rows(sample(f"artifacts/{side}.tsv"))) for side in ("train", "test")
    )
    records = (
        f"<DescriptorRecord><DescriptorName><String>{escape(name)}</String></DescriptorName>"
        f"<TreeNumberList><TreeNumber>{tree}</TreeNumber></TreeNumberList></DescriptorRecord>"
        for name, tree in re.findall(
            r"MH = (.*)\n(?:ENTRY.*\n)*MN = (.*)", sample("artifacts/ontology.txt").read_text()
        )
    )
    save("desc2024.xml", ["<DescriptorRecordSet>", *records, "</DescriptorRecordSet>"])
    page.run("run")
    found = metrics("runs/artifacts", "test_hypothesis_accuracy", "hypernym_p_uniform")
    assert found["hypernym_entailment"] > 0
    assert len(rows("runs/artifacts/tables/partitions.csv")) == len(train) + len(test)
    save("new.jsonl", [{key: row[key] for key in ("sentence1", "sentence2")} for row in test])
    page.run("predict")
    guesses = rows("guesses.csv")
    assert len(guesses) == len(test)
    by_hypothesis = {}
    for row, guess in zip(test, guesses, strict=True):
        assert by_hypothesis.setdefault(row["sentence2"], guess["label"]) == guess["label"]
    assert set(by_hypothesis.values()) <= {row["gold_label"] for row in train}


@follows("cast.md")
def test_cast(page):
    save("headers.csv", ["table,en,de", *lines(sample("cast/headers.csv"))[1:]])
    copy("tables", "cast/tables")
    page.run("run")
    metrics("runs/cast", "test_bleu", "test_exact", "lookup_test_bleu")
    given = save("sales.csv", ["City,2024", "Graz,=1+2", "Lyon,9"])
    page.run("predict")
    assert lines("sales.de.csv")[1:] == given[1:]
    assert list(rows("sales.de.csv")[0])[1:] == ["2024"]


@follows("corpora.md")
def test_corpora(page):
    wanted = [
        f"t1_{post['id']}"
        for post in posts("RC_2020-01.zst")
        if post["subreddit"] in ("energy", "science")
        and post["score"] >= 2
        and post["created_utc"] >= 1583020800
    ]
    page.run("ingest reddit")
    assert column("tables/reddit", "id") == wanted != []
    wiki("enwiki-latest-pages-articles-multistream.xml.bz2")
    page.run("ingest wikipedia")
    assert {"title": "USA", "target": "United States"} in rows("tables/wiki/_redirects")
    assert set(rows("tables/wiki")[0]) == {"id", "title", "url", "text", "categories", "links"}
    words = [line.split("\t") for line in lines(sample("lexical_unmt/words.tsv"))]
    entities = (
        {"id": f"Q{n}", "type": "item", "labels": {"de": {"language": "de", "value": german}}}
        for n, (_, german) in enumerate(words, 1)
    )
    dump = "[\n" + ",\n".join(map(json.dumps, entities)) + "\n]\n"
    write(Path("latest-all.json.bz2"), bz2.compress(dump.encode()))
    page.run("ingest wikidata")
    assert column("tables/kb", "title") == [german for _, german in words]
    parallel("xlpe/test.tsv", "Tatoeba.de-en.en", "Tatoeba.de-en.de")
    page.run("ingest opus")
    assert column("tables/pairs", "src") == lines("Tatoeba.de-en.de")
    assert set(column("tables/pairs", "tgt_lang")) == {"en"}
    for table in ("reddit", "wiki", "kb", "pairs"):
        manifest(f"tables/{table}")


@follows("curation.md")
def test_curation(page):
    copy("crawl/a.warc.gz", "argctrl/sample.warc.gz")
    posts("RC_2020-01.zst")
    for language in ("de", "en"):
        save(f"Tatoeba.de-en.{language}", lines(sample(f"ppa/pairs.{language}")) * 2)
    lexmill.ingest_corpus("commoncrawl", ["crawl"], "tables/web")
    lexmill.ingest_corpus("reddit", ["RC_2020-01.zst"], "tables/reddit")
    lexmill.ingest_corpus("opus", ["Tatoeba.de-en.de", "Tatoeba.de-en.en"], "tables/pairs")
    leaked = rows("tables/web")[0]
    question = {"id": "1", "question": "Why?", "answers": []}
    squad = {"data": [{"paragraphs": [{"context": leaked["text"], "qas": [question]}]}]}
    write(Path("squad-dev.json"), json.dumps(squad))
    page.run("curate tables/web")
    assert leaked["id"] not in column("tables/clean", "id")
    page.run("curate 'crawl")
    assert leaked["id"] in column("tables/crawl", "id")
    page.run("curate tables/reddit")
    assert manifest("tables/posts")["rows_kept"] == len(set(column("tables/reddit", "text")))
    page.run("curate tables/pairs")
    assert column("tables/clean-pairs", "src") == lines(sample("ppa/pairs.de"))
    write(Path("checks.py"), re.search(r"# checks.py.*?(?=```)", page.text, re.DOTALL)[0])
    page.run("curate tables/reddit rules= filter=")
    assert column("tables/kept", "id") == [p["id"] for p in rows("tables/reddit") if p["score"] > 0]


@follows("electric.md")
def test_electric(page):
    lexmill.curate_corpus([str(sample("argctrl/sample.warc.gz"))], "tables/web")
    lists = {}
    for side in ("dev", "test"):
        lists[side] = {}
        for row in rows(sample(f"electric/{side}.tsv")):
            own = lists[side].setdefault(row["id"], {"ref": row["reference"]})
            own[f"hyp_{len(own)}"] = {"score": float(row["score"]), "text": row["text"]}
        write(Path(f"{side}.json"), json.dumps(lists[side], indent=2))
    page.run("run electric data.train")
    found = metrics("runs/electric")
    assert found["test_oracle_wer"] <= found["own_test_wer"]
    assert column("runs/electric/predictions/own-test.tsv", "id") == list(lists["test"])
    page.run("run electric scorers")
    assert metrics("runs/rerank", "gpt2_test_wer")["test_start_wer"] == found["test_start_wer"]
    assert not Path("runs/rerank/model").exists()
    texts = save("sentences.txt", sample_sentences()[:3])
    page.run("predict")
    assert all(int(r["tokens"]) for r in predicted("scores.csv", texts, "log_likelihood", "tokens"))
    reviews()
    page.run("run finetune")
    metrics("runs/finetune", "dev_accuracy")


@follows("find.md")
def test_find(page):
    copy("bios.csv", "find/train.csv")
    copy("test.csv", "find/test.csv")
    page.run("run")
    assert metrics("runs/find", "test_macro_f1")["features_off"] == 0
    (review,) = Path("runs/find/review").glob("*.html")
    trained = set(Path("runs/find/steps").glob("train-*"))
    model = review.stem.rpartition("-")[2]
    save("answers-ada.jsonl", [{"model": model, "feature": n, "label": ""} for n in (3, 17)])
    page.run("run")
    assert metrics("runs/find", "before_test_macro_f1")["features_off"] == 2
    assert set(Path("runs/find/steps").glob("train-*")) == trained != set()
    page.run("run")
    assert metrics("runs/find")["features_off"] > 0
    texts = column("test.csv", "text")
    save("new.csv", [{"text": text} for text in texts])
    page.run("predict")
    labelled(texts, column("bios.csv", "label"))


@follows("finetune.md")
def test_finetune(page):
    texts = reviews()
    page.run("run")
    metrics("runs/reviews", "dev_accuracy", "dev_macro_f1")
    page.run("predict")
    labelled(texts)
    copy("train.conll", "finetune/tag.conll")
    assert "['Ada', 'Okafor', 'lives', 'in', 'Lisbon', '.']" in page.python()[1]
    metrics("runs/names", "dev_span_f1")


@follows("global-ed.md")
def test_global_ed(page):
    wiki("enwiki-1.xml.bz2")
    copy("test.jsonl", "global_ed/test.jsonl")
    page.run("run")
    metrics("runs/wiki", "test_accuracy", "test_candidate_recall")
    assert Path("runs/wiki/model/entities.safetensors").exists()
    news = {row["id"]: row["text"] for row in rows("test.jsonl")}
    save("news.jsonl", [{"id": key, "text": text} for key, text in news.items()])
    page.run("link")
    assert list(rows("links.csv")[0]) == LINKS
    for link in rows("links.csv"):
        assert news[link["document"]][int(link["start"]) : int(link["end"])] == link["text"]


@follows("kalm.md")
def test_kalm(page):
    copy("text.txt", "kalm/train.txt")
    copy("names/PER.txt", "kalm/names/PER.txt")
    save("names/LOC/cities.csv", [{"name": own} for own in lines(sample("kalm/names/LOC.txt"))])
    page.run("run")
    save("news.txt", ["Yesterday Ada flew to Lisbon.", "Then Bruno left."])
    page.run("predict")
    (words, tags), _ = blocks("names.conll")
    assert words == ("Yesterday", "Ada", "flew", "to", "Lisbon", ".")
    assert tags == ("O", "B-PER", "O", "O", "B-LOC", "O")


@follows("lexical-unmt.md")
def test_lexical_unmt(page):
    copy("en.txt", "lexical_unmt/first.txt")
    copy("de.txt", "lexical_unmt/second.txt")
    parallel("lexical_unmt/test.tsv", "test.en", "test.de")
    page.run("run")
    metrics("runs/unmt", "test_there_bleu", "test_back_bleu", "copy_test_there_bleu")
    texts = save("sentences.txt", [lines("test.en")[0], lines("test.de")[0]])
    page.run("predict")
    predicted("translated.csv", texts, "output", "ended")


@follows("linking.md")
def test_linking(page):
    names = ["claw hammer", "hand saw", "Sony DSC-W120", "spirit level", "tape measure"]
    save("products.csv", [{"id": f"p{n}", "name": name} for n, name in enumerate(names)])
    page.run("index products.csv")
    save("notes.jsonl", [{"text": "Bring the spirit level and a hand saw."}])
    page.run("link")
    assert list(rows("links.csv")[0]) == LINKS
    assert column("links.csv", "id") == ["p3", "p1"]
    linker = page.python()[0]["linker"]
    assert linker.candidates(["sony dsc w120"], k=1)[0][0]["id"] == "p2"
    save("new.csv", ["id,name", "p9,wood chisel"])
    save("gone.csv", ["id", "p1"])
    page.run("index --add")
    (found,) = lexmill.load_linker("index").candidates(["wood chisel"], k=10)
    assert found[0]["id"] == "p9"
    assert {own["id"] for own in found} == {"p0", "p2", "p3", "p4", "p9"}


@needs_spacy
@follows("mcq.md")
def test_mcq(page):
    parses = sample("mcq/text.conllu").read_text().strip().split("\n\n")
    facts = [" ".join(re.findall(r"^\d+\t(\S+)", own, re.M)).replace(" .", ".") for own in parses]
    save("book.txt", facts)
    page.run("run mcq data.text=book.txt model=")
    count = metrics("runs/quiz")["questions"]
    assert len(rows("runs/quiz/questions/refined.csv")) == count > len(facts) / 2
    assert not Path("runs/quiz/answerer").exists()
    copy("exam.csv", "mcq/test.csv")
    page.run("run mcq data.text=book.txt data.test")
    metrics("runs/quiz", "test_untuned_accuracy", "test_refined_margin")
    assert Path("runs/quiz/answerer/config.json").exists()
    topics = ["Physics", "Biology", "Music"]
    pages = (
        f"<page><title>Fact {n}</title><ns>0</ns><id>{n}</id><revision><text>{fact}\n\n"
        f"[[Category:{topics[n % 3]}]]</text></revision></page>\n"
        for n, fact in enumerate(facts)
    )
    wiki(
        "enwiki.xml.bz2", lambda dump: dump.replace("</mediawiki>", "".join(pages) + "</mediawiki>")
    )
    page.run("run mcq data.wikipedia")
    supports = set(column("runs/science/questions/refined.csv", "support"))
    assert set() < supports <= set(facts) - set(facts[2::3])
    save("chapter.txt", ["The glaciers carve valleys."])
    page.run("predict")
    assert "valleys" in column("questions.csv", "correct_answer")


@follows("multimodal-qe.md")
def test_multimodal_qe(page):
    from PIL import Image

    header = "segment_id\tannotation_start\tannotation_length\tseverity\tseverity_weight\tcategory"
    for side, split in (("train", "train"), ("test", "dev0")):
        documents = {}
        for row in rows(sample(f"multimodal_qe/{side}.csv")):
            documents.setdefault(row["document"], []).append(row)
        for name, own in documents.items():
            folder = f"task2_en-fr_{split}/{name}"
            save(f"{folder}/source.segments", [row["src"] for row in own])
            save(f"{folder}/mt.segments", [row["mt"] for row in own])
            save(f"{folder}/total_words", [str(sum(len(row["mt"].split()) for row in own))])
            bad = [n for n, row in enumerate(own) if row["score"] != "100"]
            save(f"{folder}/annotations.tsv", [header, *(f"{n}\t0\t2\tminor\t1\tA" for n in bad)])
    page.run("run")
    metrics("runs/mqm", "test_sentence_pearson", "test_document_mae")
    copy("scored.csv", "multimodal_qe/train.csv")
    Path("pictures").mkdir()
    for n, name in enumerate(dict.fromkeys(column("scored.csv", "document"))):
        Image.new("RGB", (20, 20), (6 * n, 90, 0)).save(f"pictures/{name}.jpg")
    page.run("run")
    assert sum(name.endswith("dev_sentence_mae") for name in metrics("runs/fused")) == 7
    texts = save("new.src", column("scored.csv", "src")[:3])
    save("new.mt", column("scored.csv", "mt")[:3])
    page.run("predict")
    for row in predicted("scores.csv", texts, "pair", "score", "mqm"):
        assert float(row["score"]) == pytest.approx(100 * float(row["mqm"]), abs=0.01)


@needs_spacy
@follows("narrative.md")
def test_narrative(page):
    copy("stories.csv", "narrative/stories.csv")
    page.run("run")
    metrics("runs/flow", "recalled_words", "imagined_recalled_flow_holm")
    assert len(rows("runs/flow/measures/stories.csv")) == len(rows("stories.csv"))
    copy("litbank/events/tsv", "narrative/books")
    copy("atomic.tsv", "narrative/atomic.tsv")
    copy("LIWC2015.dic", "narrative/categories.dic")
    save("ratings.txt", ["Word\tConc.M", *lines(sample("narrative/concreteness.tsv"))[1:]])
    page.run("run")
    measures = ("events", "commonsense", "self", "concreteness")
    metrics("runs/narrative", "dev_f1", *(f"recalled_{name}" for name in measures))
    save("more.csv", [{"story": story} for story in column("stories.csv", "story")[:4]])
    page.run("run")
    events = [column(f"runs/{run}/measures/stories.csv", "events") for run in ("more", "narrative")]
    assert events[0] == events[1][:4]


@follows("own-recipe.md")
def test_own_recipe(page):
    assert page.python()[0]["RECIPE"].name == "focal"
    texts = reviews()
    page.run("run")
    found = metrics("runs/focal")
    assert found["dev_loss"] < found["plain.dev_loss"]
    page.run("predict")
    labelled(texts)
    page.run("tune")
    assert yaml.safe_load(Path("runs/tuned/best.yaml").read_text())["train.epochs"] in (1, 2, 3)


@follows("planning.md")
def test_planning(page):
    reviews()
    assert re.search(r"^ *train .*", page.run("plan"), re.MULTILINE)
    assert not Path("runs").exists()


@follows("ppa.md")
def test_ppa(page):
    for language, code in (("en", "eng"), ("de", "deu")):
        copy(f"Europarl.de-en.{language}", f"ppa/pairs.{language}")
        copy(f"tatoeba.deu-eng.{code}", f"ppa/test.{language}")
    names = {"sentence1": "premise", "sentence2": "hypothesis", "gold_label": "label"}
    train, test = (rows(sample(f"ppa/nli-{side}.csv")) for side in ("train", "test"))
    english = (row for row in train if row["language"] == "en")
    save("mnli.tsv", [{new: row[old] for new, old in names.items()} for row in english])
    names["language"] = "language"
    save("xnli.test.tsv", [{new: row[old] for new, old in names.items()} for row in test])
    page.run("run")
    metrics("runs/ppa", "retrieval_de", "nli_accuracy_de", "unaligned.nli_accuracy_de")
    texts = save("sentences.txt", lines("tatoeba.deu-eng.deu"))
    page.run("predict runs/ppa ")
    for row in predicted("vectors.parquet", texts, "embedding"):
        assert sum(x * x for x in row["embedding"]) == pytest.approx(1, abs=1e-4)
    save("pairs.csv", [{key: row[key] for key in ("premise", "hypothesis")} for row in test])
    page.run("predict runs/ppa/nli")
    found = predicted("labels.csv", column("pairs.csv", "premise"), "pair", "label", "score")
    assert {row["label"] for row in found} <= {row["label"] for row in train}


@follows("probing.md")
def test_probing(page):
    for side in ("train", "test"):
        copy(f"{side}.conllu", f"probing/{side}.conllu")
    page.run("run")
    metrics("runs/probing", "test_pos", "test_deprel_control", "centre_deprel_source")
    reviews()
    lexmill.run("finetune", {"data.train": "reviews.csv"}, out="runs/mine")
    save("edges.csv", [row | {"source": 2, "task": "tone"} for row in rows("reviews.csv")])
    page.run("run")
    metrics("runs/own", "dev_tone", "centre_tone")


@follows("sciner.md")
def test_sciner(page):
    for name in ("train", "test"):
        copy(f"{name}.conll", f"sciner/{name}.conll")
    page.run("run")
    metrics("runs/sciner", "test_f1", "test_memorised_f1")
    tags_a_paper(page)
    for name in ("gold", "a"):
        copy(f"{name}.conll", "sciner/test.conll")
    shutil.copy("runs/sciner/predictions/test.conll", "b.conll")
    page.run("run")
    found = metrics("runs/scored")
    assert (found["test_a_f1"], found["test_b_f1"]) == (1, metrics("runs/sciner")["test_f1"])


def tags_a_paper(page):
    save("paper.txt", ["We train BERT on SQuAD.", "", "It takes 3 epochs."])
    page.run("predict")
    found = [" ".join(words) for words, _ in blocks("paper.conll")]
    assert found == ["We train BERT on SQuAD .", "It takes 3 epochs ."]


@follows("tagging.md")
def test_tagging(page):
    lexmill.run("sciner", {}, out="runs/sciner")
    tags_a_paper(page)


@follows("sofc.md")
def test_sofc(page):
    for name in ("sofc-exp-corpus", "first", "second"):
        copy(name, "sofc/")
    page.run("run")
    metrics("runs/sofc", "test_sentences_f1", "test_slots_f1", "crf_test_entities_f1")
    copy("papers", "sofc/texts")
    page.run("predict")
    assert rows("experiments.jsonl")
    for row in rows("experiments.jsonl"):
        (paper,) = Path("papers").glob(f"{Path(row['paper']).stem}.*")
        assert paper.read_text()[row["start"] : row["end"]] == row["text"]
        assert {"score", "entities", "slots"} < row.keys()
    page.run("run")
    assert metrics("runs/agreement")["kappa"] == 1


@follows("stance.md")
def test_stance(page):
    train, test = (rows(sample(f"stance/{name}.json")) for name in ("town-train", "stadt-test"))
    words = {"favour": "agree", "against": "disagree"}
    arc = [row | {"label": words.get(row["label"], "discuss")} for row in train]
    save("stance_sets/arc-train.json", arc[6:])
    save("stance_sets/arc-test.json", arc[:6])
    page.run("run stance data.folder")
    metrics("runs/stance", "test_arc_macro_f1")
    for name, own in (("tweets", train), ("de", test[:4]), ("fr", test[4:])):
        table = [{"text": r["hypothesis"], "topic": r["premise"], "label": r["label"]} for r in own]
        save(f"{name}.csv", table)
    page.run("run stance data.train")
    metrics("runs/mine", "test_de_macro_f1", "test_fr_macro_f1")
    save("comments.csv", [{"text": row["hypothesis"], "topic": row["premise"]} for row in test])
    page.run("predict")
    found = predicted("labelled.csv", column("comments.csv", "text"), "pair", "label", "score")
    assert {row["label"] for row in found} <= {"against", "in favour"}


@follows("sweeps.md")
def test_sweeps(page):
    reviews()
    page.run("tune")
    found = metrics("runs/reviews", "sweep_best_score")
    assert found["sweep_complete"] + found["sweep_pruned"] == 12
    assert "train.learning_rate" in yaml.safe_load(Path("runs/reviews/best.yaml").read_text())


@follows("syntax.md")
def test_syntax(page):
    page.run("run syntax ablation")
    metrics("runs/questions", "gen_first_word", "lstm.gen_first_word", "random.gen_first_word")
    page.run("run syntax language")
    metrics("runs/passives", "gen_second_word")
    pairs = {
        "my yak has slept .": "has my yak slept ?",
        "her newt can read .": "can her newt read ?",
    }
    gold = ({"translation": {"src": s, "prefix": "quest: ", "tgt": t}} for s, t in pairs.items())
    save("gold.json", gold)
    save("mine.txt", ["has my yak slept ?", "can her newt can read ?"])
    page.run("run syntax data.test")
    found = metrics("runs/scored")
    assert (found["test_exact_match"], found["test_first_word"]) == (0.5, 1)
    texts = save("sentences.txt", [f"quest: {source}" for source in pairs])
    page.run("predict")
    predicted("questions.csv", texts, "output", "ended")


@follows("unseen-kb.md")
def test_unseen_kb(page):
    terms = (
        f"[Term]\nid: {row['id']}\nname: {row['name']}\n"
        for row in rows(sample("unseen_kb/birds.jsonl"))
    )
    save("hp.obo", ["format-version: 1.2\n", *terms])
    save("phenotypes.jsonl", mentions("birds"))
    copy("products.csv", "unseen_kb/films.csv")
    copy("orders.csv", "unseen_kb/films-mentions.csv")
    page.run("run")
    metrics("runs/kb", "dev_accuracy", "dev_accuracy_alone")
    assert Path("runs/kb/model/linker.json").exists()
    save("diseases.csv", ["id,name,organ", "d1,asthma,lung", "d2,migraine,brain"])
    assert "2  entities" in page.run("index")
    save("abstracts.jsonl", [{"text": "Migraine is no cause of asthma."}])
    page.run("link")
    assert column("links.csv", "text") == ["Migraine", "asthma"]
    assert set(column("links.csv", "id")) <= {"d1", "d2"}


@follows("word-qe.md")
def test_word_qe(page):
    copy("qe", "word_qe/")
    page.run("run")
    metrics("runs/qe", "test_word_f1_multi", "test_en_de_gap_mcc", "test_en_es_source_f1_bad")
    sources, translations = (
        save(f"new.{side}", lines(f"qe/en-de/test.{side}")) for side in ("src", "mt")
    )
    page.run("predict")
    tags = [line.split() for line in lines("new.tags")]
    assert [len(own) for own in tags] == [2 * len(own.split()) + 1 for own in translations]
    save("pairs.csv", [{"src": s, "mt": t} for s, t in zip(sources, translations, strict=True)])
    page.run("predict")
    assert column("tagged.jsonl", "word_tags") == [own[1::2] for own in tags]


@follows("xlpe.md")
def test_xlpe(page):
    for side in ("train", "test"):
        parallel(f"xlpe/{side}.tsv", f"{side}.en", f"{side}.de")
    page.run("run")
    metrics("runs/ende", "test_bleu", "dev_chrf1")
    texts = save("english.txt", lines("test.en")[:2])
    page.run("predict")
    predicted("german.csv", texts, "output", "ended")
    copy("pairs.txt", "xlpe/aligned.txt")
    copy("links.txt", "xlpe/links.txt")
    page.run("run")
    found = metrics("runs/order", "aligner_aer", "cross_validated_tau")
    assert found["unchanged_tau"] < found["oracle_tau"]
