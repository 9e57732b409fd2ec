import gzip
import runpy
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, needs_data, write

from lexmill.corpora.documents import read_documents
from lexmill.corpora.reddit import clean_markdown
from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Rejected

SAMPLE = ROOT / "src/lexmill/recipes/argctrl/sample"


def texts(file, column=""):
    return [row["text"] for row in read_documents(file, column) if not isinstance(row, Rejected)]


def test_the_bundled_dumps_are_those_of_the_examples(tmp_path):
    runpy.run_path(str(ROOT / "examples/argctrl/pack.py"))["pack"](tmp_path)
    packed, bundled = (storage.find_files([str(folder)]) for folder in (tmp_path, SAMPLE))
    assert [len(texts(file)) for file in bundled] == [78, 18, 17]
    assert list(map(texts, packed)) == list(map(texts, bundled))


def test_a_page_loses_its_menu():
    assert not any("Home" in text for text in texts(storage.one_file(f"{SAMPLE}/sample.warc.gz")))


@pytest.mark.parametrize("cut", [30, 900])
def test_a_cut_warc_is_named(tmp_path, cut):
    whole = gzip.decompress((SAMPLE / "sample.warc.wet.gz").read_bytes())
    end = whole.index(b"WARC/1.0", 3000) + cut
    with pytest.raises(UserError, match=r"a\.warc\.wet is cut short"):
        texts(write(tmp_path / "a.warc.wet", whole[:end]))


@needs_data
@pytest.mark.parametrize(
    ("name", "read", "gone"),
    [
        ("commoncrawl/CC-MAIN-2020-34-head.warc.gz", 12, 0),
        ("commoncrawl/CC-MAIN-2026-12-head.warc.wet.gz", 244, 0),
        ("commoncrawl/other-wget.warc.gz", 22, 0),
        ("reddit/RC_2005-12.zst", 1075, 120),
        ("reddit/RC_2006-02.bz2", 9095, 1480),
        ("reddit/comments-mixed-years.ndjson", 27, 4),
        ("reddit/submissions-mixed-years.ndjson", 31, 0),
        ("debate/procon.tsv.gz", 6094, 0),
    ],
)
def test_real_dumps_have_their_known_counts(name, read, gone):
    rows = list(read_documents(storage.one_file(f"{DATA}/corpora/{name}"), "3"))
    reasons = Counter(row.reason for row in rows if isinstance(row, Rejected))
    assert (len(rows), reasons["deleted or removed"]) == (read, gone)


@needs_data
@pytest.mark.parametrize(
    ("name", "phrase"),
    [("other-gzip-body.warc.gz", "illustrative examples"), ("other-chunked.warc", "DNS Root")],
)
def test_encoded_bodies_are_decoded(name, phrase):
    assert phrase in texts(storage.one_file(f"{DATA}/corpora/commoncrawl/{name}"))[0]


@pytest.mark.parametrize(
    ("markdown", "text"),
    [
        ("&gt; Their words\nstill theirs\n\nMine.", "Mine."),
        (">Theirs\n\n**Mine** and *mine*.", "Mine and mine."),
        ("See [this](https://a.org/x_(y)) &amp; https://b.org", "See this &"),
        ("# Title\n* one\n2. two", "Title\none\ntwo"),
        ("2 * 3 * 4 and snake_case_name &amp;#x200B;", "2 * 3 * 4 and snake_case_name"),
    ],
)
def test_markdown_leaves_the_authors_words(markdown, text):
    assert clean_markdown(markdown) == text


@given(st.text("*_[]()>`#\\ \na&;-", min_size=1, max_size=4))
def test_markdown_takes_linear_time(unit):
    started = time.process_time()
    assert len(clean_markdown(unit * 20_000)) <= len(unit) * 20_000
    assert time.process_time() - started < 2


def test_a_broken_line_of_a_dump_is_counted(tmp_path):
    lines = (
        '{"body": "One", "subreddit": "a", "id": "x"}\n{"body\n{"body": "Two", "subreddit": "a"}\n'
    )
    first, broken, last = read_documents(write(tmp_path / "RC_2020", lines))
    assert (first["id"], broken.reason, last["id"]) == ("t1_x", "not a JSON object", "RC_2020:3")


def test_a_table_without_a_header_takes_a_columns_number(tmp_path):
    file = write(tmp_path / "a.tsv", "01\tQ?\tFirst, of all.\n10\tQ?\tSecond.\n")
    assert texts(file, "3") == ["First, of all.", "Second."]
    with pytest.raises(UserError, match=r"data\.text_column"):
        texts(file)


def test_wrapped_lines_are_joined_and_lists_are_not(tmp_path):
    wrapped = (
        "Nuclear plants take so long to build that the money would\nbe better spent elsewhere."
    )
    listed = (
        "uniforms are cheap\nthey stop bullying and they make mornings easier for all\nso there"
    )
    assert texts(write(tmp_path / "a.txt", f"{wrapped}\n\n{listed}\n")) == [
        f"{wrapped.replace(chr(10), ' ')}\n\n{listed}"
    ]


def test_a_long_text_is_cut_without_loss(tmp_path):
    lines = [f"Line number {n} ends here." for n in range(20_000)]
    found = texts(write(tmp_path / "a.txt", "\n".join(lines)))
    assert len(found) > 4
    assert "\n".join(found).split("\n") == lines


def test_the_originals_unprocessed_documents_keep_their_score(tmp_path):
    file = write(tmp_path / "1.json", '{"sents": ["One.", "Two."], "score": 7.5}')
    assert [(row["text"], row["score"]) for row in read_documents(file)] == [("One.\nTwo.", 7.5)]
