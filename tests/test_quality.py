import itertools
import re
import time
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexmill.curate.counting import Tokens, repeats
from lexmill.curate.quality import RULES, judge
from lexmill.runtime.errors import UserError

GOOD = """The mill stands at the bend of the river, where the water runs fast even in August.
Farmers from three valleys brought their grain to it until the railway came.
After that the wheel stood still for sixty years, and swallows nested in the loft.
A group of neighbours has now repaired the roof with timber from the same woods.
They hope to grind flour again before next year's harvest is over."""

OTHER_LANGUAGES = {
    "zh": "磨坊坐落在河湾处。\n八月的水依然很急。\n邻居们修好了屋顶。\n他们希望明年再磨面粉。",
    "ja": "水車小屋は川のほとりにある。\n近所の人たちが屋根を直した。\n来年また粉をひく予定だ。",
    "th": "โรงสีตั้งอยู่ริมแม่น้ำ\nเพื่อนบ้านช่วยกันซ่อมหลังคา\nพวกเขาหวังว่าจะได้โม่แป้งอีกครั้ง",
    "hi": "चक्की नदी के किनारे है।\nपड़ोसियों ने छत की मरम्मत की है।\nवे फिर आटा पीसना चाहते हैं।",
    "fi": "Vesimyllyrakennus kunnostettiin talkoovoimin.\nJauhaminen aloitetaan elonkorjuussa.",
    "de": "Steht die Mühle noch?\nJa.\nUnd das Dach ist wieder dicht?\nJa.\nDas freut mich.",
    "und": "Le moulin se dresse au bord de la rivière.",
}


def words(count, length=5, skip=0):
    """So many different words."""
    letters = itertools.product("bcdfghjklmnpqrsvwxz", repeat=length)
    return " ".join(map("".join, itertools.islice(letters, skip, skip + count)))


def lines(template, count, size=8):
    return "\n".join(template.format(words(size, skip=size * line)) for line in range(count))


def repeated(n, times, gap):
    """A phrase of n words, several times, with other words between."""
    return " ".join(f"{words(n)} {words(gap, skip=100 + gap * turn)}" for turn in range(times))


def judged(text, rules=RULES, language="en"):
    reasons, texts = judge(pa.array([text], pa.string()), [language], rules)
    return reasons[0], texts[0].as_py()


REJECTED = {
    "gopher_repetition": {
        "empty": " \n",
        "gopher: duplicate paragraphs": GOOD + "\n\nShare" * 3,
        "gopher: text in duplicate paragraphs": f"{GOOD}\n\nOne\n\nTwo\n\n{GOOD}",
        "gopher: duplicate lines": GOOD + "\nShare" * 5,
        "gopher: text in duplicate lines": GOOD + f"\n{words(40)}" * 2,
        "gopher: top 2-gram": repeated(2, 10, gap=4),
        "gopher: top 3-gram": repeated(3, 10, gap=9),
        "gopher: top 4-gram": repeated(4, 10, gap=16),
        "gopher: duplicate 5-grams": repeated(30, 2, gap=20),
        "gopher: duplicate 6-grams": repeated(24, 2, gap=40),
        "gopher: duplicate 7-grams": repeated(14, 2, gap=26),
        "gopher: duplicate 8-grams": repeated(16, 2, gap=37),
        "gopher: duplicate 9-grams": repeated(18, 2, gap=47),
        "gopher: duplicate 10-grams": repeated(20, 2, gap=59),
    },
    "gopher_quality": {
        "gopher: too few words": words(49),
        "gopher: too many words": words(100_001),
        "gopher: short words": words(60, length=2),
        "gopher: long words": words(60, length=11),
        "gopher: hash signs": GOOD + " #mill" * 15,
        "gopher: ellipses": GOOD + " well..." * 15,
        "gopher: bullet lines": lines("• {}", 10),
        "gopher: lines end in ellipses": lines("{}…", 10, size=12),
        "gopher: words without letters": GOOD + " 1850" * 20,
        "gopher: too few stop words": "the the " + words(60),
    },
    "c4": {
        "c4: lorem ipsum": GOOD + "\nLorem ipsum dolor sit amet.",
        "c4: curly bracket": GOOD + "\nif (open) { grind(); }",
        "c4: too few sentences": "Dr. Lee came. She saw it... and left! Why? Nobody knows.",
    },
    "fineweb": {
        "fineweb: lines without terminal punctuation": lines("{}", 10),
        "fineweb: short lines": lines("{}.", 10, size=4),
        "fineweb: text in duplicate lines": GOOD + "\nRead more." * 2,
        "fineweb: list-like": GOOD.replace("\n", "\n" * 8),
    },
}


@pytest.mark.parametrize(("rule", "reason"), [(r, reason) for r in RULES for reason in REJECTED[r]])
def test_each_rule_gives_its_reason(rule, reason):
    assert judged(REJECTED[rule][reason], [rule])[0] == reason


def test_good_text_is_kept_and_not_copied():
    for text in GOOD, GOOD.replace("\n", " "):
        texts = pa.array([text])
        reasons, result = judge(texts, ["en"], RULES)
        assert reasons == [None]
        assert result is texts


@pytest.mark.parametrize(
    "line",
    [
        "",
        "Home page",
        "Please enable JavaScript { now }",
        "Read our Privacy Policy here.",
        "This site uses cookies.",
        "A long word: " + "x" * 1001,
    ],
)
def test_c4_removes_lines(line):
    assert judged(f"{line}\n{GOOD}", ["c4"]) == (None, GOOD)


