"""Figures of periodic orbits, of their branches, and of sensitivities."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from xarray import Dataset

from saltus.studies.contents import drawn_names, pick_members, spread_members, swept_dimensions
from saltus.studies.figures.histories import trajectories
from saltus.studies.figures.maps import positions_along, value_map
from saltus.studies.figures.style import BLUE, DIVERGING, GREY, PALETTE, RED, label, new_figure, panels, plain
from saltus.studies.figures.sweeps import outcomes_over_plane
from saltus.studies.orbits.summaries import complex_multipliers, meanings

_MARKERS = {
    **{"period_doubling": "s", "fold": "o", "complex_crossing": "D", "branch_point": "P"},
    **{"grazing": "^", "sequence_change": "v", "corner": "*", "end": "X"},
}
# More than these cannot be told apart.
_MOST_POINTS, _MOST_CURVES, _MOST_PANELS = 5000, 20, 9
# Multipliers beyond this modulus would shrink the unit circle to a dot.
_WIDEST = 5.0


def orbit_figures(result: Dataset) -> dict[str, Figure]:
    swept, figures = swept_dimensions(result), {}
    shown = pick_members(result, spread_members(result.status.size, _MOST_POINTS), list(map(str, result.data_vars)))
    largest = np.hypot(result.multiplier_real, result.multiplier_imag).max("multiplier").drop_attrs(deep=False)
    names = [name for name in (*_varying(shown), "period", "friction_demand") if name in result][: _MOST_PANELS - 1]
    if result.status.size == 1:
        figures["orbit"] = _one_lap(result)
    elif len(swept) == 2 and result.sizes["member"] == 1 and len({name.startswith("initial_") for name in swept}) == 1:
        figures["outcomes"] = outcomes_over_plane(result, swept)
        figures["orbits"], grid = panels(len(names) + 1)
        for axes, variable in zip(grid, [*(result[name] for name in names), largest], strict=True):
            title = "largest |multiplier|" if variable is largest else None
            value_map(axes, variable.squeeze(drop=True).transpose(*swept), title)
    else:
        across = min(
            [*swept, *drawn_names(result), "period"],
            key=lambda name: name.startswith("initial_") * 2 + (name == "period"),
        )
        figures["orbits"] = _orbits_along(shown, across, names)
    figure, axes, values = _unit_circle(complex_multipliers(shown))
    for stable, colour, text in ((1, BLUE, "stable orbit"), (0, RED, "unstable orbit")):
        if (own := values[(shown.stable.values == stable) & ~np.isnan(values).all(axis=1)]).size:
            axes.plot(
                own.real.ravel(), own.imag.ravel(), "o", color=colour, ms=7 if len(values) == 1 else 2, label=text
            )
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside right center", frameon=False)
    return figures | {"multipliers": figure}


def branch_figures(result: Dataset) -> dict[str, Figure]:
    parameter, values = result[result.attrs["parameter"]], complex_multipliers(result)
    curves = [
        (label(result[name]), result[f"trajectory_{name}"].values) for name in _varying(result)[: _MOST_PANELS - 3]
    ]
    curves += [
        ("time per crossing" + label(result.period, ""), (result.period / result.least_crossings).values[:, None])
    ]
    curves += [("friction demand", result.friction_demand.values[:, None])] if "friction_demand" in result else []
    curves += [("largest |multiplier|", np.abs(values[:, :1]))]
    figure, grid = panels(len(curves))
    marks = list(zip(meanings(result.bifurcation_kind), result.bifurcation_point.values, strict=True))
    periods = np.unique(result.least_crossings).tolist()
    colours = {laps: PALETTE[index % len(PALETTE)] for index, laps in enumerate(periods)}
    for axes, (text, curve) in zip(grid, curves, strict=True):
        for points, stable in _stretches(result):
            colour = colours[int(result.least_crossings[points[0]])]
            axes.plot(
                parameter.values[points], curve[points], "-" if stable else "--", color=colour, lw=1.5 if stable else 1
            )
        for kind, point in marks:
            axes.plot(parameter.values[point], curve[point, -1], **_marker(kind))
        axes.set(xlabel=label(parameter), ylabel=text)
    grid[-1].axhline(1, color=GREY, lw=0.8, zorder=0)
    if np.nanmax(np.abs(values), initial=0) > _WIDEST:
        grid[-1].set_yscale("log")
        grid[-1].set_ylim(top=min(grid[-1].get_ylim()[1], 1e3))
    keys = [
        Line2D([], [], color=colour, label=f"{laps} crossing{'s' * (laps > 1)}") for laps, colour in colours.items()
    ]
    keys += [Line2D([], [], color="black", ls=line, label=text) for line, text in (("-", "stable"), ("--", "unstable"))]
    keys += [Line2D([], [], label=kind.replace("_", " "), **_marker(kind)) for kind in dict(marks)]
    figure.legend(handles=keys, loc="outside right center", frameon=False)

    first = result.branch.values == 0
    loci, axes, values = _unit_circle(values[first])
    shades = np.repeat(parameter.values[first], values.shape[1])
    dots = axes.scatter(values.real.ravel(), values.imag.ravel(), c=shades, s=9)
    loci.colorbar(dots, ax=axes, label=label(parameter))
    return {"branch": figure, "multipliers": loci}


def sensitivity_figures(result: Dataset) -> dict[str, Figure]:
    names = [str(name) for name in result.data_vars if name in ("sensitivity", "trajectory_sensitivity")]
    shown = pick_members(result, spread_members(result.status.size, _MOST_POINTS), names)
    known = shown.sensitivity.values[shown.sensitivity.notnull().all(["of", "by"]).values]
    figures = {"sensitivity": _matrix(result, np.median(known, axis=0) if len(known) else shown.sensitivity.values[0])}
    if "trajectory_sensitivity" in result:
        along = "output_time" if "output_time" in result.dims else "crossing"
        some = shown.trajectory_sensitivity.isel(picked=spread_members(shown.sizes["picked"], _MOST_CURVES))
        text = label(result.time) if along == "output_time" else "crossing (0 is the last)"
        figures["histories"] = _derivatives(result, text, result[along].values, some.transpose(along, ...).values, "-")
    if len(swept := swept_dimensions(result)) == 1:
        values = shown.sensitivity.values[:, None]
        figures["sweep"] = _derivatives(result, label(result[swept[0]]), shown[swept[0]].values, values, ".")
    return figures


def _varying(result: Dataset) -> list[str]:
    """The section's coordinates, but for those that are zero throughout."""
    names = list(map(str, result.of.values))
    return [name for name in names if (abs(result[name]) > 1e-12).any()] or names[:1]


