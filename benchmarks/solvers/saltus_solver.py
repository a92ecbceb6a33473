"""Saltus as a user calls it, timed whole: drawing the starts, the pilot, the run and the dataset."""

import dataclasses
import functools
import time
from argparse import Namespace

import dask
import numpy as np
from problems import Outcome, Problem

import saltus
from solvers import Run, Solver


@functools.cache
def biped_that_ends_at_slip() -> saltus.Model:
    """The shipped biped, with the events that start a slide turned into the ending `slip`."""
    model = saltus.models.compass_biped()
    sliding = {mode for contact in model.metadata["contacts"] for mode in contact["slip_modes"]}
    ending = {"name": "slip", "terminal": True, "target": ""}
    return model.replace(events=[dataclasses.replace(e, **ending) if e.target in sliding else e for e in model.events])


def shipped_model(problem: Problem) -> saltus.Model:
    return {
        "gait": saltus.models.compass_biped,
        "basin": biped_that_ends_at_slip,
        "walker": saltus.models.simplest_walker,
        "oscillator": saltus.models.impact_oscillator,
        "stick-slip": saltus.models.compass_biped,
    }[problem.name]()


class Saltus(Solver):
    tolerances = tuple(10 ** (-rung / 4) for rung in range(16, 53))
    patience = 4  # the cost falls in stairs, and a looser step can be slower if members then halve it
    model_for = staticmethod(shipped_model)

    def __init__(self, problem: Problem, options: Namespace) -> None:
        self.problem, self.model, self.device = problem, self.model_for(problem), options.device
        self.clock = time.process_time if self.device == "cpu" else time.perf_counter
        self.members = max(problem.checked, options.members or (100_000 if self.device == "cpu" else 2**20))
        self.note = f"{self.model.name}, {self.device}"
        self.run(problem.share(1024), 1e-9)  # enough members to enter, and so compile, every mode that is timed

    def run(self, members: int, tolerance: float) -> Run:
        problem, posed = self.problem, self.problem.model()
        parameters = {symbol.name: value for symbol, value in posed.parameters.items()}
        with dask.config.set(scheduler="synchronous"):
            began = self.clock()
            result = saltus.studies.return_map(
                self.model,
                parameters | problem.starts(members),
                crossings=problem.crossings,
                tolerance=tolerance,
                device=self.device,
            )
            seconds = self.clock() - began
        flags = result.status.attrs
        names = np.array(flags["flag_meanings"].split())[np.searchsorted(flags["flag_values"], result.status.values)]
        section = np.column_stack([result[name].values for name in posed.section.coordinates])
        return Run(Outcome(names, result.crossings.values, section), seconds)


class SaltusByHand(Saltus):
    """On the hand-derived model that the peers are given."""

    @staticmethod
    def model_for(problem: Problem) -> saltus.Model:
        return problem.model()
