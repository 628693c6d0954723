"""The generator, its distributions, dropout and the initializers."""

import math
import os
from statistics import NormalDist

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import nn, to_tensor
from opsmith.nn import functional as F
from opsmith.nn import initializer as init

COUNT = 100_001
SAMPLERS = {
    "rand": lambda: opsmith.rand([COUNT]),
    "randn": lambda: opsmith.randn([COUNT]),
    "randint": lambda: opsmith.randint(10, shape=[COUNT]),
    "randperm": lambda: opsmith.randperm(100),
    "bernoulli": lambda: opsmith.ones([COUNT]).bernoulli(0.5),
    "multinomial": lambda: opsmith.ones([1000, 50]).multinomial(3),
    "dropout": lambda: F.dropout(opsmith.ones([COUNT])),
}


@pytest.fixture(autouse=True)
def seeded():
    opsmith.seed(0)


def follows(samples, cdf):
    """Kolmogorov and Smirnov's test, at the 0.1% level."""
    ordered = np.sort(samples.numpy().ravel())
    picks = np.arange(0, ordered.size, 50)
    return max(abs(cdf(float(ordered[i])) - i / ordered.size) for i in picks) < 1.95 / math.sqrt(ordered.size)


def shares(samples):
    return np.unique(samples, return_counts=True, axis=0)[1] / len(samples)


@pytest.mark.parametrize("name", SAMPLERS)
def test_samples_depend_on_the_state_and_not_on_threads(name):
    sample, state, threads = SAMPLERS[name], opsmith.get_rng_state(), opsmith.get_num_threads()
    first, second = sample().numpy(), sample().numpy()
    assert not np.array_equal(first, second)
    opsmith.set_rng_state(state)
    opsmith.set_num_threads(1)
    try:
        assert_array_equal(sample().numpy(), first)
    finally:
        opsmith.set_num_threads(threads)


def test_an_ops_own_seed_repeats_and_leaves_the_generator_alone():
    before = opsmith.get_rng_state()
    assert opsmith.uniform([4], seed=5).tolist() == opsmith.uniform([4], seed=5).tolist()
    assert_array_equal(opsmith.get_rng_state(), before)


def test_continuous_distributions():
    assert follows(opsmith.uniform([COUNT]), lambda x: x)
    assert follows(opsmith.empty([COUNT]).uniform_(-1, 3), lambda x: (x + 1) / 4)
    assert follows(opsmith.standard_normal([COUNT], "float64"), NormalDist().cdf)
    assert follows(opsmith.normal(1, 2, [COUNT]), NormalDist(1, 2).cdf)
    assert follows(opsmith.normal(opsmith.ones([COUNT]), 2), NormalDist(1, 2).cdf)
    assert follows(opsmith.empty([COUNT]).normal_(1, 2), NormalDist(1, 2).cdf)


@pytest.mark.parametrize("name", ["rand", "randn", "dropout"])
def test_no_sample_predicts_a_later_one(name):
    samples = np.concatenate([SAMPLERS[name]().numpy() for _ in range(2)])
    spectrum = np.fft.rfft((samples - samples.mean()) / samples.std())
    correlations = np.fft.irfft(abs(spectrum) ** 2) / samples.size
    assert abs(correlations[1:]).max() < 6 / math.sqrt(samples.size)


def test_half_precision_never_rounds_up_to_the_open_end():
    assert opsmith.rand([COUNT], "bfloat16").numpy().max() < 1


def test_discrete_distributions():
    assert_allclose(shares(opsmith.randint(-2, 3, [COUNT]).numpy()), [0.2] * 5, atol=0.005)
    assert_allclose(shares([opsmith.randperm(3).tolist() for _ in range(3000)]), [1 / 6] * 6, atol=0.03)
    assert_allclose(shares(opsmith.full([COUNT], 0.3).bernoulli().numpy()), [0.7, 0.3], atol=0.005)
    assert_allclose(
        shares(to_tensor([1.0, 0, 3, 4, 2]).multinomial(COUNT, True).numpy()), [0.1, 0.3, 0.4, 0.2], atol=0.005
    )
    pairs = to_tensor([[1.0, 1, 2]] * 20_000).multinomial(2).numpy()
    assert_allclose(shares(pairs), np.array([1, 2, 1, 2, 3, 3]) / 12, atol=0.01)


