"""Machine code: compiled by numba's LLVM, kept on disk by content, and loaded into this process."""

import contextlib
import hashlib
import os
import threading
import uuid
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding as llvm
from platformdirs import user_cache_path

# LLVM's objects are not safe to use from two threads at once.
_LOCK = threading.RLock()
_LOADED: dict[str, tuple[object, list[int]]] = {}
# A process that waits this long for another's compilation gives up on it, and compiles for itself.
_PATIENCE_SECONDS = 300


def cache_folder() -> Path:
    return Path(os.environ.get("SALTUS_CACHE") or user_cache_path("saltus"))


@cache
def processor() -> tuple[str, str]:
    """The processor's name and features. numba's variables choose others, such as the same without AVX-512."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    return name, os.environ.get(
        "NUMBA_CPU_FEATURES", "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    )


@cache
def lane_count() -> int:
    """Members in a pack: several registers' worth, so that each operation's latency is hidden by the others."""
    return int(os.environ.get("SALTUS_LANES", 0)) or (32 if "+avx512f" in processor()[1] else 16)


@cache
def generator_digest() -> str:
    """Changes with anything, other than the model, that machine code depends on."""
    root = Path(__file__).parents[1]
    files = sorted(path for folder in ("codegen", "kernel") for path in (root / folder).glob("*.py"))
    facts = repr((processor(), lane_count(), version("numba"), version("llvmlite"), llvm.get_process_triple()))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files) + facts.encode()).hexdigest()


def addresses(source: str, build: Callable[[], str], names: Sequence[str]) -> list[int]:
    """The addresses of the named functions in the LLVM module that `build` returns.

    `source` is the text that the module is made from. It names the cache entry and is kept beside it to be read, so
    `build` is called only if no process has compiled that text before.
    """
    key = hashlib.sha256((generator_digest() + source).encode()).hexdigest()[:32]
    with _LOCK:
        if key not in _LOADED:
            code = _cached(cache_folder() / f"{key}.bin", source, build)
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _LOADED[key] = engine, [engine.get_function_address(name) for name in names]
        return _LOADED[key][1]


def assembly(module: str) -> str:
    with _LOCK:
        return str(_machine().emit_assembly(_parse(module)))


def _machine() -> llvm.TargetMachine:
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, opt=2, reloc=relocation, codemodel="jitdefault", jit=True)


def _parse(text: str) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = llvm.get_process_triple(), str(_machine().target_data)
    return module


def _cached(path: Path, source: str, build: Callable[[], str]) -> bytes:
    """The cache only saves time: where it is damaged, full or read-only, the code is compiled again."""
    if code := _read(path):
        return code
    from filelock import FileLock

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            held.enter_context(FileLock(path.with_suffix(".lock"), timeout=_PATIENCE_SECONDS))
        if code := _read(path):
            return code
        code = bytes(_machine().emit_object(_parse(build())))
        _publish(path.with_suffix(".py"), source.encode())
        _publish(path, hashlib.sha256(code).digest() + code)
        return code


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None


def _publish(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
