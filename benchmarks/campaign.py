"""What a campaign survives, and what it costs. Each check prints its target beside what it measured.

    python benchmarks/campaign.py                 every check at a small size
    python benchmarks/campaign.py --full          at the size of the targets: about an hour, and 15 GB of disk
    python benchmarks/campaign.py memory kills    only these

Every run is a fresh `saltus` process, as in a batch job.
"""

import argparse
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

import saltus as sl

SALTUS = [sys.executable, "-m", "saltus"]
# The wheel rolls over the top if omega is above this: 1/2 omega^2 > g/l (1 - cos(alpha - gamma)).
SLOWEST, FASTEST, OVER_THE_TOP = 0.5, 3.0, np.sqrt(2 * 9.81 * (1 - np.cos(np.pi / 8 - 0.08)))
WHEELS = f"""
study = "return_map"
model = "rimless_wheel"
[values]
omega = {{ uniform = [{SLOWEST}, {FASTEST}] }}
[options]
"""


class Usage(NamedTuple):
    wall: float
    cpu: float
    resident: float


def wheels(members: int, out: str, *flags: str, crossings: int = 5, more: str = "", figures: bool = False) -> list[str]:
    Path("wheels.toml").write_text(f"{WHEELS}crossings = {crossings}\n{more}")
    flags += () if figures else ("--no-figures",)
    return [*SALTUS, "run", "wheels.toml", f"--samples={members}", f"--out={out}", "--quiet", *flags]


def measured(command: list[str]) -> Usage:
    """Through a small process in between, since a child's peak memory starts from its parent's."""
    between = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    began = time.perf_counter()
    cpu, kilobytes = map(float, subprocess.check_output([sys.executable, "-c", between, *command]).split())
    return Usage(time.perf_counter() - began, cpu, 1024 * kilobytes)


def same(first: str, second: str) -> bool:
    """Whether two files hold the same attributes and the same bits."""
    a, b = xr.load_dataset(first), xr.load_dataset(second)
    return a.identical(b) and all(a[name].values.tobytes() == b[name].values.tobytes() for name in a.data_vars)


def kills(full: bool) -> None:
    """Each run is killed once, at a moment between the creation of its parts and its end."""
    members, runs, chance = 1_000_000, 50 if full else 3, random.Random(0)

    def started(out: str) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(wheels(members, out))
        while process.poll() is None and not Path(f"{out}.parts").exists():
            time.sleep(0.002)
        return process

    whole, began = started("whole.nc"), time.perf_counter()
    whole.wait()
    working, stages, identical = time.perf_counter() - began, [], 0
    while len(stages) < runs:
        process, began = started("killed.nc"), time.perf_counter()
        try:
            process.wait(chance.uniform(0, working))
            working = time.perf_counter() - began  # the machine has become quicker
        except subprocess.TimeoutExpired:
            process.kill()
        if process.wait():  # or else it had ended already, and does not count
            if Path("killed.nc").exists():
                stages.append("after the result appeared")
            elif not list(Path("killed.nc.parts").glob("*-*.npz")):
                stages.append("before the first part")
            else:
                stages.append("while computing" if sl.status("killed.nc").missing else "while writing the result")
            measured(wheels(members, "killed.nc"))
            identical += same("whole.nc", "killed.nc") and not Path("killed.nc.parts").exists()
        Path("killed.nc").unlink()
    moments = ", ".join(f"{stages.count(stage)} {stage}" for stage in sorted(set(stages)))
    print(f"SIGKILL and resume: {identical} of {runs} identical ({moments})   target: 50 of 50")


def disk(full: bool) -> None:
    """A real file system of 200 MB, in a mount namespace of its own, which a neighbour fills during the run."""
    members = 1_000_000
    measured(wheels(members, "whole.nc"))
    for stage, begun in (("the parts", "*-*.npz"), ("the result", ".*.nc.tmp")):
        run = shlex.join(wheels(members, "small/full.nc", "--threads=1"))
        script = f"""
            mkdir -p small && mount -t tmpfs -o size=200m tmpfs small || exit
            {run} & process=$!
            until compgen -G 'small/full.nc.parts/{begun}' >/dev/null; do kill -0 $process || exit; sleep 0.002; done
            kill -STOP $process; cat /dev/zero >small/filler 2>/dev/null; kill -CONT $process
            wait $process; echo "exit code $?"
            rm small/filler && {run} && cp small/full.nc resumed.nc
        """
        done = subprocess.run(["unshare", "-rm", "bash", "-c", script], capture_output=True, text=True)
        if done.returncode:
            print(f"Full disk: not shown. It needs Linux's user namespaces. {done.stderr.strip()}")
            return
        print(f"Disk full while writing {stage}: {done.stdout.strip()}, {done.stderr.strip()!r}")
        print(f"  resumed and identical: {same('whole.nc', 'resumed.nc')}   target: True")


