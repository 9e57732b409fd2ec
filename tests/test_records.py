import csv
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write

from lexmill.formats import cells
from lexmill.formats.records import Numbers, read_records
from lexmill.formats.vectors import read_vectors
from lexmill.formats.writing import write_rows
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


def zipped(other="__MACOSX/in/._a.csv"):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("in/a.csv", delimited())
        archive.writestr(other, b"\0\5")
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
    "notes.csv": "Text:,Our survey\nDate:,May\n\n" + delimited(),
    "spaced.csv": delimited().replace("id,", "id, ").replace(',"', ', "'),
    "wrapped-name.csv": delimited(header=("id", "text", "price\n(EUR)")),
    "joined.csv": delimited(ROWS[:1]) + "\ufeff" + delimited(ROWS[1:], header=("ID", "Text")),
    "markdown.txt": f"```\n{delimited(separator='|')}```".replace("text\r", "text\n---|:---\r"),
    "joined.jsonl": "".join(f"\ufeff{json.dumps(row)}\n" for row in ROWS),
    "array.txt": json.dumps(ROWS),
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
    file = write(tmp_path / "a.csv", 'text\nOne, two\n"Three, four"\nText, too\n')
    assert [row["text"] for row in read(file)] == ["One, two", "Three, four", "Text, too"]


@pytest.mark.parametrize("shift", range(3))
def test_a_decompressor_may_pause_inside_a_character(tmp_path, shift):
    text = "x" * shift + "".join(
        random.Random(0).choices("日本語文章東西南北春夏秋冬山川", k=200_000)
    )
    file = write(tmp_path / "a.csv.xz", lzma.compress(f"text\n{text}".encode(), preset=0))
    assert read(file) == [{"id": None, "text": text}]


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
        ("a.csv", zipped("[Content_Types].xml"), "a.csv is a spreadsheet"),
        ("a.txt", r"{\rtf1 text", "formatted document"),
        ("a.parquet", parquet()[:-20], "cut short or corrupt"),
    ],
    ids=range(11),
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


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_no_written_cell_is_a_formula_and_ids_read_back(tmp_path, suffix):
    values = ["=1+1", "-x7", "@me", " +a", "007", "-1.5", "'tis"]
    rows = [{"id": value, "text": value, "=sum": None} for value in values]
    path = tmp_path / f"a.{suffix}"
    write_rows(str(path), pa.schema(dict.fromkeys(rows[0], pa.string())), rows)
    found = read(write(path, path.read_bytes()))
    assert [row["id"] for row in found] == values
    assert [row["text"] for row in found] == ["'=1+1", "'-x7", "'@me", "' +a", *values[4:]]
    assert "'=sum" in path.read_text()


@given(st.lists(st.text(" '\"\\,a\n")), st.sampled_from([", ", " ", "\n "]))
def test_a_list_reads_back_as_python_and_numpy_print_it(texts, gap):
    assert cells.as_list(f"[{gap.join(map(repr, texts))}]") == texts


@pytest.mark.parametrize(
    ("key", "values"),
    [("count", ["1.500"]), ("count", ["0,5", "1,500"]), ("prior", ["1.500", "0,5"])],
)
def test_a_number_that_may_have_a_separator_of_thousands_is_refused(tmp_path, key, values):
    file, numbers = write(tmp_path / "a.csv", "\nx;".join([f"id;{key}", *values])), Numbers()
    with pytest.raises(UserError, match=r"may mean 1\.5 or 1500"):
        [numbers.count(record, key) for record in read_records(file, ["id"])]


@pytest.mark.parametrize(("last", "names"), [("4,6", ["a", "b"]), ("4,7", ["a", "b", "Total"])])
def test_neither_a_row_of_totals_nor_an_index_is_part_of_the_vectors(tmp_path, last, names):
    file = write(tmp_path / "a.csv", f"Unnamed: 0,word,x,y\n0,a,1,2\n1,b,3,4\n2,Total,{last}\n")
    found = dict(read_vectors([file]))
    assert (list(found), found["b"].tolist()) == (names, [3, 4])
