"""Results against each record, whatever the dtype, size and layout of the inputs."""

import dataclasses
import itertools
import warnings

import numpy as np
import pytest

from opsmith.runtime.cpu.runner import PARALLEL_WORK
from opsmith.testing.cases import named_inputs
from opsmith.testing.trials import fits_in_place
from tests.conformance.catalog import for_each_op
from tests.conformance.derivatives import (
    as_function,
    assert_matches_differences,
    differentiable,
    exact_samples,
    gradients,
)
from tests.conformance.devices import GPU_SIZES, ON_GPU, shared, shares_memory, synchronize, write_back
from tests.conformance.kit import Indices, N, T
from tests.conformance.samples import draw, leaves, samples, varies
from tests.conformance.verdicts import assert_same, assert_unchanged, expectation, named_arrays, verify

SIZES = (0, 1, 7, 8, 9, 15, 16, 17, 33, 64, 65, 131)
LAYOUTS = ("transposed", "sliced", "reversed", "broadcast")
INPLACE_DTYPES = ("float32", "float16", "int64", "bool")


def run_and_verify(sample, slack=1):
    with sample.blamed():
        tensors = sample.tensors()
        verify(sample, sample.call(tensors), slack)
        assert_unchanged(sample, tensors, but=sample.subject.written)


@for_each_op()
def test_values(subject):
    for sample in samples(subject):
        run_and_verify(sample)


@pytest.mark.slow
@for_each_op(lambda subject: len(subject.dtypes) > 1 and "values" not in subject.record.skip)
def test_values_in_other_dtypes(subject):
    for sample in samples(subject, *subject.dtypes):
        if not sample.is_usual:
            run_and_verify(sample)


