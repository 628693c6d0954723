"""A program's text form and its drawing."""

import importlib
import itertools
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import _C_ops, nn, static
from opsmith.autograd.backward_utils import ValueDict, ValueSet
from opsmith.cli import generate
from opsmith.runtime.ir import builder, passes
from opsmith.runtime.ir.builtin import ConstantOp, FetchOp, HostOp
from opsmith.runtime.ir.core import VerifyError
from opsmith.runtime.ir.text.tokens import ParseError, Tokens
from tests.conformance.catalog import SUBJECTS
from tests.conformance.derivatives import differentiable, float_outputs
from tests.conformance.samples import samples

X = '%x = pd_op.data() {name="x"} : float32[2] grad\n'


def round_trip(program):
    parsed = static.Program.parse(text := str(program))
    assert str(parsed) == text
    return parsed


def training_program():
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup):
        start = nn.functional.relu(nn.Linear(4, 3)(static.data("x", [-1, 4])))
        chosen = static.nn.cond(start.sum() > 0, lambda: opsmith.tanh(start) / 2, lambda: start.reshape([-1, 3]))
        counter = opsmith.zeros([], "int64")
        _, looped = static.nn.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, h * h + 1), [counter, chosen])
        first, _, last = opsmith.split(looped, 3, axis=1)
        loss = opsmith.exp(opsmith.concat([first, last]) / last.max()).mean()
        loss.name = "loss"
        opsmith.optimizer.Adam().minimize(loss)
    return main, startup, loss


def test_a_program_reads_as_expected():
    program = static.Program()
    with static.program_guard(program):
        x = static.data("x", [None, 2])
        x.stop_gradient = False
        static.nn.cond(x.sum() > x.detach().sum(), lambda: x.exp(), lambda: x)
    assert str(program).splitlines()[:4] == [
        '%0 = pd_op.data() {name="x", shape=[-1, 2], dtype=float32} : float32[-1, 2] grad',
        "%1 = pd_op.full_int_array() {value=[], dtype=int64, place=none} : int64[0] = []",
        "%2 = pd_op.sum(%0, %1) {dtype=none, keepdim=false} : float32[] grad",
        "%3 = no_grad pd_op.expand_as(%0, %0) {target_shape=[]} : float32[-1, 2]",
    ]
    assert "region() {\n  %8 = pd_op.exp(%0) : float32[-1, 2] grad\n  cf.yield(%8)\n}" in str(program)


def test_an_attribute_that_an_op_has_gained_takes_its_default():
    with static.program_guard(program := static.Program()):
        x = static.data("x", [2], "int32")
        (x >> x).detach()
    text = str(program)
    stored = text.replace(" {is_arithmetic=true}", "").replace(" {target_shape=[]}", "")
    assert len(stored) == len(text) - 39
    assert str(static.Program.parse(stored)) == text


def test_every_op_and_its_gradient_parses_back():
    for subject in SUBJECTS:
        for sample in itertools.islice(samples(subject), 1):
            program = static.Program()
            with static.program_guard(program, static.Program()):
                inputs = [static.data(f"x{at}", array.shape, array.dtype) for at, array in enumerate(sample.arrays)]
                has_gradient = not (subject.is_random or "gradient" in subject.record.skip)
                sources = [inputs[at] for at in differentiable(sample)] if has_gradient else []
                for source in sources:
                    source.stop_gradient = False
                if (targets := float_outputs(sample.call(inputs))) and sources:
                    static.gradients(targets, sources)
            with sample.blamed("as text"):
                round_trip(program)


def test_a_training_program_parses_back_after_every_pass():
    main, startup, loss = training_program()
    round_trip(startup)
    assert str(round_trip(main).clone(for_test=True)) == str(main.clone(for_test=True))
    main.global_block().append(FetchOp([loss]))
    for rewrite in passes.PIPELINE:
        rewrite(main)
        round_trip(main)
    assert all(name in str(main) for name in ("builtin.group", "builtin.shape_only", "cf.tuple_pop"))


