"""The figures of a friction-margin study."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from xarray import DataArray, Dataset

from saltus.studies.contents import swept_dimensions
from saltus.studies.figures import tallies
from saltus.studies.figures.estimates import ends_of, interval_note, shares_figure, titled
from saltus.studies.figures.maps import outcome_map, positions_along, thinned, value_map
from saltus.studies.figures.style import BLUE, GREEN, GREY, ORANGE, RED, new_figure, outcome_legend, panels
from saltus.studies.friction.margin import conclude
from saltus.studies.outcomes import count_flags

_DARK, _HATCH = "#222222", "#888888"
_MARGIN = "friction margin, μ − demand"
_MOST_CELLS = 1024


def figures(result: Dataset) -> dict[str, Figure]:
    result, drawn = conclude(result), {}
    if "summary" not in result.attrs:
        swept = swept_dimensions(result)
        if result.sizes["member"] > 1:
            drawn["margin"] = _histogram(result)
        elif len(swept) >= 2:
            longest = sorted(swept, key=lambda name: -result.sizes[name])[:2]
            piece = result.isel({name: result.sizes[name] // 2 for name in result["grip"].dims if name not in longest})
            drawn["margin"], drawn["demand"] = _margin_map(piece), _demand_maps(piece)
            drawn["margin"].suptitle(
                ", ".join(f"{n} = {piece[n].item()}" for n in swept if n not in longest).replace("$", "")
            )
            if "peak_place" in result.variables:
                drawn["peak"] = _flag_map(piece["peak_place"], "the demand peaks")
            if len(count_flags(piece["status"])) > 1:
                drawn["endings"] = _flag_map(piece["status"], "with sticking enforced")
        else:
            drawn["margin"] = _curves(result.squeeze(), swept[0]) if swept else _bars(result)
    if "slip_probability" in result.variables:
        shares, note = {"slips": ends_of(result, "slip_probability")}, interval_note(result.attrs["confidence"])
        drawn["slipping"] = shares_figure(shares, {"slips": RED}, "probability of slipping", note)
    return titled(drawn, result) | (tallies.figures(result) if "summary" in result.attrs else {})


def _margin_map(result: Dataset) -> Figure:
    """The colours span what is to spare. Margins go down to minus infinity, where a foot loses its load."""
    figure, axes = new_figure(size=(7.4, 5.8))
    margin = thinned(result["friction_margin"], _MOST_CELLS)
    finite = margin.values[np.isfinite(margin.values)]
    span = max(
        finite.max(initial=0), min(-finite.min(initial=0), 3 * finite.max(initial=0)) or -finite.min(initial=-1e-9)
    )
    image = value_map(axes, margin.clip(-2 * span, None), _MARGIN, centre=0, norm=CenteredNorm(0, span))
    keys: list[Line2D | Patch] = []
    if _outline(axes, image, margin.clip(-span, None), 0):
        keys.append(Line2D([], [], color=_DARK, lw=1, label="slips beyond this line"))
    if "stable" in result.variables:
        marked, words = (result["stable"] == 0) & result["period"].notnull(), "the gait is unstable"
    else:
        marked, words = (result["status"] > 2) & result["friction_margin"].notnull(), "ends early, even if it sticks"
    if (marked := thinned(marked, _MOST_CELLS)).any():
        hatched = axes.contourf(*_centres(image, marked), marked.values.T, [0.5, 2], colors="none", hatches=["//"])
        hatched.set(edgecolor=_HATCH, linewidth=0)
        keys.append(Patch(facecolor="white", edgecolor=_HATCH, hatch="//", label=words))
    if margin.isnull().any():
        keys.append(Patch(facecolor=GREY, label="no gait" if "stable" in result.variables else "not measured"))
    if keys:
        figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _centres(image: AxesImage, cells: DataArray) -> list[np.ndarray]:
    """Where a map drew its cells, which is to scale only along an even axis."""
    left, right, bottom, top = image.get_extent()
    sides = zip((left, bottom), (right, top), cells.shape, strict=True)
    return [low + (high - low) * (np.arange(count) + 0.5) / count for low, high, count in sides]


def _outline(axes: Axes, image: AxesImage, values: DataArray, level: float) -> bool:
    if crossed := bool((values < level).any() and (values > level).any()):
        axes.contour(*_centres(image, values), values.values.T, [level], colors=_DARK, linewidths=1)
    return crossed


def _demand_maps(result: Dataset) -> Figure:
    names = {
        "flow_demand": "demand in flow",
        "impact_demand": "demand at impacts",
        "painleve_bound": "Painlevé bound on μ",
    }
    result = thinned(result[list(names)], _MOST_CELLS // 2).compute()
    if not np.isfinite(result["painleve_bound"]).any():
        del names["painleve_bound"]
    figure, grid = panels(len(names))
    figure.set_size_inches(4.5 * len(names), 3.8)
    for axes, (name, words) in zip(grid, names.items(), strict=True):
        finite = result[name].values[np.isfinite(result[name].values) & (result[name].values > 0)]
        # Near a loss of load, demands grow without bound.
        top = min(finite.max(), 5 * np.median(finite)) if len(finite) else 1.0
        value_map(axes, result[name].clip(None, top), words + f", up to {top:.3g}" * bool((result[name] > top).any()))
    return figure


def _flag_map(flags: DataArray, title: str) -> Figure:
    figure, axes = new_figure(size=(8.0, 5.4))
    outcome_map(axes, flags)
    outcome_legend(figure, flags, title)
    return figure


def _levels(result: Dataset) -> dict[str, tuple[DataArray, str]]:
    with np.errstate(invalid="ignore"):
        available = result["friction_margin"] + result["friction_demand"]
    return {
        "demand in flow": (result["flow_demand"], BLUE),
        "demand at impacts": (result["impact_demand"], ORANGE),
        "demand + margin": (available, _DARK),
        "Painlevé bound": (result["painleve_bound"], GREEN),
    }


def _curves(result: Dataset, dimension: str) -> Figure:
    figure, axes = new_figure(size=(7.6, 4.4))
    result = thinned(result, _MOST_CELLS)
    places = positions_along(axes, result[dimension])
    for words, (values, colour) in _levels(result).items():
        style = ("--" if colour == _DARK else "-") + "o" * (len(places) <= 40)
        axes.plot(places, values.values, style, color=colour, ms=3.5, label=_name(result, words))
    axes.set(ylabel="friction coefficient", ylim=(0, min(axes.get_ylim()[1], 3)))
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _name(result: Dataset, words: str) -> str:
    return "μ" if words == "demand + margin" and "peak_contact" not in result.variables else words


def _bars(result: Dataset) -> Figure:
    figure, axes = new_figure(size=(6.4, 2.8))
    for words, (values, colour) in _levels(result).items():
        value = values.item()
        bars = axes.barh(_name(result, words), value if np.isfinite(value) else 0, 0.6, color=colour)
        axes.bar_label(bars, [f"{value:.4g}"], padding=4)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlabel("friction coefficient")
    return figure


def _histogram(result: Dataset) -> Figure:
    figure, axes = new_figure(size=(7.0, 4.2))
    margins = result["friction_margin"].values.ravel()
    finite = margins[np.isfinite(margins)]
    low, high = (max(finite.min(), min(np.median(finite), 0) - 1), finite.max()) if len(finite) else (-1, 1)
    width = (high - low) / 60 or 0.01
    edges = width * np.arange(np.floor(low / width), np.floor(high / width) + 2)  # so that zero is an edge
    for words, own, colour in (("slips", finite < 0, RED), ("sticks", finite >= 0, BLUE)):
        axes.stairs(np.histogram(finite[own], edges)[0], edges, fill=True, color=colour, label=words)
    notes = {"lie further left": np.count_nonzero(margins < edges[0]), "are unknown": np.isnan(margins).sum()}
    axes.set_title(", ".join(f"{count:,} {words}" for words, count in notes.items() if count), fontsize="medium")
    axes.set(xlabel=_MARGIN, ylabel="members")
    figure.legend(loc="outside right center", frameon=False)
    return figure
