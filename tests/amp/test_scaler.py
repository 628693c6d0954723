"""Loss scaling and master weights, with every optimizer and in every mode."""

import numpy as np
import pytest

import opsmith as paddle
from opsmith import _C_ops, amp, nn, static
from tests.optimizers.kit import count_hook_calls, every_optimizer, make, normal, parameter, values

every_mode = pytest.mark.parametrize("mode", ["eager", "to_static", "program"])


def linear():
    attrs = [paddle.ParamAttr(initializer=nn.initializer.Assign(normal(0, shape))) for shape in ((3, 2), (2,))]
    return nn.Linear(3, 2, *attrs)


def trainer(mode, name, level="O2", scaler=None, **options):
    """A function that takes a step on an array and returns the parameters, with its optimizer and scaler."""
    scaler = scaler or amp.GradScaler(init_loss_scaling=64.0)

    def parts():
        layer = linear()
        return amp.decorate(layer, make(name, layer.parameters(), 0.01, **options), level, master_grad=True)

    def loss_of(layer, x):
        with amp.auto_cast(level=level):
            return scaler.scale(layer(x).mean())

    if mode == "program":
        scope, executor = static.Scope(), static.Executor()
        with static.program_guard(main := static.Program(), startup := static.Program()):
            layer, optimizer = parts()
            scaler.minimize(optimizer, loss_of(layer, static.data("x", [-1, 3])))
        executor.run(startup, scope=scope)

        def run(x):
            executor.run(main, {"x": x}, scope=scope)
            return values(scope.variables.values())

        return run, scaler
    layer, optimizer = parts()

    def step(x):
        loss_of(layer, x).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()

    stepper = paddle.jit.to_static(step) if mode == "to_static" else step

    def run(x):
        stepper(paddle.to_tensor(x))
        state = [x for x in optimizer.state_dict().values() if isinstance(x, paddle.Tensor)]
        return values([*layer.parameters(), *state])

    return run, scaler


def batch(seed, spoiler=0.0):
    x = normal(seed, (4, 3))
    x[1, 2] += spoiler
    return x


@every_mode
@every_optimizer
def test_a_skipped_step_leaves_no_trace(name, mode):
    options = {"grad_clip": nn.ClipGradByGlobalNorm(0.5)}
    (spoiled, scaler), (clean, _) = trainer(mode, name, **options), trainer(mode, name, **options)
    start = spoiled(batch(9, np.inf))
    assert scaler.step_was_skipped()
    for seed, spoiler in enumerate([np.nan, -np.inf, np.inf]):
        after = spoiled(batch(seed))
        assert not scaler.step_was_skipped()
        np.testing.assert_allclose(after, clean(batch(seed)), rtol=1e-6)
        np.testing.assert_array_equal(spoiled(batch(seed, spoiler)), after)
    assert not np.array_equal(start, after)
    assert scaler.get_loss_scaling() == 4


@every_optimizer
def test_the_modes_agree_and_follow_float32(name):
    ends = []
    for mode, level in [("eager", "O0"), ("eager", "O2"), ("to_static", "O2"), ("program", "O2")]:
        run, _ = trainer(mode, name, level)
        ends.append([run(batch(seed)) for seed in range(3)][-1][:8])
    np.testing.assert_allclose(ends[1], ends[0], atol=3e-3)
    np.testing.assert_array_equal(ends[2], ends[1])
    np.testing.assert_array_equal(ends[3], ends[1])


def test_scaled_steps_are_replayed_and_plain_ones_are_not_skipped():
    weight, scaler = parameter([1.0]), amp.GradScaler(init_loss_scaling=2.0, use_dynamic_loss_scaling=False)
    calls = count_hook_calls(optimizer := make("SGD", [weight], 1.0))
    for grad in (2.0, 2.0, 2.0, np.inf):
        weight.grad = paddle.to_tensor([grad])
        scaler.step(optimizer)
        scaler.update()
    assert (weight.item(), len(calls), scaler.get_loss_scaling()) == (-2, 1, 2)
    weight.grad = paddle.to_tensor([1.0])
    optimizer.step()
    assert weight.item() == -3


