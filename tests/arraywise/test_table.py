"""Every entry of the table against NumPy: values, dtypes, gradients, and shapes with unknown sizes."""

import math

import numpy as np
import pytest

import opsmith
from opsmith.arraywise import TracedNumber, call_body
from opsmith.arraywise.array import Array
from opsmith.arraywise.table import TABLE, Entry, name_of
from opsmith.runtime import interpret
from tests.arraywise.bodies import assert_same, body_of, by_numpy, inferred_shapes, leaves, traced
from tests.arraywise.numpy_cases import CASES, INPUTS, NAMESPACE, NOT_DIFFERENTIATED

MATH = [function for function in TABLE if getattr(function, "__module__", "") == "math"]


@pytest.fixture(autouse=True, scope="module")
def interpreted():
    """The ops' compiled kernels have their own tests, and compiling all that these need would take minutes."""
    with interpret():
        yield


def prepared(line):
    body, names = body_of(line, INPUTS, NAMESPACE)
    return body, names, [INPUTS[name] for name in names]


@pytest.mark.parametrize("line", CASES)
def test_values_and_gradients(line):
    body, names, arrays = prepared(line)
    varied = [at for at, name in enumerate(names) if arrays[at].dtype.kind == "f" and name not in NOT_DIFFERENTIATED]
    tensors = [opsmith.to_tensor(x, stop_gradient=at not in varied) for at, x in enumerate(arrays)]
    results, wanted = leaves(call_body(body, tensors)), by_numpy(body, arrays)
    for at, (result, expected) in enumerate(zip(results, wanted, strict=True)):
        assert_same(result.numpy(), expected, f"result {at}")

    rng = np.random.default_rng(0)
    ways = [rng.normal(size=x.shape) if at in varied else None for at, x in enumerate(arrays)]
    high, low = (
        by_numpy(body, [x if way is None else x + step * way for x, way in zip(arrays, ways, strict=True)])
        for step in (1e-6, -1e-6)
    )
    for at, result in enumerate(results):
        if result.dtype != "float64" or not np.isfinite(wanted[at]).all():
            continue
        seed, slope = rng.normal(size=result.shape), 0.0
        if not result.stop_gradient:
            sources = [tensors[i] for i in varied]
            grads = opsmith.grad([result], sources, [opsmith.to_tensor(seed)], retain_graph=True, allow_unused=True)
            slope = sum((g.numpy() * ways[i]).sum() for g, i in zip(grads, varied, strict=True) if g is not None)
        assert slope == pytest.approx(((high[at] - low[at]) * seed).sum() / 2e-6, rel=1e-5, abs=1e-6), f"result {at}"


@pytest.mark.parametrize("line", CASES)
def test_shapes_with_unknown_sizes(line):
    body, _, arrays = prepared(line)
    wanted = [result.shape for result in by_numpy(body, arrays)]
    shapes = [[-1 if size in (2, 3) else size for size in x.shape] for x in arrays]
    ways = [way for way in inferred_shapes(body, shapes, [x.dtype for x in arrays]) if len(way) == len(wanted)]
    for at, shape in enumerate(wanted):
        columns = zip(*(way[at] for way in ways if len(way[at]) == len(shape)), strict=True)
        for size, found in zip(shape, columns, strict=True):
            assert size in found or -1 in found or len(set(found)) > 1, f"result {at}"


def test_the_cases_call_every_entry(monkeypatch):
    called, check = set(), Entry.check_arguments
    monkeypatch.setattr(Entry, "check_arguments", lambda *given: called.add(given[1]) or check(*given))
    for body, _, arrays in map(prepared, CASES):
        traced(body, [x.shape for x in arrays], [x.dtype for x in arrays])
    called.add(np.broadcast_shapes)  # it is traced only if a size is unknown
    untested = [name_of(function) for function in TABLE if function not in called and function not in MATH]
    assert [name for name in untested if name.removeprefix("ndarray.") not in dir(Array)] in ([], ["scan"])


@pytest.mark.parametrize("function", MATH, ids=name_of)
def test_math_on_a_run_time_float(function):
    count = 2 if function in (math.atan2, math.pow) else 1
    number = TracedNumber.of(opsmith.to_tensor(np.array(0.4)))
    result = call_body(lambda x, a: x * function(*[a] * count), [opsmith.ones([2], "float32"), number])
    assert_same(result.numpy(), np.ones(2, "float32") * function(*[0.4] * count))
