"""What running an ensemble costs beside its kernel, on the biped's basin. Run it on an idle machine.

python benchmarks/campaign_overhead.py [SIDE]      SIDE x SIDE starts, by default 1024
"""

import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import saltus as sl
from saltus.campaign.clusters import Cluster
from saltus.ensemble import ensemble


def basin(side: int, **options: object) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    study = sl.studies.read_study("biped-basin")
    values = {name: sl.Grid(v.start, v.stop, side) if isinstance(v, sl.Grid) else v for name, v in study.values.items()}
    began = time.perf_counter(), time.process_time()
    sl.studies.return_map(study.model, values, **{**study.options, **options})
    return time.perf_counter() - began[0], time.process_time() - began[1]


def kernel_clock() -> list[tuple[float, float]]:
    """From now on, each call of the kernel adds its seconds on the clock, and of CPU, to this list."""
    calls, run_chunk = [], ensemble.run_chunk

    def timed(*arguments: object) -> object:
        began = time.perf_counter(), time.thread_time()
        answer = run_chunk(*arguments)
        calls.append((time.perf_counter() - began[0], time.thread_time() - began[1]))
        return answer

    ensemble.run_chunk = timed
    return calls


def serial_costs(folder: str) -> None:
    """What more nodes do not share out: the CPU time of the process that holds the scheduler, and of the merge."""
    wheel, start = sl.models.rimless_wheel(), {"omega": sl.Uniform(0.5, 3)}

    def cost(call: Callable[..., object], *arguments: object, **options: object) -> float:
        began = time.process_time()
        call(*arguments, **options)
        return time.process_time() - began

    with Cluster.of({"workers": 2}).client() as client:
        run = partial(cost, sl.studies.return_map, wheel, start, crossings=1, cluster=client, shard="0/1")
        run(samples=10_000, out=Path(folder, "first.nc"))
        chunks, members = 200, 3_000_000
        each = run(samples=1024 * chunks, chunk_size=1024, summary=True, out=Path(folder, "summary.nc")) / chunks
        receiving = run(samples=members, out=Path(folder, "whole.nc"))
    merging = [cost(sl.merge, Path(folder, name)) for name in ("summary.nc", "whole.nc")]
    megabytes = Path(folder, "whole.nc").stat().st_size / 1e6
    print(f"A summary's chunk: {1e3 * each:.1f} ms to schedule and keep, {1e3 * merging[0] / chunks:.1f} ms to merge")
    print(f"A full result: {megabytes / receiving:.0f} MB/s to receive and keep, {megabytes / merging[1]:.0f} to merge")


if __name__ == "__main__":
    side = int(sys.argv[1]) if sys.argv[1:] else 1024
    with tempfile.TemporaryDirectory() as folder:
        basin(64, out=Path(folder, "warm.nc"))
        one, two = basin(side, threads=1), basin(side, threads=2)
        print(f"One thread {one[0]:.2f} s, two threads {two[0]:.2f} s: {one[0] / two[0]:.2f}x   target: at least 1.8x")
        print(f"  CPU: {one[1]:.2f} s and {two[1]:.2f} s")

        ball, start = sl.models.bouncing_ball(), {"y": sl.Uniform(1, 2), "v": 0}
        for samples in (1, 1000):
            times = timeit.repeat(lambda n=samples: sl.simulate(ball, start, until=0.5, samples=n), number=1, repeat=50)
            print(f"A call of simulate with {samples} members: {1e3 * min(times):.1f} ms   target: 5 ms for one chunk")

        serial_costs(folder)

        calls = kernel_clock()
        wall, cpu = basin(side, threads=2, out=Path(folder, "basin.nc"))
        in_kernel = [sum(times) for times in zip(*calls, strict=True)]
        print(
            f"Sampling, scheduling and writing: {1 - in_kernel[0] / 2 / wall:.1%} of {wall:.2f} s on two threads, "
            f"and {1 - in_kernel[1] / cpu:.1%} of the CPU time   target: under 15%"
        )