@pytest.mark.parametrize("traced", [False, True])
def test_an_optimizer_of_the_users_own_is_skipped_too(traced):
    class Counting(paddle.optimizer.Optimizer):
        def _create_accumulators(self, block, parameters):
            self._add_accumulators(parameters, steps=0.0)

        def _append_optimize_op(self, block, pair):
            steps = _C_ops.scale_(self._get_accumulator("steps", pair[0]), 1.0, 1.0)
            pair[0].subtract_(pair[1] / steps)

    weight, scaler = parameter([0.0]), amp.GradScaler()
    optimizer = Counting(1.0, [weight])

    def step(x):
        scaler.minimize(optimizer, (loss := scaler.scale((weight * x).sum()), loss.backward())[0])
        optimizer.clear_grad()

    run = paddle.jit.to_static(step) if traced else step
    for x in (np.inf, 4.0, np.nan, 4.0):
        run(paddle.to_tensor([x]))
    assert weight.item() == -6


def test_a_skip_flag_survives_the_text_form():
    with static.program_guard(main := static.Program(), static.Program()):
        layer = linear()
        amp.GradScaler().minimize(make("Momentum", None), layer(static.data("x", [1, 3])).sum())
    main.verify()
    parsed = static.Program.parse(str(main))
    assert str(parsed) == str(main)
    assert all(op._skip().dtype == "bool" for op in parsed.global_block().ops if op.name() == "pd_op.momentum_")


def test_the_largest_scale_stays_finite_and_steps_go_on():
    weight = parameter([1.0])
    optimizer = paddle.optimizer.AdamW(0.5, parameters=[weight], weight_decay=1.0)
    scaler = amp.GradScaler(init_loss_scaling=2.0**127, incr_every_n_steps=1)
    for _ in range(5):
        scaler.scale((weight * 0).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
    assert (scaler.get_loss_scaling(), weight.item()) == (2.0**127, 0.5**5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_a_single_bad_gradient_is_found_anywhere(dtype, bad):
    scale, size = paddle.ones([1]), 100_003
    largest = paddle.finfo(dtype).max
    for position in (None, 0, 16_383, 16_384, size - 1):
        grads = [paddle.full([3], -largest, dtype), paddle.zeros([0]), paddle.full([size], largest, dtype)]
        if position is not None:
            grads[2][position] = bad
        assert _C_ops.check_finite_and_unscale_(grads, scale)[1].item() is (position is not None)


def test_two_optimizers_share_one_scale():
    a, b, scaler = parameter([1.0]), parameter([1.0]), amp.GradScaler(init_loss_scaling=8.0)
    first, second = make("SGD", [a], 1.0), make("SGD", [b], 1.0)
    scaler.scale(a * 0.5 + b * np.inf).backward()
    scaler.unscale_(first)
    assert a.grad.item() == 0.5
    with pytest.raises(RuntimeError, match=r"unscale_\(\) has been called"):
        scaler.unscale_(first)
    scaler.step(first)
    scaler.step(second)
    with pytest.raises(RuntimeError, match=r"step\(\) has been called"):
        scaler.step(first)
    scaler.update()
    assert (a.item(), b.item(), scaler.get_loss_scaling()) == (0.5, 1, 4)
    assert [scaler.step_was_skipped(x) for x in (first, second, None)] == [False, True, True]


def test_the_state_resumes_from_a_file(tmp_path):
    run, scaler = trainer("eager", "SGD", scaler=amp.GradScaler(True, 8.0, 4.0, 0.25, 2, 2))
    run(batch(0))
    paddle.save(scaler.state_dict(), tmp_path / "scaler")
    run, resumed = trainer("to_static", "SGD")
    run(batch(0))
    state = paddle.load(tmp_path / "scaler")
    for wrong in ({}, state | {"scale": -1.0}, state | {"extra": 1}):
        with pytest.raises(ValueError, match="GradScaler"):
            resumed.load_state_dict(wrong)
    assert resumed.get_loss_scaling() == 64
    resumed.load_state_dict(state)
    run(batch(1))
    assert resumed.get_loss_scaling() == 32


def test_a_disabled_scaler_only_steps():
    weight, scaler = parameter([1.0]), amp.GradScaler(False)
    assert scaler.scale(weight) is weight
    weight.backward()
    scaler.step(make("SGD", [weight], 1.0))
    scaler.update()
    assert (weight.item(), scaler.state_dict(), scaler.step_was_skipped()) == (0, {}, False)


@pytest.mark.parametrize(
    "options",
    [
        {"init_loss_scaling": 0},
        {"init_loss_scaling": 1e39},
        {"incr_ratio": 1},
        {"decr_ratio": 1},
        {"incr_every_n_steps": 0.5},
    ],
)
def test_bad_settings(options):
    with pytest.raises(ValueError, match="must be a"):
        amp.GradScaler(**options)


def test_only_an_optimizer_can_have_skipped_a_step():
    with pytest.raises(TypeError, match="must be an Optimizer"):
        amp.GradScaler().step_was_skipped(linear())
