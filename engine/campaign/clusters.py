"""From the option `cluster` to a dask client, and back to nothing when the run is over."""

import contextlib
import inspect
import logging
import re
import shlex
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from saltus.campaign.resources import available_cores
from saltus.errors import SaltusError, suggest
from saltus.values.kinds import as_count, as_positive

QUEUES = {"slurm": "SLURMCluster", "pbs": "PBSCluster"}
_KEYS = {"threads": (), "local": ("workers", "threads"), "scheduler": ("address", "scheduler_file")}
# dask always serves HTTP beside its own protocol, and on every interface unless it is told otherwise.
_LOOPBACK = "127.0.0.1"
# These are shell code or directives by design. Any other text that reaches a job script must be one plain word.
_SCRIPT_KEYS = ("job_script_prologue", "job_extra_directives", "job_directives_skip", "worker_extra_args", "shebang")
_WORD = re.compile(r"[\w.,:=+@/%-]+")
# A busy queue can hold a job for hours.
_DEFAULT_WAIT = 86_400.0


@dataclass(frozen=True)
class Cluster:
    """Where chunks run. `wait` is how many seconds the run may be without any worker."""

    kind: str
    options: dict[str, Any] = field(default_factory=dict)
    wait: float = _DEFAULT_WAIT

    @classmethod
    def of(cls, given: Any) -> "Cluster":
        if isinstance(given, cls):
            return given
        if given is None:
            return cls("given", {"target": client}) if (client := _active_client()) else cls("threads")
        if hasattr(given, "submit") or hasattr(given, "scheduler_address"):
            return cls("given", {"target": given})
        if isinstance(given, str):
            given = {"address": given} if ":" in given else {"kind": given}
        if not isinstance(given, Mapping):
            raise SaltusError(f"cluster is {given!r}. Give 'local', a scheduler's address, a Client or a dictionary.")
        options = dict(given)
        wait = as_positive(options.pop("wait", _DEFAULT_WAIT), "The cluster's wait")
        implied = "scheduler" if options.keys() & set(_KEYS["scheduler"]) else "local"
        kind = str(options.pop("kind", implied)).lower()
        if kind not in (*_KEYS, *QUEUES):
            raise SaltusError(f"There is no kind of cluster {kind!r}. {suggest(kind, [*_KEYS, *QUEUES])}")
        known = _queue_keys(kind) if kind in QUEUES else _KEYS[kind]
        for key in options.keys() - set(known):
            raise SaltusError(f"A {kind} cluster has no option {key!r}. {suggest(key, known)}")
        if kind == "scheduler" and len(options) != 1:
            raise SaltusError("Give a scheduler either an address or a scheduler_file.")
        for key in options.keys() & {"workers", "threads", "jobs", "cores", "processes"}:
            options[key] = as_count(options[key], f"The cluster's {key}")
        return cls(kind, _job_options(options) if kind in QUEUES else options, wait)

    @contextlib.contextmanager
    def client(self) -> Iterator[Any]:
        """What the user started is left running, and what is started here is stopped."""
        from distributed import Client

        target = self.options.get("target")
        if isinstance(target, Client):
            yield target
            return
        with contextlib.ExitStack() as stack:
            try:
                if self.kind == "local":
                    target = stack.enter_context(_local_cluster(**self.options))
                elif self.kind in QUEUES:
                    target = stack.enter_context(_queue_cluster(self.kind, **self.options))
                where = self.options if target is None else {"address": target}
                client = stack.enter_context(Client(**where, set_as_default=False))
            except (OSError, RuntimeError, ValueError) as error:
                raise SaltusError(f"The {self.kind} cluster could not be reached or started: {error}") from error
            yield client


def _active_client() -> Any:
    """The user's default Client. Inside a task there is none: waiting there for other tasks could deadlock."""
    if "distributed" not in sys.modules:
        return None
    import dask
    import distributed

    if dask.config.get("scheduler", None) not in ("dask.distributed", "distributed"):
        return None
    with contextlib.suppress(ValueError):
        distributed.get_worker()
        if hasattr(distributed.worker.thread_state, "key"):
            return None
    with contextlib.suppress(ValueError):
        return distributed.default_client()
    return None


def _local_cluster(workers: int | None = None, threads: int = 1) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers or max(1, available_cores() // threads),
        threads_per_worker=threads,
        host=_LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
        silence_logs=logging.ERROR,
        # Ctrl-C reaches every process of a terminal. This one stops the workers, so that they need not each complain.
        preload=["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
    )


def _queue_class(kind: str) -> Any:
    import dask_jobqueue

    return getattr(dask_jobqueue, QUEUES[kind])


def _queue_keys(kind: str) -> list[str]:
    job = _queue_class(kind).job_cls
    names = {name for cls in job.__mro__[:2] for name in inspect.signature(cls.__init__).parameters}
    internal = {"self", "scheduler", "name", "base_class_kwargs"}
    return sorted(names - internal | {"jobs", "host", "scheduler_options", "shared_temp_directory"})


def _job_options(options: dict[str, Any]) -> dict[str, Any]:
    """dask-jobqueue pastes its options into the job script as they are."""
    options = {"python": sys.executable, **options}
    for key, value in options.items():
        if key in _SCRIPT_KEYS and key != "shebang" and isinstance(value, str):
            options[key] = [value]
        elif key in ("python", "local_directory"):
            options[key] = shlex.quote(str(value))
        elif key not in (*_SCRIPT_KEYS, "memory") and isinstance(value, str) and not _WORD.fullmatch(value):
            raise SaltusError(
                f"The cluster's {key} is {value!r}, which a job script would misread. Use one plain word."
            )
    return options


def queue_arguments(host: str | None = None, **options: Any) -> dict[str, Any]:
    """One process a job, since kernels release the GIL and each process must load them; and no dashboards."""
    scheduler = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0", **({"host": host} if host else {})}
    scheduler |= options.get("scheduler_options", {})
    worker = ["--no-dashboard", "--dashboard-address", f"{_LOOPBACK}:0"]
    if scheduler.get("host") in (_LOOPBACK, "localhost"):
        worker += ["--host", _LOOPBACK]  # or it listens on every interface, whichever one its log names
    worker += options.get("worker_extra_args", [])
    return {"processes": 1, **options, "scheduler_options": scheduler, "worker_extra_args": worker}


@contextlib.contextmanager
def _queue_cluster(kind: str, jobs: int = 1, **options: Any) -> Iterator[Any]:
    from distributed import Status

    cls = _queue_class(kind)
    if not shutil.which(command := cls.job_cls.submit_command):
        raise OSError(f"there is no {command} here. Run the study where jobs are submitted, or use cluster='local'.")
    over = threading.Event()

    async def submitted() -> None:
        try:
            await cluster
        except RuntimeError:
            for job in cluster.workers.values():  # or closing the cluster fails an assertion, which hides the error
                job.status = Status.failed
            raise

    def replace_lost_jobs() -> None:
        while not over.wait(5):
            cluster.scale(jobs=jobs)

    with cls(**queue_arguments(**options)) as cluster:
        # `scale` would submit them in the background, and only log it if the queue refused them.
        for _ in range(jobs):
            cluster.worker_spec.update(cluster.new_worker_spec())
        cluster.sync(submitted)
        (keeper := threading.Thread(target=replace_lost_jobs, daemon=True)).start()
        try:
            yield cluster
        finally:
            over.set()
            keeper.join()
