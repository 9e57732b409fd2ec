import runpy
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, needs_data

from lexmill.corpora.html import clear_body, main_text

SENTENCES = {
    "en": "The mill on the river ground flour for the whole valley until the flood of that spring.",
    "ru": "Мельница на реке молола муку для всей долины, пока весной не пришло наводнение.",
    "zh": "河边的磨坊一直为整个山谷磨面粉。直到那年春天的洪水冲走了水车和木桥才停工。",
}
MENU = "<ul>" + "<li><a href='/'>Home and garden</a></li>" * 8 + "</ul>"


def lines(count, language="en", first=0):
    return [f"{SENTENCES[language]} {number}" for number in range(first, first + count)]


def paragraphs(*args, **options):
    return "".join(f"<p>{line}</p>" for line in lines(*args, **options))


def page(body):
    return f"<!doctype html><html><head><title>Mill</title></head><body>{MENU}{body}</body></html>"


STORY, TEXT = paragraphs(8), "\n".join(lines(8))


@pytest.mark.parametrize("language", SENTENCES)
def test_an_article_loses_what_surrounds_it(language):
    other = paragraphs(2, language, first=100)
    html = page(
        f"<article><h1>Mill</h1>{paragraphs(8, language)}<div class='share-bar'>{other}</div>"
        f"<figure>{other}</figure><div style='display: none'>{other}</div>"
        f"<script>var a = '{other}';</script><p><a href='/next'>Read on</a></p></article>"
        f"<aside>{other}</aside><div id='comments'>{other * 6}</div><footer>{other}</footer>"
    )
    assert clear_body(html) == main_text(html) == "\n".join(lines(8, language))


def test_inline_markup_stays_in_its_line():
    html = page(f"<div>{STORY}<p>Un<b>broken</b>\n <a href='/'>rye</a> &amp; oats<br>Next</div>")
    assert clear_body(html) == f"{TEXT}\nUnbroken rye & oats\nNext"


@pytest.mark.parametrize(
    "body",
    [
        f"<form><div class='has-sidebar'><div>{STORY}</div></div></form>",
        f"<div class='comments-open'><h1>Mill</h1>{STORY}</div>",
        f"<table><tr><td>{'<br>'.join(lines(8))}</td></tr></table>",
        f"<a name='top'>{STORY}",
        f"<div class='part'>{paragraphs(4)}</div><hr><div class='part'>{paragraphs(4, first=4)}",
        "<div>" * 300 + STORY,
    ],
    ids=["wrapped", "misnamed", "table", "open anchor", "split", "too deep"],
)
def test_layouts_of_one_article(body):
    assert clear_body(page(body)) == TEXT


@pytest.mark.parametrize(
    "body",
    [
        f"<div>{paragraphs(2)}</div>",
        f"<div>{STORY}</div><section>{paragraphs(6)}</section>",
        f"<div>{STORY}<ul>{'<li>Rye flour, 2 kg, in stock</li>' * 40}</ul></div>",
        f"<div>{STORY}</div><table>{'<tr><td>Rye flour, 2 kg, in stock</td></tr>' * 40}</table>",
        f"<article><div class='post'>{STORY}</div></article>" * 3,
        f"<p>For sale.</p><div class='cookie-notice'>{STORY}</div>",
    ],
    ids=["short", "two bodies", "list", "shop", "forum", "notice"],
)
def test_other_pages_are_handed_over(body):
    assert clear_body(page(body)) is None


def test_a_page_handed_over_has_its_text():
    assert main_text(page(f"<article>{paragraphs(3)}</article>")) == "\n".join(lines(3))


def test_a_failure_of_trafilatura_costs_no_text(monkeypatch):
    monkeypatch.setattr("trafilatura.extract", lambda *args, **options: 1 / 0)
    assert main_text(page(paragraphs(2))) == "\n".join(lines(2))


@pytest.mark.parametrize("html", ["", " \n", "\0", "<frameset>", "<script>var a;", "<!-- a"])
def test_no_text(html):
    assert main_text(html) == ""


def test_an_article_does_not_load_trafilatura():
    code = "import sys; from lexmill.corpora.html import main_text as f; f(sys.argv[1]);"
    code += "assert 'trafilatura' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, page(STORY)], check=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda: "<div>" * 200_000,
        lambda: "<span>" * 30_000,
        lambda: "<p>word</p>" * 100_000,
        lambda: "".join(f"<p><b id={number}>word" for number in range(5000)),
        lambda: "<a" * 200_000,
        lambda: "<script></script " * 100_000 + "</script>",
    ],
    ids=["deep", "deep inline", "long", "left open", "unfinished tags", "unfinished scripts"],
)
def test_extreme_pages_are_quick(make):
    main_text("")  # the import is not what is timed
    html, start = STORY + make(), time.process_time()
    assert lines(1)[0] in main_text(html)
    assert time.process_time() - start < 5


NAMES = ["p", "div", "a", "b", "table", "td", "li", "article", "h1", "br", "svg", "nav", "select"]
PIECES = st.one_of(
    st.builds(
        "<{}{}{}>".format,
        st.sampled_from(["", "/"]),
        st.sampled_from([*NAMES, "template", "script", "frameset", "body"]),
        st.sampled_from(["", " class", " class='comment'", " class=a", " href", " style", "/"]),
    ),
    st.sampled_from([STORY, "\ud800", "\0", "&#xD800;", "<!--", "\u2028", *SENTENCES.values()]),
    st.text(max_size=8),
)


@given(st.lists(PIECES, max_size=40).map("".join))
def test_any_input_gives_clean_lines(html):
    text = main_text(html)
    text.encode()
    assert not text or all(line and line == line.strip() for line in text.split("\n"))


@needs_data
def test_gold_articles():
    benchmark = runpy.run_path(str(ROOT / "benchmarks/extraction_quality.py"))
    pages, gold = benchmark["gold_pages"](DATA / "corpora")
    assert len(pages) == 181
    assert benchmark["shingle_f1"](list(map(main_text, pages)), gold) >= 0.955
    assert sum(clear_body(html) is None for html in pages) < 0.15 * len(pages)
