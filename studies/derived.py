"""What the studies share that derive from `Ensemble`, and so resume, shard and use clusters as `simulate` does.

Such a study adds its own columns to each member in `run`. Its statistics need all members, so they are added
afterwards by a function of the result alone, which `saltus merge` calls too.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.merging import Conclusion
from saltus.campaign.run import RunOptions, run_ensemble
from saltus.description.model import as_model
from saltus.ensemble.ensemble import Ensemble
from saltus.errors import SaltusError
from saltus.storage.files import PathLike, load, save
from saltus.studies import tallies
from saltus.studies.batches import split_options
from saltus.studies.contents import drawn_names
from saltus.studies.outcomes import flag_codes, percent
from saltus.studies.statistics import Estimate, proportion, share
from saltus.studies.summaries import ensemble_summary, table

# A summary lists at most this many cells, evenly spread.
_MOST_ROWS = 21


def checked_options(
    model: Any, options: Mapping[str, Any], refused: Iterable[str] = ()
) -> tuple[RunOptions, dict[str, Any]]:
    """The options of `simulate` that say how to run, `summary` among them, and those that decide the result."""
    as_model(model)
    for name in refused:
        if np.any(options.get(name)):
            raise SaltusError(f"This study takes no {name}. Drop it, and replay the members that you want to see.")
    return split_options(options, summaries=True)


def run_study_ensemble(ensemble: Ensemble, how: RunOptions, conclude: Conclusion) -> xr.Dataset:
    result = run_ensemble(ensemble, how, conclude)
    return result if "shard" in result.attrs else concluded(result, conclude, how.out)


def concluded(result: xr.Dataset, conclude: Conclusion, path: PathLike | None) -> xr.Dataset:
    """Add the statistics to a result and to its file. `conclude` returns a result that has them as it is."""
    if (whole := conclude(result)) is result or path is None:
        return whole
    save(whole, path, overwrite=True)
    result.close()
    return load(path)


def cell_shares(
    result: xr.Dataset,
    flag: str,
    hits: Collection[str],
    unknown: Collection[str],
    confidence: float,
    pooled: Sequence[str] = (),
) -> tuple[list[Any], Estimate]:
    """The dimensions of the cells, and in each the share of members whose `flag` is among `hits`.

    The cells along `pooled` dimensions are taken together. They share their draws, so they add no trials where
    there are several members: a member's mean over them varies no more than one trial does.
    """
    unknown = set(unknown) - set(hits)
    if "summary" in result.attrs:
        counts = result["members"].sum([name for name in pooled if name in result["members"].dims])
        each = result["members"].sum("outcome").max().item()
        k, unsure = (
            counts.isel(outcome=np.isin(counts["outcome"], list(names))).sum("outcome") for names in (hits, unknown)
        )
        n = counts.sum("outcome")
    else:
        flags, codes = result[flag], flag_codes(result[flag])
        marked, doubted = (flags.isin([codes[name] for name in names if name in codes]) for names in (hits, unknown))
        if not pooled:
            return list(flags.dims[:-1]), share(marked.data, sampling_of(result), confidence, doubted.data)
        each, (k, unsure) = flags.sizes["member"], (one.sum([*pooled, "member"]) for one in (marked, doubted))
        n = xr.full_like(k, flags.size // k.size)
    weight = each / n.values if each > 1 else 1
    found = proportion(np.minimum(k.values * weight, n.values * weight), n.values * weight, confidence)
    most = proportion(np.minimum((k + unsure).values * weight, n.values * weight), n.values * weight, confidence)
    return list(k.dims), found._replace(high=most.high)


def with_ends(name: str, dims: Sequence[Any], estimate: Estimate, **attrs: Any) -> dict[str, xr.Variable]:
    """The variables `name`, `name_low` and `name_high`."""
    ends = zip(("", "_low", "_high"), estimate, strict=True)
    return {name + suffix: xr.Variable(dims, values, attrs) for suffix, values in ends}


def sampling_of(result: xr.Dataset) -> str:
    """How the members of a cell were drawn. Noise and per-event draws are independent whatever the option says."""
    return str(result.attrs["sampling"]) if drawn_names(result) else "random"


def interval_text(cell: xr.Dataset, name: str) -> str:
    """A share and its interval, from a result with one cell selected."""
    value, low, high = (percent(float(cell[name + end])) for end in ("", "_low", "_high"))
    return f"{value} ({low} to {high})"


def members_summary(result: xr.Dataset, flag: str = "status") -> str:
    """The size of the ensemble, and how many members have each meaning of a flag."""
    if "summary" in result.attrs:
        return tallies.summary(result)
    return ensemble_summary(result.assign(status=result[flag]))


def cell_table(result: xr.Dataset, dims: Sequence[Any], columns: Mapping[str, Callable[[xr.Dataset], str]]) -> str:
    """A row for each cell along the dimensions, with a column for each function of a cell."""
    shape = [result.sizes[name] for name in dims]
    count = int(np.prod(shape))
    rows = [[*map(str, dims), *columns]]
    for flat in np.unique(np.linspace(0, count - 1, min(count, _MOST_ROWS)).round().astype(int)):
        cell = result.isel(dict(zip(dims, np.unravel_index(flat, shape), strict=True)))
        places = [f"{value:.4g}" if isinstance(value := cell[name].item(), float) else str(value) for name in dims]
        rows.append([*places, *(column(cell) for column in columns.values())])
    return table(rows) + f"\n  ({len(rows) - 1} of {count:,} cells)" * (count >= len(rows))