def identical(full: bool) -> None:
    members = 1_000_000 if full else 100_000
    for name, flags in (("full result", []), ("summary", ["--summary"]))[: 2 if full else 1]:
        ways = {"one thread": "--threads=1", "two threads": "--threads=2", "two workers": "--workers=2"}
        for way, flag in ways.items():
            measured(wheels(members, f"{way}.nc", flag, "--overwrite", *flags))
        for index in range(3):
            measured(wheels(members, "three shards.nc", f"--shard={index}/3", "--overwrite", *flags))
        sl.merge("three shards.nc", overwrite=True)
        agree = all(same("one thread.nc", f"{way}.nc") for way in (*ways, "three shards"))
        print(f"One thread, two threads, two workers, three shards, {name}: identical {agree}   target: True")


def memory(full: bool) -> None:
    for members in (10**7, 10**8) if full else (10**6, 4 * 10**6):
        usage = measured(wheels(members, "large.nc", "--overwrite", crossings=2, figures=True))
        size = Path("large.nc").stat().st_size
        Path("large.nc").unlink()
        print(
            f"{members:>11,} members written and drawn ({size / 1e9:.2f} GB): {usage.resident / 1e6:.0f} MB resident, "
            f"{usage.wall:.0f} s, {usage.cpu:.0f} s of CPU   target: under 1000 MB, and flat from 10 to 100 million"
        )


def billion(full: bool) -> None:
    """After one crossing, the wheels that went over the top roll forward, and the others backward."""
    members = 10**9 if full else 4 * 10**6
    usage = measured(wheels(members, "summary.nc", crossings=1, more="summary = { bins = { omega = [-9, 0, 9] } }"))
    result, expected = sl.load("summary.nc"), (FASTEST - OVER_THE_TOP) / (FASTEST - SLOWEST)
    share, error = result.omega_histogram.values[2] / members, np.sqrt(expected * (1 - expected) / members)
    print(
        f"Summary of {int(result.members.sum()):,} rimless wheels: {usage.wall:.0f} s, {usage.cpu:.0f} s of CPU, "
        f"{usage.resident / 1e6:.0f} MB resident, a file of {Path('summary.nc').stat().st_size / 1e3:.0f} kB   "
        f"target: a billion\n  {share:.6f} rolled on; theory gives {expected:.6f} +- {error:.6f}"
    )


def cold_cache(full: bool) -> None:
    """Processes that start together on an empty cache, each counting what it compiles."""
    script = (
        "import json, sys, saltus as sl; from saltus.codegen import native; built, publish = [], native._publish\n"
        "native._publish = lambda path, data: (built.append(path.name), publish(path, data))\n"
        "sl.studies.return_map(sl.models.rimless_wheel(), {'omega': sl.Grid(0.5, 3, 999)}, crossings=5,"
        " out='cold.nc', shard=sys.argv[1])\n"
        "print(json.dumps([name for name in built if name.endswith('.bin')]))"
    )
    cold, shards = {**os.environ, "SALTUS_CACHE": "cache"}, 8 if full else 3
    commands = [[sys.executable, "-c", script, f"{index}/{shards}"] for index in range(shards)]
    processes = [subprocess.Popen(command, env=cold, stdout=subprocess.PIPE) for command in commands]
    built = [name for process in processes for name in json.loads(process.communicate()[0])]
    print(
        f"{shards} shards started on one cold cache: {len(built)} compilations of {len(set(built))} pieces of code, "
        f"{sl.merge('cold.nc').status.size} of 999 members merged   target: each piece once"
    )


CHECKS = {check.__name__: check for check in (kills, disk, identical, memory, billion, cold_cache)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"any of: {', '.join(CHECKS)}")
    parser.add_argument("--full", action="store_true", help="at the size of the targets")
    arguments = parser.parse_args()
    for chosen in [CHECKS[name] for name in arguments.checks or CHECKS]:
        os.chdir(scratch := tempfile.mkdtemp(prefix="saltus-"))
        try:
            measured(wheels(1000, "compiled.nc"))
            chosen(arguments.full)
            sys.stdout.flush()
        finally:
            shutil.rmtree(scratch)
