import os
import stat
import subprocess
import sys
import time

import pytest

from opsmith.runtime.compiler import cache
from opsmith.runtime.cpu import native
from opsmith.runtime.cuda import code

ARTIFACT = cache.Artifact(b"code", {"a": 1})


@pytest.fixture(autouse=True)
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/kernels"


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "opsmith", "cache", *arguments], capture_output=True, text=True)


def age(path, hours):
    os.utime(path, (time.time() - 3600 * hours,) * 2)


def test_it_is_private_and_runs_nothing_that_others_could_have_written(kernels, monkeypatch):
    cache.write("key", ARTIFACT)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (kernels, kernels / "key.kernel")] == [0o700, 0o600]
    assert cache.read("key") == ARTIFACT
    (kernels / "key.kernel").chmod(0o620)
    assert cache.read("key") is None
    cache.write("key", ARTIFACT)
    assert cache.read("key") == ARTIFACT
    fields = list((kernels / "key.kernel").stat())
    fields[stat.ST_UID] = os.geteuid() + 1
    with monkeypatch.context() as patched:
        patched.setattr(os, "fstat", lambda _: os.stat_result(fields))
        found = cache.read("key")
    assert found is None


def test_it_keeps_to_its_limit_and_keeps_what_is_in_use(kernels, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_MB", "1")
    for name in ("used", "unused"):
        cache.write(name, ARTIFACT)
        age(kernels / f"{name}.kernel", 100)
    (kernels / "abandoned.partial").touch()
    age(kernels / "abandoned.partial", 1.5)
    assert cache.read("used") == ARTIFACT
    for index in range(300):
        cache.write(str(index), cache.Artifact(bytes(10_000), {}))
        age(kernels / f"{index}.kernel", 50 - index / 10)
    assert 0.9e6 < sum(entry.size for entry in cache.entries()) < 1.2e6
    assert [cache.read(key) is not None for key in ("used", "unused", "0", "299")] == [True, False, False, True]
    assert not (kernels / "abandoned.partial").exists()


def test_the_command_shows_and_clears_only_its_own_files(kernels, monkeypatch):
    cache.write("key", cache.Artifact(bytes(2_000_000), {}))
    (kernels / "notes.txt").touch()
    assert command().stdout == f"{kernels.parent}: 1 kernel, 2.0 MB of at most 1,000 MB\n"
    assert "removed 1 kernel" in command("--clear").stdout
    assert [path.name for path in kernels.iterdir()] == ["notes.txt"]
    monkeypatch.setenv("OPSMITH_CACHE_MB", "1G")
    done = command()
    assert done.returncode == 1 and done.stderr.startswith("error: OPSMITH_CACHE_MB must be")


def test_eight_processes_fill_it_at_once(kernels, monkeypatch, python):
    script = f"""
        import os, warnings
        import numba, opsmith
        warnings.simplefilter("ignore")
        x = opsmith.full([100], 4.0)
        x + x
        os.environ["OPSMITH_CACHE_DIR"] = {str(kernels.parent)!r}
        for _ in range(8):
            if os.fork() == 0:
                os._exit(x.sqrt().tolist() != [2] * 100)
        print([os.wait()[1] for _ in range(8)], x.sqrt().tolist() == [2] * 100)
    """
    monkeypatch.undo()  # so that the runtime's own kernels come from the usual cache
    assert python(script) == f"{[0] * 8} True"
    assert {path.suffix for path in kernels.iterdir()} == {".kernel"}


def test_keys_do_not_depend_on_when_python_was_built(monkeypatch):
    toolchains = native._toolchain.__wrapped__, code._toolchain.__wrapped__
    before = [toolchain() for toolchain in toolchains]
    monkeypatch.setattr(sys, "version", sys.version.replace("(", "(another build, "))
    assert [toolchain() for toolchain in toolchains] == before
