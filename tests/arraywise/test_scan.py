"""`scan`: on NumPy's arrays, and traced. Eager tensors take each turn apart, which makes them a check on gradients."""

import collections

import numpy as np
import pytest

import opsmith
from opsmith import static
from opsmith.arraywise import TraceError, call_body, explore, loops
from opsmith.runtime import Context, arraywise, interpret, scan, stop_gradient
from opsmith.runtime.backend import get_backend
from opsmith.runtime.fusion import fuse
from opsmith.runtime.ir.scan import ScanOp
from opsmith.runtime.plans.plan import Loop

Pair = collections.namedtuple("Pair", "old new")
BODIES = {}


def shaped(*shapes):
    return lambda body: BODIES.setdefault(body.__name__, (body, shapes))[0]


@shaped((2, 5, 3), (2, 5, 3), (3, 4), (2, 5, 4))
def state_space(u, delta, a, b):
    def step(state, u, delta, b):
        state = np.exp(-np.abs(delta[..., None] * a)) * state + u[..., None] * b[:, None]
        return state, (state * b[:, None]).sum(axis=-1)

    return scan(step, np.zeros((u.shape[0], *a.shape), u.dtype), u, delta, b, axis=1)


@shaped((4, 2, 6), (2, 3), (6, 3))
def gated_cell(x, first, weight):
    def step(state, x):
        h, c = state
        gate, update = np.split(np.tanh(x + h @ weight.T), 2, axis=-1)
        c = gate * c + update
        return (np.tanh(c), c), h

    (h, c), outputs = scan(step, (first, first), x)
    return h, c, outputs * outputs


@shaped((4, 3), (3, 3), (3,), (40 * 3, 3))
def weights_on_every_side(x, weight, first, wide):
    def step(h, x):
        mixed = np.tanh(x @ weight @ weight.T + weight @ h) @ weight @ weight + weight[0]
        return np.sin(mixed), (np.stack([h, x]) @ weight).T @ np.tanh(wide @ mixed)[:2]

    return scan(step, first, x)


@shaped((3, 5), (3,))
def swapped_states_on_the_last_axis(x, first):
    def step(state, x):
        return Pair(state.new[::-1], state.old * x), (x, None, [state.old, first])

    state, (same, _, (olds, outer)) = scan(step, Pair(first, 2 * first), x, axis=-1)
    return state.old, state.new, same, olds, outer


@shaped((5, 3))
def started_from_numbers(x):
    (a, b), outputs = scan(lambda state, x: ((state[1] * 0.5, np.tanh(state[0] + x)), state[0] + x), (0, 1.0), x)
    return a, b, outputs


@shaped((3, 5))
def in_reverse(x):
    return scan(lambda state, x: (np.tanh(state + x), state * x), 0.5, x, axis=1, reverse=True)


@shaped((4, 2, 3), (3,))
def first_state_is_broadcast(x, first):
    return scan(lambda state, x: (state * x + state.sum(), x * state), first, x)


@shaped((5, 3), (4, 3))
def integer_states(x, table):
    def step(state, x):
        count, best = state
        return (count + 1, (best + (x > 0).sum()) % 4), table[best] * x * 0.5**count

    (count, best), outputs = scan(step, (0, np.zeros((), np.int64)), x)
    return count, best, outputs


@shaped((5, 3))
def indexed_by_the_turn(x):
    _, a = scan(lambda turn, _: (turn + 1, x[turn] * x[4 - turn]), 0, np.arange(5))
    _, b = scan(lambda _, turn: (None, x[turn] * turn), None, np.arange(5))
    return a, b


@shaped((3, 4, 2), (2,))
def nested(x, weight):
    def outer(total, rows):
        last, outputs = scan(lambda state, row: (np.sin(state * weight + row), state * total), total, rows)
        return last + outputs.sum(0), outputs

    return scan(outer, weight, x)


@shaped((0, 3), (3,))
def no_turns(x, first):
    return scan(lambda state, x: (state * x, np.stack([state, x])), first * first, x)


@shaped((4, 3), (3,))
def gradients_that_stop(x, weight):
    def step(state, x):
        unused, constant, held = state
        return (unused * x, np.ones_like(constant), stop_gradient(held * x) + weight), constant * held * x

    return (scan(step, (weight, weight, weight), x)[1],)


@shaped((4, 3), (3,))
def writing_to_the_state(x, first):
    def step(state, x):
        state += x
        state[0] = state[1] * x[2]
        return state, state

    return *scan(step, first, x), first * first


@shaped((4, 3))
def sizes_that_depend_on_data(x):
    return scan(lambda total, x: (total + (x[x > 0] ** 2).sum(), total), x[0, 0], x)


@shaped((4, 3))
def slices_from_the_turn(x):
    return (scan(lambda turn, row: (turn + 1, x[turn : turn + 2].sum(0) * row), 0, x)[1],)


