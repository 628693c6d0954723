"""Programs written as Paddle's own tests write them, in both libraries."""

import contextlib

import numpy as np
import pytest

import opsmith
from opsmith.base import flags
from tests.peers.harness import LIBRARIES, paddle
from tests.peers.test_signatures import differences

pytestmark = pytest.mark.filterwarnings("ignore:.*place. interface", "ignore:(?s).*is deprecated since")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 4, 3, 3)).astype("float32")
LABELS = np.array([[1], [0]])


@contextlib.contextmanager
def fresh_program(library):
    static = library.static
    with (
        library.pir_utils.IrGuard(),
        library.base.unique_name.guard(),
        static.scope_guard(static.Scope()),
        static.program_guard(main := static.Program(), static.Program()),
    ):
        yield main


def started(library, main):
    """An executor, with the same values in the parameters in both libraries."""
    executor = library.base.Executor(library.base.CPUPlace())
    executor.run(library.static.default_startup_program())
    for parameter in main.global_block().all_parameters():
        tensor = library.static.global_scope().find_var(parameter.name).get_tensor()
        values = np.random.default_rng(len(parameter.shape)).uniform(0.1, 0.5, parameter.shape)
        tensor.set(values.astype("float32"), library.CPUPlace())
    return executor


def agree(run):
    ours, theirs = (run(library) for library in LIBRARIES)
    for mine, peer in zip(ours, theirs, strict=True):
        assert (mine.shape, mine.dtype) == (peer.shape, peer.dtype)
        np.testing.assert_allclose(mine, peer, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kept", [1, 2, -1])
def test_fc_trains_from_a_data_feeder(kept):
    def run(library):
        with fresh_program(library) as main:
            x = library.static.data("x", [-1, 4, 3, 3])
            hidden = library.static.nn.fc(x, 5, kept, activation="tanh", name="first")
            loss = library.mean(library.static.nn.fc([hidden, hidden], 1, name="last"))
            library.optimizer.SGD(0.1).minimize(loss)
            executor, feeder = started(library, main), library.base.DataFeeder([x], library.CPUPlace())
            names = sorted(parameter.name for parameter in main.global_block().all_parameters())
            assert names == ["first.b_0", "first.w_0", "last.b_0", "last.w_0", "last.w_1"]
            reader = library.batch(lambda: ((row.ravel() / 9,) for row in (*X, *X)), 2)
            return [x for batch in reader() for x in executor.run(main, feeder.feed(batch), [[loss, hidden]])]

    agree(run)


def test_metrics_and_switches():
    def run(library):
        with fresh_program(library) as main:
            static = library.static
            scores, label = static.data("scores", [2, 2]), static.data("label", [2, 1], "int64")
            index = static.data("index", [1], "int32")
            branches = {1: lambda: scores + 1, 4: lambda: scores * 2, 2: lambda: scores - 1}
            fetches = [static.accuracy(scores, label), *static.auc(scores, label, num_thresholds=7)]
            fetches.append(static.nn.switch_case(index, branches))
            fetches.append(static.nn.case([(index > 1, branches[1]), (index > 0, branches[2])], branches[4]))
            feed = {"scores": np.array([[0.2, 0.8], [0.4, 0.6]], "float32"), "label": LABELS}
            executor = started(library, main)
            return [x for i in range(4) for x in executor.run(main, feed | {"index": np.int32([i])}, fetches)]

    agree(run)


def test_paddles_checkpoint_of_a_program_loads(tmp_path):
    def run(library):
        with fresh_program(library) as main:
            out = library.static.nn.fc(library.static.data("x", X.shape), 3, name="only")
            if library is paddle:
                executor = started(library, main)
                library.static.save(main, str(tmp_path / "model"))
            else:
                library.static.load(main, tmp_path / "model", executor := library.static.Executor())
            return executor.run(main, {"x": X}, [out])

    np.testing.assert_allclose(run(paddle), run(opsmith), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("conv2d", {"num_filters": 6, "filter_size": 2, "padding": 1, "groups": 2, "act": "relu"}),
        ("conv2d_transpose", {"num_filters": 2, "output_size": [6, 7], "stride": 2, "padding": 1}),
        ("batch_norm", {"act": "relu"}),
        ("batch_norm", {"use_global_stats": True, "data_layout": "NHWC"}),
        ("layer_norm", {"begin_norm_axis": 2, "shift": False}),
        ("group_norm", {"groups": 2}),
        ("group_norm", {"groups": 2, "param_attr": "scale", "bias_attr": "shift"}),
        ("instance_norm", {"param_attr": "scale", "bias_attr": "shift"}),
        ("prelu", {"mode": "channel"}),
        ("prelu", {"mode": "element"}),
        ("spectral_norm", {"dim": 1, "power_iters": 2}),
    ],
)
def test_layers_as_functions(name, arguments):
    def run(library):
        with library.pir_utils.OldIrGuard(), library.base.unique_name.guard():  # most exist only in Paddle's older IR
            base = library.base
            with base.program_guard(main := base.Program(), base.Program()), base.scope_guard(base.core.Scope()):
                out = getattr(library.static.nn, name)(library.static.data("x", X.shape), **arguments)
                executor, parameters = started(library, main), main.all_parameters()
                shapes = [np.array([*parameter.name.encode(), *parameter.shape]) for parameter in parameters]
                return executor.run(main, {"x": X}, [out]) + shapes

    agree(run)


def test_signatures():
    paths = [f"static.nn.{name}" for name in opsmith.static.nn.__all__]
    paths += [f"static.{name}" for name in opsmith.static.__all__ if callable(getattr(opsmith.static, name))]
    paths += ["batch", "base.DataFeeder", "base.create_lod_tensor", "static.Executor.run"]
    known = {"static.Variable", "static.append_backward"}  # the one is not called, and the other lacks hooks
    assert {path for path in paths if differences(path)} == known


def test_flags_start_as_paddles():
    compared = 0
    for name, default in flags._DEFAULTS.items():
        if name == "enable_pir_in_executor":  # Paddle sets it when it runs a program
            continue
        with contextlib.suppress(ValueError):  # a build for the CPU lacks some
            (theirs,) = paddle.get_flags(f"FLAGS_{name}").values()
            assert default == pytest.approx(theirs), name
            compared += 1
    assert compared > 15