def test_parsed_programs_run_and_differentiate_as_the_original():
    main, startup, _ = training_program()
    feed, executor, scope = {"x": np.ones((2, 4), "float32")}, static.Executor(optimize=False), static.Scope()
    executor.run(round_trip(startup), scope=scope)
    forward = main.clone(for_test=True)
    results = []
    for program in (round_trip(forward), forward):
        (loss,) = (value for op in program.global_block().ops for value in op.results() if value.name == "loss")
        results.append(
            executor.run(program, feed, ["loss", *static.gradients(loss, program.all_parameters())], scope=scope)
        )
    for parsed, original in zip(*results, strict=True):
        assert_allclose(parsed, original, strict=True)


def test_what_recorded_no_gradient_gives_none_after_parsing():
    text = X + "%a = no_grad pd_op.exp(%x) : float32[2]\n%b = pd_op.multiply(%a, %x) : float32[2] grad  # a comment"
    program = static.Program.parse(text)
    x, _, y = (op.result(0) for op in program.global_block().ops)
    (grad,) = static.Executor().run(program, {"x": np.float32([0, 1])}, static.gradients(y, x))
    assert_allclose(grad, np.exp([0, 1]), rtol=1e-6)


@pytest.mark.parametrize("value", [float("inf"), -float("inf"), float("nan"), -0.0, 1, 1.0, True, 1e-300, -(2**63)])
def test_numbers_keep_their_type_and_sign(value):
    program = static.Program()
    with static.program_guard(program):
        _C_ops.full([1], value, "float64")
    assert repr(round_trip(program).global_block().ops[0].attrs()["value"]) == repr(value)


def test_strings_constants_and_captured_tensors():
    name, program = 'a "b" \\ # {c}\n\u00e9', static.Program()
    elements, captured = opsmith.to_tensor([[0.1, -np.inf]], "bfloat16"), opsmith.to_tensor([1.0])
    with static.program_guard(program):
        total = static.data(name, [1]) + captured
        builder.emit(ConstantOp(elements))
        builder.emit(HostOp(print, [total]))
    ops = round_trip(program).global_block().ops
    assert ops[0].attrs()["name"] == name
    assert ops[-2].tensor.tolist() == elements.tolist() and ops[-2].tensor.dtype == "bfloat16"


def test_only_an_attribute_is_a_constant():
    program = static.Program()
    with static.program_guard(program):
        opsmith.full([1], 2.0, "float64") * 2.0
    assert [op.result(0).constant for op in round_trip(program).global_block().ops] == [None, (2.0,), None]


def test_a_library_is_named_and_never_imported(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "runtime" / "sample", tmp_path / "printed_ops")
    assert generate.gen([tmp_path / "printed_ops"]) == 0
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ParseError, match=r"library printed_ops\.generated; import that first"):
        static.Program.parse(X + "%y = pd_op.squash@printed_ops.generated(%x) : float32[2]")
    assert "printed_ops" not in sys.modules

    program, ops = static.Program(), importlib.import_module("printed_ops.generated")._C_ops
    with static.program_guard(program):
        x = static.data("x", [2])
        x.stop_gradient = False
        static.gradients(static.gradients(ops.blend(x, x * x), x), x)
    assert "pd_op.blend_grad_grad@printed_ops.generated(" in str(round_trip(program))


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("%y = pd_op.exp(%z) : float32[2]", 16, "%z is not defined"),
        ("%x = pd_op.exp(%x) : float32[2]", 1, "%x is defined twice"),
        ("%y = pd_op.nothing(%x) : float32[2]", 6, "no op called pd_op.nothing"),
        ("%y = pd_op.matmul_grad_grad_grad(%x) : float32[2]", 6, "no op called"),
        ("%y = pd_op.exp(%x) : float32[3]", 6, r"should be float32\[2\]"),
        ("%y = pd_op.exp(%x, %x) : float32[2]", 6, "expected 1 operands"),
        ("%y = pd_op.exp(%x : float32[2]", 19, r"expected '\)'"),
        ("%y = pd_op.exp(%x)", 6, "1 results are named, and 0 have a type"),
        ("%y = pd_op.exp(%x) : float33[2]", 22, "expected a type"),
        ("%y = pd_op.exp(%x) : float32[-2]", 22, "a bad shape"),
        ("%y = pd_op.exp(%x) : float32[2] = [1]", 22, "not the elements"),
        ("%y = pd_op.softmax(%x) {axis=1.5} : float32[2]", 6, "must be an int"),
        ("%y = pd_op.softmax(%x) {axis=len(1)} : float32[2]", 30, "expected a number"),
        ('%y = pd_op.data() {name="\\q"} : float32[2]', 26, "a bad string"),
        ("%y = builtin.constant() {value=[1]} : int64[2]", 6, "does not list the elements"),
        ("%y = pd_op.if(%x) : float32[2]", 6, "expected 2 regions"),
        ("cf.yield(%x)", 1, "last operation of a region"),
    ],
)
def test_errors_give_their_place(line, column, message):
    with pytest.raises(ParseError, match=f"^line 2, column {column}: .*{message}"):
        static.Program.parse(X + line)


