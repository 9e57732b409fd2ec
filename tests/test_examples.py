"""Users' labelled files, and the scores of spans and answers."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data, write

from lexmill.formats.columns import Columns
from lexmill.formats.examples import read_labelled, read_rows
from lexmill.metrics.spans import answer_scores, tagged_spans
from lexmill.runtime import reading, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Plan


@pytest.fixture
def read(tmp_path_factory):
    def run(kind, name, content=None, *, labelled=True, trained=None, **columns):
        folder = tmp_path_factory.mktemp("read")
        files = [reading.one_file(str(name)) if content is None else write(folder / name, content)]
        plan, arguments = Plan(str(folder / "out")), (kind, files, Columns(**columns))
        table = (
            plan.add("r", read_labelled, *arguments)
            if labelled
            else plan.add("r", read_rows, *arguments, [trained or Columns()])
        )
        plan.run()
        return [
            {k: v for k, v in row.items() if v not in (None, "") and k != "id"}
            for row in tables.read_rows(table)
        ]

    return run


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.csv", 'text,label\n"NA, é",007\nb,x\n', {}),
        ("a.csv", "Reviews 2026\n\nLABEL;Text\r\n007;NA, é\r\n;\r\nx; b \r\n".encode("cp1252"), {}),
        ("a.txt", "Sentence\tClass\nNA, é\t007\nb\tx\n".encode("utf-16"), {}),
        (
            "a.jsonl.gz",
            gzip.compress('{"text":"NA, é","label":"007"}\n\n{"label":"x","text":"b"}'.encode()),
            {},
        ),
        ("a.tsv", "007\tNA, é\nx\tb\n", {"text": "2", "label": "1"}),
        (
            "a.csv",
            'My Words,label,Kind\n"NA, é",1,007\nb,2,x\n',
            {"text": "my words", "label": "kind"},
        ),
    ],
)
def test_a_table_as_people_save_it(read, name, content, columns):
    assert read("classify", name, content, **columns) == [
        {"text": "NA, é", "label": "007"},
        {"text": "b", "label": "x"},
    ]


@pytest.mark.parametrize(
    ("kind", "name", "content", "message"),
    [
        ("classify", "a.csv", "text,label\na,x\nb,\n", "line 3: there is no value for 'label'"),
        (
            "classify",
            "a.csv",
            "text,kind\na,x\n",
            "no label column among text, kind. Set data.label_column",
        ),
        ("classify", "a.jsonl", '{"text":"a","label":"x"}\n{"text":"a","class":"y"}\n', "line 2"),
        ("classify", "a.jsonl", '{"text":"a","label":["x","y"]}\n', "several values"),
        ("regress", "a.csv", "text;label\na;1,250\n", "may mean 1.25 or 1250"),
        ("regress", "a.csv", "text;label\na;1,5\nb;1.250\n", "may mean 1.25 or 1250"),
        (
            "classify",
            "a.tsv",
            "id\ttarget\ttext\tstance\n1\tx\ta\tpro\n",
            "'target', or in 'stance'",
        ),
        ("causal_lm", "a.csv", "instruction,input,output\na,b,c\n", "'input', or in 'instruction'"),
        ("causal_lm", "a.csv", "prompt,other\na,b\n", "no label column"),
        (
            "classify",
            "a.jsonl",
            '{"text":"a","label":"x"}\n{"text":"a","pair":"b","label":"y"}',
            "first row lacks",
        ),
        ("tag", "a.jsonl", '{"tokens":[],"tags":[]}', "0 words"),
        ("regress", "a.csv", "text,label\na,high\n", "line 2: 'high' is not a number"),
        ("tag", "a.csv", "text,label\na b,O\n", "2 words and 1 tags"),
        ("qa", "a.csv", "context,question,answer\nabc,why,d\n", "'d' is not in its context"),
        ("qa", "a.json", '{"data": [{"title": "x"}]}', "not in SQuAD's format"),
    ],
)
def test_a_bad_row_is_named(read, kind, name, content, message):
    with pytest.raises(UserError, match=message):
        read(kind, name, content)


@pytest.mark.parametrize(
    ("name", "content", "columns", "texts"),
    [
        (
            "a.csv",
            "good,x\nreview,y\nbad,x\n",
            {"text": "1", "label": "2"},
            ["good", "review", "bad"],
        ),
        ("a.tsv", 'text\tlabel\n"a\tx\nb\ty\n12"\tx\n', {}, ['"a', "b", '12"']),
        ("a.tsv", 'text\tlabel\n"a\nb"\tx\n', {}, ["a\nb"]),
        ("a.csv", "text,label\na,x\ntext,label\nb,y\n", {}, ["a", "b"]),
    ],
)
def test_no_row_is_lost_joined_or_made_up(read, name, content, columns, texts):
    assert [row["text"] for row in read("classify", name, content, **columns)] == texts


def test_a_column_number_of_training_is_for_files_without_a_header(read):
    asked = {"labelled": False, "trained": Columns(text="2")}
    assert read("classify", "a.csv", "text,date\nhello,2026\n", **asked) == [{"text": "hello"}]
    assert read("classify", "a.csv", "x,hello\n", **asked) == [{"text": "hello"}]


def test_conll_columns_by_number_and_a_hash_as_a_token(read):
    (row,) = read("tag", "a.conll", "a DT B-NP O\n# # I-NP O\n", label="3")
    assert (row["words"], row["tags"]) == (["a", "#"], ["B-NP", "I-NP"])


def test_a_header_above_conll_is_no_token(read):
    (row,) = read("tag", "a.tsv", "Token\tTag\nword\tO\n")
    assert (row["words"], row["tags"]) == (["word"], ["O"])


@pytest.mark.parametrize(
    "start", ["Export\r\rid\ttext\r1\t", "sep=;\ntext;date\n", '\ufeff{"text":']
)
def test_a_table_saved_as_txt_is_not_taken_for_lines_of_text(read, start):
    content = f'{start}"hello"' + "}" * ("{" in start)
    assert read("classify", "a.txt", content, labelled=False) == [{"text": "hello"}]


def test_answers_and_their_start_as_pandas_saves_them(read):
    (row,) = read("qa", "a.csv", "context,question,answers,start\nab c ab,why,['ab' 'c'],5.0\n")
    assert (row["answers"], row["start"]) == (["ab", "c"], 5)


def test_decimal_commas(read):
    assert [row["label"] for row in read("regress", "a.csv", "text;label\na;0,5\nb;1,250\n")] == [
        "0.5",
        "1.25",
    ]


def test_each_form_of_tags(read):
    forms = {
        "a.conll": "-DOCSTART- -X- O\n\nAda NNP B-PER\nsings VBZ O\n",
        "a.txt": "Ada\tB-PER\nsings\tO\n",
        "a.jsonl": '{"tokens": ["Ada", "sings"], "ner_tags": ["B-PER", "O"]}',
        "a.csv": "text,label\nAda sings,B-PER O\n",
        "a.tsv": "Ada\tB-PER\nsings\tO\n",
        "json.csv": 'words,tags\n"[""Ada"",""sings""]","[""B-PER"",""O""]"\n',
        "pandas.csv": "tokens,tags\n\"['Ada', 'sings']\",['B-PER' 'O']\n",
        "a.conllu": "# text = x\n1-2\tx\t_\t_\t_\n1\tAda\ta\tB-PER\t_\n2\tsings\ts\tO\t_\n",
    }
    for name, content in forms.items():
        assert read("tag", name, content) == [
            {"text": "Ada sings", "words": ["Ada", "sings"], "tags": ["B-PER", "O"]}
        ]
    assert read("tag", "a.conll", "Ada\nsings\n", labelled=False)[0]["words"] == ["Ada", "sings"]


def test_a_listed_word_keeps_the_space_between_its_digits(read):
    (row,) = read("tag", "a.tsv", "words\ttags\n['10 000', 'euros']\t[1 0]\n")
    assert (row["words"], row["tags"]) == (["10 000", "euros"], ["1", "0"])


def test_each_form_of_questions(read):
    flat = {"context": " to be or to be", "question": "Why?"}
    qas = [{"question": "Why?", "answers": [{"text": "be", "answer_start": 12}]}]  # one off
    nested = {"version": "2", "data": [{"paragraphs": [{"context": flat["context"], "qas": qas}]}]}
    forms = [
        json.dumps(nested),
        json.dumps(nested, indent=2),
        json.dumps(flat | {"answers": {"text": ["be"], "answer_start": [13]}}),
    ]
    for content in forms:
        assert read("qa", "a.json", content) == [
            {"text": flat["context"], "pair": "Why?", "answers": ["be"], "start": 13}
        ]
    qas[0]["answers"] = []
    assert read("qa", "a.json", json.dumps(nested))[0]["answers"] == []


def test_a_language_model_takes_text_or_a_prompt_and_its_completion(read):
    assert read("causal_lm", "a.csv", "text,label\na,x\n,y\n") == [{"text": "a"}]
    assert read("causal_lm", "a.txt", "a, b\n\nc\n") == [{"text": "a, b"}, {"text": "c"}]
    assert read("causal_lm", "a.csv", "prompt,completion\na,x\n") == [{"prompt": "a", "text": "x"}]


def test_nested_translations(read):
    line = '{"translation": {"en": "a", "de": "b"}}'
    assert read("seq2seq", "a.jsonl", line, text="en", label="de") == [{"text": "a", "label": "b"}]


def test_a_blank_line_to_predict_on_keeps_its_place(read):
    assert read("classify", "a.csv", 'text\n""\n\nb\n', labelled=False) == [{}, {"text": "b"}]
    assert read("classify", "a.txt", "a\n\nb\n", labelled=False) == [
        {"text": "a"},
        {},
        {"text": "b"},
    ]


@needs_data
@pytest.mark.parametrize(
    ("kind", "name", "count"),
    [
        ("qa", "ppa/xquad/xquad.en.json.gz", 1190),
        ("qa", "ppa/xquad/xquad.zh.json.gz", 1190),
        ("tag", "probing/en_ewt-up-dev.conllu.gz", 2002),
        ("tag", "kalm/wnut17train.conll.gz", 3394),
    ],
)
def test_real_files(read, kind, name, count):
    assert len(read(kind, DATA / name)) == count


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3), st.sampled_from(["X", "Y-Z"]))),
    st.booleans(),
)
def test_spans_come_back_from_their_tags(parts, bioes):
    tags, spans = [], []
    for gap, size, label in parts:
        spans.append((len(tags) + gap, len(tags) + gap + size, label))
        marks = "B" + "I" * (size - 1)
        marks = ("S" if size == 1 else marks[:-1] + "E") if bioes else marks
        tags += ["O"] * gap + [f"{mark}-{label}" for mark in marks]
    assert tagged_spans(tags) == spans


def test_a_stray_inside_tag_opens_a_span():
    assert tagged_spans(["PER", "PER", "O", "LOC"], bare=True) == [(0, 2, "PER"), (3, 4, "LOC")]
    assert tagged_spans(["I-A", "I-A", "I-B", "O", "NN", "I-B"]) == [
        (0, 2, "A"),
        (2, 3, "B"),
        (5, 6, "B"),
    ]


@pytest.mark.parametrize(
    ("found", "accepted", "scores"),
    [
        ("The Cat.", ["dog", "a cat"], (1, 1)),
        ("black cat cat", ["the cat sat"], (0, 0.4)),
        ("", [], (1, 1)),
        ("cat", [], (0, 0)),
        ("北京市。", ["北京"], (0, 0.8)),
    ],
)
def test_answer_scores(found, accepted, scores):
    assert answer_scores(found, accepted) == pytest.approx(scores)
