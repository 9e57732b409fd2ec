import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data, write

from lexmill.formats import argctrl_files, arguments
from lexmill.formats.argctrl_files import Code
from lexmill.runtime import reading
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Rejected


def real(pattern):
    return reading.find_files([f"{DATA}/argctrl/{pattern}"])


def test_the_ukp_sentence_layout(tmp_path):
    lines = [
        "topic\tretrievedUrl\tarchivedUrl\tsentenceHash\tsentence\tannotation\tset",
        'cloning\tu\tu\th\t" It helps .\tArgument_for\ttrain',
        "cloning\tu\tu\th\tIt exists .\tNoArgument\tval",
    ]
    rows = arguments.read_stances([write(tmp_path / "cloning.tsv", "\n".join(lines))])
    assert [(row["text"], row["label"], row["split"]) for row in rows] == [
        ('" It helps .', "PRO", "train"),
        ("It exists .", "NONE", "dev"),
    ]


def test_the_ukp_aspect_layout(tmp_path):
    rows = [
        {"topic": "t", "sentence": " High costs hurt", "aspect_pos": ["(6,5)"]},
        {"topic": "t", "sentence": "Nothing", "aspect_pos": ["no_Aspect"]},
        {"topic": "t", "sentence": "Short", "aspect_pos": ["(3,9)"]},
    ]
    found = arguments.read_aspects([write(tmp_path / "a.jsonl", "\n".join(map(json.dumps, rows)))])
    first = next(found)
    assert first["text"][slice(*first["spans"][0])] == "costs"
    assert next(found)["spans"] == []
    with pytest.raises(UserError, match=r"line 3: '\(3,9\)' is no"):
        next(found)


def test_conll_with_bio_tags(tmp_path):
    file = write(tmp_path / "remote_work.conll", "High B\ncosts I\nrisks B\nhurt O\n\n\nOk O\n")
    first, second = arguments.read_aspects([file])
    assert (first["topic"], first["spans"], second["spans"]) == (
        "remote work",
        [[0, 10], [11, 16]],
        [],
    )


def test_an_unknown_stance_names_its_line(tmp_path):
    file = write(tmp_path / "a.csv", "topic,text,stance\nt,Fine.,pro\nt,Odd.,0\n")
    with pytest.raises(UserError, match="line 3: '0' is no stance"):
        list(arguments.read_stances([file]))


def test_quality_takes_a_decimal_comma(tmp_path):
    file = write(tmp_path / "a.csv", "argument;topic;WA\nGood.;t;0,75\n")
    assert [row["label"] for row in arguments.read_quality([file])] == [0.75]


@needs_data
def test_the_open_sets_have_their_known_counts():
    assert len(list(arguments.read_stances(real("argkp/arguments_*")))) == 5583 + 932
    webis = Counter(
        row["label"] == "NONE" for row in arguments.read_stances(real("quality/webis*"))
    )
    assert webis == {False: 1271, True: 339}
    rated = [
        r for r in arguments.read_quality(real("quality/webis*")) if not isinstance(r, Rejected)
    ]
    assert len(rated) == 1271
    ranked = {row["text"]: row["label"] for row in arguments.read_quality(real("quality/UKP*"))}
    weak = ranked["jesus loves plastic water bottles, and you cant argue with that logic"]
    assert weak < 0.2
    rows = list(arguments.read_aspects(real("aac/mw_*")))
    assert (len(rows), sum(len(row["spans"]) for row in rows)) == (1118, 1408)
    codes = argctrl_files.read_codes(real("training_data/common-crawl-en"))
    assert Counter(code.stance for code in codes) == {"PRO": 1321, "CON": 1831}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("nuclear energy CON waste .", Code("nuclear energy", "CON", "waste")),
        ("Gun Control pro background checks:", Code("gun control", "PRO", "background checks")),
        (
            "pro wrestling and con games CON harm",
            Code("pro wrestling and con games", "CON", "harm"),
        ),
    ],
)
def test_codes_parse(text, code):
    assert Code.parse(text) == code


names = (
    st.text("ab_/.% é\\", min_size=1, max_size=8).map(lambda s: " ".join(s.split())).filter(bool)
)


@given(names, names)
def test_any_topic_and_aspect_survive_as_a_file_name(tmp_path_factory, topic, aspect):
    root, code = tmp_path_factory.mktemp("files"), Code(topic, "CON", aspect)
    row = {"stance": "CON", "text": "It leaks.", "aspects": [aspect], "score": 2.0}
    argctrl_files.write_topic(str(root), topic, [row], {code: ["It leaks."]})
    document, codes, merged = reading.find_files([str(root)])
    assert argctrl_files.select_argument_files([document, codes, merged]) == (merged,)
    assert argctrl_files.select_argument_files([document, codes]) == (document,)
    assert argctrl_files.read_codes([codes]) == [code]
    for file in (document, merged):
        (back,) = argctrl_files.read_arguments(file)
        assert (back["topic"], back["stance"], back["aspects"]) == (topic, "CON", [aspect])


def test_a_long_topic_and_aspect_are_written_and_read_whole(tmp_path):
    topic, aspect = "we should " * 30 + "go", "я" * 200
    row = {"stance": "CON", "text": "It leaks.", "aspects": [aspect], "score": 2.0}
    argctrl_files.write_topic(str(tmp_path), topic, [row], {Code(topic, "CON", aspect): ["It."]})
    (back,) = argctrl_files.read_arguments(reading.one_file(f"{tmp_path}/*/processed"))
    assert (back["topic"], back["aspects"]) == (topic, [aspect])


@pytest.mark.parametrize(
    "rows", ["1\ta\tO\nNaN\tb\tO", "1.0\ta\tO", '"1"\t"a"\t"O"', "A title\n1\ta\tO"]
)
def test_conll_columns_that_slip_are_refused(tmp_path, rows):
    with pytest.raises(UserError, match="plain columns"):
        list(arguments.read_aspects([write(tmp_path / "a.conll", rows)]))
