"""Kernels are optimised once and share routines, and Numba still serves the program as it did."""

import functools
import io
import platform
import re
import sys
import threading

import numba
import numpy as np
import pytest
from numba.extending import overload

from opsmith.kernels.simd.vectors import LANES, load, store
from opsmith.runtime import KernelCompileError, elementwise, kernel, watch_compiles
from opsmith.runtime.compiler import progress
from opsmith.runtime.compiler.operands import Argument
from opsmith.runtime.cpu import entry, loops, native, routines, strided_copy
from opsmith.runtime.dtypes import float32, float64, int32
from tests.runtime.test_native import calling, launch

VECTOR = Argument("array", (float64, 1))


def built(function):
    with native.using_numba():
        return entry._build(kernel(function), (VECTOR, VECTOR), float64, "").module


def first(x):
    return x[0]


def test_references_are_counted_only_where_something_is_allocated():
    def views(x, out):
        out[0] = first(x[1:])

    def allocates(x, out):
        out[0] = first(x.copy())

    assert "NRT_" not in str(built(views))
    assert "call void @NRT_decref" in str(built(allocates))


def reduces(x, out):
    out[0] = functools.reduce(lambda a, b: a + b, x)


def unrolls(x, out):
    for term in numba.literal_unroll((1, 0.5)):
        out[0] += term * x[1]


def generates(x):
    yield x[1]
    yield x[2]


def iterates(x, out):
    for value in generates(x):
        out[0] += value


@pytest.mark.parametrize(("function", "want"), [(reduces, 7), (unrolls, 3), (iterates, 6)])
def test_what_needs_the_passes_that_are_usually_skipped(function, want):
    assert launch(kernel(function), np.array([1.0, 2.0, 4.0]), out=np.zeros(1)).tolist() == [want]


def test_arithmetic_on_whole_arrays_is_still_joined():
    def joined(x, out):
        out[0] = first(x * 2 + x * x - 1)

    def single(x, out):
        out[0] = first(x * 2)

    assert str(built(joined)).count("@NRT_MemInfo_alloc") == str(built(single)).count("@NRT_MemInfo_alloc")


def test_the_programs_own_functions_can_use_what_was_written_for_a_kernel():
    def shown(x):
        raise NotImplementedError

    compiled, usual = [], numba.types.BaseFunction.get_call_type

    @overload(shown)
    def implementation(x):
        compiled.append(x)

        def shown(x):
            with numba.objmode(length="int64"):  # which needs the function's Python environment
                length = len(str(x))
            return length

        return shown

    helper = native.jit(lambda x: shown(x))
    with native.using_numba():
        helper.compile((numba.int64,))
    assert numba.njit(lambda x: helper(x))(12345) == 5
    assert len(compiled) == 1 and numba.types.BaseFunction.get_call_type is usual


def test_kernels_share_a_routine_and_each_entry_holds_a_copy():
    with native.using_numba():
        floats, integers = (strided_copy._build(dtype, dtype) for dtype in (float32, int32))
        (symbol,) = routines.called_by(floats.module)
        assert routines.called_by(integers.module) == [symbol]
        artifact = native._extract("copy", floats)
    assert artifact.code.endswith(native._routines[symbol].code) and not artifact.facts["needs_numba"]


def test_a_store_in_both_arms_of_a_branch_becomes_one():
    def leaky(x, out):
        for row in range(1, len(x)):
            for i in range(x.shape[1]):
                if x[row, i] > 0:
                    out[row, i] = x[row, i] * x[row - 1, i]
                else:
                    out[row, i] = 0.1 * x[row, i]

    matrix = Argument("array", (float32, 2))
    with native.using_numba():
        text = str(entry._build(kernel(leaky), (matrix, matrix), float32, "").module)
    assert re.search(r"store <\d+ x float>", text) and "masked.store" not in text


def test_a_loop_on_vectors_is_unrolled_only_if_its_length_is_known():
    def ragged(x, out):
        total = load(x, 0, LANES, 0)
        for i in range(len(x)):
            total = total * load(x, i * len(out), LANES, 0)
        store(out, 0, LANES, total)

    def fixed(x, out):
        total = load(x, 0, LANES, 0)
        for i in range(3):
            total = total * load(x, i * len(out), LANES, 0)
        store(out, 0, LANES, total)

    assert [str(built(function)).count("fmul <") for function in (ragged, fixed)] == [1, 3]


def test_the_inner_loops_of_a_routine_start_on_a_cache_line():
    request = native.Request("copy", (), lambda: strided_copy._build(int32, int32))
    assert re.search(r"\.p2align\s+6.*\n\.?LBB", request.assembly())


def test_a_body_that_cannot_be_linked_is_named():
    call, lane = calling("absent_symbol"), loops.Operand("lane", float32)
    with pytest.raises(KernelCompileError, match=r"test_linking\.py.*does not compile.*absent_symbol"):
        loops.compiled_loop(elementwise(lambda x: x + call()), (lane,), (lane,), float32)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_sweeps_use_whole_registers_on_intels_processors(python):
    code = """
        from opsmith.runtime import dtypes, elementwise
        from opsmith.runtime.cpu import loops, native
        lane = loops.Operand("lane", dtypes.float32)
        with native.using_numba():
            built = loops._build(elementwise(lambda x: x * 3), (lane,), (lane,), dtypes.float32, (), "")
        print(built.machine.emit_assembly(built.module))
    """
    assert "zmm" in python(code, NUMBA_CPU_NAME="skylake-avx512")


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.written = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def flush(self):
        self.written.set()


@pytest.fixture
def stderr(monkeypatch):
    def install(is_terminal, quiet_seconds):
        monkeypatch.setattr(sys, "stderr", stream := Stream(is_terminal))
        monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
        monkeypatch.setattr(progress, "_status", progress._StatusLine())
        monkeypatch.setenv("COLUMNS", "80")
        return stream

    return install


def test_a_long_wait_shows_a_line_and_wipes_it(stderr):
    stream = stderr(True, 0)
    with progress.for_op("add"), progress.compiling("body (float32)"):
        assert stream.written.wait(60)
    line = "opsmith: compiling kernel 1 for the cache: add (float32)"
    assert stream.getvalue() == f"\r{line}\r{' ' * len(line)}\r"


def test_a_short_wait_shows_nothing(stderr):
    stream = stderr(True, 3600)
    with progress.compiling("body (float32)"):
        pass
    assert not stream.getvalue()


def test_a_log_file_and_a_program_that_watches_get_no_line(stderr):
    stderr(False, 0)
    with progress.compiling("body (float32)"):
        assert progress._status.count == 0
    stderr(True, 0)
    with watch_compiles(lambda name: None), progress.compiling("body (float32)"):
        assert progress._status.count == 0
