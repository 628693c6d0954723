import pickle

import pytest

import opsmith
from opsmith import _C_ops, nn
from opsmith.codegen.parsing.public import LAYER_MEMBERS

OPS = """
- op : stretch
  doc : Multiply x by a factor.
  args : (Tensor x, float by = 2.0, bool negate = false)
  require : 0 < by <= 10
  output : Tensor(out)
  kernel : {func : stretch}
  inplace : (x -> out)
  adjoint : stretch(out_grad, by, negate)
  function : shrink(x, by as str = 0.5)
  functional : stretch(x as input, by as factor = 3, inplace, name), stretch_
  layer : Stretch, Triple()
"""
KERNELS = """
@elementwise
def stretch(x, by, negate):
    return -x * by if negate else x * by
"""
USE = """
import inspect, pickle
import opsmith
from lib.generated import functional, layers, methods

x = opsmith.to_tensor([1.0, 2.0], stop_gradient=False)
layer = pickle.loads(pickle.dumps(layers.Stretch(4.0)))
layer(x).sum().backward()
print(layer, x.grad.tolist(), layers.Triple()(x).tolist(), methods.shrink(x).tolist(), hasattr(type(x), "shrink"))
y = opsmith.to_tensor([1.0])
assert functional.stretch_(y) is y and functional.stretch(y, inplace=True) is y and layers.Stretch(2, True)(y) is y
print(y.tolist(), functional.stretch(input=y, name="named").name, *inspect.signature(functional.stretch_).parameters)
try:
    functional.stretch(y, factor=11)
except ValueError as error:
    print(error)
"""


def test_a_library_gets_its_functions_layers_check_and_gradient(library, opsmith, python):
    assert opsmith("gen", library(OPS, KERNELS))[0] == 0
    used = python("-c", USE)
    assert used.stdout.splitlines() == [
        "Stretch(factor=4.0, inplace=False) [4.0, 4.0] [3.0, 6.0] [0.5, 1.0] False",
        "[18.0] named input factor name",
        "stretch: by must not exceed 10.0, got 11.0",
    ], used.stderr


def test_a_requirement_holds_in_every_form_after_a_good_call():
    x = opsmith.ones([2])
    _C_ops.softplus(x, 1.0)
    for call in (_C_ops.softplus, _C_ops.softplus_, nn.functional.softplus):
        with pytest.raises(ValueError, match=r"softplus: beta must not be 0\.0"):
            call(x, 0.0)
    with pytest.raises(ValueError, match=r"t_min must not exceed t_max, got 2\.0 and nan"):
        opsmith.jit.to_static(nn.Hardtanh(2.0, float("nan")))(x)


def test_the_generator_knows_every_member_of_a_layer():
    assert {name for name in dir(nn.Layer()) if not name.startswith("_")} == LAYER_MEMBERS


def test_a_released_layer_is_pickled_under_its_own_module():
    assert b"opsmith.nn.layer.activation" in pickle.dumps(nn.LeakyReLU(0.2))


def test_eager_work_does_not_load_the_classes_for_programs(python):
    code = "import sys, opsmith; opsmith.nn.ReLU(); print('opsmith.generated.ir_ops' in sys.modules)"
    assert python("-c", code).stdout == "False\n"
