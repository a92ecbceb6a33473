"""Shares with their intervals, along no, one or several axes."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from xarray import DataArray, Dataset

from saltus.studies.figures.maps import positions_along, thinned, value_map
from saltus.studies.figures.style import PALETTE, colour_legend, label, new_figure, panels, plain

# A second axis no longer than this is drawn as so many curves.
MOST_CURVES = 7
_MOST_MARKERS, _MOST_ALONG, _MOST_PANELS = 40, 2000, 9

Ends = tuple[DataArray, ...]


def ends_of(result: Dataset, name: str) -> Ends:
    """A share and the ends of its interval, without the dimensions of one cell."""
    return tuple(result[name + end].squeeze(drop=True) for end in ("", "_low", "_high"))


def interval_note(level: float | None) -> str:
    return "bounds from the grid" if level is None else f"{100 * level:.4g}% intervals"


def place_text(coordinate: DataArray) -> str:
    value = coordinate.item()
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def shares_figure(shares: Mapping[str, Ends], colours: Mapping[str, str], quantity: str, note: str) -> Figure:
    """Bars, curves with bands, or maps, as the shares have no, one or more dimensions."""
    first = next(iter(shares.values()))[0]
    dims = sorted(map(str, first.dims), key=lambda name: -first.sizes[name])
    if len(dims) == 2 and len(shares) == 1 and first.sizes[dims[1]] <= MOST_CURVES:
        (ends,), places = shares.values(), first[dims[1]]
        curves = {place_text(place): tuple(end.isel({dims[1]: i}) for end in ends) for i, place in enumerate(places)}
        return _curves(curves, dict(zip(curves, PALETTE, strict=False)), quantity, note, label(places))
    if len(dims) >= 2:
        return _maps({name: ends[0] for name, ends in shares.items()}, dims, quantity)
    return _curves(shares, colours, quantity, note, "outcome") if dims else _bars(shares, colours, quantity, note)


def _bars(shares: Mapping[str, Ends], colours: Mapping[str, str], quantity: str, note: str) -> Figure:
    figure, axes = new_figure(size=(6.8, 1.5 + 0.4 * len(shares)))
    value, low, high = np.array([[float(end) for end in ends] for ends in shares.values()]).T
    errors = np.maximum([value - low, high - value], 0)
    axes.barh(list(map(plain, shares)), value, 0.6, color=[colours[name] for name in shares], xerr=errors, capsize=4)
    axes.invert_yaxis()
    axes.set(xlabel=plain(f"{quantity}, with {note}"), ylabel="outcome", xlim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _curves(shares: Mapping[str, Ends], colours: Mapping[str, str], quantity: str, note: str, legend: str) -> Figure:
    figure, axes = new_figure(size=(7.4, 4.4))
    for name, ends in shares.items():
        _band(axes, tuple(thinned(end, _MOST_ALONG) for end in ends), colours[name])
    axes.set_ylabel(plain(f"{quantity}, with {note}"))
    axes.set_ylim(-0.02 * axes.get_ylim()[1], None)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if len(shares) > 1:
        colour_legend(figure, {name: colours[name] for name in shares}, legend)
    return figure


def _band(axes: Axes, ends: Ends, colour: str) -> None:
    value, low, high = (end.values for end in ends)
    coordinate = ends[0][ends[0].dims[0]]
    places = positions_along(axes, coordinate)
    if coordinate.dtype.kind in "iuf":
        axes.fill_between(places, low, high, color=colour, alpha=0.25, linewidth=0)
        axes.plot(places, value, "o-" if len(places) <= _MOST_MARKERS else "-", color=colour, ms=3.5)
    else:
        axes.errorbar(places, value, np.maximum([value - low, high - value], 0), fmt="o", color=colour, capsize=3)


def _maps(shares: Mapping[str, DataArray], dims: list[str], quantity: str) -> Figure:
    figure, grid = panels(min(len(shares), _MOST_PANELS))
    for axes, (name, share) in zip(grid, shares.items(), strict=False):
        value_map(axes, (100 * share.mean(dims[2:])).drop_attrs(deep=False), f"{quantity} (%)", vmin=0, vmax=100)
        axes.set_title(plain(name if len(shares) > 1 else ""))
    figure.suptitle(plain(f"mean over {', '.join(dims[2:])}" if dims[2:] else ""))
    return figure


def titled(figures: dict[str, Figure], result: Dataset) -> dict[str, Figure]:
    for figure in figures.values():
        figure.suptitle(": ".join(filter(None, [plain(result.attrs.get("model", "")), figure.get_suptitle()])))
    return figures
