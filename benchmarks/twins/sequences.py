"""Recurrent networks and the CTC loss."""

import numpy as np

from benchmarks.twins import Input, floats, twin

STEPS, BATCH, WIDTH = 128, 64, 128


def recurrent(mode: str, blocks: int):
    def ours(library, x, state, *weights):
        options = 0.0, False, WIDTH, WIDTH, 1, mode, 0, False
        return library._C_ops.rnn(x, [state], list(weights), None, library.zeros([0], "uint8"), *options)[0]

    def theirs(torch, x, state, *weights):
        return getattr(torch, mode.lower())(x, state, weights, True, 1, 0.0, True, False, False)[0]

    shapes = [(blocks * WIDTH, WIDTH)] * 2 + [(blocks * WIDTH,)] * 2
    inputs = floats((STEPS, BATCH, WIDTH)), floats((1, BATCH, WIDTH)), *(floats(shape, -0.1, 0.1) for shape in shapes)
    return twin(ours, *inputs, torch=theirs, name=f"rnn, {mode}")


TWINS = [
    recurrent("RNN_TANH", 1),
    recurrent("GRU", 3),
    twin(
        "nn.functional.ctc_loss",
        floats((STEPS, BATCH, WIDTH)),
        Input(lambda rng: rng.integers(1, WIDTH, (BATCH, 30), "int32")),
        Input(lambda rng: np.full(BATCH, STEPS)),
        Input(lambda rng: rng.integers(10, 31, BATCH)),
        torch=lambda torch, logits, *rest: torch.nn.functional.ctc_loss(logits.log_softmax(2), *rest),
    ),
]
