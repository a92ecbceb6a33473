"""The statistics of a comparison, from its members alone and a block of them at a time."""

import json
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.results import flag_attributes
from saltus.description.names import NUMERICAL_FAILURES
from saltus.ensemble.columns import FLAG
from saltus.studies.basins.naming import UNDECIDED
from saltus.studies.comparison.blocks import blocks, count_together
from saltus.studies.comparison.cones import OTHER
from saltus.studies.comparison.distributions import distributions
from saltus.studies.comparison.observation import LEFT, STANDINGS
from saltus.studies.comparison.shares import Shares
from saltus.studies.comparison.verdict import verdict
from saltus.studies.outcomes import flag_codes
from saltus.studies.statistics import proportion

# The attributes that are written here, after the run.
FINDINGS = ("verdict", "homogenization_agrees", "basin_agrees", "grip_agrees", "comparison_names")
# A sound prediction leaves a remainder of order 2, and a wrong one of order 1 or less.
SECOND_ORDER = 1.8
# The confidence that it takes to call two samples of one ensemble different.
_SURELY = 1 - 1e-6
# Where the cells round a member all agree, only a feature thinner than a cell can prove a sound map wrong. It is
# rejected if that surely happens to more than this share of such members.
THIN_FEATURES = 0.01
# A margin map is also rejected if half the members miss it by more than they would by moving about a cell, and by
# more than this, which is well above the error of a demand.
_LEAST_MISS = 1e-6


def conclude(result: xr.Dataset) -> xr.Dataset:
    if "verdict" in result.attrs:
        return result
    names, shares = json.loads(result.attrs["comparison_names"]), Shares.in_result(result)
    whole = _homogenization(result, shares) if "standing" in names else result
    for kind in ("basin", "grip"):
        whole = _map(whole, kind, shares) if f"predicted_{kind}" in names else whole
    names += [name for name in whole.variables if name not in result.variables]
    return whole.assign_attrs(verdict=verdict(whole), comparison_names=json.dumps(names))


def _homogenization(result: xr.Dataset, shares: Shares) -> xr.Dataset:
    counts = count_together(result, {"standing": len(STANDINGS)})
    standings = {"standing_name": list(STANDINGS), **shares.of_each("standing_share", "standing_name", counts)}
    result = result.assign(standings)
    if "violations" in result.attrs:
        return result.assign_attrs(homogenization_agrees=0)
    accurate, allowance = np.zeros(2, np.int64), float(result.remainder_allowance)
    for block, _ in blocks(result, ["deviation", "remainder", "single_remainder"]):
        bound = result.attrs["accuracy"] * block.pop("deviation") + allowance
        accurate += [np.count_nonzero(remainder <= bound) for remainder in block.values()]
    for name, hits in zip(("accurate_share", "single_accurate_share"), accurate, strict=True):
        result = result.assign(shares.of(name, int(hits), counts.sum(), counts[LEFT + 1 :].sum()))
    result = _orders(result, shares).assign(distributions(result))
    orders = np.append(result.cone_remainder_order.dropna("cone"), result.remainder_order)
    # The ladder is run afresh, so it cannot vouch for stored members: they must be no worse than its own at ε = 1.
    rung, tried = result.scaled_accurate_share.values[result.perturbation_scale == 1], int(result.scaled_members)
    alike = (proportion(rung * tried, tried, _SURELY).low <= result.accurate_share_high.item()).all()
    return result.assign_attrs(homogenization_agrees=int((orders >= SECOND_ORDER).all() and alike))


