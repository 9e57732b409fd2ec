import gzip
import runpy
import time
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, needs_data, write

from lexmill.corpora import documents
from lexmill.corpora.markdown import clean_markdown
from lexmill.runtime import reading, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Rejected

SAMPLE = ROOT / "src/lexmill/recipes/argctrl/sample"


def read(file, column=""):
    """The rows of a file, and the counts of what was rejected."""
    reader, rows, rejected = documents.reader([file], column), [], Counter()
    outputs = (output for block in reader.cut((file,)) for output in reader.parse(block))
    for output in tables.gathered(outputs, reader.schema):
        if isinstance(output, Rejected):
            rejected[output.reason] += output.count
        else:
            rows += tables.conform(output, reader.schema).to_pylist()
    return rows, rejected


def texts(file, column=""):
    return [row["text"] for row in read(file, column)[0]]


def cleaned(*posts):
    return clean_markdown(pa.array(posts, pa.string())).to_pylist()


def test_the_bundled_dumps_are_those_of_the_examples(tmp_path):
    runpy.run_path(str(ROOT / "examples/argctrl_sample/pack.py"))["pack"](tmp_path)
    packed, bundled = (reading.find_files([str(folder)]) for folder in (tmp_path, SAMPLE))
    assert [len(texts(file)) for file in bundled] == [78, 18, 17]
    assert list(map(texts, packed)) == list(map(texts, bundled))


def test_a_page_loses_its_menu():
    assert not any("Home" in text for text in texts(reading.one_file(f"{SAMPLE}/sample.warc.gz")))


@pytest.mark.parametrize("cut", [30, 900])
def test_a_cut_warc_is_named(tmp_path, cut):
    whole = gzip.decompress((SAMPLE / "sample.warc.wet.gz").read_bytes())
    end = whole.index(b"WARC/1.0", 3000) + cut
    with pytest.raises(UserError, match=r"a\.warc\.wet is cut short"):
        texts(write(tmp_path / "a.warc.wet", whole[:end]))


@needs_data
@pytest.mark.parametrize(
    ("name", "records", "pages"),
    [
        ("whirlwind.warc.gz", 4, 1),
        ("whirlwind.warc.wet.gz", 2, 1),
        ("whirlwind.warc.wat.gz", 2, 0),
        ("CC-MAIN-2014-35-head.warc.wat", 9, 2),
        ("CC-MAIN-2020-34-head.warc.gz", 38, 12),
        ("CC-MAIN-2026-12-head.warc.wet.gz", 245, 244),
        ("other-wget.warc.gz", 48, 22),
        ("other-gzip-body.warc.gz", 6, 1),
    ],
)
def test_real_crawls_have_their_known_counts(name, records, pages):
    rows, rejected = read(reading.one_file(f"{DATA}/corpora/commoncrawl/{name}"))
    assert (len(rows) + rejected.total(), len(rows) + rejected["no text"]) == (records, pages)
    assert all(row["url"].startswith("http") for row in rows)
    assert ".wet" in name or not any("\ufffd" in row["text"] for row in rows)
    assert ".wat" not in name or all(row["outlinks"] for row in rows)


@needs_data
@pytest.mark.parametrize(
    ("name", "count", "gone"),
    [
        ("reddit/RC_2005-12.zst", 1075, 120),
        ("reddit/RC_2006-01.zst", 3666, 528),
        ("reddit/RC_2006-02.bz2", 9095, 1480),
        ("reddit/RS_2006-02.bz2", 427, 0),
        ("reddit/RS_2019-10-AskWomen.zst", 8271, 0),
        ("reddit/RC_2015-01-head.ndjson", 40, 6),
        ("reddit/comments-mixed-years.ndjson", 27, 4),
        ("reddit/submissions-mixed-years.ndjson", 31, 0),
        ("debate/cmv-threads.tar.bz2", 9037, None),
        ("debate/procon.tsv.gz", 6094, 0),
    ],
)
def test_real_dumps_have_their_known_counts(name, count, gone):
    rows, rejected = read(reading.one_file(f"{DATA}/corpora/{name}"), "3")
    assert len(rows) + rejected.total() == count
    assert gone in (None, rejected["deleted or removed"])
    assert set(rejected) <= {"deleted or removed", "no text"}
    assert "reddit" not in name or all(row["created"] and row["thread_id"] for row in rows)


