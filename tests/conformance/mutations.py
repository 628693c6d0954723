"""Calls bindings with damaged arguments. It runs in a process of its own, which a bad call may bring down."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import functools
import itertools
import mmap
import random
import resource
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import opsmith
from opsmith.generated import _C_ops
from opsmith.runtime.core.mode import mode
from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.tensor import Tensor
from opsmith.testing.comparing import is_float
from tests.conformance.catalog import OPS, SUBJECTS, Subject, entries
from tests.conformance.derivatives import differentiable, float_outputs, pull_back
from tests.conformance.devices import shared
from tests.conformance.samples import Sample, leaves, samples, walk

PAIRS = 25  # calls with two damaged arguments, for each binding and sample
SPARE_MEMORY = 3 << 29  # under 2**31 bytes, so that a huge size is refused at once
NOT_TENSORS = (None, 1.5, "x", [], [None])
INTEGERS = (0, -1, 1, 2, 7, -7, 2**31 - 1, -(2**31), 2**62, -(2**63), 2**64)
FLOATS = (0.0, -1.0, 1.5, float("nan"), float("inf"), 1e300)
ALLOWED = (ValueError, TypeError, IndexError, NotImplementedError, OverflowError, ZeroDivisionError)
GRADIENT_ENTRIES = {entry["backward_op"] for entry in entries() if "backward_op" in entry}


class Bare:
    """An array that is passed as it is, where others become tensors."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array


def damaged_arrays(array: np.ndarray) -> Iterator[Any]:
    shape = array.shape
    shapes = [(), (0,), (1,), shape[1:], shape[::-1], (1, *shape), (*shape, 2)]
    for axis, size in enumerate(shape):
        shapes += [(*shape[:axis], new, *shape[axis + 1 :]) for new in (0, 1, size + 1, 40 * size)]
    yield from (np.resize(array, other) for other in dict.fromkeys(shapes) if other != shape)
    if is_float(array):
        yield from (np.ones(shape, dtype) for dtype in ("float64", "float16", "int64", "bool"))
        yield np.full_like(array, np.nan)
    else:
        yield from (array.astype(dtype) for dtype in ("float32", "int32", "uint8", "bool"))
        if array.dtype.kind == "i":
            yield from (np.full_like(array, v) for v in (-1, 100, np.iinfo(array.dtype).max, np.iinfo(array.dtype).min))
    yield from (*NOT_TENSORS, Bare(array), [array])


