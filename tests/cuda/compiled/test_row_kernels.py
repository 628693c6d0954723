"""The machine code of fused plans."""

import re

import numpy as np
import pytest

from tests.cuda.compiled.inspection import VECTOR, faults
from tests.cuda.device.test_row_kernels import centred_squares, run_fused, sums_of_products


@pytest.mark.parametrize(("dtype", "vector"), [("float32", VECTOR), ("float16", r"\.global(?:\.nc)?\.v2\.[bu]32")])
def test_a_row_kernel_moves_vectors_and_shuffles(built, dtype, vector):
    run_fused(centred_squares, np.ones((4, 100), dtype))
    ((source, binaries),) = built().items()
    assert list(faults(source, binaries)) == []
    ptx = binaries[0].ptx
    assert re.search(f"ld{vector}", ptx) and re.search(f"st{vector}", ptx) and "shfl.sync" in ptx
    assert ".local" not in ptx
    assert all(int(re.search(r"(\d+) registers", binary.report)[1]) <= 80 for binary in binaries)  # 3 blocks an SM


def test_sums_down_columns_compile(built):
    run_fused(sums_of_products, *np.ones((2, 40, 100), "float32"))
    assert [fault for item in built().items() for fault in faults(*item)] == []
