"""Members that have been paused, with all that they need to go on bit for bit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.kernel.state import SCHEMA

HISTORIES = ("log", "samples", "kept")
_TYPES = {field.name: field.type for field in SCHEMA}


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`members` are their places in the run that paused them. They go on with the same values and settings.

    `snapshot[name]` reads any field of the schema that a member carries, such as `events` or `state`.
    """

    members: Any
    parts: dict[str, Any]  # the saved fields and the histories so far, each with the member as its first axis
    places: Mapping[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.parts["saved"][:, self.places[name]].astype(_TYPES[name])

    def take(self, chosen: Any) -> "Snapshot":
        """Some of them. One that is chosen twice is copied, and a copy with another index draws its own noise."""
        chosen = np.asarray(chosen)
        return Snapshot(self.members[chosen], {name: part[chosen] for name, part in self.parts.items()}, self.places)
