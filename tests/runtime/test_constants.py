"""The globals that a kernel reads: one value for all its forms, and all of them in the cache's key."""

import collections
import dataclasses
import enum
import importlib
import random
import sys
import threading
import types

import numba
import numpy as np
import pytest

import opsmith
from opsmith.cli import generate
from opsmith.runtime import Context, KernelCompileError, elementwise
from opsmith.runtime.compiler.fingerprint import fingerprint


def module(name, text="", **values):
    made = types.ModuleType(name)
    vars(made).update(values)
    exec(text, vars(made))
    return made


def plan(body):
    context = Context()
    x = context.scratch([1], "float32")
    context.map(body, x, out=x)


@pytest.mark.parametrize(
    ("formula", "change", "name"),
    [
        ("x * GAIN", "GAIN = 9.0", "GAIN"),
        ("x * TABLE[0]", "TABLE[0] = 9.0", "TABLE"),
        ("x * settings.GAIN", "settings.GAIN = 9.0", "settings.GAIN"),
        ("settings.scaled(x)", "settings.GAIN = 9.0", "GAIN"),
        ("settings.scaled(x)", "settings.scaled = lambda x: x", "settings.scaled"),
        ("enclosed(x)", "enclosed.__closure__[0].cell_contents = 9.0", "factor"),
    ],
)
def test_a_changed_global_is_refused_by_every_kernel_that_was_defined_with_it(formula, change, name):
    settings = module("settings", "GAIN = 2.0\ndef scaled(x): return x * GAIN")
    text = f"def first(x): return {formula}\ndef second(x): return -{formula}\ndef later(x): return 1 + {formula}"
    enclosed = (lambda factor: lambda x: x * factor)(2.0)
    home = module("kernels", text, GAIN=2.0, TABLE=np.ones(3), settings=settings, enclosed=enclosed)
    first, second = elementwise(home.first), elementwise(home.second)
    plan(first)
    exec(change, vars(home))
    plan(elementwise(home.later))
    for body in (first, second):
        with pytest.raises(KernelCompileError, match=f"reads {name}, which has changed"):
            plan(body)


def test_a_global_that_only_shares_an_attributes_name_may_change():
    home = module("kernels", "def body(x): return x.real", real=1)
    plan(body := elementwise(home.body))
    home.real = 2
    plan(body)


def test_drawing_random_numbers_changes_no_constant():
    plan(body := elementwise(lambda x: x + np.random.random() + random.random()))
    body(0.0)
    plan(body)


def test_a_gradient_sees_the_global_that_its_op_saw(tmp_path, monkeypatch):
    (folder := tmp_path / "tuned_ops").mkdir()
    spec = "- op : gain\n  args : (Tensor x)\n  output : Tensor(out)\n  kernel : {func : gain}\n  backward : auto\n"
    (folder / "ops.yaml").write_text(spec)
    body = "@elementwise\ndef gain(x):\n    return x * GAIN\n"
    (folder / "kernels.py").write_text(f"from opsmith.runtime import elementwise\nGAIN = 1.0\n{body}")
    assert generate.gen([folder]) == 0
    monkeypatch.syspath_prepend(tmp_path)
    ops, kernels = (importlib.import_module(f"tuned_ops.{name}") for name in ("generated._C_ops", "kernels"))
    kernels.GAIN = 2.0
    y = ops.gain(x := opsmith.to_tensor([1.0], stop_gradient=False))
    kernels.GAIN = 9.0
    with pytest.raises(KernelCompileError, match="GAIN"):
        y.backward(retain_graph=True)
    kernels.GAIN = 2.0
    y.backward()
    assert y.item() == x.grad.item() == 2