def samples(shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


def with_gradients(body, inputs, orders):
    found = results = list(call_body(body, inputs))
    for order in range(orders):
        loss = sum((x * x).sum() for x in results if x is not None and x.dtype.kind == "float")
        results = opsmith.grad([loss], inputs, create_graph=order + 1 < orders, allow_unused=True)
        found = found + [
            opsmith.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, results, strict=True)
        ]
    return found


def check(body, shapes, orders):
    arrays = samples(shapes)
    with static.program_guard(program := static.Program()):
        inputs = [static.data(str(at), shape, "float64") for at, shape in enumerate(shapes)]
        for x in inputs:
            x.stop_gradient = False
        fetched = with_gradients(body, inputs, orders)
    program.verify()
    found = static.Executor().run(program, {str(at): x for at, x in enumerate(arrays)}, fetched)
    for ours, expected in zip(found, body(*arrays), strict=False):
        np.testing.assert_allclose(ours, expected, rtol=1e-12, strict=True)
    with interpret():
        tensors = [opsmith.to_tensor(x, place="cpu", stop_gradient=False) for x in arrays]
        eager = with_gradients(body, tensors, orders)
    for ours, expected in zip(found, eager, strict=True):
        np.testing.assert_allclose(ours, expected.numpy(), rtol=1e-9, atol=1e-12)
    return program


