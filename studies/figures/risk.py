"""The figures of a risk study: the probability along its axes, and survival curves."""

import json

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from xarray import Dataset

from saltus.studies.figures.estimates import MOST_CURVES, ends_of, interval_note, place_text, shares_figure, titled
from saltus.studies.figures.style import PALETTE, RED, colour_legend, label, new_figure, plain
from saltus.studies.risk import conclude


def figures(result: Dataset) -> dict[str, Figure]:
    result = conclude(result)
    own = json.loads(result.attrs["risk_options"])
    event = " or ".join(own["outcome"]) if len(own["outcome"]) < 3 else f"any of {len(own['outcome'])} endings"
    note = interval_note(own["confidence"])
    drawn = {"risk": shares_figure({event: ends_of(result, "probability")}, {event: RED}, "probability", note)}
    if "survival" in result.variables:
        drawn["survival"] = _survival(result, note)
    for figure in drawn.values():
        figure.suptitle(", ".join(filter(None, [plain(f"the risk of {event}"), figure.get_suptitle()])))
    return titled(drawn, result)


def _survival(result: Dataset, note: str) -> Figure:
    """A few cells, spread over all of them."""
    figure, axes = new_figure(size=(7.4, 4.4))
    cells, at, colours = result["probability"], result["duration"], {}
    swept = [name for name in cells.dims if cells.sizes[name] > 1]
    chosen = np.unique(np.linspace(0, cells.size - 1, MOST_CURVES - 1).round().astype(int))
    for flat, colour in zip(chosen, PALETTE, strict=False):
        cell = result.isel(dict(zip(cells.dims, np.unravel_index(flat, cells.shape), strict=True)))
        value, low, high = (end.values for end in ends_of(cell, "survival"))
        seen = ~np.isnan(value)
        axes.fill_between(at.values, low, high, where=seen, step="post", color=colour, alpha=0.2, linewidth=0)
        axes.step(at.values, value, where="post", color=colour, lw=1.3)
        colours[", ".join(place_text(cell[name]) for name in swept)] = colour
    clock = "crossings of the section" if at.attrs["units"] == "crossings" else label(at, "time")
    axes.set(xlabel=clock, ylabel=f"chance of lasting, with {note}", ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if swept:
        colour_legend(figure, colours, ", ".join(label(result[name]) for name in swept))
    return figure
