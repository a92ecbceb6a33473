"""What running an ensemble costs beside its kernel, on the biped's basin. Run it on an idle machine.

python benchmarks/campaign_overhead.py [SIDE]      SIDE x SIDE starts, by default 1024
"""

import sys
import tempfile
import time
import timeit
from pathlib import Path

import saltus as sl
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

        calls = kernel_clock()
        wall, cpu = basin(side, threads=2, out=Path(folder, "basin.nc"))
        in_kernel = [sum(times) for times in zip(*calls, strict=True)]
        print(
            f"Sampling, scheduling and writing: {1 - in_kernel[0] / 2 / wall:.1%} of {wall:.2f} s on two threads, "
            f"and {1 - in_kernel[1] / cpu:.1%} of the CPU time   target: under 15%"
        )
