from pathlib import Path

import pytest

from opsmith.codegen.package import Function

KERNEL = "def damp(x, rate, out): ..."
SAME = "infer_meta : {func : SameInferMeta, param : [x]}"
ELEMENTWISE = "@elementwise\ndef damp(x, rate): ..."


def op(*keys, name="damp", args="Tensor x, float rate", output="Tensor", kernel="{func : damp}"):
    lines = [f"op : {name}", f"args : ({args})", f"output : {output}", *keys]
    return "- " + "\n  ".join(lines + [f"kernel : {kernel}"] * bool(kernel)) + "\n"


@pytest.fixture
def error(read):
    """The only finding about a library, which must be an error."""

    def error(*args, **kwargs):
        findings = read(*args, **kwargs)[1]
        assert len(findings) == len(findings.errors) == 1, findings.render()
        return findings.errors[0]

    return error


@pytest.fixture
def linked(read):
    """The functions of `damp`, in a library that must give no finding."""

    def linked(*args, **kwargs):
        package, findings = read(*args, **kwargs)
        assert findings.render() == ""
        return package.implementations["damp"]

    return linked


def place(finding):
    return Path(finding.location.path).name, *finding.location[1:]


@pytest.mark.parametrize(
    ("imports", "mark"),
    [
        ("from opsmith.runtime import elementwise", "elementwise(dtypes=['int32'])"),
        ("from opsmith.runtime import elementwise as each", "each"),
        ("from opsmith.runtime import *", "elementwise"),
        ("from opsmith import runtime", "runtime.elementwise"),
        ("import opsmith.runtime", "opsmith.runtime.elementwise()"),
        ("import opsmith.runtime as rt", "rt.elementwise"),
        ("import opsmith as paddle", "paddle.runtime.elementwise"),
        ("from ._common import elementwise", "elementwise"),
        ("from opsmith.runtime import elementwise\nwhole = elementwise(dtypes=['int32'])", "whole"),
        ("try:\n    from opsmith.runtime import elementwise\nfinally:\n    pass", "elementwise"),
    ],
)
def test_every_spelling_of_a_mark(linked, imports, mark):
    found = linked(op(), f"{imports}\n@{mark}\ndef damp(x, rate): ...")
    assert found.kernels == (Function("..kernels", "damp"),)


def test_another_packages_decorator_is_no_mark(error):
    assert "has no mark" in error(op(), f"from elsewhere import elementwise\n{ELEMENTWISE}").message


def test_kernel_files_are_not_run(linked):
    assert linked(op(), f"raise SystemExit\n{ELEMENTWISE}").kernels


def test_nested_packages_and_what_editors_leave(linked):
    files = {"kernels/deep/__init__.py": ELEMENTWISE, "kernels/.#a.py": "(", "kernels/a.old.py": "("}
    assert linked(op(), files=files).kernels == (Function("..kernels.deep", "damp"),)


@pytest.mark.parametrize(
    ("keys", "function"),
    [
        ((), "@elementwise\ndef damp(a, b): ..."),
        ((), "@elementwise\ndef damp(x, _rate): ..."),
        ((SAME,), "@kernel\ndef damp(x, rate, out, *, workspace): ..."),
        ((SAME,), "@lowering\ndef damp(c, x, rate, out, extra=1): ..."),
        ((SAME, "scalars : x"), "@lowering\ndef damp(c, *rest): ..."),
        ((SAME, "view : (x -> out)"), "@view\ndef damp(c, x, rate, out): ..."),
        (("backward : auto",), "@elementwise\ndef damp(x, rate):\n  def pair(): return x, x\n  return x"),
    ],
)
def test_functions_that_fit(linked, keys, function):
    assert linked(op(*keys), function).kernels