def test_mangled_text_gives_nothing_but_a_parse_error():
    main, _, _ = training_program()
    tokens, words, generator = Tokens(str(main)), [], random.Random(0)
    while tokens.token:
        words.append((tokens.kind, tokens.advance()))
    refused = 0
    for _ in range(100):
        mangled, at = [word for _, word in words], generator.randrange(len(words))
        mangled[at] = generator.choice([word for kind, word in words if kind == words[at][0]] + ["null", "stack"] * 20)
        try:
            static.Program.parse(" ".join(mangled))
        except ParseError:
            refused += 1
    assert 30 < refused < 100


def test_nesting_is_limited_and_length_is_not():
    with pytest.raises(ParseError, match="regions nest over 64 deep"):
        static.Program.parse(X + "pd_op.if(%x)\nregion() {\n" * 5000)

    def seconds(count):
        lines = (f"%{n + 1} = builtin.combine(%x) : [float32[2]]" for n in range(count))
        text, start = X + "\n".join(lines), time.process_time()
        assert len(static.Program.parse(text).global_block().ops) == count + 1
        return time.process_time() - start

    assert seconds(10_000) < 40 * seconds(1000)


def test_a_verifier_error_shows_the_guilty_line():
    program = static.Program.parse(X + "".join(f"%{n} = pd_op.exp(%x) : float32[2]\n" for n in range(9)))
    ops = program.global_block().ops
    ops[5].operand(0).set_source(ops[6].result(0))
    with pytest.raises(VerifyError, match="operand 0 is not defined before this use") as caught:
        program.verify()
    lines = str(caught.value).splitlines()
    assert len(lines) == 8 and lines[4] == ">    6 | %5 = pd_op.exp(%6) : float32[2]"


def drawn_program():
    program = static.Program()
    with static.program_guard(program):
        x = static.data('"x"\\N&lt;', [2])
        static.nn.cond(x.sum() > 0, lambda: x.exp(), lambda: x.reshape([2]))
    return program


def test_a_drawing_has_clusters_and_escaped_labels(monkeypatch):
    program = drawn_program()
    dot = program.to_dot()
    assert dot.count("subgraph cluster_") == 2 and r"name=\"\\\"x\\\"\\\\N&amp;lt;\"" in dot
    assert 'n0 -> n1 [label="float32[2]"]' in dot and r'"pd_op.reshape\n[2]"' in dot
    monkeypatch.setenv("PATH", "")
    assert program._repr_mimebundle_() == {"text/plain": str(program)}


@pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")
def test_graphviz_draws_it():
    assert ">pd_op.exp<" in drawn_program()._repr_mimebundle_()["image/svg+xml"]
    done = subprocess.run(["dot", "-Tsvg"], input=training_program()[0].to_dot(), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_paddles_names_for_the_ir():
    with opsmith.pir_utils.IrGuard(), static.program_guard(program := opsmith.pir.Program()):
        x, y = static.data("x", [2]), static.data("y", [2])
        table = ValueDict({x: [1]}, default_factory=list)
        table[y].append(2)
        assert [table[x], table[y]] == [[1], [2]] and y not in ValueSet([x]) and y not in ValueDict({x: 1})
    assert isinstance(x, opsmith.pir.Value) and len(program.global_block().ops) == 2  # no comparison was appended
    with pytest.raises(KeyError), opsmith.pir_utils.IrGuard():
        assert not opsmith.in_dynamic_mode()
        ValueDict()[x]
    assert opsmith.in_dynamic_mode()
