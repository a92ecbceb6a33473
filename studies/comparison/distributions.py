"""The distribution of the compared members' deviation from the nominal, as observed and as each theory has it."""

from typing import Any

import numpy as np
import xarray as xr

from saltus.studies.comparison.blocks import blocks
from saltus.studies.comparison.observation import EXTENDED
from saltus.values.kinds import Floats

ESTIMATES = ("observed", "homogenization", "single_saltation")
QUANTILES = np.arange(1, 100) / 100


def distributions(result: xr.Dataset) -> dict[str, Any]:
    """The Wasserstein distance of two samples of one size is the mean distance between their sorted values."""
    states = result.compared_state.values.tolist()
    single = "single" if f"single_deviation_{states[0]}" in result else "predicted"  # alike if no impacts coincide
    means, covariances, quantiles, distances = [], [], [], []
    for estimate in ("observed", "predicted", single):
        if (found := _described(result, [f"{estimate}_deviation_{name}" for name in states])) is None:
            return {}
        mean, covariance, sample = found
        if estimate == "observed":
            observed = sample
        means.append(mean)
        covariances.append(covariance)
        quantiles.append([np.interp(QUANTILES * (len(one) - 1), np.arange(len(one)), one) for one in sample])
        distances.append([np.abs(one - other).mean() for one, other in zip(sample, observed, strict=True)])
    both = ("estimate", "compared_state")
    return {
        "estimate": list(ESTIMATES),
        "second_state": states,
        "quantile_level": QUANTILES,
        "deviation_mean": (both, means),
        "deviation_covariance": ((*both, "second_state"), covariances),
        "deviation_quantile": ((*both, "quantile_level"), quantiles),
        "wasserstein": (both, distances),
    }


def _described(result: xr.Dataset, names: list[str]) -> tuple[Floats, Floats, Floats] | None:
    """The mean, the covariance and a sorted sample, with a row for each name. None if too few members compare."""
    counts, means, within, samples = [], [], np.zeros((len(names), len(names))), []
    for block, sampled in blocks(result, ["standing", *names]):
        if (compared := block.pop("standing") <= EXTENDED).any():
            rows = np.stack([column[compared] for column in block.values()])
            counts.append(rows.shape[1])
            means.append(rows.mean(axis=1))
            samples.append(rows[:, sampled[compared]])
            rows -= means[-1][:, None]
            within += rows @ rows.T
    if sum(sample.shape[1] for sample in samples) < 2:
        return None
    mean, sample = np.average(means, axis=0, weights=counts), np.hstack(samples)
    apart = np.array(means) - mean
    sample.sort(axis=1)
    return mean, (within + apart.T * counts @ apart) / (sum(counts) - 1), sample
