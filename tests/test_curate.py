import json
import random
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data, sample_sentences, write

import lexmill
from lexmill.corpora import blocks, documents
from lexmill.curate import duplicates, hashing, language, masking
from lexmill.runtime.errors import UserError
from lexmill.training.batches import Batches

ALL = ("email", "phone", "ip")
ONLY = {"rules": "", "mask": "", "dedup": "none", "detect_language": False}
GERMAN = (
    "Die Stadt hat im vergangenen Jahr drei neue Schulen gebaut. Viele Familien ziehen deshalb in "
    "die Vororte, wo Wohnungen noch bezahlbar sind. Der Verkehr nimmt allerdings spürbar zu. "
    "Morgens stehen die Busse oft lange im Stau. Eine Straßenbahn soll ab kommendem Herbst für "
    "Entlastung sorgen. Anwohner begrüßen den Plan, fürchten jedoch den Lärm der Baustelle."
)
CHINESE = (
    "这座城市去年新建了三所学校，因此许多家庭搬到了房价还能承受的郊区。"  # noqa: RUF001
    "不过交通明显变得更加拥挤，早上公交车常常堵在路上。"  # noqa: RUF001
)


def prose(seed, sentences=12):
    return " ".join(random.Random(seed).sample(sample_sentences(), sentences))


def jsonl(path, texts):
    rows = ({"id": f"{path.stem}{n}", "text": text} for n, text in enumerate(texts))
    return write(path, "".join(json.dumps(row) + "\n" for row in rows)).uri


def column(out, name="id"):
    return pq.read_table(out)[name].to_pylist()


def test_defaults_filter_mask_and_deduplicate_and_spare_other_languages(tmp_path):
    personal = prose(1) + " Write to jo@example.org today."
    texts = [prose(0), "Too short.", personal, GERMAN, CHINESE, prose(0), prose(0) + " So it goes."]
    facts = lexmill.curate_corpus(jsonl(tmp_path / "a.jsonl", texts), tmp_path / "out")
    assert column(tmp_path / "out") == ["a0", "a2", "a3", "a4"]
    assert column(tmp_path / "out", "language") == ["en", "en", "de", "zh"]
    assert column(tmp_path / "out", "text")[1].endswith("Write to [EMAIL] today.")
    assert (facts["rejected"]["exact duplicate"], facts["rejected"]["near duplicate"]) == (1, 1)
    assert facts["rows_read"] == 7
    assert "Too short." in (tmp_path / "out/_report.html").read_text()
    assert not (tmp_path / "out/_steps").exists()
    again = lexmill.curate_corpus(tmp_path / "out", tmp_path / "again", {"languages": "deu"})
    assert again["rejected"] == {"language: en": 2, "language: zh": 1}


