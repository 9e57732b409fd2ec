"""The readers of knowledge bases and of documents with mentions."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import DATA, needs_data, write

from lexmill import UserError
from lexmill.formats.entities import Columns
from lexmill.formats.linked import surface
from lexmill.formats.mentions import read_documents
from lexmill.retrieval import kb, names
from lexmill.runtime import reading, tables
from lexmill.runtime.steps import Plan


def entities(tmp_path, *files, pageless=False, **columns):
    plan = Plan(str(tmp_path / "out"))
    sources = kb.plan_sources(plan, "kb", files, Columns(**columns))
    table = plan.add("kb", kb.join_entities, sources, pageless)
    plan.run()
    return {row["id"]: row for row in tables.read_rows(table)}


def documents(tmp_path, *files, labelled=True):
    plan = Plan(str(tmp_path / "out"))
    table = plan.add("read", read_documents, files, labelled)
    plan.run()
    return list(tables.read_rows(table))


def pairs(entity):
    return [tuple(attribute.values()) for attribute in entity["attributes"]]


def aliases(entity):
    return {alias["text"]: alias["count"] for alias in entity["aliases"]}


def labels(found):
    return [(surface(d, m), m["gold"]) for d in found for m in d["mentions"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,town,name,synonyms,created_by\n7,Köln,Dom,Kölner Dom|Cathedral,me\n"),
        (
            "a.csv",
            "KB\n\nID;Town;Name;Synonyms\n7;Köln;Dom;Kölner Dom | Cathedral\n;;;\r\n".encode(
                "cp1252"
            ),
        ),
        (
            "a.txt",
            "id\ttown\tname\tsynonyms\n7\tKöln\tDom\tKölner Dom|Cathedral\n".encode("utf-16"),
        ),
        (
            "a.jsonl",
            '{"id": 7.0, "at": {"town": "Köln"}, "name": "Dom", '
            '"synonyms": ["Kölner Dom", "Cathedral"], "x": null}\n',
        ),
        ("a.csv", "id,town,name,synonyms\n7,Köln,Dom,Kölner Dom\n7,,,Cathedral\n"),
    ],
)
def test_a_table_of_entities_as_people_save_it(tmp_path, name, content):
    (entity,) = entities(tmp_path, write(tmp_path / name, content)).values()
    assert entity["id"] == "7"
    assert pairs(entity) == [
        ("name", "Dom"),
        ("town", "Köln"),
        ("synonyms", "Kölner Dom"),
        ("synonyms", "Cathedral"),
    ]
    assert aliases(entity) == {"Dom": 1, "Kölner Dom": 1, "Cathedral": 1}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,product_name,synonyms\n1,Saw,blade; cutter\n", ["Saw", "blade", "cutter"]),
        ("id,product,aliases\n1,Saw,\"['blade', 'cutter']\"\n", ["Saw", "blade", "cutter"]),
        ("id,title,last_name,first_name\n1,Dr,King,Ada\n", ["Ada King"]),
        ("ID,Brand Name,Product Name\n1,Acme,Saw\n", ["Acme Saw"]),
        ("id,name,title,alias\n1,Ada,CEO,NULL\n", ["Ada"]),
        ('{"id": 1, "name": "Ada", "employer": {"id": 5, "name": "Acme"}}\n', ["Ada"]),
        (
            '{"id": 1, "labels": {"en": "Rome", "it": "Roma"}, "aliases": {"la": ["Urbs"]}}\n',
            ["Rome", "Roma", "Urbs"],
        ),
        ('{"id": 1, "attributes": {"size": 2, "name": "Saw"}}\n', ["Saw"]),
    ],
)
def test_which_values_are_an_entitys_names(tmp_path, content, expected):
    (entity,) = entities(tmp_path, write(tmp_path / "kb", content)).values()
    assert list(aliases(entity)) == expected
    assert pairs(entity)[0][1] == expected[0]


def test_a_row_of_totals_is_no_entity_and_a_company_of_that_name_is(tmp_path):
    table = "id,name,price\nTOTAL,Total SE,3\n007,NA,4\nTotal,,7\n"
    assert set(entities(tmp_path, write(tmp_path / "a.csv", table))) == {"TOTAL", "007"}


def test_a_second_file_adds_attributes_and_no_names(tmp_path):
    colours = write(tmp_path / "a.csv", "id,colour\n1,red\n")
    products = write(tmp_path / "b.csv", "id,maker,model\n1,Acme,X1\n")
    (entity,) = entities(tmp_path, colours, products, name_column=("Model",)).values()
    assert pairs(entity) == [("model", "X1"), ("maker", "Acme"), ("colour", "red")]
    assert aliases(entity) == {"X1": 1}


def test_documents_keep_their_ids_and_a_text_file_its_line_ends(tmp_path):
    table = write(tmp_path / "a.csv", "id,text,start,end\nA,saw,0,3\nB,saw,0,3\n")
    found = documents(tmp_path, table, write(tmp_path / "b.txt", "a\r\nb"), labelled=False)
    assert [(d["id"], d["text"]) for d in found] == [
        ("A", "saw"),
        ("B", "saw"),
        ("b.txt", "a\r\nb"),
    ]


def test_counts_of_aliases_come_from_a_second_table(tmp_path):
    pq.write_table(pa.table({"id": ["a", "b"], "maker": ["Acme", None]}), tmp_path / "a.parquet")
    priors = write(tmp_path / "b.csv", "alias,id,count\nAC,a,30\nAcme,a,2\n")
    found = entities(tmp_path, reading.one_file(str(tmp_path / "a.parquet")), priors)
    assert aliases(found["a"]) == {"Acme": 3, "AC": 30}
    assert pairs(found["b"]) == [("name", "b")]


def test_an_ontology_keeps_its_meaning_and_drops_its_bookkeeping(tmp_path):
    obo = """format-version: 1.2
