"""A traced function does what the eager one does: to its arguments, to gradients, and to optimizers."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import jit, nn, static, to_tensor
from opsmith.jit import to_static

F = nn.functional


def leaf(values):
    return to_tensor(values, stop_gradient=False)


def mlp():
    opsmith.seed(1)
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))


def batch(seed, rows=5):
    random = np.random.default_rng(seed)
    return to_tensor(random.standard_normal((rows, 3), "float32")), to_tensor(random.integers(0, 2, rows))


def test_a_flipped_attribute_is_seen():
    class Gate(nn.Layer):
        disabled = False

        def forward(self, x):
            return x if self.disabled else x * 2

    gate, x = to_static(Gate()), to_tensor([1.0])
    assert gate(x).tolist() == [2]
    gate.disabled = True
    assert gate(x) is x
    gate.disabled = False
    assert gate(x).tolist() == [2]


def test_a_write_to_an_argument_reaches_the_caller():
    x = to_tensor([1, 2])
    assert to_static(lambda x: x.add_(10))(x) is x
    assert (x.tolist(), x.inplace_version) == ([11, 12], 1)


def test_a_write_to_an_argument_changes_its_history():
    @to_static
    def stretch(x, by):
        x[0].multiply_(by)

    x, by = leaf([1.0, 2.0]), leaf(3.0)
    y = x * 1
    stretch(y, by)
    (y * y).sum().backward()
    assert (x.grad.tolist(), by.grad.item()) == ([18, 4], 6)
    with pytest.raises(ValueError, match="leaf that needs a gradient"):
        stretch(x, by)
    assert x.tolist() == [1, 2]


def test_a_returned_view_is_a_view():
    x = to_tensor([[1.0, 2.0], [3.0, 4.0]])
    to_static(lambda x: x[1])(x).scale_(2)
    assert x.tolist() == [[1, 2], [6, 8]]


def test_results_do_not_share_memory_between_calls():
    make = to_static(lambda: opsmith.ones([2]) * 3)
    make().scale_(5)
    assert make().tolist() == [3, 3]


def test_overlapping_arguments_are_refused_only_if_one_is_written():
    x = to_tensor([1.0, 2.0])
    assert to_static(lambda a, b: a.add_(b))(x, x).tolist() == [2, 4]
    assert to_static(lambda a, b: a + b)(x, x[::-1]).tolist() == [6, 6]
    with pytest.raises(NotImplementedError, match="shares memory"):
        to_static(lambda a, b: a.add_(1) + b)(x, x[::-1])


def test_arguments_select_the_trace():
    @to_static
    def power(x, n=2, *, extra=None):
        return {"y": x**n if extra is None else x**n + extra["by"]}

    x = to_tensor([3.0])
    results = [power(x), power(x, 3), power(x, extra={"by": x}), power(to_tensor([1, 2])), power(x)]
    assert [result["y"].tolist() for result in results] == [[9], [27], [12], [1, 4], [9]]


def test_a_changed_list_argument_is_an_error():
    with pytest.raises((NotImplementedError, jit.ConversionError), match="list"):
        to_static(lambda items: items.append(items[0] + 1))([to_tensor(1.0)])


def test_an_input_spec_shares_one_trace_and_is_checked():
    total = to_static(lambda x: x.sum(0) / x.shape[0], [static.InputSpec([None, 2], name="rows")])
    assert total(opsmith.ones([3, 2])).tolist() == [1, 1]
    program = total.main_program
    assert total(opsmith.ones([7, 2])).tolist() == [1, 1] and total.main_program is program
    with pytest.raises(ValueError, match=r"'rows' is float32\[-1, 2\], got float32\[3\]"):
        total(opsmith.ones([3]))


def test_gradients_reach_only_what_the_used_results_depend_on():
    a, b = leaf([2.0]), leaf([3.0])
    first, _ = to_static(lambda a, b: (a * a, b * b))(a, b)
    first.backward(retain_graph=True)
    first.backward()
    assert (a.grad.tolist(), b.grad) == ([8], None)


def test_a_parameter_changed_before_backward_is_an_error():
    model = to_static(mlp())
    loss = model(batch(0)[0]).sum()
    model[2].weight.set_value(np.zeros((4, 2), "float32"))
    with pytest.raises(RuntimeError, match=r"to_static\(Sequential.forward\).*changed in place"):
        loss.backward()


def test_freezing_and_no_grad_are_seen():
    model, (x, _) = to_static(mlp()), batch(0)
    with opsmith.no_grad():
        assert model(x).stop_gradient
    model[0].weight.stop_gradient = True
    model(x).sum().backward()
    assert model[0].weight.grad is None
    model[0].weight.stop_gradient = False
    model(x).sum().backward()
    assert model[0].weight.grad is not None


def test_a_second_order_works_inside_and_is_refused_outside():
    x = leaf([2.0])
    slope = to_static(lambda x: opsmith.grad(x**3, x, create_graph=True)[0])(x)
    assert (slope.tolist(), opsmith.grad(slope, x)[0].tolist()) == ([12], [12])
    with pytest.raises(RuntimeError, match="second order"):
        opsmith.grad(to_static(lambda x: x**3)(x), x, create_graph=True)


def test_reading_a_tensor_in_python_is_refused():
    outer = to_tensor([1.0])
    with pytest.raises((TypeError, jit.ConversionError)):
        to_static(lambda x: x * outer.numpy()[0])(outer + 1)


def test_dropout_draws_anew_and_follows_eval():
    layer, x = to_static(nn.Dropout(0.5)), opsmith.ones([64])
    assert layer(x).tolist() != layer(x).tolist()
    layer.eval()
    assert layer(x).tolist() == x.tolist()


def test_methods_are_traced_for_each_instance_and_can_be_copied():
    class Scaled(nn.Layer):
        def __init__(self, by):
            super().__init__()
            self.by = self.create_parameter([], default_initializer=nn.initializer.Constant(by))

        @to_static
        def forward(self, x):
            return x * self.by

    x, two = to_tensor(1.0), Scaled(2)
    assert (two(x).item(), Scaled(3)(x).item()) == (2, 3)
    twin = copy.deepcopy(two)
    twin.by.set_value(5.0)
    assert (two(x).item(), twin(x).item(), to_static(nn.Sequential(two, twin))(x).item()) == (2, 5, 10)


def test_it_can_be_turned_off():
    is_eager = to_static(opsmith.in_dynamic_mode)
    jit.enable_to_static(False)
    try:
        assert is_eager()
    finally:
        jit.enable_to_static(True)
    assert not is_eager()


def train(convert, order, **options):
    model = mlp()
    scheduler = opsmith.optimizer.lr.StepDecay(0.1, 2, 0.5)
    optimizer = opsmith.optimizer.AdamW(scheduler, parameters=model.parameters(), **options)

    def step(x, y, update):
        if order == "clear first":
            optimizer.clear_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        if update:
            optimizer.minimize(loss) if order == "minimize" else optimizer.step()
            if order != "clear first":
                optimizer.clear_grad(order == "zeros")
        return loss

    step, losses = convert(step), []
    for index in range(9):
        losses.append(step(*batch(index, 4 + index % 2), index % 3 != 1).item())
        scheduler.step()
    return losses, [p.numpy() for p in model.parameters()], [p.grad is None for p in model.parameters()]


@pytest.mark.parametrize("order", ["zeros", "none", "clear first", "minimize"])
@pytest.mark.parametrize("options", [{}, {"grad_clip": nn.ClipGradByGlobalNorm(0.1)}], ids=["plain", "clipped"])
def test_a_whole_training_step_with_accumulation_and_a_scheduler(order, options):
    got, want = train(to_static, order, **options), train(lambda step: step, order, **options)
    assert_allclose(got[0], want[0], rtol=1e-5)
    for a, b in zip(got[1], want[1], strict=True):
        assert_allclose(a, b, rtol=1e-4, atol=1e-6)
    assert got[2] == want[2]


def test_a_training_step_is_traced_a_bounded_number_of_times():
    model = mlp()
    optimizer = opsmith.optimizer.Adam(parameters=model.parameters())

    @to_static
    def step(x, y):
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        optimizer.clear_grad()

    programs = []
    for index in range(8):
        step(*batch(index))
        optimizer.set_lr(0.1 / (index + 1))
        programs.append(step.main_program)
    assert len(set(programs[2:])) == 1


def test_a_scheduler_cannot_step_inside():
    scheduler = opsmith.optimizer.lr.StepDecay(0.1, 2)
    with pytest.raises(RuntimeError, match="learning rate cannot change inside to_static"):
        to_static(lambda: scheduler.step())()
    assert scheduler.last_epoch == 0


def test_a_python_number_that_a_tensor_decides_comes_back_as_one():
    @to_static
    def halvings(x):
        count = 0
        while x > 1:
            x, count = x / 2, count + 1
        return count

    assert [(type(count), count) for count in map(halvings, to_tensor([1.0, 5.0]))] == [(int, 0), (int, 3)]


def test_a_missing_gradient_matters_only_when_it_is_asked_for():
    @to_static
    def doubled(x):
        y = x * 1
        while y.sum() < 4:
            y.scale_(2)
        return y

    y = doubled(leaf([1.0]))
    assert y.tolist() == [4]
    with pytest.raises(RuntimeError, match=r"to_static\(.*doubled\).*in-place"):
        y.backward()
