"""Sizes that keep changing run in pieces, which must give what eager mode gives and plan no more than it does."""

import copy
import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import opsmith
from opsmith import jit, nn, static
from opsmith.nn import functional as F
from opsmith.runtime import Context
from opsmith.runtime.cpu import memory
from opsmith.runtime.ir.execution import adaptive, piecewise, runner, templates
from opsmith.static import InputSpec

ROWS = InputSpec([None, 4])


def normal(*shape):
    return opsmith.to_tensor(np.random.default_rng(shape).standard_normal(shape, dtype="float32"))


def assert_close(got, expected):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=1e-5, atol=1e-5, strict=True)


def agrees_with_eager_mode(function, specs, calls):
    traced = jit.to_static(function, specs)
    for shapes in calls:
        got, expected = (each(*(normal(*shape) for shape in shapes)) for each in (traced, function))
        assert_close(got, expected)


@pytest.fixture
def planned(monkeypatch):
    """For each plan that is made without a template, the names of its ops and whether it is fused."""
    plans, lower_ops = [], runner.lower_ops

    def noting(ops, *arguments, **options):
        plans.append(([op.op_name.partition(".")[2] for op in ops], options["fused"]))
        return lower_ops(ops, *arguments, **options)

    monkeypatch.setattr(runner, "lower_ops", noting)
    return plans


@pytest.fixture
def no_templates(monkeypatch):
    monkeypatch.setattr(templates, "_MOST_TAPES", 0)


@pytest.mark.usefixtures("no_templates")
def test_equal_layers_are_planned_once_and_keep_their_own_weights(planned):
    model = nn.Sequential(*(layer for _ in range(6) for layer in (nn.Linear(4, 4), nn.Tanh())))
    traced = jit.to_static(lambda x: model(x), [ROWS])
    with opsmith.no_grad():
        for size in range(1, 9):
            planned.clear()
            model[4].weight.scale_(2.0)
            assert_close([traced(normal(size, 4))], [model(normal(size, 4))])
    assert sorted(name for names, _ in planned for name in names) == ["epilogue", "tanh"]


@pytest.mark.usefixtures("no_templates")
def test_a_growing_cache_plans_only_the_ops_that_read_it(planned, monkeypatch):
    monkeypatch.setattr(piecewise, "_PERIOD", 6)
    weight = normal(4, 4)

    def step(x, cache):
        x = (x @ weight).tanh()
        cache = opsmith.concat([cache, x])
        return ((x + cache.sum(0)) @ weight).tanh(), cache

    # At first every size changes, and so the cuts have to be found again.
    calls = [[(size, 4), (size, 4)] for size in range(2, 7)] + [[(1, 4), (size, 4)] for size in range(20, 28)]
    agrees_with_eager_mode(step, [ROWS, ROWS], calls)
    assert planned[-1] == planned[-2] == (["concat", "sum"], False)


