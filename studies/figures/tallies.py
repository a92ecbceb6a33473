"""The figures of a summary-only result."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from xarray import Dataset

from saltus.studies.figures import style
from saltus.studies.outcomes import percent
from saltus.studies.tallies import cell_dimensions, counted_variables, outcome_counts

_MOST_PANELS = 12


def figures(result: Dataset) -> dict[str, Figure]:
    drawn = {"outcomes": _outcomes(result)}
    if names := counted_variables(result)[:_MOST_PANELS]:
        drawn["histograms"] = _histograms(result, names)
    for figure in drawn.values():
        figure.suptitle(style.plain(f"{result.attrs['model']}: {sum(outcome_counts(result).values()):,} members"))
    return drawn


def _outcomes(result: Dataset) -> Figure:
    """The share of each outcome along each axis, or else overall."""
    counts, swept = outcome_counts(result), [name for name in cell_dimensions(result) if result.sizes[name] > 1]
    colours = {name: colour for name, colour in style.outcome_colours(counts).items() if counts[name]}
    shares = {name: counts[name] / sum(counts.values()) for name in colours}
    figure, panels = style.panels(len(swept) or 1)
    for axes, dimension in zip(panels, swept, strict=False):
        along = result["members"].sum([name for name in cell_dimensions(result) if name != dimension])
        places: Any = result[dimension].values
        if numeric := places.dtype.kind in "fiu":
            along = along.sortby(dimension)
        places = along[dimension].values if numeric else [style.plain(place) for place in places]
        for name, colour in colours.items():
            share = 100 * along.sel(outcome=name) / along.sum("outcome")
            axes.plot(places, share, color=colour, marker="o" if len(places) < 50 else "", linestyle="-" * numeric)
        axes.set(xlabel=style.label(result[dimension]), ylabel="share of members (%)")
    if not swept:
        panels[0].bar(list(map(style.plain, colours)), [100 * s for s in shares.values()], color=list(colours.values()))
        panels[0].set(xlabel="outcome", ylabel="share of members (%)")
    style.colour_legend(figure, {f"{name}  {percent(shares[name])}": colours[name] for name in colours}, "outcome")
    return figure


def _histograms(result: Dataset, names: list[str]) -> Figure:
    """On a logarithmic scale, since a run this large is made for its tails."""
    figure, panels = style.panels(len(names))
    for axes, name in zip(panels, names, strict=True):
        counts, edges = result[f"{name}_histogram"].sum(cell_dimensions(result)).values, result[f"{name}_edges"].values
        if np.isinf(edges[0]):
            axes.set_title(f"{counts[0]:,} below and {counts[-1]:,} above", fontsize="medium")
            counts, edges = counts[1:-1], edges[1:-1]
        elif (value := float(result[f"{name}_lowest"][0])) == float(result[f"{name}_highest"][0]):
            edges = value + np.array([-0.5, 0.5])
            axes.set_xticks([value])
        axes.stairs(counts, edges, fill=True, color=style.BLUE)
        axes.set(xlabel=style.label(result[f"{name}_edges"], name), ylabel="members", ylim=(0.5, 2 * counts.max() + 1))
        axes.set_yscale("log")
    return figure
