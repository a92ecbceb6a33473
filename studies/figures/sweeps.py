"""Figures of an ensemble along the dimensions that a Grid or an Axis gave it."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from xarray import DataArray, Dataset

from saltus.studies.contents import pick_members
from saltus.studies.figures.maps import outcome_map, positions_along, thinned, value_map
from saltus.studies.figures.members import MOST_POINTS, note_sample, scatter_outcomes, shown_members
from saltus.studies.figures.style import flag_colours, label, new_figure, outcome_legend, panels, plain
from saltus.studies.outcomes import flag_codes, flag_shares

# Points along a curve: more than a figure has pixels across.
_MOST_ALONG = 2000
# Cells along the side of a small panel, likewise.
_MOST_IN_PANEL = 600
_MOST_MARKERS = 40


def outcomes_over_plane(result: Dataset, plane: Sequence[str]) -> Figure:
    figure, axes = new_figure(size=(8.0, 5.4))
    outcome_map(axes, _on(result.status, plane))
    outcome_legend(figure, result.status)
    return figure


def finals_over_plane(result: Dataset, plane: Sequence[str], names: Sequence[str]) -> Figure:
    figure, grid = panels(len(names))
    sound = thinned(_on(result.status, plane), _MOST_IN_PANEL) != flag_codes(result.status).get("diverged", -1)
    for axes, name in zip(grid, names, strict=True):
        values = thinned(_on(result[name], plane), _MOST_IN_PANEL)
        value_map(axes, values.copy(data=np.where(sound, values, np.nan)))
        axes.set_title(plain(name))
    figure.suptitle("final values")
    figure.set_layout_engine("constrained", wspace=0.08)
    return figure


def shares_over_plane(result: Dataset, swept: Sequence[str]) -> Figure:
    """A map of each outcome's share over the two longest dimensions."""
    longest = sorted(swept, key=lambda name: -result.sizes[name])[:2]
    plane = [name for name in swept if name in longest]
    shares = flag_shares(result.status, plane)
    figure, grid = panels(len(shares))
    for axes, (name, share) in zip(grid, shares.items(), strict=True):
        value_map(axes, (100 * share).drop_attrs(deep=False), "share (%)", vmin=0, vmax=100)
        axes.set_title(plain(name))
    pooled = [str(name) for name, length in result.status.sizes.items() if name not in plane and length > 1]
    figure.suptitle(plain(f"shares over {', '.join(pooled)}"))
    return figure


def shares_along(result: Dataset, dimension: str) -> Figure:
    """Each outcome's share along one dimension. On a very long one, neighbouring cells are pooled."""
    figure, axes = new_figure(size=(7.6, 4.4))
    places = positions_along(axes, result[dimension])
    order = np.argsort(places, kind="stable")
    starts = np.arange(0, len(places), math.ceil(len(places) / _MOST_ALONG))
    widths = np.diff(starts, append=len(places))

    def pooled(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[order], starts) / widths

    colours = flag_colours(result.status)
    joined = "-" if result[dimension].dtype.kind in "iuf" else ""
    marked = "o" if len(starts) <= _MOST_MARKERS or not joined else ""
    for name, share in flag_shares(result.status, [dimension]).items():
        axes.plot(pooled(places), pooled(share.values), marked + joined, color=colours[name], ms=5)
    axes.set(ylabel="share of members", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    outcome_legend(figure, result.status)
    return figure


def finals_along(result: Dataset, dimension: str, names: Sequence[str]) -> Figure:
    status = result.status
    flat = shown_members(status, MOST_POINTS, 1)
    shown = pick_members(result, flat, list(names))
    cells = np.unravel_index(flat, status.shape)[status.dims.index(dimension)]
    sound = shown.status != flag_codes(status).get("diverged", -1)
    figure, grid = panels(len(names))
    for axes, name in zip(grid, names, strict=True):
        places = positions_along(axes, result[dimension])
        scatter_outcomes(axes, places[cells], shown[name].where(sound).values, shown.status)
        axes.set_ylabel(label(result[name]))
    note_sample(figure, shown, result)
    outcome_legend(figure, status)
    return figure


def _on(variable: DataArray, plane: Sequence[str]) -> DataArray:
    return variable.isel({name: 0 for name in variable.dims if name not in plane}).transpose(*plane)
