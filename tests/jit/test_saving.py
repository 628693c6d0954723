"""`jit.save` and `jit.load`."""

import collections
import copy
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import jit, nn, static
from opsmith.jit import model_file
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.builtin import HostOp

SPECS = [static.InputSpec([None, 4], "float32", "x")]
Pair = collections.namedtuple("Pair", "low high")


class Model(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1D(3), nn.Dropout(0.5))
        self.head = nn.Linear(3, 3)
        self.tied = self.head.weight
        self.head.bias.trainable = False
        self.register_buffer("shift", opsmith.to_tensor([1.0, 2.0, 3.0]), persistable=False)

    def forward(self, x):
        hidden = self.body(x) + self.shift
        if x.mean() > 0:  # noqa: SIM108
            hidden = opsmith.tanh(self.head(hidden))
        else:
            hidden = hidden @ self.tied
        turns = x.abs().mean()
        while turns < 4:
            hidden, turns = opsmith.sin(hidden), turns + 1
        return hidden


def batch(rows=3, shift=1.0):
    data = np.random.default_rng(rows).normal(shift, 0.3, (rows, 4))
    return opsmith.to_tensor(data, "float32", stop_gradient=False)


def close(got, want):
    assert_allclose(got.numpy(), want.numpy(), rtol=1e-4, atol=1e-5, strict=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "folder" / "model"


@pytest.fixture
def reloaded(path):
    def reloaded(model, specs=SPECS):
        jit.save(model, path, specs)
        return jit.load(path)

    return reloaded


def test_values_and_gradients_are_those_of_eval_mode(reloaded):
    model = Model()
    model.head.eval()
    loaded = reloaded(model)
    assert model.training and model.body[2].training and not model.head.training
    model.eval()
    for x in (batch(3, 1), batch(3, -1), batch(5, 1)):
        close(loaded(x), model(x))
        found = [opsmith.grad(m(x).sum(), [x, *(p for p in m.parameters() if p.trainable)]) for m in (loaded, model)]
        for got, want in zip(*found, strict=True):
            close(got, want)


def test_it_has_its_own_state_under_the_same_names(reloaded):
    model = Model().eval()
    loaded, x = reloaded(model), batch()
    state, original = loaded.state_dict(), model.state_dict()
    assert [(k, t.stop_gradient) for k, t in state.items()] == [(k, t.stop_gradient) for k, t in original.items()]
    assert state["tied"] is state["head.weight"] and len(loaded.parameters()) == len(model.parameters())
    before, twin = loaded(x), copy.deepcopy(loaded)
    model.set_state_dict({name: tensor.numpy() + 1 for name, tensor in original.items()})
    close(loaded(x), before)
    loaded.set_state_dict(model.state_dict())
    close(loaded(x), model(x))
    close(twin(x), before)


def test_it_trains_further_even_where_it_was_frozen(reloaded):
    model = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 1))
    model[0].weight.trainable = False
    loaded, x = reloaded(model), batch().detach()
    for layer in (model, loaded):
        optimizer = opsmith.optimizer.SGD(0.1, parameters=layer.parameters())
        for step in range(4):
            layer.parameters()[0].trainable = step > 1
            layer(x).square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
    for got, want in zip(loaded.parameters(), model.parameters(), strict=True):
        close(got, want)


def test_stopped_gradients_stay_stopped(reloaded):
    def function(x, y):
        y.stop_gradient = True
        with opsmith.no_grad():
            a = x * 2
        b = x * 3
        b.stop_gradient = True
        return (a + b + x.detach() + y) * x

    x, y = batch(), batch()
    reloaded(function, [static.InputSpec([3, 4])] * 2)(x, y).sum().backward()
    close(x.grad, x * 7)
    assert y.grad is None


def test_a_gradient_taken_inside_survives(reloaded):
    def force(x):
        energy = x.exp() if x.sum() > 0 else x * x
        return opsmith.grad(energy.sum(), [x])[0]

    loaded = reloaded(force)
    with opsmith.no_grad():
        close(loaded(batch()), batch().exp())
        close(loaded(-batch()), -2 * batch())


