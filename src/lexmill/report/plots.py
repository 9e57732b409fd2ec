"""Draws blocks as SVG."""

import io
from typing import Any

from markupsafe import Markup

from lexmill.report.blocks import Curves, Parallel

_COLOURS = ["#1f6f8b", "#c8553d", "#6a994e", "#7d5ba6", "#8a8f98"]


def plot(block: Curves | Parallel) -> Markup:
    import matplotlib
    from matplotlib.figure import Figure

    style = {"svg.fonttype": "none", "svg.hashsalt": "lexmill", "text.parse_math": False}
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        figure = Figure(figsize=(9, 3.2), layout="constrained")
        if isinstance(block, Curves):
            _draw_curves(figure.subplots(), block)
        else:
            _draw_parallel(figure.subplots(), block)
        if figure.axes[0].get_legend_handles_labels()[0]:
            figure.legend(frameon=False, loc="outside upper center", ncols=4)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return Markup("<svg" + svg.getvalue().partition("<svg")[2])


def _draw_curves(axes: Any, curves: Curves) -> None:
    dashes = [style for style in ("-", "--", ":", "-.") for _ in _COLOURS]
    axes.set_prop_cycle(color=_COLOURS * 4, linestyle=dashes)
    for name, points in curves.lines.items():
        is_dotted = name in curves.dots
        marker = "o" if is_dotted or (len(points) < 20 and not curves.dots) else ""
        width = 0 if is_dotted else 1.3
        axes.plot(*zip(*points, strict=True), label=name, marker=marker, linewidth=width)
    ends = [max(points)[0] for points in curves.lines.values()]
    if ends and max(ends) > 10 * min(ends) and not curves.dots:  # short lines would shrink to dots
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel=curves.x_label, ylabel=curves.y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _draw_parallel(axes: Any, block: Parallel) -> None:
    kinds = list(dict.fromkeys(reversed(block.kinds)))
    colours = dict(zip(kinds, (_COLOURS[1], _COLOURS[0], _COLOURS[4]), strict=False))
    lines = zip(*(coordinate.places for coordinate in block.coordinates), strict=True)
    labels = {kind: kind for kind in kinds}
    for kind, places in zip(block.kinds, lines, strict=True):
        style = {"linewidth": 2.5} if kind == kinds[0] else {"linewidth": 1.1, "alpha": 0.7}
        axes.plot(places, color=colours[kind], label=labels.pop(kind, None), **style)
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
    for at, coordinate in enumerate(block.coordinates):
        axes.plot([at, at], [0, 1], color="#1d2329", linewidth=0.8)
        for place, text in coordinate.ticks.items():
            axes.annotate(text, (at, place), (4, -3), textcoords="offset points", bbox=backing)
    axes.set_xticks(range(len(block.coordinates)), [own.name for own in block.coordinates])
    axes.tick_params(length=0, labelrotation=20 * (len(block.coordinates) > 5))
    axes.set_yticks([])
    axes.spines[:].set_visible(False)