@pytest.mark.parametrize("name", BODIES)
def test_values_and_two_orders_of_gradients(name):
    with interpret():
        check(*BODIES[name], 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", BODIES)
def test_compiled(name):
    check(*BODIES[name], 1)


def test_a_third_order():
    with interpret():
        check(*BODIES["nested"], 3)


@pytest.mark.parametrize("length", [20, 19])
def test_large_states_are_kept_only_at_checkpoints(monkeypatch, length):
    monkeypatch.setattr(loops, "_MOST_KEPT_BYTES", 0)
    with interpret():
        program = check(state_space, [(1, length, 6), (1, length, 6), (6, 12), (1, length, 12)], 1)
    stacks = [x.shape for op in program.global_block().walk() for x in op.results() if isinstance(op, ScanOp)]
    assert {shape[0] for shape in stacks if shape[1:] == [1, 6, 12]} == ({4, 5} if length == 20 else {4, 3})


def test_checkpoints_in_reverse(monkeypatch):
    def body(x, first):
        return scan(lambda state, x: (np.tanh(state + x), (state * x).sum()), first, x, reverse=True)

    monkeypatch.setattr(loops, "_MOST_KEPT_BYTES", 0)
    with interpret():
        program = check(body, [(17,), (8,)], 1)
    assert any(isinstance(op, ScanOp) and op.result(1).shape == [4, 4] for op in program.global_block().ops)


def test_on_numpy_it_is_the_plain_loop():
    x = np.arange(6.0).reshape(2, 3)
    last, (sums, before) = scan(lambda total, x: (total + x, (total + x, 1)), 0, x, axis=-1)
    np.testing.assert_array_equal(last, x.sum(1))
    np.testing.assert_array_equal(sums, x.cumsum(1))
    assert before.tolist() == [1, 1, 1]
    assert scan(lambda total, x: (total + x, total + x), 0, x[1], reverse=True)[1].tolist() == [12, 9, 5]
    last, none = scan(lambda total, x: (total + x, x.astype("int32")), 7, x[:, :0], axis=1)
    assert (last, none.shape, none.dtype) == (7, (2, 0), np.int32)


def traced(body, *shapes):
    with static.program_guard(program := static.Program()):
        results = call_body(body, [static.data(str(at), shape, "float32") for at, shape in enumerate(shapes)])
    return program, results


def test_it_is_one_op_however_long():
    short, long = (traced(gated_cell, (length, 2, 6), (2, 3), (6, 3))[0].global_block() for length in (2, 10_000))
    assert [op.name() for op in short.walk()] == [op.name() for op in long.walk()]
    assert sum(isinstance(op, ScanOp) for op in long.ops) == 1


def test_an_op_with_a_counter_and_a_float_is_planned_once_as_one_loop():
    @arraywise
    def smoothed(x, decay):
        def step(state, _):
            turn, average = state
            average = decay * average + x[turn]
            return (turn + 1, average), average

        return scan(step, (0, x[0]), x)[1]

    ctx, (x,) = Context(), samples([(6, 3)])
    plan = fuse(ctx.finish([ctx.call(smoothed, ctx.constant(x), ctx.parameter(0.0))]))
    assert [launch.count for step in plan.steps for launch in step if isinstance(launch, Loop)] == [6]
    run = get_backend("cpu").prepare(plan)
    for decay in (0.5, -2.0):
        np.testing.assert_allclose(run(decay)[0].numpy(), smoothed(x, decay), rtol=1e-12)


def test_products_with_inputs_and_gradients_of_weights_are_taken_once():
    def body(x, weight, wide):
        return scan(lambda h, x: (np.tanh(x @ weight + h @ weight), (x @ wide).max()), x[0], x)

    with static.program_guard(program := static.Program()):
        shapes = {"x": (7, 2, 3), "weight": (3, 3), "wide": (3, 400)}
        x, weight, wide = (static.data(name, shape, "float32") for name, shape in shapes.items())
        weight.stop_gradient = False
        opsmith.grad([call_body(body, [x, weight, wide])[0].sum()], [weight])
    forward, backward = (op.body for op in program.global_block().ops if isinstance(op, ScanOp))
    assert [op.result(0).shape for op in forward.ops if op.name() == "pd_op.matmul"] == [[2, 3], [2, 400]]
    assert all(result.shape != [3, 3] for op in backward.ops for result in op.results())
    assert [7, 2, 400] not in [value.shape for op in program.global_block().ops for value in op.results()]


@pytest.mark.parametrize(("rows", "width", "transposed"), [(7, 150, True), (2, 256, False), (20, 200, False)])
def test_a_weight_that_is_packed_once_gives_the_same_products(rows, width, transposed):
    def body(x, weight, bias):
        def step(state, x):
            h, changing = state
            h = np.tanh(h @ (weight.T if transposed else weight) + bias + h @ changing + x)
            return (h, changing * 0.5), h

        return scan(step, (x[0], weight), x)[1]

    rng, shapes = np.random.default_rng(0), [(3, rows, width), (width, width), (width,)]
    arrays = [rng.normal(size=shape).astype("float32") / 10 for shape in shapes]
    program, result = traced(body, *shapes)
    (found,) = static.Executor().run(program, {str(at): x for at, x in enumerate(arrays)}, [result])
    np.testing.assert_allclose(found, body(*arrays), atol=2e-5)


def test_a_number_in_the_state_does_not_widen_arrays():
    assert traced(integer_states, (5, 3), (4, 3))[1][2].dtype == opsmith.float32


@pytest.mark.parametrize(
    ("body", "shapes", "expected"),
    [
        (state_space, [(-1, -1, 3), (-1, -1, 3), (3, 4), (-1, -1, 4)], [[-1, 3, 4], [-1, -1, 3]]),
        (first_state_is_broadcast, [(-1, -1, 3), (1, 3)], [[-1, 3], [-1, -1, 3]]),
        (started_from_numbers, [(-1, 3)], [[3], [3], [-1, 3]]),
    ],
)
def test_unknown_sizes(body, shapes, expected):
    assert explore(lambda: [x.shape for x in traced(body, *shapes)[1]]) == [expected]


def flipping(state, x):
    return state.astype("float64" if state.dtype == np.float32 else "float32"), x


MISTAKES = [
    (
        lambda x: scan(lambda s, x: (np.concatenate([s, x]), x), x[0], x),
        ValueError,
        r"float32\[6\] becomes float32\[9\]",
    ),
    (lambda x: scan(flipping, x[0], x), ValueError, r"keep its shape and dtype, but float64\[3\] becomes float32"),
    (lambda x: scan(lambda s, x: ((s, x), x), x[0], x), ValueError, "keep its shape and dtype"),
    (lambda x: scan(lambda s, x: (s + x, s), 0.0, x), ValueError, r"output must keep its shape, but changes from \[\]"),
    (lambda x: scan(lambda s, x: (x, s), None, x), ValueError, "same outputs on every turn, got None and then"),
    (lambda x: scan(lambda s, x: s + x, x[0], x), TypeError, r"must return \(state, output\), got one result"),
    (lambda x: scan(lambda s, x: (s, {"x": x}), x[0], x), TypeError, "tuples of them, got dict"),
    (lambda x: scan(lambda s: (s, s), x), TypeError, "at least one input"),
    (lambda x: scan(x, x, x), TypeError, "step must be a function"),
    (
        lambda x: scan(lambda s, x, y: (s, x), x, x, x[1:]),
        ValueError,
        r"equally long on axis 0, got the lengths \[4, 3\]",
    ),
    (lambda x: scan(lambda s, x: (s, x), x, x, axis=2), ValueError, "axis 2 is out of range"),
    (lambda x: scan(lambda s, x: (s, x.sum()), x, x, axis=1), ValueError, "cannot be stacked on axis 1"),
]


@pytest.mark.parametrize(("body", "error", "message"), MISTAKES)
def test_mistakes_are_refused_alike_on_arrays_and_when_traced(body, error, message):
    with pytest.raises(error, match=message):
        body(np.ones((4, 3), "float32"))
    with pytest.raises(error, match=message):
        traced(body, (4, 3))


def test_a_step_cannot_write_to_its_slices_or_to_outer_arrays():
    def body(x, to_slice):
        outer = np.zeros(3, x.dtype)

        def step(state, x):
            (x if to_slice else outer)[0] = state
            return state, x

        return scan(step, x[0, 0], x)

    with pytest.raises(ValueError, match="read-only"):
        body(np.ones((4, 3)), True)
    with pytest.raises(TraceError, match="slice of a scan's input"):
        traced(lambda x: body(x, True), (4, 3))
    with pytest.raises(TraceError, match="an array from outside"):
        traced(lambda x: body(x, False), (4, 3))
