"""`@arraywise` ops in PyTorch, and torch.func on those and on `@elementwise` ones, against the same formulas."""

import math
from pathlib import Path

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.func import grad, jacrev, vmap
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

from opsmith.runtime import interpret
from opsmith.runtime.interpreter.plan_interpreter import Interpreter
from opsmith.torch.launching import Launcher
from tests.peers.test_torch_library import BUILT_IN, opcheck, registered

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script:DeprecationWarning")  # PyTorch's own use of it


@pytest.fixture(scope="session")
def ops(tmp_path_factory):
    return registered(tmp_path_factory, Path(__file__).with_name("array_ops"), "exported_arrays")


def scaled_norm(x, weight, bias=None, epsilon=1e-3):
    squares = x.square().mean(-1)
    return x * weight * (squares[..., None] + epsilon).rsqrt() + (0 if bias is None else bias), squares


def swap_halves(x, copies=1, floor=0.0):
    a, b = x.chunk(2, -1)
    return torch.cat([b * (a + floor), a + floor] * copies, -1).reshape(x.shape[0], -1, 2)


def decayed_sum(x, decay):
    rows = [x[0]]
    for row in x[1:]:
        rows.append(rows[-1] * decay + row)
    return torch.stack(rows)


FORMULAS = {
    "scaled_norm": scaled_norm,
    "swap_halves": swap_halves,
    "picked_product": lambda x, weight, label: (x @ weight.T).tanh().gather(-1, label[..., None])[..., 0],
    "causal_mix": lambda x: (x @ x.mT / math.sqrt(x.shape[-1])).tril() @ x,
    "decayed_sum": decayed_sum,
    "centre_all": lambda xs: [(x - xs[0].mean()) ** 2 for x in xs],
    "blend": lambda x, y: x.sin() * y * 0.25 + x,
}
# Each takes the op, x of [rows, width] and w of [width].
CALLS = {
    "scaled_norm": lambda op, x, w: op(x, w, None, 0.5),
    "swap_halves": lambda op, x, w: op(x * w, 2, 0.5),
    "picked_product": lambda op, x, w: op(x, torch.stack([w, w * w]), torch.arange(x.shape[0]) % 2),
    "causal_mix": lambda op, x, w: op(x * w),
    "decayed_sum": lambda op, x, w: op(x, w),
    "centre_all": lambda op, x, w: op([x, w]),
    "blend": lambda op, x, w: op(x, w),
}


@pytest.fixture(params=CALLS)
def losses(request, ops):
    """A number from the op's results, and the same from the formula's."""

    def loss_of(op):
        call = CALLS[request.param]
        return lambda x, w: sum(out.sin().sum() for out in tree_leaves(call(op, x, w)))

    return loss_of(getattr(ops, request.param)), loss_of(FORMULAS[request.param])


def inputs(*batch, rows=3, width=4, requires_grad=False):
    torch.manual_seed(0)
    shapes = (*batch, rows, width), (*batch, width)
    return tuple(torch.randn(shape, dtype=torch.float64, requires_grad=requires_grad) for shape in shapes)


def with_gradients(loss, given, order=1):
    found = [loss(*given)]
    for left in reversed(range(order)):
        found += torch.autograd.grad(found[-1].square().sum(), given, create_graph=left > 0)
    return found


def test_gradients_of_three_orders(losses):
    assert_close(*(with_gradients(loss, inputs(requires_grad=True), 3) for loss in losses))


def test_one_compiled_graph_serves_every_size(losses):
    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(losses[0], backend=counter, fullgraph=True, dynamic=True)
    for rows, width in (3, 4), (7, 6), (5, 10):
        given = inputs(rows=rows, width=width, requires_grad=True)
        assert_close(with_gradients(compiled, given), with_gradients(losses[1], given))
    assert counter.frame_count == 1


def test_opcheck(ops):
    x, w = inputs(requires_grad=True)
    opcheck(ops.scaled_norm, *(t.detach().requires_grad_() for t in (x.T, w[:3], w[1:])))
    opcheck(ops.scaled_norm_, x.detach(), w.detach())


def test_autocast(ops):
    x, w = (x.float().requires_grad_() for x in inputs())
    arguments = x, w[None], torch.zeros(3, dtype=torch.int64)
    with torch.autocast("cpu", torch.bfloat16):
        product, (normalised, _) = ops.picked_product(*arguments), ops.scaled_norm(x, w)
        mixed, _ = ops.scaled_norm(x.bfloat16(), w)
    assert (product.dtype, normalised.dtype, mixed.dtype) == (torch.bfloat16, torch.float32, torch.float32)
    expected = FORMULAS["picked_product"](*arguments)
    assert_close(product.float(), expected, atol=0.02, rtol=0)
    assert_close(*(torch.autograd.grad(out.sum(), (x, w)) for out in (product, expected)), atol=0.05, rtol=0.02)


def test_a_body_that_looks_at_its_numbers_is_planned_once_for_each(ops, monkeypatch):
    (x, _), options = inputs(rows=11), [(1, 0.0), (3, 0.0), (1, 2.0)]
    for given in options:
        ops.swap_halves(x, *given)
    monkeypatch.setattr(Launcher, "_plan", None)
    for given in options:
        assert_close(ops.swap_halves(x, *given), swap_halves(x, *given))


