"""The call that runs an ensemble."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from saltus.campaign.run import RunOptions, run_ensemble
from saltus.description.model import Model
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.storage.files import PathLike


def simulate(
    model: Model,
    values: Mapping[Any, Any],
    *,
    until: Any,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
    summary: bool | Mapping[str, Any] | None = None,
    shard: str | tuple[int, int] | None = None,
    cluster: Any = None,
    threads: int | None = None,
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
    | `out`, `overwrite` | a netCDF file to write, and whether it may replace one; an interrupted run resumes |
    | `summary` | keep counts, moments, histograms and the extreme members, in place of every member |
    | `shard` | "i/n": do the i-th of n shares, counting from 0, and leave it for `saltus.merge` |
    | `cluster` | "local", a scheduler's address, a Client, or a table for SLURM or PBS; by default the active Client |
    | `threads`, `chunk_size`, `progress` | none changes the result; by default the job's cores, and timed chunks |

    docs/results.md describes the result, and docs/clusters.md long runs.
    """
    how = RunOptions(
        out=out,
        overwrite=overwrite,
        progress=progress,
        summary=summary,
        shard=shard,
        cluster=cluster,
        threads=threads,
        chunk_size=chunk_size,
    )
    settings = Settings.of(until=until, **how.with_stored_step(options))
    return run_ensemble(Ensemble(model, values, settings), how)
