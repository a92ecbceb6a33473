"""The folder `<result>.parts`, where finished chunks wait until the result is whole.

Each file is written once, under a name that starts with the study's identity, and appears whole. So any number of
processes can share the folder without locks, which the file systems of clusters do not all have.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from saltus.campaign.chunks import Span, best_cover, without
from saltus.errors import SaltusError
from saltus.storage.atomic import write_failure
from saltus.storage.files import PARTS
from saltus.storage.records import DamagedRecord, read_record, write_record

_NAME = re.compile(
    r"(?P<identity>[0-9a-f]{16})\.(?:(?P<start>\d+)-(?P<stop>\d+)\.npz|study\.npz|(?P<shards>\d+)-shards)"
)
# What a difference in each attribute means to a user. The other attributes are settings, and go by their names.
_MEANINGS = {
    **dict.fromkeys(("model", "equations", "model_fingerprint", "saltus_model"), "the model"),
    "saltus_values": "the values or their data files",
    "saltus_settings": "the settings",
    "versions": "the versions of Saltus or its libraries",
}


def identity_of(manifest: Mapping[str, Any]) -> str:
    """A hash of all that is known of a result beforehand, which includes everything that decides it."""

    def digest(array: np.ndarray | np.generic) -> Any:
        plain = array.dtype.kind in "OU" or not array.ndim
        return array.tolist() if plain else hashlib.sha256(array.tobytes()).hexdigest()

    return hashlib.sha256(json.dumps(manifest, default=digest, sort_keys=True).encode()).hexdigest()[:16]


def differences(attrs: Mapping[str, Any], others: Mapping[str, Any]) -> list[str]:
    ours, theirs = _digests(attrs), _digests(others)
    names = [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]
    names = ["saltus_values" if name.startswith("saltus_array") else name for name in names]
    return list(dict.fromkeys(_MEANINGS.get(name, name) for name in names))


def _digests(attrs: Mapping[str, Any]) -> dict[str, str]:
    """`saltus_findings` names the attributes that a study writes after its run, which do not tell it from another."""
    given = {name: value for name, value in attrs.items() if name not in attrs.get("saltus_findings", "").split()}
    return {name: hashlib.sha256(np.ascontiguousarray(value).tobytes()).hexdigest() for name, value in given.items()}


def folder_of(out: Path) -> Path:
    return Path(f"{out}{PARTS}")


def listing(folder: Path) -> list[re.Match[str]]:
    return [match for path in (folder.iterdir() if folder.is_dir() else ()) if (match := _NAME.fullmatch(path.name))]


class Parts:
    """One study's parts in one or more folders. New ones go to the first."""

    def __init__(self, folders: Sequence[Path], identity: str) -> None:
        self.folders, self.folder, self.identity = folders, folders[0], identity
        self.sound: dict[Span, Path] = {}
        self.damaged: dict[Span, Path] = {}

    @classmethod
    def found_in(cls, folders: Sequence[Path]) -> "Parts":
        identities = {match["identity"] for folder in folders for match in listing(folder)}
        if len(identities) > 1:
            raise SaltusError(
                f"The parts in {', '.join(map(str, folders))} come from {len(identities)} different studies, which are "
                "never mixed. Run every shard with the same study, model, data files and version."
            )
        return cls(folders, identities.pop())

    def refuse_others(self, attrs: Mapping[str, Any]) -> None:
        for identity in {match["identity"] for match in listing(self.folder)} - {self.identity}:
            reasons, theirs = "", {}
            with contextlib.suppress(SaltusError):
                theirs = Parts(self.folders, identity).manifest()["layout"]["frame"]["attrs"]
                reasons = f" (it differs in {', '.join(differences(attrs, theirs) or ['its variables'])})"
            if (made_by := theirs.get("versions", attrs["versions"])) != attrs["versions"]:
                raise SaltusError(
                    f"{self.folder} holds parts that were made by {made_by}, and this is {attrs['versions']}. Parts "
                    "of different versions are never mixed. Merge them if they are complete, finish the run with "
                    "those versions, or give overwrite=True (--overwrite) to discard them."
                )
            raise SaltusError(
                f"{self.folder} holds parts of a different study{reasons}. Choose another output, restore the study "
                "to resume it, or give overwrite=True (--overwrite) to discard those parts."
            )

    def discard_others(self) -> None:
        for match in listing(self.folder):
            if match["identity"] != self.identity:
                (self.folder / match.group()).unlink(missing_ok=True)

    def begin(self, manifest: Mapping[str, Any], shards: int | None) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if shards:
                (self.folder / f"{self.identity}.{shards}-shards").touch()
        except OSError as error:
            raise write_failure(self.folder, error) from error
        try:
            self.manifest()
        except SaltusError:
            write_record(self.folder / f"{self.identity}.study.npz", manifest)

    def manifest(self) -> dict[str, Any]:
        for folder in self.folders:
            with contextlib.suppress(DamagedRecord):
                manifest = read_record(folder / f"{self.identity}.study.npz")
                if identity_of(manifest) == self.identity:
                    return manifest
        raise SaltusError(f"The record of the study in {self.folder} is damaged. Run it, or any one shard, again.")

    def shard_counts(self) -> set[int]:
        return {int(match["shards"]) for _, match in self._files() if match["shards"]}

    def check(self, spans: Sequence[Span]) -> None:
        """Read every part that touches the spans, and sort them into `sound` and `damaged`."""
        for path, match in self._files():
            if match["start"] and without([span := (int(match["start"]), int(match["stop"]))], spans) != [span]:
                try:
                    self._read(path, span)
                    self.sound[span] = path
                except DamagedRecord:
                    self.damaged[span] = path
        self.sound = {span: self.sound[span] for span in best_cover(self.sound)}

    def missing(self, spans: Iterable[Span]) -> list[Span]:
        return without(spans, sorted(self.sound))

    def add(self, span: Span, content: Any) -> None:
        path = self.folder / f"{self.identity}.{span[0]}-{span[1]}.npz"
        write_record(path, {"identity": self.identity, "span": span, "content": content})
        self.sound[span] = path

    def contents(self) -> Iterable[tuple[int, Any]]:
        """The first member and the content of each sound part, in order and one at a time."""
        for span, path in sorted(self.sound.items()):
            try:
                yield span[0], self._read(path, span)
            except DamagedRecord as error:
                raise SaltusError(f"{error} Run the study again: it redoes only that part.") from error

    def remove(self) -> None:
        """Remove the parts and what killed writers left. A file that someone else put there stays."""
        for path, _ in self._files():
            path.unlink(missing_ok=True)
        for folder in self.folders:
            for draft in folder.glob(".*.tmp"):
                draft.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                folder.rmdir()

    def remove_result_drafts(self) -> None:
        """A run that was killed while it wrote the result leaves a large file. Drafts of parts may be in use."""
        for draft in set(self.folder.glob(".*.tmp")) - set(self.folder.glob(".*.npz.tmp")):
            draft.unlink(missing_ok=True)

    def _files(self) -> list[tuple[Path, re.Match[str]]]:
        found = [(folder, match) for folder in self.folders for match in listing(folder)]
        return [(folder / match.group(), match) for folder, match in found if match["identity"] == self.identity]

    def _read(self, path: Path, span: Span) -> Any:
        record = read_record(path)
        if (record.get("identity"), record.get("span")) != (self.identity, list(span)):
            raise DamagedRecord(f"{path} is not the part that its name says.")
        return record["content"]
