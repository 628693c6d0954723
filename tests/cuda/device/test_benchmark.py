"""opsmith's half of benchmarks/gpu.py runs, at toy sizes, so that it does not rot between visits to a GPU."""

from benchmarks import gpu
from benchmarks.models import Model


def test_every_row_runs_and_is_reported():
    for row in gpu.rows([8, 8], [3, 5], (Model("toy", (2, 3), (3, 4, 10)),)):
        assert gpu.seconds(row.ours(), turns=1, least=0) > 0
    row = gpu.Row("add", None, None, 8_000_000, 2.0)
    assert gpu.line(row, 1e-5, 1.5e-5, 1e12) == "| add | 10 us | 15 us | 1.50x, under 2x | 800 | 80%, under 85% |"
