import csv
import json
import re
from collections import Counter

import numpy as np
import pytest
import scipy.stats
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, needs_data, table_of, write

import lexmill
from lexmill import UserError
from lexmill.curate import parsing
from lexmill.formats.archives import each_member
from lexmill.recipes.narrative import analysis, commonsense, flow, lexicons
from lexmill.recipes.narrative.measures import MEASURED
from lexmill.recipes.narrative.settings import Columns
from lexmill.recipes.narrative.stories import SCHEMA, read_stories
from lexmill.runtime import reading, tables
from lexmill.runtime.models import find_model
from lexmill.runtime.steps import Plan, step

SAMPLE = ROOT / "src/lexmill/recipes/narrative/sample"
needs_spacy = pytest.mark.skipif(
    not parsing.is_installed(parsing.ENGLISH), reason="no en_core_web_sm"
)


@pytest.fixture
def plan(tmp_path):
    return Plan(str(tmp_path / "out"))


def rows_of(plan, *call):
    table = plan.add("made", *call)
    plan.run()
    return list(tables.read_rows(table))


def test_sentence_rows_are_sorted_as_numbers_and_story_rows_keep_their_links(plan, tmp_path):
    rows = "".join(f"h,We met.,Recalled,{n},Part {n}.,007\n" for n in (10, 2, 1))
    sentences = write(
        tmp_path / "a.csv", f"HITId,summary,memType,sentIx,sent,HippocorpusAssignmentId\n{rows}"
    )
    header = "AssignmentId,story,memType,recImgPairId,recAgnPairId,frequency\n"
    whole = write(
        tmp_path / "b.csv", f"{header}x,I ran. I fell.,recalled,p,NA,3\ny,,imagined,p,,\n"
    )
    text = write(tmp_path / "Dreams/one.txt", "A title\n\nI flew over\nthe sea. It was cold.\n")
    first, second, third = rows_of(plan, read_stories, [sentences, whole, text], Columns())
    assert (first["id"], first["text"], first["group"]) == (
        "007",
        "Part 1. Part 2. Part 10.",
        "recalled",
    )
    assert (second["sentences"], second["pairs"], second["numbers"]) == (
        ["I ran.", "I fell."],
        ["recimgpairid p"],
        [("frequency", 3)],
    )
    assert (third["group"], third["sentences"]) == (
        "dreams",
        ["A title", "I flew over the sea.", "It was cold."],
    )


def test_each_role_has_one_column_and_unclear_numbers_are_refused(plan, tmp_path):
    text = "story_id,sentence_number,story,sentence,group,label,pair\n"
    text += "1,1,I ran. I fell.,I ran.,,fun,7.0\n1,2,I ran. I fell.,I fell.,,fun,7.0\n"
    (row,) = rows_of(plan, read_stories, [write(tmp_path / "a.txt", text)], Columns())
    assert (row["text"], row["group"], row["pairs"]) == ("I ran. I fell.", "stories", ["pair 7"])
    for name, text, cause in (
        ("b.csv", 'story,frequency\nI ran.,"1,250"\n', "may mean 1.25 or 1250"),
        ("c.csv", "body,who\nI ran.,me\n", r"columns\.text"),
    ):
        with pytest.raises(UserError, match=cause):
            rows_of(Plan(plan.out), read_stories, [write(tmp_path / name, text)], Columns())


@pytest.mark.parametrize("limit", [256, 32])
def test_flow_follows_its_formula_and_keeps_the_summary(plan, gpt, limit):
    sentences = [
        "The plants are safe.",
        "They cost a lot of money to build.",
        "Waste is stored.",
        "It lasts.",
    ]
    task = flow.Histories(find_model(gpt), limit, (0, 1, 999))
    stories = table_of(plan, "stories", [{"summary": "On energy.", "sentences": sentences}])
    (found,) = rows_of(plan, flow.measure_flow, task, "fp32", stories)
    plain, ids = transformers.AutoModelForCausalLM.from_pretrained(gpt), task.tokenizer.encode

    def mean(at, length):
        start, own = [*task.mark, *ids("On energy.")], ids(f" {sentences[at]}")
        before = [token for one in sentences[max(at - length, 0) : at] for token in ids(f" {one}")]
        whole = torch.tensor([start + before[-(limit - len(start) - len(own)) :] + own])
        return (
            plain(whole)
            .logits[0, :-1]
            .log_softmax(1)
            .gather(1, whole[0, 1:, None])[-len(own) :]
            .mean()
            .item()
        )

    gains = np.array([[mean(at, n) - mean(at, 0) for at in range(4)] for n in task.lengths])
    assert [own[0][1] for own in found["sentences"]] == pytest.approx(gains[2], abs=1e-4)
    assert found["curve"] == pytest.approx(gains.mean(1), abs=1e-4)
    assert found["sentences"][0] == [("flow", pytest.approx(0, abs=1e-6))]


