"""Draws blocks as SVG."""

import io
import warnings
from typing import Any

import numpy as np
from markupsafe import Markup

from lexmill.report.blocks import Curves, Dots, Grids, Parallel

COLOURS = ["#1f6f8b", "#c8553d", "#6a994e", "#7d5ba6", "#8a8f98"]


def plot(block: Curves | Parallel | Grids | Dots) -> Markup:
    import matplotlib
    from matplotlib.figure import Figure

    style = {"svg.fonttype": "none", "svg.hashsalt": "lexmill", "text.parse_math": False}
    # The browser draws the text, with its own fonts.
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure(figsize=(9, 3.2), layout="constrained")
        match block:
            case Curves():
                _draw_curves(figure.subplots(), block)
            case Parallel():
                _draw_parallel(figure.subplots(), block)
            case Grids():
                _draw_grids(figure, block)
            case Dots():
                _draw_dots(figure, block)
        if labels := figure.axes[0].get_legend_handles_labels()[1]:
            columns = np.clip(110 // (8 + max(map(len, labels))), 1, 4)
            figure.legend(frameon=False, loc="outside upper center", ncols=columns)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return Markup("<svg" + svg.getvalue().partition("<svg")[2])


def _shown(label: str) -> str:
    """A legend leaves out a label that starts with an underscore."""
    return f"\u200b{label}" if label.startswith("_") else label


def _draw_curves(axes: Any, curves: Curves) -> None:
    dashes = [style for style in ("-", "--", ":", "-.") for _ in COLOURS]
    axes.set_prop_cycle(color=COLOURS * 4, linestyle=dashes)
    for name, points in curves.lines.items():
        is_dotted = name in curves.dots
        marker = "o" if is_dotted or (len(points) < 20 and not curves.dots) else ""
        width = 0 if is_dotted else 1.3
        axes.plot(*zip(*points, strict=True), label=_shown(name), marker=marker, linewidth=width)
    ends = [max(points)[0] for points in curves.lines.values()]
    if ends and max(ends) > 10 * min(ends) and not curves.dots:  # short lines would shrink to dots
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel=curves.x_label, ylabel=curves.y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _draw_grids(figure: Any, block: Grids) -> None:
    values = np.array([*block.panels.values()], float)
    (low, high), count = (np.nanmin(values), np.nanmax(values)), len(values)
    is_wordy = max(map(len, block.columns)) * len(block.columns) * count > 70
    figure.set_figheight(0.8 + 0.6 * is_wordy + 0.25 * len(block.rows))
    panels = figure.subplots(1, count, sharey=True, squeeze=False)[0]
    for axes, name, own in zip(panels, block.panels, values, strict=True):
        mesh = axes.pcolormesh(own, cmap="GnBu", vmin=low, vmax=high)
        axes.set_xticks(np.arange(own.shape[1]) + 0.5, block.columns, rotation=90 * is_wordy)
        axes.set_yticks(np.arange(len(own)) + 0.5, block.rows)
        axes.set(title=name, ylim=(len(own), 0))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        for (y, x), value in np.ndenumerate(own) if count * own.shape[1] <= 14 else ():
            colour = "white" if value > low + 0.7 * (high - low) else "#1d2329"
            axes.text(
                x + 0.5, y + 0.5, f"{value:.2f}", ha="center", va="center", color=colour, size=8
            )
    figure.colorbar(mesh, aspect=12).solids.set_rasterized(False)  # the page allows no images


def _draw_dots(figure: Any, block: Dots) -> None:
    names = list(dict.fromkeys(name for own in block.series.values() for name in own))
    figure.set_figheight(1.1 + len(names) * (0.18 + 0.05 * len(block.series)))
    axes, count = figure.subplots(), len(block.series)
    for number, (label, own) in enumerate(block.series.items()):
        places = [names.index(name) + (number - (count - 1) / 2) * 0.6 / count for name in own]
        middle, low, high = np.reshape([np.resize(one, 3) for one in own.values()], (-1, 3)).T
        style = {"fmt": "osD^v"[number % 5], "color": COLOURS[number % 5], "markersize": 5}
        axes.errorbar(
            middle, places, xerr=np.abs([middle - low, high - middle]), label=_shown(label), **style
        )
    if block.line is not None:
        axes.axvline(block.line, color="#1d2329", linewidth=0.8)
    axes.set_yticks(range(len(names)), [name[:60] for name in names])
    axes.set(xlabel=block.x_label, ylim=(len(names) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _draw_parallel(axes: Any, block: Parallel) -> None:
    kinds = list(dict.fromkeys(reversed(block.kinds)))
    colours = dict(zip(kinds, (COLOURS[1], COLOURS[0], COLOURS[4]), strict=False))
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
