"""Saltus beside heyoka, diffrax and SciPy: one core each, the same guards, and the same measured error.

    python benchmarks/peers.py
    python benchmarks/peers.py --problems gait basin --solvers diffrax saltus --device cuda --members 1000000
    python benchmarks/peers.py --solvers heyoka saltus --no-avx512

Errors are measured against SciPy's DOP853 at its tightest tolerance, as `Problem.error` says. Ratios are taken to the
time spent inside heyoka's own calls, so they owe nothing to the Python that drives it. Saltus is shown at its best
`tolerance` alone, and with `step` tuned too, as heyoka's order and batch size are. The first run takes some minutes
more than later ones, while heyoka fills its cache of compiled code.
"""

import argparse
import importlib
import math
import os
import sys

# Each solver's column, module and class.
SOLVERS = {
    "heyoka-inside": ("heyoka", "heyoka_solver", "HeyokaInside"),
    "heyoka": ("heyoka with Python", "heyoka_solver", "Heyoka"),
    "diffrax": ("diffrax", "diffrax_solver", "Diffrax"),
    "scipy": ("SciPy", "scipy_solver", "SciPy"),
    "saltus": ("Saltus", "saltus_solver", "Saltus"),
    "saltus-hand": ("Saltus, hand-derived, tolerance alone", "saltus_solver", "SaltusByHand"),
}
BASELINE, UNTUNED, FLOW = "heyoka", "Saltus, tolerance alone", "heyoka, flow alone"
# A start within the error of a basin's edge may end either way, and a solver that looks at its guards only at the
# ends of steps misses brief crossings. More disagreement than this means that the solvers do different work.
LEAST_AGREEMENT = 0.99
# Saltus's own run at this tolerance extends the reference. It cannot be wrong unseen: heyoka must come as close to it.
CONVERGED_MEMBERS, CONVERGED_TOLERANCE = 1024, 1e-13
SECONDS_A_SOLVER = 2  # a solver that has been timed for this long sits out further repeats


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--problems", nargs="+", help="names from problems.py; all by default")
    solvers = [name for name in SOLVERS if not name.endswith("-inside")]
    parser.add_argument("--solvers", nargs="+", choices=solvers, default=solvers)
    parser.add_argument("--repeats", type=int, default=3, help="further timed runs, interleaved; the best counts")
    parser.add_argument("--members", type=int, help="members for diffrax and Saltus")
    parser.add_argument("--diffrax-block", type=int, help="members in one vmap")
    parser.add_argument(
        "--no-avx512",
        action="store_true",
        help="compile Saltus and diffrax without AVX-512. heyoka has no such switch, and only stops preferring it",
    )
    parser.add_argument(
        "--device",
        choices=["cpu", "cuda"],
        default="cpu",
        help="with cuda, Saltus runs on the GPU and diffrax where JAX chooses, both timed by the wall clock",
    )
    return parser.parse_args()


def use_one_core() -> None:
    """Before the libraries are imported, since they size their thread pools then."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", JAX_PLATFORMS="cpu")
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"


def switch_off_avx512() -> None:
    """Also before the imports. LLVM keeps the processor's tuning, and drops the features that are negated."""
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    features.update({name: False for name in features if name.startswith(("avx512", "avx10"))})
    os.environ["NUMBA_CPU_FEATURES"] = features.flatten()
    os.environ["XLA_FLAGS"] = f"--xla_cpu_max_isa=AVX2 {os.environ.get('XLA_FLAGS', '')}"


def takes_part(name: str, problem) -> bool:
    """diffrax and SciPy are timed on models with one mode, and the hand-derived Saltus on the sticking biped."""
    from solvers.system import system_of

    one_mode = len(system_of(problem).modes) == 1
    return {"diffrax": one_mode, "scipy": one_mode, "saltus-hand": one_mode and problem.by_hand}.get(name, True)