@needs_spacy
def test_causes_are_looked_for_before_and_effects_after(plan, tmp_path):
    tuples = [("xReact", ["happy", "none"]), ("xNeed", ["to buy a ring"]), ("xAttr", ["brave"])]
    event = "PersonX gets married"
    cells = ['"' + json.dumps(own).replace('"', '""') + '"' for _, own in tuples]
    files = [
        write(
            tmp_path / "old.csv", f"event,xReact,xNeed,xAttr,xWant\n{event},{','.join(cells)},[]\n"
        ),
        write(
            tmp_path / "new.tsv", "".join(f"{event}\t{r}\t{t}\n" for r, own in tuples for t in own)
        ),
        write(
            tmp_path / "quoted.tsv",
            "".join(f'"{event}"\t"{r}"\t"{t}"\n' for r, own in tuples for t in own),
        ),
        write(
            tmp_path / "joined.tsv",
            "".join(f"{event} @@ {r}\t{'| '.join(own)}\n" for r, own in tuples),
        ),
    ]
    stories = [
        [
            "I bought a ring.",
            "It rained.",
            "We got married.",
            "I was brave.",
            "We were very happy.",
        ],
        ["We were happy.", "We got married.", "I bought a ring.", "It rained.", "We were happy."],
    ]
    rows = table_of(plan, "stories", [{"id": "s", "sentences": own} for own in stories])
    for file in files:
        atomic = plan.add("atomic", commonsense.read_atomic, [file])
        near, far = rows_of(plan, commonsense.match_stories, [atomic], parsing.ENGLISH, 2, rows)
        assert {(own["relation"], own["nearby"]) for own in near["matches"]} == {
            ("xNeed", stories[0][0]),
            ("xReact", stories[0][4]),
        }
        assert (near["story"], far["story"]) == ([("commonsense", 1)], [("commonsense", 0)])


def test_a_dictionary_counts_the_most_special_entry(tmp_path):
    dic = (
        "%\n1\tPosemo\n02\tnegemo "
        "(Negative)\n3\tfiller\n%\nhapp*\t1\nhapless\t2\nhappen*\t3\nkind\t<of>3/1\nkind "
        "of\t3\n:)\t1\nsad\t2\t03\n"
    )
    table = (
        "DicTerm,posemo,negemo,filler\nhapp*,X,,\nhapless,,X,\nhappen*,,,X\nkind,X,,\nkind "
        "of,,,X\nsad,,X,X\n"
    )
    saved = {"a.dic": dic, "mac.dic": dic.replace("\n", "\r"), "b.dicx": table}
    for name, yes, no in (("pandas.csv", "1.0", "0.0"), ("excel.csv", "TRUE", " FALSE")):
        saved[name] = re.sub(r",(?=[,\n])", f",{no}", table).replace("X", yes)
    for name, text in saved.items():
        file = write(tmp_path / name, text)
        dictionary = lexicons.Dictionary(each_member(lexicons._entries, [file]))
        counts = dictionary.count(["happy", "happened", "kind", "of", "sad", "hapless", "kind"])
        assert counts == {"posemo": 2, "negemo": 2, "filler": 3}
    noted = write(tmp_path / "d.csv", "word,posemo,note\nglad,X,check this\n")
    with pytest.raises(UserError, match="the category 'note' has 'check this'"):
        list(each_member(lexicons._entries, [noted]))
    with pytest.raises(UserError, match="line 13: a category is not listed"):
        list(each_member(lexicons._entries, [write(tmp_path / "c.dic", f"{dic}odd\t9\n")]))


@given(st.lists(st.sampled_from(["a", "b", "ab", "c"])))
def test_no_word_is_counted_twice(words):
    dictionary = lexicons.Dictionary([("a*", "one"), ("b", "one"), ("a b", "two"), ("c", "one")])
    counts = dictionary.count(words)
    assert counts["one"] + 2 * counts["two"] == len(words)


def test_concreteness_takes_pairs_and_lemmas_and_rake_ranks_long_phrases(plan, tmp_path):
    file = write(tmp_path / "a.txt", "Word\tConc.M\nice cream\t5\nice\t4\nidea\t1,5\nnull\t2\n")
    stories = table_of(plan, "stories", [{"text": "Ice cream, ideas and zzz."}, {"text": "Zzz."}])
    assert [row["story"] for row in rows_of(plan, lexicons.rate_concreteness, [file], stories)] == [
        [("concreteness", 3.25)],
        [],
    ]
    assert lexicons.rake("We didn't have a big family reunion, or a family.") == {
        "big family reunion": 8,
        "family": 2,
    }