def test_writes_to_inputs_and_buffers_are_kept(reloaded):
    class Counter(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", opsmith.zeros([1]))

        def forward(self, x):
            x[:, 0] = self.calls.add_(opsmith.ones([1]))

    loaded, x = reloaded(Counter()), opsmith.zeros([1, 4])
    assert loaded(x) is None and loaded(x) is None
    assert x.tolist() == [[2, 0, 0, 0]] and loaded.calls.item() == 2


def test_nests_come_back_and_inputs_are_checked(reloaded):
    def function(parts, scale):
        return {"pair": Pair(parts["a"] - parts["b"], parts["a"] * scale), 3: [None, "text", float("inf")]}

    loaded = reloaded(function, [{"a": static.InputSpec([None, 4], name="a"), "b": static.InputSpec([4], name="b")}, 2])
    a, b = batch(), opsmith.ones([4])
    for result in (loaded({"b": b, "a": a}, 2), loaded(a, b), loaded(a.numpy(), b=b)):
        close(result["pair"].low, a - b)
        close(result["pair"].high, a * 2)
        assert result[3] == [None, "text", float("inf")]
    with pytest.raises(TypeError, match=r"just \(a: float32\[-1, 4\], b: float32\[4\]\)"):
        loaded(a)
    with pytest.raises(TypeError, match="must be a Tensor, got dict"):
        loaded({"a": a, "b": b}, 3)
    with pytest.raises(ValueError, match=r"input 'b' must be float32\[4\], got float64\[4\]"):
        loaded(a, b.astype("float64"))


def test_specs_come_from_to_static(reloaded):
    x, layer = batch(), nn.Linear(4, 2)
    with pytest.raises(ValueError, match="input_spec is needed"):
        reloaded(layer, None)
    close(reloaded(jit.to_static(layer, SPECS), None)(batch(5)), layer(batch(5)))
    function = jit.to_static(lambda x, *, power: layer(x) ** power)
    want = function(x, power=2)
    loaded = reloaded(function, None)
    close(loaded(x, power=2), want)
    assert len(loaded.parameters()) == 2
    with pytest.raises(ValueError, match=r"must be float32\[3, 4\]"):
        loaded(batch(5))


def test_it_can_be_traced_and_saved_again(reloaded):
    loaded, x = reloaded(Model()), batch()
    want, text = loaded(x), str(loaded.program())
    outer = jit.to_static(lambda x: loaded(x) * 2)
    close(outer(x), want * 2)
    close(*(opsmith.grad(y.sum(), [loaded.tied])[0] for y in (outer(x), want * 2)))
    with static.program_guard(program := static.Program()):
        result = loaded(static.data("x", [3, 4]))
    close(static.Executor().run(program, {"x": x}, [result], return_numpy=False)[0], want)
    again = reloaded(loaded, None)
    close(again(x), want)
    assert list(again.state_dict()) == list(loaded.state_dict()) and str(again.program()).count("\n") == text.count(
        "\n"
    )


def test_it_loads_without_the_source(path):
    model = Model().eval()
    jit.save(model, path, SPECS)
    code = "import sys, opsmith; print(opsmith.jit.load(sys.argv[1])(opsmith.ones([3, 4])).sum().item())"
    printed = subprocess.check_output([sys.executable, "-c", code, path], cwd=path.parent)
    assert float(printed) == pytest.approx(model(opsmith.ones([3, 4])).sum().item(), abs=1e-5)


def test_format_1_still_loads():
    loaded = jit.load(Path(__file__).parents[1] / "samples" / "format_1")
    x = opsmith.to_tensor([[1.0, 2.0]])
    assert list(loaded.state_dict()) == ["body.weight", "body.bias"]
    assert loaded(x)["out"].tolist() == [[15, 21]] and loaded(-x)["out"].tolist() == [[10.5, 13.5]]


def calls_python(x):
    builder.emit(HostOp(print, [x]))


def trains(x):
    x.sum().backward()


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (calls_python, NotImplementedError, "calls back into Python"),
        (trains, NotImplementedError, r"calls backward\(\)"),
        (lambda x: x.unsqueeze_(0), NotImplementedError, "reshapes an outer tensor"),
        (lambda x: [x, object()], TypeError, "cannot store the object among the outputs"),
        ("text", TypeError, "expected a Layer or a function"),
    ],
)
def test_what_cannot_be_saved_writes_nothing(path, function, error, message):
    with pytest.raises(error, match=message):
        jit.save(function, path, SPECS)
    assert not path.parent.exists()


