import codecs
import gzip
import io
import pickle
import re
import zipfile
from collections import Counter
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data, write

from lexmill.corpora import blocks, opus
from lexmill.runtime import reading
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Rejected


def read(*files, languages=(), block_bytes=blocks.BLOCK_BYTES):
    reader = opus.reader(languages)
    rows, rejected = [], Counter()
    with mock.patch.object(blocks, "BLOCK_BYTES", block_bytes):
        cut = [block for source in opus.sources(files) for block in reader.cut(source)]
    for block in pickle.loads(pickle.dumps(cut)):
        for output in reader.parse(block):
            if isinstance(output, Rejected):
                rejected[output.reason] += output.count
            elif isinstance(output, pa.Table):
                assert output.schema == reader.schema
                rows += output.to_pylist()
            else:
                rows.append(output)
    assert len({row["id"] for row in rows}) == len(rows)
    return [tuple(row[name] for name in reader.schema.names) for row in rows], rejected


def texts(rows):
    return [row[1:3] for row in rows]


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("opus")


def test_moses_lines_end_only_at_line_feeds(tmp_path):
    src = write(tmp_path / "a.DE", "\ufeff a\rb \r\nc\u2028d\x0ce\tf\r\n\r\nü".encode() + b"\nlast")
    tgt = write(tmp_path / "a.en.gz", gzip.compress(b"one\ntwo\nthree\n\xfc\nfive\n"))
    assert read(src, tgt) == (
        [
            ("a.DE+a.en.gz:1", "a\rb", "one", "de", "en"),
            ("a.DE+a.en.gz:2", "c\u2028d\x0ce\tf", "two", "de", "en"),
            ("a.DE+a.en.gz:5", "last", "five", "de", "en"),
        ],
        {"empty side": 1, "invalid bytes": 1},
    )


# U+010A and U+0A05 hold a line feed's byte in UTF-16; a lone surrogate is invalid in any encoding.
LINE = st.text(st.sampled_from("ab \t\r\x0c\x85\u2028\u010a\u0a05字😀\ud800"), max_size=6)
ENCODING = st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"])


@given(
    st.lists(st.tuples(LINE, LINE), max_size=12),
    st.tuples(ENCODING, ENCODING),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 120),
)
def test_a_pair_never_shifts(folder, pairs, encodings, end, block_bytes):
    files = []
    for side, encoding in enumerate(encodings):
        text = "\ufeff" + "".join(pair[side] + end for pair in pairs)
        files.append(write(folder / str(side), text.encode(encoding, "surrogatepass")))
    rows, rejected = read(*files, block_bytes=block_bytes)
    assert rows == [
        (f"0+1:{number}", src.strip(), tgt.strip(), None, None)
        for number, (src, tgt) in enumerate(pairs, 1)
        if src.strip() and tgt.strip() and "\ud800" not in src + tgt
    ]
    assert len(rows) + rejected.total() == len(pairs)


def test_unequal_files_fail_before_the_first_block(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4)
    source = write(tmp_path / "a.de", "x\n" * 30), write(tmp_path / "a.en", "y\n" * 29)
    with pytest.raises(UserError, match=r"a\.de has 30 lines, but .*a\.en has 29"):
        next(opus.reader(()).cut(source))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "content", [gzip.compress(b"line\n" * 99)[:-9], "line\n".encode("utf-16")[:-1]]
)
def test_the_damaged_side_is_named(tmp_path, content, order):
    source = write(tmp_path / "bad", content), write(tmp_path / "good", "line\n")
    with pytest.raises(UserError, match="bad is cut short"):
        list(opus.reader(()).cut(source[::order]))


def test_languages_label_loose_files_but_never_turn_them(tmp_path):
    src, tgt, de, en = (write(tmp_path / f"a.{x}", x) for x in ("src", "tgt", "de", "en"))
    assert read(src, tgt)[0][0][3:] == (None, None)
    assert read(src, tgt, languages=("FI", "sv"))[0][0][3:] == ("fi", "sv")
    with pytest.raises(UserError, match=r"give .*a\.en before .*a\.de"):
        read(de, en, languages=("en", "de"))
    with pytest.raises(UserError, match="two different languages"):
        opus.reader(("en",))


def test_ids_differ_across_targets_and_folders(tmp_path):
    en, de, fr, other_en, other_de = (
        write(tmp_path / name, "x") for name in ("a/t.en", "a/t.de", "a/t.fr", "b/t.en", "b/t.de")
    )
    given = [file.uri for file in (en, de, en, fr, other_en, other_de)]
    rows, _ = read(*reading.find_files(given, repeats=True))
    assert [row[0] for row in rows] == ["a/t.en+a/t.de:1", "a/t.en+a/t.fr:1", "b/t.en+b/t.de:1"]


MOSES_ZIP = zipped(
    {
        "README": "About",
        "C.de-en.en": "one\ntwo\n",
        "C.de-en.de": "eins\n\n",
        "C.de-en.ids": "1\n2\n",
        "C.de-en.xml": "<cesAlign/>",
    }
)


