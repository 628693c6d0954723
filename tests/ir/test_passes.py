"""Each pass, from text to text. `T` is the usual type, and the outcome is shown without types or attributes."""

import re

import pytest

from opsmith import static
from opsmith.runtime.ir import passes

FEEDS = """
%0 = pd_op.data() {name="x"} : T
%1 = pd_op.data() {name="y"} : T
%2 = pd_op.data() {name="b"} : float32[3]
"""
MATMUL = "%3 = pd_op.matmul(%0, %1) {transpose_x=false, transpose_y=false} : T"
ONES = "pd_op.full() {shape=[3, 3], value=1.0, dtype=float32, place=none} : T"
RANDOM = "pd_op.uniform() {shape=[3, 3], dtype=float32, min=0.0, max=1.0, seed=0, place=none} : T"
TRANSPOSED = "{perm=[1, 0]} : T"


def parse(lines):
    return static.Program.parse(re.sub(r"\bT\b", "float32[3, 3]", FEEDS + "\n".join(lines)))


def rewritten(rewrite, *lines):
    """The program after a pass, on one line."""
    program = parse(lines)
    rewrite(program)
    program.verify()
    shown = [
        re.sub(r" [{:].+|\b(pd_op|builtin|cf)\.|region\(\) ", "", line).strip() for line in str(program).split("\n")
    ]
    return " ".join(line for line in shown if "data()" not in line)


def assert_unchanged(rewrite, lines):
    program = parse(lines)
    before = str(program)
    rewrite(program)
    assert str(program) == before


def branch(*lines):
    """An `if` with no results, whose first region holds these lines."""
    test = '%90 = pd_op.data() {name="p"} : bool[]'
    return [test, "pd_op.if(%90)", "region() {", *lines, "cf.yield()", "}", "region() {", "cf.yield()", "}"]


def test_dead_code_goes_and_effects_stay():
    lines = ["%3 = pd_op.tanh(%0) : T", "%4 = pd_op.relu(%3) : T", f"%5 = {RANDOM}", "%6 = pd_op.add_(%0, %1) : T"]
    got = rewritten(passes.eliminate_dead_code, *lines, "builtin.fetch(%2)")
    assert got == "%3 = uniform() %4 = add_(%0, %1) fetch(%2)"


def test_a_branch_stays_only_for_its_effects():
    dead, write = "%3 = pd_op.relu(%0) : T", "%4 = pd_op.tanh_(%0) : T"
    assert rewritten(passes.eliminate_dead_code, *branch(dead), "builtin.fetch(%0)") == "fetch(%0)"
    got = rewritten(passes.eliminate_dead_code, *branch(dead, write), "builtin.fetch(%0)")
    assert got == "if(%1) { %2 = tanh_(%0) yield() } { yield() } fetch(%0)"


def test_equal_ops_are_merged():
    lines = ["%3 = pd_op.tanh(%0) : T", "%4 = pd_op.tanh(%0) : T", "%5 = pd_op.add(%3, %4) : T", "builtin.fetch(%5)"]
    got = rewritten(passes.eliminate_common_subexpressions, *lines)
    assert got == "%3 = tanh(%0) %4 = tanh(%0) %5 = add(%3, %3) fetch(%5)"


FIRST, SECOND, BOTH = "%3 = pd_op.tanh(%0) : T", "%4 = pd_op.tanh(%0) : T", "%9 = pd_op.add(%3, %4) : T"
LIST = "%5 = builtin.combine(%0) : [T]"
UNEQUAL = {
    "input written": [FIRST, "%5 = pd_op.add_(%0, %1) : T", SECOND],
    "input written through a view": [
        f"%5 = pd_op.transpose(%0) {TRANSPOSED}",
        FIRST,
        "%6 = pd_op.tanh_(%5) : T",
        SECOND,
    ],
    "input written in a branch": [FIRST, *branch("%5 = pd_op.tanh_(%0) : T"), SECOND],
    "item of a list written": [
        LIST,
        "%3 = pd_op.concat(%5) {axis=0} : T",
        "%6 = pd_op.tanh_(%0) : T",
        "%4 = pd_op.concat(%5) {axis=0} : T",
    ],
    "result written": [FIRST, SECOND, "%5 = pd_op.tanh_(%3) : T"],
    "result fetched": [FIRST, SECOND, "builtin.fetch(%3, %4)"],
    "first in a branch": [*branch("%5 = pd_op.tanh(%1) : T"), FIRST, "%4 = pd_op.tanh(%1) : T"],
    "random": [f"%3 = {RANDOM}", f"%4 = {RANDOM}"],
    "attributes differ": [f"%3 = {ONES}", f"%4 = {ONES.replace('1.0', '2.0')}"],
}


@pytest.mark.parametrize("case", UNEQUAL)
def test_ops_that_only_look_equal_are_not_merged(case):
    assert_unchanged(passes.eliminate_common_subexpressions, [*UNEQUAL[case], BOTH])


def test_constants_are_folded():
    program = parse([f"%3 = {ONES}", "%4 = pd_op.add(%3, %3) : T", "%5 = pd_op.add(%0, %4) : T", "builtin.fetch(%5)"])
    passes.fold_constants(program)
    passes.eliminate_dead_code(program)
    assert str(program).split("\n")[1:3] == [
        f"%1 = builtin.constant() {{value={[2.0] * 9}}} : float32[3, 3]",
        "%2 = pd_op.add(%0, %1) : float32[3, 3]",
    ]


