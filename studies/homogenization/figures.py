"""The figures of the study `homogenization`, after figures 3 and 4 of Rijnen et al."""

import json

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from xarray import Dataset

from saltus.studies.figures.style import BLUE, GREEN, GREY, PALETTE, RED, label, new_figure, plain

_LOOKS = {
    "nominal": ("nominal α", BLUE, "-"),
    "perturbed": ("perturbed x", RED, "-"),
    "approximation": ("first order α + z", GREEN, "--"),
}


def figures(result: Dataset) -> dict[str, Figure]:
    drawn = {"error": _error(result), "motion": _motion(result)}
    for figure in drawn.values():
        figure.suptitle(plain(result.attrs["model"]))
    return drawn


def _error(result: Dataset) -> Figure:
    figure, (left, right) = new_figure(1, 2, (10, 4.2))
    for time, colour in zip(result["at"].values, PALETTE * result.sizes["at"], strict=False):
        one = result.sel(at=time)
        left.plot(one.epsilon, one.error_norm, "o", color=colour, markersize=4, label=f"‖x − α‖ at t = {time:.4g}")
        left.plot(one.epsilon, one.approximation_norm, color=colour, label=f"‖εz‖ at t = {time:.4g}")
        name = f"t = {time:.4g}: order {one.remainder_order.item():.2f}"
        right.plot(one.epsilon, one.remainder.where(one.remainder > 0), "o-", color=colour, markersize=3, label=name)
    left.set(xlabel="ε", ylabel="Euclidean norm of the error", xlim=0, ylim=0)
    right.set(xlabel="ε", ylabel="remainder ‖x − α − εz‖", xscale="log", yscale="log")
    for axes in (left, right):
        axes.legend(frameon=False)
    return figure


def _motion(result: Dataset) -> Figure:
    figure = Figure(figsize=(10, 8 if "outline" in result else 5), layout="constrained")
    if "outline" in result:
        top, bottom = figure.subfigures(2, height_ratios=(3, 5), squeeze=False).flat
        _snapshots(top.subplots(3, result.sizes["snapshot"], sharex=True, sharey=True, squeeze=False), result)
    norms, bars = (bottom if "outline" in result else figure).subplots(2, sharex=True, height_ratios=(3, 1))
    for motion, (name, colour, line) in _LOOKS.items():
        norm = np.linalg.norm(result.trajectory.sel(motion=motion), axis=-1)
        norms.plot(result.output_time, norm, line, color=colour, label=name)
    for time in result["at"].values:
        norms.axvline(time, color=GREY, linewidth=0.8, zorder=0)
    norms.set_ylabel("Euclidean norm of the state")
    norms.legend(frameon=False)
    norms.spines[["top", "right"]].set_visible(False)
    _descriptors(bars, result)
    return figure


def _snapshots(grid: np.ndarray, result: Dataset) -> None:
    for row, (motion, (name, colour, _)) in zip(grid, _LOOKS.items(), strict=True):
        row[0].set_ylabel(name.replace(" α", "\nα").replace(" x", "\nx"), color=colour, fontsize="small")
        for axes, points in zip(row, result.outline.sel(motion=motion).values, strict=True):
            axes.plot(*points.T, color=colour, linewidth=1.2)
            axes.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
    for axes, time in zip(grid[0], result.snapshot.values, strict=True):
        axes.set_title(f"t = {time:.3g}", fontsize="medium")


def _descriptors(axes: Axes, result: Dataset) -> None:
    """One bar for each bit of the mode descriptor: black from that guard's firing until the next macro event."""
    guards, rows, times = json.loads(result.attrs["guards"]), [], result.output_time.values
    characters = np.array([0, *map(len, guards)])
    for run in result["run"].values:
        one = result.sel(run=run)
        macro = one.macro.values
        descriptor = np.where(one.micro.values > 0, one.descriptor.values, (1 << characters[macro]) - 1)
        for bit in range(characters.max()):
            names = {event[bit] for event in guards if bit < len(event)}
            rows.append(plain(f"{run}: {names.pop() if len(names) == 1 else f'guard {bit + 1}'}"))
            for marked, colour in ((macro >= 0, "white"), ((descriptor >> bit & 1 > 0) & (macro >= 0), "black")):
                middle = len(rows) - 1
                axes.fill_between(times, middle - 0.35, middle + 0.35, marked, facecolor=colour, edgecolor="black")
    axes.set_yticks(range(len(rows)), rows, fontsize="small")
    axes.invert_yaxis()
    axes.set_xlabel(label(result.output_time, "time"))
    axes.set_title("mode descriptors (black = 1, white = 0)", fontsize="small", loc="left")
    axes.spines[["top", "right", "left"]].set_visible(False)
