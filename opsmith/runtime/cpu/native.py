"""Compiles functions to object code with Numba, and loads object code with llvmlite alone.

Native functions here use Numba's calling convention, `status = f(&result, &error, arguments...)`, with
int64 arguments. Keeping the object code ourselves gives a cache that follows content, survives damage and
races, and needs no Numba to read.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import itertools
import os
import sys
import threading
import types as python_types
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opsmith.collector import collector_paused
from opsmith.runtime.compiler import cache, unsigned
from opsmith.runtime.compiler.fingerprint import file_digest, fingerprint
from opsmith.runtime.compiler.intrinsics import ir, numba, types
from opsmith.runtime.compiler.progress import compiling
from opsmith.runtime.core.errors import KernelCompileError
from opsmith.runtime.core.frames import with_room_for_frames
from opsmith.runtime.cpu import routines
from opsmith.runtime.cpu.checked import DESTRUCTOR, is_defined
from opsmith.runtime.cpu.target import target

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@dataclass(frozen=True)
class Built:
    """An optimised LLVM module, the machine that it is for, its entry points' symbols, and facts to keep with it."""

    module: Any
    machine: Any
    symbols: Mapping[str, str]
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Loaded:
    addresses: Mapping[str, int]
    facts: Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    """Code to load. `build` makes it, unless something was built before for the same `identity`."""

    label: str
    identity: tuple[object, ...]
    build: Callable[[], Built]
    with_numba: bool = True

    @functools.cached_property
    def key(self) -> str:
        return cache_key(self.identity)

    def compile(self) -> cache.Artifact:
        with collector_paused(), using_numba() if self.with_numba else contextlib.nullcontext():
            return with_room_for_frames(lambda: _extract(self.label, self.build()))

    def assembly(self) -> str:
        """The cache holds only object code, so this compiles afresh."""
        from opsmith.runtime.cpu.linking import optimised_routine

        with _lock, using_numba():
            built = self.build()
            modules = built.module, *map(optimised_routine, routines.called_by(built.module))
            return "".join(map(built.machine.emit_assembly, modules))


class Recipe(NamedTuple):
    """A request in a form that another process can be sent."""

    make: Callable[..., Request]
    arguments: tuple[Hashable, ...]


class NotCompiledError(Exception):
    """`load` raises it within `not_compiling`."""


OnMiss = Callable[[Recipe, Request], None]
_on_miss = ContextVar[OnMiss | None]("on_miss", default=None)
_missed: set[Recipe] = set()  # spares working out their keys again
_loaded: dict[str, Loaded] = {}
_routines: dict[str, cache.Artifact] = {}
_recordings: list[dict[str, Request]] = []


@contextlib.contextmanager
def recorded() -> Iterator[Mapping[str, Request]]:
    """Collects what is loaded within the block, whether or not it has to be compiled."""
    _recordings.append({})
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def cache_key(identity: tuple[object, ...]) -> str:
    return fingerprint(_toolchain(), identity)


@contextlib.contextmanager
def not_compiling(on_miss: OnMiss = lambda recipe, request: None) -> Iterator[None]:
    """Within the block, code that the cache lacks is only reported, the first time that it is asked for."""
    token = _on_miss.set(on_miss)
    try:
        yield
    finally:
        _on_miss.reset(token)


def load(make: Callable[..., Request], *arguments: Hashable) -> Loaded:
    """The code that `make(*arguments)` asks for."""
    recipe, on_miss = Recipe(make, arguments), _on_miss.get()
    if on_miss and recipe in _missed:
        raise NotCompiledError
    request = make(*arguments)
    with _lock:
        for requests in _recordings:
            requests[request.key] = request
        if request.key not in _loaded:
            artifact = cache.read(request.key)
            if artifact is None and on_miss:
                _missed.add(recipe)
                on_miss(recipe, request)
                raise NotCompiledError
            _loaded[request.key] = _link(request.label, artifact or _compile(request))
        _missed.discard(recipe)
        return _loaded[request.key]


def _compile(request: Request) -> cache.Artifact:
    from opsmith.runtime.cpu.compile_queue import QUEUE  # a process with a full cache starts sooner without it

    with compiling(request.label):
        entries = QUEUE.take(request.key)
        if request.key not in entries:
            entries = {request.key: request.compile()}
    for key, artifact in entries.items():
        cache.write(key, artifact)
    return entries[request.key]


def using_numba() -> contextlib.AbstractContextManager[None]:
    """The context in which kernels are built."""
    from opsmith.runtime.cpu.numba_setup import set_up  # a process with a full cache starts sooner without it

    return set_up()


def jit(function: python_types.FunctionType, inline: bool = False) -> Any:
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": inline}
    return numba.njit(error_model="numpy", **options)(function)


def compile_now(function: python_types.FunctionType, signature: Any, inline: bool = False) -> Any:
    """Numba's CompileResult for one signature."""
    dispatcher = jit(function, inline)
    with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
        dispatcher.compile(signature)
    unsigned.refuse_float_joins(dispatcher, set())
    (result,) = dispatcher.overloads.values()
    return result


def compiler() -> Any:
    """Numba's code generation context."""
    context = numba.core.registry.cpu_target.target_context
    context.refresh()
    return context


def new_function(module: Any, name: str, count: int) -> Any:
    """An IRBuilder at the start of a function of `count` int64s, in Numba's calling convention."""
    kind = compiler().call_conv.get_function_type(types.void, [types.int64] * count)
    return ir.IRBuilder(ir.Function(module, kind, name).append_basic_block("entry"))


