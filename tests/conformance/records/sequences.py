"""Recurrent networks, and the losses and decoders of sequences. The references try every path where they can."""

import functools
import itertools

import numpy as np

from tests.conformance.devices import ON_GPU
from tests.conformance.kit import DTYPE, Domain, N, T, case, given, index, record

SMALL = Domain(-0.7, 0.7)
LONG_BODY = {"strides": "on a GPU, each layout compiles all the kernels of the body again"} if ON_GPU else {}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cell_step(mode, x, h, c, weight_ih, weight_hh, bias_ih, bias_hh):
    a, b = weight_ih @ x + bias_ih, weight_hh @ h + bias_hh
    if mode == "LSTM":
        i, f, g, o = np.split(a + b, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(c), c
    if mode == "GRU":
        r, z, _ = np.split(sigmoid(a + b), 3)
        return z * h + (1 - z) * np.tanh(np.split(a, 3)[2] + r * np.split(b, 3)[2]), None
    return np.tanh(a + b) if mode == "RNN_TANH" else np.maximum(a + b, 0), None


def one_layer(x, hidden, cell, weights, weight_ho, lengths, mode, is_reverse, zero_padding=True):
    out, hidden, cell = np.zeros((len(x), *hidden.shape)), hidden.copy(), None if cell is None else cell.copy()
    for item, t in itertools.product(range(x.shape[1]), range(len(x))[:: -1 if is_reverse else 1]):
        h, c = cell_step(mode, x[t, item], hidden[item], None if cell is None else cell[item], *weights)
        h, is_live = h if weight_ho is None else h @ weight_ho, lengths is None or t < lengths[item]
        out[t, item] = h if is_live or not zero_padding else 0
        if is_live:
            hidden[item] = h
            if cell is not None:
                cell[item] = c
    return out, hidden, cell


def rnn_layer(x, hidden, cell, weight_ho, sequence_length, mode, is_reverse, zero_padding, **rest):
    weights = [rest[name] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
    return *one_layer(x, hidden, cell, weights, weight_ho, sequence_length, mode, is_reverse, zero_padding), ...


def network(x, states, weights, lengths, is_bidirec, num_layers, mode):
    directions, last, half = 1 + is_bidirec, [], len(weights) // 2
    for layer in range(num_layers):
        for at in range(layer * directions, (layer + 1) * directions):
            own = weights[2 * at : 2 * at + 2] + weights[half + 2 * at : half + 2 * at + 2]
            cell = states[1][at] if mode == "LSTM" else None
            last.append(one_layer(x, states[0][at], cell, own, None, lengths, mode, at % directions))
        x = np.concatenate([result[0] for result in last[-directions:]], 2)
    return x, [np.stack([result[1 + part] for result in last]) for part in range(len(states))]


def rnn(x, pre_state, weight_list, sequence_length, dropout_state_in, is_bidirec, num_layers, mode):
    out, states = network(x, pre_state, weight_list, sequence_length, is_bidirec, num_layers, mode)
    return out, dropout_state_in, states


def cudnn_lstm(x, init_h, init_c, weight_list, sequence_length, is_bidirec, num_layers):
    out, states = network(x, [init_h, init_c], weight_list, sequence_length, is_bidirec, num_layers, "LSTM")
    return out, *states, ...


def weights(rows, features, width, cells=1):
    matrices = [T(rows, size, domain=SMALL) for _ in range(cells) for size in (features, width)]
    return matrices + [T(rows, domain=SMALL) for _ in range(2 * cells)]


LENGTHS = np.array([3, 1])
record(
    "rnn_layer",
    rnn_layer,
    case(T(N, 2, 3), T(2, 2), T(2, 2), *weights(8, 3, 2), None, None, "LSTM"),
    case(T(3, 2, 3), T(2, 2), T(2, 3), *weights(12, 3, 2), T(3, 2), LENGTHS, "LSTM", True, False),
    case(T(3, 2, 3), T(2, 2), None, *weights(6, 3, 2), None, LENGTHS, "GRU"),
    sizes=(0, 1, 17),
    dtypes=("float32", "float64", "float16"),
    skip=LONG_BODY,
)
NO_STATE = np.zeros(1, "uint8")
record(
    "rnn",
    rnn,
    case(T(N, 2, 4), [T(4, 2, 2)], weights(2, 4, 2, 4), LENGTHS, NO_STATE, 0.5, True, 4, 2, 2, "RNN_TANH", 0, True),
    case(T(3, 2, 3), [T(1, 2, 2)], weights(2, 3, 2), None, NO_STATE, 0.0, False, 3, 2, 1, "RNN_RELU"),
    sizes=(1,),
    skip=LONG_BODY,
    dtypes=("float32", "float64"),
)
record(
    "cudnn_lstm",
    cudnn_lstm,
    case(T(3, 2, 3), T(1, 2, 2), T(1, 2, 2), None, weights(8, 3, 2), None, hidden_size=2),
    skip=LONG_BODY,
    dtypes=("float32", "float64"),
)


def gru_unit(input, hidden_prev, weight, bias, activation, gate_activation, origin_mode):
    functions, size = [lambda x: x, sigmoid, np.tanh, lambda x: np.maximum(x, 0)], len(weight)
    input, flat = input if bias is None else input + bias, weight.ravel()
    gates = functions[gate_activation](input[:, : 2 * size] + hidden_prev @ flat[: 2 * size**2].reshape(size, -1))
    u, r = gates[:, :size], gates[:, size:]
    c = functions[activation](input[:, 2 * size :] + (r * hidden_prev) @ flat[2 * size**2 :].reshape(size, size))
    return u * hidden_prev + (1 - u) * c if origin_mode else u * c + (1 - u) * hidden_prev


record(
    "gru_unit",
    gru_unit,
    case(T(N, 6), T(N, 2), T(2, 6), T(1, 6)),
    case(T(3, 6), T(3, 2), T(2, 6), None, 3, 0, True).no_grad(),
    skip=LONG_BODY,
    sizes=(0, 17),
    dtypes=("float32", "float64"),
)


def collapsed(tokens, blank, merge=True):
    return [token for token in ([key for key, _ in itertools.groupby(tokens)] if merge else tokens) if token != blank]


def warpctc(logits, label, logits_length, labels_length, blank):
    probs, losses = np.exp(logits) / np.exp(logits).sum(2, keepdims=True), np.zeros((len(label), 1))
    for item, tokens in enumerate(label.tolist()):
        steps = len(logits) if logits_length is None else logits_length[item]
        tokens = tokens if labels_length is None else tokens[: labels_length[item]]
        paths = [p for p in itertools.product(range(probs.shape[2]), repeat=steps) if collapsed(p, blank) == tokens]
        if paths:
            losses[item] = -np.log(sum(probs[np.arange(steps), item, np.array(p, int)].prod() for p in paths))
    return losses


CTC_LABELS = np.array([[0, 0, 1], [1, 1, -1], [1, 0, 9], [0, 0, 0]], "int32")
record(
    "warpctc",
    warpctc,
    case(T(4, N, 3), index(N, 2, low=1, below=3, dtype="int32"), None, None),
    case(T(4, 4, 3), CTC_LABELS, np.array([4, 2, 3, 2]), np.array([3, 2, 2, 0]), 2),
    sizes=(0, 1, 17),
    second_order=False,
)


def warprnnt(input, label, input_lengths, label_lengths, blank):
    def chance(item, t, u):
        if t == input_lengths[item]:
            return float(u == label_lengths[item])
        probs = np.exp(input[item, t, u])
        by_token = probs[label[item, u]] * chance(item, t, u + 1) if u < label_lengths[item] else 0
        return probs[blank] * chance(item, t + 1, u) + by_token

    return -np.log([chance(item, 0, 0) for item in range(len(input))])


record(
    "warprnnt",
    warprnnt,
    case(
        T(N, 3, 3, 3),
        index(N, 2, below=3),
        index(N, low=1, below=4, checked=False),
        index(N, low=2, below=3, checked=False),
    ),
    case(T(2, 3, 3, 3), np.array([[1, -1], [9, 9]], "int32"), np.array([2, 3], "int32"), np.array([1, 0], "int32"), 2),
    sizes=(0, 1, 17),
    second_order=False,
)


def ctc_align(input, input_length, blank, merge_repeated, padding_value):
    out, lengths = np.full_like(input, padding_value), np.zeros((len(input), 1), input.dtype)
    for item, row in enumerate(input):
        kept = collapsed(row if input_length is None else row[: input_length[item, 0]], blank, merge_repeated)
        out[item, : len(kept)], lengths[item] = kept, len(kept)
    return out, lengths


TOKENS = Domain(0, 3)
record(
    "ctc_align",
    ctc_align,
    case(T(N, 7, domain=TOKENS), None),
    case(T(2, 7, domain=TOKENS), np.array([[5], [0]]), 1, False, -1),
    sizes=(0, 17),
)


def edit_distance(hyps, refs, hypslength, refslength, normalized):
    @functools.cache
    def distance(a, b):
        if not a or not b:
            return len(a) + len(b)
        return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))

    def rows(tokens, lengths):
        return [tuple(row if lengths is None else row[: lengths[at]]) for at, row in enumerate(tokens.tolist())]

    pairs = zip(rows(hyps, hypslength), rows(refs, refslength), strict=True)
    distances = [distance(a, b) / (len(b) if normalized else 1) for a, b in pairs]
    return np.array([len(hyps)]), np.array(distances, "float32").reshape(-1, 1)


