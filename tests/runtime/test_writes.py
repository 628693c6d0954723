"""A lowering's writes reach their target, or the op is refused."""

import importlib
import sys
import textwrap

import numpy as np
import pytest

import opsmith
from opsmith.cli import generate

HEADER = """
import numpy as np
from opsmith.runtime import elementwise, kernel, lowering

@kernel
def add_to(x, out):
    for i in range(x.size):
        out.flat[i] += x.flat[i]

def clear(array):
    array[...] = 0

@kernel
def spoils(x, out):
    clear(x[:1])
    clear(out)

@kernel
def both(first, second):
    clear(first)
    clear(second)

@kernel
def edits_copies(x, out):
    picked, column, lower = x[0][np.arange(2)], np.ascontiguousarray(x[:, 1]), np.tril(x)
    picked[0], column[0], lower[0, 0] = 1, 2, 3
    out[0, 0] = picked[0] + column[0] + lower[0, 0]

@kernel
def hides_a_write(x, out):
    rows = [x[0]]
    rows[0][0] = 9
    out[1, 0] = x[0, 0]

@elementwise
def twice(x):
    return 2 * x

def negate(source, target):
    source *= -1
"""
LEFT, COPY, SHARED = "ctx.reshape(out[:, :2], [4])", "writes to a copy", "whose elements share memory"
REFUSED = {
    f"ctx.launch(add_to, ctx.reshape(x[:, :2], [4]), out={LEFT})": COPY,
    f"ctx.fill({LEFT}[1:], 0)": COPY,
    f"ctx.map(twice, x[0], out={LEFT})": COPY,
    f"ctx.on_host(negate, x[0], out={LEFT})": COPY,
    f"ctx.launch(spoils, {LEFT}, out=out[0, 2:])": COPY,
    f"left = {LEFT}; ctx.fill(left, 0); ctx.copy(left[:2], out[0, 2:])": COPY,
    "ctx.copy(x.transpose(1, 0), ctx.contiguous(out.transpose(1, 0)))": COPY,
    "ctx.fill(ctx.contiguous(out, 'float64').bits(), 0)": COPY,
    "ctx.fill(ctx.contiguous(ctx.contiguous(out, 'float64')[:, ::2]), 0)": COPY,
    "s = ctx.scratch([2, 8], x.dtype)[:, :4]; ctx.fill(ctx.reshape(s, [8]), 0); ctx.copy(s, out)": COPY,
    "ctx.fill(x[0], 0)": "writes to its input 'x'",
    "ctx.launch(spoils, x, out=out)": "writes to its input 'x'",
    "ctx.launch(spoils, x[:, ::2], out=out)": "writes to its input 'x'",
    "ctx.launch(spoils, [1.0, 2.0], out=out)": "writes to a constant",
    "ctx.copy(x, out[0].broadcast_to([2, 4]))": SHARED,
    "ctx.launch(add_to, x, out=out.as_strided([2, 4], [2, 1]))": SHARED,
    "ctx.launch(both, out=(out[:, :2], out[0]))": "two buffers that overlap",
    "ctx.on_host(negate, x, out=out)": "read-only",
}
X = np.arange(8.0, dtype="float32").reshape(2, 4)
ACCEPTED = {
    "ctx.launch(add_to, x[:, :2], out=out[:, :2])": X * [2, 2, 1, 1],
    f"left = {LEFT}; ctx.fill(left, 0); ctx.copy(left.reshape(2, 2), out[:, :2])": X * [0, 0, 1, 1],
    "wide = ctx.contiguous(out, 'float64'); ctx.fill(wide, 3); return ctx.contiguous(wide, out.dtype)": X * 0 + 3,
    "ctx.launch(spoils, out[:, ::2], out=ctx.scratch([1, 1], x.dtype))": X * [[0, 1, 0, 1], [1, 1, 1, 1]],
    "ctx.copy(out[:, ::-1], out)": X[:, ::-1],
    "ctx.map(twice, out[:1, 1:2], out=out)": X * 0 + 2,
    "ctx.launch(edits_copies, x, out=out)": X + 6 * (X == 0),
    "ctx.launch(hides_a_write, x, out=out)": X + 5 * (X == 4),
    "ctx.launch(hides_a_write, out[:, ::2], out=ctx.scratch([2, 1], x.dtype))": X + 9 * (X == 0),
}
NAMES = {body: f"op{number}" for number, body in enumerate([*REFUSED, *ACCEPTED])}


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("libraries") / "writing_ops").mkdir()
    entry = """
    - op : {0}
      args : (Tensor x)
      output : Tensor(out)
      infer_meta : {{func : UnchangedInferMeta}}
      kernel : {{func : {0}}}
    """
    (folder / "ops.yaml").write_text("".join(textwrap.dedent(entry).format(name) for name in NAMES.values()))
    lowerings = (f"@lowering\ndef {name}(ctx, x, out):\n    ctx.copy(x, out); {body}\n" for body, name in NAMES.items())
    (folder / "kernels.py").write_text(HEADER + "".join(lowerings))
    assert generate.gen([folder]) == 0
    sys.path.append(str(folder.parent))
    return importlib.import_module("writing_ops.generated._C_ops")


@pytest.mark.parametrize("body", REFUSED)
def test_a_write_that_would_go_astray_is_refused(ops, body):
    x = opsmith.to_tensor(X)
    with pytest.raises(ValueError, match=REFUSED[body]):
        getattr(ops, NAMES[body])(x)
    assert x.tolist() == X.tolist()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("body", ACCEPTED)
def test_other_writes_arrive(ops, body, dtype):
    x = opsmith.to_tensor(X, dtype)
    assert getattr(ops, NAMES[body])(x).tolist() == ACCEPTED[body].tolist()
    assert x.tolist() == X.tolist()
