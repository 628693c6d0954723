"""The rarer distributions, against SciPy's distribution functions."""

import numpy as np
import pytest
from scipy import stats

import opsmith
from opsmith import _C_ops

COUNT = 200_000
BOUND = 2 / np.sqrt(COUNT)  # Kolmogorov's statistic passes this once in 1,500 samples


def filled(value):
    return opsmith.full([COUNT], value, "float64")


DRAWS = [
    *((lambda r=r: opsmith.poisson(filled(r)), stats.poisson(r)) for r in (0.01, 3, 9.99, 10, 70, 1e12)),
    *(
        (lambda n=n, p=p: opsmith.binomial(filled(n), filled(p)), stats.binom(n, p))
        for n, p in ((1, 0.5), (19, 0.5), (20, 0.5), (1000, 0.999), (300, 0.1), (10**12, 0.7))
    ),
    *((lambda a=a: opsmith.standard_gamma(filled(a)), stats.gamma(a)) for a in (0.05, 0.9, 1, 4.5, 1e6)),
    (lambda: _C_ops.dirichlet(filled(1.0)[:, None] * opsmith.to_tensor([0.3, 1, 2]))[:, 0], stats.beta(0.3, 3)),
    (lambda: filled(0).exponential_(4), stats.expon(scale=0.25)),
    (lambda: filled(0).cauchy_(1, 2), stats.cauchy(1, 2)),
    (lambda: filled(0).geometric_(0.3), stats.geom(0.3)),
    (lambda: filled(0).bernoulli_(0.2), stats.bernoulli(0.2)),
    (lambda: filled(0).log_normal_(0.5, 2), stats.lognorm(2, scale=np.exp(0.5))),
    (lambda: opsmith.log_normal(0.5, 2, [COUNT]), stats.lognorm(2, scale=np.exp(0.5))),
    (lambda: opsmith.randint_like(filled(0), -2, 5), stats.randint(-2, 5)),
    (lambda: filled(0).random_(7), stats.randint(0, 7)),
]


@pytest.mark.parametrize(("draw", "law"), DRAWS, ids=[f"{law.dist.name}{law.args}" for _, law in DRAWS])
def test_samples_follow_their_law(draw, law):
    opsmith.seed(1)
    samples = np.sort(draw().numpy())
    points = samples[::500]
    assert abs(np.searchsorted(samples, points, "right") / COUNT - law.cdf(points)).max() < BOUND
    assert not np.array_equal(np.sort(draw().numpy()), samples) or law.dist.name == "bernoulli"


def test_certain_counts():
    counts = opsmith.binomial(opsmith.to_tensor([0, 50, 50]), opsmith.to_tensor([0.5, 0, 1]))
    assert counts.tolist() == [0, 0, 50] and opsmith.poisson(opsmith.zeros([2])).tolist() == [0, 0]


def test_dirichlet_of_tiny_concentrations_still_sums_to_one():
    np.testing.assert_allclose(_C_ops.dirichlet(opsmith.full([100, 3], 1e-5)).sum(-1).numpy(), 1, 1e-6)


@pytest.mark.parametrize("value", [-0.5, np.nan])
@pytest.mark.parametrize(
    "draw", [opsmith.poisson, opsmith.standard_gamma, _C_ops.dirichlet, lambda x: opsmith.binomial(x, x)]
)
def test_a_bad_parameter_is_refused(draw, value):
    with pytest.raises(ValueError, match="not negative"):
        draw(opsmith.to_tensor([1.0, value]))
