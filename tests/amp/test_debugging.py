"""Operator statistics, and finding the op that made a NaN."""

import sys

import numpy as np
import pytest

import opsmith as paddle
from opsmith import amp, nn, static
from opsmith.amp import debugging
from opsmith.amp.debugging import DebugMode, NonFiniteError, TensorCheckerConfig
from opsmith.nn import functional as F
from tests.optimizers.kit import make, parameter


@pytest.fixture(autouse=True)
def no_checker_afterwards():
    yield
    debugging.disable_tensor_checker()


def counts(*names):
    table = paddle.base.core.get_low_precision_op_list()
    return [table.get(name) for name in names]


def line_of(offset):
    return f"{__file__}:{sys._getframe(1).f_lineno + offset}: "


@pytest.mark.parametrize(("level", "add"), [("O1", "0,0,3,0"), ("O2", "3,0,0,0")])
def test_eager_counts_see_through_fusion_gradients_and_replayed_steps(level, add, capsys):
    net = nn.Linear(2, 2)
    net, optimizer = amp.decorate(net, make("AdamW", net.parameters()), level)

    def step():
        with amp.auto_cast(level=level):
            net(paddle.ones([1, 2])).sum().backward()
        optimizer.step()

    step()
    with debugging.collect_operator_stats():
        for _ in range(3):
            step()
    step()
    assert counts("matmul_v2", "elementwise_add", "linear") == ["3,0,0,0", add, None]
    assert sum(map(int, counts("adamw_")[0].split(","))) == 6
    assert ["matmul_v2", "3", "0", "0", "0"] in [line.split() for line in capsys.readouterr().out.splitlines()]


def test_a_program_counts_what_runs_and_can_be_counted_unrun(capsys):
    with static.program_guard(main := static.Program()), amp.auto_cast(dtype="bfloat16"):
        x = static.data("x", [1, 1])
        x.stop_gradient = False
        _, y = static.nn.while_loop(lambda i, y: i < 3, lambda i, y: [i + 1, F.relu(y @ x)], [0, x])
        (grad,) = static.gradients(y, x)
    executor = static.Executor()
    plain = executor.run(main, {"x": [[2.0]]}, [y, grad])
    with debugging.collect_operator_stats():
        assert executor.run(main, {"x": [[2.0]]}, [y, grad]) == plain
    assert counts("pd_op.matmul", "pd_op.relu", "pd_op.matmul_grad") == ["0,3,0,0"] * 3
    table = static.amp.debugging.collect_operator_stats(main, print_subblocks=True)
    assert table["pd_op.matmul"] == table["pd_op.matmul_grad"] == [0, 1, 0, 0]
    assert "in block 1" in capsys.readouterr().out


def test_flags_turn_the_tools_on():
    paddle.set_flags({"FLAGS_low_precision_op_list": 1, "FLAGS_check_nan_inf": True})
    with pytest.raises(NonFiniteError, match="log"):
        paddle.log(paddle.zeros([1]))
    assert paddle.get_flags("FLAGS_check_nan_inf") == {"FLAGS_check_nan_inf": True}
    paddle.set_flags({"FLAGS_low_precision_op_list": 0})
    assert counts("log") == ["0,0,1,0"]
    with pytest.raises(ValueError, match="no flag 'FLAGS_nothing'"):
        paddle.set_flags({"FLAGS_check_nan_inf": False, "FLAGS_nothing": 1})
    assert paddle.get_flags(["FLAGS_check_nan_inf"])["FLAGS_check_nan_inf"]


@pytest.mark.parametrize("mode", ["eager", "to_static", "program"])
def test_the_checker_names_the_first_op_and_its_line(mode):
    def function(x):
        y = paddle.sqrt(x - 2)
        return paddle.exp(y) * 2

    line = line_of(-3)
    debugging.enable_tensor_checker(TensorCheckerConfig(True))
    with pytest.raises(NonFiniteError, match=r"sqrt: its result 'out', float32\[2\] has 1 NaN and 0 inf") as caught:
        if mode == "program":
            with static.program_guard(main := static.Program()):
                y = function(static.data("x", [2]))
            static.Executor().run(main, {"x": [1.0, 3.0]}, [y])
        else:
            (function if mode == "eager" else paddle.jit.to_static(function))(paddle.to_tensor([1.0, 3.0]))
    assert str(caught.value).startswith(line)
    assert "paddle.sqrt(x - 2)" in str(caught.value)


