"""Figures of bifurcation diagrams."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from xarray import DataArray, Dataset

from saltus.campaign.results import flag_attributes
from saltus.studies.contents import drawn_names, pick_members, spread_members, swept_dimensions
from saltus.studies.figures.maps import outcome_map, positions_along, value_map
from saltus.studies.figures.style import (
    BLUE,
    GREY,
    colour_legend,
    flag_colours,
    label,
    new_figure,
    outcome_legend,
    panels,
)
from saltus.studies.outcomes import count_flags, flag_codes

# Periods with a colour of their own; the others share one.
_NAMED_PERIODS = 6
# Members drawn, which at 64 crossings each is more dots than a figure can show.
_MOST_MEMBERS = 20_000
_MOST_COORDINATES = 2


def figures(result: Dataset) -> dict[str, Figure]:
    parameters = [name for name in (*swept_dimensions(result), *drawn_names(result)) if not name.startswith("initial_")]
    result = result.assign(kind=_kinds(result))
    if len(parameters) == 2 and set(parameters) <= set(result.dims):
        return {"map": _over_plane(result, parameters)}
    names = [str(name) for name in result.data_vars if str(name).startswith("trajectory_")]
    names = [name for name in names if (abs(result[name]) > 1e-12).any()] or names[:1]
    lasted = np.flatnonzero(result.motion.values != flag_codes(result.motion)["ended"])
    flat = lasted[spread_members(len(lasted), _MOST_MEMBERS)]
    shown = pick_members(result, flat, [*names, "kind", "lyapunov", *parameters[:1]])
    return (
        {"diagram": _along(result, shown, parameters[0], names)} if parameters else {"section": _section(shown, names)}
    )


def _kinds(result: Dataset) -> DataArray:
    """The motions, with the commonest periods told apart."""
    periods, motions = result.least_crossings.values, list(flag_codes(result.motion))[1:]
    found, counts = np.unique(periods[periods > 0], return_counts=True)
    named = np.sort(found[np.argsort(-counts, kind="stable")[:_NAMED_PERIODS]])
    # Chaos comes second, so that it has the same colour in every diagram.
    names = ["period_1", motions[0], *(f"period_{n}" for n in named if n > 1), "other_periods", *motions[1:]]
    codes = np.array([names.index(name) for name in ("other_periods", *motions)])[result.motion.values]
    for period in {1, *named}:
        codes[periods == period] = names.index(f"period_{period}")
    return DataArray(codes, result.motion.coords, result.motion.dims, attrs=flag_attributes(names))


def _dots(axes: Axes, shown: Dataset, across: np.ndarray, up: np.ndarray, size: float = 1.0) -> None:
    colours, codes = flag_colours(shown.kind), flag_codes(shown.kind)
    for name in sorted(count_flags(shown.kind), key=lambda name: "period" in name and name != "aperiodic"):
        own = shown.kind.values == codes[name]
        dots = np.column_stack([np.broadcast_to(across, up.shape)[own].ravel(), up[own].ravel()])
        periodic = name.startswith(("period", "other"))
        dots = np.unique(dots.round(9), axis=0) if periodic else dots
        width = max(size * (2.6 if periodic else 1.0), 12 / up.size**0.25)  # a few dots must be seen too
        axes.plot(*dots.T, ".", color=colours[name], ms=width, mew=0, rasterized=True)


def _legend(figure: Figure, shown: Dataset) -> None:
    colours = flag_colours(shown.kind)
    names = sorted(count_flags(shown.kind), key=lambda name: not name.startswith(("period", "other")))
    if names:
        colour_legend(figure, {name.replace("_", " "): colours[name] for name in names}, "motion")
    else:
        figure.suptitle("every member ended")


def _along(result: Dataset, shown: Dataset, parameter: str, names: list[str]) -> Figure:
    names, counted = names[:_MOST_COORDINATES], "attractors" in result and result.attractors.dims == (parameter,)
    heights = [2.4] * len(names) + [1.5] + [0.8] * counted
    figure, grid = new_figure(len(heights), size=(8.5, 0.8 + sum(heights)), sharex=True, height_ratios=heights)
    cells = result[parameter].values.ravel()
    order = np.argsort(cells)
    places = positions_along(grid[-1], DataArray(cells, name=parameter, attrs=result[parameter].attrs))
    across = places[order[np.searchsorted(cells, shown[parameter].values, sorter=order)]][:, None]
    for axes, name in zip(grid, names, strict=False):
        _dots(axes, shown, across, shown[name].values)
        axes.set_ylabel(label(result[name], name.removeprefix("trajectory_")))
    axes = grid[len(names)]
    _dots(axes, shown, across, shown.lyapunov.values[:, None], size=1.5)
    axes.axhline(0, color=GREY, lw=0.8, zorder=0)
    axes.set_ylabel(label(result.lyapunov, "Lyapunov\nexponent"))
    if counted:
        grid[-1].step(np.sort(places), result.attractors.values[np.argsort(places)], where="mid", color=BLUE, lw=1)
        grid[-1].set(ylabel="attractors", ylim=(-0.3, int(result.attractors.max()) + 0.5))
        grid[-1].yaxis.set_major_locator(MaxNLocator(4, integer=True))
    _legend(figure, shown)
    return figure


def _section(shown: Dataset, names: list[str]) -> Figure:
    """The first two coordinates, or a single one against its value at the crossing before."""
    figure, axes = new_figure(size=(7.2, 5.0))
    across, up = (shown[name] for name in (names * 2)[:2])
    texts = [label(variable, str(variable.name).removeprefix("trajectory_")) for variable in (across, up)]
    if len(names) == 1:
        across, up, texts[1] = across[:, :-1], up[:, 1:], f"next {texts[1]}"
    _dots(axes, shown, across.values, up.values, size=3)
    axes.set(xlabel=texts[0], ylabel=texts[1])
    _legend(figure, shown)
    return figure


def _over_plane(result: Dataset, plane: list[str]) -> Figure:
    """Where starts settle differently, the motion is that of the first."""
    others = [name for name in result.motion.dims if name not in plane]
    figure, grid = panels(2 + bool("attractors" in result and result.attractors.max() > 1))
    kinds = result.kind.isel(dict.fromkeys(others, 0)).transpose(*plane)
    outcome_map(grid[0], kinds)
    outcome_legend(figure, kinds, "motion")
    largest = result.lyapunov.max(others, keep_attrs=True).transpose(*plane)
    value_map(grid[1], largest, "largest Lyapunov exponent", centre=0, cmap="RdBu_r")
    for axes in grid[2:]:
        value_map(axes, result.attractors.transpose(*plane))
    return figure
