"""Find the fastest settings at which a solver meets the target error."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from problems import TARGET_ERROR, Outcome, Problem
from solvers import Run, Solver

# A solver's error is roughly proportional to its tolerance. Rungs are skipped only where that predicts a miss by this.
SAFE_MISS = 5
SLOWER = 1.05  # a search goes on past settings that are within this factor of its best, since times are noisy
FINALISTS, ROUNDS = 4, 2  # and its fastest few are then timed again, in turn
STEP_RATIO, STEP_RUNGS = 2**0.25, 16  # steps are tried up to a factor of 16 from the pilot's


@dataclass
class Trial:
    tolerance: float
    settings: dict = field(default_factory=dict)
    error: float = math.inf
    runs: list[Run] = field(default_factory=list)

    @property
    def cost(self) -> float:
        """Seconds a stride, in the best run; infinite if it misses the error."""
        return min(run.seconds for run in self.runs) / self.runs[0].outcome.strides if self.accurate else math.inf

    @property
    def seconds(self) -> float:
        return sum(run.seconds for run in self.runs)

    @property
    def accurate(self) -> bool:
        return self.error <= TARGET_ERROR

    def repeat(self, solver: Solver) -> None:
        self.runs.append(solver.run(len(self.runs[0].outcome.status), self.tolerance, **self.settings))


@dataclass
class Tuner:
    """Settings are compared on the solver's `sample` of members. The error that counts is that of the final run."""

    solver: Solver
    problem: Problem
    reference: Outcome
    converged: Outcome

    def run(self, members: int, tolerance: float, settings: dict) -> Trial:
        run = self.solver.run(members, tolerance, **settings)
        return Trial(tolerance, settings, self.problem.error(run.outcome, self.reference, self.converged), [run])

    def attempt(self, tolerance: float, settings: dict) -> Trial:
        """A short run rules most settings out."""
        trial = self.run(self.problem.checked, tolerance, settings)
        if trial.accurate and self.solver.sample > self.problem.checked:
            return self.run(self.solver.sample, tolerance, settings)
        return trial

    def accurate_tolerances(self, ladder: list[float]) -> Iterator[Trial]:
        while ladder:
            trial = self.attempt(ladder.pop(0), {})
            if trial.accurate:
                yield trial
            else:  # a large error says little about the tolerance needed, so at most a decade is skipped
                skip = max(0.1, SAFE_MISS * TARGET_ERROR / trial.error)
                ladder = [tolerance for tolerance in ladder if tolerance <= skip * trial.tolerance]

    def search(self, trials: Iterable[Trial], patience: int) -> list[Trial]:
        """The trials, until `patience` of them in a row are slower than the best."""
        found, slower = [], 0
        for trial in trials:
            found.append(trial)
            slower = 0 if trial.cost < SLOWER * min(other.cost for other in found) else slower + 1
            if slower >= patience:
                break
        return found

    def ranked(self, trials: list[Trial]) -> list[Trial]:
        finalists = sorted((trial for trial in trials if trial.accurate), key=lambda trial: trial.cost)[:FINALISTS]
        for trial in finalists * ROUNDS if len(finalists) > 1 else ():
            trial.repeat(self.solver)
        return sorted(finalists, key=lambda trial: trial.cost)

    def confirmed(self, ranked: list[Trial]) -> Trial | None:
        """The first that meets the error on all the solver's members."""
        trials = (self.run(self.solver.members, trial.tolerance, trial.settings) for trial in ranked)
        return next((trial for trial in trials if trial.accurate), None)

    def by_tolerance(self) -> Trial | None:
        """The best tolerance, and then the best of the solver's variants. None if no tolerance meets the target."""
        trials = self.accurate_tolerances(list(self.solver.tolerances))
        # Saltus's pilot can choose another step for more members, so that all finalists miss. The search then goes on.
        while ranked := self.ranked(self.search(trials, self.solver.patience)):
            if self.solver.variants:
                ranked = self.ranked([self.attempt(ranked[0].tolerance, variant) for variant in self.solver.variants])
            if best := self.confirmed(ranked):
                return best
        return None

    def by_step(self, pilot: Trial) -> Trial | None:
        """Saltus's `step`, searched both ways from the pilot's choice, each at the loosest tolerance that will do."""
        ladder = [tolerance for tolerance in self.solver.tolerances[::2] if tolerance > pilot.tolerance / 30]

        def steps(rungs: range) -> Iterator[Trial]:
            for rung in rungs:
                trials = (self.attempt(t, {"step": pilot.runs[0].step * STEP_RATIO**rung}) for t in ladder)
                yield next((trial for trial in trials if trial.accurate), Trial(math.nan))

        # A long step that is halved only where it must be can beat a shorter one, so the cost has a dip each octave.
        longer, shorter = self.search(steps(range(STEP_RUNGS)), 6), self.search(steps(range(-1, -STEP_RUNGS, -1)), 2)
        return self.confirmed(self.ranked(longer + shorter))