def test_c4_removes_citation_marks():
    marked = GOOD.replace("August.", "August.[12][citation needed]")
    assert judged(marked) == (None, GOOD)


def test_rules_apply_in_order_and_fineweb_sees_what_c4_left():
    text = GOOD + "\nRead more." * 2
    assert judged(text, ["fineweb", "c4"]) == (None, GOOD)
    assert judged("a { b", RULES[:0:-1])[0] == "gopher: too few words"


@pytest.mark.parametrize(("language", "text"), OTHER_LANGUAGES.items(), ids=list(OTHER_LANGUAGES))
def test_other_languages_are_kept_whole(language, text):
    assert judged(text, language=language) == (None, text)
    assert judged(text, language="en")[0] is not None


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("磨坊在河边。\n" * 5, "gopher: duplicate lines"),
        ("磨坊在河边, " * 50, "gopher: duplicate 10-grams"),
        ("• 磨坊\n• 河流", "gopher: bullet lines"),
        ("磨坊{名字}", "c4: curly bracket"),
        ("请启用JavaScript", "c4: no lines left"),
    ],
)
def test_other_languages_meet_the_universal_rules(text, reason):
    assert judged(text, language="zh")[0] == reason


def test_edges_of_the_interface():
    assert judge(pa.array([], pa.string()), [], RULES)[0] == []
    assert judged(None) == ("empty", None)
    assert judged("", rules=[]) == (None, "")
    with pytest.raises(UserError, match="Unknown quality rules"):
        judged(GOOD, ["gopher"])


@pytest.mark.parametrize(
    "spaced",
    [
        '"|I |do|n\'t |know|,|" |said |Dr. |J. |Lee|.',
        "(|well|-|known|) |and|/|or |U.S. |NATO|.",
        "$|3.50 |is |5|% |of |1,000|...|or|--|not|?",
        "see |https://example.org/a-b/c|, |it|’s |up|🙂",
    ],
)
def test_tokens_are_cut_as_spacy_cuts_them(spaced):
    assert list(Tokens(spaced.replace("|", ""))) == [part.strip() for part in spaced.split("|")]


pieces = st.sampled_from(
    ["mill", "the", "Dr", "é", "水", "7", " ", " ", "\n", ".", "...", ",", "-", "'s", "(", "[1]"]
)
any_text = st.lists(pieces | st.characters(codec="utf-8"), max_size=60).map("".join)
few_words = st.lists(st.sampled_from(["a", "bb", "水車", "42", "!", "?", ","]), max_size=80)
documents = st.lists(
    any_text | st.sampled_from([GOOD, "Menu", *OTHER_LANGUAGES.values()]), max_size=3
).map("\n".join)


@given(any_text)
def test_tokens_hold_all_but_the_white_space(text):
    tokens = list(Tokens(text))
    assert all(tokens)
    assert "".join(tokens) == "".join(text.split())
    assert Tokens(text).with_letters() == sum(any(map(str.isalpha, token)) for token in tokens)


@given(few_words)
def test_word_and_sentence_counts_equal_plain_counts(parts):
    tokens = Tokens(" ".join(parts))
    lengths = [len(part) for part in parts if part.isalnum()]
    assert list(tokens) == parts
    assert tokens.words() == (len(lengths), sum(lengths))
    assert tokens.sentences() == bool(parts) + len(re.findall(r"[!?],*\w", "".join(parts)))
    assert Tokens("a 42 z").found_in(tokens) == len({"a", "42"} & set(parts))
    again = [part for at, part in enumerate(parts) if part in parts[:at]]
    assert repeats(parts) == (len(again), len("".join(again)))


@given(few_words, st.integers(1, 10))
def test_ngram_counts_equal_plain_counts(parts, n):
    tokens = Tokens(" ".join(parts))
    grams = [" ".join(parts[at : at + n]) for at in range(len(parts) - n + 1)]
    top = sum(len(gram) * count for gram, count in Counter(grams).most_common(1))
    assert tokens.top_ngram_characters(n) == top

    seen, characters, resume = set(), 0, 0
    for at, gram in enumerate(grams):
        if at >= resume and gram in seen:
            characters, resume = characters + len(gram.replace(" ", "")), at + n
        elif at >= resume:
            seen.add(gram)
    assert tokens.repeated_ngram_characters(n) == characters

    covered = {at + i for at, gram in enumerate(grams) if gram in grams[:at] for i in range(n)}
    assert tokens.covered_by_repeats(n) == sum(len(parts[at]) for at in covered)
    assert all(tokens.covered_by_repeats(m) >= characters for m in range(1, n + 1))


@given(
    st.lists(st.tuples(documents, st.sampled_from(["en", "zh"])), max_size=6),
    st.sets(st.sampled_from(RULES)),
    st.integers(0, 6),
)
def test_results_do_not_depend_on_batching(rows, rules, start):
    texts = pa.array([text for text, _ in rows], pa.string())
    reasons, results = judge(texts[start:], [language for _, language in rows[start:]], rules)
    alone = [judged(text, rules, language) for text, language in rows[start:]]
    assert list(zip(reasons, results.to_pylist(), strict=True)) == alone


@pytest.mark.parametrize("unit", [".", "a.", "(", "a-", "'s", "[1", "\n", "a b c\n", "a "])
def test_long_runs_take_linear_time(unit):
    judged(GOOD.replace("\n", " "))  # compiles
    start = time.process_time()
    for rule in RULES:
        judged("a b c" + unit * 200_000 + "d", [rule])
    assert time.process_time() - start < 5  # a quadratic loop would take minutes
