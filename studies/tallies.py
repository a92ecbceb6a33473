"""What a summary-only result counts, and the lines that sum it up."""

import json

from xarray import Dataset

from saltus.studies.summaries import counts_table, table


def outcome_counts(result: Dataset) -> dict[str, int]:
    totals = result["members"].sum(cell_dimensions(result))
    return dict(zip(map(str, totals["outcome"].values), totals.values.tolist(), strict=True))


def cell_dimensions(result: Dataset) -> list[str]:
    return [str(name) for name in result["members"].dims[:-1]]


def counted_variables(result: Dataset) -> list[str]:
    return [name for name in json.loads(result.attrs["summary"])["variables"] if result[f"{name}_count"].any()]


def summary(result: Dataset) -> str:
    """The share of each outcome, and each variable's mean and extremes over all cells."""
    counts = {name: count for name, count in outcome_counts(result).items() if count}
    heading = f"{result.attrs['model']}: {sum(counts.values()):,} members, statistics alone"
    rows = [["variable", "mean", "lowest", "at member", "highest", "at member"]]
    for name in counted_variables(result):
        weights = result[f"{name}_count"]
        cells = [f"{float((result[f'{name}_mean'] * weights).sum() / weights.sum()):.6g}"]
        for end in ("lowest", "highest"):
            cells += [f"{float(result[f'{name}_{end}'][0]):.6g}", str(int(result[f"{name}_{end}_member"][0]))]
        rows.append([name, *cells])
    return f"{heading}\n{counts_table(counts)}" + f"\n\n{table(rows)}" * (len(rows) > 1)
