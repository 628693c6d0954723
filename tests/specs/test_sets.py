"""Checks across entries, the facts they resolve, and what is left after a mistake."""

import pytest

from opsmith.codegen.specs import Binding, Source

OPS = """\
- op : mix
  args : (Tensor a, Tensor b, Scalar weight = 1, IntArray axes = {}, int steps = 2)
  output : Tensor(low), Tensor(high)
  kernel : {func : mix}
  backward : mix_grad
"""
BACKWARD = """\
- backward_op : mix_grad
  forward : mix (Tensor b, Tensor a, Scalar(float) w) -> Tensor(p), Tensor(q)
  args : (Tensor a, Tensor p, Tensor q_grad, int steps, Scalar w, bool quick = true)
  output : Tensor(a_grad), Tensor(p_grad), Tensor(b_grad)
  kernel : {func : mix_grad}
  backward : mix_twice
- backward_op : mix_twice
  forward : mix_grad (Tensor a, Tensor p, Tensor g) -> Tensor(da), Tensor(dp), Tensor(db)
  args : (Tensor db_grad, Scalar w)
  output : Tensor(g_grad)
  backward : auto
  kernel : {func : mix_twice}
"""


def op(name, more=""):
    return f"- op : {name}\n  args : (Tensor x, float k = 1)\n  output : Tensor\n  {more}\n"


def test_gradients_are_tied_by_position(sound):
    specs = sound(OPS, backward=BACKWARD)
    first, second = specs.gradients["mix"], specs.gradients["mix_grad"]
    assert list(specs.ops) == ["mix", "mix_grad", "mix_twice"]
    assert first.spec is specs.ops["mix_grad"]
    assert first.inputs == (
        Binding(Source.INPUT, 1),
        Binding(Source.OUTPUT, 0),
        Binding(Source.OUTPUT_GRAD, 1),
    )
    assert first.attributes == (
        Binding(Source.ATTRIBUTE, 2),
        Binding(Source.ATTRIBUTE, 0),
        Binding(Source.DEFAULT, 2),
    )
    assert first.outputs == (1, None, 0)
    assert (second.inputs, second.outputs) == ((Binding(Source.OUTPUT_GRAD, 2),), (2,))
    assert "mix_twice" not in specs.gradients


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ("mix (", "§mox (", "?mix"),
        (
            "Scalar(float) w) -> Tensor(p), Tensor(q)",
            "Scalar w, int[] §axes) -> Tensor(p), Tensor(q)",
            "IntArray",
        ),
        ("Tensor(p), Tensor(q)", "Tensor(p), Tensor(q), Tensor(§r)", "too many"),
        ("mix (Tensor b, Tensor a", "§mix (Tensor a", "lacks an input"),
        ("w) -> Tensor(p)", "w) §Tensor(p)", "'->'"),
        ("(Tensor b, Tensor a", "(Tensor b, §Tensr a", "?Tensor"),
        ("Tensor q_grad", "Tensor §q_gard", "?q_grad"),
        ("int steps", "int §step", "?steps"),
        ("int steps", "str §steps", "is int"),
    ],
)
def test_a_faulty_gradient_goes_and_its_op_stays(expect, old, new, word):
    specs = expect(OPS, word, backward=BACKWARD.replace(old, new, 1))
    assert (list(specs.ops), specs.left_out) == (["mix"], ("mix_grad", "mix_twice"))
    assert (specs.ops["mix"].backward, specs.gradients) == (None, {})


def test_a_faulty_second_order_leaves_the_first(expect):
    specs = expect(OPS, "'dc_grad'", backward=BACKWARD.replace("db_grad", "§dc_grad"))
    assert specs.gradients["mix"].spec.backward is None


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ("backward : mix_grad", "backward : §mix_grd", "?mix_grad"),
        ("backward : mix_grad", "backward : §mix", "not a backward_op"),
        ("backward :", "§bakward :", "?backward"),
        ("int steps", "§integer steps", "unknown type"),
        ("  kernel", "§\tkernel", "tab"),
    ],
)
def test_a_faulty_op_takes_its_gradients_with_it_quietly(expect, old, new, word):
    specs = expect(OPS.replace(old, new), word, backward=BACKWARD)
    assert (specs.ops, specs.left_out) == ({}, ("mix", "mix_grad", "mix_twice"))


def test_an_orphan(expect):
    ops = OPS.replace("  backward : mix_grad\n", "")
    assert list(expect(ops, "declares no", backward=BACKWARD.replace("mix (", "§mix (")).ops) == ["mix"]


def test_the_gradient_of_another_op(expect):
    specs = expect(OPS + op("b", "backward : §mix_grad"), "gradient of 'mix'", backward=BACKWARD)
    assert specs.left_out == ("b",)


def test_an_entry_that_is_its_own_gradient(expect):
    text = """
        - backward_op : g
          forward : §g (Tensor x) -> Tensor
          args : (Tensor x)
          output : Tensor(x_grad)
          backward : g
    """
    expect(text, "circle")