@pytest.mark.ray
def test_the_first_of_each_kind_survives_with_or_without_ray(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(duplicates, "BUCKET_KEYS", 2000)
    inputs = [
        jsonl(tmp_path / "b.jsonl", [prose(n) for n in range(150)]),
        jsonl(tmp_path / "a.jsonl", [prose(n).upper() + " End" * (n % 2) for n in range(100, 200)]),
        jsonl(tmp_path / "c.jsonl", [prose(n) for n in range(140, 160)]),
    ]
    for use in ("never", "always"):
        facts = lexmill.curate_corpus(
            inputs, tmp_path / use, ONLY | {"dedup": "minhash", "ray": use}
        )
        assert column(tmp_path / use) == [f"b{n}" for n in range(150)] + [
            f"a{n}" for n in range(50, 100)
        ]
        assert facts["rejected"] == {"near duplicate": 60, "exact duplicate": 10}


@pytest.mark.parametrize("texts", [[], ["One thing.", "Another.", "!!!", "???"]])
def test_no_rows_and_no_duplicates_are_plain_results(tmp_path, texts):
    file = jsonl(tmp_path / "a.jsonl", texts)
    facts = lexmill.curate_corpus(file, tmp_path / "out", ONLY | {"dedup": "minhash"})
    assert (facts["rejected"], column(tmp_path / "out", "text")) == ({}, texts)


def test_signatures_estimate_jaccard_similarity():
    errors = []
    for seed in range(60):
        words = [f"w{seed}x{n}" for n in range(300)]
        pair = pa.array([" ".join(words[: 200 + seed]), " ".join(words[seed * 2 :])])
        first, second = hashing.signatures(pair)[0]
        errors.append((first == second).mean() - (196 - seed) / 296)
    assert abs(np.mean(errors)) < 0.015
    assert np.std(errors) < 0.06  # 112 hashes give 0.047 in theory


def test_words_ignore_case_accents_and_punctuation():
    texts = pa.array(
        ["skipped", "Don’t SERVE café, Größe!", "dont sệrve cafe große", "日本a語", ""]
    )
    hashes, starts = hashing.word_hashes(texts.slice(1))
    assert starts.tolist() == [0, 4, 8, 12, 12]
    assert hashes[:4].tolist() == hashes[4:8].tolist()


@given(st.lists(st.text(max_size=20), max_size=5))
def test_hashes_do_not_depend_on_the_batch(texts):
    together = hashing.word_hashes(pa.array(texts, pa.string()))[0].tolist()
    assert together == [
        h for text in texts for h in hashing.word_hashes(pa.array([text]))[0].tolist()
    ]


def test_test_set_overlap(tmp_path):
    long = max(sample_sentences(), key=len)
    items = ["Who goes there?", "nine words make up this one short test item", long]
    texts = [
        "who goes there",
        "Who goes there, asked the guard of the gate.",
        "Yes: NINE words make up this one short test item, too.",
        "Quoted: " + " ".join(long.split()[2:16]),
        "Barely quoted: " + " ".join(long.split()[2:12]),
    ]
    test_set = write(
        tmp_path / "test.csv", "Question;label\n" + "".join(f'"{i}";yes\n' for i in items)
    )
    changes = ONLY | {"test_sets": test_set.uri}
    lexmill.curate_corpus(jsonl(tmp_path / "a.jsonl", texts), tmp_path / "out", changes)
    assert column(tmp_path / "out") == ["a1", "a4"]


@needs_data
def test_tatoebas_test_pairs_leave_its_training_file(tmp_path):
    opus = DATA / "corpora/opus"
    sides = [opus / f"moses/Tatoeba.cmn-en.{side}.gz" for side in ("cmn", "en")]
    lexmill.ingest_corpus("opus", sides, tmp_path / "all")
    changes = {"test_sets": f"{opus}/tatoeba-retrieval/*cmn-eng*", "languages": "cmn,en"}
    facts = lexmill.curate_corpus(tmp_path / "all", tmp_path / "out", changes)
    tests = [
        (opus / f"tatoeba-retrieval/tatoeba.cmn-eng.{s}").read_text().splitlines()
        for s in ("cmn", "eng")
    ]
    pairs = {
        name: set(zip(column(tmp_path / name, "src"), column(tmp_path / name, "tgt"), strict=True))
        for name in ("all", "out")
    }
    leaked = {
        name: sum((a.strip(), b.strip()) in own for a, b in zip(*tests, strict=True))
        for name, own in pairs.items()
    }
    assert leaked == {"all": 816, "out": 0}
    assert facts["rows_kept"] > 0.94 * 47_371


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Mail josé.o'neil+x@mail.example.co.uk.", "Mail [EMAIL]."),
        ("请联系li@example.cn谢谢", "请联系[EMAIL]谢谢"),
        ("Call +44 20 7946 0958 or (415) 555-0132.", "Call [PHONE] or [PHONE]."),
        ("Tel. 030/1234567, 01 23 45 67 89, 1-800-555-0199", "Tel. [PHONE], [PHONE], [PHONE]"),
        ("From 203.0.113.7:80 and 2001:db8::8a2e:370.", "From [IP]:80 and [IP]."),
        (
            "IP:192.168.10.20, Tel.+49 30 12345678, Tel.030 12345678",
            "IP:[IP], Tel.[PHONE], Tel.[PHONE]",
        ),
        ("fax-212-555-1234/212-555-1235x12", "fax-[PHONE]/[PHONE]x12"),
        (
            "06.12.34.56.78; 07911123456; 020 7946 0958 020 7946 0959",
            "[PHONE]; [PHONE]; [PHONE] [PHONE]",
        ),
        (
            "+33\xa01\xa023\xa045\xa067\xa089, (212) 555–1234, bob@münchen.de",
            "[PHONE], [PHONE], [EMAIL]",
        ),
        ("+1 250 000 000 dollars, logo@2x.png, ISBN 0306406152, 0.0123456789", None),
        ("On 01.02.2024 10:15:30, 2019-03-04, 1999-2004: 1 234 567 890 and 3.14159265", None),
        ("ISBN 978-0-306-40615-7, version 10.0.19.2, §2.3.1.4, 300.1.2.3, a[1::2], @home.", None),
    ],
)
def test_masks(text, masked):
    assert masking.mask_table(pa.table({"text": [text]}), ALL)["text"].to_pylist() == [
        masked or text
    ]


