"""The command line. Each command is one call into `saltus.studies`, and its flags are that call's arguments."""

import argparse
import contextlib
import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import saltus
from saltus import studies
from saltus.errors import RunError, SaltusError
from saltus.studies import campaign_commands

FAILED, REFUSED, INTERRUPTED, TERMINATED = 1, 2, 130, 143
# Imports make half a million lasting objects. At Python's 700 between collections, walking them takes 0.15 s.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit code."""
    parser = _parser()
    options = vars(parser.parse_args(arguments))
    if "call" not in options:
        parser.print_help()
        return REFUSED
    call, quiet, debug = options.pop("call"), options.pop("quiet"), options.pop("debug")
    if quiet and "progress" in options:
        options["progress"] = False
    try:
        # A program that calls this with arguments keeps its own signal handlers and garbage collection.
        with _owning_the_process() if arguments is None else contextlib.nullcontext():
            answer = call(**options)
        if not quiet:
            print(answer, flush=True)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it closes the stream.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Exception, KeyboardInterrupt) as error:
        if debug:
            raise
        code, message = _explain(error)
        print(f"saltus: {message}", file=sys.stderr)
        return code
    return 0


@contextlib.contextmanager
def _owning_the_process() -> Iterator[None]:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with campaign_commands.stopping_on_signals():
            yield
    finally:
        gc.freeze()  # or Python spends 0.3 s on them again as it ends


def _explain(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt):
        terminated = isinstance(error, campaign_commands.Terminated)
        code, word = (TERMINATED, "Terminated.") if terminated else (INTERRUPTED, "Interrupted.")
        return code, " ".join([word, *getattr(error, "__notes__", ())])
    if isinstance(error, RunError | OSError):
        return FAILED, str(error)
    if isinstance(error, SaltusError):
        return REFUSED, str(error)
    if isinstance(error, MemoryError):
        return FAILED, "Out of memory. Use fewer members, or record less of each."
    return FAILED, f"Unexpected {type(error).__name__}: {error}. Add --debug to see where it arose."


def _list() -> str:
    titles = studies.list_studies()
    return "\n".join(f"{name.ljust(max(map(len, titles)))}  {title}" for name, title in titles.items())


def _init(**options: Any) -> str:
    path = studies.init_study(**options)
    return f"Wrote {path}. Edit it, then: saltus run {path}"


def _count(text: str) -> int:
    """A whole number, which may be written 1e6."""
    try:
        if text.isdigit() or float(text).is_integer():
            return int(text) if text.isdigit() else int(float(text))
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="saltus", description="Batch Monte Carlo for hybrid dynamical systems.")
    parser.add_argument("--version", action="version", version=f"saltus {saltus.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, call: Callable[..., object], purpose: str, out: str = "", draws: bool = False) -> Any:
        """Add a command with the flags that it shares with others, and return the way to add its own."""
        flag = (added := commands.add_parser(name, help=purpose, description=f"{purpose}.")).add_argument
        added.set_defaults(call=call)
        if out:
            flag("-o", "--out", metavar="PATH", help=out)
            flag("--overwrite", action="store_true", help="replace files that exist")
        if draws:
            flag("--format", default="png", help="of the figures: png (default), pdf or svg")
        flag("-q", "--quiet", action="store_true", help="print nothing but errors")
        flag("--debug", action="store_true", help="show a traceback with an error")
        return flag

    flag = command(
        "run",
        lambda **options: studies.run_study(**options),
        "Run a study, print its summary, and write its netCDF file and figures",
        out="the netCDF file (default: the study's name with .nc)",
        draws=True,
    )
    flag("study", metavar="STUDY", help="a TOML file, or the name of a shipped study")
    flag("--samples", type=_count, metavar="N", help="random members in each cell, instead of the study's")
    flag("--seed", type=_count, metavar="N", help="instead of the study's")
    flag("--tolerance", type=float, metavar="X", help="instead of the study's")
    flag("--device", help="cpu (default) or cuda")
    flag("--no-figures", dest="figures", action="store_false", help="write the netCDF file alone")
    flag("--no-progress", dest="progress", action="store_false", help="show no progress bar")
    campaign_commands.add_run_flags(flag)
    campaign_commands.add_commands(command)

    command("list", _list, "List the shipped studies")

    flag = command("init", _init, "Copy a shipped study to edit", out="the copy (default: NAME.toml)")
    flag("name", metavar="NAME", help="a shipped study")

    flag = command(
        "report",
        lambda **options: studies.report(**options),
        "Print a result's summary and redraw its figures",
        out="the folder for the figures (default: the result's)",
        draws=True,
    )
    flag("result", metavar="FILE.nc")

    flag = command(
        "replay",
        lambda **options: studies.report_member(**options),
        "Run one member of a result again, list its events and draw its motion",
        out="a netCDF file for the replay (default: none)",
        draws=True,
    )
    flag("file", metavar="FILE.nc")
    flag("--member", type=_count, required=True, metavar="N", help="its index from 0, over all dimensions in order")
    flag("--no-check", dest="check", action="store_false", help="go on even if it does not end as stored (check=False)")
    return parser
