"""The ops that take complex numbers as well as real ones. Their records say which calls to make."""

import dataclasses

import numpy as np
import pytest

import opsmith
from opsmith.runtime.dtypes import complex64, complex128
from opsmith.runtime.planning import interleaved
from tests.conformance.catalog import SUBJECTS
from tests.conformance.derivatives import (
    as_function,
    assert_matches_differences,
    differentiable,
    pull_back,
    weights_for,
)
from tests.conformance.devices import shared
from tests.conformance.kit import DTYPE, Domain, T, case
from tests.conformance.samples import draw, leaves
from tests.conformance.test_values import relaid, run_and_verify
from tests.conformance.verdicts import verify

BY_NAME = {subject.name: subject for subject in SUBJECTS}
FORMULAS = {
    **{
        name: getattr(np, name)
        for name in ["exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "reciprocal", "square"]
    },
    **{name: getattr(np, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "sign", "abs", "negative"]},
    **{name: getattr(np, "arc" + name[1:]) for name in ["asin", "acos", "atan", "asinh", "acosh", "atanh"]},
    **{
        name: getattr(np, name)
        for name in ["add", "subtract", "multiply", "divide", "equal", "not_equal", "isnan", "isinf", "isfinite"]
    },
    **{name: getattr(np, name) for name in ["logical_and", "logical_or", "logical_xor", "logical_not"]},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "elementwise_pow": np.power,
    "cumsum": lambda x: x.cumsum(-1),
    "isclose": lambda x, y: np.isclose(x, y),
}
# Their own references hold for complex numbers.
AS_RECORDED = """
    scale pow where masked_fill overwrite add_n assign reshape transpose expand subscript subscript_put
    concat split stack flip roll tile pad tril gather gather_nd index_get take_along_axis masked_select nonzero
    index_put scatter put_along_axis index_add diag_embed sum mean prod cumprod matmul kron cross
""".split()  # noqa: SIM905
# Each side of each branch cut, the origin, and magnitudes whose squares overflow or vanish.
EDGES = [complex(a, b) for a in (-2.0, -0.5, 0.5, 2.0) for b in (0.0, -0.0)]
EDGES += [complex(z.imag, z.real) for z in EDGES] + [1e-9 + 1e-9j, 1e-200 - 3e-200j, 30 - 2j]


def subject_for(name):
    subject = BY_NAME[name]
    if name in FORMULAS:
        shapes = [(2, 5), (5,)][: len(subject.op.inputs)]
        cases = (case(*(T(*shape, domain=Domain(avoid=(0,))) for shape in shapes)),)
        record = dataclasses.replace(subject.record, reference=FORMULAS[name], cases=cases, check=None, out_dtype=None)
        return dataclasses.replace(subject, record=record)
    return subject


def complex_samples(name):
    subject = subject_for(name)
    for given in [x for x in subject.record.cases if x.dtypes is None or "float64" in x.dtypes][:2]:
        if any(isinstance(x, T) and x.dtype is DTYPE for x in leaves([*given.args, *given.kwargs.values()])):
            yield draw(subject, given, complex128)


def check(name):
    samples = list(complex_samples(name))
    assert samples
    for sample in samples:
        run_and_verify(sample)
        if differentiable(sample):
            with sample.blamed():
                assert_matches_differences(*as_function(sample), slack=10)


QUICK = ("multiply", "abs", "where", "concat", "gather", "sum", "matmul")


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in (*FORMULAS, *AS_RECORDED)],
)
def test_values_and_gradients(name):
    check(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in FORMULAS if len(BY_NAME[name].op.argument_names) == 1])
def test_branch_cuts(name):
    points = np.array(EDGES)
    found = BY_NAME[name].binding(opsmith.to_tensor(points)).numpy()
    with np.errstate(all="ignore"):
        expected = FORMULAS[name](points)
    if name == "log1p":  # NumPy's loses the small ones
        expected = np.where(abs(points) < 1e-8, points - points**2 / 2, expected)
    np.testing.assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["multiply", "divide", "exp", "abs", "log", "matmul"])
def test_second_order(name):
    function, point, names = as_function(next(complex_samples(name)))
    weights, count = weights_for(function([opsmith.to_tensor(array) for array in point])), len(point)

    def gradient(inputs):
        return pull_back(function(inputs[:count]), inputs[:count], inputs[count:], create_graph=True)

    assert_matches_differences(gradient, point + weights, names + ["an output gradient"] * len(weights), 10)


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("layout", ["transposed", "sliced"])
def test_strides_in_single_precision(name, layout):
    usual = next(complex_samples(name))
    sample = relaid(draw(usual.subject, usual.case, complex64, 33), layout)
    verify(sample, sample.call(list(map(shared, sample.arrays))), slack=10)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["divide", "square"])
def test_dense_memory_in_one_kernel(name):
    subject = subject_for(name)
    operands = [T(interleaved.LEAST + 37, domain=Domain(avoid=(0,))) for _ in subject.op.inputs]
    for dtypes in {(complex128,) * len(operands), (complex128, "float64")[: len(operands)]}:
        for operand, dtype in zip(operands, dtypes, strict=True):
            operand.dtype = dtype
        sample = draw(subject, case(*operands), complex128)
        run_and_verify(sample)
        assert_matches_differences(*as_function(sample), slack=100)


def test_an_op_without_complex_dtypes_refuses_them_in_every_argument():
    refused = 0
    for subject in (x for x in SUBJECTS if x.op.kernels):
        kernel = subject.op.implementation()[0]
        if any(dtype.is_complex for dtype in kernel.dtypes) or getattr(kernel, "takes_any_dtype", False):
            continue
        first = subject.record.cases[0]
        sample = draw(subject, first, next(x for x in subject.dtypes if first.dtypes is None or x in first.dtypes))
        read = {spec.name for spec in subject.op.inputs if not spec.shape_only}
        for at in (at for at, operand in enumerate(sample.operands) if operand.argument in read):
            tensors = sample.tensors()
            tensors[at] = opsmith.to_tensor(sample.arrays[at].astype(np.float32) + 1j)
            with sample.blamed(), pytest.raises((TypeError, NotImplementedError), match="complex"):
                sample.call(tensors)
            refused += 1
    assert refused > 100
