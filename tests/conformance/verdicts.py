"""Compares an op's results with its record."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith.runtime.dtypes import as_dtype
from tests.conformance.samples import Sample, is_float, leaves, walk, widened

TOLERANCES = {"float64": 1e-10, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}


def to_arrays(result: Any) -> Any:
    return walk(lambda tensor: None if tensor is None else np.array(tensor), result)


def assert_close(actual: np.ndarray, expected: Any, tolerance: float, what: str = "the result") -> None:
    """Floats agree within `tolerance`, relative to each value or to the typical one. Others agree exactly."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape, f"{what} has shape {actual.shape}, not {expected.shape}"
    with np.errstate(all="ignore"):
        rounded = widened(expected.astype(actual.dtype))
        if not is_float(actual):
            np.testing.assert_array_equal(actual, rounded, err_msg=what)
            return
        finite = abs(rounded[np.isfinite(rounded)])
        typical = max(1.0, float(np.median(finite))) if finite.size else 1.0
        if not np.allclose(widened(actual), rounded, tolerance, tolerance * typical, equal_nan=True):
            np.testing.assert_allclose(widened(actual), rounded, tolerance, tolerance * typical, err_msg=what)


def tolerance_for(sample: Sample, *results: np.ndarray) -> float:
    """That of the coarsest float among the sample's inputs and these results."""
    names = [array.dtype.name for array in (*sample.arrays, *results)]
    return sample.subject.record.tolerance * max((TOLERANCES.get(name, 0) for name in names), default=0)


def assert_same(sample: Sample, actual: Any, expected: Any, what: str, slack: float = 1) -> None:
    """Two of opsmith's own results agree."""
    for got, wanted in zip(leaves(to_arrays(actual)), leaves(to_arrays(expected)), strict=True):
        assert got.dtype == wanted.dtype, f"{what} is {got.dtype}, not {wanted.dtype}"
        assert_close(got, wanted, slack * tolerance_for(sample, got), what)


def assert_unchanged(sample: Sample, tensors: list[Any], but: Any = ()) -> None:
    for operand, tensor in zip(sample.operands, tensors, strict=True):
        if operand.argument not in but:
            assert tensor.numpy().tobytes() == operand.array.tobytes(), f"{operand.argument!r} was changed"


def _ask(function: Callable[..., Any], sample: Sample, *first: Any) -> Any:
    """Call a reference or a check with the arguments that it names."""
    arguments = sample.arguments([widened(array) for array in sample.arrays])
    with np.errstate(all="ignore"):
        if not isinstance(function, types.FunctionType):
            return function(*first, *list(arguments.values())[: len(sample.subject.op.inputs)])
        parameters = list(inspect.signature(function).parameters.values())[len(first) :]
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return function(*first, **arguments)
        names = [p.name for p in parameters if p.name in arguments or p.default is p.empty]
        if arguments.keys() >= set(names):
            return function(*first, **{name: arguments[name] for name in names})
        return function(*first, *list(arguments.values())[: len(names)])


def expectation(sample: Sample) -> tuple[Any, ...]:
    """What the reference gives for each returned output, with `...` for those on which it is silent."""
    returned, reference = sample.subject.returned, sample.subject.record.reference
    expected = _ask(reference, sample) if reference else {}
    if isinstance(expected, dict):
        assert expected.keys() <= {output.name for output in returned}, "the reference names an unknown output"
        return tuple(expected.get(output.name, ...) for output in returned)
    return (expected,) if len(returned) == 1 else tuple(expected)


def verify(sample: Sample, result: Any, slack: float = 1) -> None:
    """`result` is what the record says that it should be."""
    subject, arrays = sample.subject, to_arrays(result)
    outputs = (arrays,) if len(subject.returned) == 1 else arrays
    for spec, actual, expected in zip(subject.returned, outputs, expectation(sample), strict=True):
        if expected is ...:
            continue
        assert (actual is None) == (expected is None), f"{spec.name} is absent from only one of op and reference"
        if actual is not None:
            for got, wanted in zip(actual, expected, strict=True) if spec.is_list else [(actual, expected)]:
                allowed = _dtypes(sample, np.asarray(wanted), is_first=spec is subject.returned[0])
                assert not allowed or got.dtype.name in allowed, f"{spec.name} is {got.dtype}, not one of {allowed}"
                assert_close(got, wanted, slack * tolerance_for(sample, got), spec.name)
    if subject.record.check:
        holds = _ask(subject.record.check, sample, walk(lambda a: None if a is None else widened(a), arrays))
        assert holds is None or np.all(holds), "the record's check does not hold"


def _dtypes(sample: Sample, expected: np.ndarray, *, is_first: bool) -> set[str]:
    """The dtypes that an output may have; none stands for any."""
    stated = sample.subject.record.out_dtype
    if stated == "any":
        return set()
    chosen = [sample.template.get(spec.name) for spec in sample.subject.op.attributes if spec.type == "DataType"]
    if is_first and (named := stated or next(filter(None, chosen), None)):
        return {as_dtype(named)}
    if expected.dtype.kind in "iu":
        own = {sample.dtype} if sample.dtype.kind != "float" else set()
        return own | {expected.dtype.name.replace("uint64", "int64")} | (set() if is_first else {"int32", "int64"})
    if not is_float(expected):
        return {expected.dtype.name}
    floats = {array.dtype.name for array in sample.arrays if is_float(array)}
    if sample.dtype.kind == "float":
        return floats | {sample.dtype} | (set() if is_first else {sample.dtype.compute})
    return floats or {"float32", sample.dtype}  # NumPy turns integers to floats in some ops that keep them
