"""Renders blocks as one self-contained HTML page."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from lexmill.report.blocks import Block
from lexmill.report.plots import COLOURS, plot


def render(title: str, subtitle: str, blocks: Sequence[Block]) -> str:
    return fill("lexmill.report", "page.html", title=title, subtitle=subtitle, blocks=blocks)


def fill(package: str, template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "plot": plot, "cloud": cloud}
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template(template).render(values)


def cloud(phrases: Mapping[str, float]) -> Markup:
    """As text that wraps, with the heaviest phrase in the middle."""
    ranked = sorted(phrases, key=phrases.__getitem__, reverse=True)
    low, high = min(phrases.values(), default=0), max(phrases.values(), default=0)
    span = Markup(
        '<span style="font-size: {:.2f}em; color: {}; display: inline-block; '
        'margin: 0 .3em">{}</span>'
    )
    parts = (
        span.format(0.75 + 0.85 * (phrases[text] - low) / (high - low or 1), COLOURS[n % 4], text)
        for n, text in enumerate([*ranked[1::2][::-1], *ranked[::2]])
    )
    return Markup('<p style="text-align: center; line-height: 1.2">{}</p>').format(
        Markup(" ").join(parts)
    )


def number(value: float) -> str:
    return f"{value:,.0f}" if value % 1 == 0 or abs(value) >= 100 else f"{value:.3f}"
