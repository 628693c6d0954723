"""Recurrent layers, the losses and decoders of sequences, and the transformer."""

import numpy as np
import pytest

import opsmith
from tests.peers.harness import Fixed, call, compare, compare_function, find, observe, paddle, rounds


def compare_layer(name, build, arguments, run=lambda layer: layer):
    """Ours loads the state dict of Paddle's, whose keys and parameters must be in the same order."""
    layers = {library: build(library) for library in (paddle, opsmith)}
    state = {key: value.numpy() for key, value in layers[paddle].state_dict().items()}
    assert list(layers[opsmith].state_dict()) == list(state)
    layers[opsmith].set_state_dict(state)

    def seen(library):
        trained = [p for p in layers[library].parameters() if not p.stop_gradient]
        return observe(library, run(layers[library]), arguments, trained)

    compare(name, arguments, seen)


def singles(d, *shape):
    return d.floats(shape, -1, 1).astype("float32")


@pytest.mark.parametrize("name", ["SimpleRNN", "LSTM", "GRU"])
def test_networks(name):
    for turn, d in enumerate(rounds(name, 4)):
        layers, directions, time_major = d.between(1, 2), d.between(1, 2), d.flag()
        options = {"num_layers": layers, "direction": ["forward", "bidirect"][directions - 1], "time_major": time_major}
        if name == "SimpleRNN":
            options["activation"] = "relu" if turn < 2 else "tanh"
        if name == "LSTM" and turn >= 2:
            options["proj_size"] = 2
        sizes = [options.get("proj_size", 3), 3][: 1 + (name == "LSTM")]
        states = tuple(singles(d, layers * directions, 2, size) for size in sizes)
        if directions == 2 and "proj_size" not in options:
            states[0][1::2] = 0  # with lengths, Paddle's gradient of a reverse weight_hh takes these for zeros
        given = states if name == "LSTM" else states[0]
        x = singles(d, *((4, 2) if time_major else (2, 4)), 5)
        arguments = call(x, given, np.array([4, 2])) if turn % 2 else call(x)
        compare_layer(name, lambda library, o=options: getattr(library.nn, name)(5, 3, **o), arguments)


def test_a_checkpoint_with_a_fixed_bias_loads():
    x = singles(next(rounds("fixed")), 2, 4, 5)
    theirs, ours = (library.nn.GRU(5, 3, 2, bias_ih_attr=False) for library in (paddle, opsmith))
    assert ours.set_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()}) == ([], [])
    assert ours.weight_ih_l1 is ours[1].cell.weight_ih
    expected = paddle.to_tensor(x)
    for layer in theirs:  # Paddle's whole network would hand its op the parameters out of order
        expected, _ = layer(expected)
    np.testing.assert_allclose(ours(opsmith.to_tensor(x))[0].numpy(), expected.numpy(), atol=1e-5)


@pytest.mark.parametrize("name", ["SimpleRNNCell", "LSTMCell", "GRUCell"])
@pytest.mark.parametrize("is_subclass", [False, True])
def test_cells_in_both_directions(name, is_subclass):
    def build(library):
        kind = getattr(library.nn, name)
        kind = type("Own", (kind,), {}) if is_subclass else kind
        return library.nn.BiRNN(kind(5, 3), kind(5, 3))

    compare_layer(name, build, call(singles(next(rounds(name)), 2, 4, 5), None, np.array([4, 2])))


def ctc_loss(d):
    steps, batch, classes, tokens = d.between(3, 30), d.between(1, 4), d.between(2, 6), d.between(1, 12)
    blank = d.pick(0, classes - 1)
    labels = d.ints([batch, tokens], 0, classes - 2, "int32") + (blank == 0)
    lengths = d.ints([batch], 1, steps), d.ints([batch], 1, min(tokens, steps))
    options = d.some(reduction=d.pick("sum", "none"), norm_by_times=True, zero_infinity=True)
    return call(d.floats([steps, batch, classes]), labels, *lengths, blank, **options)


def rnnt_loss(d):
    batch, steps, tokens, classes = d.between(1, 3), d.between(1, 6), d.between(1, 4), d.between(3, 5)
    lengths = d.ints([batch], 1, steps, "int32"), d.ints([batch], 0, tokens, "int32")
    labels, scores = d.ints([batch, tokens], 1, classes - 2, "int32"), d.floats([batch, steps, tokens + 1, classes])
    options = d.some(blank=classes - 1, fastemit_lambda=0.25, reduction=d.pick("sum", "none"))
    return call(scores, labels, *lengths, **options)


