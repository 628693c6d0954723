"""What the functions and methods of Python and NumPy do to the arrays that they are given.

Whatever is not listed may write to every one of them.
"""

from __future__ import annotations

import numpy as np


def _numpy(names: str) -> list[object]:
    return [getattr(np, name) for name in names.split()]


REDUCTIONS = frozenset("all any argmax argmin max mean min prod std sum var".split())  # noqa: SIM905
READING_METHODS = REDUCTIONS | frozenset("argsort astype copy cumprod cumsum flatten item nonzero repeat".split())  # noqa: SIM905
VIEWING_METHODS = frozenset({"ravel", "reshape", "transpose", "view"})
WRITING_METHODS = frozenset({"fill", "sort", "partition", "put", "itemset"})

# Each reads this many arguments. One more would be its `out`.
READERS: dict[object, int] = {
    **dict.fromkeys(_numpy("all any argmax argmin argsort array copy count_nonzero cumprod cumsum diff"), 2),
    **dict.fromkeys(_numpy("amax amin max mean median min nanmax nanmean nanmin nansum prod ptp std sum var"), 2),
    **dict.fromkeys(_numpy("argwhere concatenate convolve correlate cross dot flatnonzero hstack nonzero"), 2),
    **dict.fromkeys(_numpy("outer percentile quantile repeat roll round sort stack take unique vdot vstack"), 2),
    **dict.fromkeys(_numpy("append delete histogram isin kron nanstd nanvar partition tile trace tril triu"), 2),
    **dict.fromkeys(_numpy("bincount clip digitize interp linspace searchsorted where"), 3),
    **dict.fromkeys((np.arange, np.eye, np.linalg.norm, np.isclose, np.allclose, range, sum, any, all), 4),
}
ALLOCATORS = _numpy("empty zeros ones full")
ALLOCATORS_LIKE = _numpy("empty_like zeros_like ones_like full_like")
VIEWERS = _numpy("asarray atleast_1d atleast_2d expand_dims flip ravel reshape swapaxes transpose")
WRITERS = _numpy("copyto fill_diagonal place put put_along_axis putmask")  # to their first argument
