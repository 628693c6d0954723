"""What is written for each kind of entry."""

import ast

import pytest

from opsmith.codegen.views.ir_ops import RESERVED

OPS = """
- op : blend
  args : (Tensor x, Tensor[] rest, Tensor mask, float lambda = 0.5, Scalar fill = 1, int[] axes = {1})
  output : Tensor(scratch), Tensor(out), Tensor[](parts){rest.size()}
  infer_meta : {func : BlendInferMeta, param : [x, fill, axes]}
  kernel : {func : blend, param : [x], data_type : x}
  optional : mask
  intermediate : scratch
  backward : blend_grad
- op : scale
  args : (Tensor x, Tensor y, float scale = 2)
  output : Tensor
  kernel : {func : scale}
  inplace : (x -> out)
  promote : x, y
  method : times, __mul__
  role : multiply
  backward : scale_grad
- op : nudge_
  args : (Tensor x)
  output : Tensor(x)
  kernel : {func : nudge}
  inplace : (x -> x)
  backward : auto
- op : twice
  args : (Tensor x)
  output : Tensor
  invoke : stretch(x, 2)
  inplace : (x -> out)
- op : thrice_
  args : (Tensor x)
  output : Tensor
  composite : thrice(x)
  inplace : (x -> out)
- op : either
  args : (Tensor x)
  output : Tensor
  kernel : {func : nudge}
  composite : thrice(x)
  traits : paddle::dialect::ForwardOnlyTrait
- op : window
  args : (Tensor x, str name = "", bool result = true)
  output : Tensor(result_)
  infer_meta : {func : SameInferMeta, param : [x]}
  kernel : {func : window, param : [x]}
  view : (x -> result_)
"""
BACKWARD = """
- backward_op : blend_grad
  forward : blend (Tensor a, Tensor[] rest, Tensor mask, float weight)
    -> Tensor(s), Tensor(out), Tensor[](parts)
  args : (Tensor[] parts_grad, Tensor a, Tensor s, Tensor out_grad, float weight, int extra = 7)
  output : Tensor[](rest_grad){parts_grad.size()}, Tensor(a_grad)
  composite : blend_grad(a, weight, a_grad, rest_grad)
  optional : parts_grad
  no_need_buffer : a
- backward_op : scale_grad
  forward : scale (Tensor x, Tensor y, float scale) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(y_grad)
  kernel : {func : nudge}
  composite : scale_grad(out_grad, y_grad)
  inplace : (out_grad -> y_grad)
"""
KERNELS = """
@infer_meta
def BlendInferMeta(x, fill, axes): ...
@lowering
def blend(context, x, scratch, out, parts): ...
@elementwise
def scale(x, y, scale): ...
@elementwise
def nudge(x): ...
@view
def window(context, x, out): ...
@composite
def thrice(ops, x): ...
@composite
def blend_grad(ops, a, weight, a_grad, rest_grad): ...
@composite
def scale_grad(ops, out_grad, y_grad): ...
"""
COMPAT = """
- op : blend (old_blend)
  scalar : {fill : {data_type : float, support_tensor : true}}
"""


@pytest.fixture
def code(generate):
    return generate(OPS, KERNELS, BACKWARD, {"op_compat.yaml": COMPAT})


def test_definitions(code):
    blend = code.fields("blend")
    assert blend["attributes"] == (
        "(_rt.Attribute('lambda_', 'float', runtime=True), _rt.Attribute('fill', 'Scalar', operand=True), "
        "_rt.Attribute('axes', 'int[]'))"
    )
    assert blend["kernels"] == "(_rt.Function('..kernels', 'blend', ('x',)),)"
    assert (blend["data_type"], blend["legacy_name"]) == ("('x',)", "'old_blend'")
    assert code.fields("blend_grad")["selective"] == "True"
    assert code.fields("scale_grad")["outputs"] == "(_rt.Output('y_grad'),)"
    assert code.fields("either")["traits"] == "('ForwardOnlyTrait',)"


@pytest.mark.parametrize(
    ("name", "body"),
    [
        (
            "twice",
            [
                "x, = _ops.twice.check(x)",
                "if _mode.route is not None and _rt.is_cast_whole(_ops.twice):",
                "    return _rt.cast_whole(_ops.twice, _self.twice, x)",
                "return _builtin.stretch(x, 2.0)",
            ],
        ),
        ("twice_", ["return _ops.twice.update(None, _self.twice, x)"]),
        ("thrice_", ["return _ops.thrice_.update(None, _self._functional_thrice_, x)"]),
        ("_functional_thrice_", ["return _ops.thrice_.decompose(x)"]),
        (
            "either",
            ["if _mode.route is None:", "    return _eager.either(x)", "return _rt.route_fused(_ir.EitherOp, x)"],
        ),
        ("blend_grad", ["return _ops.blend_grad.rule(a, weight, _wanted[1], _wanted[0])"]),
        (
            "scale_grad",
            [
                "if _mode.grad_enabled:",
                "    return _ops.scale_grad.rule(out_grad, True)",
                "if _mode.route is None:",
                "    return _eager.scale_grad(out_grad)",
                "return _mode.route(_ir.ScaleGradOp, out_grad)",
            ],
        ),
    ],
)
def test_bindings(code, name, body):
    assert code.body("_C_ops", name) == body


