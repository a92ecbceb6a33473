"""The figures of a comparison, after those of its ensemble."""

import json

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from xarray import DataArray, Dataset

from saltus.studies.comparison.findings import conclude
from saltus.studies.comparison.ladder import MOST
from saltus.studies.contents import drawn_names, pick_members, spread_members, swept_dimensions
from saltus.studies.figures import ensemble
from saltus.studies.figures.style import BLUE, GREY, ORANGE, RED, flag_colours, label, new_figure, panels, plain
from saltus.studies.outcomes import count_flags, flag_codes

_MOST_POINTS, _MOST_STATES, _MOST_CONES = 5000, 12, 8
_THEORIES = (("", "homogenization", BLUE, "o-"), ("single_", "single saltation matrix", ORANGE, "s--"))
_EPSILON = "ε, the scale of the ensemble's perturbation"


def figures(result: Dataset) -> dict[str, Figure]:
    result, drawn = conclude(result), {}
    if "standing" in result:
        drawn["remainder"] = _remainder(result)
    if result.sizes.get("cone", 0) > 1:
        drawn["cones"] = _cones(result)
    if "deviation_quantile" in result:
        drawn["distributions"] = _distributions(result)
    for kind, name in (("basin", "basin"), ("grip", "margin")):
        if f"{kind}_confusion" in result:
            drawn[name] = _map(result, kind)
    for figure in drawn.values():
        figure.suptitle(f"{plain(result.attrs['model'])}: {figure.get_suptitle()}")
    return ensemble.figures(result.drop_vars(json.loads(result.attrs["comparison_names"]), errors="ignore")) | drawn


def _theories(result: Dataset) -> tuple[tuple[str, str, str, str], ...]:
    """Where no impacts coincide, the two are one."""
    if "violations" in result.attrs:
        return ()
    return _THEORIES[: 1 + any(len(event["guards"]) > 1 for event in json.loads(result.attrs["macro_events"]))]


def _remainder(result: Dataset) -> Figure:
    figure, (norms, shares, standings) = new_figure(1, 3, (14, 5))
    scale = result.perturbation_scale
    norms.plot(scale, result.scaled_deviation, ".-", color="#666666", label="deviation from the nominal")
    shares.plot(scale, result.scaled_compared_share, ".-", color="#666666", label="within the assumptions")
    for prefix, name, colour, line in _theories(result):
        order, curve = result[f"{prefix}remainder_order"].item(), result[f"scaled_{prefix}remainder"]
        fitted = f": order {order:.2f}" * bool(np.isfinite(order))
        norms.plot(scale, curve, line, color=colour, markersize=3, label=f"remainder, {name}{fitted}")
        accurate = f"{name} within {100 * result.attrs['accuracy']:.3g}%"
        shares.plot(scale, result[f"scaled_{prefix}accurate_share"], line, color=colour, markersize=3, label=accurate)
    norms.axhline(result.integration_error, color=GREY, linestyle=":", label="allowance for the integrator's error")
    norms.set(xscale="log", yscale="log", xlabel=_EPSILON, ylabel="Euclidean norm, root mean square")
    shares.axhline(MOST, color=GREY, linestyle=":")
    shares.set(xscale="log", xlabel=_EPSILON, ylabel="share of the scaled members", ylim=(-0.02, 1.02))
    norms.legend(frameon=False, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1))
    shares.legend(frameon=False, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1))
    counts = dict.fromkeys(result.standing_name.values[:4].tolist(), 0) | count_flags(result.standing)
    bars = standings.barh([name.replace("_", " ") for name in counts], list(counts.values()), color=BLUE)
    standings.bar_label(bars, [f" {count:,}" for count in counts.values()])
    standings.set(xlabel="members of the ensemble", xmargin=0.2)
    standings.invert_yaxis()
    standings.locator_params(axis="x", nbins=4)
    theory = "outside the theory" if "violations" in result.attrs else "against the homogenization"
    figure.suptitle(f"{theory}, at t = {result.attrs['horizon']:.4g}")
    return figure


def _cones(result: Dataset) -> Figure:
    figure, (orders, table) = new_figure(1, 2, (13, 3.4 + 0.2 * result.sizes["cone"]))
    places, names = np.arange(result.sizes["cone"]), result.cone.values
    for (prefix, name, colour, line), offset in zip(_theories(result), (-0.12, 0.12), strict=False):
        _intervals(
            orders, result, f"cone_{prefix}remainder_order", places + offset, color=colour, fmt=line[0], label=name
        )
    orders.set_yticks(places, [plain(f"{place + 1}: {name:.70}") for place, name in enumerate(names)], fontsize="small")
    orders.set(xlabel="order of the remainder in ε", ylabel="predicted cone", ylim=(len(places) - 0.5, -0.5))
    orders.axvline(2, color=GREY, zorder=0)
    figure.legend(frameon=False, loc="outside lower left", ncols=2)
    numbers = [str(place + 1) for place in places]
    columns = [*numbers[: result.sizes["observed_cone"] - 1], "other"]
    _confusion(table, result.cone_confusion.values, numbers, columns, len(places) <= _MOST_CONES)
    table.set(xlabel="observed order", ylabel="predicted cone")
    figure.suptitle("the order of the impacts")
    return figure


