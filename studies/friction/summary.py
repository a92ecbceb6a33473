"""The lines that sum up a friction study."""

import numpy as np
import xarray as xr

from saltus.studies.derived import cell_table, interval_text, members_summary
from saltus.studies.friction.margin import conclude
from saltus.studies.outcomes import count_flags, flag_codes, percent
from saltus.studies.summaries import member_summary, table

_QUANTITIES = ("friction_demand", "flow_demand", "impact_demand", "friction_margin", "painleve_bound")


def margin_summary(result: xr.Dataset) -> str:
    result = conclude(result)
    if "summary" in result.attrs:
        parts = [members_summary(result)]
    elif result["grip"].size == 1:
        parts = [_one_member(result)]
    else:
        parts = [members_summary(result, "grip"), _spread(result)]
        if "peak_place" in result.variables:
            parts.append(f"The demand peaks: {_shares(result['peak_place']).replace('unknown', 'not measured')}")
        if "stable" in result.variables:
            gaits = int(result["period"].count())
            parts.append(f"{int(result['stable'].sum()):,} of the {gaits:,} gaits are stable.")
        else:
            parts.append(f"With sticking enforced, the motion ends as: {_shares(result['status'])}")
    if "slip_probability" in result.variables:
        title = f"probability of slipping ({100 * result.attrs['confidence']:.4g}% interval)"
        columns = {title: lambda cell: interval_text(cell, "slip_probability")}
        parts.append(cell_table(result, result["slip_probability"].dims, columns))
    return "\n\n".join(parts)


def _shares(flags: xr.DataArray) -> str:
    return ", ".join(f"{name} {percent(count / flags.size)}" for name, count in count_flags(flags).items())


def _spread(result: xr.Dataset) -> str:
    rows = [["", "least", "median", "most"]]
    for name in _QUANTITIES:
        values = result[name].values
        if len(values := values[~np.isnan(values)]):
            rows.append([name, *(f"{value:.6g}" for value in np.quantile(values, [0, 0.5, 1], method="nearest"))])
    return table(rows)


def _one_member(result: xr.Dataset) -> str:
    rows = []
    for name in ("grip", *_QUANTITIES, "peak_place", "peak_time", "peak_contact", "period", "largest_multiplier"):
        if name in result.variables:
            value, units = result[name].item(), result[name].attrs.get("units", "1")
            meanings = list(flag_codes(result[name]))
            rows.append([name, meanings[value] if meanings else f"{value:.8g}" + f" {units}" * (units != "1")])
    motion = "its gait" if result.attrs["motion"] == "gait" else "one member"
    return f"{result.attrs['model']}: {motion}, with sticking enforced\n{table(rows)}"


def portrait_summary(result: xr.Dataset) -> str:
    moduli = np.hypot(result["multiplier_real"].values, result["multiplier_imag"].values).ravel()
    rows = [["multiplier moduli", ", ".join(f"{modulus:.6g}" for modulus in moduli)]]
    rows += [[name, f"{result[name].item():.8g}"] for name in ("friction_demand",) if name in result.variables]
    if "scuff_start" in result.variables:
        spans = zip(result["scuff_start"].values, result["scuff_end"].values, strict=True)
        rows += [["scuffing", f"{start:.5g} to {end:.5g}"] for start, end in spans]
    brief = result.drop_vars([name for name in result.variables if str(name).startswith(("min_", "max_"))])
    return f"{result.attrs['model']}: one period of its gait\n{member_summary(brief)}\n\n{table(rows)}"
