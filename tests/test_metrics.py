import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.meteor_score import single_meteor_score
from rouge_score.rouge_scorer import RougeScorer
from sklearn.metrics import f1_score
from support import write

from lexmill.curate.words import stem
from lexmill.formats.synonyms import read_synonyms
from lexmill.metrics.labels import macro_f1
from lexmill.metrics.overlap import longest_run_share, meteor, rouge_l
from lexmill.recipes.argctrl.evaluation import has_aspect

sentences = st.lists(st.sampled_from(["the", "cost", "costs", "rise", "rising", "a"]), max_size=12)


class Snowball:
    stem = staticmethod(stem)


class NoSynonyms:
    def synsets(self, word):
        return []


@given(sentences, sentences)
def test_meteor_equals_nltks(ours, theirs):
    expected = single_meteor_score(theirs, ours, stemmer=Snowball, wordnet=NoSynonyms())
    assert meteor(ours, theirs, stem) == pytest.approx(expected)


@given(sentences, sentences)
def test_rouge_l_equals_googles(ours, theirs):
    expected = RougeScorer(["rougeL"]).score(" ".join(theirs), " ".join(ours))["rougeL"].fmeasure
    assert rouge_l(ours, theirs) == pytest.approx(expected)


@given(st.lists(st.tuples(st.sampled_from("BIO"), st.sampled_from("BIO")), min_size=1))
def test_macro_f1_equals_scikit_learns(pairs):
    gold, predicted = zip(*pairs, strict=True)
    expected = f1_score(gold, predicted, labels=[*"BIO"], average="macro", zero_division=0)
    assert macro_f1(gold, predicted, "BIO") == pytest.approx(expected)


def test_longest_run():
    assert longest_run_share([*"abcd"], [*"xbcyd"]) == 0.5


def test_aspects_count_by_stem_lemma_and_synonym(tmp_path):
    assert has_aspect("It is costing us.", "costs")
    assert has_aspect("The children suffer.", "child")
    assert has_aspect("A right to their life.", "right to life")
    assert not has_aspect("A costume.", "cost")
    assert not has_aspect("Life is right.", "right to life")
    line = "13275847 21 n 03 cost 0 price(a) 0 monetary_value 0 001 @ 1 n 0000 | what is paid\n"
    synonyms = read_synonyms([write(tmp_path / "data.noun", "  1 licence text\n" + line)])
    assert synonyms["cost"] == {"cost", "price", "monetary value"}
    assert has_aspect("Prices rise.", "cost", synonyms.get)
    assert meteor(["price"], ["cost"], stem, synonyms.get) == 0.5
