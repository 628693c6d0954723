import signal
import subprocess
import sys
import threading

import pytest

OPS = "- {op: %s, args: (Tensor x), output: Tensor, kernel: {func: same}}\n"
KERNELS = "from opsmith.runtime import elementwise\n@elementwise\ndef same(x): return x\n"


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_it_follows_saves_survives_mistakes_and_stops_cleanly(library):
    folder = library(OPS % "first", KERNELS)
    with subprocess.Popen(
        [sys.executable, "-m", "opsmith", "gen", folder, "--watch"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job would ignore it
    ) as process:

        def says(text):
            return any(text in line for line in process.stdout)

        deadline = threading.Timer(60, process.kill)
        deadline.start()
        try:
            assert says("7 files written")
            (folder / "ops.yaml").write_text(OPS % "second")
            assert says("written")
            assert "def second(" in (folder / "generated/_C_ops.py").read_text()
            (folder / "kernels.py").unlink()
            assert says("nothing was written")
            (folder / "ops.yaml").rename(folder / "away")
            assert says("it has no ops.yaml")
            (folder / "kernels").mkdir()
            (folder / "kernels/moved.py").write_text(KERNELS)
            (folder / "away").rename(folder / "ops.yaml")
            assert says("1 file written")
            process.send_signal(signal.SIGINT)
            assert (process.stdout.read(), process.wait()) == ("", 0)
        finally:
            deadline.cancel()
            process.kill()


@pytest.mark.parametrize("arguments", [["lib", "--check"], ["lib", "--out", "x"], ["missing"], ["lib/ops.yaml"]])
def test_a_wrong_call_is_not_watched(opsmith, library, arguments):
    library(OPS % "first", KERNELS)
    status, out, _ = opsmith("gen", "--watch", *arguments)
    assert (status, out) == (2, "")
