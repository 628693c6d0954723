"""The scan op in a program: its text, its checks, the passes over it, and its gradients."""

import numpy as np
import pytest

import opsmith
from opsmith import static
from opsmith.runtime import interpret
from opsmith.runtime.ir import passes
from opsmith.runtime.ir.builder import appending_to, emit
from opsmith.runtime.ir.builtin import FetchOp
from opsmith.runtime.ir.core import Program
from opsmith.runtime.ir.scan import ScanOp, build_scan, scan_region

TEXT = """\
%0 = pd_op.data() {name="first", shape=[-1], dtype=float32} : float32[-1]
%1 = pd_op.data() {name="x", shape=[-1, -1], dtype=float32} : float32[-1, -1]
%2, %3 = builtin.scan(%0, %1) {states=1, reverse=true} : float32[-1], float32[-1, -1]
region(%4: float32[-1], %5: float32[-1]) {
  %6 = pd_op.add(%4, %5) : float32[-1]
  cf.yield(%6, %4)
}"""


def scanned(step, states, inputs):
    body = scan_region(states, inputs)
    with appending_to(body):
        ends = step(*body.args())
    return build_scan(states, inputs, body, ends)


def feed(name, *shape):
    value = static.data(name, shape, "float64")
    value.stop_gradient = False
    return value


def scans(program):
    return [op for op in program.global_block().walk() if isinstance(op, ScanOp)]


@pytest.mark.parametrize("length", [0, 1, 5])
def test_its_text_parses_back_and_runs_for_any_length(length):
    program = Program.parse(TEXT)
    assert str(program) == str(program.clone()) == TEXT
    x = np.arange(2 * length, dtype="float32").reshape(length, 2)
    last, before = static.Executor().run(program, {"first": np.ones(2, "float32"), "x": x}, scans(program)[0].results())
    np.testing.assert_array_equal(last, 1 + x.sum(0))
    np.testing.assert_array_equal(before, 1 + x[::-1].cumsum(0)[::-1] - x)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("states=1", "states=2", "a result for each state, and an input"),
        ("states=1", "states=true", "states must be an int"),
        (", reverse=true", "", "expected the attributes"),
        ("yield(%6, %4)", "yield(%6)", "its results must be"),
        ("yield(%6, %4)", "yield(%1, %4)", "must keep its shape and dtype"),
        ("yield(%6, %4)", "yield(null, %4)", "only tensors"),
        ("scan(%0, %1)", "scan(%0, %0)", "its region's arguments must be"),
        ("pd_op.add(", "pd_op.add_(", "op with an effect"),
    ],
)
def test_a_malformed_one_is_refused(old, new, message):
    with pytest.raises(ValueError, match=message):
        Program.parse(TEXT.replace(old, new))


def test_sizes_that_turn_out_to_differ_are_refused():
    program = Program.parse(TEXT)
    feeds = {"first": np.ones(1, "float32"), "x": np.ones((3, 2), "float32")}
    with pytest.raises(ValueError, match=r"float32\[1\] becomes float32\[2\]"):
        static.Executor().run(program, feeds, scans(program)[0].results())


def test_invariants_move_out_and_what_is_unused_goes():
    with static.program_guard(program := Program()):
        a, x, y = feed("a", 2), feed("x", 4, 2), feed("y", 4, 2)
        results = scanned(lambda p, q, r, x, y: [q * opsmith.exp(a), x, r + y, p, r], [a, a, a], [x, y])
        emit(FetchOp([results[3]]))
    passes.eliminate_dead_code(program)
    program.verify()
    (op,) = scans(program)
    assert (op.states, op.num_operands(), op.num_results()) == (2, 3, 3)
    assert [inner.name() for inner in op.body.ops] == ["pd_op.multiply", "cf.yield"]


def test_gradients_of_two_orders_equal_those_of_the_unrolled_loop():
    def step(h, c, x, w):
        return [opsmith.tanh(h @ w + x) * c, h, opsmith.concat([h, w[0]]) * c[0]]

    def looped(h, x, w):
        return scanned(lambda *given: step(*given, w), [h, h], [x])

    def unrolled(h, x, w):
        c, outputs = h, []
        for turn in range(4):
            h, c, output = step(h, c, x[turn], w)
            outputs.append(output)
        return h, c, opsmith.stack(outputs)

    rng = np.random.default_rng(0)
    feeds = {"h": rng.normal(size=3), "x": rng.normal(size=(4, 3)), "w": rng.normal(size=(3, 3))}
    found = []
    for function in (looped, unrolled):
        with static.program_guard(program := Program()):
            inputs = [feed(name, *value.shape) for name, value in feeds.items()]
            _, c, outputs = function(*inputs)
            first = opsmith.grad([(outputs * outputs).sum() + c.sum()], inputs, create_graph=True)
            second = opsmith.grad([sum((grad * grad).sum() for grad in first)], inputs)
        program.verify()
        assert str(Program.parse(str(program))) == str(program)
        with interpret():
            found.append(static.Executor().run(program, feeds, [*first, *second]))
    for ours, expected in zip(*found, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-10)