def _orders(result: xr.Dataset, shares: Shares) -> xr.Dataset:
    """Predicted against observed orders, among the members that have been through all the macro events."""
    columns, rows = list(dict.fromkeys([*result.cone.values.tolist(), OTHER])), result.sizes["cone"]
    counts, right = np.zeros((rows, 1 + len(columns)), np.int64), 0  # first those that have not
    for block, _ in blocks(result, ["predicted_cone", "followed_cone", "order_predicted"]):
        np.add.at(counts, (block["predicted_cone"], block["followed_cone"] + 1), 1)
        right += int(block["order_predicted"].sum())
    variables = {
        "observed_cone": columns,
        "cone_members": ("cone", counts.sum(axis=1)),
        "cone_confusion": (("cone", "observed_cone"), counts[:, 1:]),
        **shares.of("order_agreement", right, counts[:, 1:].sum()),
    }
    unused = rows == len(columns) and not counts[-1].any()
    return result.assign(variables).isel(cone=slice(rows - unused))


def _map(result: xr.Dataset, kind: str, shares: Shares) -> xr.Dataset:
    """The last outcome is that of the members outside the map."""
    names = np.array(list(flag_codes(result[f"predicted_{kind}"])))
    lengths = {f"{kind}_interior": 2, f"predicted_{kind}": len(names), f"observed_{kind}": len(names)}
    both = count_together(result, lengths)
    kept = np.isin(names, [*json.loads(result.attrs[f"{kind}_map_outcomes"]), names[-1]])
    kept |= both.any(axis=(0, 1)) | both.any(axis=(0, 2))
    names, both, places = names[kept], both[:, kept][:, :, kept], np.cumsum(kept, dtype=FLAG) - 1
    for name in list(lengths)[1:]:  # so that a member's code is its place along the outcomes that occur
        codes = xr.apply_ufunc(places.take, result[name], dask="parallelized", output_dtypes=[FLAG])
        result = result.assign({name: codes.assign_attrs(flag_attributes(names.tolist()))})
    counts, doubted = both.sum(axis=0), np.isin(names, [*NUMERICAL_FAILURES, UNDECIDED])
    inside = counts * (names != names[-1])[:, None]
    certain = ~(doubted[:, None] | doubted) & (names != names[-1])[:, None]
    sure, clear, dimension = counts * certain, both[1] * certain, f"{kind}_outcome"
    result = result.assign(
        {
            dimension: names,
            f"observed_{dimension}": names,
            f"{kind}_confusion": ((dimension, f"observed_{dimension}"), counts),
            **shares.of_each(f"predicted_{kind}_probability", dimension, inside.sum(axis=1), doubted),
            **shares.of_each(f"observed_{kind}_probability", dimension, inside.sum(axis=0), doubted),
            **shares.of(f"{kind}_outside_share", counts[-1].sum(), counts.sum()),
            **shares.of(f"{kind}_agreement", np.trace(sure), inside.sum(), inside.sum() - sure.sum()),
            **shares.of(f"{kind}_interior_miss", clear.sum() - np.trace(clear), clear.sum()),
        }
    )
    agrees = clear.any() and result[f"{kind}_interior_miss_low"].item() <= THIN_FEATURES
    if kind == "grip":
        result = result.assign(_margin_errors(result))
        agrees &= not result.margin_median_error.item() > max(_LEAST_MISS, 4 * float(result.margin_resolution))
    return result.assign_attrs({f"{kind}_agrees": int(agrees)})


def _margin_errors(result: xr.Dataset) -> dict[str, Any]:
    sums, sample = np.zeros(3), []
    for block, sampled in blocks(result, ["predicted_margin", "observed_margin"]):
        both = np.isfinite(block["predicted_margin"]) & np.isfinite(block["observed_margin"])
        errors = block["predicted_margin"][both] - block["observed_margin"][both]
        sums += len(errors), errors.sum(), np.square(errors).sum()
        sample.append(np.abs(errors[sampled[both]]))
    count, sizes = sums[0] or np.nan, np.concatenate(sample)
    return {
        "margin_bias": sums[1] / count,
        "margin_median_error": np.median(sizes) if len(sizes) else np.nan,
        "margin_rms_error": np.sqrt(sums[2] / count),
    }