def _distributions(result: Dataset) -> Figure:
    names, units = result.compared_state.values[:_MOST_STATES], json.loads(result.compared_state.attrs["state_units"])
    figure, grid = panels(len(names), 4)
    for axes, name, unit in zip(grid, names, units, strict=False):
        one = result.sel(compared_state=name)
        axes.plot(one.deviation_quantile[0], one.quantile_level, color="#999999", linewidth=4, label="observed")
        distances = []
        for place, (_, theory, colour, line) in enumerate(_theories(result), 1):
            axes.plot(one.deviation_quantile[place], one.quantile_level, line[1:], color=colour, label=theory)
            distances.append(f"{one.wasserstein[place].item():.2g}")
        axes.set_xlabel(label(DataArray(attrs={"units": unit}), f"deviation of {name}"))
        axes.set_ylabel("cumulative probability")
        axes.set_title(f"Wasserstein distance {', '.join(distances)}", fontsize="small")
        axes.ticklabel_format(axis="x", scilimits=(-2, 3))
    figure.legend(*grid[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=3)
    figure.suptitle(f"the members that are compared, at t = {result.attrs['horizon']:.4g}")
    return figure


def _map(result: Dataset, kind: str) -> Figure:
    figure, (members, table, chances) = new_figure(1, 3, (15, 4.8))
    counts, names = result[f"{kind}_confusion"].values, result[f"{kind}_outcome"].values
    seen, foretold = counts.any(axis=0), counts.any(axis=1)
    _confusion(table, counts[foretold][:, seen], names[foretold].tolist(), names[seen].tolist(), True)
    table.set(xlabel="what happened", ylabel="what the map says")
    shown = np.flatnonzero(np.asarray(seen | foretold)[:-1])
    for side, name, colour, offset in (("predicted", "by the map", ORANGE, -0.12), ("observed", "in fact", BLUE, 0.12)):
        own, places = result.isel({f"{kind}_outcome": shown}), np.arange(len(shown)) + offset
        _intervals(chances, own, f"{side}_{kind}_probability", places, color=colour, fmt="o", label=name)
    chances.set_yticks(range(len(shown)), map(plain, names[shown]))
    chances.set(xlabel="probability among the members on the map", xlim=(-0.03, 1.03), ylim=(len(shown) - 0.5, -0.5))
    chances.legend(frameon=False)
    (_margins if kind == "grip" else _members)(members, result)
    figure.suptitle(
        plain(f"against the {'basin' if kind == 'basin' else 'friction-margin'} map, {result.attrs[f'{kind}_map']}")
    )
    return figure


def _members(axes: Axes, result: Dataset) -> None:
    """Over the first two values that vary, or over the only one."""
    varied = [*swept_dimensions(result), *drawn_names(result)][:2]
    names = [*varied, "observed_basin", "predicted_basin"]
    some = pick_members(result, spread_members(result.status.size, _MOST_POINTS), names)
    points = np.array([some[name].values for name in varied] + [np.arange(some.sizes["picked"])] * (2 - len(varied)))
    colours, codes = flag_colours(result.observed_basin), flag_codes(result.observed_basin)
    for name in count_flags(some.observed_basin):
        across, up = points[:, some.observed_basin == codes[name]]
        axes.scatter(across, up, 5, colours[name], label=plain(name), linewidths=0)
    wrong = (some.observed_basin != some.predicted_basin) & (some.predicted_basin != len(codes) - 1)
    axes.scatter(points[0, wrong], points[1, wrong], 12, "black", marker="x", linewidths=0.6, label="the map is wrong")
    titles = [label(result[name]) for name in varied] + ["member"] * (2 - len(varied))
    axes.set(xlabel=titles[0], ylabel=titles[1])
    axes.locator_params(axis="x", nbins=5)
    axes.legend(frameon=False, fontsize="small", markerscale=2, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)


def _margins(axes: Axes, result: Dataset) -> None:
    some = pick_members(
        result, spread_members(result.status.size, _MOST_POINTS), ["observed_margin", "predicted_margin"]
    )
    axes.scatter(some.observed_margin, some.predicted_margin, 5, BLUE, linewidths=0)
    axes.axline((0, 0), slope=1, color=GREY, zorder=0)
    for line in (axes.axhline, axes.axvline):
        line(0, color=RED, linewidth=0.8, linestyle=":")
    # The demand is unbounded where the normal force nears zero.
    if (np.abs(some.observed_margin.where(np.isfinite(some.observed_margin))) > 2).any():
        axes.set_xscale("symlog", linthresh=1)
        axes.set_yscale("symlog", linthresh=1)
    axes.set(xlabel="the member's own friction margin", ylabel="margin by the map")


def _intervals(axes: Axes, result: Dataset, name: str, places: np.ndarray, **look: str) -> None:
    value, low, high = (result[name + end].where(np.isfinite(result[name])).values for end in ("", "_low", "_high"))
    axes.errorbar(value, places, xerr=np.abs([value - low, high - value]), capsize=3, markersize=4, **look)  # type: ignore[arg-type]


def _confusion(axes: Axes, counts: np.ndarray, rows: list[str], columns: list[str], written: bool) -> None:
    shade = np.log1p(counts)
    axes.imshow(shade, cmap="Blues", vmin=0, aspect="auto")
    axes.set_xticks(
        range(len(columns)), map(plain, columns), rotation=30 if written else 90, ha="right" if written else "center"
    )
    axes.set_yticks(range(len(rows)), map(plain, rows))
    for (row, column), count in np.ndenumerate(counts) if written else ():
        colour = "white" if shade[row, column] > 0.6 * shade.max() else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize="small")
