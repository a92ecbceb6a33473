"""From parts to a result, and how far a result has got. Neither needs the model, and neither runs anything."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from saltus.campaign.chunks import Span, members_in, shard_spans, without
from saltus.campaign.parts import Parts, differences, folder_of, listing
from saltus.campaign.resources import check_disk
from saltus.campaign.summary import summary_dataset
from saltus.campaign.tally import TallyPlan, Total
from saltus.errors import SaltusError
from saltus.storage.atomic import publishing
from saltus.storage.files import (
    PathLike,
    as_path,
    check_destination,
    load,
    open_result,
    result_path,
    stored_attributes,
    write_netcdf,
)
from saltus.storage.streaming import Layout, write_members

# A study's last step, from the result of all its members to the result with their statistics.
Conclusion = Callable[[xr.Dataset], xr.Dataset]

_MOST_LISTED = 20


@dataclass(frozen=True)
class Status:
    """`finished` means that the result's file is there. `missing` holds ranges of flat members, less their ends."""

    path: Path
    finished: bool
    members: int
    missing: Sequence[Span] = ()
    missing_shards: Sequence[str] = ()
    damaged: Sequence[Path] = ()

    @property
    def done(self) -> int:
        return self.members - members_in(self.missing)

    def __str__(self) -> str:
        if self.finished:
            return f"{self.path} is finished" + f": {self.members:,} members" * bool(self.members) + "."
        share = 1000 * self.done // self.members / 10
        lines = [f"{self.path} is unfinished: {self.done:,} of {self.members:,} members are done ({share:g}%)."]
        if self.damaged:
            lines.append(f"Damaged parts, which do not count: {_some([path.name for path in self.damaged])}.")
        if self.missing_shards:
            lines.append(f"Missing: shards {_some(self.missing_shards)}. Run those again, and then merge.")
        elif self.missing:
            ranges = _some([f"{start} to {stop - 1}" for start, stop in self.missing])
            lines.append(f"Missing: members {ranges}. Run the same command again to resume.")
        else:
            lines.append(f"Every part is there. To write the result: saltus merge {self.path}")
        return "\n".join(lines)


def status(*paths: PathLike) -> Status:
    """What is done of the result at a path. Every part is read and checked.

    Shards that wrote to different paths, or to disks of their own, are named together.
    """
    outs, parts = _locate(paths)
    if parts is None:
        return Status(outs[0], True, _members(outs[0]))
    layout, plan = _study(parts)
    if not differences(layout.frame.attrs, stored_attributes(outs[0])):
        return Status(outs[0], True, layout.size)
    return _progress(outs[0], parts, layout, plan)


def merge(
    *paths: PathLike, out: PathLike | None = None, overwrite: bool = False, conclude: Conclusion | None = None
) -> xr.Dataset:
    """Join the parts that shards left for a path into its result, and remove them. A gap is refused.

    Shards that wrote to different paths are named together and need `out`. Parts of other paths than `out` stay.
    `studies.merge_study` gives `conclude`, and so adds the statistics of a study such as `basins`.
    """
    outs, parts = _locate(paths)
    if out is None and len(outs) > 1:
        raise SaltusError("Several paths are given, so say where the result goes, with out= (--out).")
    out = outs[0] if out is None else as_path(out)
    if parts is None:
        if outs != [out]:
            raise SaltusError(f"{outs[0]} is already a whole result, so there is nothing to merge. Copy it instead.")
        return load(out)
    layout, plan = _study(parts)
    if overwrite or not is_finished(out, layout):
        check_destination(out, overwrite)
        if (progress := _progress(outs[0], parts, layout, plan)).missing:
            raise SaltusError(f"The parts have gaps, so nothing was merged. {progress}")
        parts.remove_result_drafts()
        check_disk(0 if plan else layout.size * layout.member_bytes, out)
        assemble(parts, layout, plan, out, overwrite, conclude)
    Parts([folder_of(out)], parts.identity).remove()
    return load(out)


def is_finished(out: Path, layout: Layout, any_versions: bool = False) -> bool:
    """Whether `out` holds this very study's result. Any other file there is refused."""
    if not (attrs := stored_attributes(out)):
        return False
    if any_versions and "versions" in attrs:
        attrs["versions"] = layout.frame.attrs["versions"]
    if not (reasons := differences(layout.frame.attrs, attrs)):
        with open_result(out) as stored:
            if "summary" in attrs or all(_is_stored(stored, layout, name) for name in layout.columns):
                return True
    raise SaltusError(
        f"{out} already exists, and differs from this study in {', '.join(reasons or ['its variables'])}. "
        "Choose another name, or give overwrite=True (--overwrite)."
    )


def _is_stored(stored: xr.Dataset, layout: Layout, name: str) -> bool:
    column = layout.columns[name]
    if name not in stored.variables or list(stored[name].shape) != [*layout.shape.values(), *column["shape"]]:
        return False
    return all(
        stored[dim].variable.equals(layout.frame[dim].variable) for dim in column["dims"] if dim in layout.frame.coords
    )


def assemble(
    parts: Parts, layout: Layout, plan: TallyPlan | None, out: Path, overwrite: bool, conclude: Conclusion | None
) -> None:
    """Write the result from sound parts that cover all members, holding one part at a time."""
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = folder_of(out) if folder_of(out).is_dir() else None
    with publishing(out, overwrite=overwrite, scratch=scratch) as draft:
        if plan is None:
            write_members(draft, layout, parts.contents())
        else:
            total = Total(plan)
            for _, record in parts.contents():
                total.add_record(record)
            write_netcdf(summary_dataset(layout, total), draft)
        if conclude:  # before the file appears, or a kill would leave one that looks finished and is not
            with publishing(draft, overwrite=True) as second, load(draft) as members:
                if (whole := conclude(members)) is members:
                    draft.replace(second)
                else:
                    write_netcdf(whole, second)


def _locate(paths: Sequence[PathLike]) -> tuple[list[Path], Parts | None]:
    """The outputs that the paths name, by their files or by their folders of parts, and their parts if any."""
    outs = list(dict.fromkeys(map(result_path, paths)))
    if not outs:
        raise SaltusError("No path is given. Give the one that the run was given as its output.")
    if len(outs) == 1 and outs[0].exists() and not listing(folder_of(outs[0])):
        return outs, None
    for out in outs:
        if not listing(folder_of(out)):
            raise SaltusError(f"There are no parts in {folder_of(out)}. Give the path that the run had as its output.")
    return outs, Parts.found_in([folder_of(out) for out in outs])


def _study(parts: Parts) -> tuple[Layout, TallyPlan | None]:
    manifest = parts.manifest()
    return Layout.from_data(manifest["layout"]), manifest["plan"] and TallyPlan(**manifest["plan"])


def _progress(out: Path, parts: Parts, layout: Layout, plan: TallyPlan | None) -> Status:
    parts.check(everything := [(0, layout.size)])
    missing, shards = parts.missing(everything), []
    for count in sorted(parts.shard_counts())[-1:]:
        for index in range(count):
            spans = shard_spans(layout.size, plan.block if plan else 1, index, count)
            if without(spans, missing) != spans:
                shards.append(f"{index}/{count}")
    damaged = [path for span, path in parts.damaged.items() if without([span], missing) != [span]]
    return Status(out, False, layout.size, missing, shards, damaged)


def _members(path: Path) -> int:
    with open_result(path) as result:
        if "summary" in result.attrs:
            return int(result["members"].sum())
        return result["status"].size if "status" in result.variables else 0


def _some(items: Sequence[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0)