@needs_data
@pytest.mark.parametrize(
    ("name", "phrase"),
    [("other-gzip-body.warc.gz", "illustrative examples"), ("other-chunked.warc", "DNS Root")],
)
def test_encoded_bodies_are_decoded(name, phrase):
    assert phrase in texts(reading.one_file(f"{DATA}/corpora/commoncrawl/{name}"))[0]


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
    assert cleaned("plain", markdown, "") == ["plain", text, ""]


@given(st.text("*_[]()>`#\\ \na&;-", min_size=1, max_size=4))
def test_markdown_takes_linear_time(unit):
    started = time.process_time()
    assert len(cleaned(unit * 20_000)[0]) <= len(unit) * 20_000
    assert time.process_time() - started < 2


@given(st.lists(st.text("*_[]()>`#\\ \na&gt;-/~", max_size=12), max_size=5))
def test_a_post_is_cleaned_the_same_in_any_company(posts):
    assert cleaned(*posts) == [cleaned(post)[0] for post in posts]


def test_odd_lines_of_a_dump_are_kept_and_broken_ones_counted(tmp_path):
    lines = [
        '{"body": "One", "subreddit": "a", "id": "x", "created_utc": "1700000000", "score": null}',
        '{"body',
        '\0\0{"body": "Half \\ud83d", "id": "y", "parent_id": 12, "created_utc": 1.7e9}',
        "[1]",
    ]
    rows, rejected = read(write(tmp_path / "RC_2020", "\n".join([*lines, ""])))
    assert [(row["id"], row["text"]) for row in rows] == [("t1_x", "One"), ("t1_y", "Half ?")]
    assert rows[0]["created"] == rows[1]["created"]
    assert rejected == {"malformed line": 2}


def test_a_table_without_a_header_takes_a_columns_number(tmp_path):
    file = write(tmp_path / "a.tsv", "01\tQ?\tFirst, of all.\n10\tQ?\tSecond.\n")
    assert texts(file, "3") == ["First, of all.", "Second."]
    with pytest.raises(UserError, match="Set text_column"):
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


def test_other_fields_are_kept(tmp_path):
    file = write(tmp_path / "1.json", '{"id": "007", "sents": ["One.", "Two."], "score": 7.5}')
    assert read(file)[0] == [
        {"id": "007", "text": "One.\nTwo.", "url": None, "meta": '{"score":7.5}'}
    ]


def test_a_users_json_is_not_taken_for_reddit_and_keeps_its_names(tmp_path):
    line = '{"_id": 1, "id": "a", "body": "> Hi", "parent_id": 2, "C++": NaN, "C#": "\\ud83d"}\n'
    meta = '{"_id":1,"parent_id":2,"C++":null,"C#":"?"}'
    assert read(write(tmp_path / "a.jsonl", line))[0] == [
        {"id": "a", "text": "> Hi", "url": None, "meta": meta}
    ]


@pytest.mark.parametrize(
    "header", ["Content-Encoding: gzip", "Content-Encoding: none", "Transfer-Encoding: chunked"]
)
def test_a_decoded_body_under_its_old_header_is_read(tmp_path, header):
    http = f"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n{header}\r\n\r\nSome words."
    head = "WARC/1.0\r\nWARC-Type: response\r\nContent-Type: application/http; msgtype=response"
    record = f"{head}\r\nContent-Length: {len(http)}\r\n\r\n{http}\r\n\r\n"
    assert texts(write(tmp_path / "a.warc", record)) == ["Some words."]


def test_a_wikipedia_dump_is_not_read_as_text(tmp_path):
    with pytest.raises(UserError, match="lexmill ingest wikipedia"):
        texts(write(tmp_path / "a.xml", '<mediawiki xmlns="x"></mediawiki>'))
