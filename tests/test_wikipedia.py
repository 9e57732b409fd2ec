"""Wikipedia and Wikidata dumps, from bytes to rows."""

import bz2
import json
import pickle
import time
from collections import Counter
from xml.sax.saxutils import escape

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, needs_data, write

from lexmill.corpora import blocks, wikidata, wikipedia
from lexmill.corpora.wikitext import Wiki, clean
from lexmill.runtime import reading
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Aside, Rejected

WIKI = Wiki({"datei": 6, "kategorie": 14, "hilfe": 12})
HEAD = """<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/"><siteinfo>
<dbname>dewiki</dbname><base>https://de.wikipedia.org/wiki/Portal:A/B</base>
<case>first-letter</case><namespaces><namespace key="0"/><namespace key="12">Hilfe</namespace>
<namespace key="14">Kategorie</namespace></namespaces></siteinfo>"""


def read(reader, file):
    """Rows as they are stored, counts of rejections, and redirects."""
    cut = [pickle.loads(pickle.dumps(block)) for block in reader.cut((file,))]
    outputs = [output for block in cut for output in reader.parse(block)]
    rows = pa.Table.from_pylist([o for o in outputs if isinstance(o, dict)], reader.schema)
    rejected = Counter(o.reason for o in outputs if isinstance(o, Rejected))
    asides = [row for o in outputs if isinstance(o, Aside) for row in o.rows.to_pylist()]
    return rows.to_pylist(), rejected, asides


def page(number, title, *texts, extra="<ns>0</ns>"):
    revisions = "".join(f"<revision><id>9</id><text>{escape(t)}</text></revision>" for t in texts)
    return f"<page><title>{title}</title>{extra}<id>{number}</id>{revisions}</page>\n"


def dump(*pages):
    return HEAD + "".join(pages) + "</mediawiki>\n"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("'''A''' ''b''<ref name=x>{{cite|c}}</ref> d<ref name=x />.<!-- e -->", "A b d."),
        ("{{Infobox\n|a={{b|[[c]]}}\n|d={{{1}}}}}\nOne\nline.\n\nTwo.", "One line.\nTwo."),
        ("A\n{|\n|b\n{|\n|c\n|}\nd\n|}\nE", "A\nE"),
        ("A\n{| class=x\n|-\n! b\n| c\n\nD", "A\nD"),
        ("[[Datei:a|thumb|b [[c]] [http://d e]]]F [[Bild:g.JPG|h]]", "F"),
        ("==A==\n===B===\n* c\n#: d\n==E==\n{{reflist}}\n==F==\ng__NOTOC__", "A\nB\nc\nd\nF\ng"),
        ("[https://example.org A site] [https://example.org].", "A site."),
        ("a&nbsp;b &amp;lt; &#91;&#91;c]] x < y<br>z<sup>2</sup>", "a b &lt; [[c x < y z2"),
        ("<nowiki>[[a]] {{b}} ''c''</nowiki>", "[[a]] {{b}} ''c''"),
        ("So <math>x^{2}</math> is:\n:<math>y</math>", "So x^{2} is:"),
        ("A ({{audio|b}}; <ref>c</ref>) is f().", "A is f()."),
        ("A ({{audio|b}}; born 1900, {{cn}}), c {{cn}}.", "A (born 1900), c."),
        ("A <ref>b {{c [[d", "A b c d"),
        ("A <!-- b", "A"),
        ("{{convert|5|to|7|km2|sqmi}}, {{cvt|6|ft|2|in|m}}", "5 to 7 km², 6 ft 2 in"),
        ("{{lang|fr|''oui''}} {{lang-de|ja}} {{transl|ar|DIN|naam}}", "oui ja naam"),
        ("{{nowrap|{{math|1=a = b}}}}{{snd}}{{frac|1|1|2}}", "a = b – 1 1/2"),
        ("{{birth date|1879|03|04}}; {{as of|2020|5|lc=y}}", "4 March 1879; as of May 2020"),
        ("{{circa|1500}} {{val|6.2|e=18|u=m}} {{US$|5}}", "c. 1500 6.2×10^18 m US$5"),
        ("{{nihongo|Tokyo|東京|Tōkyō}} {{chem|H|2|O}}", "Tokyo (東京, Tōkyō) H2O"),
        ("{{IPAc-en|US|k|æ|t}} {{coord|1|2|N|3|4|E}}", "/kæt/ 1°2′N 3°4′E"),  # noqa: RUF001
        ("''A''{{'s}} {{ill|B|de|C}}、{{仮リンク|丁|en|D}}", "A's B、丁"),
        ("'''{{PAGENAME}}''' cost $5 (${{Inflation|US|5|1900}} today).", "Title cost $5."),
        ("A is [[St. B]]. [[Dr. C]] is {{age|1950|1|1}} years old. D.", "A is St. B. D."),
        ("It cost ${{inflation|US|1.5|1950}} in 2020.\n\nMore.", "More."),
        ("Le {{inconnu|en|mot juste}} est{{note locale|Roy|1990}} là.", "Le mot juste est là."),
        ("{{Voir aussi|Autre}}\nTexte.", "Texte."),
    ],
)
def test_markup_becomes_text(markup, text):
    assert clean(markup, WIKI, "Title").text == text


