"""Multiscale hybrid time (t, i, k) for event logs: i counts macro events, and k the micro events within one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from saltus.studies.homogenization.linear import Linearization


class HybridTime(NamedTuple):
    """Arrays with the member first."""

    logged: tuple[Any, ...]  # the macro index, the micro index and the descriptor after each firing, padded with −1
    macro: Any  # at the end of the log, or where the member strayed
    inside: Any  # between the first and the last micro event, at the end of the log
    strayed: Any  # something fired that no growing sequence about the nominal holds
    orders: list[Any]  # for each macro event, (members, character): the guards as they fired, padded with −1


def hybrid_time(linear: Linearization, log: Mapping[str, Any]) -> HybridTime:
    """Follow each member's `events`, `event_time`, `event_name` and `event_mode` through the nominal's macro events.

    Firings at one time are one micro event, which must fire some guard that has not fired yet. The macro event is over
    when the descriptor is complete, and the mode must then be the nominal's.
    """
    times, names, modes = log["event_time"], log["event_name"], log["event_mode"]
    model, events, (size, length) = linear.nominal.model, linear.events, times.shape
    codes = {mode: code for code, mode in enumerate(model.modes)}
    # The extra row is the last segment, in which nothing should fire, and the extra column is the log's padding.
    bits = np.zeros((len(events) + 1, len(model.event_names) + 1), np.int64)
    for row, event in enumerate(events):
        bits[row, :-1] = [event.bits.get(name, 0) for name in model.event_names]
    goals = np.array([codes[event.after.mode] if event.after else -1 for event in events] + [-1])
    complete = np.array([2**event.character - 1 for event in events] + [-1])
    early = [(row, end) for row, event in enumerate(events) for end in event.endings if end != complete[row]]
    offsets = np.cumsum([0, *(event.character for event in events)])

    macro, micro, descriptor = (np.zeros(size, np.int64) for _ in range(3))
    strayed, advanced, orders = np.zeros(size, bool), np.zeros(size, bool), np.full((size, offsets[-1]), -1, np.int8)
    logged = tuple(np.full((size, length), -1, kind) for kind in (np.int32, np.int8, np.int64))
    start, opening = linear.segments[0], np.full(size, codes[linear.nominal.start.mode])
    for entry in range(length):
        live = (names[:, entry] >= 0) & ~strayed
        settling = live & (times[:, entry] == start.time) & (macro == 0) & (descriptor == 0)
        bit = np.where(live, bits[macro, names[:, entry]], 0) & ~descriptor
        if not (events and events[0].time <= start.time + linear.nominal.window):
            bit[settling] = 0
        settling &= bit == 0
        opening[settling] = modes[settling, entry]
        fired = np.flatnonzero(bit)
        orders[fired, offsets[macro[fired]] + np.bitwise_count(descriptor[fired])] = np.bitwise_count(bit[fired] - 1)
        micro += (bit != 0) & ~advanced
        descriptor, advanced = descriptor | bit, advanced | (bit != 0)

        last = times[:, entry + 1] != times[:, entry] if entry + 1 < length else log["events"] <= length
        closing = live & ~settling & last
        arrived, full = modes[:, entry] == goals[macro], descriptor == complete[macro]
        for row, end in early:
            full |= arrived & (macro == row) & (descriptor == end)
        strayed |= closing & (~advanced | (full & ~arrived) | (opening != codes[start.mode]))
        live &= ~strayed
        logged[2][live, entry] = descriptor[live]
        over = closing & full & live
        macro[over], micro[over], descriptor[over] = macro[over] + 1, 0, 0
        logged[0][live, entry], logged[1][live, entry] = macro[live], micro[live]
        advanced &= ~closing
    strayed |= opening != codes[start.mode]
    inside, by_event = (descriptor != 0) & ~strayed, np.split(orders, offsets[1:], axis=1)[:-1]
    return HybridTime(logged, macro, inside, strayed, by_event)