@pytest.mark.parametrize(
    ("keys", "function", "words", "where"),
    [
        ((), "@elementwise\ndef damp(x): ...", "takes (x), but is called with 2", ("kernels.py", 3, 5)),
        ((), "@elementwise\ndef damp(rate, x): ...", "the order is (x, rate)", ("kernels.py", 3, 10)),
        ((), "@elementwise\ndef damp(é, rtae): ...", "is called 'rtae'", ("kernels.py", 3, 13)),
        ((), "@elementwise\ndef damp(x, rate):\n  return x, x", "returns 2 values", ("kernels.py", 4, 10)),
        ((), "def damp(x, rate): ...", "has no mark; mark it @elementwise", ("ops.yaml", 4, 20)),
        ((), "@infer_meta\ndef damp(x, rate): ...", "is marked @infer_meta", ("ops.yaml", 4, 20)),
        ((), "def damp(x, rate:\n", "syntax error", ("kernels.py", 2, 9)),
        ((), f"{ELEMENTWISE}\n{ELEMENTWISE}", "already defined", ("kernels.py", 5, 5)),
        ((), f"{ELEMENTWISE}\ndef damp(): ...", "hides the @elementwise", ("kernels.py", 4, 5)),
        ((), f"{ELEMENTWISE}\n@composite\ndef damp(): ...", '@composite("damp")', ("kernels.py", 5, 5)),
        ((SAME,), f"@kernel\n{KERNEL}\n@kernel(backend='cuda')\n{KERNEL}", 'add name="damp"', ("kernels.py", 5, 5)),
        ((SAME,), f"@kernel\n{KERNEL}\n@kernel(name=n)\ndef f(): ...", "string literal", ("kernels.py", 4, 14)),
        ((), f"@elementwise\n@kernel\n{ELEMENTWISE[13:]}", "marked both", ("kernels.py", 4, 5)),
        ((), "@kernel\ndef damp(x, rate, out): ...", "leave out 'infer_meta'", ("ops.yaml", 1, 8)),
        ((SAME,), "@kernel\ndef damp(x, rate): ...", "(x, rate, out)", ("kernels.py", 3, 5)),
        ((SAME,), "@lowering\ndef damp(x, rate, out): ...", "(context, x, rate, out)", ("kernels.py", 3, 5)),
        ((SAME,), "@view\ndef damp(c, x, rate, out): ...", "no 'view", ("ops.yaml", 1, 8)),
        ((SAME, "scalars : x"), "@kernel\ndef damp(x, rate, out): ...", "'scalars'", ("ops.yaml", 2, 18)),
        ((SAME, "backward : auto"), "@kernel\ndef damp(x, rate, out): ...", "auto", ("ops.yaml", 1, 8)),
        (("infer_meta : {func : SameInferMeta}",), ELEMENTWISE, "takes (x), but", ("ops.yaml", 4, 24)),
    ],
)
def test_functions_that_do_not_fit(error, keys, function, words, where):
    found = error(op(*keys), function)
    assert words in found.message
    assert place(found) == where


def test_suggestions(error):
    assert error(op(kernel="{func : dapm}"), ELEMENTWISE).suggestion == "damp"
    assert error(op("infer_meta : {func : SaneInferMeta}"), ELEMENTWISE).suggestion == "SameInferMeta"
    keyword = op(args="Tensor x, float lambda")
    assert error(keyword, "@elementwise\ndef damp(x, lamda_): ...").suggestion == "lambda_"


def test_a_shared_kernel_keeps_the_names_of_one_op(linked):
    ops = op(args="Tensor x, Tensor y")
    ops += op(name="flipped", args="Tensor x, Tensor y", kernel="{func : damp, param : [y, x]}")
    assert linked(ops, "@elementwise\ndef damp(x, y): ...").kernels


def test_one_kernel_for_each_back_end(linked, error):
    on = "@kernel(backend={!r})\ndef damp(x, rate, out): ...".format
    files = {"kernels/a.py": on("cpu"), "kernels/b.py": on("cuda")}
    assert [f.module for f in linked(op(SAME), files=files).kernels] == ["..kernels.a", "..kernels.b"]
    assert "back end 'cpu'" in error(op(SAME), files={"kernels/c.py": on("cpu")}).message


