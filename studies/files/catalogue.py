"""Finding a study file, the user's own or a shipped one, and reading its TOML. Quick to import."""

import re
import shutil
import tomllib
from os import PathLike
from pathlib import Path
from typing import Any

from saltus.errors import SaltusError, suggest
from saltus.studies.files.names import find_name, match_name
from saltus.studies.files.text import ENCODING, check_source, decoding

SHIPPED = Path(__file__).parent.parent / "shipped"
# About 50,000 numbers. More belong in a table of members.
MOST_BYTES = 2**20


def list_studies() -> dict[str, str]:
    """The title of each shipped study, by name."""
    return {name: read_toml(SHIPPED / f"{name}.toml")["title"] for name in _shipped_names()}


def init_study(name: str, out: str | PathLike[str] | None = None, *, overwrite: bool = False) -> Path:
    """Copy a shipped study to edit, to the file or folder `out`, and return the copy's path."""
    source = SHIPPED / f"{match_name(_plain(name), _shipped_names(), 'shipped study')}.toml"
    target = Path(out or ".")
    target = target / source.name if target.is_dir() else target
    if target.exists() and not overwrite:
        raise SaltusError(f"{target} already exists. Choose another name with --out, or replace it with --overwrite.")
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(source, target))


def find_study(study: str | PathLike[str]) -> Path:
    """A file of that name if there is one, else the shipped study."""
    path = Path(study)
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return path
    if name := find_name(_plain(path.name), _shipped_names()):
        return SHIPPED / f"{name}.toml"
    known = [*_shipped_names(), *(file.name for file in Path().glob("*.toml"))]
    raise SaltusError(f"There is no study file or shipped study {str(study)!r}. {suggest(study, known)}")


def read_toml(path: Path) -> dict[str, Any]:
    check_source(path, MOST_BYTES)
    with decoding("Save it as UTF-8."):
        text = path.read_text(encoding=ENCODING)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise SaltusError("Its brackets nest too deeply. Check that each is closed.") from None
    except ValueError as error:
        place = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1].strip() if place else text.strip().rpartition("\n")[2]
        raise SaltusError(f"{error}, in {line[:100]!r}. {_remedy(line)}") from None


def _remedy(line: str) -> str:
    if re.search(r"=\s*[+-]?\d+,\d", line):
        return "Write decimals with a point, as in 0.5."
    if re.search("[“”‘’]", line):
        return 'Use straight quotes, as in "text".'
    if "\\" in line:
        return 'Write folders with /, as in "data/starts.csv".'
    if "=" not in line and not line.startswith("["):
        return "Write name = value, or start a title or a comment with #."
    return "A study file is TOML: each name comes once, text and formulas go in quotes, and numbers look like 0.5."


def _shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def _plain(name: str) -> str:
    return name.removesuffix(".toml").replace("_", "-")
