"""Half-precision parameters, for layers and for programs that were built in float32."""

import numpy as np
import pytest

import opsmith as paddle
from opsmith import amp, nn, static
from opsmith.nn import functional as F
from tests.optimizers.kit import every_optimizer, make, normal


def dtypes(layers):
    return [layer.weight.dtype for layer in layers]


def test_norms_and_excluded_layers_stay_float32():
    for dtype, norm in (("float16", "float32"), ("bfloat16", "bfloat16")):
        net = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1D(2), nn.LayerNorm(2), nn.Linear(2, 2), nn.Conv2D(1, 1, 1))
        assert amp.decorate(net, level="O2", dtype=dtype, excluded_layers=[net[3], nn.Conv2D]) is net
        assert dtypes(net) == [dtype, "float32", norm, "float32", "float32"]


def test_a_refused_call_converts_nothing():
    net = nn.Linear(2, 2)
    for options in ({"excluded_layers": nn.Linear(1, 1)}, {"optimizers": "adam"}, {"save_dtype": "int8"}):
        with pytest.raises((TypeError, ValueError), match="decorate"):
            amp.decorate(net, level="O2", **options)
    assert net.weight.dtype == "float32"


@every_optimizer
def test_master_weights_take_the_steps_that_float32_would(name):
    half, full = (nn.Linear(1, 4, nn.initializer.Constant(1.0), False) for _ in range(2))
    optimizers = [make(name, layer.parameters(), 1e-4) for layer in (half, full)]
    amp.decorate([half], [optimizers[0]], "O2", "bfloat16")
    for _ in range(3):
        for layer, optimizer in zip((half, full), optimizers, strict=True):
            layer.weight.sum().backward()
            optimizer.step()
            optimizer.clear_grad()
    assert half.weight.tolist() == [[1] * 4] != full.weight.tolist()
    assert optimizers[0].state_dict()["param_0.master"].tolist() == full.weight.tolist()


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(("master_grad", "total"), [(True, 258), (False, 256)])
def test_master_gradients_accumulate_in_float32(master_grad, total, traced):
    net = amp.decorate(nn.Linear(1, 1), level="O2", dtype="bfloat16", master_grad=master_grad)

    def accumulate(factor):
        (net.bias * factor).backward()

    run = paddle.jit.to_static(accumulate) if traced else accumulate
    for factor in (256.0, 1.0, 1.0):
        run(factor)
    assert net.bias.grad.item() == total
    net.clear_gradients()
    assert net.bias.grad.dtype == ("float32" if master_grad else "bfloat16")


@pytest.mark.parametrize("how", ["set_state_dict", "set_value"])
def test_loaded_weights_reach_the_master_copy_and_keep_what_it_knows_better(how):
    net = nn.Linear(1, 2, nn.initializer.Constant(1.0), False)
    net, optimizer = amp.decorate(net, make("SGD", net.parameters(), 2**-12), "O2", "bfloat16")
    net.weight.sum().backward()
    optimizer.step()
    loaded = paddle.to_tensor([[1.0, 8.0]], "bfloat16")
    net.weight.set_value(loaded) if how == "set_value" else net.set_state_dict({"weight": loaded})
    optimizer.step()
    assert optimizer.state_dict()["param_0.master"].tolist() == [[1 - 2**-11, 8 - 2**-12]]


def test_save_dtype_changes_only_the_state_dict():
    net = amp.decorate(nn.Linear(2, 2), level="O2", save_dtype="float32")
    state = net.state_dict()
    assert (state["weight"].dtype, net.weight.dtype) == ("float32", "float16")
    net.set_state_dict({key: value + 1 for key, value in state.items()})
    assert net.bias.tolist() == [1, 1]


def test_a_program_may_be_decorated_after_its_forward_pass_but_not_after_minimize():
    with static.program_guard(main := static.Program(), startup := static.Program()):
        net = nn.Linear(1, 1, nn.initializer.Constant(1 + 2**-20))
        y = net(static.data("x", [1, 1]))
        amp.decorate(net, level="O2")
        other = nn.Linear(1, 1)
        make("SGD", other.parameters()).minimize(other(y).sum())
        with pytest.raises(RuntimeError, match="decorate before minimize"):
            amp.decorate(other, level="O2")
    main.verify()
    (executor := static.Executor()).run(startup)
    assert (net.weight.dtype, y.dtype, executor.run(main, {"x": [[1.0]]}, [y])[0].item()) == ("float16", "float32", 1)