def test_a_misspelt_gradient_output_is_a_warning(load):
    _, findings = load(OPS, backward=BACKWARD.replace("(a_grad)", "(a_gard)"))
    assert [(f.severity.value, f.suggestion) for f in findings] == [("warning", "a_grad")]


def test_an_unreadable_file_makes_no_name_an_error(load):
    specs, findings = load(OPS, backward=b"\0\1")
    assert len(findings.errors) == 1
    assert specs.ops["mix"].backward is None


def test_names_are_claimed_once(expect):
    specs = expect(
        op("a", "inplace : x -> out\n  method : m\n  role : r")
        + op("§a")
        + op("§a_", "inplace : x -> out")
        + op("b", "method : n, §m")
        + op("c", "role : §r")
        + op("d")
        + op("d_", "inplace : x -> out"),
        *("already declared", "in-place form", "method 'm'", "role 'r'"),
    )
    assert list(specs.ops) == ["a", "d", "d_"]


def test_invoke_targets(sound):
    text = op("a", "inplace : x -> out") + op("b", "invoke : a_(x, 2)") + op("c", "invoke : lent(x)")
    specs = sound(text + op("d", "invoke : d_impl(x, out)"), extra_ops={"lent"})
    assert repr(specs.ops["b"].invoke.arguments[1].value) == "2.0"


@pytest.mark.parametrize(
    ("call", "word"),
    [
        ("§targt(x)", "?target"),
        ("§target(x, k, k)", "takes 2"),
        ("§target()", "nothing for 'x'"),
        ("target(§k)", "for the Tensor 'x'"),
        ("target(x, §true)", "for the float 'k'"),
        ("target(x, §x.dtype())", "a dtype"),
        ("§b(x)", "b -> b"),
    ],
)
def test_a_faulty_invoke_takes_its_callers_with_it(expect, call, word):
    specs = expect(op("target") + op("c", "invoke : b(x)") + op("b", f"invoke : {call}"), word)
    assert specs.left_out == ("c", "b")


def test_a_long_invoke_circle_is_reported_once(load):
    count = 1500
    specs, findings = load("".join(op(f"a{i}", f"invoke : a{(i + 1) % count}(x)") for i in range(count)))
    assert (len(findings.errors), len(specs.left_out)) == (1, count)


COMPAT = """\
- op : mix_ (blend)
  backward : mix_grad (blend_grad)
  inputs : {a : A, b : B-1, gone : Gone}
  outputs : {high : High}
  attrs : {weight : alpha}
  scalar :
    weight : {data_type : double, tensor_name : Alpha}
    absent : {support_tensor : true}
  int_array :
    axes : {data_type : int}
- op : elsewhere (far)
"""


def test_compat(sound):
    specs = sound(OPS + op("b", "support_tensor : k"), backward=BACKWARD, names=COMPAT + "- op : b (mix)\n")
    mix, gradient = specs.compat["mix"], specs.compat["mix_grad"]
    assert (mix.inputs, mix.outputs) == ({"a": "A", "b": "B-1"}, {"high": "High"})
    assert (mix.attributes, gradient.attributes) == ({"weight": "alpha"}, {"w": "alpha"})
    assert gradient.inputs == {"a": "B-1", "q_grad": "High@GRAD"}
    assert gradient.outputs == {"a_grad": "B-1@GRAD", "b_grad": "A@GRAD"}
    assert specs.legacy_names == {"blend": "mix", "blend_grad": "mix_grad"}
    assert [specs.operands(spec) for spec in specs.ops.values()] == [("weight",), ("k",), ("w",), ("w",)]


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ("absent", "§steps", "Scalar attributes"),
        ("double", "§duble", "?double"),
        ("tensor_name", "§tensors_name", "?tensor_name"),
        ("mix_ (blend)", "§mix_ (blend", "legacy_name"),
        ("High}", "§[High]}", "expected a name"),
    ],
)
def test_a_faulty_compat_entry_goes_and_its_op_stays(expect, old, new, word):
    specs = expect(OPS, word, backward=BACKWARD, op_compat=COMPAT.replace(old, new))
    assert (specs.compat, specs.left_out) == ({}, ())


def test_the_first_of_two_compat_entries_holds(expect):
    specs = expect(op("a"), "already has", op_compat="- op : a (first)\n- op : §a (second)\n")
    assert specs.legacy_names == {"first": "a"}


def test_a_sparse_op_does_not_take_the_dense_entry(sound):
    ops = op("a", "kernel : {func : 'a {sparse_coo -> sparse_coo}'}")
    specs = sound(ops, op_compat="- {op : a, scalar : {k : {}}}\n- op : sparse_a (thin)\n")
    assert specs.legacy_names == {"thin": "a"}


def test_other_kinds_of_file_are_checked_and_declare_nothing(expect):
    specs = expect(
        op("a"),
        *("?add_attr", "true or false"),
        history="- {op : a, version : [{checkpoint : first, action : [{§add_atr : k, default : 1}]}]}",
        tuning="- {op : a, extra_args : bool hot = §2}",
        names="- a\n- b\n",
    )
    assert list(specs.ops) == ["a"]
