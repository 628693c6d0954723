"""The spellings that the dialect had between 2022 and 2024, and slips that would change a result in silence."""

from opsmith.codegen.specs import AttrType

PAIR = """
- op : ease
  args : (Tensor[] xs, float rate, bool late)
  output : Tensor, Tensor[]{{xs.size()}}, Tensor
  infer_meta : {{func : EaseInferMeta, local_shape : rate}}
  kernel : {{func : ease, use_gpudnn : true}}
  backward : ease_grad

- backward_op : ease_grad
  forward : ease (Tensor[] xs, float rate, bool late) -> Tensor(out), Tensor[](parts), Tensor(rest)
  args : (Tensor out_grad, {0})
  output : Tensor[](xs_grad){1}
  infer_meta : {{func : EaseGradInferMeta}}
  kernel : {{func : ease_grad}}
"""


def test_entries_that_start_with_api(sound):
    ops = PAIR.format("float rate", "").replace("op :", "api :")
    compat = "- api : ease\n  op_name : ease_v1\n  grad_op_name : ease_v1_grad\n  inputs : {xs : X}"
    specs = sound(ops, api_compat=compat)
    assert specs.gradients["ease"].spec.name == "ease_grad"
    assert specs.legacy_names == {"ease_v1": "ease", "ease_v1_grad": "ease_grad"}


def test_unnamed_outputs_and_the_length_of_a_gradient(sound):
    specs = sound(PAIR.format("float rate", "{xs.size()}"))
    assert [output.name for output in specs.ops["ease"].outputs] == ["out", "out1", "out2"]


def test_types_as_they_were_spelt(sound):
    op = sound("""
    - sparse_api : stamp
      args : (const Tensor& x, const std::vector<Tensor>& more, const ScalarArray& shape, const std::string& mode,
        const std::vector<int>& axes={1}, Backend where=Backend::CPU, DataLayout order=DataLayout::UNDEFINED)
      output : Tensor
      kernel : {func : stamp, backend : where > x, layout : order > x}
    """).ops["stamp"]
    assert [tensor.is_list for tensor in op.inputs] == [False, True]
    kinds = [AttrType.INT_ARRAY, AttrType.STR, AttrType.INT_LIST, AttrType.PLACE, AttrType.DATA_LAYOUT]
    assert [attribute.type for attribute in op.attributes] == kinds
    assert op.attributes[3].default.value == "cpu"


def test_only_a_bool_is_negated_and_only_for_a_bool(expect):
    text = """
    - {{op : base, args : '(Tensor x, bool on, int n)', output : Tensor, kernel : {{func : base}}}}
    - op : other
      args : (Tensor x, bool on, int n)
      output : Tensor
      invoke : base(x, {})
    """
    expect(text.format("!on, n"))
    expect(text.format("!§n, n"), "not a bool attribute")
    expect(text.format("on, !§on"), "passes a bool for the int 'n'")


def test_a_mistake_in_an_unused_infer_meta_is_a_warning(load):
    specs, findings = load("""
    - op : other
      args : (Tensor x)
      output : Tensor
      infer_meta : {func : SameInferMeta, param : [y]}
      invoke : other_impl(x)
    """)
    assert not findings.errors
    assert "'infer_meta' is not used" in findings.warnings[0].message
    assert specs.ops["other"].infer_meta is None


def test_a_misspelt_attribute_does_not_fall_back_on_its_default(expect):
    expect(PAIR.format("float §rte = 1", ""), "?rate")


def test_a_trait_is_never_lost(load, expect):
    text = "- {{op : draw, args : (), output : Tensor, kernel : {{func : draw}}, {}}}"
    assert load(text.format("interfaces : SideEffectTrait"))[0].ops["draw"].traits == ("SideEffectTrait",)
    expect(text.format("traits : §SideEfectTrait"), "?SideEffectTrait")


def test_no_gradient_must_agree_with_the_entry(expect):
    ops = PAIR.format("float rate", "").replace("(Tensor[] xs", "(Tensor[] §xs", 1)
    expect(ops.replace("  backward :", "  no_gradient : xs\n  backward :"), "'ease_grad' gives its gradient")
    expect("- {op : f, args : (Tensor x), output : Tensor, kernel : {func : f}, §no_gradient : x}", "only for an op")
