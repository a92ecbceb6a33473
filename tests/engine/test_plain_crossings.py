"""Where vector code finds a crossing plain, the full rules must agree. One member runs as plain Python under both."""

from collections import Counter
from math import inf

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import saltus as sl
from saltus import Event, Model, models
from saltus.kernel import job as jobs
from saltus.kernel import state as at
from saltus.kernel.chunk import Chunk, Orders
from saltus.kernel.logic.common import is_step, task_of
from saltus.kernel.logic.instants import after_examining, after_reset, begin
from saltus.kernel.logic.steps import after_step
from saltus.kernel.program import Program
from saltus.kernel.tasks.assembly import tasks_of

x, v, n = sp.symbols("x v n", real=True)
SWING = {x: v, v: -x, n: 0}
COUNT = {n: n + 1}
MARKS = [
    Event("late", "swing", x, -1, when=sl.time > 6, reset=COUNT),
    Event("early", "swing", x, -1, when=sl.time < 3, reset={v: -v}),
    Event("turn", "swing", v, 0, reset=COUNT),
]
RELAY = [Event("off", "on", x - 0.5, 1, target="off"), Event("on", "off", x - 0.5, -1, target="on")]
BIPED = {"theta1": -0.16654, "theta2": -0.16654, "dtheta1": 0.80333, "dtheta2": -0.449}
CASES = {
    "ball": (models.bouncing_ball, {"y": 1, "e": 0.6}, 0.3, 3),
    "wheel": (models.rimless_wheel, {"omega": -3}, 0.2, 6),
    "biped": (models.compass_biped, BIPED, 0.1, 3),
    "slipping biped": (models.compass_biped, BIPED | {"mu": 0.15}, 0.1, 2),
    "shared guard": (lambda: Model("marks", [x, v, n], {}, {"swing": SWING}, MARKS), {"x": 1}, 0.4, 15),
    "relay": (lambda: Model("relay", [x, v, n], {}, {"on": SWING | {v: 1 - x}, "off": SWING}, RELAY), {}, 0.4, 15),
}


class Member:
    def __init__(self, model, given, step, until):
        names = [str(name) for name in model.parameters]
        values = dict.fromkeys(map(str, model.states), 0.0) | dict(zip(names, model.parameters.values(), strict=True))
        values |= given | {" step": step, " start_time": 0, " until": until, " period": inf, " draw_index": 0}
        self.program = Program(model, dict.fromkeys(map(str, model.inputs), sp.S.Zero), names, [], [], False)
        chunk = Chunk(self.program, Orders(tolerance=5e-8, start_mode=0, max_events=100), 1, values)
        self.z, self.job, self.notes = np.pad(chunk.rows, (0, 2000)), chunk.job, np.zeros(chunk.notes)
        self.record, self.tasks, self.plain = np.zeros(1, at.MEMBER).view(np.recarray), {}, Counter()

    def run(self, task):
        if task not in self.tasks:
            self.tasks |= tasks_of(self.program, self.program.unit(task))
        self.tasks[task](self.z)

    def both(self, rule, row, unclear):
        """The next task, after the rule has given the same without the verdict in `row`."""
        z, record = self.z.copy(), self.record.copy()
        z[row] = unclear
        expected = rule(z, record[0], self.notes.copy(), self.job)
        assert rule(self.z, self.record[0], self.notes, self.job) == expected
        assert_allclose(self.z[at.SHIFT], z[at.SHIFT], atol=1e-6 * z[at.LENGTH])
        z[[at.SHIFT, row]] = self.z[[at.SHIFT, row]]
        assert_array_equal(self.z, z)
        assert [self.record[name] for name in ("event", "mode")] == [record[name] for name in ("event", "mode")]
        return expected

    def advance(self, task):
        z, me, mode = self.z, self.record[0], self.record[0].mode
        if task >= self.program.first_reset:
            self.run(task)
            return after_reset(z, me, self.notes, self.job)
        self.run(task_of(mode, jobs.PREPARE_TASK))
        self.run(task)
        if not is_step(self.job, task):
            self.plain["instants"] += z[at.OUTLOOK] != at.UNCLEAR and not me.involved
            return self.both(after_examining, at.OUTLOOK, at.UNCLEAR)
        if z[at.ATTENTION] == at.ARRIVES:
            self.plain["steps"] += 1
            task = self.both(after_step, at.ATTENTION, 1.0)
        elif z[at.ATTENTION] > 0:
            task = after_step(z, me, self.notes, self.job)
        self.run(task_of(mode, jobs.COMMIT_TASK))
        return task


@pytest.mark.parametrize("name", CASES)
def test_the_full_rules_agree_with_each_plain_verdict(name):
    build, *settings = CASES[name]
    member = Member(build(), *settings)
    with np.errstate(all="ignore"):
        task = begin(member.z, member.record[0], member.notes, member.job, 0)
        while task != jobs.DONE:
            task = member.advance(task)
    assert member.plain["steps"] >= 2
    assert member.plain["instants"] >= 4
