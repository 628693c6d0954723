"""Which dtype each op runs in, in every mode."""

import threading

import numpy as np
import pytest

import opsmith as paddle
from opsmith import _C_ops, amp, nn, static
from opsmith.nn import functional as F
from tests.optimizers.kit import normal, parameter

both_dtypes = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
SETTINGS = {
    "O0": ({"level": "O0"}, ""),
    "disabled": ({"enable": False}, ""),
    "OD": ({"level": "OD"}, "product"),
    "O1": ({"level": "O1"}, "product relu both_low"),
    "O2": ({"level": "O2"}, "product relu both_low exp norm"),
    "no promotion": ({"level": "O2", "use_promote": False}, "product linear relu both_low mixed exp norm joined"),
    "white add": ({"custom_white_list": ["elementwise_add"]}, "product linear relu both_low mixed"),
    "white linear": ({"custom_white_list": {"linear"}}, "product linear relu both_low"),
    "black matmul": ({"level": "O2", "custom_black_list": ["matmul_v2"]}, ""),
    "black by IR name": ({"level": "O2", "custom_black_list": ("pd_op.exp", "relu")}, "product both_low norm"),
}


def probes(x, bias):
    low = paddle.matmul(x, x)
    return {
        "product": low,
        "linear": F.linear(x, x, bias),
        "relu": F.relu(low),
        "both_low": low + low,
        "mixed": low + x,
        "exp": paddle.exp(low),
        "norm": F.layer_norm(low, 4, bias, bias),
        "joined": paddle.concat([low, x]),
        "view": x.reshape([-1]),
        "copy": x.clone(),
        "like": paddle.zeros_like(x),
    }


def ops_of(program):
    return [op.name() for op in program.global_block().walk()]


@both_dtypes
@pytest.mark.parametrize("name", SETTINGS)
def test_every_mode_follows_the_same_rules(name, dtype):
    options, lowered = SETTINGS[name]
    arrays = normal(0, (4, 4)) / 2, normal(1, 4)
    with amp.auto_cast(dtype=dtype, **options):
        eager = probes(*map(paddle.to_tensor, arrays))
        traced = paddle.jit.to_static(probes)(*map(paddle.to_tensor, arrays))
        with static.program_guard(main := static.Program()):
            built = probes(static.data("x", [-1, 4]), static.data("bias", [4]))
    fetched = static.Executor().run(main, dict(zip(("x", "bias"), arrays, strict=True)), list(built.values()))
    assert {key: x.dtype for key, x in eager.items()} == {
        k: dtype if k in lowered.split() else "float32" for k in eager
    }
    for key, array in zip(eager, fetched, strict=True):
        for other in (array, traced[key].numpy()):
            assert other.dtype == eager[key].numpy().dtype
            np.testing.assert_allclose(other.astype("f4"), eager[key].numpy().astype("f4"), rtol=2e-2, atol=2e-2)


def test_blocks_nest_and_end_even_on_an_error():
    x, seen = paddle.ones([2, 2]), []
    with pytest.raises(KeyError), amp.auto_cast(dtype="bfloat16"):
        with amp.auto_cast(dtype=paddle.float16):
            seen += [(x @ x).dtype, amp.get_autocast_dtype()]
            with amp.auto_cast(False):
                seen += [(x @ x).dtype, amp.is_autocast_enabled()]
        seen += [(x @ x).dtype, amp.is_autocast_enabled()]
        raise KeyError
    assert seen == ["float16", "float16", "float32", False, "bfloat16", True]
    assert (x @ x).dtype == "float32"
    assert amp.auto_cast()(lambda: x @ x)().dtype == "float16"


def test_each_thread_has_its_own_setting():
    x, seen = paddle.ones([2, 2]), []
    with amp.auto_cast():
        (thread := threading.Thread(target=lambda: seen.append((x @ x).dtype))).start()
        thread.join()
    assert seen == ["float32"]