def compare(problem, options: argparse.Namespace) -> tuple[dict[str, float], bool]:
    """Each column's seconds a stride, and whether all solvers met the error and agreed about outcomes."""
    from solvers.saltus_solver import Saltus
    from solvers.scipy_solver import SciPy
    from tuning import Tuner

    print(f"\n{problem.title} ({problem.name})", flush=True)
    reference = SciPy(problem, options, compiled=False).reference()
    converged = Saltus(problem, options).run(CONVERGED_MEMBERS, CONVERGED_TOLERANCE).outcome
    entries, met = {}, True
    for name, (label, module, kind) in SOLVERS.items():
        if name.removesuffix("-inside") not in options.solvers or not takes_part(name, problem):
            continue
        solver = getattr(importlib.import_module(f"solvers.{module}"), kind)(problem, options)
        tuner = Tuner(solver, problem, reference, converged)
        if not (trial := tuner.by_tolerance()):
            print(f"  {label} meets the error at no tolerance")
            met = False
            continue
        if name == "saltus":
            entries[UNTUNED] = solver, trial
        entries[label] = solver, (name == "saltus" and tuner.by_step(trial)) or trial

    flows = []
    for repeat in range(options.repeats):
        for label, (solver, trial) in entries.items():
            if repeat == 0 or trial.seconds < SECONDS_A_SOLVER:
                trial.repeat(solver)
                if label == BASELINE:
                    flows.append(solver.flow_alone(trial.tolerance, **trial.settings) / trial.runs[0].outcome.strides)
    if UNTUNED in entries:  # the pilot's step may be the best
        entries["Saltus"] = min(entries["Saltus"], entries[UNTUNED], key=lambda entry: entry[1].cost)
    costs = {label: trial.cost for label, (_, trial) in entries.items()} | ({FLOW: min(flows)} if flows else {})
    return costs, report(entries, reference) and met


def report(entries: dict, reference) -> bool:
    """Outcomes are compared with the reference on its members, and with heyoka's on the many more that both ran."""
    agreed = True
    print(f"  {'':38}{'error':>8}{'ns a stride':>13}  {'outcomes agree':18}settings")
    for label, (solver, trial) in entries.items():
        outcome, on_its_own = trial.runs[0].outcome, label in (BASELINE, "SciPy") or BASELINE not in entries
        same = outcome.agrees_with(reference if on_its_own else entries[BASELINE][1].runs[0].outcome)
        agreed &= min(same.mean(), outcome.agrees_with(reference).mean()) >= LEAST_AGREEMENT
        settings = f"{solver.describe(trial.tolerance, **trial.settings)}; {solver.members:,} members"
        print(f"  {label:38}{trial.error:8.1e}{trial.cost * 1e9:13,.1f}  {f'{same.sum()} of {len(same)}':18}{settings}")
    if not agreed:
        print("  The solvers disagree about outcomes, so their times do not compare.")
    return agreed


def tabulate(results: dict) -> None:
    """A problem that runs to a set time has one stride a member."""
    labels = [
        "Saltus",
        UNTUNED,
        "Saltus, hand-derived, tolerance alone",
        BASELINE,
        FLOW,
        "heyoka with Python",
        "diffrax",
        "SciPy",
    ]
    labels = [label for label in labels if any(label in costs for costs, _ in results.values())]
    rows = [["ns", "For each", *labels, "Saltus over heyoka", "With tolerance alone", "Aim"]]
    rows.append(["---"] * len(rows[0]))
    for problem, (costs, sound) in results.items():
        times = [costs.get(label, math.nan) * 1e9 for label in labels]
        ratios = [costs.get(BASELINE, math.nan) / costs.get(label, math.nan) for label in ("Saltus", UNTUNED)]
        rows.append([problem.title, "member" if problem.until else "stride"])
        rows[-1] += ["" if math.isnan(ns) else f"{float(f'{ns:.3g}'):,.0f}" for ns in times]
        rows[-1] += [f"{ratio:.1f}×" if sound and not math.isnan(ratio) else "" for ratio in ratios]
        rows[-1].append(f"{problem.target}×")
    print("", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")


def main() -> None:
    options = parse()
    if options.device == "cpu":
        use_one_core()
    else:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would otherwise take most of the GPU's memory
    if options.no_avx512:
        switch_off_avx512()
    from problems import PROBLEMS

    if unknown := set(options.problems or ()) - PROBLEMS.keys():
        sys.exit(f"There is no problem {min(unknown)!r}. Choose from {', '.join(PROBLEMS)}.")
    results = {PROBLEMS[name]: compare(PROBLEMS[name], options) for name in options.problems or PROBLEMS}
    tabulate(results)
    sys.exit(0 if all(sound for _, sound in results.values()) else 1)


if __name__ == "__main__":
    main()
