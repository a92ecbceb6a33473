"""One period of a gait: positions, the phase plane, normal forces, force ratios and the clearance."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from xarray import Dataset

from saltus.studies.figures.estimates import titled
from saltus.studies.figures.style import GREY, PALETTE, label, new_figure, plain

_DARK = "#222222"
_SIZE = (7.2, 4.2)


def figures(result: Dataset) -> dict[str, Figure]:
    asked, gait, drawn = json.loads(result.attrs["portrait"]), result.isel(member=0), {}
    rough = [contact for contact in asked["contacts"] if contact["friction"]]
    if asked["rates"]:
        drawn["positions"] = _against_time(gait, list(asked["rates"]))
        drawn["phase-plane"] = _phase_plane(gait, asked["rates"])
    if asked["contacts"]:
        forces = [contact["normal_force"] for contact in asked["contacts"]]
        drawn["normal-force"] = _against_time(gait, forces)
        drawn["normal-force"].axes[0].set_ylabel(label(gait[f"trajectory_{forces[0]}"], "normal_force"))
    if rough:
        drawn["force-ratio"] = _force_ratio(gait, rough)
    if asked["clearance"]:
        drawn["clearance"] = _against_time(gait, [asked["clearance"]])
        drawn["clearance"].axes[0].axhline(0, color=_DARK, lw=0.7)
    if not drawn:
        states = json.loads(result.attrs["saltus_model"])["states"]
        drawn["states"] = _against_time(gait, list(states))
    for figure in drawn.values():
        handles, words = figure.axes[0].get_legend_handles_labels()
        once = dict(sorted(zip(words, handles, strict=True), key=lambda entry: entry[0] not in asked["rates"]))
        figure.legend(once.values(), once, loc="outside right center", frameon=False)
    return titled(drawn, result)


def _labels(gait: Dataset, names: list[str]) -> str:
    return ", ".join(label(gait[f"trajectory_{name}"], name) for name in names)


def _over_the_period(gait: Dataset) -> tuple[Figure, Axes]:
    figure, axes = new_figure(size=_SIZE)
    axes.set_xlabel(label(gait["time"]))
    for start, end in _scuffs(gait):
        axes.axvspan(start, end, color=GREY, alpha=0.45, linewidth=0, label="scuffing")
    return figure, axes


def _scuffs(gait: Dataset) -> list[tuple[float, float]]:
    return list(zip(gait["scuff_start"].values, gait["scuff_end"].values, strict=True)) if "scuff_start" in gait else []


def _against_time(gait: Dataset, names: list[str]) -> Figure:
    figure, axes = _over_the_period(gait)
    for name in names:
        axes.plot(gait["output_time"].values, gait[f"trajectory_{name}"].values, label=plain(name))
    axes.set_ylabel(_labels(gait, names))
    return figure


def _phase_plane(gait: Dataset, rates: Mapping[str, str]) -> Figure:
    figure, axes = new_figure(size=(7.2, 5.0))
    times = gait["output_time"].values
    breaks = np.searchsorted(times, gait["event_time"].values)
    for pair, colour in zip(rates.items(), PALETTE * len(rates), strict=False):
        path, before, after = (
            np.array([gait[f"{p}_{name}"].values for name in pair]) for p in ("trajectory", "before", "after")
        )
        for start, end in _scuffs(gait):
            scuff = path[:, (times >= start) & (times <= end)]
            axes.plot(*scuff, color=GREY, lw=7, solid_capstyle="butt", zorder=1, label="scuffing")
        jumps = np.abs(after - before).max(axis=0) > 1e-9 * np.ptp(path)
        axes.plot(*np.insert(path, breaks[jumps], np.nan, axis=1), color=colour, label=plain(pair[0]))
        ahead = len(times) * 3 // 4
        arrow: dict[str, Any] = {"arrowstyle": "-|>", "color": colour, "mutation_scale": 16}
        axes.annotate("", tuple(path[:, ahead + 1]), tuple(path[:, ahead]), arrowprops=arrow)
        if jumps.any():
            axes.plot(*np.stack([before[:, jumps], after[:, jumps]], axis=1), "--", color=_DARK, lw=0.8, label="jump")
            axes.plot(*before[:, jumps], "X", color=_DARK, ms=8, label="just before impact")
            axes.plot(*after[:, jumps], "o", mfc="white", mec=_DARK, ms=6, label="just after impact")
    axes.set(xlabel=_labels(gait, list(rates)), ylabel=_labels(gait, list(rates.values())))
    return figure


def _force_ratio(gait: Dataset, contacts: list[dict[str, Any]]) -> Figure:
    figure, axes = _over_the_period(gait)
    mus = {gait[f"friction_{contact['name']}"].item() for contact in contacts}
    for contact, colour in zip(contacts, PALETTE, strict=False):
        name = contact["name"]
        own = f" at {plain(name)}" * (len(contacts) > 1)
        loaded = gait[f"trajectory_{contact['normal_force']}"].values > 0
        ratio = np.where(loaded, np.tan(gait[f"trajectory_{contact['force_angle']}"].values), np.nan)
        axes.plot(gait["output_time"].values, ratio, color=colour, label=f"force ratio{own}")
        if np.isfinite(impulses := gait[f"impulse_ratio_{name}"].values).any():
            axes.plot(
                gait["event_time"].values, impulses, "X", color=colour, mec=_DARK, ms=8, label=f"impulse ratio{own}"
            )
        mu = gait[f"friction_{name}"].item()
        for level in (mu, -mu):
            axes.axhline(level, color=_DARK, ls="--", lw=0.9, label=f"±μ{own * (len(mus) > 1)} = ±{mu:.4g}")
    axes.set_ylabel("tangential / normal")
    return figure
