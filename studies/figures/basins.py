"""The figures of a basin study."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter
from xarray import DataArray, Dataset

from saltus.studies.basins.catalogue import Catalogue
from saltus.studies.basins.fractions import coordinates_of
from saltus.studies.basins.study import conclude
from saltus.studies.basins.summary import occurring
from saltus.studies.contents import drawn_names, is_even, swept_dimensions
from saltus.studies.figures import members
from saltus.studies.figures.estimates import ends_of, interval_note, place_text, shares_figure, titled
from saltus.studies.figures.maps import outcome_map, positions_along, value_map
from saltus.studies.figures.style import (
    BLUE,
    colour_legend,
    label,
    new_figure,
    outcome_colours,
    outcome_legend,
    panels,
    plain,
)

_MOST_PANELS, _MOST_POINTS = 6, 50_000


def figures(result: Dataset) -> dict[str, Figure]:
    result = conclude(result)
    colours, drawn = outcome_colours(map(str, result["outcome"].values)), {}
    if "basin" in result.variables:
        result = result.assign(status=result["basin"].compute())
        swept = swept_dimensions(result)
        if swept and result.sizes["member"] == 1:
            drawn["basins"] = _maps(result, swept, colours) if len(swept) > 1 else _strip(result, swept[0])
            if len(swept) == 2:
                drawn["settling"] = _settling(result, swept)
        elif not swept and result.sizes["member"] > 1:
            drawn["basins"] = members.outcomes_of_draws(result, drawn_names(result))
    shares = {name: ends_of(result.sel(outcome=name), "fraction") for name in occurring(result)}
    note = interval_note(result["fraction"].attrs.get("confidence"))
    drawn["fractions"] = shares_figure(shares, colours, "fraction", note)
    if result["orbit_shape"].any() and result.sizes["orbit_point"] > 1:
        drawn["attractors"] = _attractors(result, colours)
    if (fit := result.get("uncertainty_exponent")) is not None and fit.size == 1 and np.isfinite(fit).all():
        drawn["boundary"] = _boundary(result.squeeze(list(fit.dims)))
    along = [name for name in ("basin_entropy", "uncertainty_exponent", "perturbation") if name in result.variables]
    if along := [name for name in along if _varies_along_one(result[name])]:
        drawn["measures"] = _measures(result, along, colours)
    return titled(drawn, result)


def _maps(result: Dataset, swept: list[str], colours: dict[str, str]) -> Figure:
    """The two longest axes, in a few slices along the next."""
    longest = sorted(swept, key=lambda name: -result.sizes[name])
    plane, rest = [name for name in swept if name in longest[:2]], longest[2:]
    places = np.unique(np.linspace(0, result.sizes[rest[0]] - 1, _MOST_PANELS).round().astype(int)) if rest else [0]
    figure, grid = panels(len(places))
    if not rest:
        figure.set_size_inches(8.0, 5.4)
    marks: dict[str, Line2D] = {}
    for axes, place in zip(grid, places, strict=True):
        chosen = {name: result.sizes[name] // 2 for name in result["basin"].dims if name not in plane}
        piece = result.isel(chosen | dict.fromkeys(rest[:1], place))
        outcome_map(axes, piece["status"].transpose(*plane))
        axes.set_title(
            ", ".join(f"{label(piece[name])} = {plain(place_text(piece[name]))}" for name in rest), size="medium"
        )
        marks |= _mark_attractors(axes, piece, plane, colours)
    if marks:
        figure.legend(list(marks.values()), list(marks), loc="outside lower center", ncols=2, frameon=False)
    outcome_legend(figure, result["status"])
    return figure


def _mark_attractors(axes: Axes, piece: Dataset, plane: list[str], colours: dict[str, str]) -> dict[str, Line2D]:
    """Each periodic attractor's point, projected onto the slice, and its smallest perturbation if that lies in it.

    Returns the legend's entries for what was drawn.
    """
    marks: dict[str, Line2D] = {}
    names = [name.removeprefix("initial_") for name in plane]
    if not all(f"attractor_{name}" in piece and is_even(piece[f"initial_{name}"].values) for name in names):
        return marks
    axes.autoscale(False)
    jumped = {
        str(name).removeprefix("perturbation_") for name in piece.data_vars if str(name).startswith("perturbation_")
    }
    for index in np.flatnonzero(piece["attractor_period"].values):
        own = piece.isel(attractor=index)
        point = np.array([own[f"attractor_{name}"].item() for name in names])
        axes.plot(*point, "o", mfc=colours[own["attractor"].item()], mec="white", mew=1.2, ms=6)
        marks["a periodic attractor"] = Line2D([], [], ls="", marker="o", mfc="none", color="grey")
        if jumped == set(names):
            end = point + [own[f"perturbation_{name}"].item() for name in names]
            axes.plot(*np.transpose([point, end]), color="white", lw=1.2)
            marks["the smallest jump out of its basin"] = Line2D([], [], color="grey")
    return marks


def _strip(result: Dataset, dimension: str) -> Figure:
    """Along one axis: how many crossings each member took, in the colour of its outcome."""
    figure, axes = new_figure(size=(8.0, 4.2))
    line = result.isel({name: 0 for name in result["status"].dims if name != dimension})
    places, shown = positions_along(axes, result[dimension]), members.shown_members(line["status"], _MOST_POINTS, 20)
    members.scatter_outcomes(axes, places[shown], line["crossings"].values[shown], line["status"][shown])
    axes.set_ylabel("crossings until the outcome was settled")
    outcome_legend(figure, result["status"])
    return figure


def _settling(result: Dataset, plane: list[str]) -> Figure:
    figure, axes = new_figure(size=(7.2, 5.4))
    crossings = result["crossings"].isel({name: 0 for name in result["status"].dims if name not in plane})
    value_map(axes, crossings.transpose(*plane), "crossings until the outcome was settled")
    return figure


def _attractors(result: Dataset, colours: dict[str, str]) -> Figure:
    """Their crossings against a swept parameter, or else in the planes of the coordinates."""
    catalogue, names = Catalogue.from_result(result), coordinates_of(result)
    units = {name: result[f"attractor_{name}"] for name in names}
    settings = units[names[0]].dims[:-1]
    row = np.repeat(np.arange(len(catalogue)), catalogue.length)
    shown = np.flatnonzero(catalogue.shape[row].any(axis=(1, 2)))
    shown = shown[:: -(-len(shown) // _MOST_POINTS)]
    row, columns = row[shown], dict(zip(names, catalogue.points[shown].T, strict=True))
    moving = [name for name in names if np.any(columns[name])] or names
    swept = [name for name in settings if name != "member" and result.sizes[name] > 1]
    pairs = (
        [(None, name) for name in moving] if swept or len(moving) == 1 else [(moving[0], name) for name in moving[1:]]
    )
    figure, grid = panels(min(len(pairs), _MOST_PANELS))
    labels, attractors = result["orbit_attractor"].values[row], result["attractor"].values.tolist()
    for axes, (across, up) in zip(grid, pairs, strict=False):
        if across:
            places = columns[across]
            axes.set_xlabel(label(units[across], across))
        elif swept:
            cells = np.unravel_index(catalogue.setting[row], units[up].shape[:-1])[settings.index(swept[0])]
            places = positions_along(axes, result[swept[0]])[cells]
        else:
            places = positions_along(axes, result["attractor"])[labels]
        for number in np.unique(labels):
            own = labels == number
            size = 6 if np.count_nonzero(own) <= 100 else 1.5
            axes.plot(
                places[own], columns[up][own], "o", color=colours[attractors[number]], ms=size, mew=0, rasterized=True
            )
        axes.set_ylabel(label(units[up], up))
    colour_legend(
        figure, {attractors[number]: colours[attractors[number]] for number in np.unique(labels)}, "attractor"
    )
    return figure


def _boundary(result: Dataset) -> Figure:
    figure, axes = new_figure(size=(5.6, 4.2))
    separations, shares = result["separation"].values, result["uncertain_fraction"].values
    exponent, error = result["uncertainty_exponent"].item(), result["uncertainty_exponent_error"].item()
    line = np.exp(np.log(shares).mean() + exponent * (np.log(separations) - np.log(separations).mean()))
    axes.loglog(separations, line, color="#444444", lw=1, label=f"uncertainty exponent {exponent:.2f} ± {error:.2f}")
    axes.loglog(separations, shares, "o", color=BLUE)
    axes.set_xticks(separations, map(str, separations))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="separation (cells)", ylabel="share of pairs with different outcomes")
    axes.legend(frameon=False)
    return figure


def _varies_along_one(variable: DataArray) -> bool:
    swept = [name for name, length in variable.sizes.items() if length > 1 and name != "attractor"]
    return len(swept) == 1 and swept != ["member"] and bool(np.isfinite(variable).any())


def _measures(result: Dataset, names: list[str], colours: dict[str, str]) -> Figure:
    figure, grid = panels(len(names))
    for axes, name in zip(grid, names, strict=True):
        variable = result[name]
        dimension = next(d for d, length in variable.sizes.items() if length > 1 and d != "attractor")
        variable = variable.sortby(dimension)
        places = positions_along(axes, variable[dimension])
        for attractor in variable["attractor"].values if "attractor" in variable.dims else [None]:
            values = variable if attractor is None else variable.sel(attractor=attractor)
            axes.plot(places, values.values.ravel(), "o-", ms=3.5, color=colours.get(str(attractor), "#444444"))
        axes.set_ylabel("smallest perturbation" if name == "perturbation" else name.replace("_", " "))
    if "perturbation" in names:
        periodic = result["attractor"].values[result["attractor_period"].values > 0]
        colour_legend(figure, {str(name): colours[name] for name in periodic}, "attractor")
    return figure
