"""The one error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class SaltusError(ValueError):
    """A request that Saltus refuses. The message names the culprit and the remedy."""


class RunError(SaltusError):
    """A run that was in order but could not go on, as when a disk fills up or a cluster loses its workers."""


def suggest(name: object, known: Iterable[object]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or else the choices."""
    names = {str(item).lower(): str(item) for item in known}
    if close := get_close_matches(str(name).lower(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    if not names:
        return "There are none to choose from."
    listed = list(names.values())
    return f"Choose from: {', '.join(listed[:30])}{', ...' if len(listed) > 30 else ''}."
