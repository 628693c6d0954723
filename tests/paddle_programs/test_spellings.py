"""Second spellings give what the first ones give, and what NumPy does."""

import inspect
import pickle

import numpy as np
import pytest

import opsmith
from opsmith import nn
from opsmith.nn import functional as F
from opsmith.spellings.forwarding import forwarder

A = np.array([[3.0, -7, 2], [0.5, 4, -1]], "float32")
INDEX = np.array([[2, 0], [1, 1]])


def scattered():
    out = A.copy()
    np.put_along_axis(out, INDEX, 9, 1)
    return out


@pytest.mark.parametrize(
    ("call", "wanted"),
    [
        (lambda x, _: opsmith.sum(input=x, dim=1), A.sum(1)),
        (lambda x, _: x.mean(dim=0, keepdim=True), A.mean(0, keepdims=True)),
        (lambda x, _: opsmith.cat(tensors=[x, x], dim=1), np.hstack([A, A])),
        (lambda x, _: x.reshape(3, 2), A.reshape(3, 2)),
        (lambda x, _: x.reshape(-1), A.ravel()),
        (lambda x, _: x.permute(1, 0), A.T),
        (lambda x, _: x.permute(dims=[1, 0]), A.T),
        (lambda x, _: x[None].transpose(0, 1), A[:, None]),
        (lambda x, _: x.flatten(start_dim=0, end_dim=1), A.ravel()),
        (lambda x, _: x.clamp(0, 1).mul(x).sub(other=x, alpha=2), A.clip(0, 1) * A - 2 * A),
        (lambda x, _: x.div(2, rounding_mode="trunc"), np.trunc(A / 2)),
        (lambda x, _: x.astype("int64").div(-2, rounding_mode="floor"), A.astype("int64") // -2),
        (lambda x, _: x[None, :1].squeeze(dim=0), A[:1]),
        (lambda x, _: x[None, :1].squeeze(), A[0]),
        (lambda x, _: opsmith.roll(x, shifts=1, dims=1), np.roll(A, 1, 1)),
        (lambda x, _: opsmith.randint(3, 4, size=[2]), [3, 3]),
        (lambda x, _: x.var(dim=1, correction=0), A.var(1)),
        (lambda x, _: x[:, :2].median(dim=1)[0], A[:, :2].min(1)),
        (lambda x, i: x.gather(1, i), np.take_along_axis(A, INDEX, 1)),
        (lambda x, i: opsmith.gather(input=x, dim=1, index=i), np.take_along_axis(A, INDEX, 1)),
        (lambda x, i: x.scatter(1, i, value=9.0), scattered()),
        (lambda x, i: x.index_select(1, i[0]), A[:, [2, 0]]),
        (lambda x, i: x.index_add(0, i[1], x, alpha=2), np.stack([A[0], A[1] + 2 * A.sum(0)])),
        (lambda x, _: opsmith.ones(2, 3, dtype=opsmith.float, device="cpu"), np.ones((2, 3), "float32")),
        (lambda x, _: opsmith.softmax(x[None]), np.ones((1, 2, 3), "float32")),
        (lambda x, _: x[..., None, None].softmax()[..., 0, 0], np.exp(A) / np.exp(A).sum(1, keepdims=True)),
        (lambda x, _: F.lp_pool1d(x[None], 1, 2, 2, True)[0], np.add.reduceat(A, [0, 2], 1)),
        (lambda x, _: nn.LPPool1d(1, 2, 2, True)(x[None])[0], np.add.reduceat(A, [0, 2], 1)),
        (lambda x, _: opsmith.tensor(A, device="cpu", requires_grad=True), A),
        (lambda x, _: F.normalize(x, dim=0, eps=1e-9), A / np.linalg.norm(A, axis=0)),
    ],
)
def test_a_call(call, wanted):
    np.testing.assert_allclose(call(opsmith.to_tensor(A), opsmith.to_tensor(INDEX)).numpy(), wanted, 1e-6, strict=True)


@pytest.mark.parametrize("shape", [[2, 3], [0]])
def test_out_takes_the_result_and_its_history(shape):
    x, out = opsmith.ones(2, 3, requires_grad=True), opsmith.empty(shape, requires_grad=True)
    assert opsmith.multiply(x, opsmith.to_tensor(A), out=out) is out
    out.sum().backward()
    assert out.tolist() == x.grad.tolist() == A.tolist()


def test_a_parameter_that_is_given_as_out_is_still_trained():
    weight = opsmith.to_tensor(A, stop_gradient=False)
    with opsmith.no_grad():
        opsmith.clip(weight, -1, 1, out=weight)
    (weight * weight).sum().backward()
    assert weight.grad.tolist() == (2 * A.clip(-1, 1)).tolist()


def test_a_smaller_index_does_not_broadcast_where_sizes_are_free():
    def both(x, index):
        return x.gather(1, index), x.scatter(1, index, value=9.0), x.scatter_add(1, index, x)

    specs = [opsmith.static.InputSpec([None, None], dtype) for dtype in ("float32", "int64")]
    results = opsmith.jit.to_static(both, input_spec=specs)(opsmith.to_tensor(A), opsmith.to_tensor(INDEX[:1]))
    assert [x.tolist() for x in results] == [[[2, 3]], [[9, -7, 9], [0.5, 4, -1]], [[-4, -7, 5], [0.5, 4, -1]]]


def test_they_hold_under_to_static():
    function = opsmith.jit.to_static(lambda x: opsmith.cat([x, x], dim=0).reshape(3, 4).sum(dim=1))
    assert function(opsmith.to_tensor(A)).tolist() == np.vstack([A, A]).reshape(3, 4).sum(1).tolist()


def test_doubtful_calls_are_refused():
    x = opsmith.to_tensor(A)
    with pytest.raises(ValueError, match="dim is another name for axis"):
        x.sum(axis=0, dim=1)
    with pytest.raises(TypeError, match="say axis, not dim"):
        x.max(dim=1)
    with pytest.raises(TypeError, match="dimm"):
        x.sum(dimm=1)


def test_layers():
    model = nn.ModuleDict(modules={"a": nn.Conv2d(1, 2, 3, bias=False, dtype="float64")})
    model.set_submodule("b", nn.LayerNorm(3, eps=0.1, elementwise_affine=False))
    assert [(name, p.dtype) for name, p in model.named_parameters(recurse=True)] == [("a.weight", opsmith.float64)]
    assert [name for name, _ in model.named_modules()] == ["", "a", "b"] and model.get_submodule("b")._epsilon == 0.1
    assert model.float().get_parameter("a.weight").dtype == opsmith.float32
    state = {"a.weight": opsmith.ones([2, 1, 3, 3]), "c": opsmith.ones([1])}
    with pytest.raises(RuntimeError, match=r"unexpected keys \['c'\]"):
        model.load_state_dict(state)
    assert model.load_state_dict(state, strict=False) == ([], ["c"]) and model["a"].weight.sum().item() == 18


def test_sum_takes_keepdim_third():
    x = opsmith.ones([2, 3])
    assert (x.sum(1, True).tolist(), opsmith.sum(x, 1, False).tolist()) == ([[3], [3]], [3, 3])
    assert x.sum(1, True, "float64").meta == x.sum(1, "float64", True).meta


def test_a_forwarder_passes_on_what_was_given_and_the_defaults():
    def plain(x, axis=-1, sizes=(1,), *, exact=False):
        return x, axis, sizes, exact

    wrapper = forwarder(plain, lambda function, arguments, options: options, {"axis", "exact"})
    for _ in range(2):
        assert wrapper(1) == plain(1) and wrapper(1, 2, 3, exact=4) == (1, 2, 3, 4)
        assert wrapper(axis=None, x=0) == (0, None, (1,), False)
        assert wrapper(1, dim=2) == {"x": 1, "sizes": (1,), "dim": 2}
        assert wrapper(axis=-1) == {"axis": -1, "sizes": (1,)}
    with pytest.raises(TypeError, match=r"exp\(\) missing 1 required positional argument: 'x'"):
        opsmith.exp()


@pytest.mark.parametrize("module", [opsmith, F, opsmith.linalg, opsmith.fft])
def test_every_function_can_be_pickled(module):
    """A layer or a data set that holds one is sent to other processes that way."""
    functions = [x for name in module.__all__ if inspect.isfunction(x := getattr(module, name))]
    assert functions and pickle.loads(pickle.dumps(functions)) == functions
