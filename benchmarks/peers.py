"""Saltus beside heyoka, diffrax and SciPy: one core each, the same guards, and the same measured error.

    python benchmarks/peers.py
    python benchmarks/peers.py --problems gait basin --solvers diffrax saltus --device cuda --members 1000000

Errors are measured against SciPy's DOP853 at its tightest tolerance. Ratios are taken to the time spent inside
heyoka's own calls, so they owe nothing to the Python that drives it.
"""

import argparse
import importlib
import os
import sys

# Each solver's row, module and class, and the problems that it sits out.
SOLVERS = {
    "heyoka-inside": ("heyoka, inside its calls", "heyoka_solver", "HeyokaInside", ()),
    "heyoka": ("heyoka, with its Python driver", "heyoka_solver", "Heyoka", ()),
    "diffrax": ("diffrax", "diffrax_solver", "Diffrax", ("stick-slip",)),
    "scipy": ("SciPy", "scipy_solver", "SciPy", ("stick-slip",)),
    "saltus": ("Saltus", "saltus_solver", "Saltus", ()),
    "saltus-hand": (
        "Saltus, hand-derived biped",
        "saltus_solver",
        "SaltusByHand",
        ("walker", "oscillator", "stick-slip"),
    ),
}
BASELINE = "heyoka-inside"
# A start within the error of a basin's edge may end either way, and a solver that looks at its guards only at the
# ends of steps misses brief crossings. More disagreement than this means that the solvers do different work.
LEAST_AGREEMENT = 0.99
SECONDS_A_SOLVER = 3  # a solver that has been timed for this long sits out further repeats


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    problems = ["gait", "basin", "walker", "oscillator", "stick-slip"]
    parser.add_argument("--problems", nargs="+", choices=problems, default=problems)
    solvers = [name for name in SOLVERS if name != BASELINE]
    parser.add_argument("--solvers", nargs="+", choices=solvers, default=solvers)
    parser.add_argument("--repeats", type=int, default=5, help="timed runs, interleaved; the best counts")
    parser.add_argument("--members", type=int, help="members for diffrax and Saltus")
    parser.add_argument("--diffrax-block", type=int, help="members in one vmap")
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


def compare(problem, options: argparse.Namespace) -> bool:
    """Print one problem's table. False if a solver misses the error, or disagrees about outcomes."""
    from solvers.scipy_solver import SciPy
    from tuning import tune

    print(f"\n{problem.title}", flush=True)
    reference = SciPy(problem, options).reference()
    solvers, trials = {}, {}
    for name, (label, module, kind, skipped) in SOLVERS.items():
        if name.removesuffix("-inside") in options.solvers and problem.name not in skipped:
            solvers[name] = getattr(importlib.import_module(f"solvers.{module}"), kind)(problem, options)
            if trial := tune(solvers[name], problem, reference):
                trials[name] = trial
            else:
                print(f"  {label} meets the error at no tolerance")

    flows = []
    for repeat in range(options.repeats):
        for name, trial in trials.items():
            if repeat == 0 or trial.seconds < SECONDS_A_SOLVER:
                trial.repeat(solvers[name])
                if name == BASELINE:
                    flows.append(solvers[name].flow_alone(trial.tolerance, **trial.settings))
    agreed = report(problem, solvers, trials, reference, min(flows, default=None))
    return agreed and len(trials) == len(solvers)


def report(problem, solvers: dict, trials: dict, reference, flow_seconds: float | None) -> bool:
    """Outcomes are compared with the reference on its members, and with heyoka's on the many more that both ran."""
    baseline, agreed = trials.get(BASELINE), True

    def row(label: str, cost: float, error: str = "", agreement: str = "", settings: str = "") -> None:
        ratio = f"{baseline.cost / cost:.3g}" if baseline else ""
        print(f"  {label:31}{error:>8}{cost * 1e9:>13,.1f}{ratio:>10}  {agreement:18}{settings}".rstrip())

    print(f"  {'':31}{'error':>8}{'ns a stride':>13}{'x heyoka':>10}  {'outcomes agree':18}settings")
    for name, trial in trials.items():
        outcome = trial.runs[0].outcome
        other = reference if name in (BASELINE, "scipy") or not baseline else baseline.runs[0].outcome
        same = outcome.agrees_with(other)
        agreed &= min(same.mean(), outcome.agrees_with(reference).mean()) >= LEAST_AGREEMENT
        settings = f"{solvers[name].describe(trial.tolerance, **trial.settings)}; {solvers[name].members:,} members"
        row(SOLVERS[name][0], trial.cost, f"{trial.error:.1e}", f"{same.sum()} of {len(same)}", settings)
        if name == BASELINE and flow_seconds:
            row("heyoka, the flow alone", flow_seconds / outcome.strides, settings="as many steps, with no guards")

    for name in ("saltus", "saltus-hand") if baseline else ():
        if name in trials:
            ratio = baseline.cost / trials[name].cost
            print(f"  {SOLVERS[name][0]}: {ratio:.2f} x heyoka; the target is at least {problem.target} x")
    if {"saltus", "saltus-hand"} <= trials.keys():
        ratio = trials["saltus"].cost / trials["saltus-hand"].cost
        print(f"  The generated biped takes {ratio:.2f} x the hand-derived one's time; the target is at most 1.2 x")
    if not agreed:
        print("  The solvers disagree about outcomes, so their times do not compare.")
    return agreed


def main() -> None:
    options = parse()
    if options.device == "cpu":
        use_one_core()
    else:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would otherwise take most of the GPU's memory
    from problems import PROBLEMS

    sound = [compare(PROBLEMS[name], options) for name in options.problems]
    sys.exit(0 if all(sound) else 1)


if __name__ == "__main__":
    main()
