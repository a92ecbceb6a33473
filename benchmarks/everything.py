"""Time every kind of study and every shipped model, stage by stage, each in a fresh process.

`python` is the study's function and its summary, in memory; `command` is `saltus run`, with its file and figures.
`sample` includes laying out the starts, `statistics` a study's own arithmetic, such as Newton's steps, and `other`
gathering the result and starting and stopping Python. Set SALTUS_CACHE to an empty folder to see all the compiling.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from everything_jobs import Job, all_jobs
from everything_stages import INTERFACES, STAGES

import saltus
from saltus.studies.kinds import KINDS

_LONGEST_NOTE = 160


def measure(job: Job, size: int, interface: str, folder: Path, limit: float) -> list[str]:
    """The cells of a row, from the total time on."""
    name = f"{job.kind}-{job.model}-{size}.toml"
    (folder / name).write_text(job.study_file(size))
    command = [sys.executable, str(Path(__file__).with_name("everything_stages.py")), interface, name]
    blank, began = [""] * (len(STAGES) + 3), time.perf_counter()
    try:
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return [*blank, f"stopped after {limit:g} s"]
    total = time.perf_counter() - began
    if run.returncode:
        return [*blank, f"failed with {run.returncode}: {' '.join(run.stderr.splitlines()[-1:])}"]
    found = json.loads(run.stdout.splitlines()[-1])
    seconds = [found["stages"].get(stage, 0.0) for stage in STAGES[:-1]]
    cells = [f"{part:.1f}" if part >= 0.05 else "" for part in (*seconds, total - sum(seconds))]
    note = found["note"] or " ".join(run.stderr.split())  # a warning is worth seeing too
    return [f"**{total:.1f}**", *cells, f"{found['cpu']:.1f}", f"{found['megabytes']:,.0f}", note]


def show(*cells: str) -> None:
    print(f"| {' | '.join(cell.replace('|', '/')[:_LONGEST_NOTE] for cell in cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND")
    models = saltus.models.__all__
    parser.add_argument("--models", nargs="+", choices=models, default=models, metavar="MODEL")
    parser.add_argument("--sizes", nargs="+", type=lambda text: int(float(text)), default=[1, 1000, 10_000_000])
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--limit", type=float, default=300, help="seconds after which a row is stopped")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the study files and the figures")
    asked, jobs = parser.parse_args(), list(all_jobs())
    if missing := {*KINDS, *models} - {name for job in jobs for name in (job.kind, job.model)}:
        sys.exit(f"everything_jobs.py has no job for {', '.join(sorted(missing))}.")

    show("Study", "Model", "Size", "Through", "Seconds", *STAGES, "CPU", "MB", "Note")
    show(*["---"] * (len(STAGES) + 8))
    for job in (job for job in jobs if job.kind in asked.kinds and job.model in asked.models):
        for size in job.sizes(asked.sizes):
            for interface in asked.interfaces:
                with tempfile.TemporaryDirectory() as folder:
                    cells = measure(job, size, interface, Path(folder), asked.limit)
                    for path in Path(folder).iterdir() if asked.keep else ():
                        if path.suffix in (".toml", ".png"):
                            asked.keep.mkdir(parents=True, exist_ok=True)
                            (asked.keep / path.name).write_bytes(path.read_bytes())
                amount = "" if job.knob == "once" else f"{size:,} {job.knob}".strip()
                show(job.kind, job.model, amount, interface, *cells)


if __name__ == "__main__":
    main()
