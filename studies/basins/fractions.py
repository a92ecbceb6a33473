"""The statistics of a basin study: each outcome's fraction with its interval, and the measures of a map."""

import json

import numpy as np
import xarray as xr

from saltus.description.names import NUMERICAL_FAILURES
from saltus.studies.basins import geometry
from saltus.studies.basins.naming import UNDECIDED
from saltus.studies.contents import is_even
from saltus.studies.derived import sampling_of, with_ends
from saltus.studies.outcomes import flag_codes
from saltus.studies.statistics import Estimate, proportion, share

UNKNOWN = (UNDECIDED, *NUMERICAL_FAILURES)


def fractions(result: xr.Dataset, confidence: float) -> xr.Dataset:
    if "summary" in result.attrs:
        return result.assign(_of_counts(result, confidence))
    basin, codes = result["basin"], flag_codes(result["basin"])
    first_unknown = codes[UNDECIDED]  # the numerical failures follow it
    if basin.sizes["member"] > 1:
        cells, members, sampling = basin.dims[:-1], basin.data, sampling_of(result)
        unknown = members >= first_unknown
        found = [
            share(members == c, sampling, confidence, unknown if c < first_unknown else None) for c in codes.values()
        ]
        errors = [share(members == code, sampling, confidence) for code in codes.values()] if unknown.any() else found
        more = {"fraction_error": _error([*cells, "outcome"], _stacked(errors))}
        attrs: dict[str, object] = {"confidence": confidence}
    else:
        grid = map_dimensions(result)
        cells = tuple(name for name in basin.dims[:-1] if name not in grid)
        members = basin.transpose(*cells, *grid, "member").values[..., 0]
        unknown = members >= first_unknown
        found = [
            geometry.grid_share(np.array(members == code), unknown & (code < first_unknown), len(grid))
            for code in codes.values()
        ]
        more = _measures(result, np.where(unknown, -1, members), cells, grid)
        attrs = {"long_name": "share of the cells, between its bounds from the grid's resolution"}
    statistics = with_ends("fraction", [*cells, "outcome"], _stacked(found), **attrs) | more
    return result.assign(statistics).assign_coords(outcome=list(codes))


def map_dimensions(result: xr.Dataset) -> list[str]:
    """The axes over which a map's fractions are taken: those of starts, or else those of parameters."""
    swept = [str(name) for name, length in result["basin"].sizes.items() if length > 1 and name != "member"]
    settings = result["attractor_" + coordinates_of(result)[0]].dims
    return [name for name in swept if name not in settings] or swept


def coordinates_of(result: xr.Dataset) -> list[str]:
    return list(json.loads(result.attrs["saltus_model"])["section"]["coordinates"])


def sampling_error(result: xr.Dataset) -> float:
    return float(result["fraction_error"].max())


def _stacked(estimates: list[Estimate]) -> Estimate:
    return Estimate(*(np.stack(ends, axis=-1) for ends in zip(*estimates, strict=True)))


def _error(dims: list[object], estimate: Estimate) -> xr.Variable:
    value, low, high = estimate
    return xr.Variable(dims, np.maximum(value - low, high - value), {"long_name": "the error from sampling alone"})


def _of_counts(result: xr.Dataset, confidence: float) -> dict[str, xr.Variable]:
    counts, dims = result["members"].values, list(result["members"].dims)
    is_unknown = np.isin(result["outcome"].values, UNKNOWN)
    trials, unknown = counts.sum(axis=-1, keepdims=True), counts[..., is_unknown].sum(axis=-1, keepdims=True)
    found = with_ends("fraction", dims, proportion(counts, trials, confidence, unknown * ~is_unknown))
    found["fraction"].attrs = {"confidence": confidence}
    return found | {"fraction_error": _error(list(dims), proportion(counts, trials, confidence))}


def _measures(
    result: xr.Dataset, codes: np.ndarray, cells: tuple[object, ...], grid: list[str]
) -> dict[str, xr.Variable]:
    """They count cells, so they need evenly spaced ones."""
    if not grid or not all(is_even(result[name].values) for name in grid):
        return {}
    found = {}
    if entropies := geometry.basin_entropy(codes, len(grid)):
        found["basin_entropy"], found["boundary_basin_entropy"] = (xr.Variable(cells, one) for one in entropies)
    if fit := geometry.uncertainty_exponent(codes, len(grid)):
        separations, uncertain, exponent, error = fit
        found |= {
            "separation": xr.Variable("separation", separations, {"units": "cells"}),
            "uncertain_fraction": xr.Variable([*cells, "separation"], uncertain),
            "uncertainty_exponent": xr.Variable(cells, exponent),
            "uncertainty_exponent_error": xr.Variable(cells, error),
        }
    return found