def _rows(x):
    return opsmith.shape(x)[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [(x * 2 + x[0]).tanh(), x.sum(), x.mean(1), x.var(1), x / _rows(x), x[:, :1].T.var()],
        lambda x: [F.relu(x @ x[:4] + x[0]), opsmith.matmul(x, x, transpose_x=True)],
        lambda x: [x.reshape([2, -1, 2]) @ x.reshape([2, -1, 2])[:, :2]],  # whose table of strides is a constant
        lambda x: [opsmith.concat([x, x[1:]]), x[::-2] + 1, x[: _rows(x) // 2], x.T + 1, opsmith.arange(_rows(x))],
    ],
)
@pytest.mark.parametrize("is_strided", [False, True])
def test_a_new_size_is_bound_to_a_template_and_gives_the_same_bits(function, is_strided, planned, monkeypatch):
    sizes = [*range(4, 44), *range(1000, 3000, 331), *range(44, 64)]
    inputs = [normal(size, 9)[:, 1::2] if is_strided else normal(size, 4) for size in sizes]
    traced, bound = jit.to_static(function, [ROWS]), []
    for x in inputs:
        if x is inputs[-20]:
            planned.clear()
        bound.append(traced(x))
    assert len(planned) < 10
    monkeypatch.setattr(templates, "_MOST_TAPES", 0)
    traced = jit.to_static(function, [ROWS])
    for x, results in zip(inputs, bound, strict=True):
        for got, expected in zip(results, traced(x), strict=True):
            np.testing.assert_array_equal(got.numpy(), expected.numpy(), strict=True)
    assert_close(bound[-1], function(inputs[-1]))


def test_sizes_that_a_template_has_not_met_are_checked_and_planned():
    traced = jit.to_static(lambda x, y: x.tanh() + y, [ROWS, ROWS])
    for rows, others in [*zip(range(2, 12), range(2, 12), strict=True), (20, 1), (1, 21), (0, 0), (0, 1), (22, 22)]:
        x, y = normal(rows, 4), normal(others, 4) + 1
        assert_close([traced(x, y)], [x.tanh() + y])
    with pytest.raises(ValueError, match=r"add: shapes \[30, 4\] and \[31, 4\] do not broadcast"):
        traced(normal(30, 4), normal(31, 4))


def test_a_squeezed_free_axis_may_stay_or_go():
    calls = [[(rows, columns)] for columns in range(2, 9) for rows in (1, columns)]
    agrees_with_eager_mode(lambda x: [x.squeeze(0) * 2], [InputSpec([None, None])], calls)


def test_nested_arguments_are_let_go_without_a_collection():
    traced, x = jit.to_static(lambda pair: pair[0] + 1, [ROWS]), normal(3, 4)
    traced([normal(3, 4)])
    gc.disable()
    try:
        traced([x])
        x = weakref.ref(x)
        assert x() is None
    finally:
        gc.enable()


def test_a_growing_tensor_keeps_its_blocks(monkeypatch):
    monkeypatch.setattr(memory, "_POOL", pool := memory._Pool())
    monkeypatch.setattr(memory._PooledStorage.__del__, "__defaults__", (pool,))
    cache, addresses = normal(64, 1024), set()
    for step in range(190):
        cache = opsmith.concat([cache, opsmith.full([1, 1024], float(step))])
        addresses.add(cache.data_ptr())
    assert cache[64:].numpy().tolist() == [[step] * 1024 for step in range(190)]
    assert len(addresses) <= 12  # of the 34 that two for each size would be


def test_ops_that_differ_in_a_constant_an_attribute_or_an_operand_share_no_plan():
    def function(x, y):
        halves, thirds = opsmith.full([4], 2.0), opsmith.full([4], 3.0)
        return x / halves, x / thirds, x.sum(0), x.sum(1), x - y, y - x, x - x, 1 / (x * 0.0), 1 / (x * -0.0)

    agrees_with_eager_mode(lambda x, y: function(x, y + 1), [ROWS, ROWS], [[(size, 4)] * 2 for size in range(7)])


def test_a_bias_with_a_free_axis_may_be_the_larger_operand():
    weight = normal(4, 4)
    calls = [[(1, 4), (size, 4)] for size in range(1, 7)]
    agrees_with_eager_mode(lambda x, y: [F.relu(x @ weight + y)], [ROWS, ROWS], calls)


def test_sizes_as_numbers_and_sizes_that_depend_on_data():
    def function(x):
        count = opsmith.shape(x)[0]
        return x.reshape([2, count * 2]).tanh(), x[count // 2 :] + 1, (x[x > 0] * 2).tanh()

    agrees_with_eager_mode(function, [ROWS], [[(size, 4)] for size in range(1, 8)])


def test_new_sizes_that_depend_on_data_are_not_fused(planned):
    def function(x, least):
        return [(x[x > least] * 2).tanh() + x.sum()]

    traced, x = jit.to_static(function), normal(20)
    for least in x.sort():
        assert_close(traced(x, least), function(x, least))
    assert sum(fused for names, fused in planned if names[0] == "scale") == 2


def test_a_loop_that_appends_is_fused_only_for_its_first_sizes(planned):
    def function(x):
        while x.sum() < 20:
            x = opsmith.concat([x, x[-1:].tanh() + 1])
        return [x]

    traced = jit.to_static(function, [InputSpec([None])])
    assert_close(traced(opsmith.ones([1])), function(opsmith.ones([1])))
    assert 0 < sum(fused for names, fused in planned if "concat" in names) <= 2


def test_norms_of_a_new_size_trace_no_body(monkeypatch):
    def function(x):
        return F.layer_norm(x, [96]), F.softmax(x)

    traced, x = jit.to_static(function, [InputSpec([None, 96])]), normal(701, 96)
    for size in 1, 2:
        traced(normal(size, 96))
    monkeypatch.delattr(Context, "call")
    normalized, shares = (result.numpy() for result in traced(x))
    x = x.numpy().astype("float64")
    np.testing.assert_allclose(normalized, (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-5), atol=1e-5)
    np.testing.assert_allclose(shares, np.exp(x) / np.exp(x).sum(1)[:, None], rtol=1e-5)


def test_branches_loops_views_and_writes():
    def function(x):
        y = x * 2
        first = y[:, 0]
        while y.abs().max() > 1:
            y.scale_(0.5)
        if x.sum() > 0:
            x[:, 1:] = x[:, :-1]
        return x, y, first + 1

    agrees_with_eager_mode(function, [ROWS], [[(size, 4)] for size in range(1, 9)])


@pytest.mark.parametrize("whole_step", [False, True])
def test_training(whole_step):
    first = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))

    def train(model, convert):
        optimizer = opsmith.optimizer.SGD(0.1, parameters=model.parameters())
        forward = model if whole_step else convert(lambda x: model(x), [ROWS])

        def step(x):
            loss = (forward(x) - x[:, :1]).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            return loss

        run = convert(step, [ROWS]) if whole_step else step
        return [run(normal(size, 4)) for size in range(1, 10)] + model.parameters()

    assert_close(train(copy.deepcopy(first), jit.to_static), train(first, lambda function, _: function))


