"""Judge many generated models: python -m tests.generated.soak"""

import argparse
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait

from .catalogue import FAMILIES, family, generate
from .judge import Verdict, judge

# A case of this cost gets `--size` members. Cheaper ones get more, so that each takes about as long.
ORDINARY_STEPS = 80


def attempt(seed, size, plain):
    try:
        share = min(ORDINARY_STEPS / generate(seed, 1, plain).steps, 3)
        return judge(seed, max(round(size * share), 2), plain)
    except Exception:  # a refusal or a crash is one more wrong answer, and the other seeds still count
        return Verdict(seed, family(seed), f"failed {seed}", faults=traceback.format_exc().splitlines())


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, help="distinct models, at least (1,000)")
    parser.add_argument("--members", type=float, help="members in all, at least (1e8, unless --models is given)")
    parser.add_argument("--size", type=int, default=120_000, help="members of a model of ordinary cost")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--family", choices=FAMILIES, help="skip the seeds of the others")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--plain", action="store_true", help="apply no relations")
    options = parser.parse_args()
    if options.members is None:
        options.members = 0 if options.models else 1e8
    options.models = options.models or 1000
    return options


def counts(verdicts):
    return len({verdict.model for verdict in verdicts}), sum(verdict.members for verdict in verdicts)


def totals(verdicts, began):
    models, members = counts(verdicts)
    slowest = sorted(verdicts, key=lambda verdict: -verdict.seconds)[:3]
    return (
        f"{models:,} distinct models, {members:,} members: "
        f"{sum(v.wrong for v in verdicts):,} wrong in {sum(bool(v.faults) for v in verdicts)} models, "
        f"{sum(v.undecidable for v in verdicts):,} undecidable, {time.perf_counter() - began:.0f} s; "
        f"slowest seeds {', '.join(f'{v.seed} ({v.seconds:.1f} s)' for v in slowest)}"
    )


def soak(options, pool):
    seeds = (seed for seed in itertools.count(options.seed) if options.family in (None, family(seed)))
    began, verdicts, running = time.perf_counter(), [], set()
    while True:
        models, members = counts(verdicts)
        while len(running) < options.processes and (
            models + len(running) < options.models or members < options.members
        ):
            running.add(pool.submit(attempt, next(seeds), options.size, options.plain))
        if not running:
            print(totals(verdicts, began))
            return any(verdict.faults for verdict in verdicts)
        done, running = wait(running, return_when=FIRST_COMPLETED)
        for future in done:
            verdicts.append(future.result())
            if verdicts[-1].faults:
                print("WRONG", verdicts[-1], flush=True)
            if len(verdicts) % 25 == 0:
                print(totals(verdicts, began), flush=True)


def main():
    options = arguments()
    with tempfile.TemporaryDirectory() as cache:  # a thousand kernels that nothing will use again
        os.environ.setdefault("SALTUS_CACHE", cache)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
            return int(soak(options, pool))


if __name__ == "__main__":
    sys.exit(main())
