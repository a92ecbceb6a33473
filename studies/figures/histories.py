"""Figures of members over time: trajectories, kept section crossings and event logs."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from xarray import DataArray, Dataset

from saltus.studies.contents import pick_members
from saltus.studies.figures.members import note_sample, shown_members
from saltus.studies.figures.style import (
    BLUE,
    colour_legend,
    flag_colours,
    label,
    new_figure,
    outcome_colours,
    outcome_legend,
    panels,
    plain,
)
from saltus.studies.outcomes import count_flags, flag_codes, is_flag

# More curves, rows or panels than these cannot be told apart.
_MOST_MEMBERS = 40
_MOST_PANELS = 16
_MOST_EVENT_LINES = 300
# More lines across a panel would paint it over, so they become ticks along its top.
_MOST_FULL_LINES = 60


def trajectories(result: Dataset, dimension: str) -> Figure:
    """Each recorded quantity along `output_time` or `crossing`. One member alone is drawn with its events."""
    names = [str(name) for name in result.data_vars if dimension in result[name].dims]
    names = [name for name in names if name.startswith("trajectory_") and name != "trajectory_time"]
    alone = result.status.size == 1
    modes = [name for name in names if is_flag(result[name]) and len(flag_codes(result[name])) > 1 and alone]
    names = [name for name in names if not is_flag(result[name])]
    if alone and len(names) + len(modes) > _MOST_PANELS:  # such as the forces at a contact that never closes
        names = [name for name in names if result[name].min() < result[name].max()] or names
    names = names[: _MOST_PANELS - len(modes)] + modes
    logs = [str(name) for name in result.data_vars if "event" in result[name].dims and dimension == "output_time"]
    shown = pick_members(result, shown_members(result.status, _MOST_MEMBERS, 1), names + logs)
    colours = {code: flag_colours(shown.status)[name] for name, code in flag_codes(shown.status).items()}
    clock = label(result.time) if dimension == "output_time" else "crossing (0 is the last)"
    columns = 1 if len(names) <= 4 else 2
    figure, grid = panels(len(names), columns, sharex=True)
    figure.set_size_inches(6 + 2.5 * columns, 1.4 + 1.7 * math.ceil(len(names) / columns))
    for axes, name in zip(grid, names, strict=True):
        quantity = name.removeprefix("trajectory_")
        axes.set(xlabel=clock, ylabel=label(result[name], quantity))
        axes.tick_params(labelbottom=True)
        if is_flag(result[name]):
            _draw_modes(axes, shown[name].isel(picked=0))
            continue
        if dimension == "crossing":
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        for index in range(shown.status.size):
            member = shown.isel(picked=index)
            colour = BLUE if alone else colours[int(member.status)]
            line = ".-" if dimension == "crossing" or result.sizes[dimension] < 3 else "-"
            axes.plot(*_through_events(member, quantity, dimension), line, color=colour, lw=1.3 if alone else 0.7)
    if alone and logs:
        _mark_events(figure, grid, shown.isel(picked=0))
    elif not alone:
        outcome_legend(figure, result.status)
        note_sample(figure, shown, result)
    return figure


def event_log(result: Dataset) -> Figure:
    """One row a member, with a tick at each logged event."""
    flat = shown_members(result.status, _MOST_MEMBERS, 1)
    shown = pick_members(result, flat, ["event_time", "event_name"]).transpose("picked", "event")
    figure, axes = new_figure(size=(8.5, 2.4 + 0.08 * len(flat)))
    colours, codes = _event_colours(shown.event_name), flag_codes(shown.event_name)
    for name, colour in colours.items():
        rows, places = np.nonzero(shown.event_name.values == codes[name])
        axes.plot(shown.event_time.values[rows, places], rows, "|", color=colour, ms=6, mew=1.5)
    rows = np.arange(0, len(flat), max(1, len(flat) // 10))
    axes.set_yticks(rows, map(str, flat[rows]))
    axes.set(xlabel=label(result.time), ylabel="member", ylim=(-1, len(flat)))
    if colours:
        colour_legend(figure, colours, "event")
    else:
        axes.set_title("no events")
    note_sample(figure, shown, result)
    return figure


def _through_events(member: Dataset, quantity: str, dimension: str) -> tuple[np.ndarray, np.ndarray]:
    """A trajectory with the logged states at its events put in, so that corners and jumps are sharp."""
    times, values = member[dimension].values, member[f"trajectory_{quantity}"].values
    if f"before_{quantity}" not in member.variables:
        return times, values
    inside = ((member.event_time >= times[0]) & (member.event_time <= times[-1])).values
    sides = np.stack([member[f"{side}_{quantity}"].values[inside] for side in ("before", "after")], axis=1)
    # An output at the instant of an event is taken after it, so the event's states go first.
    times = np.concatenate([np.repeat(member.event_time.values[inside], 2), times])
    order = np.argsort(times, kind="stable")
    return times[order], np.concatenate([sides.ravel(), values])[order]


def _draw_modes(axes: Axes, modes: DataArray) -> None:
    entered, codes = list(count_flags(modes)), flag_codes(modes)
    rows = np.full(modes.size, np.nan)
    for row, name in enumerate(entered):
        rows[modes.values == codes[name]] = row
    axes.step(modes.output_time, rows, where="post", color=BLUE)
    axes.set_yticks(range(len(entered)), map(plain, entered))


def _event_colours(names: DataArray) -> dict[str, str]:
    """Of the events that occur. The first colour is the trajectory's, so they do without it."""
    colours = outcome_colours(["finished", *(f"event {name}" for name in count_flags(names))])
    return {name: colours[f"event {name}"] for name in count_flags(names)}


def _mark_events(figure: Figure, grid: list[Axes], member: Dataset) -> None:
    log = member.isel(event=slice(_MOST_EVENT_LINES))
    colours, codes = _event_colours(log.event_name), flag_codes(log.event_name)
    foot = 0 if int(log.event_time.count()) <= _MOST_FULL_LINES else 0.96
    for axes in grid:
        for name, colour in colours.items():
            times = log.event_time.values[log.event_name.values == codes[name]]
            axes.vlines(times, foot, 1, transform=axes.get_xaxis_transform(), color=colour, lw=0.8, zorder=1)
    if colours:
        cut = int(member.event_time.count()) > _MOST_EVENT_LINES
        colour_legend(figure, colours, f"first {_MOST_EVENT_LINES} events" if cut else "event")
