"""Find the fastest settings at which a solver meets the target error."""

import math
from dataclasses import dataclass, field

from problems import TARGET_ERROR, Outcome, Problem
from solvers import Run, Solver

# A solver's error is roughly proportional to its tolerance. Rungs are skipped only where that predicts a miss by this.
SAFE_MISS = 5
CLOSE = 1.15  # two costs within this factor may differ by noise alone, so short runs are then repeated


@dataclass
class Trial:
    tolerance: float
    settings: dict = field(default_factory=dict)
    error: float = math.inf
    runs: list[Run] = field(default_factory=list)

    @property
    def cost(self) -> float:
        """Seconds a stride, in the best run."""
        return min(run.seconds for run in self.runs) / self.runs[0].outcome.strides

    @property
    def seconds(self) -> float:
        return sum(run.seconds for run in self.runs)

    @property
    def accurate(self) -> bool:
        return self.error <= TARGET_ERROR

    def repeat(self, solver: Solver) -> None:
        self.runs.append(solver.run(solver.members, self.tolerance, **self.settings))


def tune(solver: Solver, problem: Problem, reference: Outcome) -> Trial | None:
    """The error that counts is that of the timed run itself. None if no tolerance meets the target."""

    def attempt(tolerance: float, settings: dict, screen: bool = False) -> Trial:
        trial = Trial(tolerance, settings)
        if screen and solver.members > problem.checked:  # a short run rules most rungs out
            trial.error = problem.error(solver.run(problem.checked, tolerance).outcome, reference)
            if not trial.accurate:
                return trial
        trial.repeat(solver)
        trial.error = problem.error(trial.runs[0].outcome, reference)
        return trial

    def beats(trial: Trial, best: Trial) -> bool:
        if not trial.accurate:
            return False
        while 1 / CLOSE < trial.cost / best.cost < CLOSE and len(trial.runs) < 3 and trial.seconds < 1:
            best.repeat(solver)
            trial.repeat(solver)
        return trial.cost < best.cost

    ladder = list(solver.tolerances)
    while not (best := attempt(ladder.pop(0), {}, screen=True)).accurate:
        # A wrong outcome is an infinite error, which says little about the tolerance needed: skip a decade at most.
        skip = 0.1 if math.isinf(best.error) else SAFE_MISS * TARGET_ERROR / best.error
        if not (ladder := [tolerance for tolerance in ladder if tolerance <= skip * best.tolerance]):
            return None
    slower = 0
    while ladder and slower < solver.patience:
        trial = attempt(ladder.pop(0), {})
        best, slower = (trial, 0) if beats(trial, best) else (best, slower + 1)
    for variant in solver.variants:
        trial = attempt(best.tolerance, best.settings | variant)
        best = trial if beats(trial, best) else best
    return best
