"""One module a solver, behind one interface."""

from collections.abc import Sequence
from dataclasses import dataclass

from problems import Outcome


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    seconds: float


class Solver:
    """Built from a problem and the command's options. Compilation is never part of a run's time."""

    members: int  # how many it is timed on
    # From loose to tight, four rungs a decade: at order eight, neighbours differ by 7% in step.
    tolerances: Sequence[float] = tuple(10 ** (-rung / 4) for rung in range(24, 53))
    patience = 0  # how many tighter rungs in a row may be slower, before the search for a faster one stops
    note = ""

    def run(self, members: int, tolerance: float, **settings) -> Run:
        raise NotImplementedError

    def neighbours(self, tolerance: float, settings: dict) -> list[tuple[float, dict]]:
        """Further settings to try from these."""
        return []

    def describe(self, tolerance: float, **settings) -> str:
        return ", ".join([f"tolerance {tolerance:.1e}", *(f"{k} {x:.3g}" for k, x in settings.items()), self.note])
