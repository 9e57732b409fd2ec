import difflib
import gzip
import math
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data

from lexmill.corpora import opus
from lexmill.curate.pairs import PairRules, judge
from lexmill.runtime import reading, settings
from lexmill.runtime.errors import UserError


def reasons(pairs, **changes):
    src, tgt = (pa.array([pair[side] for pair in pairs], pa.string()) for side in (0, 1))
    return judge(src, tgt, settings.override(PairRules(), changes)).to_pylist()


CASES = [
    ("A dog runs.", "Ein Hund rennt.", None),
    (" ", "Hund", "too short"),
    (None, "Hund", "too short"),
    ("a " * 100, "b " * 100, None),
    ("a " * 101, "b " * 100, "too long"),
    ("字" * 200, "word " * 90, "too long"),
    ("a b", "c d e f g", None),
    ("a b", "c\xa0d\te f g h", "length ratio"),
    ("是。", "This says far more than the other side.", "length ratio"),
    ("ü" * 39, "x", None),
    ("ü" * 40, "x", "long word"),
    ("a <b>c</b>", "a c", "html tag"),
    ("a < b > c", "a < b > d", None),
    ("a. b. c. d.", "a b c d.", None),
    ("a. b. c. d!", "a b c d", "terminal punctuation"),
    ("1,000 men", "1000 Mann", None),
    ("12 men", "13 Mann", None),
    ("12 men", "34 Mann", "numerals"),
    ("2 men", "zwei Mann", "numerals"),
    ("12个人", "34 people", "numerals"),
    ("1" * 20, "2" * 20, "numerals"),
    ("A long enough English sentence", "Ein genügend langer deutscher S\u0430tz", "script"),
    ("Linux", "Linux", None),
    ("我们在六月见到了Tom。", "We met Tom in June.", None),
    ("He was born in June.", "彼は6月に生まれました。", None),
    (
        "I do not know. Ask him. He knows. Really.",
        "ฉันไม่รู้ ลองถามเขาดูสิเพราะว่าเขารู้เรื่องนี้ดีจริงๆนะครับ",
        None,
    ),
    ("I love you.", "사랑해.", None),
    ("It costs 23 pounds.", "ثمنه \u0662\u0663 جنيها", None),
    ("Install Microsoft Windows.", "Установите Microsoft Windows.", None),
    ("Welcome to the islands", "E komo mai i Hawai\u02bbi nei", None),
]


def test_each_rule_at_its_threshold():
    assert list(zip(CASES, reasons(CASES), strict=True)) == [(case, case[2]) for case in CASES]


def test_rules_can_be_changed():
    assert reasons([("a", "a"), ("a", "A")], reject_identical="yes") == ["identical sides", None]
    assert reasons([("<b>", "2")], reject_html="no", min_numeral_match="0") == [None]
    pairs = [("yes", "да"), ("yes", "ja"), ("yes sir", "нет ja"), ("да", "да")]
    changes = {"src_scripts": "latin", "tgt_scripts": "Cyrillic", "min_script_share": "0.6"}
    assert reasons(pairs, **changes) == [None, "script", None, "script"]
    with pytest.raises(UserError, match="'Chinese' is not a Unicode script"):
        PairRules(src_scripts=("Chinese",))


def test_slices_chunks_and_empty_arrays():
    src, tgt = pa.array(["x", "2", "a"]), pa.chunked_array([["b"], ["c"]])
    assert judge(src[1:], tgt, PairRules()).to_pylist() == ["numerals", None]
    assert judge(src[:0], src[:0], PairRules()) == pa.array([], pa.string())
    assert reasons([("", "")], min_words="0") == [None]


def plain_reason(src, tgt):
    fewer, more = sorted(len(text.split()) for text in (src, tgt))
    a, b = (sum(map(text.count, ".?!…")) for text in (src, tgt))
    digits = [[c for c in text if c in "123456789"] for text in (src, tgt)]
    failed = {
        "too short": not fewer,
        "length ratio": more >= 3 * fewer,
        "long word": any(len(word) >= 40 for word in f"{src} {tgt}".split()),
        "terminal punctuation": math.log1p(abs(a - b) + max(a - 1, 0) + max(b - 1, 0)) > 2,
        "numerals": difflib.SequenceMatcher(None, *digits).ratio() < 0.5,
    }
    return next((reason for reason in failed if failed[reason]), None)


PIECE = st.sampled_from([*"aé😀012.?… \t\xa0\u2028", " word ", "ß" * 19, "123456789"])
TEXT = st.lists(PIECE, max_size=12).map("".join)


@given(st.lists(st.tuples(TEXT, TEXT), max_size=20))
def test_agrees_with_plain_python(pairs):
    assert reasons(pairs) == [plain_reason(*pair) for pair in pairs]


@needs_data
@pytest.mark.parametrize(
    ("names", "kept"),
    [
        # The first two are what OpusFilter 3.3.1 keeps.
        (("multi30k-train.en", "multi30k-train.de"), 28849),
        (("multi30k-train.en", "multi30k-train.fr"), 28821),
        (("Tatoeba.cmn-en.cmn", "Tatoeba.cmn-en.en"), 47339),
    ],
)
def test_real_moses_pairs(names, kept):
    files = [DATA / f"corpora/opus/moses/{name}.gz" for name in names]
    sides = [gzip.decompress(file.read_bytes()).decode().split("\n") for file in files]
    assert reasons(list(zip(*sides, strict=True))).count(None) == kept


@needs_data
def test_real_tmx_pairs():
    reader, file = opus.reader(()), reading.one_file(f"{DATA}/corpora/opus/tmx/en-es.tmx.gz")
    rows = [row for block in reader.cut((file,)) for row in reader.parse(block)]
    pairs = [(row["src"], row["tgt"]) for row in rows if isinstance(row, dict)]
    assert reasons(pairs).count(None) == 5974  # as OpusFilter 3.3.1
    assert Counter(reasons(pairs, reject_identical="yes"))["identical sides"] == 925
