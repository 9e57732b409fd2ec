import csv
import gzip
import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write

from lexmill.formats.records import read_records
from lexmill.runtime.errors import UserError

ROWS = [
    {"id": "007", "text": 'The café’s owner said: "no; never", twice.'},
    {"id": "8", "text": "NA"},
    {"id": "9", "text": "Two\nlines, and a señor."},
]


def delimited(rows=ROWS, separator=",", header=("id", "text")):
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows([header, *(row.values() for row in rows)])
    return stream.getvalue()


def parquet():
    stream = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(ROWS), stream)
    return stream.getvalue()


def zipped():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("in/a.csv", delimited())
        archive.writestr("__MACOSX/in/._a.csv", b"\0\5")
    return stream.getvalue()


def tarred():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:bz2") as archive:
        for number, row in enumerate(ROWS):
            entry = tarfile.TarInfo(f"./{number}.json")
            entry.size = len(content := json.dumps(row).encode())
            archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


SAVED = {
    "plain.csv": delimited(),
    "semicolons.csv": delimited(separator=";"),
    "tabs.csv": delimited(separator="\t"),
    "bars.txt": delimited(separator="|"),
    "bom.csv": delimited().encode("utf-8-sig"),
    "utf16.tsv": delimited(separator="\t").encode("utf-16"),
    "windows.csv": delimited().encode("cp1252"),
    "case.CSV": delimited(header=(" ID", "Text ")),
    "title.csv": "Export of 1 May,\n\n" + delimited(),
    "title-like-a-column.csv": "Text\n" + delimited(),
    "sep.csv": "sep=;\n" + delimited(separator=";"),
    "empty-rows.csv": delimited().replace("\r\n", "\r\n,\r\n\r\n"),
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "lines.jsonl": "\n\n".join(map(json.dumps, ROWS)),
    "array.json": json.dumps(ROWS, indent=1),
    "table.parquet": parquet(),
    "archive.zip": zipped(),
    "archive.tar.bz2": tarred(),
}


def read(file):
    return [{"id": r.get("id"), "text": r.get("text")} for r in read_records(file, ["text"])]


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    assert read(write(tmp_path / name, SAVED[name])) == ROWS


def test_tabs_with_quotes_as_plain_characters(tmp_path):
    file = write(tmp_path / "a.tsv", 'id\ttext\n1\t"An open quote\n2\t"Closed," he said.\n')
    assert [row["text"] for row in read(file)] == ['"An open quote', '"Closed," he said.']


def test_a_lone_column_keeps_its_commas(tmp_path):
    file = write(tmp_path / "a.csv", 'text\nOne, two\n"Three, four"\n')
    assert [row["text"] for row in read(file)] == ["One, two", "Three, four"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b\n1,2\n", "no header with a column named 'text'"),
        ("a.csv", "id,text\n1,fine\n2,one,more\n", "line 3: more cells"),
        ("a.csv", 'id,text\n1,"open\n2,next\n', "line 2: the quotes do not pair up"),
        ("a.jsonl", '{"text": "a"}\nnonsense\n', "line 2: not a JSON object"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "line 2: the file is cut short"),
        ("a.json", "[" * 100_000, "not a JSON object or a list"),
        ("a.csv", "id,text\n1,Это предложение написано по-русски.\n".encode("cp1251"), "as UTF-8"),
        ("a.xlsx", zipped(), "Save it as CSV"),
        ("a.parquet", parquet()[:-20], "cut short or corrupt"),
    ],
    ids=range(9),
)
def test_a_bad_file_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path / name, content))


@given(
    st.lists(st.text('ab ,;|\t\n"é', min_size=1).filter(str.strip), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
)
def test_what_a_csv_writer_writes_reads_back(tmp_path_factory, texts, separator):
    rows = [{"id": str(number), "text": text} for number, text in enumerate(texts)]
    file = write(tmp_path_factory.getbasetemp() / "any.csv", delimited(rows, separator))
    assert read(file) == rows
