"""Figures of members that differ by chance or by a table: scatter plots and histograms, coloured by outcome."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from xarray import DataArray, Dataset

from saltus.studies.contents import pick_members, spread_members
from saltus.studies.figures.style import flag_colours, label, new_figure, outcome_legend, panels, plain
from saltus.studies.outcomes import count_flags, flag_codes

# More points than this only hide each other.
MOST_POINTS = 20_000
# An outcome too rare to be among those still shows this many of its members.
_LEAST_POINTS = 20
_MOST_PAIRED = 4
_MOST_PANELS = 12
_MOST_BINS = 60


def outcomes_of_draws(result: Dataset, names: Sequence[str]) -> Figure:
    """Outcomes against what was drawn: each pair of a few quantities, else each one alone, else just the counts."""
    if not names:
        return _counts(result.status)
    if not 2 <= len(names) <= _MOST_PAIRED:
        return histograms(result, names[:_MOST_PANELS])
    shown = pick_members(result, shown_members(result.status, MOST_POINTS, _LEAST_POINTS), list(names))
    pairs = list(combinations(names, 2))
    figure, grid = panels(len(pairs))
    for axes, (across, up) in zip(grid, pairs, strict=True):
        scatter_outcomes(axes, shown[across].values, shown[up].values, shown.status)
        axes.set(xlabel=label(result[across]), ylabel=label(result[up]))
    note_sample(figure, shown, result)
    outcome_legend(figure, result.status)
    return figure


def histograms(result: Dataset, names: Sequence[str]) -> Figure:
    """A histogram of each variable over all members, stacked by outcome."""
    status = result.status
    colours, codes, outcomes = flag_colours(status), flag_codes(status), count_flags(status)
    figure, grid = panels(len(names))
    for axes, name in zip(grid, names, strict=True):
        values = result[name].broadcast_like(status).transpose(*status.dims).values.ravel()
        # What a diverged member holds is no result, and would stretch the axis beyond use.
        usable = np.isfinite(values) & (status.values.ravel() != codes.get("diverged", -1))
        values, of_member = values[usable], status.values.ravel()[usable]
        axes.set(xlabel=label(result[name]), ylabel="members")
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        if not values.size:
            continue
        if values.dtype.kind in "iu":
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        low, high, bins = _bins(values)
        edges, below = np.linspace(low, high, bins + 1), np.zeros(bins)
        for outcome in outcomes:
            top = below + np.histogram(values[of_member == codes[outcome]], bins, (low, high))[0]
            axes.stairs(top, edges, baseline=below, fill=True, color=colours[outcome], linewidth=0)
            below = top
        if left_out := status.size - values.size:
            axes.set_title(f"without {left_out:,} that diverged or have no value", fontsize="small")
    outcome_legend(figure, status)
    return figure


def shown_members(status: DataArray, most: int, least: int) -> np.ndarray:
    """The flat indices of about `most` members, with at least `least` of each outcome where there are so many."""
    flat, codes = status.values.ravel(), flag_codes(status)
    shown = spread_members(flat.size, most)
    for name, count in count_flags(status).items():
        if np.count_nonzero(flat[shown] == codes[name]) < min(least, count):
            shown = np.union1d(shown, np.flatnonzero(flat == codes[name])[spread_members(count, least)])
    return shown


def note_sample(figure: Figure, shown: Dataset, result: Dataset) -> None:
    if shown.status.size < result.status.size:
        figure.suptitle(f"{shown.status.size:,} of {result.status.size:,} members shown")


def scatter_outcomes(axes: Axes, across: np.ndarray, up: np.ndarray, status: DataArray) -> None:
    """Points coloured by outcome, the rarest on top."""
    colours, codes, counts = flag_colours(status), flag_codes(status), count_flags(status)
    size = np.clip(250 / math.sqrt(status.size), 1.8, 6)
    for name in sorted(counts, key=lambda name: -counts[name]):
        chosen = status.values == codes[name]
        axes.plot(across[chosen], up[chosen], "o", color=colours[name], ms=size, mew=0, rasterized=True)


def _counts(status: DataArray) -> Figure:
    counts, colours = count_flags(status), flag_colours(status)
    figure, axes = new_figure()
    axes.bar(list(map(plain, counts)), list(counts.values()), color=[colours[name] for name in counts])
    axes.set(xlabel="outcome", ylabel="members", xlim=(-1.5, len(counts) + 0.5))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    outcome_legend(figure, status)
    return figure


def _bins(values: np.ndarray) -> tuple[float, float, int]:
    low, high = float(values.min()), float(values.max())
    if values.dtype.kind in "iu":
        width = math.ceil((high - low + 1) / _MOST_BINS)
        bins = math.ceil((high - low + 1) / width)
        return low - 0.5, low - 0.5 + bins * width, bins
    # Values that differ by rounding alone are one value.
    if high - low <= 1e-12 * abs(high) + 1e-300:
        pad = 0.1 * abs(high) or 1.0
        return low - pad, high + pad, 21
    return low, high, min(_MOST_BINS, max(10, math.isqrt(values.size)))