@pytest.mark.parametrize(
    ("markup", "text", "links"),
    [
        ("😀 [[cat]]s.", "😀 cats.", [(2, 6, "Cat")]),
        ("[[a_b#c|''d'' e]] [[#f|g]]", "d e g", [(0, 3, "A b")]),
        ("[[猫]]は[[ß]]", "猫はß", [(0, 1, "猫"), (2, 3, "ß")]),
        ("[[a]]<nowiki/>b", "ab", [(0, 1, "A")]),
        ("a [[ b ]] c[[d| e]]", "a b c e", [(2, 3, "B"), (6, 7, "D")]),
        ("[[:a]] [[CSI: NY]]", "a CSI: NY", [(0, 1, "A"), (2, 9, "CSI: NY")]),
        ("[[AT&amp;T]] {{lang|fr|[[é|e]]}}", "AT&T e", [(0, 4, "AT&T"), (5, 6, "É")]),
        ("[[wikt:a|b]] [[:en:C|d]] [[Hilfe:E|f]] [[:Kategorie:G|h]][[fr:I]]", "b d f h", []),
    ],
)
def test_links(markup, text, links):
    assert clean(markup, WIKI) == (text, links, [])


def test_a_case_sensitive_wiki_keeps_first_letters():
    assert clean("[[cat]]", Wiki({}, capitalises=False)).links == [(0, 3, "cat")]


MARKS = "{{ }} { } [[ ]] [ ] {| |} | = == '' ''' <ref> </ref> <ref <!-- --> <nowiki> </nowiki> ( )"
MARKS += " <nowiki/> <math> </math> <br> &amp; &#10; & # * : ; , . _ a É 😀 1 [//a [[a| [[a]] {{a}}"
MARKS += " [[Datei: [[Kategorie: [[en: {{nowrap| {{convert| {{coord| {{age}} {{x| {{quote| {{val|"
PIECES = [*MARKS.split(), " ", "\n", "\n{|", "\n|}"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_markup_gives_spans_inside_the_text(markup):
    text, links, categories = clean(markup, WIKI)
    at = 0
    for start, end, target in links:
        assert at <= start < end <= len(text)
        assert target
        at = end
    words = text.replace("\n", "") + "".join(categories) + "".join(link[2] for link in links)
    assert words.isprintable()


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        *((piece, "") for piece in ("{{a|", "[[a:", "\n{|", "<ref>", "<ref ", "<!--", "'", "[//a")),
        *[("{{nowrap|", "}}"), ("[[a:b|", "]]"), ("\n{|", "\n|}"), ("({{a}}", "{{a}})")],
    ],
)
def test_hostile_markup_takes_no_time(opening, closing):
    start = time.process_time()
    clean(opening * 30_000 + closing * 30_000, WIKI)
    assert time.process_time() - start < 3  # a quadratic pass would take minutes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
