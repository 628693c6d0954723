"""What model repositories lean on besides ops. tests/peers/test_model_code.py compares numbers with Paddle's."""

import copy
import math

import numpy as np
import pytest

import opsmith
from opsmith import io, nn, utils
from opsmith.nn import initializer


@pytest.mark.parametrize("shape", [[3, 5], [6, 2, 2]])
def test_orthogonal(shape):
    matrix = nn.init.orthogonal_(opsmith.zeros(shape), 2).numpy().reshape(shape[0], -1)
    product = matrix @ matrix.T if len(shape) == 2 else matrix.T @ matrix
    np.testing.assert_allclose(product, 4 * np.eye(len(product)), atol=1e-5)


def test_a_global_initializer_comes_between_the_attr_and_the_layers_default():
    initializer.set_global_initializer(initializer.Constant(2), initializer.Constant(3))
    try:
        norm, linear = nn.LayerNorm(1), nn.Linear(1, 1, initializer.Constant(4))
    finally:
        initializer.set_global_initializer(None)
    assert [x.item() for x in (norm.weight, norm.bias, linear.weight, nn.LayerNorm(1).weight)] == [2, 3, 4, 1]


def test_initializers_in_paddles_styles():
    class Sevens(initializer.Initializer):
        def forward(self, var, block=None):
            var.set_value(np.full(var.shape, 7, "float32"))

    with opsmith.LazyGuard():
        weight = nn.Linear(1, 2, Sevens()).weight
    weight.initialize()
    assert weight.tolist() == [[7, 7]]
    initializer.Assign([1, 2, 3])(weight)
    assert (weight.tolist(), weight.trainable, weight.is_leaf) == ([1, 2, 3], True, True)
    first, second = (nn.Linear(2, 2, initializer.MSRAInitializer(False, seed=3)).weight for _ in range(2))
    assert first.tolist() == second.tolist()


def test_a_parameter_made_from_a_tensor_is_collected_and_trained():
    model = nn.ParameterDict({"keys": nn.Parameter(opsmith.ones([2])), "b": nn.Parameter(opsmith.ones([1]), False)})
    model.register_buffer("scratch", model.create_tensor(), persistable=False)
    (model["keys"] * model["b"]).sum().backward()
    opsmith.optimizer.SGD(0.5, model.parameters()).step()
    assert {k: v.tolist() for k, v in copy.deepcopy(model).state_dict().items()} == {"keys": [0.5, 0.5], "b": [1]}
    assert list(model.to_static_state_dict()) == [*model.keys(), "scratch"]


def test_assign_gives_an_output_of_another_shape_the_history_too():
    x, output = opsmith.to_tensor([1.0, 2.0], stop_gradient=False), opsmith.zeros([3])
    earlier = output[:1]
    opsmith.assign(x * 3, output)
    earlier.add_(x[:1])
    output.sum().backward()
    assert (output.tolist(), x.gradient().tolist(), earlier.tolist()) == ([3, 6], [3, 3], [1])


def test_harmless_calls_on_tensors():
    x = opsmith.to_tensor([1, 2])
    x.stop_gradient = False
    x.retain_grads()
    assert (x.gradient(), x.numpy(False).tolist()) == (None, [1, 2])
    x.get_tensor().set(np.zeros((1, 3)), opsmith.CPUPlace())
    assert x.get_tensor().shape() == opsmith.Size([1, 3])
    assert x.type == opsmith.base.core.VarDesc.VarType.DENSE_TENSOR


def test_joined_data_sets():
    class Stream(io.IterableDataset):
        def __iter__(self):
            yield from "ab"

    joined = io.ConcatDataset([[1, 2], [], [3]])
    assert (list(joined), joined[-3]) == ([1, 2, 3], 1)
    assert io.ComposeDataset([joined, [(4, 5)] * 3])[2] == (3, 4, 5)
    assert list(io.ChainDataset([Stream(), Stream()])) == list("abab")
    with pytest.raises(ValueError, match="one length"):
        io.ComposeDataset([joined, [1]])


def test_samplers_follow_their_weights_and_the_seed():
    opsmith.seed(0)
    draws = list(sampler := io.WeightedRandomSampler([1, 0, 3], 4000))
    np.testing.assert_allclose(np.bincount(draws) / len(sampler), [0.25, 0, 0.75], atol=0.03)
    opsmith.seed(0)
    assert list(sampler) == draws
    assert sorted(io.WeightedRandomSampler([1, 0, 3], 2, False)) == [0, 2]
    order = list(io.SubsetRandomSampler(range(5, 50)))
    assert order != sorted(order) == list(range(5, 50))
    with pytest.raises(ValueError, match="finite"):
        iter(io.WeightedRandomSampler([1, math.nan], 1))


def test_utils(capsys):
    utils.require_version("2.5")
    with pytest.raises(RuntimeError, match="10 or later"):
        utils.require_version("10")
    with pytest.raises(ImportError, match="no_such_module"):
        utils.try_import("no_such_module")
    with pytest.warns(FutureWarning, match="deprecated since 2; use new"):
        assert utils.deprecated("new", "2", level=1)(lambda: 5)() == 5
    assert utils.flatten({"b": [1, (2,)], "a": 3}) == [3, 1, 2]
    assert utils.map_structure(max, {"b": [1, 5], "a": 3}, {"a": 4, "b": [2, 2]}) == {"b": [2, 5], "a": 4}
    utils.run_check()
    assert "works on" in capsys.readouterr().out


def test_a_summary_leaves_the_model_as_it_was():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1D(2), nn.Dropout().eval())
    opsmith.summary(model, (3, 2))
    assert ([layer.training for layer in model], model[1]._variance.tolist()) == ([True, True, False], [1, 1])
    assert not model[0]._forward_post_hooks


def test_lbfgs_backs_off_from_nan_and_resumes_from_a_file(tmp_path):
    def start(values):
        x = nn.Parameter(opsmith.to_tensor(values, "float64"))
        optimizer = opsmith.optimizer.LBFGS(100, 2, line_search_fn="strong_wolfe", parameters=[x])

        def closure():
            optimizer.clear_grad()
            (loss := (x - x.log()).sum()).backward()
            return loss

        return x, optimizer, closure

    x, optimizer, closure = start([3.0, 9.0])
    optimizer.step(closure)
    opsmith.save(optimizer.state_dict(), tmp_path / "state")
    twin, resumed, twin_closure = start(x.tolist())
    resumed.set_state_dict(opsmith.load(tmp_path / "state"))
    for _ in range(12):
        optimizer.step(closure)
        resumed.step(twin_closure)
        assert x.tolist() == twin.tolist()
    np.testing.assert_allclose(x.numpy(), 1, atol=1e-3)
