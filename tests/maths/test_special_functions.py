"""Special functions over their whole range, against SciPy's."""

import numpy as np
import pytest
from scipy import special

import opsmith

WIDE = np.geomspace(1e-30, 1e30, 601)
NEAR = np.linspace(0.01, 45, 1500)
NEGATIVE = -np.concatenate([NEAR[::7] + 0.003, [1000.25, 50000.5]])
CASES = {
    "lgamma": (special.gammaln, [WIDE, NEAR, NEGATIVE, [0, -3, np.inf, np.nan]]),
    "digamma": (special.psi, [WIDE, NEAR, NEGATIVE, [0.0, -0.0, -3, np.inf, np.nan]]),
    "erfinv": (special.erfinv, [WIDE[:300], -NEAR / 45, 1 - np.geomspace(1e-16, 1, 200), [0, 1.5, np.nan]]),
    "i0": (special.i0, [WIDE[:300], NEAR, NEGATIVE, [0, 91, np.nan]]),
    "i1": (special.i1, [WIDE[:300], NEAR, NEGATIVE, [0, 91, np.nan]]),
    "i0e": (special.i0e, [WIDE, NEAR, NEGATIVE, [0, np.inf, np.nan]]),
    "i1e": (special.i1e, [WIDE, NEAR, NEGATIVE, [0, -np.inf, np.nan]]),
}
TOLERANCE = {"float32": 2e-6, "float64": 5e-14}


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", CASES)
def test_a_function_is_exact_over_its_range(name, dtype):
    reference, points = CASES[name]
    x, tolerance = np.concatenate(points).astype(dtype), TOLERANCE[dtype]
    floor = 3 * tolerance if "gamma" in name else 0  # these cross zero
    got = getattr(opsmith, name)(opsmith.to_tensor(x)).numpy()
    np.testing.assert_allclose(got, reference(x.astype("float64")), tolerance, floor)


@pytest.mark.parametrize("n", [1, 2, 3, 10, 60])
def test_polygamma_on_both_sides_of_zero(n):
    x = np.concatenate([np.geomspace(0.01, 1e4, 200), NEGATIVE[:40]])
    got = opsmith.polygamma(opsmith.to_tensor(x), n).numpy()
    np.testing.assert_allclose(got, special.polygamma(n, x), 1e-11)


def test_polygamma_far_below_zero_takes_no_long_loop():
    assert opsmith.polygamma(opsmith.to_tensor(np.array(-1e12 - 0.5)), 3).item() == pytest.approx(2 * np.pi**4)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_both_tails_of_the_incomplete_gamma_function_keep_their_digits(name):
    a = np.array([1e-3, 0.5, 1, 7.5, 29, 31, 1e3, 1e5, 2e7, 1e15])[:, None]
    x = np.maximum(a + np.linspace(-4, 12, 33) * np.sqrt(a), a / 50)
    edges = np.array([0, 2, np.inf, np.nan, -1.0])
    for shape, at in ((a, x), (edges[:, None], edges)):
        got = getattr(opsmith, name)(opsmith.to_tensor(shape), opsmith.to_tensor(at)).numpy()
        np.testing.assert_allclose(got, getattr(special, name)(shape, at), 1e-8)


def test_bessel_slopes_at_zero():
    x = opsmith.to_tensor(0.0, stop_gradient=False)
    assert [opsmith.grad(f(x), x)[0].item() for f in (opsmith.i0, opsmith.i1, opsmith.i1e)] == [0, 0.5, 0.5]


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_nextafter_between_all_the_edges(dtype):
    limits = np.finfo(dtype)
    x = np.array([0, limits.smallest_subnormal, 1, limits.max, np.inf, np.nan], dtype)
    x = np.concatenate([x, -x])
    got = opsmith.nextafter(opsmith.to_tensor(x[:, None]), opsmith.to_tensor(x)).numpy()
    with np.errstate(over="ignore"):
        wanted = np.nextafter(x[:, None], x)
    np.testing.assert_array_equal(got, wanted)
    assert (np.signbit(got) == np.signbit(wanted))[wanted == 0].all()
