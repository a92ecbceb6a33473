"""Running a study file, and replaying one member of a result."""

from typing import Any

from xarray import Dataset

import saltus
from saltus.storage.files import PathLike, as_path, check_destination, result_path, save, stored_attributes
from saltus.studies.files.catalogue import find_study
from saltus.studies.files.study import Study, check_options, options_of, read_study
from saltus.studies.kinds import KINDS, kind_of, resolve
from saltus.studies.reports import Report, check_figures, check_format, draw, figure_path, save_figures, summarize
from saltus.studies.summaries import member_summary


def run_study(
    study: Study | PathLike,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    progress: bool = False,
    figures: bool = True,
    format: str = "png",
    **options: Any,
) -> Report:
    """Run a study file or a shipped study, and write its result and its figures.

    `out` defaults to the study's name with `.nc`, in the current folder. `options`, such as `samples` or `seed`,
    replace those in the file.
    """
    name = study.name if isinstance(study, Study) else find_study(study).stem
    path, format = check_destination(f"{name}.nc" if out is None else out, overwrite=True), check_format(format)
    # A result that is there may be this study's own, from a run that was stopped just after it. The study can tell.
    again = bool(stored_attributes(path))
    check_destination(path, overwrite or again)
    if figures and not (overwrite or again) and options.get("shard") is None:
        check_figures(path, format, overwrite)
    study = study if isinstance(study, Study) else read_study(study)
    function = resolve(KINDS[study.kind].function)
    options = _overridden(study.options, {key: value for key, value in options.items() if value is not None})
    check_options(study.kind, options)
    known = options_of(function)
    if "out" not in known:
        check_destination(path, overwrite)
    offered = {"out": path, "overwrite": overwrite, "progress": progress}
    result = function(study.model, study.values, **options, **{key: offered[key] for key in offered if key in known})
    if "shard" in result.attrs:
        return Report(result, f"Shard {result.attrs['shard']} is done. When all are: saltus merge {path}")
    if "out" not in known:
        save(result, path, overwrite)
    wanted = draw(result) if figures else {}
    if again and not overwrite:  # the earlier run's figures stay, as its result does
        wanted = {name: figure for name, figure in wanted.items() if not figure_path(path, name, format).exists()}
    drawn = save_figures(wanted, path, format, overwrite)
    return Report(result, "\n".join(filter(None, [study.title, summarize(result)])), (path, *drawn))


def _overridden(options: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    if given.keys() & {"threads", "cluster", "shard"}:  # where to run is chosen anew: a shard is a job already
        options = {key: value for key, value in options.items() if key != "cluster"}
    if "cluster" in given:
        options.pop("threads", None)
    if given.get("summary") is True and options.get("summary"):  # the file says what to keep
        given = {**given, "summary": options["summary"]}
    return {**options, **given}


def merge_study(
    *paths: PathLike, out: PathLike | None = None, overwrite: bool = False, figures: bool = True, format: str = "png"
) -> Report:
    """Join the shards of a run as `saltus.merge` does, and write the result's figures."""
    from saltus.studies.derived import concluded

    def conclude(members: Dataset) -> Dataset:
        return resolve(name)(members) if (name := kind_of(members).conclude) else members

    format, result = check_format(format), saltus.merge(*paths, out=out, overwrite=overwrite, conclude=conclude)
    path = result_path(paths[0]) if out is None else as_path(out)
    result = concluded(result, conclude, path)  # if `saltus.merge` alone had joined them
    drawn = save_figures(draw(result), path, format, overwrite) if figures else ()
    return Report(result, summarize(result), (path, *drawn))


def report_member(
    file: PathLike,
    member: int,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    format: str = "png",
    **options: Any,
) -> Report:
    """Replay one member of a stored result, list its events, and draw its motion beside the file.

    With `out`, the replay is saved there, and the figure beside it. `options` are those of `saltus.replay`.
    """
    from saltus.studies.figures.histories import trajectories
    from saltus.studies.figures.style import plain

    format = check_format(format)
    saved = () if out is None else (check_destination(out, overwrite),)
    result = saltus.replay(file, member, **options)
    title = f"{result.attrs['model']}: member {member}"
    figure = trajectories(result, "output_time")
    figure.suptitle(plain(title))
    drawn = save_figures({f"member-{member}": figure}, as_path(file if out is None else out), format, overwrite)
    for path in saved:
        save(result, path, overwrite)
    return Report(result, f"{title}\n{member_summary(result)}", (*saved, *drawn))