def built(name="Momentum", **options):
    """A program with a list op, a write, a branch and a loop, trained by a decorated optimizer if there are options."""
    paddle.seed(0)
    with static.program_guard(main := static.Program(), startup := static.Program()):
        x = static.data("x", [-1, 4])
        layers = nn.Linear(4, 4), nn.BatchNorm1D(4), nn.Linear(4, 4), nn.Linear(8, 2)
        hidden = F.relu(layers[1](layers[0](x)))
        hidden.name = "hidden"
        left, right = paddle.split(layers[2](hidden), 2, axis=1)
        edited = left * 2
        edited[:, 0] = 1
        chosen = static.nn.cond(x.sum() > 0, lambda: layers[2](hidden), lambda: x)
        _, chosen = static.nn.while_loop(
            lambda i, z: i < 2, lambda i, z: [i + 1, layers[2](z) / 2], [paddle.zeros([]), chosen]
        )
        with amp.auto_cast(False):
            exact = hidden @ paddle.eye(4)
        out = layers[3](paddle.concat([edited, right, chosen + exact], 1))
        loss = F.mse_loss(out, x[:, :2])
        test = main.clone(for_test=True)
        optimizer = make(name, None, 0.01)
        optimizer = static.amp.decorate(optimizer, **options) if options else optimizer
        optimizer.minimize(loss)
    main.verify()
    scope, executor = static.Scope(), static.Executor()
    executor.run(startup, scope=scope)
    if options:
        optimizer.amp_init(paddle.CPUPlace(), scope, test)
    losses = [float(executor.run(main, {"x": normal(i, (8, 4))}, [loss], scope=scope)[0]) for i in range(4)]
    losses.append(float(executor.run(test, {"x": normal(9, (8, 4))}, [loss], scope=scope)[0]))
    return losses, {"weights": dtypes(layers), "hidden": hidden.dtype, "exact": exact.dtype, "out": out.dtype}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_a_float32_program_is_recast(level, dtype):
    losses, found = built(level=level, dtype=dtype, init_loss_scaling=128.0, master_grad=True)
    low = dtype if level == "O2" else "float32"
    assert found == {"weights": [low, "float32", low, low], "hidden": low, "exact": "float32", "out": low}
    exact = built()[0]
    assert losses != exact
    np.testing.assert_allclose(losses, exact, rtol=0.03)


@every_optimizer
def test_every_optimizer_can_be_wrapped(name):
    np.testing.assert_allclose(built(name, level="O2", init_loss_scaling=128.0)[0], built(name)[0], rtol=0.03)


def test_the_lists_apply_to_a_built_program():
    lists = static.amp.CustomOpLists(custom_white_list=["elementwise_add"], custom_black_varnames=["hidden"])
    assert built(amp_lists=lists, init_loss_scaling=1.0)[1] | {"weights": 0} == {
        "weights": 0,
        "hidden": "float32",
        "exact": "float32",
        "out": "float16",
    }
    with pytest.raises(ValueError, match="has 'nothing'"):
        built(amp_lists=static.amp.CustomOpLists(custom_black_varnames=["nothing"]))


def test_amp_init_takes_up_loaded_weights():
    with static.program_guard(main := static.Program(), startup := static.Program()):
        net = nn.Linear(1, 1, bias_attr=False)
        optimizer = static.amp.decorate(make("SGD", None, 0.5), level="O2", init_loss_scaling=4.0)
        optimizer.minimize(net(static.data("x", [1, 1])).sum())
    scope, executor = static.Scope(), static.Executor()
    with pytest.raises(RuntimeError, match="run the startup program first"):
        optimizer.amp_init("cpu", scope)
    executor.run(startup, scope=scope)
    scope.find_var(net.weight.name).get_tensor().fill_(8)
    optimizer.amp_init("cpu", scope, rewrite_master_weight=True)
    fetched = executor.run(main, {"x": [[1.0]]}, [net.weight, optimizer.get_loss_scaling()], scope=scope)
    assert [x.item() for x in fetched] == [7.5, 4]


def test_the_other_half_dtype_is_kept_with_a_warning():
    net = amp.decorate(nn.Linear(2, 2), level="O2", dtype="float16")
    with pytest.warns(UserWarning, match="stays float16"):
        amp.decorate(net, level="O2", dtype="bfloat16")


def test_lists_can_be_edited_and_an_unscaled_loss_has_a_scale_of_one():
    lists = static.amp.AutoMixedPrecisionLists()
    lists.black_list.add("matmul_v2")
    with static.program_guard(static.Program(), static.Program()):
        out = nn.Linear(2, 2, bias_attr=False)(static.data("x", [-1, 2]))
        wrapped = static.amp.decorate(paddle.optimizer.SGD(0.1), lists, dtype="bfloat16")
        wrapped.minimize(out.mean())
    assert out.dtype == "float32"
    assert float(wrapped.get_loss_scaling()) == 1


def test_a_list_may_name_an_op_that_programs_hold_as_parts():
    with static.program_guard(static.Program(), static.Program()):
        layer, x = nn.Linear(2, 2), static.data("x", [1, 2])
        out, product = layer(x), x @ layer.weight
        lists = static.amp.CustomOpLists(custom_black_list=["linear"])
        static.amp.decorate(paddle.optimizer.SGD(0.1), lists, "O2").minimize((out + product).mean())
    assert (out.dtype, product.dtype) == ("float32", "float16")
