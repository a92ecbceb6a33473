"""Run one study file in this process, and print as JSON the wall time that each stage took.

A thread looks at every stack about a hundred times a second, so the product runs unchanged.
"""

import contextlib
import io
import json
import resource
import sys
import threading
import time
from collections import Counter
from functools import cache
from types import CodeType, FrameType

STAGES = ("import", "model", "compile", "sample", "kernel", "statistics", "write", "draw", "other")
INTERVAL = 0.01

# A stack is in the first stage that has a part of the "file:function" of any of its frames.
MARKS = {
    "import": ("<frozen importlib",),
    "compile": ("/codegen/", "/kernel/program.py", "/kernel/cpu.py:_compile", "/kernel/cpu.py:_driver"),
    "kernel": ("/kernel/cpu.py",),
    "model": ("/models/", "/description/", "/mechanics/", "/sympy/", "/storage/model_data.py"),
    "sample": ("/values/members.py", "/kernel/chunk.py", "/ensemble/ensemble.py:_for_kernel"),
    "draw": ("/reports.py:draw", "/reports.py:save_figures"),
    "write": ("/storage/files.py", "/storage/streaming.py", "/storage/atomic.py", "/campaign/parts.py"),
    "other": ("/ensemble/columns.py", "/campaign/results.py", "/campaign/run.py:deliver", "/studies/files/"),
    "statistics": ("/reports.py:summarize", ":conclude", *(f"/studies/{name}" for name in (
        "basins/", "comparison/", "control/", "demand/", "friction/", "homogenization/", "orbits/", "risk.py"
    ))),
}  # fmt: skip
WAITING = ("/threading.py:wait", "/futures/thread.py:_worker")


@cache
def _rank(code: CodeType) -> int:
    place = f"{code.co_filename}:{code.co_name}"
    return next((i for i, marks in enumerate(MARKS.values()) if any(mark in place for mark in marks)), len(MARKS))


def stage_of(frame: FrameType | None) -> str | None:
    """None for a thread that waits for others."""
    if frame and f"{frame.f_code.co_filename}:{frame.f_code.co_name}".endswith(WAITING):
        return None
    rank = len(MARKS)
    while frame:
        rank, frame = min(rank, _rank(frame.f_code)), frame.f_back
    return [*MARKS, "other"][rank]


def watch(seconds: Counter[str], done: threading.Event) -> None:
    """Threads that work at once share the time."""
    last = time.perf_counter()
    while not done.wait(INTERVAL):
        frames = sys._current_frames().values()
        busy = [stage for frame in frames if frame.f_code is not watch.__code__ and (stage := stage_of(frame))]
        elapsed, last = time.perf_counter() - last, time.perf_counter()
        for stage in busy:
            seconds[stage] += elapsed / len(busy)


def through_python(path: str) -> str:
    """The study's own function, with its result in memory, and its summary. Returns the refusal, if any."""
    import saltus
    from saltus.studies.kinds import KINDS, resolve

    try:
        study = saltus.studies.read_study(path)
        saltus.studies.summarize(resolve(KINDS[study.kind].function)(study.model, study.values, **study.options))
    except saltus.SaltusError as error:
        return f"refused: {error}"
    return ""


def through_command(path: str) -> str:
    """`saltus run`, with its file and its figures."""
    from saltus.studies.cli import REFUSED, main

    sys.argv = ["saltus", "run", path, "--no-progress"]
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        code = main()
    return f"{'refused' if code == REFUSED else 'failed'}: {errors.getvalue().strip()}" if code else ""


INTERFACES = {"python": through_python, "command": through_command}

if __name__ == "__main__":
    spent, finished = Counter[str](), threading.Event()
    (watcher := threading.Thread(target=watch, args=(spent, finished), daemon=True)).start()
    note = INTERFACES[sys.argv[1]](sys.argv[2])
    finished.set()
    watcher.join()
    used = resource.getrusage(resource.RUSAGE_SELF)
    print(json.dumps({"stages": spent, "note": note, "cpu": sum(used[:2]), "megabytes": used.ru_maxrss / 1024}))