def analysed(plan, stories):
    @step(version=1)
    def made(here, name):
        return tables.write_table(here, {"stories": SCHEMA, "measures": MEASURED}[name], stories)

    rows = plan.add("stories", made, "stories")
    reference = plan.add("groups", analysis.choose_reference, rows, "")
    tests = plan.add(
        "tests", analysis.analyse, rows, [plan.add("measures", made, "measures")], reference
    )
    plan.run()
    return {(own["comparison"], own["measure"]): own for own in tests.facts()["tests"]}


@pytest.mark.parametrize("is_paired", [True, False])
def test_length_is_held_equal_and_holm_corrects_all_tests(plan, is_paired):
    random = np.random.default_rng(0)
    lengths = random.integers(50, 100, (2, 60)) + np.array([[0], [25]])
    flows, ages = (
        random.normal(size=60) + random.normal([[0.5], [0]], 0.3, (2, 60)),
        random.normal(size=60),
    )
    events = lengths / 5 + random.normal(size=(2, 60)) + np.outer([0, 1], ages - ages.mean())
    stories = [
        {
            "group": group,
            "text": "a " * lengths[g, n],
            "sentences": [],
            "pairs": [f"pair {n}"] * is_paired,
        }
        | {
            "numbers": {"age": ages[n]} if g else {},
            "story": {"flow": flows[g, n], "events": events[g, n]},
        }
        for g, group in enumerate(["imagined", "recalled"])
        for n in range(60)
    ]
    tests = analysed(plan, stories)
    own, gaps = tests["imagined - recalled", "flow"], flows[0] - flows[1]
    expected = (
        scipy.stats.ttest_rel(*flows)
        if is_paired
        else scipy.stats.ttest_ind(*flows, equal_var=False)
    )
    spread = gaps.std(ddof=1) if is_paired else flows.var(1, ddof=1).mean() ** 0.5
    assert (own["p"], own["effect"][0]) == pytest.approx((expected.pvalue, gaps.mean() / spread))
    assert (
        scipy.stats.ttest_rel(*events).pvalue
        < 1e-6
        < 0.05
        < tests["imagined - recalled", "events"]["p"]
    )
    assert tests["recalled, by age", "events"]["holm"] < 1e-3
    ranked = sorted(tests.values(), key=lambda own: own["p"])
    holm = np.maximum.accumulate([own["p"] * (6 - n) for n, own in enumerate(ranked)]).clip(max=1)
    assert [own["holm"] for own in ranked] == pytest.approx(holm)


def test_a_run_measures_each_story_and_its_tagger_serves_again(steady_bert, gpt, tmp_path):
    keys = {"preset": "tiny", "model": steady_bert, "flow.model": gpt, "train.learning_rate": 0.01}
    metrics = lexmill.run("narrative", keys | {"train.epochs": 12}, out=tmp_path / "a").metrics
    assert metrics["dev_f1"] > 0.7
    assert metrics["imagined_thinking"] > metrics["recalled_thinking"]
    assert (
        0
        < metrics["imagined_recalled_concreteness_p"]
        <= metrics["imagined_recalled_concreteness_holm"]
    )
    stories, sentences = (
        list(csv.DictReader((tmp_path / f"a/measures/{n}.csv").read_text().splitlines()))
        for n in ("stories", "sentences")
    )
    counts = Counter()
    for row in sentences:
        counts[row["id"]] += float(row["events"])
    assert (len(stories), len(sentences)) == (12, 60)
    assert counts == {row["id"]: float(row["events"]) for row in stories}
    again = {"tagger": tmp_path / "a", "flow.model": "", "data.stories": SAMPLE / "stories.csv"}
    assert (
        lexmill.run("narrative", again, out=tmp_path / "b").metrics["recalled_events"]
        == metrics["recalled_events"]
    )
    with pytest.raises(UserError, match="No story is in the group 'retold'"):
        lexmill.run("narrative", again | {"reference": "retold"}, out=tmp_path / "b")


@needs_data
def test_the_real_stories_are_eighty_triples(plan):
    files = reading.find_files([f"{DATA}/narrative/hcV3*"])
    stories = rows_of(plan, read_stories, files, Columns())
    assert sum(len(own["sentences"]) for own in stories) == 4165
    assert Counter(Counter(own["pairs"][0] for own in stories).values()) == {3: 80}
