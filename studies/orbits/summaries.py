"""The lines that are printed about sensitivities, orbits, branches and bifurcation diagrams."""

from typing import Any

import numpy as np
from xarray import DataArray, Dataset

from saltus.studies.contents import pick_members, spread_members, swept_dimensions
from saltus.studies.orbits.coexistence import MOST_ATTRACTORS
from saltus.studies.outcomes import count_flags, flag_codes
from saltus.studies.summaries import ensemble_summary, outcome_table, table

_MOST_ROWS = 30
# The median of so many members is right to about three digits, and that of all might not fit in memory.
_MOST_IN_MEDIAN = 100_000


def meanings(flags: DataArray) -> list[str]:
    """The name of each element of a flag variable."""
    names = {code: name for name, code in flag_codes(flags).items()}
    return [names[code] for code in flags.values.ravel().tolist()]


def complex_multipliers(result: Dataset) -> Any:
    return result.multiplier_real.values + 1j * result.multiplier_imag.values


def sensitivities(result: Dataset) -> str:
    flat = spread_members(result.status.size, _MOST_IN_MEDIAN)
    values = pick_members(result, flat, ["sensitivity"]).sensitivity.values
    known = values[~np.isnan(values).any(axis=(1, 2))]
    counts = ", ".join(f"{name} {count:,}" for name, count in count_flags(result.regularity).items())
    lines = [ensemble_summary(result), f"derivatives: {counts}"]
    if len(known):
        rows = [
            [str(of), *(f"{value:.6g}" for value in row)]
            for of, row in zip(result.of.values, np.median(known, axis=0), strict=True)
        ]
        lines.append(table([["median of, by" if len(values) > 1 else "of, by", *map(str, result.by.values)], *rows]))
        lines += [f"  (from {len(values):,} of the members)"] * (len(values) < result.status.size)
    return "\n".join(lines)


def periodic_orbit(result: Dataset) -> str:
    if result.status.size > 1:
        return f"{ensemble_summary(result)}\n  stable orbits: {int(result.stable.sum()):,}"
    orbit = result.isel(dict.fromkeys(result.status.dims, 0))
    values, laps, asked = complex_multipliers(orbit), int(orbit.least_crossings), result.attrs["crossings"]
    kind = "a stable" if orbit.stable else "an unstable" if abs(values[0]) > 1 + 1e-8 else "a neutral"
    unknown = (
        f" Its multipliers are unknown: its regularity is {meanings(orbit.regularity)[0]}."
        if np.isnan(values[0])
        else ""
    )
    heading = f"{result.attrs['model']}: {'an' if unknown else kind} orbit of {laps} crossing{'s' * (laps > 1)}."
    if laps != asked:
        heading += f" None of {asked} was found near the guess; the period and multipliers are for {asked} crossings."
    names = [name for name in (*result.of.values, "period", "friction_demand") if name in orbit]
    rows = [(name, f"{float(orbit[name]):.10g}", orbit[name].attrs.get("units", "1")) for name in names]
    rows = [(name, text, "" if units == "1" else units) for name, text, units in rows]
    rows += [("multiplier", _complex(value), f"modulus {abs(value):.6f}") for value in values if not unknown]
    return f"{heading}{unknown}\n{table(rows)}"


def _complex(value: complex) -> str:
    real, imaginary = round(value.real, 6) + 0.0, round(value.imag, 6)
    return f"{real:.6f}" + f" {'-' if imaginary < 0 else '+'} {abs(imaginary):.6f}i" * bool(imaginary)


def continuation(result: Dataset) -> str:
    name, lines = result.attrs["parameter"], []
    marks = zip(
        meanings(result.bifurcation_kind),
        result.bifurcation_point.values,
        result.bifurcation_detail.values,
        strict=True,
    )
    found = [(int(result.branch[point]), kind, float(result[name][point]), detail) for kind, point, detail in marks]
    for number, ending in enumerate(result.ending.values):
        branch = result.isel(point=result.branch.values == number)
        laps, values = int(branch.least_crossings[0]), branch[name].values
        orbits = f"{len(values):,} orbits of {laps} crossing{'s' * (laps > 1)}, {int(branch.stable.sum()):,} stable"
        lines.append(f"{result.attrs['model']}: {orbits}, from {name} = {values[0]:.6g} to {values[-1]:.6g} ({ending})")
        lines += [
            f"  {kind:16}  {name} = {value:<12.8g}  {detail}".rstrip()
            for own, kind, value, detail in found
            if own == number
        ]
    return "\n".join(lines)


def bifurcation_diagram(result: Dataset) -> str:
    lines = [ensemble_summary(result).partition("\n")[0], outcome_table(result.motion)]
    if ended := {name: count for name, count in count_flags(result.status).items() if name != "finished"}:
        lines.append("  ended by: " + ", ".join(f"{name} {count:,}" for name, count in ended.items()))
    if (periods := np.unique(result.least_crossings)).any():
        lines.append("  periods, in crossings: " + ", ".join(map(str, periods[periods > 0][:_MOST_ROWS])))
    exponents = result.lyapunov.values[result.motion.values != flag_codes(result.motion)["ended"]]
    if len(known := exponents[~np.isnan(exponents)]):
        lines.append(f"  largest Lyapunov exponent, per unit of time: {known.min():.4g} to {known.max():.4g}")
    if len(known) < len(exponents):
        lines.append(
            f"  {len(exponents) - len(known):,} members have no exponent: they graze or chatter, "
            "or the section's coordinates do not fix their motion"
        )
    if "attractors" in result and (most := int(result.attractors.max())) > 1:
        where = f", at {int((result.attractors > 1).sum()):,} of {result.attractors.size:,} values" * bool(
            swept_dimensions(result)
        )
        lines.append(f"  {'up to' if most < MOST_ATTRACTORS else 'at least'} {most:,} attractors coexist{where}")
    return "\n".join(lines)