def test_moses_zip(tmp_path):
    file = write(tmp_path / "de-en.txt.zip", MOSES_ZIP)
    assert read(file) == ([("de-en.txt.zip:1", "eins", "one", "de", "en")], {"empty side": 1})
    assert read(file, languages=("en", "de"))[0] == [("de-en.txt.zip:1", "one", "eins", "en", "de")]
    with pytest.raises(UserError, match="has the languages de, en, not en and fr"):
        read(file, languages=("en", "fr"))
    with pytest.raises(UserError, match=r"cut\.zip is cut short"):
        read(write(tmp_path / "cut.zip", MOSES_ZIP[:-30]))


def unit(**segments):
    variants = (f'<tuv xml:lang="{k}"><seg>{v}</seg></tuv>' for k, v in segments.items())
    return f"<tu>{''.join(variants)}</tu>\n"


def memory(*units, prolog=""):
    return f'{prolog}<tmx><header srclang="EN-US"/><body>\n{"".join(units)}</body></tmx>\n'


UNITS = (
    '<tu tuid="1"><tuv lang="de"><seg> schön </seg></tuv>'
    '<tuv lang="EN-US"><seg><bpt>&lt;b></bpt>very<ept/> <hi>nice</hi><!-- x --></seg></tuv></tu>',
    f"<!-- {unit(en='not', de='nicht')} -->",
    unit(**{"en-us": "alone"}),
    "<tu/>",
    unit(**{"en-us": " ", "de": "leer"}),
    unit(**{"en-us": "<![CDATA[<tu> </tu>]]>", "de": "a &amp; b"}),
)


@given(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "iso-8859-1"]), st.integers(1, 700))
def test_tmx_reads_alike_for_any_encoding_and_block_size(folder, encoding, block_bytes):
    prolog = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>'
    file = write(folder / "m", memory(*UNITS, prolog=prolog).encode(encoding))
    assert read(file, block_bytes=block_bytes) == (
        [
            ("m:1", "very nice", "schön", "en-us", "de"),
            ("m:5", "<tu> </tu>", "a & b", "en-us", "de"),
        ],
        {"missing language": 2, "empty side": 1},
    )


def test_tmx_with_many_languages_needs_a_choice(tmp_path):
    file = write(tmp_path / "m.tmx", memory(unit(en="a", de="b", fr="c"), unit(fi="d", en_GB="e")))
    assert read(file, languages=("fr", "de"))[0] == [("m.tmx:1", "c", "b", "fr", "de")]
    assert read(file, languages=("en", "fi"))[0] == [("m.tmx:2", "e", "d", "en_gb", "fi")]
    with pytest.raises(UserError, match=r"has the languages en, de, fr\. Name two"):
        read(file)
    with pytest.raises(UserError, match="not en and sv"):
        read(file, languages=("en", "sv"))


@pytest.mark.parametrize("block_bytes", [500, 1 << 20])
def test_damaged_tmx_is_named_with_its_line(tmp_path, block_bytes):
    good = [unit(en="a", de="b")] * 999
    whole = memory(*good)
    for content, message in [
        (whole.removesuffix("</body></tmx>\n"), "at line 1001"),
        (whole[:-40], "at line 1000"),
        (memory(*good, unit(en="a & b", de="c"), *good), "at line 1001"),
        (gzip.compress(whole.encode())[:-9], "or corrupt"),
    ]:
        with pytest.raises(UserError, match=rf"m\.tmx is cut short.*{message}"):
            read(write(tmp_path / "m.tmx", content), block_bytes=block_bytes)


def test_entities_are_not_expanded(tmp_path):
    outside = write(tmp_path / "outside.txt", "from another file")
    prolog = f'<!DOCTYPE tmx [<!ENTITY a "inner"><!ENTITY b SYSTEM "file://{outside.uri}">]>'
    file = write(tmp_path / "m", memory(unit(en="x &a;", de="y &b;"), prolog=prolog))
    assert texts(read(file)[0]) == [("x &a;", "y &b;")]


ALIGNMENT = """<?xml version="1.0"?><!DOCTYPE cesAlign PUBLIC "-//CES//DTD XML cesAlign//EN" "">
<cesAlign><linkGrp toDoc="en/a.xml.gz" fromDoc="de/a.xml.gz">
<link xtargets="1 2;1"/><link xtargets="2;"/><link xtargets="9;1"/></linkGrp>
<linkGrp fromDoc="de/gone.xml.gz" toDoc="en/a.xml.gz"><link xtargets="1;1"/></linkGrp>
<linkGrp fromDoc="de/a.xml.gz" toDoc="en/a.xml.gz"><link xtargets="2;2"/></linkGrp></cesAlign>"""
RAW_DE = '<text><p><s id="1">\n <time/>\n Ja,\n gut.</s></p><s id="2">Nein.</s></text>'
TOKENS_EN = '<text><s id="1"><chunk><w>Yes</w></chunk><w>!</w></s><s id="2"><w>No</w></s></text>'


