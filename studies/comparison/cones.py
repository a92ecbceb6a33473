"""The orders of the impacts that a comparison lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from saltus.studies.homogenization.macro import MacroEvent

# The most frequent cones are listed, and the rest share the last entry. Character four has this many.
MOST_CONES, OTHER = 24, "other"


class Cones:
    """Those of some `orders`, the most frequent first. Unless these are `complete`, others may turn up."""

    def __init__(self, events: Sequence[MacroEvent], orders: Any, complete: bool) -> None:
        _, first, counts = np.unique(_number_rows(orders), return_index=True, return_counts=True)
        self._listed = orders[first[np.argsort(-counts, kind="stable")[:MOST_CONES]]]
        self.names = [_name(events, order) for order in self._listed]
        self.names += [OTHER] * (len(counts) > MOST_CONES or not complete)

    def codes_of(self, orders: Any) -> Any:
        """Each order's place among those that are listed, or their number."""
        return np.minimum(_number_rows(np.vstack([self._listed, orders])), len(self._listed))[len(self._listed) :]


def _name(events: Sequence[MacroEvent], order: Any) -> str:
    """Such as "near > far", with a semicolon between macro events. Those of character one have no order."""
    parts, first = [], 0
    for event in events:
        guards, first = order[first : first + event.character], first + event.character
        if event.character > 1:
            parts.append(" > ".join(event.guards[guard] for guard in guards if guard >= 0))
    return "; ".join(parts) or "all"


def _number_rows(rows: Any) -> Any:
    """The same number for equal rows of small integers, counting from 0 as they first appear."""
    codes = np.zeros(len(rows), np.int64)
    for column in rows.T:
        if column.min() != column.max():
            codes = pd.factorize(codes * 256 + column)[0]
    return codes
