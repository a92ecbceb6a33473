"""The tables that are printed about a comparison, and then its verdict."""

import textwrap

from xarray import Dataset

from saltus.studies.comparison.findings import conclude
from saltus.studies.comparison.verdict import TITLES, order_text
from saltus.studies.summaries import ensemble_summary, table

_WIDTH, _MOST_ROWS = 110, 8


def summary(result: Dataset) -> str:
    result = conclude(result)
    parts = [ensemble_summary(result), *([_cones(result)] if result.sizes.get("cone", 0) > 1 else [])]
    parts += [_confusion(result, kind) for kind in ("basin", "grip") if f"{kind}_confusion" in result]
    return "\n\n".join([*parts, *(textwrap.fill(line, _WIDTH) for line in result.attrs["verdict"].splitlines())])


def _cones(result: Dataset) -> str:
    rows = [("predicted cone", "members", "order of the remainder", "with a single matrix")]
    for place, cone in enumerate(result.cone.values[:_MOST_ROWS]):
        one = result.isel(cone=place)
        orders = order_text(one, "cone_remainder_order"), order_text(one, "cone_single_remainder_order")
        rows.append((str(cone), f"{int(one.cone_members):,}", *orders))
    return table(rows)


def _confusion(result: Dataset, kind: str) -> str:
    counts, names = result[f"{kind}_confusion"].values, result[f"{kind}_outcome"].values
    seen, foretold = counts.any(axis=0), counts.any(axis=1)
    rows = zip(names[foretold], counts[foretold], strict=True)
    cells = [(str(name), *(f"{count:,}" for count in row[seen])) for name, row in rows]
    return table([(f"{TITLES[kind].removeprefix('a ')} says \\ happened", *map(str, names[seen])), *cells])
