"""One module a solver, behind one interface."""

from collections.abc import Sequence
from dataclasses import dataclass

from problems import Outcome


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    seconds: float
    step: float | None = None  # the one that Saltus used


class Solver:
    """Built from a problem and the command's options. Compilation is never part of a run's time."""

    members: int  # how many it is timed on
    # From loose to tight, four rungs a decade: at order eight, neighbours differ by 7% in step.
    tolerances: Sequence[float] = tuple(10 ** (-rung / 4) for rung in range(24, 53))
    patience = 0  # how many settings in a row may be slower, before the search for a faster one stops
    variants: Sequence[dict] = ()  # further settings to choose from, at the best tolerance
    note = ""

    @property
    def sample(self) -> int:
        """How many members it is tuned on."""
        return self.members

    def run(self, members: int, tolerance: float, **settings) -> Run:
        raise NotImplementedError

    def describe(self, tolerance: float, **settings) -> str:
        return ", ".join([f"tolerance {tolerance:.1e}", *(f"{k} {x:.3g}" for k, x in settings.items()), self.note])
