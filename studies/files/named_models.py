"""The model that a study file names: a shipped one, or the user's own as `file.py:function`."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import saltus.models
from saltus.description.model import Model
from saltus.errors import SaltusError, suggest
from saltus.studies.files.names import located, match_keys, match_name
from saltus.studies.files.text import check_source

_MOST_BYTES = 2**26


def build_model(name: str, arguments: Mapping[str, Any], folder: Path) -> Model:
    """A user's file is Python, and is run as such. It is relative to `folder`, and can import its neighbours."""
    file, _, function = (part.strip() for part in name.rpartition(":"))
    if function.endswith(".py"):
        raise SaltusError(f"{name!r} names a file alone. Add the function that returns the model: '{name}:function'.")
    if not file:
        shipped = match_name(function.replace("-", "_"), saltus.models.__all__, "shipped model")
        return _call(getattr(saltus.models, shipped), shipped, arguments)
    path = folder / Path(file.replace("\\", "/")).expanduser()
    with located(path):
        check_source(path, _MOST_BYTES)
    with _running(path):
        # Under a name of its own, so that a models.py or a random.py takes no module's place.
        namespace = runpy.run_path(str(path), run_name="saltus_user_model")
        if function not in namespace:
            defined = [key for key, item in namespace.items() if inspect.isfunction(item) or isinstance(item, Model)]
            raise SaltusError(f"It defines no {function!r}. {suggest(function, defined)}")
        return _call(namespace[function], function, arguments)


def _call(function: Any, name: str, arguments: Mapping[str, Any]) -> Model:
    model = function
    if callable(function):
        signature = inspect.signature(function)
        if not any(item.kind is item.VAR_KEYWORD for item in signature.parameters.values()):
            arguments = match_keys(arguments, signature.parameters, f"argument of {name} called")
        # Tuples, because a model function that is cached needs arguments that can be hashed.
        arguments = {key: _frozen(value) for key, value in arguments.items()}
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise SaltusError(f"{name} cannot be called: {error}. Give it under [arguments].") from None
        model = function(**arguments)
    elif arguments:
        raise SaltusError(f"{name} is not a function, so it takes no arguments. Remove [arguments].")
    if not isinstance(model, Model):
        raise SaltusError(f"{name} gives a {type(model).__name__}. It must return a saltus.Model.")
    return model


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@contextmanager
def _running(path: Path) -> Iterator[None]:
    """Let the file import its neighbours, and turn whatever goes wrong in it into one message with the line."""
    folder, imported = path.resolve().parent, set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        reason = error if isinstance(error, SaltusError) else f"{type(error).__name__}: {error}"
        raise SaltusError(f"{path}{f', line {lines[-1]}' if lines else ''}: {reason}") from error
    finally:
        sys.path.remove(str(folder))
        # Another study's neighbours may have the same names, and these may be edited before the next run.
        for name in sys.modules.keys() - imported:
            package, origin = name.partition(".")[0], getattr(sys.modules[name], "__file__", None)
            if origin and any(Path(origin).is_relative_to(folder / home) for home in (package, f"{package}.py")):
                del sys.modules[name]
