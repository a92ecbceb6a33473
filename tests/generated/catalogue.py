"""Which case, and which relations, a seed stands for."""

import numpy as np

from . import billiards, decays, obstacles, outputs, pulses, switches
from .case import Draw
from .relations import Variant

# A generator is listed more often the more formulas it can make, and the less they cost to compile.
FAMILIES = {
    "pulses": [*[pulses.kicks, pulses.train] * 3, pulses.kicks, pulses.strip, pulses.soft_wall],
    "obstacles": [obstacles.peg, obstacles.hill, obstacles.comb] * 3,
    "billiards": [*[billiards.table] * 3, billiards.ball, billiards.stops, billiards.pool, billiards.block],
    "switches": [switches.springs, switches.friction] * 3,
    "decays": [decays.chain, decays.door, decays.follower, decays.regrowth, decays.follower],
    "outputs": [*[outputs.extremes] * 3, outputs.ring_down],
}
CYCLE = [(family, generator) for family, generators in FAMILIES.items() for generator in generators]


def family(seed):
    return CYCLE[seed % len(CYCLE)][0]


def generate(seed, members, plain=False):
    draw = Draw(seed, members)
    with np.errstate(all="ignore"):
        return Variant(CYCLE[seed % len(CYCLE)][1](draw), draw, plain)