[Term]
id: X:1
name: Short stature {source="me"}
alt_id: X:9
def: "Being \\"short\\"." [X:me]
synonym: "Small" EXACT []
is_a: X:0 ! Growth
xref: UMLS:1
created_by: me

[Term]
id: X:2
is_obsolete: true
replaced_by: X:1
[Term]
id: X:3
is_obsolete: true
[Term]
id: X:4
is_obsolete: true
replaced_by: X:2
[Typedef]
id: part_of
"""
    (entity,) = entities(tmp_path, write(tmp_path / "x.obo", obo)).values()
    assert pairs(entity) == [
        ("name", "Short stature"),
        ("def", 'Being "short".'),
        ("synonym", "Small"),
        ("is_a", "Growth"),
    ]
    assert entity["also"] == ["X:2", "X:4", "X:9"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "sku,name\n1,x\n", "id_column"),
        ("a.csv", "id,name\n1,x\n,y\n", "line 3"),
        ("a.csv", "id,name,count\n1,x,many\n", "line 2"),
        ("a.jsonl", json.dumps({"id": 1, "a": [[[[[[[[[["deep"]]]]]]]]]]}), "nested"),
        ("a.txt", "D1||One\nD2\n", "line 2"),
        ("a.txt", "COL a VAL b\tCOL a VAL c\tmaybe\n", "line 1"),
        ("a.csv", "id,name\n", "no rows"),
        ("a.csv", "id,name\n1.23457E+12,Saw\n", "rounded"),
        ("a.json", '{"id": {"0": 5, "1": 9}, "name": {"0": "a", "1": "b"}}', "several values"),
    ],
)
def test_a_bad_knowledge_base_is_refused_with_its_place(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        entities(tmp_path, write(tmp_path / name, content))


def test_a_dump_and_its_ingested_table_give_the_same_entities(tmp_path, wiki):
    import lexmill

    lexmill.ingest_corpus("wikipedia", wiki, tmp_path / "table")
    found = entities(tmp_path, reading.one_file(wiki))
    assert found == entities(tmp_path, *reading.find_files([str(tmp_path / "table")]))
    assert found["United States"]["also"] == ["USA"]
    assert aliases(found["United States"]) == {"United States": 5, "USA": 1}  # two via the redirect
    assert aliases(found["Mercury (planet)"])["Mercury"] == 4


def test_a_link_to_no_page_is_an_entity_only_on_request(tmp_path):
    texts = {"A": "See [[B|b]] and [[C]].", "C": "C may refer to:"}
    pages = (
        f"<page><title>{title}</title><ns>0</ns><id>1</id><revision><text>{text}</text></revision>"
        for title, text in texts.items()
    )
    dump = write(tmp_path / "d.xml", f"<mediawiki>{'</page>'.join(pages)}</page></mediawiki>")
    assert sorted(entities(tmp_path, dump, pageless=True)) == ["A", "B"]
    assert list(entities(tmp_path, dump)) == ["A"]
    assert aliases(entities(tmp_path, dump, pageless=True)["B"]) == {"B": 1, "b": 1}


TEXT = "Zoë saw Paris"
ONE = {"start": 8, "end": 13}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", json.dumps({"text": TEXT, "mentions": [ONE | {"id": "P"}]})),
        ("a.csv", f"id,text,start,end,entity\nd,{TEXT},8.0,13.0,P\n"),
        ("a.csv", f"text,mention,entity\n{TEXT},Paris,P\n"),
        ("a.jsonl", json.dumps({"text": TEXT, "mentions": [ONE | {"label": "LOC", "id": "P"}]})),
        ("a.csv", "Left;Mention;Right;ID\r\nZoë saw;Paris;;P\r\n".encode("cp1252")),
        ("a.txt", "left\tmention\tentity\nZoë saw\tParis\tP\n"),
        ("a.jsonl", json.dumps({"text": TEXT, "index": [[8, 14]], "wikipedia_titles": ["P"]})),
        (
            "a.jsonl",
            json.dumps(
                {
                    "output": [{"answer": "P"}],
                    "meta": {"left_context": "Zoë saw", "mention": "Paris", "right_context": ""},
                }
            ),
        ),
        (
            "a.json",
            json.dumps(
                {
                    "d": {
                        "sentence": TEXT,
                        "entities": {
                            "starts": [8],
                            "ends": [13],
                            "entity_names": ["P"],
                            "entity_candidates": [["Q"]],
                        },
                    }
                }
            ),
        ),
        ("a.tsv", f"12\r\n{TEXT}\r\n8\t13\tParis\tP\r\n\r\n"),
        ("a.txt", "12|t|Zoë saw\n12|a|Paris\n12\t8\t13\tParis\tCity\tP\n12\tCID\tP\tQ\n"),
    ],
)
def test_each_format_gives_the_same_mention(tmp_path, name, content):
    found = documents(tmp_path, write(tmp_path / name, content))
    assert [document["text"] for document in found] == [TEXT]
    assert labels(found) == [("Paris", ["P"])]


def test_rows_of_one_text_are_one_document_and_nil_has_no_entity(tmp_path):
    table = f"text,start,end,entity\n{TEXT},0,3,NIL\n{TEXT},8,13,P|Q\nParis,0,5,\n"
    found = documents(tmp_path, write(tmp_path / "a.csv", table))
    assert len(found) == 2
    assert labels(found) == [("Zoë", []), ("Paris", ["P", "Q"]), ("Paris", [])]


def test_candidate_files_pair_up_with_their_conll_text(tmp_path):
    rows = [
        "7\tNEWS\tU.S.\tEMPTYCTXT\tto\tCANDIDATES\t1,0.9,United States\t"
        "2,0.1,Us, Them\tGT:\t2,2,0.1,Us, Them",
        "7\tNEWS\tNew York\tto\tEMPTYCTXT\tCANDIDATES\tEMPTYCAND\tGT:\t-1,5,New York, NY",
    ]
    conll = "-DOCSTART- (7 NEWS)\nUS\tB\tUS\ta\tb\tc\nor\nRome\tB\tRome\ta\tb\tc\n\n"
    conll += "NEW\tB\tx\ta\tb\tc\nYORK\tI\tx\ta\tb\tc\n"
    listed = write(tmp_path / "aida_testA.csv", "\n".join(rows))
    found = documents(tmp_path, listed, write(tmp_path / "text", conll))
    assert labels(found) == [("US", ["Us, Them"]), ("NEW YORK", ["New York, NY"])]
    assert [(m["candidates"], m["priors"]) for m in found[0]["mentions"]] == [
        (["United States", "Us, Them"], [0.9, 0.1]),
        ([], []),
    ]
    assert [d["text"] for d in documents(tmp_path, listed)] == ["U.S. to", "to New York"]


def test_pprforned_loses_its_right_answer_first_order(tmp_path):
    def listed(gold, titles):
        lines = [f"CANDIDATE\tinCount:3\turl:http://w/wiki/{title}" for title in titles]
        return "\n".join([f"ENTITY\torigText:x\turl:http://w/wiki/{gold}", *lines, ""])

    file = write(tmp_path / "1", listed("A_b", ["A_b", "C"]) + listed("C", ["C", "A_b"]))
    first, second = documents(tmp_path, file)[0]["mentions"]
    assert first["gold"] == ["A b"]
    assert first["candidates"] == second["candidates"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.jsonl",
            json.dumps({"text": "ab", "mentions": [{"start": 1, "end": 9, "id": "x"}]}),
            "line 1.*no span",
        ),
        ("a.jsonl", json.dumps({"text": "ab", "mentions": [{"start": 1, "id": "x"}]}), "no 'end'"),
        ("a.jsonl", json.dumps({"text": "ab"}), "no mentions"),
        ("a.csv", "mention,left\nab,c\n", "right entity"),
        ("a.csv", "text,start,end,mention,entity\nabc,0,2,bc,x\n", "are 'ab'"),
        ("a.concept", "1||0|2||T||ab||D1\n", r"a\.txt"),
        ("a.csv", 'text,start,end,entity\r\n"a\r\nb saw x",5,8,x\r\n', "shifted"),
        ("a.csv", "text,start,end,entity\nab,May,2,x\n", "start is 'May'"),
        ("a.csv", "text,mention,entity\nab,c,x\n", "not in the text"),
        (
            "a.jsonl",
            json.dumps({"text": TEXT, "mentions": [ONE | {"text": "Rome", "id": 1}]}),
            "not 'Rome'",
        ),
    ],
)
def test_bad_mentions_are_refused_with_their_place(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        documents(tmp_path, write(tmp_path / name, content))


def public(pattern):
    return reading.find_files([str(DATA / pattern)])


@needs_data
@pytest.mark.parametrize(
    ("pattern", "mentions", "first"),
    [
        ("kilt/msnbc*", 656, 0.893),
        ("kilt/ace*", 257, 0.844),
        ("docs/msnbc*", 656, 0.762),
        ("docs/ace*", 257, 0.887),
        ("docs/KORE*", 144, 0.472),
    ],
)
def test_first_candidates_of_the_public_sets(tmp_path, pattern, mentions, first):
    found = documents(tmp_path, *public(f"global-ed/{pattern}"))
    own = [m for d in found for m in d["mentions"] if m["gold"]]
    assert len(own) == mentions
    assert round(sum(m["candidates"][:1] == m["gold"] for m in own) / mentions, 3) == first


@needs_data
def test_exact_names_of_the_public_disease_set(tmp_path):
    known = entities(tmp_path, *public("unseen-kb/ncbi-disease/TERM*"))
    found = labels(documents(tmp_path, *public("unseen-kb/ncbi-disease/test*")))
    spelt = {names.normalised(alias) for entity in known.values() for alias in aliases(entity)}
    assert (len(known), len(found)) == (11_915, 964)
    assert sum(names.normalised(text) in spelt for text, _ in found) / 964 > 0.492
