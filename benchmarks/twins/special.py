"""Special functions and random distributions."""

from benchmarks.twins import floats, twin

POSITIVE, RATES = floats(low=0.1, high=9), floats(low=0.1, high=30, tracked=False)
TWINS = [
    *(twin(name, POSITIVE) for name in ("lgamma", "digamma", "sinc")),
    *(twin(name, floats(low=-25, high=25), torch=f"special.{name}") for name in ("i0", "i0e", "i1", "i1e")),
    twin("erfinv", floats(low=-0.99, high=0.99)),
    twin("polygamma", POSITIVE, 1, torch=lambda torch, x, n: torch.polygamma(n, x)),
    twin("gammaincc", RATES, POSITIVE, torch="special.gammaincc"),
    twin("poisson", RATES),
    twin("standard_gamma", RATES, torch="_standard_gamma"),
    twin(
        lambda library, p: library.binomial(library.full_like(p, 40), p),
        floats(low=0, high=1, tracked=False),
        name="binomial",
    ),
    twin(lambda _, x: x.exponential_(), RATES, name="exponential_"),
]