def sizes_for(sample):
    """The small sizes, then one whose work is just under the threshold for threads, and one over it."""
    if sample.subject.record.sizes is not None:
        return sample.subject.record.sizes
    if ON_GPU:
        return GPU_SIZES
    rows = [operand.array.size // sample.size for operand in sample.operands if N in operand.spec.shape]
    rows = [max(row, 1) for row in rows] or [1]
    return (*SIZES, (PARALLEL_WORK - 1) // (sum(rows) + max(rows)), PARALLEL_WORK // max(rows) + 37)


def has_no_answer(sample):
    try:
        expectation(sample)
    except (ValueError, IndexError):
        return True
    return False


@for_each_op(lambda subject: any(map(varies, subject.record.cases)))
def test_sizes(subject):
    warnings.filterwarnings("ignore", category=RuntimeWarning, module="numpy|tests")  # on the mean of nothing
    for usual in itertools.islice((sample for sample in samples(subject) if varies(sample.case)), 2):
        for size in sizes_for(usual):
            sample = draw(subject, usual.case, usual.dtype, size)
            if size == 0 and has_no_answer(sample):
                with sample.blamed(), pytest.raises((ValueError, IndexError), match=subject.name):
                    sample.call(sample.tensors())
                    synchronize()
            else:
                run_and_verify(sample, slack=1 if size < 100 else 10)
    if "gradient" in subject.record.skip:
        return
    for usual in itertools.islice((sample for sample in exact_samples(subject) if varies(sample.case)), 1):
        for size in (min(sizes_for(usual)), max(sizes_for(usual))):
            sample = draw(subject, usual.case, usual.dtype, size)
            if size or not has_no_answer(sample):
                with sample.blamed():
                    assert_matches_differences(*as_function(sample), slack=10 * subject.record.tolerance)


def laid_out(array, layout):
    """The same values with other strides; for "broadcast", the first row repeated."""
    if array.ndim == 0 or array.size == 0:
        return array.copy()
    if layout == "transposed":
        return array.T.copy().T
    if layout == "reversed":
        return np.flip(np.flip(array).copy())
    if layout == "broadcast":
        return np.lib.stride_tricks.as_strided(array.copy(), strides=(0, *array.copy().strides[1:]))
    window = np.full([2 * size + 1 for size in array.shape], 77, array.dtype)[(slice(1, None, 2),) * array.ndim]
    window[...] = array
    return window


def relaid(sample, layout):
    """The sample with its operands in another layout. Only freely drawn ones that it reads may repeat a row."""

    def operand_in_layout(operand):
        domain = operand.spec.domain
        is_free = not (callable(domain) or isinstance(domain, Indices) or domain.distinct)
        may_repeat = is_free and operand.argument not in sample.subject.written
        array = laid_out(operand.array, layout) if may_repeat or layout != "broadcast" else operand.array.copy()
        return dataclasses.replace(operand, array=array)

    return dataclasses.replace(sample, operands=list(map(operand_in_layout, sample.operands)))


@for_each_op(lambda subject: subject.op.inputs)
def test_strides(subject):
    for usual, layout in itertools.product(samples(subject), LAYOUTS):
        sample, windows = relaid(usual, layout), relaid(usual, layout).arrays
        with sample.blamed(layout):
            tensors = list(map(shared, windows))
            verify(sample, sample.call(tensors))
            assert_unchanged(sample, tensors, but=subject.written)
            if differentiable(sample) and "gradient" not in subject.record.skip:
                strided = gradients(sample, tensors, make_weight=lambda w, to=layout: shared(laid_out(w, to)))
                dense = gradients(
                    sample, sample.tensors(), make_weight=lambda w, to=layout: shared(laid_out(w, to).copy())
                )
                assert_same(sample, strided, dense, "the gradient", slack=10)
            for window, tensor in zip(windows, tensors, strict=True) if layout == "sliced" else ():
                if window.base is not None:
                    write_back(tensor, window)
                    window[...] = 77
                    assert (window.base == window.dtype.type(77)).all(), "memory between the elements was written"


@for_each_op()
def test_aliasing(subject):
    for sample in samples(subject):
        with sample.blamed():
            tensors = sample.tensors()
            arguments, result = sample.arguments(tensors), sample.call(tensors)
            seen = list(tensors)
            for spec, value in zip(subject.returned, [result] if len(subject.returned) == 1 else result, strict=True):
                if spec.inplace in subject.written:
                    assert list(map(id, leaves(value))) == list(map(id, leaves(arguments[spec.inplace])))
                    continue
                for output in (tensor for tensor in leaves(value) if tensor.size):
                    sharing = [other for other in seen if shares_memory(output, other)]
                    if spec.view:
                        assert sharing, f"{spec.name} is declared a view, but is a copy"
                        assert set(map(id, sharing)) <= set(map(id, leaves(arguments[spec.view])))
                    elif subject.op.kernels:  # an op that calls others may return their views
                        assert not sharing, f"{spec.name} shares memory, but is not declared a view"
                        seen.append(output)


@for_each_op(lambda subject: subject.inplace_binding)
def test_inplace(subject):
    check_inplace(subject, [sample for sample in samples(subject, *INPLACE_DTYPES) if sample.is_usual])


@pytest.mark.slow
@for_each_op(lambda subject: subject.inplace_binding and "inplace" not in subject.record.skip)
def test_inplace_in_other_dtypes(subject):
    check_inplace(subject, [sample for sample in samples(subject, *INPLACE_DTYPES) if not sample.is_usual])


def check_inplace(subject, chosen):
    targets = {spec.inplace for spec in subject.op.outputs}
    for usual, layout in itertools.product(chosen, (None, "sliced")):
        sample = relaid(usual, layout) if layout else usual
        with sample.blamed(layout or ""):
            expected = sample.call(sample.tensors())
            tensors = list(map(shared, relaid(usual, layout).arrays)) if layout else sample.tensors()
            arguments = sample.arguments(tensors)
            inputs = dict(named_inputs(subject.op, list(sample.arguments(sample.arrays).values())))
            if not fits_in_place(subject.op, inputs, named_arrays(sample, expected)):
                with pytest.raises((ValueError, TypeError), match=subject.name):
                    sample.call(tensors, subject.inplace_binding)
                assert_unchanged(sample, tensors)
                continue
            result = sample.call(tensors, subject.inplace_binding)
            for spec, value, wanted in by_output(subject, result, expected):
                if spec.inplace:
                    assert list(map(id, leaves(value))) == list(map(id, leaves(arguments[spec.inplace])))
                for got, other in zip(leaves(value), leaves(wanted), strict=True):
                    assert_same(sample, got, other.astype(got.dtype), spec.name)
            assert_unchanged(sample, tensors, but=targets)
            if differentiable(sample) and sample.dtype == "float32" and "gradient" not in subject.record.skip:

                def on_copies(leaf_tensors, sample=sample):
                    return sample.call([tensor.clone() for tensor in leaf_tensors], subject.inplace_binding)

                in_place = gradients(sample, sample.tensors(), call=on_copies)
                assert_same(sample, in_place, gradients(sample, sample.tensors()), "the gradient")


def by_output(subject, *results):
    return zip(subject.returned, *([[r] for r in results] if len(subject.returned) == 1 else results), strict=True)


def is_checked_index(spec):
    return isinstance(spec, T) and isinstance(spec.domain, Indices) and spec.domain.checked


@for_each_op(lambda s: any(map(is_checked_index, leaves([[*c.args, *c.kwargs.values()] for c in s.record.cases]))))
def test_bounds(subject):
    # A GPU's error comes after the call has returned, so for an op that is made of others it names the part.
    named = r"^\w+: .* out of range" if ON_GPU and not subject.op.kernels else subject.name
    for sample in samples(subject):
        for position, operand in enumerate(sample.operands):
            if not (is_checked_index(operand.spec) and operand.array.size):
                continue
            below = sample.size if operand.spec.domain.below is N else operand.spec.domain.below
            limits = np.iinfo(operand.array.dtype)
            for bad in (below, limits.max, limits.min or below):
                tensors, spoiled = sample.tensors(), operand.array.copy()
                spoiled.flat[-1] = bad
                tensors[position] = shared(spoiled)
                with sample.blamed(f"with index {bad}"), pytest.raises(IndexError, match=named):
                    sample.call(tensors)
                    synchronize()