@pytest.fixture
def xces(tmp_path):
    return (
        write(tmp_path / "de-en.xml", ALIGNMENT),
        write(tmp_path / "de.zip", zipped({"README": "", "C/raw/de/a.xml": RAW_DE})),
        write(tmp_path / "en.zip", zipped({"C/xml/en/a.xml": TOKENS_EN})),
    )


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
def test_xces(xces, block_bytes):
    links, de, en = xces
    assert read(en, links, de, block_bytes=block_bytes) == (
        [
            ("de-en.xml:1", "Ja, gut. Nein.", "Yes !", "de", "en"),
            ("de-en.xml:5", "Nein.", "No", "de", "en"),
        ],
        {"empty side": 1, "missing sentence": 1, "missing document": 1},
    )
    turned, _ = read(*xces, languages=("en", "de"))
    assert turned[0] == ("de-en.xml:1", "Yes !", "Ja, gut. Nein.", "en", "de")


def test_xces_prefers_raw_text_to_tokens(xces, tmp_path):
    raw = zipped({"C/raw/en/a.xml": '<text><s id="1">Yes!</s></text>'})
    assert read(*xces, write(tmp_path / "raw.zip", raw))[0][0][2] == "Yes!"


def test_xces_mistakes(xces, tmp_path):
    links, de, en = xces
    broken = write(tmp_path / "broken.zip", zipped({"C/xml/en/a.xml": TOKENS_EN[:-9]}))
    for files, message in [
        ((links, de), r"links to en/a\.xml\.gz"),
        ((links,), "holds only links"),
        ((de, en), "Give their alignment"),
        ((links, de, broken), r"broken\.zip/C/xml/en/a\.xml is cut short"),
        ((links, de, en, broken), "Give only one"),
        ((write(tmp_path / "cut.xml", ALIGNMENT[:-9]), de, en), r"cut\.xml is cut short"),
    ]:
        with pytest.raises(UserError, match=message):
            read(*files)


def test_sources_follow_the_order_given(xces, tmp_path):
    links, de, en = xces
    a, b, c = (write(tmp_path / name, codecs.BOM_UTF8 + b"<b>text") for name in "abc")
    tmx, archive = write(tmp_path / "m", memory()), write(tmp_path / "z", MOSES_ZIP)
    found = opus.sources([b, a, en, tmx, links, archive, a, c, de])
    assert found == [(b, a), (tmx,), (links, de, en), (archive,), (a, c)]
    for files in ([a, b, c], [c, tmx, a]):
        with pytest.raises(UserError, match="/c has no partner"):
            opus.sources(files)
    for files in ([a, a], [tmx, tmx]):
        with pytest.raises(UserError, match="given twice"):
            opus.sources(files)


REAL = [
    ("moses/Tatoeba.cmn-en.{}.gz", "cmn en", 47371, 7),
    *(("moses/multi30k-train.{}.gz", f"en {x}", 29000, 0) for x in ("de", "fr")),
    *(("moses/multi30k-val.{}.gz", f"en {x}", 1014, 0) for x in ("de", "fr")),
    *(
        (f"tatoeba-retrieval/tatoeba.{x}-eng.{{}}", f"{x} eng", 1000, 0)
        for x in ("deu", "fra", "cmn", "spa")
    ),
    ("tmx/en-es.tmx.gz", "en es", 6689, 1),
    *((f"xces/RF_de-en.xml.gz xces/RF_{x}_{{}}.zip", "de en", 290, 3) for x in ("raw", "xml")),
    *((f"xces/RF_en-fr.xml.gz xces/RF_{x}_{{}}.zip", "en fr", 289, 1) for x in ("raw", "xml")),
]


@needs_data
@pytest.mark.parametrize(("patterns", "codes", "kept", "empty"), REAL)
def test_real_files(patterns, codes, kept, empty):
    names = dict.fromkeys(p.format(code) for p in patterns.split() for code in codes.split())
    files = [reading.one_file(f"{DATA}/corpora/opus/{name}") for name in names]
    rows, rejected = read(*files, block_bytes=1 << 19)
    assert (len(rows), rejected) == (kept, Counter({"empty side": empty}))
    assert {row[3:] for row in rows} == {tuple(codes.split())}


@needs_data
def test_every_sentence_of_an_untouched_opus_zip(tmp_path):
    file = reading.one_file(f"{DATA}/corpora/opus/xces/Books_v1_xml_fi.zip")
    name = "fi/Doyle_Arthur_Conan-Hound_of_the_Baskervilles.xml"
    with zipfile.ZipFile(file.uri) as archive:
        ids = re.findall(r'<s [^>]*?id="(.*?)"', archive.read(f"Books/xml/{name}").decode())
    links = "".join(f'<link xtargets="{key};{key}"/>' for key in ids)
    group = f'<cesAlign><linkGrp fromDoc="{name}.gz" toDoc="{name}.gz">{links}</linkGrp></cesAlign>'
    rows, rejected = read(write(tmp_path / "fi-fi.xml", group), file)
    assert (len(rows), rejected) == (3757, {})