def test_an_assignment_that_is_lost_is_reported(path):
    class Recurrent(nn.Layer):
        def forward(self, x):
            self.state = x * 2

    with pytest.warns(UserWarning, match="assigns a tensor to an attribute"):
        jit.save(Recurrent(), path, SPECS)


@pytest.mark.parametrize("first", [None, 0.0])
def test_state_that_is_carried_between_calls_is_refused(path, first):
    class Recurrent(nn.Layer):
        def forward(self, x):
            self.state = x if self.state is None else self.state + 1
            return self.state

    model = Recurrent()
    model.state = None if first is None else opsmith.to_tensor(first)
    with pytest.raises(NotImplementedError, match="from call to call in 'state'"):
        jit.save(model, path, SPECS)


@pytest.mark.parametrize("way", ["call", "forward", "flag", "unregistered"])
def test_every_layer_that_is_reached_is_saved_in_eval_mode(path, way):
    model = nn.Sequential(nn.BatchNorm1D(4), nn.Dropout(0.5))

    class Holder(nn.Layer):
        def forward(self, x):
            return model(x)

    function = {
        "call": lambda x: model(x),
        "forward": lambda x: model[1].forward(model[0].forward(x)),
        "flag": lambda x: nn.functional.dropout(model[0](x), training=model.training),
        "unregistered": Holder(),
    }[way]
    jit.save(function, path, SPECS)
    assert all(layer.training for layer in model.sublayers(include_self=True))
    close(jit.load(path)(batch()), model.eval()(batch()))


def test_a_failed_save_leaves_the_old_model(path, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    jit.save(lambda x: x + 1, path, SPECS)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        jit.save(lambda x: x + 2, path, SPECS)
    close(jit.load(path)(batch()), batch() + 1)
    assert [file.name for file in path.parent.iterdir()] == ["model.model.safetensors"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-5], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "do not match its checksum"),
        (lambda data: data.replace(b"transpose_x=false", b"transpose_x= true"), "do not match its checksum"),
        (lambda data: b"\x80\x04" + data, "is a pickle that cannot be loaded"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(path, damage, message):
    jit.save(nn.Linear(4, 2), path, SPECS)
    (file,) = path.parent.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ValueError, match=message):
        jit.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_format": 2}, "format 2, but .* reads up to 1"),
        ({"interface": None}, "a part of a model is missing"),
        ({"program": ""}, "do not match its checksum"),
    ],
)
def test_a_whole_checkpoint_that_is_no_such_model_is_refused(path, change, message):
    jit.save(nn.Linear(4, 2), path, SPECS)
    (file,) = path.parent.iterdir()
    opsmith.save(opsmith.load(file) | change, file)
    with pytest.raises(ValueError, match=message):
        jit.load(path)


def test_other_reasons_for_not_loading(path):
    with pytest.raises(FileNotFoundError, match="no saved model"):
        jit.load(path)
    with pytest.raises(NotImplementedError, match="output_spec"):
        jit.save(nn.Tanh(), path, SPECS, output_spec=[])
    jit.save(nn.Tanh(), path, SPECS)
    (file,) = path.parent.iterdir()
    contents = model_file.read(file)
    model_file.write(file, contents._replace(program=contents.program.replace("tanh", "tanh@my_ops.generated")))
    with pytest.raises(ValueError, match=r"library my_ops\.generated; import that first"):
        jit.load(file)
