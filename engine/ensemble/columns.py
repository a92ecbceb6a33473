"""A finished chunk as named arrays, each with the member as its first axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from saltus.kernel import job as at
from saltus.kernel.chunk import Chunk

Columns = dict[str, np.ndarray]

FLAG = np.int16


def read_columns(chunk: Chunk, values: Mapping[str, Any]) -> Columns:
    program, plan, finals = chunk.program, chunk.job.plan, chunk.parts["finals"]
    states = [state.name for state in program.model.states]
    coordinates = list(program.section.coordinates) if program.section else []
    extremes = [f"{end}_{name}" for end in ("min", "max") for name in program.outputs]
    columns = dict(zip([*(coordinates or states), *extremes], finals[at.FINAL_STATE :].copy(), strict=True))
    columns |= {
        "status": finals[at.FINAL_STATUS].astype(FLAG),
        "time": finals[at.FINAL_TIME].copy(),
        "mode": finals[at.FINAL_MODE].astype(FLAG),
        "events": finals[at.FINAL_EVENTS].astype(np.int64),
    }
    if (chunk.job.events["zeno"] != at.NONE).any():
        columns["zeno_time"] = finals[at.FINAL_ZENO].copy()
    if coordinates:
        columns["crossings"] = crossings = finals[at.FINAL_CROSSINGS].astype(np.int64)
        for name in coordinates:  # a member that never crossed is still at its start
            np.copyto(columns[name], values[name], where=crossings == 0)
    if plan.keep:
        # The kernel writes them round a ring.
        order = (crossings[:, None] + np.arange(plan.keep)) % plan.keep
        kept = np.take_along_axis(chunk.parts["kept"], order[:, :, None], axis=1)
        columns |= _split(kept, [f"trajectory_{name}" for name in ("time", *coordinates)])
    if plan.time_count:
        columns |= _split(
            chunk.parts["samples"], [f"trajectory_{name}" for name in ("mode", *states, *program.outputs)]
        )
    if plan.log_length:
        around = [f"{side}_{name}" for side in ("before", "after") for name in states]
        columns |= _split(chunk.parts["log"], ["event_time", "event_name", "event_mode", *around])
    for name in columns.keys() & {"trajectory_mode", "event_name", "event_mode"}:
        columns[name] = np.nan_to_num(columns[name], nan=at.NONE).astype(FLAG)
    return columns


def _split(entries: np.ndarray, names: list[str]) -> Columns:
    return {name: entries[:, :, place].copy() for place, name in enumerate(names)}
