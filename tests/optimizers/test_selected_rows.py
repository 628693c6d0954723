"""Sparse embeddings: their gradients, and training with them eagerly, under to_static and in programs."""

import contextlib
import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith as paddle
from opsmith import _C_ops, nn, static
from opsmith.runtime.autograd.selected_rows import SelectedRows
from tests.optimizers.kit import count_hook_calls, make, normal

HEIGHT, WIDTH, PADDING = 9, 3, 2
TABLE = normal(0, (HEIGHT, WIDTH))
BATCHES = [[3, 1, 3, 2], [0, 1, 1, 1], [4, 8, 0], [3, 5, 2, 5], [7, 7, 7, 1]]
T = paddle.to_tensor


def table(sparse=True, **options):
    attr = paddle.ParamAttr(initializer=nn.initializer.Assign(TABLE))
    return nn.Embedding(HEIGHT, WIDTH, sparse=sparse, weight_attr=attr, **options)


def loss_of(layer, ids):
    return ((layer(ids) + 0.5) ** 2).sum()


def gradient(*batches, sparse=True, **options):
    layer = table(sparse, **options)
    for ids in batches:
        loss_of(layer, T(ids)).backward()
    return layer.weight.grad


@pytest.fixture
def never_dense(monkeypatch):
    def refuse(self, name):
        assert name not in ("_layout", "_storage", "_address"), "the gradient was made dense"
        raise AttributeError(name)

    monkeypatch.setattr(SelectedRows, "__getattr__", refuse)


def test_the_gradient_has_a_row_for_each_id():
    grad, dense = gradient(BATCHES[0], padding_idx=PADDING), gradient(BATCHES[0], sparse=False, padding_idx=PADDING)
    assert (grad.is_selected_rows(), grad.is_dense(), dense.is_selected_rows()) == (True, False, False)
    assert (grad.rows(), grad.shape) == (BATCHES[0], [HEIGHT, WIDTH])
    assert_allclose(grad.numpy(), 2 * (TABLE[BATCHES[0]] + 0.5) * [[1], [1], [1], [0]])
    assert_array_equal(grad.to_dense().numpy(), dense.numpy())
    assert _C_ops.merge_selected_rows(grad).rows() == [1, 2, 3]
    assert_array_equal(_C_ops.merge_selected_rows(grad).numpy(), dense.numpy()[1:4])
    assert "rows=[3, 1, 3, 2]" in repr(grad)
    for twin in (copy.deepcopy(grad), pickle.loads(pickle.dumps(grad))):
        assert twin.rows() == grad.rows()


def test_other_ops_see_it_dense_and_only_a_write_makes_it_so():
    grad, dense = gradient(BATCHES[0]), gradient(BATCHES[0], sparse=False)
    assert_array_equal((grad + 1).numpy(), (dense + 1).numpy())
    assert grad.is_selected_rows()
    assert (grad * 2).rows() == BATCHES[0]
    grad.add_(paddle.ones([WIDTH]))
    assert grad.is_dense()
    assert_array_equal(grad.numpy(), (dense + 1).numpy())


def test_rows_add_up_pass_hooks_and_are_cleared(never_dense):
    layer = table()
    layer.weight.register_hook(lambda grad: grad * 2)
    (loss_of(layer, T(BATCHES[0])) + loss_of(layer, T(BATCHES[1]))).backward()
    loss_of(layer, T(BATCHES[2])).backward()
    assert layer.weight.grad.rows() == [0, 1, 2, 3, 4, 8]
    assert_allclose(layer.weight.grad.to_dense().numpy(), 2 * gradient(*BATCHES[:3], sparse=False).numpy(), 1e-6)
    layer.clear_gradients()
    assert layer.weight.grad is None


def test_clipping_in_place_keeps_the_rows(never_dense):
    def run(sparse):
        layer = table(sparse)
        loss_of(layer, T(BATCHES[0])).backward()
        nn.utils.clip_grad_value_(layer.parameters(), 1.5)
        norm = nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
        assert layer.weight.grad.is_selected_rows() == sparse
        return np.append(layer.weight.grad.to_dense().numpy(), norm.numpy())

    assert_allclose(run(True), run(False), 1e-6)