def test_randint_is_even_over_a_range_that_does_not_divide_the_words():
    samples = opsmith.randint(-(2**63), 2**62, [COUNT]).numpy()
    assert (samples < -(2**62)).mean() == pytest.approx(1 / 3, abs=0.01)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (lambda: opsmith.uniform([1], min=2, max=1), "min must not exceed max"),
        (lambda: opsmith.normal(0, -1, [1]), "std cannot be negative"),
        (lambda: opsmith.normal(0, 1), "shape is needed"),
        (lambda: opsmith.randint(3, 3), "low must be less than high"),
        (lambda: opsmith.randint(2**40, dtype="int32"), "do not all fit in int32"),
        (lambda: to_tensor([1.5]).bernoulli(), r"must be in \[0, 1\], got 1.5"),
        (lambda: to_tensor([1.0, -1.0]).multinomial(), "not negative, got -1"),
        (lambda: to_tensor([1.0, 0.0]).multinomial(2), "left for sample 1 of row 0 sum to 0"),
        (lambda: opsmith.set_rng_state([1, 2]), "result of get_rng_state"),
        (lambda: F.dropout(opsmith.ones([1]), 1.5), r"p must be in \[0, 1\]"),
        (lambda: F.dropout(opsmith.ones([1]), mode="scale", training=False), "mode must be"),
        (lambda: F.dropout(opsmith.ones([1]), axis=1), "axis 1 is out of range"),
        (lambda: F.dropout2d(opsmith.ones([1, 1])), "4 axes"),
        (lambda: init.KaimingNormal(nonlinearity="swish"), "nonlinearity must be one of"),
    ],
)
def test_bad_arguments(sample, message):
    with pytest.raises(ValueError, match=message):
        sample()


@pytest.mark.parametrize(("mode", "kept", "inferred"), [("upscale_in_train", 4, 1), ("downscale_in_infer", 1, 0.25)])
def test_dropout_scales_in_training_or_outside_it(mode, kept, inferred):
    layer, x = nn.Dropout(0.75, mode=mode), to_tensor(np.ones(COUNT, "float32"), stop_gradient=False)
    out = layer(x)
    assert np.unique(out.numpy()).tolist() == [0, kept]
    assert_allclose(shares(out.numpy()), [0.75, 0.25], atol=0.005)
    assert_array_equal(opsmith.grad(out, x)[0].numpy(), out.numpy())
    layer.eval()
    assert np.unique(layer(x).numpy()).tolist() == [inferred]


def test_dropout_of_everything_in_place():
    x = to_tensor([1.0, math.inf])
    assert F.dropout(x, 1.0, inplace=True) is x
    assert x.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("layer", "together"),
    [(nn.Dropout(axis=1), (0, 2, 3)), (nn.Dropout2D(), (2, 3)), (nn.Dropout2D(data_format="NHWC"), (1, 2))],
)
def test_dropout_of_whole_slices(layer, together):
    out = layer(opsmith.ones([12] * 4)).numpy()
    assert tuple(axis for axis in range(4) if not np.diff(out, axis=axis).any()) == together


@pytest.mark.parametrize(
    ("initializer", "shape", "variance", "is_uniform"),
    [
        (init.XavierUniform(), [100, 300], 2 / 400, True),
        (init.XavierNormal(gain=2), [100, 30, 3, 3], 8 / (130 * 9), False),
        (init.XavierNormal(fan_in=1, fan_out=3), [100, 300], 2 / 4, False),
        (init.KaimingNormal(), [100, 300], 2 / 100, False),
        (init.KaimingNormal(mode="fan_out"), [100, 30, 3, 3], 2 / 900, False),
        (init.KaimingUniform(4, 2.0, "leaky_relu"), [100, 300], 2 / 5 / 4, True),
        (init.KaimingUniform(nonlinearity="tanh"), [100, 300], 25 / 9 / 100, True),
    ],
)
def test_scaled_initializers(initializer, shape, variance, is_uniform):
    values, limit = opsmith.create_parameter(shape, "float32", default_initializer=initializer), math.sqrt(3 * variance)
    assert follows(values, (lambda x: 0.5 + x / (2 * limit)) if is_uniform else NormalDist(0, math.sqrt(variance)).cdf)


@pytest.mark.parametrize(("a", "b"), [(-2, 2), (0, math.inf), (31, 32), (-40, -29)])
def test_truncated_normal_even_far_out_in_a_tail(a, b):
    def tail(x):
        return math.erfc((x - 1) / 3 / math.sqrt(2) * (1 if a > 0 else -1))

    values = opsmith.create_parameter([20_000], "float64", default_initializer=init.TruncatedNormal(1, 3, a, b))
    assert a <= values.numpy().min() < values.numpy().max() <= b
    assert follows(values, lambda x: (tail(x) - tail(a)) / (tail(b) - tail(a)))


def draw_one():
    return opsmith.rand([], "float64").item()


def in_a_child(function):
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writer, repr(function()).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with os.fdopen(reader) as file:
        return float(file.read())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_children_draw_their_own_numbers_and_follow_the_seed():
    def family():
        return [in_a_child(draw_one), in_a_child(draw_one), in_a_child(lambda: in_a_child(draw_one)), draw_one()]

    opsmith.seed(1)
    alone = draw_one()
    opsmith.seed(1)
    first = family()
    opsmith.set_rng_state(state := opsmith.get_rng_state())
    second = family()
    assert len({*first, *second}) == 8 and first[-1] == alone
    opsmith.set_rng_state(state)
    assert family() == second
    opsmith.seed(1)
    assert family() == first
    assert in_a_child(lambda: opsmith.seed(1) or draw_one()) == alone

    children = set()
    for _ in range(2):  # with no draw in between
        opsmith.set_rng_state(opsmith.get_rng_state())
        children.add(in_a_child(draw_one))
    assert len(children) == 2
