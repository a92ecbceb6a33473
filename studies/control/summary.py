"""What is printed about a result of optimal control."""

from xarray import Dataset

from saltus.studies.outcomes import flag_codes
from saltus.studies.summaries import table

_REASONS = {
    "no_sequence": "the model has no sequence of that many resets",
    "not_converged": "none of {polished} polished starts reached the tolerance ({failed} failed numerically)",
    "crosses_guard": "no extremal is a minimum that stays clear of the guards",
    "no_minimum": "every extremal is a saddle",
}


def summary(result: Dataset) -> str:
    """The best cost for each number of resets, and for each that has none, why."""
    statuses, events = list(flag_codes(result.status)), list(flag_codes(result.event_name))
    rows, notes = [("resets", "cost", "residual", "resets at", "other minima")], []
    for count in result.resets.values:
        row = result.sel(resets=count)
        if (status := statuses[int(row.status)]) != "found":
            rows.append((str(count), "none found", "", "", ""))
            reason = _REASONS[status].format(polished=int(row.polished), failed=int(row.failed))
            notes.append(f"resets = {count}: {reason}.")
            continue
        names = [f"{events[code]} " * (len(events) > 1) for code in row.event_name.values[:count]]
        moments = ", ".join(f"{name}{moment:.6f}" for name, moment in zip(names, row.event_time.values, strict=False))
        others = ", ".join(f"{cost:.9g}" for cost in row.minimum_cost.dropna("minimum").values[1:4])
        rows.append(
            (str(count), f"{row.cost:.9g}", f"{row.residual:.0e}", moments, others + ", ..." * int(row.minima > 4))
        )
        if row.crossing_cost < row.cost:
            notes.append(
                f"resets = {count}: a cheaper extremal ({row.crossing_cost:.9g}) meets a guard, and was dropped."
            )
    best = f"the least cost is with resets = {result.cost.idxmin():.0f}" if result.cost.count() else "no solution found"
    if avoided := result.attrs["avoided_events"]:
        notes.append(f"No arc meets {avoided.replace(' ', ', ')}, which an input decides.")
    if "jump_rank" in result:
        after = ", ".join(f"{result[f'jump_costate_{name}'][0]:.6f}" for name in result.attrs["states"].split())
        notes.append(f"The jump gives the co-state ({after}). The reset has rank {int(result.jump_rank)} on its guard.")
    return "\n".join([f"{result.attrs['model']}: {best}", table(rows), *notes])
