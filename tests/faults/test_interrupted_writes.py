"""A limit on the size of files stops a write halfway: with an error as a full disk does, or by killing the process."""

import os
import signal
import subprocess
import sys

import pytest

import opsmith
from opsmith.cli import generate
from opsmith.codegen import writer

LIMIT = """
import resource, signal
def limit(nbytes):
    signal.signal(signal.SIGXFSZ, signal.{})
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, nbytes))
"""
SPEC = "- op : {}\n  args : (Tensor x)\n  output : Tensor\n  kernel : {{func : halve}}\n"
KERNEL = "from opsmith.runtime import elementwise\n@elementwise\ndef halve(x): return x / 2\n"


@pytest.fixture(params=["killed", "disk full"])
def interrupted(request, tmp_path):
    """Runs a script that calls `limit(nbytes)` and then writes. It must fail, unless a full disk is to be harmless."""

    def run(script, survives=False, **environment):
        is_killed = request.param == "killed"
        (tmp_path / "writer.py").write_text(LIMIT.format("SIG_DFL" if is_killed else "SIG_IGN") + script)
        command, settings = [sys.executable, "-B", "writer.py"], os.environ | environment
        done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, timeout=300)
        assert done.returncode == (-signal.SIGXFSZ if is_killed else 0 if survives else 1), done.stderr
        if not is_killed:
            assert survives or "File too large" in done.stderr
            assert [*tmp_path.rglob("*.tmp"), *tmp_path.rglob("*.partial")] == []

    return run


def test_save(interrupted, tmp_path):
    path = tmp_path / "weights"
    opsmith.save({"x": opsmith.ones([3])}, path)
    interrupted("import opsmith\nx = opsmith.zeros([9000])\nlimit(9000)\nopsmith.save({'x': x}, 'weights')")
    assert opsmith.load(path)["x"].tolist() == [1, 1, 1]
    opsmith.save({"x": 2}, path)
    assert opsmith.load(path) == {"x": 2}
    assert list(tmp_path.glob(".*.tmp")) == []


def test_jit_save(interrupted, tmp_path):
    path, x = tmp_path / "model", opsmith.ones([2])
    opsmith.jit.save(lambda x: x + x, path, [x])
    interrupted(
        "import opsmith\nlayer, x = opsmith.nn.Linear(300, 300), opsmith.ones([1, 300])\n"
        "opsmith.jit.save(layer, 'other', [x])\nlimit(200_000)\nopsmith.jit.save(layer, 'model', [x])"
    )
    assert opsmith.jit.load(path)(x).tolist() == [2, 2]
    opsmith.jit.save(lambda x: x + x + x, path, [x])
    assert opsmith.jit.load(path)(x).tolist() == [3, 3]


@pytest.fixture
def library(tmp_path):
    """Generated for an op called `old`, which its spec now calls `new`."""
    (folder := tmp_path / "renamed").mkdir()
    (folder / "kernels.py").write_text(KERNEL)
    (folder / "ops.yaml").write_text(SPEC.format("old"))
    assert generate.gen([folder]) == 0
    (folder / "ops.yaml").write_text(SPEC.format("new"))
    return folder


def generated(library):
    return {path.name: path.read_text() for path in (library / "generated").glob("*.py")}


def test_gen(interrupted, library, python):
    before = generated(library)
    interrupted("import sys, opsmith.cli\nsys.argv[1:] = 'gen', 'renamed'\nlimit(600)\nopsmith.cli.main()")
    assert generated(library) == before
    assert generate.gen([library]) == 0
    script = "import opsmith; from renamed.generated import _C_ops; print(_C_ops.new(opsmith.ones([])).item())"
    assert python(script) == "0.5"


def test_gen_stopped_between_two_files_leaves_a_package_that_says_it_is_stale(library, monkeypatch, python):
    def stop(path):
        raise KeyboardInterrupt

    monkeypatch.setattr(writer, "_forget_bytecode", stop)
    with pytest.raises(KeyboardInterrupt):
        generate.gen([library])
    assert "opsmith gen" in python("try: import renamed.generated\nexcept ImportError as error: print(error)")


def test_a_kernel_compile(interrupted, tmp_path, python):
    script = "import opsmith\nx = opsmith.ones([2])\nx + x\nimport os\nos.environ['OPSMITH_CACHE_DIR'] = 'cache'\n"
    interrupted(script + "limit(500)\nassert x.sqrt().tolist() == [1, 1]", survives=True)
    assert python(script + "print((x + x + x + x).sqrt().tolist())") == "[2.0, 2.0]"
    assert list(tmp_path.glob("cache/kernels/*.kernel"))
