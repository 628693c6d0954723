"""Searches, sets, statistics, scatters and strided views."""

import numpy as np

from benchmarks.twins import MATRIX, VECTOR, Input, floats, integers, twin

TABLE = Input(lambda rng: np.sort(rng.uniform(-2, 2, 1024)).astype("float32"), tracked=False)
RUNS = Input(lambda rng: np.sort(rng.integers(1 << 17, size=VECTOR)))
PLAIN = floats(tracked=False)
TWINS = [
    twin("searchsorted", TABLE, PLAIN),
    twin("bincount", integers(VECTOR, 1000)),
    twin("histogram", PLAIN, 100, torch="histc"),
    twin("unique", integers(VECTOR, 1 << 17)),
    twin("unique_consecutive", RUNS),
    twin("mode", integers(MATRIX, 100), 1),
    twin("median", floats(), 1, False, "min", torch=lambda torch, x, *_: torch.median(x, 1)),
    twin("nanmedian", floats(), 1, False, "min", torch=lambda torch, x, *_: torch.nanmedian(x, 1)),
    twin("quantile", floats(), 0.3, 1),
    twin("nansum", floats(), 1),
    twin("nanmean", floats(), 1),
    twin("logaddexp", floats(), floats()),
    twin("frac", floats()),
    twin("frexp", PLAIN),
    twin("signbit", PLAIN),
    twin("lcm", integers(MATRIX, 1000), integers(MATRIX, 1000), paddle=False),
    twin("allclose", PLAIN, PLAIN, torch=lambda torch, x, y: torch.tensor(torch.allclose(x, y))),
    twin("tril_indices", 1448, 1448),
    twin("diag", floats((1024,))),
    twin("diagonal_scatter", floats(), floats((1024,))),
    twin(
        "slice_scatter",
        floats(),
        floats((1024, 512)),
        [1],
        [0],
        [1024],
        [2],
        torch=lambda torch, x, y, *_: x.slice_scatter(y, 1, 0, 1024, 2),
    ),
    twin(lambda library, x: x.unfold(1, 4, 2) * 2, floats(), name="tensor_unfold"),
    twin("repeat_interleave", floats((1024, 256)), 4, 1),
    twin("repeat_interleave", floats((1024, 512)), integers((1024,), 5), 0, name="repeat_interleave by counts"),
    twin("scatter_reduce", floats(), 1, integers(MATRIX, 1024), floats(), "amax"),
]
