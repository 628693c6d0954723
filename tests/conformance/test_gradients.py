"""First and second derivatives."""

import pytest

import opsmith
from opsmith.testing.comparing import widened
from tests.conformance.catalog import for_each_op
from tests.conformance.derivatives import (
    as_function,
    assert_matches_differences,
    differentiable,
    exact_samples,
    gradients,
    pull_back,
    weights_for,
)
from tests.conformance.samples import samples
from tests.conformance.verdicts import assert_close, assert_same, assert_unchanged, tolerance_for


def is_differentiated(subject):
    return subject.has_gradient and "gradient" not in subject.record.skip


@for_each_op(is_differentiated)
def test_gradient(subject):
    exact = list(exact_samples(subject))
    assert exact, "no case can be differentiated in float64"
    for sample in exact:
        with sample.blamed():
            assert_matches_differences(*as_function(sample), slack=subject.record.tolerance)
    compare_with_float64(subject, "float32", "complex64")


@pytest.mark.slow
@for_each_op(lambda subject: is_differentiated(subject) and not subject.is_random)
def test_gradient_in_half_precision(subject):
    compare_with_float64(subject, "float16", "bfloat16")


@pytest.mark.slow
@for_each_op(is_differentiated)
def test_lone_gradients(subject):
    """Asking for one gradient takes other paths than asking for all. The first case is enough: each path compiles."""
    sample = next(exact_samples(subject))
    tensors = sample.tensors()
    with sample.blamed():
        together = gradients(sample, tensors)
        if not subject.name.endswith("_"):  # which exists only in place
            assert_unchanged(sample, tensors)
        for position, expected in zip(differentiable(sample), together, strict=True):
            assert_same(sample, gradients(sample, sample.tensors(), positions=[position]), expected, "a lone gradient")


def compare_with_float64(subject, *dtypes):
    exact = list(exact_samples(subject))
    cases = [sample.case for sample in exact]
    for sample in samples(subject, *dtypes):
        if any(sample.case is case for case in cases) and not subject.is_random:
            with sample.blamed():
                wide = [
                    opsmith.to_tensor(widened(o.array) if o.spec.dtype not in ("float32", "float16") else o.array)
                    for o in sample.operands
                ]
                reference = next(other for other in exact if other.case is sample.case)
                pairs = zip(gradients(sample, sample.tensors()), gradients(reference, wide), strict=True)
                for narrow, expected in pairs:
                    assert_close(narrow.numpy(), expected.numpy(), 10 * tolerance_for(sample), "the gradient")


@pytest.mark.slow
@for_each_op(is_differentiated)
def test_second_order(subject):
    for sample in exact_samples(subject):
        function, point, names = as_function(sample)
        weights = weights_for(function([opsmith.to_tensor(array) for array in point]))
        count = len(point)

        def gradient(inputs, function=function, count=count):
            return pull_back(function(inputs[:count]), inputs[:count], inputs[count:], create_graph=True)

        problem = (gradient, point + weights, names + ["an output gradient"] * len(weights), subject.record.tolerance)
        with sample.blamed():
            if subject.record.second_order:
                assert_matches_differences(*problem)
                # Under create_graph the first order may come from another rule.
                inputs = [opsmith.to_tensor(array, stop_gradient=False) for array in point + weights]
                assert_same(sample, gradient(inputs), gradients(sample, sample.tensors()), "the gradient", slack=100)
            else:
                with pytest.raises(RuntimeError, match=subject.name):
                    assert_matches_differences(*problem)
                return
