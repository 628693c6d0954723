"""opsmith's half of benchmarks/gpu.py runs, at toy sizes, so that it does not rot between visits to a GPU."""

from benchmarks import gpu


def test_every_row_runs_and_is_reported():
    for row in gpu.rows([8, 8], [3, 5], (gpu.TOY,)):
        assert gpu.seconds(row.ours(), turns=1, least=0) > 0
    row = gpu.Row("add", None, None, 8_000_000, 2.0)
    assert gpu.line(row, 1e-5, 1.5e-5, 1e12) == "| add | 10 us | 15 us | 1.50x, under 2x | 800 | 80%, under 85% |"


def test_a_row_that_fails_does_not_stop_the_others(capsys):
    rows = [gpu.Row("broken", lambda: 1 / 0, None), gpu.Row("sound", lambda: list, lambda torch: list)]
    assert not gpu.print_table(rows, None, 1.0)
    assert "| broken | failed with ZeroDivisionError | | | | |\n| sound | " in capsys.readouterr().out
