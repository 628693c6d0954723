"""Training goes on from an optimizer's state that Paddle has saved, and `Tensor(...)` makes what Paddle's does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from tests.optimizers.kit import normal
from tests.peers.harness import paddle

NAMES = "ASGD Adadelta Adagrad Adam AdamW Adamax Lamb Momentum NAdam RAdam RMSProp Rprop SGD".split()  # noqa: SIM905


def build(library, name, dtype="float32", /, **options):
    """The first parameter gets no gradient, and its name starts that of the second."""
    with library.utils.unique_name.guard():
        parameters = [
            library.create_parameter([3, 2], dtype, attr=library.ParamAttr(name=own)) for own in ("w", "w_1", "b")
        ]
        rate = library.optimizer.lr.StepDecay(0.1, 2) if name in ("Adam", "SGD") else 0.1
        return parameters, getattr(library.optimizer, name)(learning_rate=rate, parameters=parameters, **options)


def train(library, parameters, optimizer, steps):
    for step in steps:
        sum((p * library.to_tensor(normal(step + at, (3, 2)))).sum() for at, p in enumerate(parameters[1:])).backward()
        optimizer.step()
        optimizer.clear_grad()
        if not isinstance(optimizer._learning_rate, float):
            optimizer._learning_rate.step()


@pytest.mark.parametrize(
    ("name", "options"),
    [*((name, {}) for name in NAMES), ("RMSProp", {"momentum": 0.5, "centered": True}), ("Adam", {"name": "mine"})],
)
def test_training_resumes_from_a_pdopt_file(name, options, tmp_path):
    theirs, their_optimizer = build(paddle, name, **options)
    train(paddle, theirs, their_optimizer, range(7))
    paddle.save(their_optimizer.state_dict(), path := str(tmp_path / "run.pdopt"))
    ours, optimizer = build(opsmith, name, **options)
    for own, other in zip(ours, theirs, strict=True):
        own.set_value(other.numpy())
    optimizer.set_state_dict(opsmith.load(path))
    train(paddle, theirs, their_optimizer, range(7, 10))
    train(opsmith, ours, optimizer, range(7, 10))
    assert_allclose([x.numpy() for x in ours], [x.numpy() for x in theirs], atol=2e-4)


def test_layers_whose_names_paddle_splits_otherwise_find_their_state(tmp_path):
    def optimizer_in(library):
        with library.utils.unique_name.guard():
            nn = library.nn
            layers = nn.LayerList([nn.LSTM(2, 2, 2), nn.GRUCell(2, 2), nn.SimpleRNN(2, 2), nn.PReLU()])
            return layers.parameters(), library.optimizer.Momentum(parameters=layers.parameters())

    theirs, their_optimizer = optimizer_in(paddle)
    sum(p.sum() * at for at, p in enumerate(theirs)).backward()
    their_optimizer.step()
    paddle.save(their_optimizer.state_dict(), path := str(tmp_path / "run.pdopt"))
    _, optimizer = optimizer_in(opsmith)
    optimizer.set_state_dict(opsmith.load(path))
    state = optimizer.state_dict()
    assert [state[f"param_{at}.velocity"].numpy().mean() for at in range(len(theirs))] == list(range(len(theirs)))


def test_master_weights_load_with_their_moments(tmp_path):
    theirs, their_optimizer = build(paddle, "AdamW", "float16", multi_precision=True)
    their_optimizer.helper = paddle.base.layer_helper.LayerHelper("AdamW")  # its CPU cannot take the step itself
    their_optimizer._create_accumulators(paddle.static.default_main_program().global_block(), theirs[1:])
    paddle.save(their_optimizer.state_dict(), path := str(tmp_path / "run.pdopt"))
    _, optimizer = build(opsmith, "AdamW", "float16", multi_precision=True)
    optimizer.set_state_dict(opsmith.load(path))
    assert optimizer.state_dict()["updated"] == [1, 2]
    assert_array_equal(optimizer.state_dict()["param_2.master"].numpy(), theirs[2].numpy())


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({}, "lacks 'param_0.velocity'"),
        ({"other_velocity_0": np.zeros((3, 2), "float32")}, "'other_velocity_0' is no state of a parameter"),
        ({"w_moment_0": np.zeros((3, 2), "float32")}, "has no 'param_0.moment'"),
        ({"w_velocity_0": np.zeros(6, "float32")}, "must be float32"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(state, message):
    with pytest.raises(ValueError, match=message):
        build(opsmith, "Momentum")[1].set_state_dict(state)


@pytest.mark.parametrize(
    "make",
    [
        lambda library: library.Tensor(),
        lambda library: library.Tensor(2, 3).zero_(),
        lambda library: library.Tensor([[1, 2]]),
        lambda library: library.Tensor(data=(True, False), device="cpu"),
        lambda library: library.Tensor(np.arange(3.0)),
        lambda library: library.Tensor(np.arange(3, dtype="int32"), library.CPUPlace()),
        lambda library: library.Tensor(value=np.ones(2), stop_gradient=False, persistable=True),
        lambda library: library.Tensor(library.to_tensor([1.0], stop_gradient=False) * 2),
    ],
)
def test_the_constructor_of_tensors(make):
    ours, theirs = make(opsmith), make(paddle)
    assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)
    assert (ours.stop_gradient, ours.persistable) == (theirs.stop_gradient, theirs.persistable)


@pytest.mark.parametrize("library", [opsmith, paddle])
def test_what_a_constructed_tensor_shares(library):
    array, tensor = np.zeros(2), library.zeros([2])
    copied, shared = library.Tensor(array), library.Tensor(value=array, place=library.CPUPlace(), zero_copy=True)
    array[0] = 1
    assert (copied.tolist(), shared.tolist()) == ([0, 0], [1, 0])
    assert library.Tensor(tensor).data_ptr() == tensor.data_ptr()