SHARING_OPS = """
- op : gain
  args : (Tensor x)
  output : Tensor(out)
  infer_meta : {func : UnchangedInferMeta}
  kernel : {func : gain}
  backward : gain_grad
- backward_op : gain_grad
  forward : gain (Tensor x) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  composite : gain_grad(out_grad)
"""
SHARING_KERNELS = """
from opsmith.runtime import composite, elementwise, lowering
GAIN, SIGN, PLANS = 2.0, 1, 0

@elementwise
def times(x, factor):
    return x * factor

@lowering
def gain(ctx, x, out):
    global PLANS
    PLANS += 1
    ctx.map(times, x, GAIN, out=out)

@composite
def gain_grad(ops, out_grad):
    return out_grad * GAIN * SIGN
"""


def test_a_lowering_and_a_rule_agree_on_a_global(tmp_path, monkeypatch):
    (folder := tmp_path / "sharing_ops").mkdir()
    (folder / "ops.yaml").write_text(SHARING_OPS)
    (folder / "kernels.py").write_text(SHARING_KERNELS)
    assert generate.gen([folder]) == 0
    monkeypatch.syspath_prepend(tmp_path)
    ops, kernels = (importlib.import_module(f"sharing_ops.{name}") for name in ("generated._C_ops", "kernels"))
    y = ops.gain(x := opsmith.to_tensor([1.0], stop_gradient=False))
    assert opsmith.grad(y, x, retain_graph=True)[0].item() == 2
    kernels.SIGN = -1  # which only the rule reads
    assert opsmith.grad(y, x, retain_graph=True)[0].item() == -2
    assert ops.gain(opsmith.ones([2])).tolist() == [2, 2]
    kernels.GAIN = 9.0
    for call in (y.backward, lambda: ops.gain(x.astype("float64"))):
        with pytest.raises(KernelCompileError, match="GAIN"):
            call()


@dataclasses.dataclass
class Hidden:
    value: float = dataclasses.field(repr=False)


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


def vectorised(n):
    return numba.vectorize(lambda x: x * n)


def looped(n):
    items = [n]
    items.append(items)
    return items


HOLDERS = {
    "enum": lambda n: enum.IntEnum("Size", {"WINDOW": n}),
    "member": lambda n: enum.Enum("Size", {"WINDOW": 1, "OTHER": n + 1}).WINDOW,
    "class attribute": lambda n: type("Child", (type("Base", (), {"value": n}),), {}),
    "namedtuple": lambda n: collections.namedtuple("Pair", "value")(n),
    "namedtuple default": lambda n: collections.namedtuple("Pair", "value", defaults=[n]),
    "dataclass": Hidden,
    "slots": Slotted,
    "method": lambda n: Slotted(n).__init__,
    "long array": lambda n: types.SimpleNamespace(value=np.insert(np.zeros(5000), 2500, n)),
    "record": lambda n: np.array([(1 + n * 1e-15,)], [("value", "f8")])[0],
    "nested module": lambda n: module("outer", inner=module("inner", value=n)),
    "lazy module": lambda n: module("lazy", __getattr__={"value": n}.get),
    "vectorize": vectorised,
    "cycle": looped,
}


def reading(holder):
    def helper(given):
        return given.inner.value

    return lambda: helper(holder)


@pytest.mark.parametrize("make", HOLDERS.values(), ids=HOLDERS)
def test_the_key_follows_a_constants_content(make):
    first, same, other = (fingerprint(reading(make(n))) for n in (2, 2, 3))
    assert first == same != other


def test_what_cannot_be_read_has_a_key_of_its_own():
    one, other = threading.Lock(), threading.Lock()
    assert fingerprint(one) == fingerprint(one) != fingerprint(other)


def test_a_key_is_the_same_in_every_process(python):
    code = f"""
        import sys
        sys.path[:] = {sys.path!r}
        from opsmith.kernels.random import dropout, sampling
        from opsmith.runtime.compiler.fingerprint import fingerprint
        from opsmith.runtime.cpu import runner
        from opsmith.runtime.plans.marks import Elementwise, Kernel
        kernels = [f for f in (vars(dropout) | vars(sampling)).values() if isinstance(f, (Elementwise, Kernel))]
        print(fingerprint(runner.run_table, kernels))
    """
    assert python(code) == python(code)