def test_doubles_integers_and_in_place_ops_are_left_alone():
    x, counts = paddle.ones([2, 2]), paddle.ones([2, 2], "int64")
    with amp.auto_cast(level="O2", use_promote=False):
        assert (x.astype("float64") @ x.astype("float64")).dtype == "float64"
        assert (counts @ counts).dtype == "int64"
        x[0][1] = 5
        assert x.add_(paddle.full([], 2**-20)) is x
    assert x.dtype == "float32"
    assert x[0].tolist() == [1 + 2**-20, 5 + 2**-20]


@pytest.mark.parametrize("inside", [False, True])
def test_a_gradient_has_the_dtypes_of_its_forward_call_wherever_it_is_taken(inside):
    x = parameter(np.full((1, 1), 1 + 2**-20))
    with amp.auto_cast(custom_white_list=["multiply"]):
        with amp.auto_cast(False):
            loss = (x @ x).sum()
        if inside:
            loss.backward(retain_graph=True)
            assert paddle.grad(loss, x)[0].item() == 2 + 2**-19
    if not inside:
        loss.backward()
    assert x.grad.item() == 2 + 2**-19


def test_a_forward_after_a_step_in_the_same_block_uses_the_new_weights():
    weight, x = parameter(np.ones((1, 1))), paddle.ones([1, 1])
    optimizer = paddle.optimizer.SGD(0.25, parameters=[weight])
    with amp.auto_cast():
        (x @ weight).backward()
        optimizer.step()
        assert (x @ weight).item() == 0.75
    assert weight.dtype == weight.grad.dtype == "float32"


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"level": "O3"}, ValueError, "level must be one of"),
        ({"dtype": "float32"}, ValueError, "float16 or bfloat16"),
        ({"dtype": "half-ish"}, ValueError, "float16 or bfloat16"),
        ({"custom_white_list": ["matmull"]}, ValueError, "no op called 'matmull'; did you mean 'matmul'"),
        ({"custom_black_list": "matmul"}, TypeError, "a list or a set of op names"),
        ({"custom_white_list": ["matmul"], "custom_black_list": ["matmul_v2"]}, ValueError, "matmul is in both"),
        ({"use_promote": False}, UserWarning, "is for level O2"),
        ({"custom_white_list": ["reshape2"]}, UserWarning, "never cast"),
    ],
)
def test_bad_settings(options, error, words):
    with pytest.raises(error, match=words):
        amp.auto_cast(**options)


def test_a_bad_call_keeps_its_own_error():
    with amp.auto_cast():
        with pytest.raises(TypeError, match="matmul: argument 'y'"):
            _C_ops.matmul(paddle.ones([2]), "y")
        with pytest.raises(TypeError, match="linear: argument 'weight'"):
            _C_ops.linear(paddle.ones([2]), None, None)


def test_the_state_round_a_call_selects_its_trace():
    net, x = paddle.jit.to_static(nn.Linear(2, 2, bias_attr=False)), paddle.ones([1, 2])
    seen = []
    for options in [{"enable": False}, {}, {"dtype": "bfloat16"}, {"custom_black_list": ["matmul"]}] * 2:
        with amp.auto_cast(**options):
            seen.append((net(x).dtype, net.forward.main_program))
    assert [dtype for dtype, _ in seen[:4]] == ["float32", "float16", "bfloat16", "float32"]
    assert seen[4:] == seen[:4]


def test_a_block_inside_a_traced_function_casts_just_that_part():
    @amp.auto_cast()
    def rough(x):
        return x @ x

    function = paddle.jit.to_static(lambda x: (x @ x, rough(x), x @ x))
    assert [y.dtype for y in function(paddle.ones([2, 2]))] == ["float32", "float16", "float32"]
    assert ops_of(function.main_program).count("pd_op.cast") == 2


