"""A scan that is cut into parts for the threads gives what it gives whole."""

import os
import random

import numpy as np
import pytest

import opsmith
from opsmith import static
from opsmith.arraywise import loops
from opsmith.runtime import interpret, scan
from opsmith.runtime.fusion import recorded_notes, unfused
from opsmith.runtime.fusion.recurrences import cuts
from tests.arraywise.test_scan import BODIES, gated_cell, samples, state_space, with_gradients


@pytest.fixture
def any_size(monkeypatch):
    """Cut whatever can be cut."""
    monkeypatch.setattr(cuts, "_part_counts", lambda nest, cut: [n for n in (2, 3) if cut.size % n == 0])


def run(body, shapes):
    """The results and gradients, and how many loops were cut."""
    with static.program_guard(program := static.Program()):
        inputs = [static.data(str(at), shape, "float64") for at, shape in enumerate(shapes)]
        for x in inputs:
            x.stop_gradient = False
        fetched = with_gradients(body, inputs, 1)
    with recorded_notes() as notes:
        found = static.Executor().run(program, {str(at): x for at, x in enumerate(samples(shapes))}, fetched)
    return found, sum("parts of" in note.reason for note in notes)


def compare(body, shapes):
    with interpret():
        found, count = run(body, shapes)
        with unfused():
            expected, _ = run(body, shapes)
    for ours, whole in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, whole, rtol=1e-9, atol=1e-11)
    return count


@pytest.mark.slow
@pytest.mark.parametrize("name", BODIES)
def test_every_kind_of_scan(any_size, name):
    compare(*BODIES[name])


@pytest.mark.parametrize(("batch", "channels"), [(2, 5), (1, 6)])
@pytest.mark.parametrize("has_checkpoints", [False, True])
def test_sums_over_the_rows_are_added_up_afterwards(any_size, monkeypatch, batch, channels, has_checkpoints):
    if has_checkpoints:
        monkeypatch.setattr(loops, "_MOST_KEPT_BYTES", 0)
    assert compare(state_space, [(batch, 16, channels), (batch, 16, channels), (channels, 13), (batch, 16, 13)])


def test_rows_that_need_each_other_stay_together(any_size):
    assert not compare(lambda x: scan(lambda s, x: (np.tanh(s - s.mean() + x), s), x[0], x), [(3, 6, 6)])
    assert not compare(lambda x: scan(lambda s, x: (np.tanh(s.T + x), s), x[0], x), [(3, 6, 6)])


TURNS = [
    lambda a, b, w: np.tanh(a) * b,
    lambda a, b, w: a + w[0] * b,
    lambda a, b, w: a - b.mean(0),
    lambda a, b, w: a * b.sum(1, keepdims=True) / 6,
    lambda a, b, w: a + b.max(0) / 2,
    lambda a, b, w: a[::-1] + b,
    lambda a, b, w: a[:, ::-1] + b,
    lambda a, b, w: a @ w / 3 + b,
    lambda a, b, w: w @ a / 3,
    lambda a, b, w: a + b[0],
    lambda a, b, w: a + b[:, 2:3] * w[1, 1],
    lambda a, b, w: np.concatenate([a[:, 3:], b[:, :3]], 1),
    lambda a, b, w: np.concatenate([a[3:], b[:3]]),
    lambda a, b, w: np.sin(a.reshape(-1) + b.reshape(-1)).reshape(6, 6),
    lambda a, b, w: (a.reshape(2, 3, 6) * b.reshape(2, 3, 6).sum(1, keepdims=True) / 3).reshape(6, 6),
    lambda a, b, w: (a.reshape(6, 3, 2) * w[:3, :2]).reshape(6, 6),
]
OUTPUTS = [
    lambda a: a,
    lambda a: a.T,
    lambda a: a.sum(),
    lambda a: a.mean(0),
    lambda a: a.max(0),
    lambda a: a.sum(0) ** 2,
]


def random_body(seed):
    rng = random.Random(seed)
    turns = [(rng.choice(TURNS), rng.randrange(3 + at), rng.randrange(3 + at)) for at in range(rng.randint(1, 3))]
    shown, summed = rng.choice(OUTPUTS), rng.choice(OUTPUTS)

    def body(x, w):
        def step(state, x):
            h, old, total, count = state
            values = [h, old, x]
            for turn, a, b in turns:
                values.append(turn(values[a], values[b], w))
            return (values[-1] + x, h, total + summed(h), count + 1), shown(values[-1]) * count

        state, outputs = scan(step, (w, x[0], summed(w), 1), x)
        return *state, outputs

    return body


@pytest.mark.slow
def test_random_steps(any_size):
    rounds = 20 * int(os.environ.get("FUZZ_ROUNDS", "1"))
    assert sum(compare(random_body(seed), [(3, 6, 6), (6, 6)]) > 0 for seed in range(rounds)) > rounds // 5


@pytest.mark.parametrize(
    ("body", "shapes"),
    [
        (state_space, [(4, 20, 256), (4, 20, 256), (256, 16), (4, 20, 16)]),
        (gated_cell, [(9, 32, 256), (32, 128), (256, 128)]),
    ],
)
def test_compiled_parts_do_not_depend_on_the_threads(body, shapes):
    before, found = opsmith.get_num_threads(), []
    try:
        for threads in (1, 3):
            opsmith.set_num_threads(threads)
            results, count = run(body, shapes)
            assert count
            found.append(results)
    finally:
        opsmith.set_num_threads(before)
    for alone, shared in zip(*found, strict=True):
        np.testing.assert_array_equal(alone, shared)
    for ours, expected in zip(found[0], body(*samples(shapes)), strict=False):
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-7)
