"""Layers as functions, checkpoints, inference models and the older names, as Paddle's programs use them."""

import numpy as np
import pytest

import opsmith
from opsmith import base, static
from opsmith.base import core
from opsmith.pir_utils import OldIrGuard, test_with_pir_api

X = np.arange(6, dtype="float32").reshape(2, 3) / 6


def start():
    executor = static.Executor()
    executor.run(static.default_startup_program())
    return executor


def value_of(name):
    return np.array(static.global_scope().find_var(name).get_tensor())


def test_fetch_lists_nest_and_feeds_may_repeat_or_be_spare(main):
    first, second = static.data("x", [2, 3]), static.data("x", [-1, 3])
    total = opsmith.add(first, second, name="total")
    with pytest.warns(UserWarning, match="no feed called 'shape'"):
        results = static.Executor().run(main, {"x": X, "shape": X}, [[first, ("total",)], total])
    np.testing.assert_array_equal(results, [X, 2 * X, 2 * X])


def test_a_scope_variable_can_be_set_between_runs(main):
    static.global_scope().var("bias").get_tensor().set(X, base.CPUPlace())
    out = static.create_global_var([2, 3], 0, "float32", name="bias") + static.data("x", [2, 3])
    executor, fed = static.Executor(), core.DenseTensor()
    fed.set(X, base.CPUPlace())
    np.testing.assert_array_equal(executor.run(static.CompiledProgram(main), {"x": fed}, out), [2 * X])
    static.global_scope().var("bias").get_tensor().set(-X, base.CPUPlace())
    assert not executor.run(main, {"x": fed}, out)[0].any()


def test_calls_share_a_parameter_that_they_name(main):
    x = static.data("x", [2, 3])
    out = static.nn.fc(static.nn.fc(x, 3, weight_attr="w", bias_attr=False), 3, weight_attr="w", bias_attr=False)
    assert len(main.all_parameters()) == 1
    np.testing.assert_allclose(start().run(main, {"x": X}, out)[0], X @ value_of("w") @ value_of("w"), atol=1e-6)
    with pytest.raises(ValueError, match=r"'w' is float32\[3, 3\], and not float32\[3, 4\]"):
        static.nn.fc(x, 4, weight_attr="w")
    with pytest.raises(ValueError, match="unknown size"):
        static.nn.fc(static.data("y", [2, -1]), 4)
    with base.dygraph.guard(), pytest.raises(RuntimeError, match="only in static mode"):
        static.nn.fc(opsmith.to_tensor(X), 4)


def test_the_shapes_of_results_and_parameters(main):
    volume, image = static.data("v", [-1, 5, 5, 5, 2]), static.data("i", [2, 2, 4, 4])
    rows, ids = static.data("r", [-1, 3], "float64"), static.data("ids", [7], "int64")
    assert static.nn.conv3d(volume, 4, 2, data_format="NDHWC").shape == [-1, 4, 4, 4, 4]
    assert static.nn.conv3d_transpose(volume, 4, 7, groups=2, data_format="NDHWC").shape == [-1, 7, 7, 7, 4]
    assert static.nn.deform_conv2d(image, static.data("o", [2, 18, 2, 2]), None, 6, 3).shape == [2, 6, 2, 2]
    assert static.nn.bilinear_tensor_product(rows, rows, 5).dtype == "float64"
    assert static.nn.embedding(ids, [9, 4], padding_idx=-1).shape == [7, 4]
    shapes = [[4, 2, 2, 2, 2], [4], [2, 2, 3, 3, 3], [4], [6, 2, 3, 3], [6], [5, 3, 3], [1, 5], [9, 4]]
    assert [parameter.shape for parameter in main.all_parameters()] == shapes


def test_training_resumes_from_a_checkpoint(main, tmp_path):
    loss = static.nn.fc(static.data("x", [2, 3]), 1, weight_attr="w").mean()
    opsmith.optimizer.Momentum(0.1).minimize(loss)
    executor = start()

    def train():
        return [executor.run(main, {"x": X}, loss)[0].item() for _ in range(3)]

    train()
    static.save(main, tmp_path / "run" / "model")
    expected = train()
    static.load(main, tmp_path / "run" / "model")
    assert train() == expected
    with static.scope_guard(static.Scope()):
        static.set_program_state(main, state := static.load_program_state(tmp_path / "run" / "model.pdparams"))
        assert train() == expected
    before = value_of("w")
    with pytest.raises(ValueError, match="must be float32"):
        static.set_program_state(main, {name: x if name == "w" else x.astype("float64") for name, x in state.items()})
    np.testing.assert_array_equal(value_of("w"), before)
    static.create_global_var([1], 0, "int64", name="later")
    with pytest.raises(ValueError, match=r"lack \['later'\]"):
        static.load(main, tmp_path / "run" / "model")


