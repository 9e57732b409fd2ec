"""Renders blocks as one self-contained HTML page."""

import io
from collections.abc import Sequence

import jinja2
from markupsafe import Markup

from lexmill.report.blocks import Block, Curves

_COLOURS = ["#1f6f8b", "#c8553d", "#6a994e", "#7d5ba6", "#8a8f98"]


def render(title: str, subtitle: str, blocks: Sequence[Block]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lexmill.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "plot": _plot, "kind": lambda b: type(b).__name__}
    return environment.get_template("page.html").render(
        title=title, subtitle=subtitle, blocks=blocks
    )


def number(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 100 else f"{value:.3f}"


def _plot(curves: Curves) -> Markup:
    import matplotlib
    from matplotlib.figure import Figure

    style = {"svg.fonttype": "none", "svg.hashsalt": "lexmill", "text.parse_math": False}
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        figure = Figure(figsize=(9, 3.2), layout="constrained")
        axes = figure.subplots()
        dashes = [style for style in ("-", "--", ":", "-.") for _ in _COLOURS]
        axes.set_prop_cycle(color=_COLOURS * 4, linestyle=dashes)
        for name, points in curves.lines.items():
            marker = "o" if len(points) < 20 else ""
            axes.plot(*zip(*points, strict=True), label=name, marker=marker, linewidth=1.3)
        ends = [max(points)[0] for points in curves.lines.values()]
        if ends and max(ends) > 10 * min(ends):  # the short lines would shrink to dots
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlabel=curves.x_label, ylabel=curves.y_label)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        figure.legend(frameon=False, loc="outside upper center", ncols=4)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return Markup("<svg" + svg.getvalue().partition("<svg")[2])