@given(st.text("1 0.-@a:+(", min_size=1, max_size=5))
def test_masking_takes_linear_time(unit):
    started = time.process_time()
    masking.mask(unit * 10_000, ALL)
    assert time.process_time() - started < 2


def test_link_spans_and_other_fields_follow_the_masks():
    text = "Ask someone@example.org about Paris."
    links = [
        {"start": text.index(w), "end": text.index(w) + len(w), "target": w}
        for w in ("Ask", "example", "Paris")
    ]
    meta = json.dumps({"note": "From:\njo@example.org"})
    (row,) = masking.mask_table(
        pa.table({"text": [text], "links": [links], "meta": [meta]}), ALL
    ).to_pylist()
    assert [row["text"][link["start"] : link["end"]] for link in row["links"]] == ["Ask", "Paris"]
    assert json.loads(row["meta"]) == {"note": "From:\n[EMAIL]"}


def test_text_is_masked_at_any_depth_and_identifiers_are_not():
    def rows(address):
        nested = [[{"url": f"mailto:{address}", "n": 1}, None], None]
        return {"id": ["jo@a.org", "b"], "reply": [address, None], "outlinks": nested}

    assert masking.mask_table(pa.table(rows("jo@a.org")), ALL).to_pydict() == rows("[EMAIL]")


def test_a_rejected_sample_is_masked_too(tmp_path):
    lexmill.curate_corpus(
        jsonl(tmp_path / "a.jsonl", ["Mail the office at jo@example.org"]), tmp_path / "o"
    )
    assert not any(b"jo@" in path.read_bytes() for path in (tmp_path / "o").glob("*.*"))


def test_a_menu_does_not_decide_the_language():
    assert language.detect("Home About us Contact Sign in Terms of use " * 25 + GERMAN * 8) == "de"


def test_a_users_own_filter(tmp_path):
    file, out = jsonl(tmp_path / "a.jsonl", ["cats", "dogs", "spam"]), tmp_path / "out"
    source = "def keep(row):\n    return 'spam' if row['text'] == 'spam' else row['text'] == %r\n"
    changes = ONLY | {"filter": f"{tmp_path}/mine.py:keep", "overwrite": True}
    for animal in ("cats", "dogs"):
        write(tmp_path / "mine.py", source % animal)
        assert lexmill.curate_corpus(file, out, changes)["rejected"] == {"keep": 1, "keep: spam": 1}
        assert column(out, "text") == [animal]
    with pytest.raises(UserError, match="failed on a0: KeyError"):
        lexmill.curate_corpus(file, tmp_path / "bad", ONLY, keep=lambda row: row["nothing"])


