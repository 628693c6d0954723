"""What one entry parses to, and the mistakes that need no second entry to see."""

import pytest

from opsmith.codegen.specs import AttrType, Binary, Conditional, Dim, DtypeOf, Rank, ShapeOf, Size, Storage


def test_a_full_entry(sound):
    op = sound("""
        - op : drift_
          doc : Moves each weight a little.
          args : (Tensor[] weights, Tensor rate, Tensor stop, Tensor mask, Scalar(double) lambda = 2,
                  int [] taps={1,2}, DataType dtype = DataType::UNDEFINED)
          output : Tensor[] (moved) {weights.size()}, Tensor(trace@Tagged), Tensor
          infer_meta : {func : DriftInferMeta, param : [weights, false]}
          kernel :
            func : drift_rows{selected_rows, dense, dense -> selected_rows, dense, dense}
                   drift {dense, dense, dense, dense -> dense, dense, dense}
            data_type : dtype > weights
          optional : [mask, out]
          intermediate : trace
          inplace : weights -> moved
          promote : weights, mask
          scalars : rate
          skip_if : stop
          role : drift
          backward : auto
          data_transform : {skip_transform : stop}
          python_api : {name : [drift]}
    """).ops["drift_"]
    assert op.doc == "Moves each weight a little."
    assert [(t.name, t.is_list, t.optional, t.promote, t.scalar, t.skip_transform) for t in op.inputs] == [
        ("weights", True, False, True, False, False),
        ("rate", False, False, False, True, False),
        ("stop", False, False, False, False, True),
        ("mask", False, True, True, False, False),
    ]
    assert [(a.name, a.type, a.stored_as, a.default.value) for a in op.attributes] == [
        ("lambda", AttrType.SCALAR, AttrType.DOUBLE, 2),
        ("taps", AttrType.INT_LIST, None, (1, 2)),
        ("dtype", AttrType.DATA_TYPE, None, None),
    ]
    assert [(t.name, t.tag, t.optional, t.intermediate) for t in op.outputs] == [
        ("moved", None, False, False),
        ("trace", "Tagged", False, True),
        ("out", None, True, False),
    ]
    assert isinstance(op.outputs[0].length, Size)
    assert op.infer_meta.params[1].value is False
    assert [param.text for param in op.kernel.params] == [argument.name for argument in op.arguments]
    assert (op.kernel.funcs[0].inputs[0], op.kernel.dense.name) == (Storage.SELECTED_ROWS, "drift")
    assert [name.text for name in op.kernel.data_type.candidates] == ["dtype", "weights"]
    assert [(pair.input, pair.output) for pair in op.inplace] == [(0, 0)]
    assert (op.skip_if, op.role.text, op.auto_backward, op.backward) == (2, "drift", True, None)


def test_parts_that_may_be_left_out(sound):
    ops = sound("""
        - {op : pieces, args : (Tensor x), output : "Tensor[]", kernel : {func : pieces, param : []}}
        - {op : sink, args : (), output : }
        - op : twice
          args : (Tensor x)
          output : Tensor
          composite : twice(x, x.dtype(), x.shape(), -2)
          method : twice, __invert__
    """).ops
    assert (ops["pieces"].outputs[0].length, ops["pieces"].kernel.params) == (None, ())
    assert (ops["sink"].arguments, ops["sink"].outputs) == ((), ())
    _, dtype, shape, constant = ops["twice"].composite.arguments
    assert (type(dtype), type(shape), constant.value) == (DtypeOf, ShapeOf, -2)
    assert [method.text for method in ops["twice"].methods] == ["twice", "__invert__"]


def test_infer_meta_without_param_takes_the_kernels(sound):
    head = "args : '(Tensor x, int n)', output : Tensor, infer_meta : {func : F}"
    ops = sound(f"- {{op : a, {head}, kernel : {{func : a, param : [n]}}}}\n- {{op : b, {head}}}").ops
    assert [[param.text for param in op.infer_meta.params] for op in ops.values()] == [["n"], ["x", "n"]]


def test_length_tree(sound):
    op = sound("""
        - op : rows
          args : (Tensor t, int k)
          output : "Tensor[]{k >= 0 ? t.dims()[k] : t.dims().size() - k * 2 - 1}"
    """).ops["rows"]
    match op.outputs[0].length:
        case Conditional(Binary(">=", _, 0), Dim(of, k), Binary("-", Binary("-", Rank(), Binary("*", _, 2)), 1)):
            assert (of.text, k.text) == ("t", "k")
        case other:
            pytest.fail(f"wrong tree: {other}")