@pytest.mark.parametrize(
    "lines",
    [
        [f"%3 = {ONES}", "%4 = pd_op.add_(%3, %0) : T"],
        [f"%3 = {ONES}", f"%4 = pd_op.transpose(%3) {TRANSPOSED}", "builtin.fetch(%4)"],
        [f"%3 = {RANDOM}", "%4 = pd_op.add(%3, %0) : T"],
    ],
    ids=["written", "fetched", "random"],
)
def test_what_each_run_needs_anew_is_not_folded(lines):
    assert_unchanged(passes.fold_constants, lines)


COPY, USE = "%3 = pd_op.assign(%0) : T", "%9 = pd_op.tanh(%3) : T"


def test_identities_are_bypassed():
    lines = [COPY, "%4 = pd_op.cast(%3) {dtype=float32} : T", "%5 = pd_op.tanh(%4) : T", "builtin.fetch(%5)"]
    assert rewritten(passes.remove_identities, *lines) == "%3 = assign(%0) %4 = cast(%0) %5 = tanh(%0) fetch(%5)"


@pytest.mark.parametrize(
    "lines",
    [
        [COPY, "%4 = pd_op.tanh_(%0) : T", USE],
        [COPY, "%4 = pd_op.tanh_(%3) : T"],
        [COPY, "builtin.fetch(%3)"],
        ["%3 = pd_op.cast(%0) {dtype=float64} : float64[3, 3]", "%4 = pd_op.tanh(%3) : float64[3, 3]"],
    ],
    ids=["source written", "copy written", "fetched", "another dtype"],
)
def test_a_copy_that_matters_stays(lines):
    assert_unchanged(passes.remove_identities, lines)


def test_a_copy_stays_if_it_leaves_the_run_on_a_stack():
    lines = ["%4 = cf.stack_create() : stack", COPY, "cf.tuple_push(%4, %3)", "builtin.fetch(%4)"]
    assert_unchanged(passes.remove_identities, lines)


def test_an_op_that_reads_only_a_shape_lets_go_of_the_tensor():
    lines = [FIRST, "%4 = pd_op.full_like(%3) {value=0.0, dtype=none, place=none} : T", "builtin.fetch(%4)"]
    assert rewritten(passes.forget_buffers, *lines) == "%0 = shape_only() %4 = tanh(%1) %5 = full_like(%0) fetch(%5)"


BIAS, RELU = "%4 = pd_op.add(%3, %2) : T", "%5 = pd_op.relu(%4) : T"


def test_a_product_takes_its_bias_and_rectifier():
    got = rewritten(passes.fuse_epilogues, MATMUL, BIAS, RELU, "builtin.fetch(%5)")
    assert got == "%3 = epilogue() { %4 = matmul(%0, %1) %5 = add(%4, %2) %6 = relu(%5) yield(%6) } fetch(%3)"
    got = rewritten(passes.fuse_epilogues, MATMUL, BIAS, RELU, "builtin.fetch(%4, %5)")
    assert got == "%3 = epilogue() { %4 = matmul(%0, %1) %5 = add(%4, %2) yield(%5) } %6 = relu(%3) fetch(%3, %6)"


@pytest.mark.parametrize(
    "lines",
    [
        [BIAS, "builtin.fetch(%3, %4)"],
        ["%5 = pd_op.tanh_(%1) : T", BIAS],
        ['%5 = pd_op.data() {name="z"} : float32[2, 3, 3]', "%4 = pd_op.add(%3, %5) : float32[2, 3, 3]"],
        ["%4 = pd_op.add_(%3, %2) : T"],
    ],
    ids=["product needed", "factor written", "bias larger", "in place"],
)
def test_a_product_is_left_alone(lines):
    assert_unchanged(passes.fuse_epilogues, [MATMUL, *lines])


def test_independent_updates_are_grouped_and_dependent_ones_wait():
    lines = ["%3 = pd_op.tanh_(%0) : T", "%4 = pd_op.add_(%1, %3) : T", "%5 = pd_op.tanh_(%2) : float32[3]"]
    got = rewritten(passes.group_updates, *lines, "builtin.fetch(%4)")
    assert got == "group() { %3 = tanh_(%0) %4 = tanh_(%2) yield() } %5 = add_(%1, %0) fetch(%1)"


@pytest.mark.parametrize(
    "lines",
    [
        ["%3 = pd_op.add_(%1, %0) : T", "%4 = pd_op.tanh_(%0) : T"],
        [f"%3 = pd_op.transpose(%0) {TRANSPOSED}", "%4 = pd_op.tanh_(%0) : T", "%5 = pd_op.tanh_(%3) : T"],
        ["%3 = pd_op.tanh_(%0) : T", "%4 = pd_op.relu(%1) : T", "%5 = pd_op.tanh_(%1) : T"],
    ],
    ids=["write after read", "same memory", "reader between"],
)
def test_updates_that_must_keep_their_order_are_not_grouped(lines):
    assert_unchanged(passes.group_updates, lines)
