"""Compares an op's results with its record."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith.runtime.dtypes import as_dtype
from opsmith.testing.comparing import is_float, require_close, widened
from opsmith.testing.references import answer_by_output, call_reference, paired_outputs
from opsmith.testing.trials import named_outputs
from opsmith.testing.verdicts import Check
from tests.conformance.samples import Sample, leaves, walk

TOLERANCES = {
    "float64": 1e-10,
    "float32": 1e-5,
    "float16": 2e-3,
    "bfloat16": 1.6e-2,
    "complex128": 1e-10,
    "complex64": 1e-5,
}


def to_arrays(result: Any) -> Any:
    return walk(lambda tensor: None if tensor is None else np.array(tensor), result)


def assert_close(actual: np.ndarray, expected: Any, tolerance: float, what: str = "the result") -> None:
    """Floats agree within `tolerance`, relative to each value or to the typical one. Others agree exactly."""
    with np.errstate(all="ignore"):
        rounded = widened(np.asarray(expected).astype(actual.dtype))
    finite = abs(rounded[np.isfinite(rounded)] * 1.0)
    typical = max(1.0, float(np.median(finite))) if finite.size else 1.0
    require_close(
        Check.REFERENCE, what, actual, rounded, ("here", "is expected"), rtol=tolerance, atol=tolerance * typical
    )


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


def named_arrays(sample: Sample, result: Any) -> dict[str, np.ndarray]:
    """What a binding returned, by the names of the outputs."""
    return {name: np.array(tensor) for name, tensor in named_outputs(sample.subject.op, result).items()}


def _ask(function: Callable[..., Any], sample: Sample, *first: Any) -> Any:
    arguments = sample.arguments([widened(array) for array in sample.arrays])
    return call_reference(function, sample.subject.op, arguments, *first)


def expectation(sample: Sample) -> Any:
    """The reference's answer. With no reference, it names no output."""
    reference = sample.subject.record.reference
    return _ask(reference, sample) if reference else {}


def verify(sample: Sample, result: Any, slack: float = 1) -> None:
    """`result` is what the record says that it should be."""
    subject, arrays = sample.subject, to_arrays(result)
    answer, outputs = expectation(sample), (arrays,) if len(subject.returned) == 1 else arrays
    for spec, actual, expected in zip(
        subject.returned, outputs, answer_by_output(subject.returned, answer), strict=True
    ):
        if expected is not ...:
            assert (actual is None) == (expected is None), f"{spec.name} is absent from only one of op and reference"
    for spec, name, got, wanted in paired_outputs(subject.op, named_arrays(sample, result), answer):
        allowed = _dtypes(sample, wanted, is_first=spec is subject.returned[0])
        assert not allowed or got.dtype.name in allowed, f"{name} is {got.dtype}, not one of {allowed}"
        assert_close(got, wanted, slack * tolerance_for(sample, got), name)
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
        own = {sample.dtype} if not sample.dtype.is_inexact else set()
        return own | {expected.dtype.name.replace("uint64", "int64")} | (set() if is_first else {"int32", "int64"})
    if not is_float(expected):
        return {expected.dtype.name}
    if expected.dtype.kind == "c" or sample.dtype.is_complex:
        return {sample.dtype.complex if expected.dtype.kind == "c" else sample.dtype.real}
    floats = {array.dtype.name for array in sample.arrays if is_float(array)}
    if sample.dtype.kind == "float":
        return floats | {sample.dtype} | (set() if is_first else {sample.dtype.compute})
    return floats or {"float32", sample.dtype}  # NumPy turns integers to floats in some ops that keep them
