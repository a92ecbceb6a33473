"""The figures of optimal control."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from xarray import Dataset

from saltus.studies.figures.style import BLUE, ORANGE, PALETTE, RED, YELLOW, label, new_figure, panels, plain


def figures(result: Dataset) -> dict[str, Figure]:
    drawn = {}
    if result.cost.count():
        states, controls = result.attrs["states"].split(), result.attrs["controls"].split()
        drawn["arcs"] = _arcs(result, [*states, *controls])
        drawn["costates"] = _arcs(result, [*(f"costate_{name}" for name in states), "hamiltonian"])
    drawn["costs"] = _costs(result)
    if "jump_solutions_set" in result and "jump_admissible_set" in result:
        drawn["jump"] = _jump(result)
    return drawn


def _arcs(result: Dataset, names: list[str]) -> Figure:
    """The best arc for each number of resets. Its jumps are dotted."""
    figure, grid = panels(len(names))
    times = result.output_time.values
    for place, count in enumerate(result.resets.values):
        row, colour = result.sel(resets=count), PALETTE[place % len(PALETTE)]
        moments = row.event_time.values[:count]
        for axes, name in zip(grid, names, strict=True) if np.isfinite(row.cost) else ():
            before, after = (row[f"{side}_{name}"].values[:count] for side in ("before", "after"))
            # Each reset adds the end of one arc, a gap, and the start of the next.
            places, added = (
                np.searchsorted(times, moments).repeat(3),
                np.stack([before, before * np.nan, after], axis=1),
            )
            line = (
                np.insert(times, places, moments.repeat(3)),
                np.insert(row[f"trajectory_{name}"].values, places, added.ravel()),
            )
            axes.plot(*line, color=colour, linewidth=1.5, label=f"{count}: {row.cost:.5g}")
            axes.vlines(moments, before, after, color=colour, linestyle=":", linewidth=1)
    for axes, name in zip(grid, names, strict=True):
        axes.set_xlabel(label(result.output_time, "time"))
        axes.set_ylabel(label(result[f"trajectory_{name}"], name.replace("costate_", "co-state of ")))
    figure.legend(*grid[0].get_legend_handles_labels(), title="resets: cost", loc="outside right center", frameon=False)
    return figure


def _costs(result: Dataset) -> Figure:
    figure, axes = new_figure()
    counts, others = result.resets.values, result.minimum_cost.values[:, 1:]
    marks: list[tuple[Any, Any, str, dict[str, Any]]] = [
        (counts, result.cost.values, "best", {"marker": "o", "color": BLUE}),
        (
            counts.repeat(others.shape[1]),
            others.ravel(),
            "other local minimum",
            {"marker": "_", "color": ORANGE, "ms": 14},
        ),
        (
            counts,
            result.crossing_cost.where(~(result.crossing_cost > result.cost)).values,
            "dropped: meets a guard",
            {"marker": "x", "color": RED},
        ),
    ]
    for across, costs, text, style in marks:
        if np.isfinite(costs).any():
            axes.plot(across, costs, linestyle="none", label=text, **style)
    axes.set_xticks(
        counts,
        [
            f"{count}" + "\nnone found" * bool(np.isnan(cost))
            for count, cost in zip(counts, result.cost.values, strict=True)
        ],
    )
    axes.set(xlabel="resets", ylabel="cost", xlim=(counts[0] - 0.5, counts[-1] + 0.5))
    if axes.lines:
        axes.legend(frameon=False)
    return figure


def _jump(result: Dataset) -> Figure:
    """The two sets of co-states whose intersection is the jump, as in the paper's figure 5."""
    states = result.attrs["states"].split()
    figure, axes = new_figure(
        size=(7, 6), subplot_kw={"projection": "3d", "computed_zorder": False} if len(states) == 3 else {}
    )
    sets = [
        ("admissible", YELLOW, "Ξ: consistent at the next reset"),
        ("solutions", BLUE, "$\\tilde\\Delta$: solves the jump conditions"),
    ]
    for name, colour, text in sets:
        points = np.moveaxis(result[f"jump_{name}_set"].values, -1, 0)
        if points.shape[-1] == 1:
            axes.plot(*points[..., 0], color=colour, linewidth=2.5, label=text)
        elif len(states) == 3:
            axes.plot_surface(
                *points, color=colour, alpha=0.75, shade=False, edgecolor="#77701080", linewidth=0.3, label=text
            )
    axes.plot(
        *(result[f"jump_costate_{name}"].values for name in states),
        "o",
        color=RED,
        label="the co-state after the reset",
    )
    axes.set(**{f"{axis}label": plain(f"co-state of {name}") for axis, name in zip("xyz", states, strict=False)})
    axes.locator_params(nbins=5)
    if len(states) == 3:
        axes.yaxis.labelpad = 12
        axes.set_box_aspect(None, zoom=0.88)  # leaves room for the third label
    figure.legend(loc="outside upper center", frameon=False)
    return figure
