"""An `@arraywise` op in each mode. The reference is its body, run by NumPy."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith.runtime import watch_compiles
from opsmith.runtime.ops import lowering
from opsmith.static import Executor, Program, data, gradients, program_guard


def randn(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def tensor(array, dtype="float32", tracked=False):
    return opsmith.to_tensor(array, dtype, stop_gradient=not tracked)


def close(found, expected):
    assert_allclose(found.numpy(), expected, rtol=2e-5, atol=2e-5)


def slopes(function, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(function(x + step) - function(x - step)) / 2e-6 for step in steps], x.shape)


@pytest.fixture
def planned(monkeypatch):
    """The names of the ops that have had a plan made."""
    names, prepare = [], lowering._prepare

    def counted(context, op, *rest):
        run = prepare(context, op, *rest)
        names.append(op.name)
        return run

    monkeypatch.setattr(lowering, "_prepare", counted)
    return names


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("has_gain", [False, True])
def test_values_and_gradients(ops, bodies, static, has_gain):
    x, gain, seed = randn(3, 5), randn(5) if has_gain else None, randn(3, 5, seed=1)
    call = opsmith.jit.to_static(lambda *given: ops.standardize(*given)) if static else ops.standardize
    given = tensor(x, tracked=True), tensor(gain, tracked=True) if has_gain else None
    out, spread = call(*given, 0.1)
    close(out, bodies.standardize(x, gain, 0.1)[0])
    ((out * tensor(seed)).sum() + spread.sum()).backward()

    def loss(x, gain):
        out, spread = bodies.standardize(x, gain, 0.1)
        return (out * seed).sum() + spread.sum()

    close(given[0].grad, slopes(lambda x: loss(x, gain), x))
    if has_gain:
        close(given[1].grad, slopes(lambda gain: loss(x, gain), gain))


def test_gradients_of_the_third_order(ops):
    x = tensor([0.5, -1.0], tracked=True)
    value = ops.masked_log_sum(x, opsmith.to_tensor([True, True]))
    for _ in range(3):
        value = opsmith.grad(value, x, create_graph=True)[0][0]
    p = 1 / (1 + np.exp(-1.5))
    close(value, p * (1 - p) * (1 - 2 * p))


def test_a_gradient_keeps_only_the_inputs(ops):
    x = tensor(randn(3, 5), tracked=True)
    node = ops.standardize(x, None)[0]._edge[0]
    assert [kept is x for kept in node.saved if isinstance(kept, opsmith.Tensor)] == [True]


@pytest.mark.parametrize("stop", [False, True])
def test_a_masked_log_sum_has_the_softmax_for_its_gradient(ops, stop):
    x = tensor([[900.0, 900.0, np.nan], [-900.0, 5.0, -900.0]], tracked=True)
    ops.masked_log_sum(x, opsmith.to_tensor([[True, True, False], [True, False, False]]), stop).sum().backward()
    close(x.grad, [[0.5, 0.5, 0], [1, 0, 0]])


def test_an_element_that_is_masked_out_adds_nothing_to_a_gradient(ops):
    x, s = tensor([-1.0, 0.0, 200.0], tracked=True), 1 / (1 + np.e)
    slopes = [[s, 0.5, 1], [0, 0, 1 + np.log(200)], [-1, 0, 1]]
    curvatures = [[s * (1 - s), 0.25, 0], [0, 0, 1 / 200], [0, 0, 0]]
    for out, slope, curvature in zip(ops.guarded(x), slopes, curvatures, strict=True):
        (grad,) = opsmith.grad(out.sum(), x, create_graph=True)
        close(grad, slope)
        close(opsmith.grad(grad.sum(), x, retain_graph=True)[0], curvature)


def test_each_result_of_an_elementwise_gradient_is_masked_by_itself(ops):
    x, y = tensor([-1.0, 2.0], tracked=True), tensor([3.0, 3.0], tracked=True)
    first = opsmith.grad(ops.guarded_power(x, y).sum(), [x, y], create_graph=True)
    along_x, along_y = opsmith.grad(first[0].sum() + first[1].sum(), [x, y])
    mixed = 4 + 12 * np.log(2)
    close(along_x, [0, 12 + mixed])
    close(along_y, [0, mixed + 8 * np.log(2) ** 2])


def test_a_row_that_is_masked_out_has_a_gradient_of_zero(ops):
    x = tensor([[1.0, 3.0], [0.0, 0.0]], tracked=True)
    ops.row_shares(x)[:, 0].sum().backward()
    close(x.grad, [[3 / 16, -1 / 16], [0, 0]])


def test_a_seed_of_zero_still_has_a_gradient(ops):
    x, seed = tensor([0.0], tracked=True), tensor([0.0], tracked=True)
    (grad,) = opsmith.grad(ops.guarded(x)[0], x, seed, create_graph=True)
    close(opsmith.grad(grad, seed)[0], [0.5])


def test_a_written_gradient_is_used(ops, bodies):
    x, weight = randn(3, 4), randn(4, 2)
    given = tensor(x), tensor(weight, tracked=True)
    out = ops.project(*given)
    assert type(out._edge[0]).__name__ == "ProjectGradNode"
    out.sum().backward()
    close(given[1].grad, slopes(lambda weight: bodies.project(x, weight).sum(), weight))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_rounded_once(ops, dtype):
    x = tensor(randn(3, 5) + 20, dtype, tracked=True)
    wide = tensor(x.astype("float32").numpy(), tracked=True)
    results = [ops.standardize(given, None)[0] for given in (x, wide)]
    for result in results:
        result[:, 0].sum().backward()
    for found, exact in (results, (x.grad, wide.grad)):
        assert found.dtype == dtype
        assert_array_equal(found.numpy(), exact.astype(dtype).numpy())


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_dtype_that_the_body_fixes_is_kept(ops, dtype):
    with program_guard(Program()):
        assert [x.dtype for x in ops.quantize(data("x", [2, 4], dtype))] == ["int8", "float32"]
        assert ops.lookup(data("ids", [3], "int64"), data("table", [2, 4], dtype)).dtype == dtype


def test_auto_cast_casts_the_op_as_a_whole(ops):
    x, weight = tensor(randn(3, 4)), tensor(randn(4, 2))
    with opsmith.amp.auto_cast(dtype="bfloat16"):
        found = ops.project(x, weight)
    assert_array_equal(found.numpy(), ops.project(x.astype("bfloat16"), weight.astype("bfloat16")).numpy())


def test_lists(ops, bodies):
    xs, weight = [randn(4, seed=seed) for seed in range(3)], randn(4, seed=3)
    given = [tensor(x, tracked=bool(at)) for at, x in enumerate(xs)], tensor(weight, tracked=True)
    total, rests = ops.mix(*given)
    close(opsmith.stack([total, *rests]), np.vstack(bodies.mix(xs, weight)))
    rests[1].sum().backward()
    assert given[0][0].grad is None
    close(opsmith.stack([given[0][1].grad, given[0][2].grad, given[1].grad]), [1 - weight, -weight, -sum(xs)])


def test_no_result_shares_memory_with_an_input(ops):
    x = tensor(values := randn(2, 3), tracked=True)
    results = ops.same(x)
    sum(result.sum() for result in results).backward()
    close(x.grad, [[3] * 3, [2] * 3])
    for result, expected in zip(results, (values, values.T, values[0]), strict=True):
        close(result, expected)
        result.detach().zero_()
    close(x, values)


def test_a_size_that_depends_on_the_data(ops):
    for values in ([1.0, -2.0, 3.0], [-1.0, -2.0, 3.0]):
        x = tensor(values, tracked=True)
        out = ops.positives(x)
        out.sum().backward()
        assert out.tolist() == [2 * value for value in values if value > 0]
        assert x.grad.tolist() == [2 * (value > 0) for value in values]


def test_a_new_float_makes_a_plan_only_if_the_body_looks_at_it(ops, planned):
    x = tensor(values := randn(7))
    for rate, decay in (1.0, 0.0), (4.0, 0.0), (9.0, 0.5), (16.0, 0.5), (25.0, 0.0):
        close(ops.shrink(x, rate, decay), values * (1 - decay) * rate**0.5)
    assert planned.count("shrink") == 2


def test_new_sizes_and_floats_compile_nothing(ops):
    ops.standardize(tensor(randn(3, 5)), None, 0.1)
    compiled = []
    with watch_compiles(compiled.append):
        ops.standardize(tensor(randn(4, 6)), None, 0.2)
    assert compiled == []


def test_a_size_is_known_only_if_it_is_certain(ops):
    with program_guard(Program()):
        rows, wide = data("rows", [-1, 8]), data("wide", [-1, -1])
        assert [x.shape for x in ops.standardize(rows, None)] == [[-1, 8], [-1]]
        assert [x.shape for x in ops.head(rows)] == [[-1, 8], [8]]
        assert ops.upright(rows).shape == [-1, -1]
        assert ops.project(wide, data("weight", [4, 2])).shape == [-1, 2]


def test_a_program_holds_one_op_and_one_for_its_gradient(ops):
    with program_guard(program := Program()):
        x = data("x", [-1, -1])
        x.stop_gradient = False
        out = ops.upright(x)
        (grad,) = gradients([out], [x], [out])
    program = Program.parse(str(program))
    names = [op.name() for op in program.global_block().ops]
    assert [name for name in names if "upright" in name] == ["pd_op.upright", "pd_op.upright_grad"]
    for values in randn(2, 3), randn(3, 2):
        found = Executor().run(x.program, {"x": values.astype("float32")}, [out, grad])
        assert found[0].shape == (3, 2)
        assert_allclose(found[1], values, rtol=1e-6)


@pytest.mark.parametrize("mode", ["eager", "static", "grouped"])
def test_in_place_results_come_from_the_old_values(ops, bodies, mode):
    grouped = importlib.import_module("whole_array_ops.generated.grouped")
    arrays = randn(70, 70), randn(70, 70, seed=1)
    given = [tensor(x) for x in arrays]
    if mode == "grouped":
        grouped.exchange_([given])
    else:
        (opsmith.jit.to_static(lambda a, b: ops.exchange_(a, b)) if mode == "static" else ops.exchange_)(*given)
    for found, expected in zip(given, bodies.exchange(*arrays), strict=True):
        close(found, expected)


def test_in_place_on_a_view_that_is_also_read(ops, bodies):
    x = tensor(values := randn(4, 5))
    ops.standardize_(x[1:], x[1], 0.1)
    close(x, np.vstack([values[0], bodies.standardize(values[1:], values[1], 0.1)[0]]))


def test_a_skipped_group_writes_nothing(folder):
    grouped = importlib.import_module("whole_array_ops.generated.grouped")
    x = tensor([2.0, 4.0])
    for skip, expected in (True, [2, 4]), (False, [1, 2]):
        grouped.shrink_([(x, 1.0, 0.5)], opsmith.to_tensor(skip))
        assert x.tolist() == expected


@pytest.mark.parametrize("static", [False, True])
def test_in_an_optimizer(ops, bodies, static):
    class Factored(opsmith.optimizer.Optimizer):
        _update_is_fixed = True

        def _create_accumulators(self, block, parameters):
            for param in parameters:
                self._add_accumulator("rows", param, shape=param.shape[:-1])

        def _append_optimize_op(self, block, param_and_grad):
            param, grad = param_and_grad
            ops.factored_(param, grad, self._get_accumulator("rows", param), self._create_param_lr(param_and_grad))

    params = [opsmith.create_parameter(shape, "float32") for shape in ([3, 4], [5, 2])]
    expected = [(param.numpy().astype(float), 0) for param in params]
    optimizer = Factored(0.25, params)

    def step():
        sum((param * param).sum() for param in params).backward()
        optimizer.step()
        optimizer.clear_grad()

    step = opsmith.jit.to_static(step) if static else step
    for _ in range(4):
        step()
        expected = [bodies.factored(param, 2 * param, rows, 0.25, 0.5) for param, rows in expected]
    for param, (values, _) in zip(params, expected, strict=True):
        close(param, values)


def test_a_saved_model(ops, bodies, tmp_path):
    spec = [opsmith.static.InputSpec([-1, 5])]
    opsmith.jit.save(opsmith.jit.to_static(lambda x: ops.standardize(x, None, 0.1)[0], spec), str(tmp_path / "model"))
    close(opsmith.jit.load(str(tmp_path / "model"))(tensor(x := randn(3, 5))), bodies.standardize(x, None, 0.1)[0])


def test_a_lowering_calls_bodies(ops, planned):
    for epsilon in 0.5, 2.0:
        x = randn(2, 9)
        close(ops.unit_rows(tensor(x), epsilon), x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon))
    assert planned.count("unit_rows") == 1


def test_errors_name_the_op(ops):
    with pytest.raises(ValueError, match=r"^project: .*kernels\.py:\d+"):
        ops.project(tensor(randn(2, 3)), tensor(randn(4, 5)))
    with pytest.raises(ValueError, match=r"^lookup: .*the table must be a matrix"):
        ops.lookup(opsmith.to_tensor([0]), tensor(randn(3)))
    for call in ops.lookup, opsmith.jit.to_static(lambda ids, table: ops.lookup(ids, table)):
        with pytest.raises(IndexError, match=r"lookup: .*3"):
            call(opsmith.to_tensor([3]), tensor(randn(3, 2))).numpy()