def _one_lap(result: Dataset) -> Figure:
    from saltus.campaign.results import to_dataset
    from saltus.ensemble.ensemble import Ensemble
    from saltus.storage.provenance import restore

    model, values, settings = restore(result)
    values |= {name: result[name].item() for name in map(str, result.of.values)}
    times = np.ravel(settings.start_time)[0] + np.linspace(0, result.period.item(), 400 * (settings.crossings or 1) + 1)
    lap = Ensemble(model, values, settings.replace(times=times[:-1], record_events=100 * (settings.crossings or 1)))
    motion = to_dataset(lap, lap.run(0, 1))
    still = [name for name in map(str, model.states) if not np.ptp(motion[f"trajectory_{name}"].values)]
    return trajectories(
        motion.drop_vars([f"trajectory_{name}" for name in still[: len(model.states) - 1]]), "output_time"
    )


def _orbits_along(shown: Dataset, across: str, names: list[str]) -> Figure:
    curves = [(label(shown[name]), shown[name].values) for name in names if name != across]
    curves += [("largest |multiplier|", np.abs(complex_multipliers(shown)[:, 0]))]
    figure, grid = panels(len(curves))
    for axes, (text, values) in zip(grid, curves, strict=True):
        cells, places = np.unique(shown[across].values, return_inverse=True)
        places = positions_along(axes, shown[across][: len(cells)].copy(data=cells))[places]
        for stable, colour, face, name in ((1, BLUE, BLUE, "stable"), (0, RED, "none", "unstable")):
            own = shown.stable.values == stable
            axes.plot(places[own], values[own], "o", color=colour, mfc=face, ms=3.5, mew=0.7, label=name)
        axes.set_ylabel(text)
    grid[-1].axhline(1, color=GREY, lw=0.8, zorder=0)
    grid[-1].set_ylim(0, max(grid[-1].get_ylim()[1], 1.1))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _unit_circle(values: Any) -> tuple[Figure, Axes, Any]:
    """A figure of the circle, and the multipliers to draw on it."""
    figure, axes = new_figure(size=(6.6, 4.8))
    turn = np.linspace(0, 2 * np.pi, 361)
    axes.plot(np.cos(turn), np.sin(turn), color=GREY, lw=1, zorder=0)
    axes.set(xlabel="real part", ylabel="imaginary part", aspect="equal", adjustable="datalim")
    axes.set_title("Floquet multipliers" + f" of modulus up to {_WIDEST:g}" * bool((np.abs(values) > _WIDEST).any()))
    return figure, axes, np.where(np.abs(values) <= _WIDEST, values, np.nan)


