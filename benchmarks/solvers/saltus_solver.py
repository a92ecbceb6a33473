"""Saltus as a user calls it, timed whole: drawing the starts, the pilot, the run and the dataset."""

import time
from argparse import Namespace

import dask
import numpy as np
import xarray as xr
from problems import Outcome, Problem

import saltus
from solvers import Run, Solver


def shipped_model(problem: Problem) -> saltus.Model:
    return problem.shipped()


def study(problem: Problem, model: saltus.Model, members: int, **options) -> xr.Dataset:
    """The peers follow no outputs, so neither does this."""
    values = {**problem.fixed, **problem.starts(members)}
    if problem.until:
        return saltus.simulate(model, values, until=problem.until, outputs=[], **options)
    return saltus.studies.return_map(model, values, crossings=problem.crossings, **options)


class Saltus(Solver):
    tolerances = tuple(10 ** (-rung / 4) for rung in range(12, 53))
    patience = 3  # the cost falls in stairs, and a looser step can be slower if members then halve it
    model_for = staticmethod(shipped_model)

    def __init__(self, problem: Problem, options: Namespace) -> None:
        self.problem, self.model, self.device = problem, self.model_for(problem), options.device
        self.coordinates = list(problem.model().section.coordinates)
        self.clock = time.process_time if self.device == "cpu" else time.perf_counter
        self.members = max(problem.checked, options.members or (100_000 if self.device == "cpu" else 2**20))
        self.note = f"{self.model.name}, {self.device}"
        self.run(problem.share(1024), 1e-9)  # enough members to enter, and so compile, every mode that is timed

    @property
    def sample(self) -> int:
        return min(self.members, self.problem.share(4096)) if self.device == "cpu" else self.members

    def run(self, members: int, tolerance: float, step: float | None = None) -> Run:
        with dask.config.set(scheduler="synchronous"):
            began = self.clock()
            result = study(self.problem, self.model, members, tolerance=tolerance, step=step, device=self.device)
            seconds = self.clock() - began
        flags = result.status.attrs
        names = np.array(flags["flag_meanings"].split())[np.searchsorted(flags["flag_values"], result.status.values)]
        crossings = (names == "finished").astype(int) if self.problem.until else result.crossings.values
        section = np.column_stack([result[name] for name in self.coordinates])
        return Run(Outcome(names, crossings, section), seconds, result.attrs["step"])


class SaltusByHand(Saltus):
    """On the hand-derived model that the peers are given."""

    @staticmethod
    def model_for(problem: Problem) -> saltus.Model:
        return problem.model()
