"""A user's own model, for the tests of study files, figures and the command line."""

import sympy as sp

import saltus as sl


def ball(gravity=10.0):
    y, v, g, e, u = sp.symbols("y v g e u")
    return sl.Model(
        "ball",
        states=[y, v],
        parameters={g: gravity, e: 0.5},
        inputs=[u],
        modes={"flight": {y: v, v: u - g}, "rest": {y: 0, v: 0}},
        events=[
            sl.Event("bounce", "flight", guard=y, direction=-1, reset={v: -e * v}, zeno="rest"),
            sl.Event("escape", "flight", guard=y - 5, direction=1, terminal=True),
        ],
        outputs={"energy": v**2 / 2 + g * y},
        section=sl.Section(event="bounce", coordinates={"v": v}, embed={y: 0}),
        units={"y": "m", "v": "m/s", "time": "s", "energy": "J/kg"},
    )