@pytest.mark.parametrize(
    ("args", "word"),
    [
        ("§Tensor x", "brackets"),
        ("§(Tensor x", "never closed"),
        ('(Tensor x, str s = §"a)', "quote"),
        ("(Tensor x) §extra", "unexpected"),
        ("(Tensor x§,)", "stray comma"),
        ("(Tensor x §int n)", "comma is missing"),
        ("(§x)", "type name"),
        ("(§Tensr x)", "?Tensor"),
        ("(Tensor x, §string s)", "?str"),
        ("(int n, Tensor §x)", "before the attribute 'n'"),
        ("(Tensor §x = 0)", "optional"),
        ("(Tensor x, int a = 1, int §b)", "needs a default"),
        ("(Tensor x, int §x)", "twice"),
        ("(Tensor x, Tensor in, int §in_)", "both be 'in_'"),
        ("(Tensor x, int §_n)", "generated code"),
        ("(Tensor x, int §größe)", "ASCII"),
        ("(Tensor x, int[] n = {1, §1.5})", "integer"),
        ("(Tensor x, Scalar(int) n = §0.5)", "integer"),
        ("(Tensor x, bool b = §True)", "?true"),
    ],
)
def test_a_mistake_in_args_is_reported_once(expect, args, word):
    text = f"- op : a\n  args : {args}\n  output : Tensor\n  kernel : {{func : a, param : [x]}}\n"
    assert expect(text, word).left_out == ("a",)


@pytest.mark.parametrize(
    ("output", "word"),
    [
        ("§Tensor out", "Tensor(name)"),
        ("§tensor(out)", "?Tensor"),
        ("Tensor(out), Tensor(§out)", "twice"),
        ("Tensor(a){§2}", "no length"),
        ("Tensor[](§a)", "needs a length"),
        ("Tensor[](a){§x}", "integer attribute"),
        ("Tensor[](a){§x.size()}", "list argument"),
        ("Tensor[](a){§n.dims()[0]}", "Tensor input"),
        ("Tensor[](a){n +§}", "found nothing"),
        ("Tensor[](a){n §/ 0}", "zero"),
        pytest.param("Tensor[](a){" + "n+" * 100 + "n§+n}", "limit of 100", id="long"),
    ],
)
def test_a_mistake_in_output(expect, output, word):
    head = "- op : a\n  args : (Tensor x, int n)\n  infer_meta : {func : A}\n  kernel : {func : a}\n"
    expect(f"{head}  output : {output}\n", word)


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("§optinal : x", "?optional"),
        ("§func : a", "belongs in kernel"),
        ("§args : (Tensor x)", "repeated"),
        ("kernel : §a", "must be a mapping"),
        ("§kernel : {data_type : x}", "needs the key 'func'"),
        ("kernel : {func : a, param : §x}", "must be a list"),
        ("kernel : {func : a, param : [§out]}", "but an output"),
        ("kernel : {func : a, data_type : §size}", "DataType attribute"),
        ("kernel : {func : a, data_type : §DataType::FLOAT23}", "?DataType::FLOAT32"),
        ("kernel : {func : a, backend : x §>}", "nothing follows"),
        ("kernel : {func : 'a {dense, §dens -> dense}'}", "?dense"),
        ("kernel : {func : '§a {dense -> dense}'}", "the op has 2"),
        ("kernel : {func : a§-b}", "expected name"),
        ("infer_meta : {func : §A B}", "one function"),
        ("optional : x, §size", "attribute"),
        ("§optional :", "not nothing"),
        ("intermediate : §x", "not an output"),
        ("promote : [x, §xss]", "?xs"),
        ("scalars : §out", "tensor input"),
        ("support_tensor : §x", "not an attribute"),
        ("inplace : (§xs -> out)", "Tensor[]"),
        ("inplace : (x -> out), (§x -> out)", "two pairs"),
        ("view : (§x, out)", "input -> output"),
        ("§skip_if : x", "in place only"),
        ("method : §a.b", "ASCII"),
        ("role : §a, b", "one identifier"),
        ("backward : §auto", "needs a kernel"),
        ("composite : a(x, §sise)", "?size"),
        ("composite : a(x.§dtyp())", "?dtype"),
        ("composite : a(§x + 1)", "neither"),
        ("support_dygraph_mode : §maybe", "true or false"),
        ("traits : §a b", "not a name"),
    ],
)
def test_a_mistake_in_a_key(expect, line, word):
    text = f"- op : a\n  args : (Tensor x, Tensor[] xs, int size)\n  output : Tensor\n  {line}\n"
    expect(text, word)


@pytest.mark.parametrize(("name", "word"), [("del", "keyword"), ("_a", "generated"), ("2d", "ASCII")])
def test_op_names(expect, name, word):
    expect(f"- op : §{name}\n  args : ()\n  output : Tensor\n", word)


def test_method_needs_a_tensor_first(expect):
    expect("- {op : a, args : (int n), output : Tensor, method : §a}", "first argument")


def test_every_mistake_of_an_entry_and_no_follow_on(expect):
    expect(
        """
        - op : a
          args : (§Tensr x, Tensor y, int n = §0.5)
          §ouput : Tensor(low)
          kernel : {func : a, param : [x, y, n]}
          inplace : (x -> low)
        - op : b
          args : (§Tensr x, Tensor y)
          output : Tensor
          optional : x, §z
          intermediate : §y
        """,
        *("?Tensor", "integer", "?output", "?Tensor", "'z'", "'y'"),
    )


def test_harmless_slips_are_warnings(load):
    specs, findings = load("""
        - op : a
          args : (Tensor x)
          output : Tensor
          kernel :
            func : a,
          optional : x, x
          interfaces : my::QuietTrait
    """)
    assert [warning.location.line for warning in findings.warnings] == [6, 7, 8]
    assert not findings.has_errors
    assert "a" in specs.ops
