import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexmill.curate.query import Query
from lexmill.curate.sentences import sentence_key, split_sentences
from lexmill.recipes.argctrl.topics import choose_topics, claims, make_topic
from lexmill.runtime.errors import UserError

WORDS = ["cat", "dog", "fish", "bird"]
queries = st.recursive(
    st.sampled_from(WORDS),
    lambda inner: st.one_of(
        inner.map("NOT {}".format),
        inner.map("( {} )".format),
        st.tuples(inner, st.sampled_from(["AND", "OR"]), inner).map(" ".join),
    ),
    max_leaves=8,
)


@given(queries, st.sets(st.sampled_from(WORDS)))
def test_a_query_means_what_python_means(query, present):
    expected = eval(query.lower(), {word: word in present for word in WORDS})
    assert (Query(query).score(" ".join(present)) is not None) == expected


@pytest.mark.parametrize(
    ("query", "text", "matches"),
    [
        ("nuclear AND (energy OR plant)", "two nuclear plants", True),
        ("nuclear energy", "energy, nuclear", True),
        ('"nuclear energy"', "energy, nuclear", False),
        ('"gun law"', "gun-laws", True),
        ("suit", "a lawsuit is suitable", False),
        ("radio*", "radioactive", True),
        ("a or b", "b", True),
    ],
)
def test_words_match_whole_and_by_stem(query, text, matches):
    assert (Query(query).score(text) is not None) == matches


def test_more_mentions_score_higher():
    assert Query("wage").score("wage, wages and the wage") > Query("wage").score(
        "the wage and so on"
    )


@pytest.mark.parametrize(
    "query", ["", "(a", "a)", "a AND", "OR a", '"a', "a - b", "(" * 5000 + "a"]
)
def test_a_broken_query_is_refused(query):
    with pytest.raises(UserError, match="cannot be read"):
        Query(query)


def test_topics():
    assert len(choose_topics([], {}, {})) == 8
    assert make_topic("cloning").mentions("Reproductive medicine") == 1
    assert make_topic("school uniforms").mentions("a lawsuit") == 0
    (own,) = choose_topics(["Use of Drones"], {}, {"use_of_drones": ["unmanned aircraft"]})
    assert own.search.score("unmanned aircraft fly") is not None
    assert own.search.score("the use of force") is None
    with pytest.raises(UserError, match="Did you mean 'cloning'"):
        choose_topics([], {"clonning": "clone"}, {})


def test_a_new_topics_query_has_all_its_words():
    assert make_topic("the first amendment").query == '"first" AND "amendment"'
    assert make_topic("remote work", synonyms=["tele*"]).search.score("telework") is not None


def test_words_of_a_query_are_aspects_unless_they_name_the_topic():
    text = "Nuclear power plants give power"
    spans = make_topic("nuclear energy").naming_spans(text)
    assert {text[start:end] for start, end in spans} == {"Nuclear", "Nuclear power"}


def test_a_thesis_says_what_pro_means():
    assert claims("should we ban cars?", "Cars must go.") == (
        "Cars must go.",
        "It is wrong that cars must go.",
    )
    assert claims("tv does harm")[0] == "Tv does harm."


def test_a_quoted_passage_is_split():
    text = '"Dr. Lee saw the U.S. plant. It leaked...   Then it closed." "Why?" she asked.\nA list'
    assert list(split_sentences(text))[:3] == [
        "Dr. Lee saw the U.S. plant.",
        "It leaked.",
        "Then it closed.",
    ]


@given(st.text('ab A.!?"“”()\n…é日 ', max_size=60))
def test_splitting_loses_no_letter(text):
    assert re.findall(r"\w", "".join(split_sentences(text))) == re.findall(r"\w", text)


def test_case_and_punctuation_make_no_new_sentence():
    assert (
        sentence_key("It isn’t  SAFE!") == sentence_key("it isn't safe.") != sentence_key("it is")
    )


def test_the_stop_words_are_spacys():
    from spacy.lang.en.stop_words import STOP_WORDS

    from lexmill.curate.words import stop_words

    assert stop_words() == STOP_WORDS
