"""Recurrent layers, sequence losses and decoders: in programs, in half precision, and at their edges."""

import numpy as np
import pytest

import opsmith
from opsmith import jit, nn, static
from opsmith.nn import functional as F


class Doubling(nn.GRUCell):
    def forward(self, inputs, states=None):
        output, states = super().forward(inputs, states)
        return {"doubled": 2 * output}, states


class Wrapped(nn.Layer):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x, lengths):
        outputs, states = self.inner(x, None, lengths)
        return outputs["doubled"] if isinstance(outputs, dict) else outputs, states[0]


LAYERS = {
    "LSTM": lambda: nn.LSTM(3, 2, 2, "bidirect"),
    "projected": lambda: nn.LSTM(3, 3, proj_size=2),
    "own cell": lambda: nn.RNN(Doubling(3, 2), is_reverse=True),
}


def results_and_gradients(function, layer, x, lengths):
    outputs, state = function(x, lengths)
    grads = opsmith.grad((outputs * outputs).sum() + state.sum(), [x, *layer.parameters()])
    return [value.numpy() for value in (outputs, state, *grads)]


@pytest.mark.parametrize("name", LAYERS)
def test_one_trace_serves_any_number_of_steps(name):
    layer, programs = Wrapped(LAYERS[name]()), set()
    specs = [static.InputSpec([None, None, 3]), static.InputSpec([None], "int64")]
    traced = jit.to_static(layer.forward, input_spec=specs)
    for lengths in [4, 2], [1]:
        x, lengths = opsmith.randn([len(lengths), max(lengths), 3]), opsmith.to_tensor(lengths)
        x.stop_gradient = False
        found, expected = (results_and_gradients(function, layer, x, lengths) for function in (traced, layer))
        for actual, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, atol=1e-5)
        programs.add(traced.main_program)
    assert len(programs) == 1


def test_a_program_trains_a_network():
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup):
        outputs, _ = nn.GRU(3, 2, 2, dropout=0.1)(static.data("x", [-1, -1, 3]))
        loss = ((outputs - 0.5) ** 2).mean()
        opsmith.optimizer.SGD(0.5).minimize(loss)
    executor, x = static.Executor(), np.ones((2, 4, 3), "float32")
    executor.run(startup)
    losses = [executor.run(main, {"x": x}, [loss])[0] for _ in range(60)]
    assert outputs.shape == [-1, -1, 2]
    assert losses[-1] < losses[0] / 4


def test_a_saved_network_loads(tmp_path):
    layer, x, lengths = Wrapped(nn.GRU(3, 2)), opsmith.randn([2, 4, 3]), opsmith.to_tensor([4, 2])
    jit.save(layer, str(tmp_path / "gru"), [static.InputSpec([None, None, 3]), static.InputSpec([None], "int64")])
    np.testing.assert_allclose(jit.load(str(tmp_path / "gru"))(x, lengths)[0], layer(x, lengths)[0].numpy(), atol=1e-6)


@pytest.mark.parametrize(("level", "dtype"), [("O1", "float32"), ("O2", "bfloat16")])
def test_mixed_precision(level, dtype):
    layer, x = nn.LSTM(3, 2), opsmith.randn([2, 4, 3])
    expected = layer(x)[0].numpy()
    layer = opsmith.amp.decorate(layer, level=level, dtype="bfloat16")
    with opsmith.amp.auto_cast(level=level, dtype="bfloat16"):
        outputs, _ = layer(x.astype("bfloat16"))
    outputs.sum().backward()
    assert outputs.dtype == layer.weight_hh_l0.grad.dtype == dtype
    np.testing.assert_allclose(outputs.astype("float32").numpy(), expected, atol=0.02)


def test_dropout_comes_between_the_layers_and_only_in_training():
    layer, x = nn.GRU(3, 3, 2, dropout=1.0), opsmith.randn([2, 4, 3])
    np.testing.assert_allclose(layer(x)[0].numpy(), layer[1](opsmith.zeros_like(x))[0].numpy(), atol=1e-6)
    np.testing.assert_allclose(layer.eval()(x)[0].numpy(), layer[1](layer[0](x)[0])[0].numpy(), atol=1e-6)