def finish(library: Any, symbols: Mapping[str, str], **facts: object) -> Built:
    """Link one of Numba's libraries with those that it calls, and optimise the whole."""
    from opsmith.runtime.cpu.linking import optimised

    return Built(optimised(library), library.codegen._tm, symbols, facts)


def finish_module(module: Any, symbols: Mapping[str, str], *callees: Any) -> Built:
    """The same for hand-built IR, and the CompileResults that it calls."""
    library = compiler().codegen().create_library(module.name)
    for callee in callees:
        library.add_linking_library(callee.library)
    library.add_ir_module(module)
    return finish(library, symbols)


@functools.cache
def _toolchain() -> str:
    import llvmlite

    runtime = Path(__file__).parent.parent
    # These only use compiled code, or are compiled and so hashed like any kernel.
    users = {"backend", "callback", "launcher", "memory", "pool", "runner", "sweep", "table"}
    users |= {"compile_queue", "compile_worker", "foresight"}
    patterns = ("compiler/**/*.py", "cpu/*.py", "cpu/vector_math/*.py")  # `cpu/rows` hashes itself
    sources = sorted(path for pattern in patterns for path in runtime.glob(pattern) if path.stem not in users)
    spec = importlib.util.find_spec("numba")
    numba_version = file_digest(Path(spec.origin).with_name("_version.py")) if spec and spec.origin else ""
    unrelated = ("NUMBA_NUM_THREADS", "NUMBA_CACHE_DIR", "NUMBA_THREADING_LAYER", "NUMBA_ENABLE_CUDASIM")
    settings = sorted((k, v) for k, v in os.environ.items() if k.startswith("NUMBA_") and k not in unrelated)
    versions = (
        sys.implementation.cache_tag,
        sys.abiflags,
        sys.platform,
        np.__version__,
        llvmlite.__version__,
        numba_version,
    )
    cpu = target()
    return fingerprint(list(map(file_digest, sources)), versions, settings, cpu.machine, cpu.name, cpu.features)


def require_cacheable(module: Any, label: str) -> None:
    if any(value.name.startswith("numba.dynamic.globals") for value in module.global_variables):
        raise KernelCompileError(
            f"{label} does not compile: it refers to an address in this process (a ctypes function or a "
            "global array over 1 MB), which cannot be cached; pass the data as a tensor"
        )


def _extract(label: str, built: Built) -> cache.Artifact:
    """The entry holds a copy of each routine that the kernel calls, so it depends on no other."""
    module = built.module
    require_cacheable(module, label)
    called = [_routine(symbol, built.machine) for symbol in routines.called_by(module)]
    parts = [_object_code(module, built.machine), *called]
    imported = list(dict.fromkeys(name for part in parts for name in part.facts["imported"]))
    process = ctypes.CDLL(None)
    facts = {
        **built.facts,
        "symbols": dict(built.symbols),
        "sizes": [len(part.code) for part in parts],
        "imported": imported,
        "needs_numba": not all(hasattr(process, name) for name in imported),
    }
    return cache.Artifact(b"".join(part.code for part in parts), facts)


def _object_code(module: Any, machine: Any) -> cache.Artifact:
    code = machine.emit_object(module)
    declared = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    needed = [name for name in declared if not name.startswith("llvm.") and name != DESTRUCTOR]
    return cache.Artifact(code, {"imported": [name for name in needed if not routines.is_known(name)]})


def _routine(symbol: str, machine: Any) -> cache.Artifact:
    from opsmith.runtime.cpu.linking import optimised_routine

    if symbol not in _routines:
        key = cache_key(("routine", symbol))
        if (artifact := cache.read(key)) is None:
            artifact = _object_code(optimised_routine(symbol), machine)
            cache.write(key, artifact)
        _routines[symbol] = artifact
    return _routines[symbol]


def _link(label: str, artifact: cache.Artifact) -> Loaded:
    import llvmlite.binding as llvm

    if target().missing:
        raise KernelCompileError(
            f"code for {target().name} cannot run on this processor, which lacks {', '.join(target().missing)}; "
            "change or unset NUMBA_CPU_NAME and NUMBA_CPU_FEATURES"
        )
    if artifact.facts["needs_numba"]:
        with using_numba():
            numba.core.runtime.rtsys.initialize(compiler())
    elif not llvm.address_of_symbol(DESTRUCTOR):
        llvm.add_symbol(DESTRUCTOR, ctypes.cast(ctypes.CDLL(None).abort, ctypes.c_void_p).value)
    if undefined := [name for name in artifact.facts["imported"] if not is_defined(name)]:
        raise KernelCompileError(f"{label} uses the symbol {undefined[0]!r}, which nothing in this process defines")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # An engine of its own keeps each object's weak symbols from binding to another's.
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    for start, stop in itertools.pairwise(itertools.accumulate(artifact.facts["sizes"], initial=0)):
        engine.add_object_file(llvm.ObjectFileRef.from_data(artifact.code[start:stop]))
    engine.finalize_object()
    addresses = {name: engine.get_function_address(symbol) for name, symbol in artifact.facts["symbols"].items()}
    engine.detach()  # never freed: the pool's threads outlive the interpreter's clean-up
    return Loaded(addresses, artifact.facts)
