"""Find the fastest settings at which a solver meets the target error."""

import itertools
import math
from dataclasses import dataclass, field

from problems import TARGET_ERROR, Outcome, Problem
from solvers import Run, Solver

# A solver's error is roughly proportional to its tolerance. Rungs are skipped only where that predicts a miss by this.
SAFE_MISS = 5
CLOSE = 1.15  # two costs within this factor may differ by noise alone, so short runs are then repeated
# Steps are tried a quarter octave apart, on this many members, until so many in a row are slower than the best.
STEP_RATIO, STEP_MEMBERS, STEP_PATIENCE = 2**0.25, 8192, 4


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


@dataclass
class Tuner:
    solver: Solver
    problem: Problem
    reference: Outcome

    def screen(self, tolerance: float, **settings) -> float:
        """The error of a short run, which rules most settings out."""
        return self.problem.error(self.solver.run(self.problem.checked, tolerance, **settings).outcome, self.reference)

    def attempt(self, tolerance: float, settings: dict, members: int | None = None) -> Trial:
        """The error that counts is that of the timed run itself."""
        run = self.solver.run(members or self.solver.members, tolerance, **settings)
        return Trial(tolerance, settings, self.problem.error(run.outcome, self.reference), [run])

    def beats(self, trial: Trial, best: Trial) -> bool:
        if not trial.accurate:
            return False
        while 1 / CLOSE < trial.cost / best.cost < CLOSE and len(trial.runs) < 3 and trial.seconds < 0.3:
            best.repeat(self.solver)
            trial.repeat(self.solver)
        return trial.cost < best.cost

    def by_tolerance(self) -> Trial | None:
        """None if no tolerance meets the target."""
        ladder = list(self.solver.tolerances)
        while True:
            tolerance = ladder.pop(0)
            error = self.screen(tolerance) if self.solver.members > self.problem.checked else 0
            if error <= TARGET_ERROR and (error := (best := self.attempt(tolerance, {})).error) <= TARGET_ERROR:
                break
            # A wrong outcome is an infinite error, which says little about the tolerance needed: skip a decade at most.
            skip = 0.1 if math.isinf(error) else SAFE_MISS * TARGET_ERROR / error
            if not (ladder := [tighter for tighter in ladder if tighter <= skip * tolerance]):
                return None
        slower = 0
        while ladder and slower < self.solver.patience:
            trial = self.attempt(ladder.pop(0), {})
            best, slower = (trial, 0) if self.beats(trial, best) else (best, slower + 1)
        return best

    def climb(self, best: Trial) -> Trial:
        """Move to a faster neighbour while there is one."""
        seen = [(best.tolerance, best.settings)]
        while untried := [near for near in self.solver.neighbours(best.tolerance, best.settings) if near not in seen]:
            seen.append(untried[0])
            trial = self.attempt(*untried[0])
            best = trial if self.beats(trial, best) else best
        return best

    def by_step(self, pilot: Trial) -> Trial:
        """Saltus's `step`, searched both ways from the pilot's choice, each at the loosest tolerance that will do."""
        self.screen(pilot.tolerance)
        first, tolerances = self.solver.step, [t for t in self.solver.tolerances[::2] if t > pilot.tolerance / 30]
        found = []
        for steps in (itertools.count(0), itertools.count(-1, -1)):
            slower = 0
            while slower < STEP_PATIENCE:
                settings, slower = {"step": first * STEP_RATIO ** next(steps)}, slower + 1
                if tolerance := next((t for t in tolerances if self.screen(t, **settings) <= TARGET_ERROR), None):
                    found.append(self.attempt(tolerance, settings, STEP_MEMBERS))
                    slower = 0 if found[-1].cost <= min(trial.cost for trial in found) else slower
        best = pilot
        for finalist in sorted(found, key=lambda trial: trial.cost)[:2]:
            trial = self.attempt(finalist.tolerance, finalist.settings)
            best = trial if self.beats(trial, best) else best
        return best
