"""Gradients, and their comparison with finite differences."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

import opsmith
from opsmith.testing.comparing import is_float
from opsmith.testing.derivatives import require_directional_derivative
from tests.conformance.catalog import Subject
from tests.conformance.samples import Sample, leaves, samples

Function = Callable[[list[Any]], list[Any]]
TOLERANCE = 2e-6


def differentiable(sample: Sample) -> list[int]:
    """The positions of the operands to differentiate by."""
    wanted = sample.case.grad and sample.subject.has_gradient
    return [at for at, o in enumerate(sample.operands) if wanted and o.spec.grad and is_float(o.array)]


def float_outputs(result: Any) -> list[Any]:
    return [tensor for tensor in leaves(result) if tensor.dtype.is_inexact]


def exact_samples(subject: Subject) -> Iterator[Sample]:
    """The samples that stay in float64 throughout, as finite differences need."""
    for sample in samples(subject, "float64", "complex128"):
        if positions := differentiable(sample):
            with sample.blamed():
                outputs = float_outputs(sample.call(sample.tensors()))
            if outputs and all(
                t.dtype in ("float64", "complex128") for t in [*outputs, *(sample.arrays[at] for at in positions)]
            ):
                yield sample


def weights_for(outputs: list[Any]) -> list[np.ndarray]:
    """Output gradients that every float dtype holds exactly."""
    rng = np.random.default_rng(1)

    def draw(shape: list[int]) -> np.ndarray:
        return rng.integers(8, 64, shape) * rng.choice([-1, 1], shape) / 32

    return [
        np.asarray(draw(x.shape) + 1j * draw(x.shape) if x.dtype.is_complex else draw(x.shape), x.dtype.numpy)
        for x in outputs
    ]


def pull_back(outputs: list[Any], inputs: list[Any], weights: list[Any], create_graph: bool = False) -> list[Any]:
    """The gradient for each input, with zeros where there is none."""
    pairs = [(output, weight) for output, weight in zip(outputs, weights, strict=True) if not output.stop_gradient]
    grads = [None] * len(inputs)
    if pairs:
        tracked, seeds = map(list, zip(*pairs, strict=True))
        if isinstance(tracked[0], opsmith.Tensor):  # an op may move its result to another device
            seeds = [seed.to(output.place) for output, seed in pairs]
        grads = opsmith.grad(tracked, inputs, seeds, create_graph=create_graph, allow_unused=True)
        grads = [None if grad is None else grad.to_dense() for grad in grads]
    for grad, tensor in zip(grads, inputs, strict=True):
        assert grad is None or grad.meta == tensor.meta, f"the gradient of a {tensor.meta} is {grad.meta}"
    return [opsmith.zeros_like(x) if grad is None else grad for grad, x in zip(grads, inputs, strict=True)]


def gradients(
    sample: Sample,
    tensors: list[Any],
    *,
    positions: list[int] | None = None,
    make_weight: Callable[[np.ndarray], Any] = opsmith.to_tensor,
    call: Callable[[list[Any]], Any] | None = None,
) -> list[Any]:
    inputs = [tensors[at] for at in positions or differentiable(sample)]
    for tensor in inputs:
        tensor.stop_gradient = False
    outputs = float_outputs((call or sample.call)(tensors))
    return pull_back(outputs, inputs, [make_weight(weight) for weight in weights_for(outputs)])


def as_function(sample: Sample) -> tuple[Function, list[np.ndarray], list[str]]:
    """The op as a function of its differentiable operands, with their values and names."""
    positions = differentiable(sample)

    def function(inputs: list[Any]) -> list[Any]:
        tensors = sample.tensors()
        for at, tensor in zip(positions, inputs, strict=True):
            tensors[at] = tensor
        return float_outputs(sample.call(tensors))[: sample.subject.record.differentiated]

    return function, [sample.arrays[at] for at in positions], [sample.operands[at].argument for at in positions]


def assert_matches_differences(function: Function, point: list[np.ndarray], names: list[str], slack: float) -> None:
    labels = [f"{name} (input {position})" for position, name in enumerate(names)]

    def tracked(arrays: Iterable[np.ndarray]) -> list[Any]:
        return [opsmith.to_tensor(np.asarray(array), stop_gradient=False) for array in arrays]

    def evaluate(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {str(at): output.numpy() for at, output in enumerate(function(tracked(arrays.values())))}

    inputs = tracked(point)
    outputs = function(inputs)
    weights = weights_for(outputs)
    grads = pull_back(outputs, inputs, [opsmith.to_tensor(weight) for weight in weights])
    require_directional_derivative(
        evaluate,
        dict(zip(labels, point, strict=True)),
        {str(at): weight for at, weight in enumerate(weights)},
        {label: grad.numpy() for label, grad in zip(labels, grads, strict=True)},
        slack * TOLERANCE,
    )