def _marker(kind: str) -> dict[str, Any]:
    return {"marker": _MARKERS[kind], "ls": "", "mfc": "white", "mec": "black", "ms": 6, "zorder": 3}


def _stretches(result: Dataset) -> list[tuple[Any, bool]]:
    """Runs of points that share a branch and a stability, each with the point before it unless the curve jumps."""
    stable, branch = result.stable.values.copy(), result.branch.values
    # A located bifurcation is neither stable nor unstable, and ends the run before it.
    marked = np.setdiff1d(result.bifurcation_point.values, [0])
    stable[marked] = stable[marked - 1]
    places = np.column_stack([result[name].values for name in result.of.values])
    gaps = np.abs(np.diff(places, axis=0)).max(axis=1)
    jumps = (np.diff(branch) != 0) | (gaps > 3 * np.abs(places).max() / result.attrs["resolution"])
    runs = np.split(np.arange(len(stable)), np.flatnonzero(jumps | (np.diff(stable) != 0)) + 1)
    return [(np.r_[run[0] - 1, run] if run[0] and not jumps[run[0] - 1] else run, bool(stable[run[0]])) for run in runs]


def _matrix(result: Dataset, values: Any) -> Figure:
    rows, columns = values.shape
    figure, axes = new_figure(size=(3.2 + 0.75 * columns, 1.8 + 0.45 * rows))
    largest = float(np.nanmax(np.abs(values), initial=0)) or 1.0
    figure.colorbar(axes.imshow(values, cmap=DIVERGING, norm=CenteredNorm(0, largest), aspect="auto"), ax=axes)
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(value) > 0.6 * largest else "black"
        text = "none" if np.isnan(value) else f"{round(value / largest, 10) * largest + 0.0:.3g}"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=8)
    axes.set_xticks(range(columns), map(plain, result.by.values), rotation=45 * (columns > 4))
    axes.set_yticks(range(rows), [label(result[name]) for name in result.of.values])
    axes.set(
        xlabel="by", ylabel="of", title="median final derivative" if result.status.size > 1 else "final derivative"
    )
    return figure


def _derivatives(result: Dataset, across: str, places: Any, values: Any, style: str) -> Figure:
    """`values` is (place, curve, of, by). Each result has a panel, and each direction a colour."""
    figure, grid = panels(min(result.sizes["of"], _MOST_PANELS))
    colours = dict(zip(result.by.values, PALETTE, strict=False))
    for row, axes in enumerate(grid):
        for column, colour in enumerate(colours.values()):
            axes.plot(places, values[:, :, row, column], style, color=colour, lw=1.2, ms=3)
        axes.set(xlabel=across, ylabel=f"derivative of {label(result[result.of.values[row]])}")
    keys = [Line2D([], [], color=colour, label=plain(name)) for name, colour in colours.items()]
    figure.legend(handles=keys, title="by", loc="outside right center", frameon=False)
    return figure