def test_a_tied_or_computed_table_gets_a_dense_gradient():
    def run(sparse, tied):
        weight, other = (T(TABLE, stop_gradient=False) for _ in range(2))
        out = nn.functional.embedding(T(BATCHES[0]), weight if tied else weight + other, sparse=sparse)
        (out @ weight.T if tied else out).square().sum().backward()
        assert weight.grad.is_dense()
        return weight.grad.numpy()

    for tied in (True, False):
        assert_allclose(run(True, tied), run(False, tied), 1e-6)


def test_the_second_order():
    def run(sparse):
        layer = table(sparse)
        (first,) = paddle.grad(loss_of(layer, T(BATCHES[0])), layer.weight, create_graph=True)
        return paddle.grad(first.square().sum(), layer.weight)[0].to_dense().numpy()

    assert_allclose(run(True), run(False), 1e-6)


def trained(name, sparse, dtype="float32", **options):
    layer = table(sparse).astype(dtype)
    optimizer = make(name, layer.parameters(), **options)
    calls = count_hook_calls(optimizer)
    for ids in BATCHES:
        loss_of(layer, T(ids)).backward()
        optimizer.step()
        optimizer.clear_grad()
    return layer.weight.numpy().astype("float32"), len(calls)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"grad_clip": nn.ClipGradByGlobalNorm(1.0)}),
        ("Momentum", {"weight_decay": 0.1, "use_nesterov": True}),
        ("Adagrad", {"grad_clip": nn.ClipGradByValue(1.0)}),
        ("RMSProp", {"momentum": 0.5, "centered": True}),
        ("Adam", {}),
        ("AdamW", {"grad_clip": nn.ClipGradByNorm(1.0)}),
    ],
)
def test_an_update_by_rows_is_the_dense_one_and_is_recorded(name, options, never_dense):
    found, calls = trained(name, True, **options)
    assert_allclose(found, trained(name, False, **options)[0], 1e-5, 1e-6)
    assert calls == 1


@pytest.mark.parametrize(("name", "options"), [("Adamax", {}), ("SGD", {"weight_decay": 0.1})])
def test_other_optimizers_and_decay_make_it_dense(name, options):
    assert_allclose(trained(name, True, **options)[0], trained(name, False, **options)[0], 1e-5, 1e-6)


def lazy_adam(batches, decay=0.0):
    weight, first, second = TABLE.astype("float64"), np.zeros(TABLE.shape), np.zeros(TABLE.shape)
    for step, ids in enumerate(batches, 1):
        for row in set(ids):
            grad = ids.count(row) * 2 * (weight[row] + 0.5)
            first[row], second[row] = 0.9 * first[row] + 0.1 * grad, 0.999 * second[row] + 0.001 * grad**2
            direction = first[row] / (1 - 0.9**step) / (np.sqrt(second[row] / (1 - 0.999**step)) + 1e-8)
            weight[row] -= 0.1 * (direction + decay * weight[row])
    return weight


def test_lazy_mode_leaves_the_other_rows(never_dense):
    assert_allclose(trained("Adam", True, lazy_mode=True)[0], lazy_adam(BATCHES), atol=1e-4)
    assert_allclose(trained("AdamW", True, lazy_mode=True, weight_decay=0.5)[0], lazy_adam(BATCHES, 0.5), atol=1e-4)
    assert_array_equal(trained("Adam", False, lazy_mode=True)[0], trained("Adam", False)[0])
    half = trained("Adam", True, "bfloat16", lazy_mode=True, multi_precision=True)[0]
    assert_allclose(half, lazy_adam(BATCHES), atol=0.02)


def test_a_recorded_dense_step_is_not_repeated_on_rows():
    layer = table(sparse=False)
    optimizer = make("Adam", layer.parameters(), lazy_mode=True)
    for ids in BATCHES[:2]:
        before = layer.weight.numpy()
        loss_of(layer, T(ids)).backward()
        optimizer.step()
        optimizer.clear_grad()
        layer._sparse = True
    assert np.flatnonzero((layer.weight.numpy() != before).any(1)).tolist() == [0, 1]


