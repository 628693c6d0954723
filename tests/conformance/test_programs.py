"""An op in a program: what is inferred, and what is computed."""

import opsmith
from opsmith import static
from opsmith.runtime.core.meta import shapes_agree
from tests.conformance.catalog import for_each_op
from tests.conformance.derivatives import differentiable, float_outputs, gradients, weights_for
from tests.conformance.kit import N
from tests.conformance.samples import leaves, samples
from tests.conformance.verdicts import assert_same, verify


def declare(name, array, shape):
    return static.data(name, shape, array.dtype)


def assert_inferred(values, tensors):
    for value, tensor in zip(values, tensors, strict=True):
        agree = value.dtype == tensor.dtype and shapes_agree(value.meta.shape, tensor.meta.shape)
        assert agree, f"{value.meta} was inferred for a result of {tensor.meta}"


def check_program(sample, shapes, *, may_refuse):
    subject, program = sample.subject, static.Program()
    eager = sample.call(sample.tensors())
    positions = [] if subject.is_random or "gradient" in subject.record.skip else differentiable(sample)
    feed = {f"x{position}": array for position, array in enumerate(sample.arrays)}
    with static.program_guard(program, static.Program()):
        inputs = [declare(*item, shape) for item, shape in zip(feed.items(), shapes, strict=True)]
        for position in positions:
            inputs[position].stop_gradient = False
        try:
            result = sample.call(inputs)
        except (ValueError, NotImplementedError) as error:
            if may_refuse and subject.name in str(error):
                return
            raise
        outputs, grads = leaves(result), []
        assert_inferred(outputs, leaves(eager))
        if positions and (targets := float_outputs(result)):
            weights = {f"w{at}": weight for at, weight in enumerate(weights_for(float_outputs(eager)))}
            seeds = [declare(*item, target.shape) for item, target in zip(weights.items(), targets, strict=True)]
            grads = static.gradients(targets, [inputs[position] for position in positions], seeds)
            feed |= weights

    fetched = static.Executor().run(program, feed, outputs + leaves(grads), scope=static.Scope(), return_numpy=False)
    assert_inferred(outputs + leaves(grads), fetched)
    computed, rest = fetched[: len(outputs)], iter(fetched[len(outputs) :])
    if not subject.is_random:
        assert_same(sample, computed, eager, "the program's result")
    elif len(computed) == 1:
        verify(sample, computed[0])
    if grads:
        for grad, expected in zip(grads, gradients(sample, sample.tensors()), strict=True):
            found = opsmith.zeros_like(expected) if grad is None else next(rest)
            assert_same(sample, found, expected, "the program's gradient", slack=10)


@for_each_op()
def test_program(subject):
    for sample in samples(subject):
        known = [operand.array.shape for operand in sample.operands]
        batched = [tuple(-1 if size is N else size for size in operand.spec.shape) for operand in sample.operands]
        # An op may need some sizes, as one that returns a tensor for each row does, but must then say so.
        unknown = [(-1,) * len(shape) for shape in known]
        for shapes in dict.fromkeys(map(tuple, (known, batched, unknown))):
            with sample.blamed(f"declared as {shapes}"):
                check_program(sample, shapes, may_refuse=list(shapes) not in (known, batched))
