"""An op in a program: what is inferred, and what is computed."""

import itertools

import numpy as np

from opsmith.runtime.fusion import unfused
from opsmith.testing.programs import ProgramCall, require_inferred
from opsmith.testing.trials import named_outputs
from tests.conformance.catalog import for_each_op
from tests.conformance.derivatives import differentiable, gradients, weights_for
from tests.conformance.kit import N
from tests.conformance.samples import samples
from tests.conformance.verdicts import assert_same, named_arrays, verify


def check_program(sample, shapes, *, may_refuse):
    subject, program = sample.subject, ProgramCall()
    eager = sample.call(sample.tensors())
    positions = [] if subject.is_random or "gradient" in subject.record.skip else differentiable(sample)
    with program.building():
        inputs = [
            program.input(f"input{at}", array, shape, tracked=at in positions)
            for at, (array, shape) in enumerate(zip(sample.arrays, shapes, strict=True))
        ]
        try:
            result = sample.call(inputs)
        except (ValueError, NotImplementedError) as error:
            if may_refuse and subject.name in str(error):
                return
            raise
        outputs, expected = named_outputs(subject.op, result), named_arrays(sample, eager)
        assert outputs.keys() == expected.keys()
        require_inferred(outputs, expected)
        floats = {
            name: tensor for name, tensor in named_outputs(subject.op, eager).items() if tensor.is_floating_point()
        }
        sources = {f"input{at}": inputs[at] for at in positions if floats}
        weights = dict(zip(floats, weights_for(list(floats.values())), strict=True))
        grads = program.gradients(outputs, sources, weights) if sources else {}

    fetched = program.run(outputs | grads)
    computed = [fetched[name] for name in outputs]
    if not subject.is_random:
        assert_same(sample, computed, eager, "the program's result")
    elif len(computed) == 1:
        verify(sample, computed[0])
    if sources:
        for name, grad in zip(sources, gradients(sample, sample.tensors()), strict=True):
            found = fetched.get(f"{name}_grad", np.zeros_like(grad.numpy()))
            assert_same(sample, found, grad, "the program's gradient", slack=10)


def check_declared_shapes(sample):
    known = [operand.array.shape for operand in sample.operands]
    batched = [tuple(-1 if size is N else size for size in operand.spec.shape) for operand in sample.operands]
    # An op may need some sizes, as one that returns a tensor for each row does, but must then say so.
    unknown = [(-1,) * len(shape) for shape in known]
    for shapes in dict.fromkeys(map(tuple, (known, batched, unknown))):
        with sample.blamed(f"declared as {shapes}"):
            check_program(sample, shapes, may_refuse=list(shapes) not in (known, batched))


@for_each_op()
def test_program(subject):
    remaining = iter(samples(subject))
    for sample in itertools.islice(remaining, subject.fused_samples):
        check_declared_shapes(sample)
    if subject.fused_samples is not None:
        with unfused():
            for sample in remaining:
                check_declared_shapes(sample)