@pytest.mark.parametrize("traced", ["nothing", "forward", "backward", "step", "all"])
def test_any_part_of_a_scaled_step_may_be_traced(traced, never_dense):
    layer, scaler = table(), paddle.amp.GradScaler(init_loss_scaling=64.0)
    optimizer = make("Adam", layer.parameters(), lazy_mode=True, grad_clip=nn.ClipGradByGlobalNorm(1e6))

    def part(name):
        return paddle.jit.to_static if name == traced else lambda function: function

    @part("forward")
    def forward(ids, factor):
        return loss_of(layer, ids) * factor

    @part("backward")
    def backward(ids, factor):
        scaler.scale(forward(ids, factor)).backward()

    @part("step")
    def step():
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()

    @part("all")
    def train(ids, factor):
        backward(ids[:1], factor)
        backward(ids[1:], factor)
        step()

    for ids, factor in [(BATCHES[0], 1.0), ([6, 6, 6, 6], np.inf), (BATCHES[1], 1.0), (BATCHES[3], 1.0)]:
        train(T(ids), T(factor))
    assert scaler.get_loss_scaling() == 32
    assert_allclose(layer.weight.numpy(), lazy_adam([BATCHES[0], BATCHES[1], BATCHES[3]]), atol=1e-4)


def plain(layer, ids):
    return loss_of(layer, ids)


def in_a_branch(layer, ids):
    return static.nn.cond(ids[0] > 0, lambda: loss_of(layer, ids), lambda: loss_of(layer, ids.flip(0)))


def used_in_a_branch(layer, ids):
    own, others = loss_of(layer, ids), loss_of(layer, ids * 0 + 6)
    return static.nn.cond(ids[0] >= 0, lambda: own * 1, lambda: own + others)


def in_a_loop(layer, ids):
    def body(at, total):
        return at + 1, total + loss_of(layer, ids.index_select(at))

    return static.nn.while_loop(lambda at, _: at < ids.numel(), body, [paddle.zeros([1], "int64"), paddle.zeros([])])[1]


@pytest.mark.parametrize("forward", [plain, in_a_branch, used_in_a_branch, in_a_loop])
def test_lazy_mode_in_a_program(forward):
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup), static.scope_guard(static.Scope()):
        layer = table()
        make("Adam", None, lazy_mode=True).minimize(forward(layer, static.data("ids", [-1], "int64")))
        executor = static.Executor()
        executor.run(startup)
        for ids in BATCHES[:3]:
            (weight,) = executor.run(main, {"ids": np.array(ids)}, [layer.weight])
    assert_allclose(weight, lazy_adam(BATCHES[:3]), atol=1e-4)


def test_scale_grad_by_freq():
    counts = np.maximum(np.bincount(BATCHES[0], minlength=HEIGHT), 1)[:, None]
    found = gradient(BATCHES[0], sparse=False, scale_grad_by_freq=True)
    assert_allclose(found.numpy(), gradient(BATCHES[0], sparse=False).numpy() / counts, 1e-6)
    with pytest.raises(ValueError, match="cannot both be set"):
        table(scale_grad_by_freq=True)


def test_rows_must_fit_the_parameter():
    with pytest.raises(ValueError, match="does not fit its parameter"):
        _C_ops.sgd_(paddle.ones([HEIGHT + 1, WIDTH]), paddle.ones([1]), gradient(BATCHES[0]))


@pytest.mark.parametrize("forward", [in_a_branch, in_a_loop])
def test_rows_leave_the_control_flow_of_a_traced_forward_pass(forward):
    layer = table()
    optimizer, traced = make("Adam", layer.parameters(), lazy_mode=True), paddle.jit.to_static(forward)
    for ids in BATCHES[:2]:
        traced(layer, T(ids)).backward()
        assert layer.weight.grad.rows() == sorted(set(ids))
        optimizer.step()
        optimizer.clear_grad()
    assert_allclose(layer.weight.numpy(), lazy_adam(BATCHES[:2]), atol=1e-4)