record(
    "edit_distance",
    edit_distance,
    case(T(N, 6, domain=TOKENS), T(N, 4, domain=TOKENS), None, None),
    case(T(3, 6, domain=TOKENS), T(3, 4, domain=TOKENS), np.array([0, 3, 6]), np.array([2, 4, 1]), True),
    sizes=(0, 17),
)


def gather_tree(ids, parents):
    out, beams = np.empty_like(ids), np.broadcast_to(np.arange(ids.shape[2]), ids.shape[1:])
    for t in reversed(range(len(ids))):
        out[t], beams = np.take_along_axis(ids[t], beams, 1), np.take_along_axis(parents[t], beams, 1)
    return out


record(
    "gather_tree",
    gather_tree,
    case(T(4, N, 3, domain=Domain(0, 50)), index(4, N, 3, below=3, dtype=DTYPE, checked=False)),
    case(given([[[5, 6]], [[7, 8]]]), given([[[0, 0]], [[1, 1]]])),
    sizes=(0, 17),
)


def viterbi_decode(potentials, transition_params, lengths, include_bos_eos_tag):
    def score(item, path):
        total = sum(potentials[item, t, tag] for t, tag in enumerate(path))
        total += sum(transition_params[pair] for pair in itertools.pairwise(path))
        has_ends = include_bos_eos_tag and path
        return total + transition_params[-1, path[0]] + transition_params[-2, path[-1]] if has_ends else total

    scores, paths = np.zeros(len(lengths)), np.zeros((len(lengths), max(lengths, default=0)), "int64")
    for item, length in enumerate(lengths):
        best = max(itertools.product(range(len(transition_params)), repeat=length), key=functools.partial(score, item))
        scores[item], paths[item, :length] = score(item, best), best
    return scores, paths


record(
    "viterbi_decode",
    viterbi_decode,
    case(T(N, 4, 3), T(3, 3), index(N, low=1, below=5, checked=False)),
    case(T(3, 4, 3), T(3, 3), np.array([3, 0, 1]), False),
    sizes=(0, 17),
    dtypes=("float32", "float64"),
)


def add_position_encoding(x, alpha, beta):
    out, half = alpha * x, x.shape[2] // 2
    for t, k in itertools.product(range(x.shape[1]), range(half)):
        angle = t / 10000 ** (k / (half - 1) if half > 1 else 1)
        out[:, t, k] += beta * np.sin(angle)
        out[:, t, half + k] += beta * np.cos(angle)
    return out


record(
    "add_position_encoding",
    add_position_encoding,
    case(T(2, N, 6), 0.5, 2.0),
    case(T(2, 3, 2)),
    sizes=(0, 17),
    dtypes=("float32", "float64"),
)
