"""The page of a run shows users' text as text."""

import typing

from selectolax.lexbor import LexborHTMLParser

from lexmill.report import blocks as b
from lexmill.report.page import render

TEXT = "_</svg>--><script>$\\x$</script>&amp;\"'"


def test_every_block_shows_its_text_as_text():
    blocks = [
        b.Figures(TEXT, {TEXT: TEXT}, TEXT),
        b.Funnel(TEXT, [b.Stage(TEXT, 1, {TEXT: 1}, {TEXT: [TEXT]})]),
        b.Curves(TEXT, TEXT, TEXT, {TEXT: [(1, 1), (2, 2)]}),
        b.Bars(TEXT, {TEXT: 0.5}),
        b.Parallel(TEXT, [b.Coordinate(TEXT, [0.5], {0.5: TEXT})], ["best"]),
        b.Grids(TEXT, [TEXT], [TEXT], {TEXT: [[1.0]]}),
        b.Dots(TEXT, TEXT, {TEXT: {TEXT: 1.0}}),
        b.Clouds(TEXT, {TEXT: {TEXT: 1.0}}),
        b.Table(TEXT, [TEXT], [[TEXT], [float("nan")], [float("inf")]]),
    ]
    assert {type(block) for block in blocks} == set(typing.get_args(b.Block))
    page = LexborHTMLParser(render(TEXT, TEXT, blocks))
    assert not page.css("script")
    shown = [section.text().count(TEXT) for section in page.css("section")]
    assert shown == [4, 4, 4, 2, 3, 4, 4, 3, 3]
