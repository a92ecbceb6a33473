"""The default figures of `simulate` and `return_map`, chosen from the shape of the result."""

import contextlib

from matplotlib.figure import Figure
from xarray import Dataset

import saltus
from saltus.errors import SaltusError
from saltus.studies.contents import drawn_names, final_names, swept_dimensions
from saltus.studies.figures import histories, members, sweeps
from saltus.studies.figures.style import plain

# More panels than this cannot be read on a page.
_MOST_PANELS = 12
# A figure of more members than this looks no different, and would need memory in proportion.
MOST_MEMBERS = 10_000_000
# A motion with more events than this would paint its panels over.
_MOST_REPLAYED_EVENTS = 300


def figures(result: Dataset) -> dict[str, Figure]:
    size, result = result.status.size, _thinned(result)
    result = result.assign(status=result.status.compute())
    status, swept = result.status, swept_dimensions(result)
    repeated = status.sizes.get("member", 1) > 1
    # How long members lasted says most about those that failed, so it comes first.
    lasted = [name for name in ("crossings", "time") if name in result.variables][:1]
    finals = [*lasted, *final_names(result)][:_MOST_PANELS]
    drawn: dict[str, Figure] = {}
    if len(swept) == 2 and not repeated:
        drawn["outcomes"] = sweeps.outcomes_over_plane(result, swept)
        drawn["finals"] = sweeps.finals_over_plane(result, swept, finals)
    elif len(swept) >= 2:
        drawn["outcomes"] = sweeps.shares_over_plane(result, swept)
    elif swept:
        drawn["outcomes"] = sweeps.shares_along(result, swept[0])
        drawn["finals"] = sweeps.finals_along(result, swept[0], finals)
    elif repeated:
        drawn["outcomes"] = members.outcomes_of_draws(result, drawn_names(result))
        drawn["finals"] = members.histograms(result, finals)
    for dimension, name in (("output_time", "trajectories"), ("crossing", "crossings")):
        if result.sizes.get(dimension):
            drawn[name] = histories.trajectories(result, dimension)
    if result.sizes.get("event"):
        drawn["events"] = histories.event_log(result)
    drawn = drawn or {"outcomes": members.outcomes_of_draws(result, []), **_motion(result)}
    for figure in drawn.values():
        parts = (plain(result.attrs.get("model", "")), figure.get_suptitle())
        sample = f" (drawn from {status.size:,} of {size:,} members)" * (status.size < size)
        figure.suptitle(": ".join(filter(None, parts)) + sample)
    return drawn


def _motion(result: Dataset) -> dict[str, Figure]:
    """A lone member that recorded nothing is run again. One that was cut out of a larger result cannot be."""
    with contextlib.suppress(SaltusError):
        if result["events"].item() <= _MOST_REPLAYED_EVENTS:
            return {"motion": histories.trajectories(saltus.replay(result, 0), "output_time")}
    return {}


def _thinned(result: Dataset) -> Dataset:
    """The first members of each cell, which are a fair sample unless a table ordered them; then evenly spaced cells."""
    while (excess := result.status.size / MOST_MEMBERS) > 1:
        sizes = result.status.sizes
        longest = "member" if sizes.get("member", 1) > 100 else max(sizes, key=sizes.__getitem__)
        drawn = longest == "member" and '"per_member"' not in result.attrs.get("saltus_values", "")
        result = result.isel({longest: slice(max(1, int(sizes[longest] / excess))) if drawn else slice(0, None, 2)})
    return result