def viterbi_decode(d):
    batch, steps, tags = d.between(1, 4), d.between(1, 8), d.between(2, 20)
    scores = Fixed(d.floats([batch, steps, tags])), Fixed(d.floats([tags, tags]))
    return call(*scores, d.ints([batch], 1, steps), d.flag())


def gru_unit(d):
    bias = d.pick(None, d.floats([1, 6]))
    return call(d.floats([3, 6]), d.floats([3, 2]), d.floats([2, 6]), bias, *d.pick((2, 1, False), (3, 0, True)))


FUNCTIONS = {
    "nn.functional.ctc_loss": ctc_loss,
    "nn.functional.rnnt_loss": rnnt_loss,
    "nn.functional.gather_tree": lambda d: call(d.ints([5, 2, 3], 0, 9), d.ints([5, 2, 3], 0, 2)),
    "text.viterbi_decode": viterbi_decode,
    "_C_ops.gru_unit": gru_unit,
    "_C_ops.add_position_encoding": lambda d: call(d.floats([2, 5, d.pick(2, 8)]), d.real(-2, 2), d.real(-2, 2)),
    "_C_ops.ctc_align": lambda d: call(d.ints([3, 7], 0, 2), d.ints([3, 1], 1, 7), d.between(0, 1), d.flag(), 9),
    "_C_ops.edit_distance": lambda d: call(
        d.ints([3, 6], 0, 2), d.ints([3, 4], 0, 2), d.ints([3], 0, 6), d.ints([3], 1, 4), d.flag()
    ),
}


@pytest.mark.parametrize("path", FUNCTIONS)
def test_functions(path):
    compare_function(path, FUNCTIONS[path], 8)


@pytest.mark.parametrize(("path", "draw"), [("nn.CTCLoss", ctc_loss), ("nn.RNNTLoss", rnnt_loss)])
def test_loss_layers(path, draw):
    arguments = call(*draw(next(rounds(path)))[0][:4])
    compare(path, arguments, lambda library: observe(library, find(library, path)(reduction="sum"), arguments))


@pytest.mark.parametrize("time_major", [False, True])
def test_beam_search(time_major):
    def build(library):
        library.seed(1)
        nn = library.nn
        return nn.LayerList([nn.LSTMCell(4, 4), nn.Embedding(6, 4), nn.Linear(4, 6)])

    def run(parts):
        nn = opsmith.nn if isinstance(parts, opsmith.nn.Layer) else paddle.nn
        decoder = nn.BeamSearchDecoder(parts[0], 0, 1, 3, parts[1], parts[2])
        return lambda states: nn.dynamic_decode(decoder, states, 5, time_major, return_length=True)

    d = next(rounds("beams"))
    compare_layer("dynamic_decode", build, call((singles(d, 2, 4), singles(d, 2, 4))), run)


@pytest.mark.parametrize("normalize_before", [False, True])
def test_transformer(normalize_before):
    def build(library):
        attrs = {"bias_attr": [None, False, None]} if normalize_before else {}
        return library.nn.Transformer(8, 2, 2, 2, 6, 0.0, "gelu", normalize_before=normalize_before, **attrs)

    def run(model):
        return lambda src, tgt, seen: model(src, tgt, seen, model.generate_square_subsequent_mask(3), seen)

    d = next(rounds("transformer"))
    compare_layer("Transformer", build, call(singles(d, 2, 4, 8), singles(d, 2, 3, 8), np.arange(4) != 2), run)


def test_a_decoder_with_a_cache():
    def run(decoder):
        def twice(tgt, memory):
            first, cache = decoder(tgt[:, :2], memory, cache=decoder.gen_cache(memory))
            return first, decoder(tgt[:, 2:], memory, cache=cache), decoder.gen_cache(memory, True)[1]

        return twice

    def build(library):
        return library.nn.TransformerDecoder(library.nn.TransformerDecoderLayer(8, 2, 6, 0.0), 2)

    d = next(rounds("decoder"))
    compare_layer("TransformerDecoder", build, call(singles(d, 2, 3, 8), singles(d, 2, 4, 8)), run)


def test_the_helpers_that_model_code_imports():
    for mask in np.array([True, False]), np.array([0, 1]), Fixed(np.array([0.5, -2.0])):
        compare_function("nn.layer.transformer._convert_attention_mask", lambda d, m=mask: call(m, "float32"), 1)
    for attr in "shared", None, False, [True, False]:
        ours, theirs = (x.nn.layer.transformer._convert_param_attr_to_list(attr, 2) for x in (opsmith, paddle))
        assert [item and item.name for item in ours] == [item and item.name for item in theirs]
