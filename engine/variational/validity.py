"""Whether a member's derivatives can be trusted, and which models have none."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from saltus.errors import SaltusError
from saltus.values.kinds import PerEvent
from saltus.variational.tangents import Variational, variational

# `tied`: two guards were crossed at once, and the derivative is that of their declared order.
REGULARITIES = ("regular", "tied", "grazing", "zeno", "order_dependent", "failed")
REGULAR, TIED, GRAZING, ZENO, ORDER_DEPENDENT, FAILED = range(len(REGULARITIES))
# An error ε in the flow changes the speed of a crossing of depth d by the share ε/2d, and the saltation with it.
# Real errors are about a hundredth of the tolerance, so this depth, in tolerances, keeps that share below 0.1%.
SHALLOWEST = 10.0


def regularity(tangents: Variational, columns: Mapping[str, Any], tolerance: float, prefix: str = "") -> Any:
    """A code of REGULARITIES for each member."""
    sharpness, ties = columns[prefix + tangents.sharpness], columns[prefix + tangents.ties]
    codes = np.where(ties > 0, TIED, REGULAR)
    codes = np.where(sharpness * SHALLOWEST * tolerance > 1, GRAZING, codes)
    if "zeno_time" in columns and not prefix:
        codes = np.where(np.isnan(columns["zeno_time"]), codes, ZENO)
    return codes.astype(np.int16)


@lru_cache(maxsize=64)
def reordered(tangents: Variational) -> Variational:
    """The same tangents, where guards that are crossed together fire in the opposite order.

    Events on one surface keep their order, which says which of them takes precedence.
    """
    events = tangents.base.events
    surfaces = list(dict.fromkeys(frozenset({e.guard, -e.guard}) for e in events if e.guard is not None))
    backwards = (e for surface in reversed(surfaces) for e in events if e.guard in surface)
    model = tangents.base.replace(events=[event if event.guard is None else next(backwards) for event in events])
    return variational(model, tangents.wrt or tangents.count, parameters=tangents.parameters)


def differ(first: Any, second: Any, tolerance: float) -> Any:
    """For each member, whether two arrays of its derivatives differ by more than integration can explain."""
    first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
    allowed = max(1e3 * tolerance, 1e-9) * np.nanmax(np.abs(first), axis=1, initial=1.0, keepdims=True)
    return ~np.isclose(first, second, rtol=0, atol=allowed, equal_nan=True).all(axis=1)


def check_differentiable(tangents: Variational, values: Mapping[Any, Any]) -> None:
    """Refuse a flow that jumps by a draw, as the saltation there would be missing."""
    model = tangents.base
    drawn = {name for name, value in values.items() if isinstance(value, PerEvent)}
    for mode, flow in model.modes.items() if drawn else ():
        for name in drawn & {symbol.name for symbol in model.dependencies(flow.values(), mode)}:
            raise SaltusError(
                f"{name} is drawn at each event and acts on the flow, whose jump the saltation cannot foresee. "
                f"Hold it in a state: let the event's reset copy {name} there, and the flow read that state."
            )