def damaged(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return list(damaged_arrays(value))
    junk = [None, "?", object(), np.ones((2, 2), "float32")]
    if isinstance(value, (list, tuple)):
        items = list(value)
        ends = sorted({0, len(items) - 1}) if items else []
        changed = [[*items[:at], new, *items[at + 1 :]] for at in ends for new in damaged(items[at])]
        return [[], items[1:], items + items[-1:], items[::-1], [0], [9, -9], *items[:1], *changed, *junk]
    if isinstance(value, bool):
        return [not value, 2, *junk]
    if isinstance(value, int):
        return [*INTEGERS, value + 1, 0.5, [1], *junk]
    if isinstance(value, float):
        return [*FLOATS, 2**64, [1.0], *junk]
    if isinstance(value, str):
        return ["", 3, *junk, *(("bool", "int64", "float16") if is_dtype(value) else ())]
    return [3, -1.0, "int64", np.ones(3, "float32"), np.ones(1, "int64"), *junk[1:]]


def is_dtype(value: str) -> bool:
    with contextlib.suppress(TypeError):
        return bool(as_dtype(value))
    return False


@functools.cache
def fenced_memory(slot: int, pages: int) -> np.ndarray:
    """Bytes between two pages that cannot be touched."""
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
    for page in (0, pages + 1):
        fence = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return memory[mmap.PAGESIZE : -mmap.PAGESIZE]


def fenced(array: np.ndarray, slot: int, at_start: bool) -> Tensor:
    """A copy with a fence right before or right after it, so that a stray access is a crash."""
    if not array.size:
        return opsmith.to_tensor(array)
    memory = fenced_memory(slot, 1 << (array.nbytes // mmap.PAGESIZE).bit_length())
    copy = (memory[: array.nbytes] if at_start else memory[-array.nbytes :]).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return shared(copy)


def shown(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, np.ndarray):
        constant = value.size and value.dtype.kind == "i" and (value == value.flat[0]).all()
        return f"{value.dtype}{list(value.shape)}" + (f"={value.flat[0]}" if constant else "")
    return "ndarray" if isinstance(value, Bare) else "object()" if type(value) is object else repr(value)


def is_clear(error: Exception, name: str) -> bool:
    op = OPS.get(name) or OPS[name.removesuffix("_")]
    calls_others = not op.kernels or (op.composite is not None and mode.grad_enabled)
    if isinstance(error, MemoryError) or (calls_others and name in GRADIENT_ENTRIES):
        return True  # a gradient rule trusts autograd for its arguments, and the ops that it calls check theirs
    named = str(error).partition(":")[0]
    return isinstance(error, ALLOWED) and (named in (name, op.name) or (not op.kernels and named in OPS))


def fault_in_call(name: str, arguments: list[Any], at_start: bool) -> str | None:
    made: list[tuple[np.ndarray, Tensor]] = []

    def argument(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            made.append((value, fenced(value, len(made), at_start)))
            return made[-1][1]
        return value.array if isinstance(value, Bare) else value

    given = walk(argument, arguments)
    try:
        getattr(_C_ops, name)(*given)
    except Exception as error:
        if not is_clear(error, name):
            frame = traceback.extract_tb(error.__traceback__)[-1]
            return f"{type(error).__name__} in {frame.name}, line {frame.lineno}: {str(error)[:150]}"
        is_from_kernel = isinstance(error, (IndexError, ZeroDivisionError))  # it may have begun its work
        if not is_from_kernel and any(tensor.numpy().tobytes() != array.tobytes() for array, tensor in made):
            return f"an input was changed before: {error}"
    return None


def gradient_calls(sample: Sample) -> dict[str, list[Any]]:
    """The arguments with which autograd calls the op's gradient entries, of the first and the second order."""
    calls: dict[str, list[Any]] = {}

    def spy(name: str, binding: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            given = [*arguments, *keywords.values()]
            calls.setdefault(name, walk(lambda v: v.numpy() if isinstance(v, Tensor) else v, given))
            return binding(*arguments, **keywords)

        return call

    names = sample.subject.gradient_entries
    with mock.patch.dict(vars(_C_ops), {name: spy(name, getattr(_C_ops, name)) for name in names}):
        tensors = sample.tensors()
        inputs = [tensors[position] for position in differentiable(sample)]
        for tensor in inputs:
            tensor.stop_gradient = False
        outputs = float_outputs(sample.call(tensors))[: sample.subject.record.differentiated]
        for order in range(len(names)):
            seeds = [opsmith.ones_like(output) for output in outputs]
            outputs = pull_back(outputs, inputs, seeds, create_graph=order + 1 < len(names))
    return calls


def sound_calls(subject: Subject) -> Iterator[tuple[str, list[Any]]]:
    """A call that works for each binding, from the first case and from the one with the most tensors."""
    every = list(samples(subject))
    fullest = max(every, key=lambda sample: (len(sample.operands), sample.case.grad))
    for sample in [every[0]] if fullest is every[0] else [every[0], fullest]:
        arguments = list(sample.arguments(sample.arrays).values())
        yield subject.name, arguments
        if subject.inplace_binding:
            yield subject.name + "_", arguments
        if differentiable(sample):
            yield from gradient_calls(sample).items()


def damaged_calls(name: str, arguments: list[Any]) -> Iterator[list[Any]]:
    rng = random.Random(name)
    changes = [(at, new) for at, value in enumerate(arguments) for new in damaged(value)]
    # Mixed dtypes may each compile a kernel, so they are tried one at a time only.
    cheap = [(at, new) for at, new in changes if len({a.dtype for a in arrays_in([new, arguments[at]])}) < 2]
    for chosen in [*([change] for change in changes), *(rng.sample(cheap, 2) for _ in range(PAIRS * (len(cheap) > 1)))]:
        yield [dict(chosen).get(at, value) for at, value in enumerate(arguments)]
    # Inputs that agree with each other get past the checks that compare them.
    for reshape in (lambda s: (), lambda s: s[1:], lambda s: (2, *s), lambda s: (0, *s[1:]), lambda s: (*s[:-1], 0)):
        yield walk(lambda v, f=reshape: np.resize(v, f(v.shape)) if isinstance(v, np.ndarray) else v, arguments)


def arrays_in(value: Any) -> list[np.ndarray]:
    return [item for item in leaves(value) if isinstance(item, np.ndarray)]


def faults(subject: Subject, announce: Callable[[str], None]) -> dict[str, str]:
    """Each kind of fault, with the first call that showed it."""
    found: dict[str, str] = {}
    turns = itertools.count()
    for name, arguments in sound_calls(subject):
        op = OPS.get(name)
        # A gradient entry with a kernel and a composite rule runs the rule only while gradients are recorded.
        modes = [opsmith.no_grad, opsmith.enable_grad] if op and op.kernels and op.composite else [opsmith.enable_grad]
        for call, grad_mode in itertools.product(damaged_calls(name, arguments), modes):
            text = f"{name}({shown(call)[1:-1]})"
            announce(text)
            with grad_mode():
                fault = fault_in_call(name, call, at_start=next(turns) % 3 == 0)
            if fault:
                found.setdefault(f"{name}: {fault.partition(':')[0]}", f"{text}\n    {fault}")
    return found


def limit_memory() -> None:
    opsmith.ones([1 << 20])  # starts the threads, whose stacks count
    with contextlib.suppress(OSError, ValueError):
        used = int(Path("/proc/self/statm").read_text().split()[5]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_DATA, (used + SPARE_MEMORY, resource.getrlimit(resource.RLIMIT_DATA)[1]))


def serve(connection: Any, last_call: Any) -> None:
    """Answer each op's name with its faults, and keep the call in progress where the parent can read it."""
    faulthandler.enable()
    limit_memory()
    subjects = {subject.name: subject for subject in SUBJECTS}

    def announce(text: str) -> None:
        last_call.value = text.encode()[: len(last_call) - 1]

    with contextlib.suppress(EOFError):
        while name := connection.recv():
            announce(f"a sound call of {name}")
            try:
                connection.send(list(faults(subjects[name], announce).values()))
            except Exception:
                connection.send([traceback.format_exc()])