@pytest.mark.parametrize("mode", ["to_static", "program"])
def test_a_half_precision_model_with_dense_parameters_too(mode):
    def run(mode):
        layer, head = table(), nn.Linear(WIDTH, 1, nn.initializer.Constant(0.5))
        model, clip = nn.Sequential(layer, head), nn.ClipGradByGlobalNorm(1.0)
        optimizer = make("AdamW", model.parameters(), lazy_mode=True, grad_clip=clip)
        scaler, batches = paddle.amp.GradScaler(init_loss_scaling=8.0), [BATCHES[0], BATCHES[1], BATCHES[3]]
        if mode == "program":
            loss = loss_of(model, static.data("ids", [-1], "int64"))
            scaler.minimize(optimizer, scaler.scale(loss))
            static.Executor().run(static.default_startup_program())
            return [static.Executor().run(None, {"ids": np.array(ids)}, [layer.weight]) for ids in batches][-1][0]
        paddle.amp.decorate(model, optimizer, level="O2", master_grad=True)

        def step(ids):
            scaler.scale(loss_of(model, ids)).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()

        for ids in batches:
            (paddle.jit.to_static(step) if mode == "to_static" else step)(T(ids))
        return layer.weight.numpy().astype("float32")

    eager = run("eager")
    assert_allclose(eager[[4, 6, 7, 8]], TABLE[[4, 6, 7, 8]], atol=1e-3)
    with static.scope_guard(static.Scope()), contextlib.ExitStack() as stack:
        if mode == "program":
            stack.enter_context(static.program_guard(static.Program(), static.Program()))
        assert_allclose(run(mode), eager, atol=5e-3)


def test_views_of_the_gradient_follow_a_clip_in_place():
    layer = table()
    loss_of(layer, T(BATCHES[0])).backward()
    grad, wanted = layer.weight.grad, gradient(BATCHES[0], sparse=False).numpy().clip(-0.1, 0.1)
    view = grad.detach()
    nn.utils.clip_grad_value_(layer.parameters(), 0.1)
    assert grad.is_selected_rows()
    assert_array_equal(view.numpy(), wanted)
    view.scale_(2.0)
    assert_array_equal(grad.numpy(), 2 * wanted)


SHARES = [np.asarray, np.from_dlpack, lambda grad: np.asarray(grad.detach()), lambda grad: np.from_dlpack(grad[:6])]


@pytest.mark.parametrize("share", SHARES)
def test_a_write_by_another_library_reaches_the_update(share):
    layer, wanted = table(), TABLE.copy()
    optimizer = paddle.optimizer.SGD(0.1, layer.parameters())
    for ids in BATCHES:
        loss_of(layer, T(ids)).backward()
        dense = layer.weight.grad.to_dense().numpy()
        dense[4] = share(layer.weight.grad)[4] = 7
        wanted -= 0.1 * dense
        optimizer.step()
        optimizer.clear_grad()
    assert_allclose(layer.weight.numpy(), wanted, atol=1e-6)


def test_a_shared_gradient_stays_sparse_until_it_is_written():
    layer = table()
    loss_of(layer, T(BATCHES[0])).backward()
    grad = layer.weight.grad
    array = np.from_dlpack(grad)
    nn.utils.clip_grad_value_(layer.parameters(), 0.1)
    assert grad.is_selected_rows() and abs(array).max() == np.float32(0.1)
    array[4] = 7
    assert grad.is_dense()
    assert_array_equal(grad.numpy(), array)


def test_a_clip_to_a_range_without_zero_reaches_every_row():
    layer, wanted = table(), TABLE.copy()
    optimizer = paddle.optimizer.SGD(0.1, layer.parameters(), grad_clip=nn.ClipGradByValue(1.0, 0.5))
    for ids in BATCHES:
        loss_of(layer, T(ids)).backward()
        wanted -= 0.1 * layer.weight.grad.to_dense().numpy().clip(0.5, 1.0)
        optimizer.step()
        optimizer.clear_grad()
    assert_allclose(layer.weight.numpy(), wanted, atol=1e-6)