def test_token_shards_hold_all_the_text_and_feed_the_trainer(tmp_path, gpt):
    texts, changes = [prose(0), prose(1), prose(0)], {"tokenizer": gpt, "sequence_length": 64}
    lexmill.curate_corpus(jsonl(tmp_path / "a.jsonl", texts), tmp_path / "out", changes)
    tokenizer, sequences = (
        transformers.AutoTokenizer.from_pretrained(gpt),
        column(tmp_path / "out/_tokens", "input_ids"),
    )
    assert max(map(len, sequences)) == 64
    assert "".join(map(tokenizer.decode, sequences)) == "".join(
        t + tokenizer.eos_token for t in texts[:2]
    )
    assert Batches(list(map(str, (tmp_path / "out/_tokens").iterdir())), 2, 0).rows == len(
        sequences
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"languages": "sw"}, "cannot be detected"),
        ({"rules": "gofer"}, "rules=gofer is not allowed"),
        ({"test_sets": "none.txt"}, "No file matches"),
        ({"filter": "mine"}, "FILE.py:FUNCTION"),
    ],
)
def test_mistakes(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        lexmill.curate_corpus(jsonl(tmp_path / "a.jsonl", ["a"]), tmp_path / "out", changes)


def test_no_column_of_any_input_is_lost(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    for name in ("first", "second"):
        rows = pa.table({"id": [name], "text": [prose(name)], name: [1]})
        pq.write_table(rows, tmp_path / f"in/{name}.parquet")
    lexmill.curate_corpus(tmp_path / "in", tmp_path / "out", ONLY)
    assert [column(tmp_path / "out", name) for name in ("first", "second")] == [
        [1, None],
        [None, 1],
    ]
    monkeypatch.setattr(documents, "INSPECTED_FILES", 1)
    with pytest.raises(UserError, match=r"second\.parquet has columns .*'second'"):
        lexmill.curate_corpus(tmp_path / "in", tmp_path / "other", ONLY)


def test_an_added_input_of_another_kind_gives_every_shard_its_columns(tmp_path):
    first = jsonl(tmp_path / "a.jsonl", ["One."])
    post = write(tmp_path / "RC", '{"body": "Two.", "subreddit": "s", "created_utc": 1}\n').uri
    for inputs in ([first], [first, post]):
        lexmill.curate_corpus(inputs, tmp_path / "out", ONLY | {"overwrite": True})
    assert column(tmp_path / "out", "subreddit") == [None, "s"]


def test_a_users_parquet_keeps_its_own_language_and_may_name_its_text(tmp_path):
    own = {"id": [None, "b"], "text": ["x", "y"], "language": ["c", "go"], "note": ["m", "n"]}
    pq.write_table(pa.table(own), file := tmp_path / "a.parquet")
    lexmill.curate_corpus(file, tmp_path / "out", ONLY)
    assert column(tmp_path / "out") == ["a.parquet:1", "b"]
    assert column(tmp_path / "out", "source_language") == ["c", "go"]
    lexmill.curate_corpus(file, tmp_path / "notes", ONLY | {"text_column": "Note"})
    assert column(tmp_path / "notes", "text") == ["m", "n"]
    with pytest.raises(UserError, match="no column named 'notte'"):
        lexmill.curate_corpus(file, tmp_path / "typo", ONLY | {"text_column": "notte"})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", "Hello world\tHallo Welt\n"),
        ("t.jsonl", '{"translation": {"en": "Hello world"}}\n'),
    ],
)
def test_short_sides_of_a_parallel_test_set_count(tmp_path, name, content):
    changes = ONLY | {"test_sets": write(tmp_path / name, content).uri}
    lexmill.curate_corpus(
        jsonl(tmp_path / "a.jsonl", ["Hello, world!", "Bye"]), tmp_path / "o", changes
    )
    assert column(tmp_path / "o") == ["a1"]