TRANSFORMS = {
    "grad": lambda f, x, w: grad(f, (0, 1))(x[0], w[0]),
    "hessian": lambda f, x, w: jacrev(jacrev(f, 1), 1)(x[0], w[0]),
    "vmap": lambda f, x, w: vmap(f, (1, 0))(x.transpose(0, 1), w),
    "vmap of the smaller": lambda f, x, w: vmap(f, (None, 0))(x[0], w),
    "nested vmap": lambda f, x, w: vmap(vmap(f, (0, None)), (None, 0))(x, w),
    "gradient of each sample": lambda f, x, w: vmap(grad(f, (0, 1)), (0, None))(x, w[0]),
    "grad of vmap": lambda f, x, w: grad(lambda w: vmap(f, (0, None))(x, w).sum())(w[0]),
    "autograd of vmap": lambda f, x, w: with_gradients(vmap(f), [x.requires_grad_(), w.requires_grad_()]),
    "autograd of grad": lambda f, x, w: with_gradients(grad(f), [x[0].requires_grad_(), w[0].requires_grad_()]),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(losses, name):
    assert_close(*(TRANSFORMS[name](loss, *inputs(5)) for loss in losses))


@pytest.mark.parametrize("name", ["scaled_norm", "blend"])
def test_transforms_under_compile(ops, name):
    def per_sample(op):
        return vmap(grad(lambda x, w: tree_leaves(op(x, w))[0].sin().sum(), 1))

    compiled = torch.compile(per_sample(getattr(ops, name)), backend="aot_eager", fullgraph=True)
    assert_close(compiled(*inputs(2)), per_sample(FORMULAS[name])(*inputs(2)))


def test_vmap_keeps_the_dtypes_of_one_sample(ops):
    x, y = torch.randn(4), torch.randn(3, dtype=torch.float64)
    assert_close(vmap(ops.blend, (None, 0))(x, y), torch.stack([ops.blend(x, item) for item in y]))


def test_vmap_over_no_samples(ops):
    assert [out.shape for out in vmap(ops.scaled_norm)(*inputs(0))] == [(0, 3, 4), (0, 3)]


@pytest.mark.parametrize("name", ["scaled_norm", "blend"])
def test_vmap_in_place(ops, name):
    def written(x, w):
        getattr(ops, f"{name}_")(x, w)
        return x

    x, w = inputs(2)
    assert_close(vmap(written)(x.clone(), w), tree_leaves(vmap(FORMULAS[name])(x, w))[0])
    with pytest.raises(RuntimeError, match="'x' is written for each sample"):
        vmap(written, (None, 0))(x[0], w)


def test_vmap_of_built_in_ops():
    x, w = inputs(2)
    normalised = vmap(grad(lambda x, w: BUILT_IN.layer_norm(x, w, None).sin().sum(), 1))(x, w)
    assert_close(normalised, vmap(grad(lambda x, w: torch.layer_norm(x, [4], w).sin().sum(), 1))(x, w))
    assert_close(vmap(BUILT_IN.masked_select)(x, (x > -9)), x.flatten(1))
    with pytest.raises(RuntimeError, match="randomness='different'"):
        vmap(BUILT_IN.dropout)(x)
    first, second = vmap(BUILT_IN.dropout, randomness="different")(torch.ones(2, 99))
    assert not torch.equal(first, second)


@pytest.mark.parametrize(
    "draw", [lambda: BUILT_IN.dropout(torch.ones(99)), lambda: BUILT_IN.uniform([99], torch.float32, 0.0, 1.0)]
)
def test_a_random_op_with_no_mapped_input_follows_vmaps_randomness(draw):
    def distinct(*randomness, shape=(2, 3)):
        def function(x):
            return x + draw()

        for each in randomness:
            function = vmap(function, randomness=each)
        result = function(torch.zeros(shape))
        assert result.shape == (*shape, 99)
        return len(result.reshape(-1, 99).unique(dim=0))

    assert distinct("different", "different") == 6
    assert distinct("same", "different") == 2
    assert distinct("different", "same") == 3
    assert distinct("same", "same") == 1
    assert vmap(lambda x: x + draw(), randomness="different")(torch.zeros(0, 99)).shape == (0, 99)
    with pytest.raises(RuntimeError, match="randomness='different'"):
        distinct("different", "error")


def test_each_sample_has_the_gradient_of_its_own_draw():
    def loss(w, x):
        out = BUILT_IN.dropout(w) * x
        return out.sum(), out

    grads, out = vmap(grad(loss, has_aux=True), (None, 0), randomness="different")(torch.ones(99), torch.ones(2, 99))
    assert_close(grads, out)
    assert not torch.equal(*out)


def test_exported_ops_follow_the_interpreters_switch(ops, monkeypatch):
    launches, launch = [], Interpreter.launch
    monkeypatch.setattr(Interpreter, "launch", lambda *given: launches.append(given) or launch(*given))
    x, w = inputs()
    wanted = ops.scaled_norm(x, w, None, 0.5)
    with interpret():
        assert_close(ops.scaled_norm(x, w, None, 0.5), wanted)
        assert launches
        assert set(BUILT_IN.dropout(torch.ones(99)).tolist()) == {0, 2}
    launches.clear()
    assert_close(ops.scaled_norm(x, w, None, 0.5), wanted)
    assert not launches


def test_forward_mode_is_refused_inside_transforms(ops):
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.hessian(lambda x: ops.causal_mix(x).sum())(inputs()[0])
