"""Where an Executor's program, a traced function and a saved model run."""

import numpy as np
import pytest

import opsmith
from opsmith import nn, static

VALUES = np.array([[1.0, 2.0], [3.0, 4.0]], "float32")


def on(place, **options):
    return opsmith.to_tensor(VALUES, place=place, **options)


def with_constants(x):
    return x[[1, 0]] * VALUES / 2 + opsmith.to_tensor([1.0, 2.0]) + opsmith.arange(2.0) * opsmith.shape(x)[0]


@pytest.mark.parametrize("default", ["cpu", "gpu"])
def test_one_program_runs_on_either_device(default):
    opsmith.set_device("cpu")
    expected = with_constants(on("cpu")).tolist()
    opsmith.set_device(default)
    with static.program_guard(program := static.Program()):
        y = with_constants(static.data("x", [-1, 2]))
    executors = [static.Executor(place) for place in (opsmith.CUDAPlace(0), opsmith.CPUPlace())]
    for executor in executors * 2:
        (result,) = executor.run(program, {"x": VALUES}, [y], return_numpy=False)
        assert (result.place, result.tolist()) == (executor.place, expected)


def test_an_executor_refuses_what_is_elsewhere():
    main, startup, scope, gpu = static.Program(), static.Program(), static.Scope(), static.Executor("gpu")
    elsewhere = on("cpu")
    with static.program_guard(main, startup):
        x = static.data("x", [2, 2])
        weighted, captured = nn.Linear(2, 2)(x), x + elsewhere
        pinned = opsmith._C_ops.full([1], 1.0, "float32", opsmith.CPUPlace())
    static.Executor("cpu").run(startup, scope=scope)
    for feed, fetch, message in [
        (on("cpu"), x, "the feed 'x' is on Place.cpu."),
        (VALUES, weighted, "the variable '.*' is on Place.cpu."),
        (VALUES, captured, "a captured float32.2, 2. tensor is on Place.cpu."),
        (VALUES, pinned, "argument 'place' of pd_op.full is on Place.cpu."),
    ]:
        with pytest.raises(ValueError, match=message):
            gpu.run(main, {"x": feed}, [fetch], scope=scope)
    with static.program_guard(main):
        x.cpu()
    with pytest.raises(ValueError, match="a program runs on one device"):
        gpu.run(main, {"x": VALUES}, [x])


def steered(x):
    while x.sum() < 30:
        x = x * 2
    if x.max() > 100:
        x = opsmith.gather(opsmith.ones([2, 2]), opsmith.full([2], 7, "int64"))
    return with_constants(x) + opsmith.to_tensor(1.0, place=x.place)


def test_a_traced_function_runs_with_its_tensors():
    opsmith.set_device("cpu")
    function, found = opsmith.jit.to_static(steered), []
    for place in ("cpu", "gpu:0", "cpu"):
        y = function(x := on(place, stop_gradient=False))
        y.backward()
        assert y.place.device_name == x.grad.place.device_name == place
        found.append((y.tolist(), x.grad.tolist()))
    assert found[0] == found[1] == found[2]


def test_a_trace_is_renewed_when_its_tensors_or_the_default_move():
    layer = nn.Linear(2, 2)
    captured, free = opsmith.jit.to_static(lambda: layer.weight * 2), opsmith.jit.to_static(lambda: opsmith.ones([1]))
    for place, default in (("gpu:0", "cpu"), ("cpu", "gpu:0")):
        layer.to(place)
        opsmith.set_device(default)
        assert (captured().place.device_name, free().place.device_name) == (place, default)


def test_a_traced_function_cannot_span_devices():
    with pytest.raises(ValueError, match=r"argument 'x1' of .* is on Place.cpu., but argument 'x0'"):
        opsmith.jit.to_static(lambda x, y: x + y)(on("gpu"), on("cpu"))
    with pytest.raises(ValueError, match="a program runs on one device"):
        opsmith.jit.to_static(lambda x: x.cpu())(on("gpu"))


class Model(nn.Linear):
    def forward(self, x):
        return with_constants(super().forward(x))


def test_a_saved_model_names_no_device(tmp_path):
    model = Model(2, 2)
    opsmith.jit.save(model, tmp_path / "model", [static.InputSpec([2, 2])])
    expected = model(on("gpu")).numpy()
    for default, other in (("cpu", "gpu:0"), ("gpu:0", "cpu")):
        opsmith.set_device(default)
        loaded = opsmith.jit.load(tmp_path / "model")
        for place in (default, other):
            result = (loaded if place == default else loaded.to(place))(VALUES)
            assert result.place.device_name == place
            np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5)