def test_padding_may_hold_anything():
    layer, x = Wrapped(nn.LSTM(3, 2, 2, "bidirect")), np.ones((2, 4, 3), "float32")
    runs = []
    for x[1, 2:] in 0, np.nan:
        inputs = opsmith.to_tensor(x, stop_gradient=False), opsmith.to_tensor([4, 2])
        runs.append(results_and_gradients(layer, layer, *inputs))
    for clean, padded in zip(*runs, strict=True):
        np.testing.assert_array_equal(padded, clean)


def test_a_hook_on_a_cell_sees_every_step():
    layer, calls = nn.RNN(nn.GRUCell(3, 2)), []
    layer.cell.register_forward_pre_hook(lambda cell, inputs: calls.append(inputs[0].shape))
    layer(opsmith.ones([2, 4, 3]))
    assert calls == [[2, 3]] * 4


def test_ctc_of_a_long_and_unlikely_label_does_not_underflow():
    steps = 400
    logits = opsmith.to_tensor(np.tile([30.0, 0, 0], (steps, 1, 1)), "float32", stop_gradient=False)
    label, length = opsmith.to_tensor([[1, 2] * (steps // 2)], "int32"), opsmith.to_tensor([steps])
    loss = F.ctc_loss(logits, label, length, length, reduction="sum")
    loss.backward()
    assert loss.item() == pytest.approx(30 * steps)
    np.testing.assert_allclose(logits.grad[:2, 0], [[1, -1, 0], [1, 0, -1]], atol=1e-5)


@pytest.mark.parametrize(("zero_infinity", "expected"), [(False, np.inf), (True, 0)])
def test_ctc_of_a_label_with_no_chance(zero_infinity, expected):
    logits = opsmith.to_tensor([[[0, -np.inf]]] * 2, "float32", stop_gradient=False)
    loss = F.ctc_loss(logits, *map(opsmith.to_tensor, ([[1]], [2], [1])), zero_infinity=zero_infinity)
    loss.backward()
    assert loss.item() == expected
    assert not logits.grad.numpy().any()


@pytest.mark.parametrize("step", range(4))
def test_ctc_passes_a_nan_on(step):
    logits = np.zeros((4, 1, 3), "float32")
    logits[step, 0, 2] = np.nan
    assert F.ctc_loss(*map(opsmith.to_tensor, (logits, [[1, 2]], [4], [2]))).isnan()


def test_lengths_beyond_the_tensors_are_refused():
    label, one, long = (opsmith.to_tensor(values) for values in ([[1]], [1], [3]))
    for refused in (
        lambda: F.ctc_loss(opsmith.zeros([2, 1, 2]), label, long, one),
        lambda: F.ctc_loss(opsmith.zeros([2, 1, 2]), label, one, long),
        lambda: F.rnnt_loss(opsmith.zeros([1, 2, 2, 2]), label, long, one),
        lambda: opsmith._C_ops.edit_distance(label, label, one, long),
        lambda: opsmith.text.viterbi_decode(opsmith.zeros([1, 2, 2]), opsmith.zeros([2, 2]), long),
    ):
        with pytest.raises(ValueError, match="lengths"):
            refused()


def test_beam_search_in_a_program():
    parts = nn.LayerList([nn.GRUCell(4, 4), nn.Embedding(6, 4), nn.Linear(4, 6)])

    def decode(states):
        decoder = nn.BeamSearchDecoder(parts[0], 0, 1, 3, parts[1], parts[2])
        tokens, last, lengths = nn.dynamic_decode(decoder, states, 4, return_length=True)
        return tokens, last.log_probs, lengths

    states, traced = opsmith.randn([2, 4]), jit.to_static(decode, input_spec=[static.InputSpec([None, 4])])
    for actual, expected in zip(traced(states), decode(states), strict=True):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), atol=1e-5)
    assert "while" in str(traced.main_program)


def test_a_decoder_of_your_own_keeps_finished_states():
    class Countdown(nn.decode.Decoder):
        def initialize(self, inits):
            return inits, inits, inits <= 0

        def step(self, time, inputs, states):
            return states, states - 1, inputs, states == 1

    start = opsmith.to_tensor([1, 3])
    outputs, states, lengths = nn.dynamic_decode(Countdown(), start, impute_finished=True, return_length=True)
    assert (outputs.tolist(), states.tolist(), lengths.tolist()) == ([[1, 0, 0], [3, 2, 1]], [0, 0], [1, 3])