@pytest.mark.parametrize("traced", [False, True])
def test_the_checker_names_the_op_whose_gradient_overflowed(traced):
    debugging.enable_tensor_checker(TensorCheckerConfig(True, checked_op_list=["sqrt"]))
    y = (paddle.jit.to_static(paddle.sqrt) if traced else paddle.sqrt)(parameter([0.0]))
    with pytest.raises(NonFiniteError, match="in the gradient of sqrt"):
        y.backward()


def test_the_checker_sees_optimizer_steps_and_casts():
    weight = parameter([1.0])
    optimizer = make("SGD", [weight], 1e30)
    weight.grad = paddle.zeros([1])
    optimizer.step()
    debugging.enable_tensor_checker(TensorCheckerConfig(True))
    weight.grad = paddle.full([1], 1e30)
    with pytest.raises(NonFiniteError, match="sgd_"):
        optimizer.step()
    with pytest.raises(NonFiniteError, match=r"cast: .*float16"), amp.auto_cast():
        weight.grad @ weight.grad


def test_masks_pass_and_bad_data_does_not():
    debugging.enable_tensor_checker(TensorCheckerConfig(True))
    assert F.softmax(paddle.ones([2]) + paddle.concat([paddle.zeros([1]), paddle.full([1], -np.inf)])).tolist() == [
        1,
        0,
    ]
    with pytest.raises(NonFiniteError, match=r"relu: .* its input 'x' was not finite either"):
        F.relu(paddle.to_tensor([np.inf]))


def test_modes_lists_and_steps(tmp_path, capsys):
    x = paddle.to_tensor([100.0])
    config = TensorCheckerConfig(True, DebugMode.CHECK_NAN_INF, tmp_path, skipped_op_list=["log"], debug_step=[2, 4])
    for _ in range(5):
        debugging.enable_tensor_checker(config)
        x.exp(), (-x).log()
    (log,) = tmp_path.iterdir()
    assert (log.read_text().count("exp: "), log.read_text().count("log: ")) == (2, 0)
    debugging.enable_tensor_checker(TensorCheckerConfig(True, DebugMode.CHECK_ALL_FOR_OVERFLOW))
    x.square(), x.pow(3)
    assert [line.split(": ")[1] for line in capsys.readouterr().err.splitlines() if "cannot hold" in line] == ["pow"]


def test_check_numerics(capsys):
    x = parameter([0.0, 1.0, 4.0])
    stats, values = debugging.check_numerics(x.sqrt(), "sqrt", "root")
    assert (stats.tolist(), values.tolist()) == ([0, 0, 1], [2, 0, 1])
    with pytest.raises(NonFiniteError, match=r"the result of log: float32\[3\] has 0 NaN and 1 inf") as caught:
        debugging.check_numerics(x.log())
    assert str(caught.value).startswith(line_of(-1))
    checked = paddle.jit.to_static(lambda x: debugging.check_numerics(x, "mine", "x", DebugMode.CHECK_NAN_INF)[0])
    assert [checked(y).tolist() for y in (x.sqrt(), x.log())] == [[0, 0, 1], [0, 1, 1]]
    assert capsys.readouterr().err.count("'x' of mine") == 1


def test_an_outer_block_counts_through_an_inner_one():
    x = paddle.ones([2])
    with debugging.collect_operator_stats():
        paddle.add(x, x)
        with debugging.collect_operator_stats():
            paddle.add(x, x)
        paddle.add(x, x)
    paddle.add(x, x)
    assert paddle.base.core.get_low_precision_op_list() == {"elementwise_add": "0,0,3,0"}
