"""The curve of periodic orbits in a parameter: its points, and the corrector that finds them."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.description.model import Model
from saltus.studies.orbits.newton import distance, iterate, multipliers, statuses
from saltus.studies.orbits.shooting import Shooting, Shots
from saltus.values.kinds import Floats

# Longer sequences are chatter, whose count of events changes without end.
LONGEST_SEQUENCE = 48
# A multiplier that lies on the unit circle, as in a conservative model, is computed to this far outside it.
ON_CIRCLE = 1e-8
# An event within this share of the lap from its start or end falls on it.
ON_STROBE = 1e-5


@dataclass(frozen=True)
class Point:
    """An orbit. `place` is its coordinates and then the scaled parameter, and `tangent` the curve's unit direction.

    `sequence` names its events in order, `sharpness` is each one's range over the depth of its crossing where that is
    the least so far, and `visits` are its crossings of the section. `twins` are the states across the reset
    of an event that falls on the lap's start or end.
    """

    place: Floats
    tangent: Floats
    multipliers: Any
    sequence: tuple[str, ...]
    sharpness: Floats
    visits: Floats
    twins: tuple[dict[str, float], ...]

    @property
    def regular(self) -> bool:
        return not np.isnan(self.multipliers[0])

    @property
    def unstable(self) -> int:
        return int((np.abs(self.multipliers) > 1 + ON_CIRCLE).sum())

    @property
    def split(self) -> Floats:
        """How the second half of the orbit differs from the first: zero where it joins an orbit of half its period."""
        half, odd = divmod(len(self.visits), 2)
        return np.array([np.inf]) if odd else (self.visits[half:] - self.visits[:half]).ravel()

    def heading(self, direction: Floats) -> "Point":
        return dataclasses.replace(self, tangent=-self.tangent) if self.tangent @ direction < 0 else self


class Curve:
    """Fixed points of a map as its `parameter` varies within `limits`.

    The parameter is scaled so that the way from `start` to `to` is as long as `size`, that of the coordinates.
    """

    def __init__(
        self, shooting: Shooting, parameter: str, start: float, to: float, limits: tuple[float, float], size: float
    ) -> None:
        self.shooting, self.parameter, self.limits, self.size = shooting, parameter, limits, size
        self._start, self._to = start, to
        low, high = sorted((limit - start) / (to - start) * size for limit in limits)
        self.ends = low, high
        self._telling = _telling_events(shooting.model)

    def with_crossings(self, crossings: int) -> "Curve":
        shooting = self.shooting.with_crossings(crossings)
        return Curve(shooting, self.parameter, self._start, self._to, self.limits, self.size)

    def value(self, places: Floats) -> Any:
        share = places[..., -1] / self.size
        return np.clip((1 - share) * self._start + share * self._to, *self.limits)

    def reach(self, place: Floats, direction: Floats) -> float:
        """The length along a direction that changes the parameter by its range, or the coordinates by their size."""
        return float(1 / max(abs(direction[-1]) / self.size, distance(direction[:-1], 0) / self._size_at(place)))

    def correct(self, guesses: Floats, normals: Floats, most: int) -> list[Point | str]:
        """The curve's point in the plane through each guess, or else the name of what went wrong there.

        A guess beyond a limit is sought on that limit instead. `most` bounds the shots.
        """
        guesses, normals = guesses.copy(), np.broadcast_to(normals, guesses.shape).copy()
        beyond = (guesses[:, -1] < self.ends[0]) | (guesses[:, -1] > self.ends[1])
        guesses[:, -1], normals[beyond] = np.clip(guesses[:, -1], *self.ends), np.eye(guesses.shape[1])[-1]

        def extended(places: Floats, members: Any) -> Shots:
            """A map that also moves the parameter by the distance from the plane, so is still only on the curve."""
            shots = self.shooting(places[:, :-1], {self.parameter: self.value(places)})
            shots.jacobian[:, :, -1] *= (self._to - self._start) / self.size
            off_plane = ((places - guesses[members]) * normals[members]).sum(axis=1)
            shots.image = np.column_stack([shots.image, places[:, -1] - off_plane])
            shots.jacobian = np.hstack([shots.jacobian, (np.eye(places.shape[1])[-1] - normals[members])[:, None]])
            shots.returned &= np.abs(places[:, -1] - np.clip(places[:, -1], *self.ends)) <= 1e-14 * self.size
            return shots

        places, shots, solved, _ = iterate(extended, guesses, self.shooting.settings.tolerance, most)
        names = statuses(self.shooting.model)
        found: list[Point | str] = [
            "not_converged" if returned else names[status]
            for returned, status in zip(shots.returned, shots.status, strict=True)
        ]
        if solved.any():
            for index, point in zip(
                np.flatnonzero(solved), self._points(places[solved], shots.take(solved)), strict=True
            ):
                found[index] = point
        return found

    def _size_at(self, place: Floats) -> float:
        return max(self.size, float(distance(place[:-1], 0)))

    def _points(self, places: Floats, shots: Shots) -> list[Point]:
        shooting, model, count = self.shooting, self.shooting.model, places.shape[1] - 1
        plain = dataclasses.replace(shots, image=shots.image[:, :-1], jacobian=shots.jacobian[:, :-1])
        tangents = np.linalg.svd(plain.jacobian - np.eye(count, count + 1))[2][:, -1]
        logs = shooting.run(
            shooting.tangents.model,
            places[:, :-1],
            {self.parameter: self.value(places)},
            keep=shooting.settings.crossings,
            record_events=int(np.clip(shots.events.max(), 1, LONGEST_SEQUENCE * (shooting.settings.crossings or 1))),
        )
        visits, points = shooting.points(logs, "trajectory_"), []
        for i, values in enumerate(multipliers(plain)):
            kept = np.flatnonzero(np.isin(logs["event_name"][i], self._telling))
            sequence = tuple(model.event_names[code] for code in logs["event_name"][i, kept])
            sharpness = logs[f"after_{shooting.tangents.sharpness}"][i, kept]
            ends = self.shooting.settings.start_time + np.array([0, shots.time[i]])
            twins = tuple(
                {state.name: logs[f"{side}_{state}"][i, event] for state in model.states}
                for side, events, end in zip(("after", "before"), (kept[:1], kept[-1:]), ends, strict=True)
                for event in events
                if abs(logs["event_time"][i, event] - end) <= ON_STROBE * shots.time[i]
            )
            points.append(Point(places[i], tangents[i], values, sequence, sharpness, visits[i], twins))
        return points


def _telling_events(model: Model) -> list[int]:
    """The events of a sequence. One that has no guard and stays in its mode only tidies up, as rounding demands."""
    telling = {event.name for event in model.events if event.guard is not None or event.target != event.mode}
    return [code for code, name in enumerate(model.event_names) if name in telling]
