"""The assumptions of the theory, where they fail."""

from collections.abc import Sequence
from dataclasses import dataclass

from saltus.errors import SaltusError

TRANSVERSALITY, ASSOCIATIVITY, GROWING = "transversality", "associativity", "growing sequences"
# The theory also takes a motion that reaches its horizon through finitely many events.
COMPLETE = "a complete nominal run"

_MOST_SHOWN = 4


@dataclass(frozen=True)
class Violation:
    """`event` counts macro events from 1, and is None between them. `order` lists the guards as they fired."""

    assumption: str
    time: float
    reason: str
    event: int | None = None
    order: tuple[str, ...] = ()

    def __str__(self) -> str:
        place = f"macro event {self.event} (t = {self.time:.6g})" if self.event else f"t = {self.time:.6g}"
        order = f", in the order {' > '.join(self.order)}" if self.order else ""
        return f"The assumption of {self.assumption} fails at {place}{order}: {self.reason}."


def describe(violations: Sequence[Violation]) -> str:
    more = len(violations) - _MOST_SHOWN
    return "\n".join([*map(str, violations[:_MOST_SHOWN]), *[f"There are {more:,} more."] * (more > 0)])


class OutsideTheory(SaltusError):
    """A prediction was asked for where the theory's assumptions fail."""

    def __init__(self, violations: Sequence[Violation]) -> None:
        super().__init__(violations)
        self.violations = tuple(violations)

    def __str__(self) -> str:
        remedy = "Simulate the ensemble instead, or end the run before that time."
        return f"This motion is outside the theory, so there is no prediction.\n{describe(self.violations)}\n{remedy}"