def test_a_dispatcher(code):
    assert code.body("eager", "blend") == [
        "if lambda_.__class__ is not float:",
        "    lambda_ = _ops.blend.attribute(0, lambda_)",
        "if fill.__class__ is not float:",
        "    fill = _ops.blend.attribute(1, fill)",
        "axes = _ops.blend.attribute(2, axes)",
        "try:",
        "    _key = (x._layout, _rt.layouts(rest), None if mask is None else mask._layout, "
        "fill or repr(fill), fill.__class__, axes)",
        "except (AttributeError, TypeError):",
        "    raise _ops.blend.bad_inputs(x, rest, mask) from None",
        "_run = _ops.blend.plans.get(_key) or _ops.blend.plan(_key, x, rest, mask, lambda_, fill, axes)",
        "scratch, out, parts = _run(x, *rest, mask, lambda_)",
        "if (x._tracked or _rt.any_tracked(rest) or (mask is not None and mask._tracked)) and _mode.grad_enabled:",
        "    BlendGradNode((x, rest, mask), (scratch, out, parts), (_rt.shape_only(x), scratch, lambda_))",
        "return (out, parts)",
    ]


def test_a_node_follows_the_forward_op_by_position(code):
    body = code.body("eager", "BlendGradNode")
    assert "grads = ('unused', 'required', 'optional')" in body
    assert "a: _Any, s: _Any, weight: _Any, out_grad: _Any, parts_grad: _Any)" in body[-3]
    assert body[-2:] == [
        "    rest_grad, a_grad = _C_ops.blend_grad(parts_grad, a, s, out_grad, weight, 7, (_wanted[1], _wanted[0]))",
        "    return (a_grad, rest_grad, None)",
    ]
    assert code.body("ir_ops", "BlendOp")[-1] == "    return (self.x, self.scratch, self.lambda_)"


def test_in_place_forms(code):
    # The argument `scale` hides the dispatcher of that name.
    assert code.body("eager", "scale_")[-1] == "return _ops.scale.update(_key, _self.scale, x, y, scale)"
    assert code.body("eager", "nudge_")[-1] == "return _ops.nudge_.update(_key, _functional_nudge_, x)"
    assert "    _rt.DerivedGradNode(_ops.nudge_, (x,), (x_,), ())" in code.body("eager", "_functional_nudge_")
    assert code.names("grouped") == ["scale_", "nudge_"]


def test_a_view_that_exists_only_in_place_has_a_private_functional_form(generate):
    ops = OPS[OPS.index("- op : window") :].replace("op : window", "op : window_")
    code = generate(f"{ops}  inplace : (x -> result_)", KERNELS)
    assert code.names("eager") == ["_functional_window_", "window_"]


def test_views_and_ops_without_gradients(code):
    assert code.body("eager", "window")[-3:] == [
        "    _rt.MissingGradNode(_ops.window, (x,), (result_,))",
        "_rt.link_view(x, result_)",
        "return result_",
    ]
    assert code.body("eager", "either")[-2:] == ["out = _run(x)", "return out"]


def test_ir_fields(code):
    assert "fill = _rt.OperandField(3)" in code.body("ir_ops", "BlendOp")
    assert code.body("ir_ops", "WindowOp")[4:7] == [
        "name_ = _rt.AttributeField('name')",
        "result_ = _rt.AttributeField('result')",
        "result__ = _rt.ResultField(0)",
    ]


def test_no_field_can_hide_what_op_classes_inherit():
    from opsmith.runtime.glue import SpecOp

    inherited = {*dir(SpecOp), *SpecOp.__annotations__}
    assert {name for name in inherited if not name.startswith("_")} <= RESERVED


def test_methods_and_roles(code):
    assert code.names("methods") == ["times", "times_"]
    assert code.body("methods", "times_") == [
        "_result = _rt.with_operands(_C_ops.scale_, (0, 1), x, y, scale)",
        "return _result if name is None else _rt.named(_result, name)",
    ]
    assert code["methods.py"].endswith('_rt.operator("__mul__", _C_ops.scale)\n_rt.role("multiply", _C_ops.scale)\n')


def test_defaults(generate):
    code = generate(
        """
        - op : make
          args : (Tensor a, Tensor x, Tensor b, float f = 1, DataType d = DataType::BOOL, Place p = {},
                  DataType u = DataType::UNDEFINED, DataType c = DataType::COMPLEX64, IntArray s = {3})
          output : Tensor
          optional : a, b
          kernel : {func : make, param : [x]}
        """,
        "@elementwise\ndef make(x): ...",
    )
    function = next(node for node in ast.parse(code["_C_ops.py"]).body if isinstance(node, ast.FunctionDef))
    defaults = [ast.unparse(node) for node in function.args.defaults]
    assert defaults == ["None", "1.0", "_rt.bool_", "None", "None", "_rt.complex64", "(3,)"]


def test_the_same_bytes_however_the_specs_are_saved(code, generate):
    def resave(text):
        return "\ufeff# A comment.\r\n---" + text.replace("\n-", "\n\n# More.\n-").replace("\n", "\r\n")

    files = {"op_compat.yaml": resave(COMPAT)}
    assert generate(resave(OPS), KERNELS, resave(BACKWARD), files, name="elsewhere") == code
