"""Opening a user's file, with refusals that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from saltus.errors import SaltusError, suggest

# UTF-8, with or without a byte-order mark.
ENCODING = "utf-8-sig"


def check_source(path: Path, most_bytes: int) -> None:
    if not path.is_file():
        beside = [item.name for item in path.parent.glob(f"*{path.suffix}") if item.is_file()]
        raise SaltusError(f"There is no such file. {suggest(path.name, beside) if beside else 'Check the path.'}")
    if (size := path.stat().st_size) > most_bytes:
        raise SaltusError(f"The file has {size:,} bytes, over the limit of {most_bytes:,}. Split it or shorten it.")


@contextmanager
def decoding(remedy: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        text = error.object[max(error.start - 20, 0) : error.start + 20].decode("ascii", "replace").replace("\0", "")
        raise SaltusError(f"The file is not {error.encoding.upper()} text, near {text!r}. {remedy}") from None