def test_an_inference_model_leaves_training_out(main, tmp_path):
    label, x = static.data("label", [-1, 1]), static.data("x", [-1, 3])
    hidden = static.nn.batch_norm(static.nn.fc(x, 3))
    hidden[:, 0] = 2.0
    out = static.nn.fc(opsmith.nn.functional.dropout(hidden), 1)
    opsmith.optimizer.SGD(0.1).minimize(static.Print((out - label).mean(), first_n=1))
    executor, feed = start(), {"x": X, "label": X[:, :1]}
    executor.run(main, feed)
    expected, middle = executor.run(main.clone(for_test=True), feed, [out, hidden])
    np.testing.assert_allclose(executor.run(static.normalize_program(main, x, out), {"x": X}, out)[0], expected)
    static.save_inference_model(tmp_path / "model", [x], [out], executor)
    executor.run(main, feed)
    program, names, fetches = static.load_inference_model(tmp_path / "model", executor)
    assert names == ["x"]
    np.testing.assert_allclose(executor.run(program, {"x": X}, fetches), [expected], rtol=1e-5)
    with base.dygraph.guard():
        np.testing.assert_allclose(opsmith.jit.load(tmp_path / "model")(opsmith.to_tensor(X)), expected, rtol=1e-5)
    assert (middle[:, 0] == 2).all()
    with pytest.raises(ValueError, match="depend on 'x'"):
        static.save_inference_model(tmp_path / "model", [label], [out], executor)


def test_an_inference_model_may_start_in_the_middle(main):
    middle = static.data("x", [2, 3]) * 2
    out = middle + 1
    program = static.normalize_program(main, [middle], [out])
    np.testing.assert_array_equal(static.Executor().run(program, {middle.name: X}, out), [X + 1])


def test_what_jit_saved_loads_as_an_inference_model(tmp_path):
    layer, executor = opsmith.nn.Linear(3, 1), static.Executor()
    opsmith.jit.save(layer, tmp_path / "model", [static.InputSpec([-1, 3], name="rows")])
    program, names, fetches = static.load_inference_model(tmp_path / "model", executor)
    assert names == ["rows"]
    np.testing.assert_allclose(executor.run(program, {"rows": X}, fetches)[0], layer(opsmith.to_tensor(X)), atol=1e-6)


def test_print_shows_the_first_runs(main, capsys):
    out = static.Print(static.data("x", [2, 3]), first_n=2, message="seen", summarize=1)
    executor = static.Executor()
    for _ in range(3):
        np.testing.assert_array_equal(executor.run(main, {"x": X}, out), [X])
    assert capsys.readouterr().out == "seen x float32 [2, 3] [0.0]\n" * 2


def test_a_moving_average_stands_in_for_the_parameter(main):
    weight = static.create_parameter([], "float32", "w", default_initializer=opsmith.nn.initializer.Constant(0.0))
    opsmith.optimizer.SGD(1.0).minimize(-weight)
    average = static.ExponentialMovingAverage(0.5)
    average.update()
    executor = start()
    for _ in range(2):
        executor.run(main)
    with average.apply(executor):
        assert value_of("w") == pytest.approx((0.25 * 1 + 0.5 * 2) / 0.75)
    assert value_of("w") == 2


def test_guards_restore_the_mode():
    assert not test_with_pir_api(opsmith.in_dynamic_mode)()
    with OldIrGuard():
        with base.dygraph.guard(core.CPUPlace()):
            assert opsmith.in_dynamic_mode()
        assert opsmith.framework.in_pir_mode()
    assert opsmith.in_dynamic_mode()
    assert isinstance(opsmith.float32, core.DataType)
    assert core.is_compiled_with_cuda() == bool(opsmith.device.cuda.device_count())


def test_only_harmless_options_are_accepted():
    name = "FLAGS_eager_delete_tensor_gb"
    base.set_flags({name: 1.5})
    assert base.get_flags(name) == {name: 1.5}
    base.set_flags({name: 0, "FLAGS_use_stride_kernel": True})
    with pytest.raises(TypeError, match="int or float"):
        base.set_flags({name: "much"})
    with pytest.raises(NotImplementedError, match="always True"):
        base.set_flags({"FLAGS_use_stride_kernel": False})
    strategy = static.BuildStrategy()
    strategy.build_cinn_pass = True
    with pytest.raises(AttributeError):
        strategy.sync_batch_norm = True
    double = opsmith.jit.to_static(lambda x: x + x, build_strategy=strategy, backend="CINN")
    np.testing.assert_array_equal(double(opsmith.to_tensor(X)), 2 * X)
    with pytest.raises(ValueError, match="backend"):
        opsmith.jit.to_static(abs, backend="other")
