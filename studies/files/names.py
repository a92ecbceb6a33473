"""Matching what a person typed to the names that are known, in any letter case."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from saltus.errors import SaltusError, suggest


def find_name(typed: str, known: Iterable[str]) -> str | None:
    """The known name spelt exactly so, else the one that differs in letter case alone, else None."""
    known, typed = list(dict.fromkeys(known)), typed.strip()
    if typed in known:
        return typed
    alike = [name for name in known if name.casefold() == typed.casefold()]
    if len(alike) > 1:
        raise SaltusError(f"{typed!r} could be {' or '.join(map(repr, alike))}. Write it in the same letter case.")
    return alike[0] if alike else None


def match_name(typed: str, known: Iterable[str], what: str) -> str:
    known = list(known)
    if (name := find_name(typed, known)) is None:
        raise SaltusError(f"There is no {what} {typed!r}. {suggest(typed, known)}")
    return name


def match_keys(table: Any, known: Iterable[str], what: str = "key") -> dict[str, Any]:
    """A TOML table under the known spellings of its keys. Unknown and repeated keys are refused."""
    known = list(known)
    matched: dict[str, Any] = {}
    for typed, value in as_table(table).items():
        if (name := match_name(typed, known, what)) in matched:
            raise SaltusError(f"The {what} {name!r} is given twice. Remove one.")
        matched[name] = value
    return matched


def as_table(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise SaltusError(f"{value!r:.80} is not a table. Write one as {{ name = value, ... }} or under a [heading].")
    return value


def as_text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise SaltusError(f"{what} is {value!r:.80}. Give text in quotes.")
    return value


@contextmanager
def located(where: object) -> Iterator[None]:
    """Say where a refusal arose."""
    try:
        yield
    except SaltusError as error:
        raise SaltusError(f"{where}: {error}") from error.__cause__