def test_a_size_that_keeps_coming_back_is_fused_and_too_many_of_them_are_not(planned):
    traced = jit.to_static(lambda x: x.tanh() + 1, [ROWS])
    for size in [1, 2, *[3] * 15]:
        traced(normal(size, 4))
    assert sum(fused for _, fused in planned) == 2
    traced(normal(3, 4))
    assert sum(fused for _, fused in planned) == 3
    inputs = [normal(size, 4) for size in range(4, 104)]
    for x in inputs * 40:
        traced(x)
    assert sum(fused for _, fused in planned) < 40


@pytest.mark.usefixtures("no_templates")
def test_a_large_size_is_fused_at_once(planned, monkeypatch):
    monkeypatch.setattr(adaptive, "_LARGE_BYTES", 1600)
    traced = jit.to_static(lambda x: x.tanh() + 1, [ROWS])
    for size, is_fused in (1, True), (2, True), (99, False), (100, True):
        traced(normal(size, 4))
        assert planned[-1][1] is is_fused


def test_intermediates_are_released_as_in_eager_mode():
    def function(x):
        for _ in range(100):
            x = x.tanh()
        return x

    traced, x = jit.to_static(function, [ROWS]), normal(4096, 4)
    for size in range(1, 6):
        traced(normal(size, 4))
    tracemalloc.start()
    try:
        traced(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.size * 4 < peak < 10 * x.size * 4


def test_sizes_that_do_not_fit_are_an_error_that_leaves_the_function_usable():
    traced = jit.to_static(lambda x, y: x.tanh() + y, [ROWS, ROWS])
    for size in range(2, 9):
        x = normal(size, 4)
        assert_close([traced(x, x + 1)], [x.tanh() + (x + 1)])
        with pytest.raises(ValueError, match=r"add: shapes .* do not broadcast"):
            traced(x, normal(size + 1, 4))


def test_only_the_free_axes_may_differ_from_call_to_call():
    traced = jit.to_static(lambda x, y: x.sum() + len(y), [ROWS])
    for size in range(1, 6):
        assert traced(opsmith.ones([size, 4]), opsmith.ones([size])).item() == 5 * size
    y = opsmith.ones([5])
    for x in opsmith.ones([9, 5]), opsmith.ones([9, 4, 1]), opsmith.ones([9, 4], "float64"):
        with pytest.raises(ValueError, match="input_spec says"):
            traced(x, y)
    assert not traced(opsmith.to_tensor(np.ones((9, 4), "float32"), stop_gradient=False), y).stop_gradient


def test_the_executor_gives_results_of_their_own():
    program, executor = static.Program(), static.Executor()
    opsmith.enable_static()
    try:
        with static.program_guard(program, static.Program()):
            x = static.data("x", [None, 4])
            fetches = [x.reshape([-1]), x.tanh(), x.tanh()]
    finally:
        opsmith.disable_static()
    for size in range(1, 8):
        given = normal(size, 4).numpy()
        flat, first, second = executor.run(program, {"x": given}, fetches)
        np.testing.assert_array_equal(flat, given.ravel())
        np.testing.assert_allclose([first, second], [np.tanh(given)] * 2, atol=1e-6)
        assert not np.shares_memory(flat, given) and not np.shares_memory(first, second)
