"""One member of a result, run again alone and in full detail."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.results import members_dataset
from saltus.description.names import STATUSES
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.storage.files import PathLike, open_result
from saltus.storage.provenance import restore
from saltus.values.kinds import as_count

# Enough samples to draw the arc between two events, within limits that any plot can take.
_SAMPLES_PER_EVENT, _FEWEST_SAMPLES, _MOST_SAMPLES, _MOST_EVENTS = 40, 1001, 20_001, 100_000
# Another kind of processor rounds otherwise. A member that magnifies that past this is not the stored one.
_AGREEMENT = 1e-6


def replay(
    result: xr.Dataset | PathLike,
    member: int,
    times: Any = None,
    *,
    values: Mapping[Any, Any] | None = None,
    check: bool = True,
    **options: Any,
) -> xr.Dataset:
    """Run one member again from what its result stores, with its trajectory and its event log.

    `member` counts from 0 through all the dimensions in order. `times` defaults to an even grid over its life. The
    member is first checked to end as stored, and the attribute `replay` says how well. Then `options`, such as
    `outputs` or `tolerance`, replace the stored settings. `values` gives again any distribution of the user's own.
    """
    if not isinstance(result, xr.Dataset):
        with open_result(result) as stored:
            return replay(stored, member, times, values=values, check=check, **options)
    # A study that stops members early, or runs a variant of the model, says what a replay can do.
    if result.attrs.get("replay") == "impossible":
        raise SaltusError(
            "This result cannot be replayed: its members were solved for, not run. To see a motion, give an orbit's "
            "coordinates to gait_portrait or return_map, or an optimal arc to optimal_ensemble."
        )
    stops_early = result.attrs.get("replay") == "unchecked"
    model, values, settings = restore(result, values)
    plain = Ensemble(model, values, settings.replace(times=None, record_events=0, keep=0, device="cpu"))
    if (member := as_count(member, "member", least=0)) >= plain.size:
        raise SaltusError(f"member is {member}, and the result has {plain.size:,}. Give 0 to {plain.size - 1}.")
    found = _stored(result, plain, member) if check else {}
    if stops_early and "crossings" in result and found.get("status") == STATUSES.index("converged"):
        crossings = options.get("crossings") or max(int(found["crossings"]), 1)
        plain = Ensemble(model, values, plain.settings.replace(crossings=crossings))
    ending = plain.run(member, member + 1)
    agreement = _agreement({} if stops_early else found, ending)

    events = int(ending["events"][0])
    if times is None:
        start = np.broadcast_to(settings.start_time, plain.shape["member"])[member % plain.shape["member"]]
        count = min(max(_SAMPLES_PER_EVENT * events, _FEWEST_SAMPLES), _MOST_SAMPLES)
        times = np.unique(np.linspace(start, ending["time"][0], count))
    detail = {"times": times, "record_events": min(max(events, 1), _MOST_EVENTS)}
    detailed = Ensemble(model, values, Settings.of(**{**vars(plain.settings), **detail, **options}))
    return members_dataset(detailed, detailed.run(member, member + 1), member).assign_attrs(replay=agreement)


def _stored(result: xr.Dataset, ensemble: Ensemble, member: int) -> dict[str, Any]:
    """What the result says of the member. A summary says something only of the members that it lists."""
    if "summary" in result.attrs:
        outcomes = np.flatnonzero((result["example_member"] == member).any("rank"))
        found: dict[str, Any] = {"status": outcomes[0]} if len(outcomes) else {}
        for name in map(str, result.data_vars):
            if name.endswith(("_lowest_member", "_highest_member")) and (listed := result[name].values == member).any():
                found[name.rsplit("_", 2)[0]] = result[name.removesuffix("_member")].values[listed][0]
        return found
    lengths = {name: result.sizes.get(name, 1) for name in ensemble.shape}
    if lengths != ensemble.shape:
        raise SaltusError(
            f"This result holds {math.prod(lengths.values()):,} of its run's {ensemble.size:,} members, so they are "
            "numbered otherwise. Replay from the whole result."
        )
    place = dict(zip(ensemble.shape, np.unravel_index(member, tuple(lengths.values())), strict=True))
    own = result.isel(place, missing_dims="ignore")
    return {str(name): variable.values[()] for name, variable in own.data_vars.items() if not variable.ndim}


def _agreement(stored: Mapping[str, Any], ending: Columns) -> str:
    pairs = {name: (stored[name], column[0]) for name, column in ending.items() if name in stored}
    for name, (before, now) in pairs.items():
        if not np.isclose(now, before, rtol=_AGREEMENT, atol=_AGREEMENT, equal_nan=True):
            raise SaltusError(
                f"The replay ends with {name} = {now}, and the result holds {before}. Either the result was edited, or "
                "it is of a sensitive member on another processor or version. Give check=False to replay it anyway."
            )
    if not pairs:
        return "unchecked"
    return "identical" if all(np.array_equal(*pair, equal_nan=True) for pair in pairs.values()) else "close"
