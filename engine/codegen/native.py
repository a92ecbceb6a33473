"""Machine code: compiled by numba's LLVM, kept on disk by content, and loaded into this process."""

import contextlib
import ctypes
import gc
import hashlib
import os
import sys
import threading
import uuid
from collections.abc import Callable, Sequence
from functools import cache
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from platformdirs import user_cache_path

# LLVM's objects are not safe to use from two threads at once.
_LOCK = threading.RLock()
_LOADED: dict[str, tuple[object, list[int]]] = {}
# A process that waits this long for another's compilation gives up on it, and compiles for itself.
_PATIENCE_SECONDS = 300
_LONGEST_NAME = 60
_C_LIBRARY = ("cos", "log", "floor", "sqrt", "fmax", "fmin", "memcpy", "memmove", "memset")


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


def register_width() -> int:
    return 8 if "+avx512f" in processor()[1] else 4 if "+avx" in processor()[1] else 2


def lane_count() -> int:
    """Members in a pack: enough to pay for a phase's loop, and few enough for a step to stay in the first cache."""
    return int(os.environ.get("SALTUS_LANES", 0)) or max(16, 4 * register_width())


@cache
def digest(*folders: str) -> str:
    """A comment that changes with any source in this folder or in the given ones, which are within the package."""
    roots = [Path(__file__).parent, *(Path(str(resources.files(f"saltus.{folder}"))) for folder in folders)]
    text = b"".join(path.read_bytes() for root in roots for path in sorted(root.rglob("*.py")))
    return f"# Compiled with {', '.join(folders)} at {hashlib.sha256(text).hexdigest()[:16]}.\n"


@cache
def _toolchain() -> str:
    return repr((processor(), lane_count(), version("numba"), version("llvmlite"), llvm.get_process_triple()))


def addresses(source: str, build: Callable[[], str], names: Sequence[str]) -> list[int]:
    """The addresses of the named functions in the LLVM module that `build` returns.

    `source` is the text that the module is made from, with the `digest` of the code that makes it. It names the cache
    entry and is kept beside it to be read, so `build` is called only if no process has compiled that text before.
    """
    key = hashlib.sha256((_toolchain() + source).encode()).hexdigest()[:32]
    with _LOCK:
        if key not in _LOADED:
            code = _cached(cache_folder() / f"{key}.bin", source, build)
            _link_c_library()
            # This memory manager keeps code and constants together, as the small code model needs.
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(), use_lmm=True)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _LOADED[key] = engine, [engine.get_function_address(name) for name in names]
        return _LOADED[key][1]


def standalone(compiled: Any, entry: str, kinds: Sequence[str], apart: Sequence[str] = ()) -> str:
    """A numba cfunc of branchy scalar code as a module of its own, optimised for short loops.

    Its one function, `entry`, takes arguments of the LLVM types `kinds` and returns an integer. Every other function is
    inlined, unless one of `apart` is in its name.
    """
    arguments = ", ".join(f"{kind} %a{place}" for place, kind in enumerate(kinds))
    # numba's own wrapper reports exceptions through Python, and this code raises none.
    wrapper = f"""
define i64 @{entry}({arguments}) {{
  %result = alloca i64
  %exception = alloca ptr
  %status = call i32 @"{compiled.native_name.removeprefix("cfunc.")}"(ptr %result, ptr %exception, {arguments})
  %outcome = load i64, ptr %result
  ret i64 %outcome
}}"""
    module = _parse(compiled.inspect_llvm() + wrapper)
    for number, item in enumerate((*module.functions, *module.global_variables)):
        if not item.is_declaration and item.name != entry:
            item.linkage = "internal"
            if item.is_function and not any(name in item.name for name in apart):
                item.add_function_attribute("alwaysinline")
            # Inlining names blocks after functions. LLVM cuts long names as it reads them, and blocks would then merge.
            item.name = f"{item.name[:_LONGEST_NAME]}.{number}"
    options = llvm.create_pipeline_tuning_options(2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(_machine(), options)
    builder.getModulePassManager().run(module, builder)
    outside = {item.name for item in module.functions if item.is_declaration and not item.name.startswith("llvm.")}
    if unknown := outside - set(_C_LIBRARY):
        raise RuntimeError(f"{entry} calls {unknown}, which a process without numba could not link.")
    return str(module)


@cache
def _link_c_library() -> None:
    """The driver's random draws call these, and LLVM falls back on them where a processor lacks an instruction."""
    library = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
    for name in _C_LIBRARY:
        llvm.add_symbol(name, ctypes.cast(getattr(library, name), ctypes.c_void_p).value)


def _machine(compact: bool = False) -> llvm.TargetMachine:
    """`compact` code, which calls nothing outside itself, has its constants within reach: they are read where they
    are used, instead of being held in scarce registers.
    """
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation, model = "static" if target.name.startswith("x86") else "default", "jitdefault"
    if compact and "+avx" in features and sys.platform == "linux":
        # Phases call each other too often to clear the registers' upper halves each time. Their task does it once.
        relocation, model, features = "pic", "small", f"{features},-vzeroupper"
    return target.create_target_machine(name, features, opt=2, reloc=relocation, codemodel=model, jit=True)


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
        module = _parse(_without_collection(build))
        compact = all(item.name.startswith("llvm.") for item in module.functions if item.is_declaration)
        code = bytes(_machine(compact).emit_object(module))
        _publish(path.with_suffix(".py"), source.encode())
        _publish(path, hashlib.sha256(code).digest() + code)
        return code


def _without_collection(build: Callable[[], str]) -> str:
    """Compiling makes millions of small objects, which the garbage collector would walk again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return build()
    finally:
        if collecting:
            gc.enable()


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
