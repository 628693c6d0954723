"""`opsmith run`, and the call behind it."""

import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing, sys
import helper
import paddle.nn.functional as F
from paddle.nn.layer.activation import ReLU
from paddle.optimizer.adamw import AdamW
from paddle.base.dygraph.base import no_grad
from paddle.base.unique_name import guard
from paddle.distributed.fleet.recompute import recompute
from paddle.framework.io import load
import paddle

class Names(paddle.io.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        import paddle.linalg as late
        return late.__name__

def name():
    return paddle.__name__

if __name__ == "__main__":
    assert ReLU is paddle.nn.ReLU and AdamW is paddle.optimizer.AdamW and paddle.tensor.stat.mean is paddle.mean
    assert recompute is paddle.distributed.fleet.recompute and load is paddle.load
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(F.__name__, *next(iter(paddle.io.DataLoader(Names(), num_workers=1))), pool.apply(name), *sys.argv[1:])
    sys.exit(3)
"""


def python(*arguments, cwd):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(("target", "folder"), [(["code/train.py"], "."), (["-m", "train"], "code")])
def test_a_program_and_its_workers_see_opsmith(tmp_path, target, folder):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text(PROGRAM)
    (tmp_path / "code/helper.py").write_text("import paddle")
    done = python("-m", "opsmith", "run", *target, "--help", "-m", cwd=tmp_path / folder)
    assert (done.stdout, done.returncode) == ("opsmith.nn.functional opsmith.linalg opsmith --help -m\n", 3), (
        done.stderr
    )


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "opsmith.install_as_paddle(); import paddle.distribution",
            "no module for paddle.distribution; docs/paddle.md",
        ),
        ("opsmith.install_as_paddle(); opsmith.ones([1]).crows", "paddle.Tensor.crows is in PaddlePaddle, but not"),
        ("sys.modules['paddle'] = sys; opsmith.install_as_paddle()", "PaddlePaddle is imported already"),
    ],
)
def test_what_cannot_be_aliased_says_why(tmp_path, code, message):
    assert message in python("-c", f"import sys, opsmith; {code}", cwd=tmp_path).stderr


@pytest.mark.parametrize(("arguments", "message"), [([], "give a file"), (["gone.py"], "there is no file gone.py")])
def test_a_missing_program_is_reported(tmp_path, arguments, message):
    done = python("-m", "opsmith", "run", *arguments, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr
