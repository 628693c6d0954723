"""Loads the machine and the kernels into this process."""

import ctypes
import ctypes.util
import functools
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import llvmlite.binding as llvm
import numba

from opsmith.runtime.compiler import cache
from opsmith.runtime.compiler.fingerprint import file_digest, fingerprint
from opsmith.runtime.cuda import code, failure
from tests.cuda.emulator import retarget
from tests.cuda.emulator.machine import accesses, primitives, scheduler  # noqa: F401 - they export functions

HERE = Path(__file__).parent
MACHINE = HERE / "machine"
_libm = ctypes.CDLL(ctypes.util.find_library("m"))
_IN_LIBM = {  # by libdevice's name, where the two differ
    "isnand": "isnan",
    "isinfd": "isinf",
    "isfinited": "finite",
    "signbitd": "__signbit",
    "signbitf": "__signbitf",
}
_loaded = []  # code must outlive its addresses


class Kernel(NamedTuple):
    entry: int
    constants: int
    shared_sizes: list[int]


def _engine(module):
    _loaded.append(engine := llvm.create_mcjit_compiler(module, retarget.host()))
    return engine


def load_machine(state_address):
    """The function that runs the launch which the state describes."""
    llvm.add_symbol("emulator.state", state_address)
    _export("coroutines.ll")
    # Numba would notice a change only in the file of the function that it caches.
    folder = MACHINE / "__pycache__" / fingerprint(sorted(map(file_digest, MACHINE.glob("*.py"))))[:16]
    with mock.patch.object(numba.config, "CACHE_DIR", str(folder)):
        for symbol, (function, signature) in primitives.EXPORTS.items():
            _loaded.append(compiled := numba.cfunc(signature, cache=True, **primitives.OPTIONS)(function))
            llvm.add_symbol(symbol, compiled.address)
    _export("instructions.ll")
    return ctypes.CFUNCTYPE(None)(llvm.address_of_symbol("emulator.run"))


def _export(file):
    module = llvm.parse_assembly((MACHINE / file).read_text())
    names = [f.name for f in module.functions if not f.is_declaration and f.linkage == llvm.Linkage.external]
    engine = _engine(module)
    engine.finalize_object()
    for name in names:
        llvm.add_symbol(name, engine.get_function_address(name))


@functools.cache
def _version():
    digests = [file_digest(HERE / name) for name in ("retarget.py", "machine/state.py")]
    return fingerprint(digests, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def load_kernel(source):
    key = fingerprint(code.source_key(source), _version())
    if (found := cache.read(key)) is None:
        lowered = code.intermediate(source)
        found = retarget.retarget(lowered)
        found.facts["messages"] = lowered.messages
        cache.write(key, found)
    for text in found.facts["messages"]:
        failure.message_number(text)
    for symbol in found.facts["needs"]:
        if not llvm.address_of_symbol(symbol):  # LLVM would end the process
            llvm.add_symbol(symbol, _from_libm(symbol, source))
    engine = _engine(llvm.parse_assembly(""))
    engine.add_object_file(llvm.ObjectFileRef.from_data(found.code))
    engine.finalize_object()
    addresses = engine.get_function_address(retarget.ENTRY), engine.get_global_value_address(retarget.CONSTANTS)
    return Kernel(*addresses, found.facts["shared"])


def _from_libm(symbol, source):
    """The C library stands in for libdevice."""
    name = symbol.removeprefix("__nv_")
    if (function := getattr(_libm, _IN_LIBM.get(name, name), None)) is None:
        raise NotImplementedError(f"{source.label} calls {symbol}, which the emulator lacks")
    return ctypes.cast(function, ctypes.c_void_p).value
