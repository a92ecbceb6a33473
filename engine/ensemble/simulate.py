"""The call that runs an ensemble."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from saltus.description.model import Model
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.execution import execute
from saltus.ensemble.results import to_dataset
from saltus.ensemble.settings import Settings
from saltus.storage.files import PathLike, check_destination, save


def simulate(
    model: Model,
    values: Mapping[Any, Any],
    *,
    until: Any,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
    chunk_size: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """Run a model from every start, parameter and input that `values` describes, until the time `until`.

    | Option | Meaning |
    |---|---|
    | `samples`, `sampling`, `seed` | members in each cell; "random", "sobol" or "latin"; the seed of all draws |
    | `tolerance`, `step` | the error allowed in a step; the grid's step, which a pilot chooses unless given |
    | `start_time`, `start_mode` | where the run starts; the time, like `until`, may be one value for each member |
    | `max_events`, `max_steps` | limits that end a member as `event_limit` or `step_limit` |
    | `times`, `record_events` | times at which to store the trajectory; how many events to log |
    | `outputs` | the outputs to follow, by default all |
    | `out`, `overwrite` | a netCDF file to write, and whether it may replace one |
    """
    settings = Settings.of(until=until, **options)
    if out is not None:
        check_destination(out, overwrite)
    ensemble = Ensemble(model, values, settings)
    result = to_dataset(ensemble, execute(ensemble, chunk_size))
    if out is not None:
        save(result, out, overwrite)
    return result
