"""Renders blocks as one self-contained HTML page."""

from collections.abc import Sequence

import jinja2

from lexmill.report.blocks import Block
from lexmill.report.plots import plot


def render(title: str, subtitle: str, blocks: Sequence[Block]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lexmill.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "plot": plot, "kind": lambda b: type(b).__name__}
    return environment.get_template("page.html").render(
        title=title, subtitle=subtitle, blocks=blocks
    )


def number(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 100 else f"{value:.3f}"
