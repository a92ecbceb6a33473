"""The command line's side of long runs: their flags, `status` and `merge`, and stopping on a signal."""

import argparse
import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

import saltus
from saltus import studies

# Batch systems follow SIGTERM with SIGKILL after 30 s or so. Only a compilation or a lost scheduler takes this long.
_GRACE_SECONDS = 8


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds a run as Ctrl-C does."""


def add_run_flags(flag: Callable[..., Any]) -> None:
    flag("--threads", type=int, metavar="N", help="on this machine (default: the cores that the job was given)")
    flag("--cluster", metavar="WHERE", help="local, threads or a scheduler's address, instead of the study's")
    flag("--workers", type=int, action=_Workers, dest="cluster", metavar="N", help="a local cluster of N processes")
    flag("--shard", metavar="I/N", help="do share I of N, counting from 0, and leave it for `saltus merge`")
    flag("--summary", action=argparse.BooleanOptionalAction, help="keep statistics alone, in place of every member")
    flag("--chunk-size", type=int, metavar="N", help="members in a chunk (default: by the time that they take)")


class _Workers(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        namespace.cluster = {"kind": "local", "workers": values}


def add_commands(command: Callable[..., Any]) -> None:
    paths = {"nargs": "+", "metavar": "FILE.nc", "help": "the run's --out; several, if its shards had different ones"}
    flag = command("status", lambda paths: saltus.status(*paths), "Say what is done of a run, and check its parts")
    flag("paths", **paths)

    flag = command(
        "merge",
        lambda paths, **options: studies.merge_study(*paths, **options),
        "Join the shards of a run into its result, print its summary and draw its figures",
        out="the netCDF file (default: the shards' own --out)",
        draws=True,
    )
    flag("paths", **paths)
    flag("--no-figures", dest="figures", action="store_false", help="write the netCDF file alone")


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Unwind on SIGTERM and Ctrl-C, so that a cluster's jobs are cancelled, and end the process if that is slow."""

    def stop(number: int, _: Any) -> None:
        deadline = threading.Timer(_GRACE_SECONDS, os._exit, [128 + number])
        deadline.daemon = True
        deadline.start()
        raise Terminated if number == signal.SIGTERM else KeyboardInterrupt

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