def test_functions_that_no_spec_names_may_repeat(linked):
    helper = "@kernel\ndef step(x): ..."
    assert linked(op(), files={"kernels/a.py": helper, "kernels/b.py": f"{helper}\n{ELEMENTWISE}"}).kernels


def test_own_infer_meta_comes_before_the_built_in(linked):
    assert linked(op(SAME), ELEMENTWISE).infer_meta == Function("opsmith.kernels.meta", "SameInferMeta")
    own = f"{ELEMENTWISE}\n@infer_meta\ndef SameInferMeta(x): ..."
    assert linked(op(SAME), own).infer_meta == Function("..kernels", "SameInferMeta")


def test_an_unmarked_twin_of_a_built_in_infer_meta_is_pointed_out(read):
    findings = read(op(SAME), f"{ELEMENTWISE}\ndef SameInferMeta(x): ...")[1]
    assert "mark it @infer_meta" in findings.errors[0].message


def test_infer_meta_takes_the_kernels_param_by_default(linked):
    ops = op("infer_meta : {func : SameInferMeta}", kernel="{func : damp, param : [x]}")
    assert linked(ops, "@elementwise\ndef damp(x): ...").infer_meta


def test_a_composite_may_share_its_name_with_a_kernel(linked):
    ops = op("composite : damp(x, rate)")
    named = f'{ELEMENTWISE}\n@composite("damp")\ndef rule(ops, x, rate): ...'
    assert linked(ops, named).composite == Function("..kernels", "rule")
    files = {"kernels/a.py": ELEMENTWISE, "kernels/b.py": "@composite\ndef damp(ops, x, rate): ..."}
    assert linked(ops, files=files, name="other").composite == Function("..kernels.b", "damp")


def test_a_missing_composite_matters_only_without_a_kernel(read, error):
    findings = read(op("composite : rule(x)"), ELEMENTWISE)[1]
    assert not findings.has_errors
    assert "'rule'" in findings.warnings[0].message
    assert "'rule'" in error(op("composite : rule(x)", kernel=None)).message
    assert "'damp_impl'" in error(op("invoke : damp_impl(x)", kernel=None)).message


def test_an_entry_needs_a_body(error):
    assert "one of 'kernel', 'invoke' or 'composite'" in error(op(kernel=None)).message


def test_only_dense_kernels_are_needed(linked):
    both = '{func : "damp_sr {selected_rows -> selected_rows}, damp {dense -> dense}"}'
    assert linked(op(kernel=both), ELEMENTWISE).kernels
    assert not linked(op(kernel='{func : "damp_coo {sparse_coo -> sparse_coo}"}')).kernels


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("stretch(x)", "nothing for 'by'"),
        ("stretch(x, rate, true, 1)", "passes 4 arguments"),
        ("strech(x, rate)", "did you mean 'stretch'"),
        ("stretch__(x, rate)", "not an op"),
    ],
)
def test_an_invoke_of_a_built_in_op_is_checked(read, call, words):
    assert words in read(op(f"invoke : {call}", kernel=None))[1].render()


def test_built_in_specs_are_read_only_when_needed(linked, monkeypatch):
    monkeypatch.delattr("opsmith.codegen.library.builtin.load_specs")
    assert linked(op() + op("invoke : damp(x, rate)", name="again", kernel=None), ELEMENTWISE).kernels


@pytest.mark.parametrize(("args", "output"), [("Tensor[] x", "Tensor(out)"), ("Tensor x", "Tensor[](out){2}")])
def test_an_elementwise_op_gives_lists_only_for_lists(error, args, output):
    found = error(op(args=f"{args}, float rate", output=output), ELEMENTWISE)
    assert "with an @elementwise kernel 'out' must be a Tensor" in found.message
