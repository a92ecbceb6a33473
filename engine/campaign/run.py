"""One ensemble from start to result: in memory, or through parts on disk that outlive the process."""

import copy
import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.chunks import FEWEST_MEMBERS, Chunk, Planner, Span, members_in, shard_spans
from saltus.campaign.clusters import Cluster
from saltus.campaign.execution import Deliver, Task, default_threads, run_on_threads
from saltus.campaign.joining import Joiner
from saltus.campaign.merging import Conclusion, assemble, is_finished
from saltus.campaign.parts import Parts, folder_of, identity_of
from saltus.campaign.progress import Progress
from saltus.campaign.resources import check_disk, check_memory
from saltus.campaign.results import own_dimensions, to_dataset, variable_attributes
from saltus.campaign.summary import plan_summary, summary_dataset
from saltus.campaign.tally import TallyPlan, Total
from saltus.description.arguments import assign
from saltus.ensemble.ensemble import Ensemble
from saltus.errors import RunError, SaltusError
from saltus.kernel.drivers.cuda import gpu_count
from saltus.storage.files import as_path, check_destination, load, stored_attributes
from saltus.storage.provenance import versions
from saltus.storage.streaming import Layout
from saltus.values.kinds import as_count

# Bytes of results from one call of the kernel, whose working arrays are a few times as large, and in one part.
_CALL_BYTES, _WORKING_COPIES, _PART_BYTES = 4_000_000, 4, 16_000_000
# Where members have long histories, a call may grow to this in order to keep its lanes full.
_LARGEST_CALL_BYTES = 64_000_000
# A GPU takes far more members to fill, and several threads to draw them and take in their results.
_GPU_CALL_BYTES, _THREADS_PER_GPU = 16_000_000, 8


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How and where an ensemble runs, checked before any work.

    `simulate` documents the fields, but for `takes_summary`, which is the study's own and not an option.
    """

    out: Any = None
    overwrite: bool = False
    progress: bool = False
    summary: Any = None
    shard: Any = None
    cluster: Any = None
    threads: int | None = None
    chunk_size: int | None = None
    takes_summary: bool = True

    def __post_init__(self) -> None:
        for name in ("threads", "chunk_size"):
            if getattr(self, name) is not None:
                assign(self, **{name: as_count(getattr(self, name), name)})
        cluster = Cluster.of("threads" if self.cluster is None and self.threads else self.cluster)
        if self.threads and cluster.kind != "threads":
            raise SaltusError(
                "threads is for a run without a cluster. Drop it, and size the cluster's workers instead."
            )
        assign(self, cluster=cluster, summary=None if self.summary is False else self.summary)
        if self.out is not None:
            # A result that is there already may be this very study's, which only its pilot will tell.
            replaceable = self.overwrite or bool(stored_attributes(as_path(self.out)))
            assign(self, out=check_destination(self.out, replaceable))
        if self.shard is not None:
            assign(self, shard=_shard(self.shard))
            if self.out is None:
                raise SaltusError("A shard leaves its parts beside the output. Give every shard the same out=.")

    def with_stored_step(self, deciding: Mapping[str, Any]) -> dict[str, Any]:
        """The options that decide a result. Where they leave the step to the pilot, they get that of a result at `out`.

        Such a result is either returned or refused, and another release's pilot must not make it a different study.
        """
        if self.out is None or self.overwrite or deciding.get("step") is not None:
            return dict(deciding)
        return {**deciding, "step": stored_attributes(self.out).get("step")}

    @property
    def smaller(self) -> str:
        """How a result could be made smaller."""
        if self.takes_summary and self.summary is None:
            return "Or record less, or keep statistics alone: summary=True (--summary)."
        return "Or ask for less."


def _shard(given: Any) -> tuple[int, int]:
    text = "/".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    if not (match := re.fullmatch(r"\s*([0-9]+)\s*/\s*([0-9]+)\s*", text)) or int(match[1]) >= int(match[2]):
        raise SaltusError(f"shard is {given!r}. Give i/n with i from 0 to n - 1, such as 0/3, 1/3 and 2/3.")
    return int(match[1]), int(match[2])


def run_ensemble(ensemble: Ensemble, options: RunOptions, conclude: Conclusion | None = None) -> xr.Dataset:
    """`conclude` is applied to a result on its way to a file, and is otherwise left to the caller."""
    if ensemble.settings.device == "cuda" and options.cluster.kind in ("threads", "local"):
        options = _for_gpus(options)
    if options.out is None and options.summary is None:
        return _gathered(ensemble, options)
    layout, plan = _layout(ensemble), None
    if options.summary is not None:
        # A replay needs the arrays that the user gave. Everything else about a member follows from its index.
        given = {ensemble.variable(name): ("member", array) for name, array in ensemble.members.arrays.items()}
        layout, plan = plan_summary(dataclasses.replace(layout, frame=layout.frame.assign(given)), options.summary)
    run = _Run(Task(ensemble, plan), layout.member_bytes, options)
    return _tallied(run, layout, plan) if plan and options.out is None else _kept(run, layout, options.out, conclude)


def _for_gpus(options: RunOptions) -> RunOptions:
    """Refuse a GPU that is not there before any work, and give a local cluster one worker for each that is."""
    gpus, cluster, options = gpu_count(), options.cluster, copy.copy(options)
    if cluster.kind == "local":
        sizes = {"workers": gpus, "threads": _THREADS_PER_GPU}
        assign(options, cluster=dataclasses.replace(cluster, options=sizes | cluster.options))
    else:
        assign(options, threads=options.threads or min(default_threads(), _THREADS_PER_GPU * gpus))
    return options


def _layout(ensemble: Ensemble) -> Layout:
    columns = {
        name: {
            "dims": [*ensemble.shape, *own_dimensions(ensemble, name, empty)],
            "attrs": variable_attributes(ensemble, name),
            "dtype": empty.dtype.str,
            "shape": list(empty.shape[1:]),
        }
        for name, empty in ensemble.run(0, 0).items()
    }
    return Layout(to_dataset(ensemble, {}), ensemble.shape, columns)


class _Run:
    """Computes spans of members wherever the options say."""

    def __init__(self, task: Task, member_bytes: int, options: RunOptions) -> None:
        self.task, self.options, self.member_bytes = task, options, member_bytes
        self.block = task.plan.block if task.plan else 1
        self.on_gpu = task.ensemble.settings.device == "cuda"
        call = _GPU_CALL_BYTES if self.on_gpu else _CALL_BYTES
        self.stride = max(call // member_bytes, min(2 * FEWEST_MEMBERS, _LARGEST_CALL_BYTES // member_bytes), 1)
        self.threads = min(options.threads or default_threads(), -(-task.ensemble.size // FEWEST_MEMBERS))

    def check_memory(self, kept: int = 0) -> None:
        size = self.task.ensemble.size
        working = _WORKING_COPIES * min(self.threads * self.stride, size) * self.member_bytes
        remedy = f"Write it to disk with out=. {self.options.smaller}"
        check_memory(kept + working, f"A result of {size:,} members", remedy if kept else "Record less of each.")

    def compute(self, spans: Sequence[Span], deliver: Deliver, total: int) -> None:
        options, cluster = self.options, self.options.cluster
        travels = options.out is not None or cluster.kind != "threads"
        largest = max(_PART_BYTES // self.member_bytes, self.stride) if travels else self.stride
        planner = Planner(
            spans,
            block=self.block,
            longest_stride=self.stride,
            longest=total if self.task.plan else largest,
            fixed=options.chunk_size or (self.stride if self.on_gpu else None),
            ageing=travels,
        )

        def counted(chunk: Chunk, content: Any) -> None:
            deliver(chunk, content)
            progress.advance(chunk.stop - chunk.start)

        with Progress(options.progress, total, total - planner.remaining) as progress:
            if cluster.kind == "threads" or not spans:
                run_on_threads(self.task, planner, counted, self.threads)
            else:
                from saltus.campaign.remote import run_on_client

                with cluster.client() as client:
                    run_on_client(client, self.task, planner, counted, progress, cluster.wait)


def _gathered(ensemble: Ensemble, options: RunOptions) -> xr.Dataset:
    size, settings = ensemble.size, ensemble.settings
    histories = settings.record_events + settings.keep + (0 if settings.times is None else len(settings.times))
    one_chunk = size <= min(FEWEST_MEMBERS, options.chunk_size or size) and 8 * size * histories < _CALL_BYTES
    if one_chunk and options.cluster.kind == "threads" and not options.progress:
        return to_dataset(ensemble, ensemble.run(0, size))
    empty = ensemble.run(0, 0)
    member_bytes = sum(column.itemsize * int(np.prod(column.shape[1:])) for column in empty.values())
    run = _Run(Task(ensemble), member_bytes, options)
    run.check_memory(kept=size * member_bytes)
    columns = {name: np.empty((size, *column.shape[1:]), column.dtype) for name, column in empty.items()}

    def deliver(chunk: Chunk, content: Any) -> None:
        for name, column in columns.items():
            column[chunk.start : chunk.stop] = content[name]

    run.compute([(0, size)], deliver, size)
    return to_dataset(ensemble, columns)


def _tallied(run: _Run, layout: Layout, plan: TallyPlan) -> xr.Dataset:
    total, spans = Total(plan), [(0, plan.size)]
    run.compute(spans, Joiner(plan, spans, lambda _, record: total.add_record(record), batch=1).add, plan.size)
    return summary_dataset(layout, total)


def _kept(run: _Run, layout: Layout, out: Path, conclude: Conclusion | None) -> xr.Dataset:
    options, plan = run.options, run.task.plan
    manifest = {"layout": layout.to_data(), "plan": plan and vars(plan)}
    parts = Parts([folder_of(out)], identity_of(manifest))
    spans = shard_spans(layout.size, run.block, *options.shard) if options.shard else [(0, layout.size)]
    if not options.overwrite:
        if is_finished(out, layout, any_versions=True):
            if (made_by := stored_attributes(out)["versions"]) == versions():
                parts.remove()
            note = f" It was made by {made_by}." * (made_by != versions())
            Progress(options.progress, layout.size).say(f"{out} already holds this study's result.{note}")
            return _shard_note(layout, options.shard, spans) if options.shard else load(out)
        parts.refuse_others(layout.frame.attrs)
    run.check_memory()
    parts.check(spans)
    missing = parts.missing(spans)
    if options.shard is None:
        parts.remove_result_drafts()
    needed = members_in(missing) + (0 if options.shard else layout.size * (2 if conclude else 1))
    check_disk(plan.disk_bytes(needed) if plan else needed * layout.member_bytes, out, options.smaller)
    if options.overwrite:
        parts.discard_others()
    kept = f"Finished work is kept in {parts.folder}: run the same command again to resume."
    try:
        parts.begin(manifest, options.shard and options.shard[1])
        _fill(run, parts, missing, members_in(spans))
        if options.shard:
            return _shard_note(layout, options.shard, spans)
        assemble(parts, layout, plan, out, options.overwrite, conclude)
    except RunError as error:
        error.args = (f"{error} {kept}",)
        raise
    except KeyboardInterrupt as stop:
        stop.add_note(kept)
        raise
    parts.remove()
    return load(out)


def _fill(run: _Run, parts: Parts, missing: Sequence[Span], total: int) -> None:
    if run.task.plan is None or run.options.cluster.kind != "threads":
        return run.compute(missing, lambda chunk, content: parts.add((chunk.start, chunk.stop), content), total)
    joiner = Joiner(run.task.plan, missing, parts.add, batch=run.threads)
    try:
        run.compute(missing, joiner.add, total)
    except KeyboardInterrupt:
        joiner.salvage()
        raise


def _shard_note(layout: Layout, shard: tuple[int, int], spans: Sequence[Span]) -> xr.Dataset:
    """What a shard returns: the ranges of members that it has done, and nothing that could pass for a result."""
    starts, stops = np.array(spans, np.int64).reshape(-1, 2).T
    attrs = {"shard": f"{shard[0]}/{shard[1]}", "members": layout.size}
    return xr.Dataset({"start": ("range", starts), "stop": ("range", stops)}, attrs=attrs)
