"""The return map of a model's Poincaré section."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from saltus.campaign.simulate import simulate
from saltus.description.model import Model
from saltus.values.kinds import as_count


def return_map(
    model: Model, values: Mapping[Any, Any], *, crossings: int, keep: int = 0, until: Any = None, **options: Any
) -> xr.Dataset:
    """Follow members from the section until they have crossed it `crossings` times, or end in some other way.

    Section coordinates take the place of states, in `values` and in the result, where they are those of the last
    crossing (or of the start, if there was none). `keep=n` adds the last n crossings as `trajectory_<coordinate>`
    along `crossing`. The other options are those of `simulate`; outputs are followed only if `outputs` names them.
    """
    return simulate(model, values, until=until, crossings=as_count(crossings, "crossings"), keep=keep, **options)