@pytest.mark.parametrize("sign", [1.0, -1.0])
@pytest.mark.parametrize("start_low", [False, True])
def test_paths_that_differ_in_precision_meet_in_float32(sign, start_low):
    def function(x, turns):
        y = x @ x if x.sum() > 0 else x
        z = x @ x if start_low else x
        for _ in range(turns):
            z = z + x if start_low else z @ x
        return y, z

    x, turns = parameter(np.eye(2) * sign * 2), paddle.to_tensor(2)
    with amp.auto_cast():
        eager, traced = function(x, turns), paddle.jit.to_static(function)(x, turns)
    for a, b in zip(eager, traced, strict=True):
        assert b.dtype == "float32"
        assert a.tolist() == b.tolist()
        assert paddle.grad(a, x, retain_graph=True)[0].tolist() == paddle.grad(b, x, retain_graph=True)[0].tolist()


def test_cond_and_while_loop_meet_in_float32():
    with static.program_guard(main := static.Program()), amp.auto_cast():
        x = static.data("x", [1, 1])
        y = static.nn.cond(x.sum() > 0, lambda: x @ x, lambda: x)
        (z,) = static.nn.while_loop(lambda z: z.sum() < 10, lambda z: z + x, [x @ x])
    assert [a.item() for a in static.Executor().run(main, {"x": [[2.0]]}, [y, z])] == [4, 10]
    assert y.dtype == z.dtype == "float32"


def test_a_loaded_model_is_cast_like_its_source(tmp_path):
    net, x = nn.Linear(2, 2, bias_attr=False), paddle.ones([1, 2])
    paddle.jit.save(net, str(tmp_path / "net"), [static.InputSpec([1, 2])])
    loaded = paddle.jit.load(str(tmp_path / "net"))
    assert loaded(x).dtype == "float32"
    with amp.auto_cast():
        assert loaded(x).dtype == "float16"
        assert loaded(x).tolist() == net(x).tolist()


@both_dtypes
@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("use_promote", [True, False])
@pytest.mark.slow
def test_layers_run_and_stay_near_float32(level, dtype, use_promote):
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            self.words, self.attention = nn.Embedding(9, 8), nn.MultiHeadAttention(8, 2)
            self.norms = nn.Sequential(nn.LayerNorm(8), nn.GELU(), nn.RMSNorm(8), nn.Linear(8, 8))
            self.image = nn.Sequential(
                nn.Conv2D(1, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.Conv2DTranspose(4, 2, 2), nn.BatchNorm2D(2)
            )

        def forward(self, ids):
            x = self.words(ids)
            x = self.norms(x + self.attention(x, attn_mask=paddle.zeros([4, 4])))
            logits = F.adaptive_avg_pool2d(self.image(x.unsqueeze(1)), 2).flatten(1)
            terms = F.mse_loss(logits, paddle.zeros([3, 8])), F.normalize(logits).abs().mean()
            return F.cross_entropy(logits, ids[:, 0] % 8) + terms[0] + terms[1]

    paddle.seed(0)
    net, ids = Net(), paddle.randint(0, 9, [3, 4])
    exact = float(net(ids))
    amp.decorate(net, level=level, dtype=dtype)
    with amp.auto_cast(level=level, dtype=dtype, use_promote=use_promote or level == "O1"):
        loss = net(ids)
    loss.backward()
    assert float(loss) == pytest.approx(exact, rel=0.03)
    assert all(p.grad.dtype == p.dtype and paddle.isfinite(p.grad).all() for p in net.parameters() if p.trainable)


def test_a_block_can_be_kept_and_entered_again():
    block = amp.auto_cast()
    for _ in range(2):
        with block:
            with block:
                pass
            assert amp.is_autocast_enabled()
        assert not amp.is_autocast_enabled()


def test_a_decorated_generator_is_cast_and_its_consumer_is_not():
    @amp.auto_cast()
    def products(x):
        yield x @ x
        yield x @ x

    x = paddle.ones([2, 2])
    assert [(y.dtype, (x @ x).dtype) for y in products(x)] == [("float16", "float32")] * 2


def test_the_decorator_needs_parentheses():
    with pytest.raises(TypeError, match="parentheses"):
        amp.auto_cast(lambda: None)
