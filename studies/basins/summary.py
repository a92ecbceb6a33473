"""The lines that sum up a basin study."""

from functools import partial

import numpy as np
import xarray as xr

from saltus.studies.basins.fractions import coordinates_of
from saltus.studies.basins.naming import UNDECIDED
from saltus.studies.basins.study import conclude
from saltus.studies.derived import cell_table, interval_text, members_summary
from saltus.studies.summaries import table

_MOST_ATTRACTORS, _MOST_COLUMNS = 16, 4


def summary(result: xr.Dataset) -> str:
    result = conclude(result)
    parts = [members_summary(result, "basin"), _attractors(result), _fractions(result), _measures(result)]
    if result["fraction"].sel(outcome=UNDECIDED).any():
        parts.append(
            f"Undecided members were in no attractor after {result.attrs['crossings']:,} crossings. They may need "
            "more, or drift, or lie on orbits that do not attract. Upper bounds allow for them."
        )
    return "\n\n".join(filter(None, parts))


def occurring(result: xr.Dataset) -> list[str]:
    fraction = result["fraction"]
    return [str(name) for name in fraction["outcome"].values if fraction.sel(outcome=name).any()]


def _attractors(result: xr.Dataset) -> str:
    names, coordinates = result["attractor"].values.tolist(), coordinates_of(result)
    if not names:
        return "No attractor was found."
    columns = {name: result[f"attractor_{name}"] for name in coordinates}
    if "perturbation" in result.variables:
        columns["smallest perturbation"] = result["perturbation"]
    rows = [["attractor", *columns]]
    for name in names[:_MOST_ATTRACTORS]:
        rows.append([name, *(_range(column.sel(attractor=name).values) for column in columns.values())])
    return table(rows) + f"\n  and {len(names) - _MOST_ATTRACTORS:,} more" * (len(names) > _MOST_ATTRACTORS)


def _range(values: np.ndarray) -> str:
    if not len(values := values[~np.isnan(values)]):
        return "-"
    return f"{values[0] + 0.0:.7g}" if np.all(values == values[0]) else f"{values.min():.4g} to {values.max():.4g}"


def _fractions(result: xr.Dataset) -> str:
    fraction, names = result["fraction"], occurring(result)
    if (level := fraction.attrs.get("confidence")) is None:
        if "basin" in result.variables and result["basin"].size == 1:
            return ""
        title = "Fractions of the map, with bounds from the cells at a boundary"
    else:
        title = f"Fractions, with {100 * level:.4g}% intervals"

    def text(name: str, cell: xr.Dataset) -> str:
        return interval_text(cell.sel(outcome=name), "fraction")

    if fraction.ndim == 1:
        return f"{title}\n{table([name, text(name, result)] for name in names)}"
    columns = {name: partial(text, name) for name in names[:_MOST_COLUMNS]}
    return f"{title}\n{cell_table(result, fraction.dims[:-1], columns)}"


def _measures(result: xr.Dataset) -> str:
    names = ("basin_entropy", "boundary_basin_entropy", "uncertainty_exponent")
    rows = [
        [name.replace("_", " "), _range(result[name].values.round(3))] for name in names if name in result.variables
    ]
    return table(rows) if rows else ""
