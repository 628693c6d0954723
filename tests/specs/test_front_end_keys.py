import pytest

from opsmith.codegen.specs import Source

OP = """
- op : fade
  args : (Tensor x, Tensor mask, int steps, float rate = 0.5, str mode = "soft", IntArray axis = {})
  output : Tensor(out)
  kernel : {func : fade}
  optional : mask
"""


def entry(*lines):
    return OP + "".join(f"  {line}\n" for line in lines)


def test_a_function_lists_renames_and_defaults_its_parameters(sound):
    keys = "inplace : (x -> out)", "functional : fade(x as input, steps = 2, axis = None, inplace), fade_, whole"
    fade, twin, whole = sound(entry(*keys)).ops["fade"].functionals
    listed = [(p.name, p.default and p.default.value) for p in fade.parameters]
    assert listed == [("input", None), ("steps", 2), ("axis", None), ("inplace", False)]
    assert (twin.inplace, twin.parameters) == (True, fade.parameters[:-1])
    assert [p.name for p in whole.parameters] == ["x", "mask", "steps", "rate", "mode", "axis", "name"]


@pytest.mark.parametrize(
    ("lines", "word"),
    [
        (["function : f(x, steps, §rat)"], "?rate"),
        (["function : §f(x)"], "leaves out 'steps', which has no default"),
        (["function : f(x, steps, §rate as steps)"], "repeats a parameter"),
        (["function : f(x, rate = §0.1, steps)"], "'steps' after it needs one"),
        (["function : f(x, steps = §1.5)"], "the default of 'steps'"),
        (["function : f(x, steps = §None)"], "the default of 'steps'"),
        (["function : f(steps, x = §1)"], "is no attribute"),
        (["function : f(x, steps, name as §label)"], "cannot be renamed"),
        (["function : f(x, steps as §_rt)"], "starts with '_'"),
        (["function : f(x, steps, §inplace)"], "is no parameter"),
        (["function : f(x, §1 + steps)"], "expected a parameter"),
        (["function : f§(x, steps"], "never closed"),
        (["function : f(x, steps)§ g"], "expected a comma"),
        (["functional : fade, §fade_"], "has no 'inplace'"),
        (["functional : §class"], "keyword"),
        (["method : §f(steps, x)"], "must be a Tensor"),
        (["method : §__neg__(x, steps)"], "cannot list parameters"),
        (["method : f", "function : §f"], "already belongs to 'fade'"),
        (["layer : §Fade"], "needs 'functional'"),
        (["functional : f", "layer : §Fade(rate)"], "leaves out 'steps'"),
        (["functional : f", "layer : Fade(§x, steps)"], "is no parameter"),
        (["functional : f(x, steps as training)", "layer : §Fade"], "a layer has 'training' already"),
        (["require : §rat > 0"], "?rate"),
        (["require : §axis != 0"], "not a bool, int, float or str attribute"),
        (["require : §rate"], "expected a comparison"),
        (["require : steps > §0.5"], "in 'require'"),
        (['require : mode < §"a"'], "is for numbers"),
        (["require : rate == §mode"], "cannot compare"),
        (["require : mode in §{1}"], "in 'require'"),
        (["adjoint : §fade(x, mask, steps)"], "must pass 'out_grad'"),
        (["adjoint : fade(§out_gard, mask, steps)"], "?out_grad"),
        (["adjoint : §fad(out_grad)"], "'adjoint' calls 'fad', which is not an op"),
        (["adjoint : §fade(out_grad)"], "'adjoint' passes nothing for 'steps'"),
        (["§adjoint : fade(out_grad, mask, steps)", "backward : auto"], "not both"),
    ],
)
def test_a_mistake_is_reported_once_where_it_is(expect, lines, word):
    expect(entry(*lines), word)


def test_a_chain_of_comparisons_is_split_with_the_attribute_first(sound):
    found = sound(entry('require : 0 <= rate < steps, mode in {"soft", "a, b"}')).ops["fade"].requirements
    assert [(r.attribute, r.comparison) for r in found] == [("rate", ">="), ("rate", "<"), ("mode", "in")]
    assert found[2].other.value == ("soft", "a, b")


def test_an_adjoint_is_a_backward_entry_that_takes_what_the_call_names(sound):
    gradient = sound(entry("adjoint : fade(out_grad, x, steps)")).gradients["fade"]
    assert [(x.name, x.no_need_buffer) for x in gradient.spec.inputs] == [("x", True), ("out_grad", False)]
    assert [binding.source for binding in gradient.inputs] == [Source.INPUT, Source.OUTPUT_GRAD]
    assert ([a.name for a in gradient.spec.attributes], gradient.outputs) == (["steps"], (0,))