def test_every_page_is_kept_or_counted(tmp_path, monkeypatch, encoding, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    xml = dump(
        page(1, "Ö &amp; A?", "old", "A [[b]].[[Kategorie:c_d|e]][[Category:C d]]"),
        page(2, "R", "#WEITERLEITUNG [[B]]", extra='<ns>0</ns><redirect title="B"/>'),
        page(3, "Hilfe:H", "Help", extra="<ns>12</ns>"),
        page(4, "Empty", "{{stub}}"),
        page(5, "Bad &entity;", "x"),
        page(6, "Open", "x").replace("</page>", ""),
        page(7, "Last", "Z"),
    ).encode(encoding)
    file = write(tmp_path / "a.bz2", bz2.compress(xml[:500]) + bz2.compress(xml[500:]))
    rows, rejected, redirects = read(wikipedia.READER, file)
    assert rows[0] == {
        "id": "dewiki:1",
        "title": "Ö & A?",
        "url": "https://de.wikipedia.org/wiki/%C3%96_%26_A%3F",
        "text": "A b.",
        "links": [{"start": 2, "end": 3, "target": "B"}],
        "categories": ["C d"],
    }
    assert [row["id"] for row in rows] == ["dewiki:1", "dewiki:7"]
    assert rejected == {"redirect": 1, "not an article": 1, "no text": 1, "malformed page": 2}
    assert redirects == [{"title": "R", "target": "B"}]


def test_an_early_schema(tmp_path):
    pages = [("Hilfe:A", "a"), ("B", "#redirect [[c_d#e]]"), ("Hilfe", "f")]
    xml = dump(*(page(1, *fields, extra="") for fields in pages))
    file = write(tmp_path / "a.xml", xml.replace("<dbname>dewiki</dbname>", ""))
    rows, rejected, redirects = read(wikipedia.READER, file)
    assert [(row["id"], row["text"]) for row in rows] == [("dewiki:1", "f")]
    assert rejected == {"not an article": 1, "redirect": 1}
    assert redirects == [{"title": "B", "target": "C d"}]


def test_entities_are_never_expanded(tmp_path):
    secret = write(tmp_path / "secret", "secret")
    doctype = f'<!DOCTYPE mediawiki [<!ENTITY a "b"><!ENTITY c SYSTEM "file://{secret.uri}">]>'
    file = write(tmp_path / "a.xml", doctype + dump(page(1, "&a;", "x"), page(2, "&c;", "x")))
    assert read(wikipedia.READER, file) == ([], {"malformed page": 2}, [])


@pytest.mark.parametrize(
    ("reader", "content", "problem"),
    [
        (wikipedia.READER, "<html><page></page></html>", "is not a MediaWiki"),
        (wikipedia.READER, dump().replace("</base>", ""), "has a damaged"),
        (wikipedia.READER, HEAD + page(1, "A", "b"), "is cut short"),
        (wikipedia.READER, HEAD + page(1, "A", "b")[:-20], "is cut short"),
        (wikidata.reader("en"), HEAD, "is not a Wikidata"),
        (wikidata.reader("en"), '[\n{"id":"Q1","type":"item"},\n', "is cut short"),
        (wikidata.reader("en"), '{"id":"Q1","type":"item"}\n{"id":', "is cut short"),
    ],
)
def test_a_bad_file_is_named(tmp_path, reader, content, problem):
    with pytest.raises(UserError, match=f"bad {problem}"):
        read(reader, write(tmp_path / "bad", content))


def claim(kind, value, rank="normal"):
    return {"mainsnak": {"datavalue": {"type": kind, "value": value}}, "rank": rank}


@pytest.mark.parametrize("block_bytes", [16, 1 << 20])
def test_wikidata_entities(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    statements = [
        claim("wikibase-entityid", {"entity-type": "item", "numeric-id": 5}),
        claim("wikibase-entityid", {"id": "L1-S2"}),
        claim("time", {"time": "-0044-03-00T00:00:00Z", "precision": 10}),
        claim("quantity", {"amount": "+1.5", "unit": "http://www.wikidata.org/entity/Q11573"}),
        claim("globecoordinate", {"latitude": 1.5, "longitude": -2}),
        claim("monolingualtext", {"text": "a", "language": "en"}),
        claim("string", "old", "deprecated"),
        {"mainsnak": {"snaktype": "novalue"}},
    ]
    mul = {"id": "Q2", "type": "item", "labels": {"mul": {"value": "M"}}, "claims": []}
    full = mul | {
        "id": "Q1",
        "labels": {"mul": {"value": "M"}, "de": {"value": "D"}},
        "descriptions": {"de": {"value": "ein Ding"}},
        "aliases": {"de": [{"value": "E"}], "en": [{"value": "F"}]},
        "sitelinks": {"dewiki": {"title": "D (Ding)"}},
        "claims": {"P1": statements},
    }
    bad = [mul | {"labels": []}, mul | {"claims": {"P1": [claim("time", 1)]}}, {"id": 1}]
    lines = [*map(json.dumps, [full, mul, *bad]), "{oops"]
    file = write(tmp_path / "a.json", "[\n" + ",\n".join(lines) + "\n]\n")
    rows, rejected, _ = read(wikidata.reader("de"), file)
    values = ["Q5", "L1-S2", "-0044-03", "1.5 Q11573", "1.5,-2", "a"]
    claims = [{"property": "P1", "value": value} for value in values]
    assert [list(row.values()) for row in rows] == [
        ["Q1", "item", "D", "ein Ding", ["E"], "D: ein Ding", "D (Ding)", claims],
        ["Q2", "item", "M", None, [], "M", None, []],
    ]
    reasons = ["no label in the language", "malformed claim", "not an entity", "invalid JSON"]
    assert rejected == Counter(reasons)


@needs_data
@pytest.mark.parametrize(
    ("name", "pages", "redirects", "articles", "without_text"),
    [
        ("enwiki-2022-head-multistream", 251, 112, 139, 0),
        ("tnwiki-20190720-pages-articles-multistream", 1574, 87, 776, 8),
        ("jawiki-2022-head", 262, 31, 204, 0),
        ("enwiki-tiny", 3, 1, 2, 0),
        ("bgwiki-utf16", 3, 0, 1, 0),
    ],
)
def test_real_wikipedia_dumps(name, pages, redirects, articles, without_text):
    file = reading.one_file(f"{DATA}/corpora/wikipedia/{name}.xml.bz2")
    rows, rejected, targets = read(wikipedia.READER, file)
    assert len(rows) + rejected.total() == pages
    assert rejected["redirect"] == len(targets) == redirects
    assert (len(rows), rejected["no text"]) == (articles - without_text, without_text)
    assert all(row["id"].startswith(name[:6] + ":") for row in rows)
    for row in rows:
        assert not any(mark in row["text"] for mark in ("[[", "<ref", "{{cite", "( ;", "&nbsp;"))
        assert all(0 <= link["start"] < link["end"] <= len(row["text"]) for link in row["links"])


@needs_data
def test_real_wikidata_dump():
    file = reading.one_file(f"{DATA}/corpora/wikidata/wikidata-20151109-head.json.bz2")
    rows, rejected, _ = read(wikidata.reader("en"), file)
    assert not rejected
    assert Counter(row["type"] for row in rows) == {"item": 542, "property": 458}
    assert sum(row["wikipedia"] is not None for row in rows) == 527
