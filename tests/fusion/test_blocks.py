"""Running by blocks of rows. The limits are made small, so that small arrays are cut."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import static
from opsmith.arraywise import call_body
from opsmith.nn import functional
from opsmith.runtime.backend import get_backend
from opsmith.runtime.fusion import blocks, recorded_notes, row_stage, unfused
from opsmith.runtime.fusion.blocks.limits import Limits
from opsmith.runtime.ir.passes import folding
from opsmith.runtime.plans.plan import Loop, pack_scratch
from tests.fusion import blocked_bodies as bodies

SHARED = Limits(64 << 10, 16 << 10, 1 << 20, range(16 << 10, 1 << 20), 48)
IN_ORDER = SHARED._replace(block=0, largest_block=0)
CASES = bodies.WHOLE_ROWS | bodies.MASKED
SLOW_TO_FUSE = ["batches", "two products", "halves", "causal", "added", "heads last"]
FUSE_ROWS = row_stage.fuse_rows


def use_limits(monkeypatch, limits):
    monkeypatch.setattr(blocks, "limits", lambda backend: limits)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    use_limits(monkeypatch, SHARED)
    monkeypatch.setattr(row_stage, "fuse_rows", lambda plan, *options: plan)  # each formula would compile its own


def drawn(shapes, dtype="float32"):
    rng = np.random.default_rng(0)
    return [
        rng.choice(shape[0], shape[1:]) if isinstance(shape[0], range) else rng.standard_normal(shape).astype(dtype)
        for shape in shapes
    ]


def traced(body):
    return lambda *inputs: call_body(body, inputs)


def run(formula, arrays, with_result=True):
    """The result and its gradients, from one plan, and what the fuser says of blocks."""
    program, feed = static.Program(), {f"x{at}": x for at, x in enumerate(arrays)}
    with static.program_guard(program):
        inputs = [static.data(name, x.shape, x.dtype.name) for name, x in feed.items()]
        trained = [x for x in inputs if x.dtype.kind == "float"]
        for x in trained:
            x.stop_gradient = False
        out = formula(*inputs)
        feed["seed"] = np.random.default_rng(1).standard_normal(out.shape).astype(out.dtype.numpy)
        grads = static.gradients([out], trained, [static.data("seed", out.shape, out.dtype)])
    with recorded_notes() as notes:
        results = static.Executor().run(program, feed, [out, *grads] if with_result else grads)
    return results, [note.reason for note in notes if "blocks" in note.reason]


def compare(formula, arrays, tolerance=2e-5):
    results, notes = run(formula, arrays)
    with unfused():
        expected, _ = run(formula, arrays)
    for got, wanted in zip(results, expected, strict=True):
        got, wanted = got.astype(float), wanted.astype(float)
        assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
    return results, notes


def check_case(name):
    body, shapes = CASES[name]
    arrays = drawn(shapes)
    (out, *_), (note,) = compare(traced(body), arrays)
    assert_allclose(out, body(*arrays), rtol=1e-3, atol=1e-4)
    assert note.startswith("runs in")
    assert ("mask hides" in note) == (name in bodies.MASKED)


@pytest.mark.parametrize("name", CASES)
def test_blocks_give_the_values_and_gradients_of_the_whole(name):
    check_case(name)


@pytest.mark.parametrize(
    "name", ["cross entropy", "window", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_TO_FUSE)]
)
def test_and_with_row_kernels_inside(name, monkeypatch):
    monkeypatch.setattr(row_stage, "fuse_rows", FUSE_ROWS)
    check_case(name)


def test_a_mask_is_found_in_positions_that_are_not_constants(monkeypatch):
    monkeypatch.setattr(folding, "_LARGEST_CONSTANT", 1)
    check_case("segments")


@pytest.mark.parametrize("name", ["cross entropy", "batches", "halves"])
def test_chunks_in_order_do_too(name, monkeypatch):
    use_limits(monkeypatch, IN_ORDER)
    check_case(name)


def test_extremes_of_the_columns_are_combined_over_blocks():
    arrays = drawn([(bodies.ROWS, 3), (bodies.COLUMNS, 3)])
    with recorded_notes() as notes:
        got = opsmith.jit.to_static(traced(bodies.chamfer))(*map(opsmith.to_tensor, arrays))
    assert_allclose(got.numpy(), bodies.chamfer(*arrays), rtol=1e-5)
    assert any(note.reason.startswith("runs in") for note in notes)


def test_the_gradient_of_a_transposed_weight_is_summed_in_the_weights_order(monkeypatch):
    use_limits(monkeypatch, IN_ORDER)
    backend, plans, prepare = get_backend("cpu"), [], get_backend("cpu").prepare
    monkeypatch.setattr(backend, "prepare", lambda plan, **options: plans.append(plan) or prepare(plan, **options))
    x, weight = drawn([(bodies.ROWS, 5), (bodies.COLUMNS, 5)])
    compare(lambda x, weight: opsmith.logsumexp(x @ weight.T, -1), [x, weight])
    (plan,) = (plan for plan in plans if any(isinstance(step[0], Loop) for step in plan.steps))
    loops = [launch for step in plan.steps for launch in step if isinstance(launch, Loop)]
    assert plan.results[-1].is_contiguous
    assert plan.results[-1].slot in loops[-1].slots()


def masked_softmax(q, k, v):
    behind = opsmith.arange(q.shape[-2])[:, None] - opsmith.arange(k.shape[-2])
    return functional.softmax(opsmith.where(behind >= 0, q @ k.T, -math.inf)) @ v


def built_in_loss(x, weight, label):
    return functional.cross_entropy(x @ weight.T, label, ignore_index=7)


def built_in_rows(x, weight):
    logits = x @ weight.T
    return opsmith.logsumexp(logits, -1) + (functional.log_softmax(logits) * functional.softmax(logits)).sum(-1)


@pytest.mark.parametrize(
    ("formula", "shapes"),
    [
        (masked_softmax, bodies.sequences()),
        (built_in_loss, [(2, 125, 4), bodies.TABLE, (range(10), 2, 125)]),
        (built_in_rows, [(250, 4), bodies.TABLE]),
    ],
)
def test_built_in_kernels_are_cut_too(formula, shapes):
    _, (note,) = compare(formula, drawn(shapes))
    assert note.startswith("runs in")
    assert ("mask hides" in note) == (formula is masked_softmax)


def test_half_precision_gradients_are_summed_in_float32():
    def formula(x, weight):
        return (x @ weight.T).sum(-1)

    x, weight = np.ones((5000, 4), "float16"), drawn([bodies.TABLE], "float16")[0]
    _, notes = compare(formula, [x, weight], tolerance=1e-3)
    assert notes and all(note.startswith("runs in") for note in notes)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 3e30])
@pytest.mark.parametrize("spoiled", range(3))
def test_skipping_changes_no_result_where_data_is_not_finite(spoiled, value):
    arrays = drawn(bodies.sequences())
    arrays[spoiled][200, 1] = value
    _, (note,) = compare(traced(bodies.window), arrays)
    assert "mask hides" in note


@pytest.mark.parametrize("fill", [-math.inf, -1e4])
def test_a_row_that_is_all_hidden_has_the_result_of_the_formula(fill):
    body, arrays = bodies.attention(bodies.in_window, fill), drawn(bodies.sequences(rows=400))
    (out, *_), (note,) = compare(traced(body), arrays)
    assert "mask hides" in note
    assert_allclose(out[-1], arrays[2].mean(0) if math.isfinite(fill) else math.nan, atol=1e-3)


@pytest.mark.parametrize("name", ["cross entropy", "window", "causal"])
def test_results_do_not_depend_on_the_number_of_threads(name):
    (body, shapes), before, runs = CASES[name], opsmith.get_num_threads(), []
    try:
        for count in (1, 3):
            opsmith.set_num_threads(count)
            runs.append(run(traced(body), drawn(shapes))[0])
    finally:
        opsmith.set_num_threads(before)
    for one, other in zip(*runs, strict=True):
        assert_array_equal(one, other)


def test_an_index_out_of_range_is_reported_from_any_block():
    arrays = drawn(CASES["cross entropy"][1])
    arrays[2][-1] = bodies.COLUMNS
    with pytest.raises(IndexError, match="index 310 is out of range for axis 1 of size 310"):
        run(traced(bodies.cross_entropy), arrays)


def both_ways(x, y):
    scores = x @ y.T
    return np.exp(scores - logsumexp_both(scores)).sum(-1)


def logsumexp_both(scores):
    return bodies.logsumexp(scores, 0) + bodies.logsumexp(scores, 1)


def shifted(x, y):
    scores = x @ y.T
    return (scores[1:, 1:] * scores[:-1, :-1]).sum(-1)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (both_ways, "it combines all rows, and the rows need its result"),
        (shifted, "it reads or writes across rows"),
        (lambda x, y: x @ y.T, "its result is kept"),
        (lambda x, y: np.tanh(x @ y.T), "its intermediates are not much larger than what is stored whole"),
    ],
)
def test_what_cannot_be_cut_says_why(body, reason):
    _, notes = compare(traced(body), drawn(bodies.sequences()[:2]))
    assert notes[0] == f"not run in blocks, as {reason}"


class Planned(Exception):
    """Carries a plan out, before anything is compiled or allocated."""


def plan_of(body, metas, monkeypatch):
    """The plan of a body's gradients, with the real limits."""
    monkeypatch.undo()

    def refuse(plan, **options):
        raise Planned(plan)

    backend = get_backend("cpu")
    prepare = backend.prepare
    arrays = [np.broadcast_to(np.zeros((), dtype), shape) for shape, dtype in metas]
    monkeypatch.setattr(backend, "prepare", lambda plan, **o: (refuse if len(plan.results) > 1 else prepare)(plan, **o))
    with pytest.raises(Planned) as raised:
        run(traced(body), arrays, with_result=False)
    return raised.value.args[0]


def scratch_bytes(plan):
    return pack_scratch(plan, 64)[1]


def test_a_linear_loss_takes_a_quarter_of_the_memory_of_its_logits(monkeypatch):
    metas = [((2048, 64), "float32"), ((32000, 64), "float32"), ((2048,), "int64")]
    # The forward pass takes as much, which the pool may still hold.
    assert 2 * scratch_bytes(plan_of(bodies.cross_entropy, metas, monkeypatch)) < 2048 * 32000 * 4 / 4


def test_the_memory_of_attention_is_linear_in_the_length(monkeypatch):
    short, long = (plan_of(bodies.window, [((4, n, 16), "float32")] * 3, monkeypatch) for n in (4096, 16384))
    assert scratch_bytes(long) < 4.1 * scratch_bytes(short) < 4096 * 4096 * 4 * 4


def test_an_ordinary_hidden_layer_stays_whole(monkeypatch):
    metas = [((4096, 512), "float32"), ((512, 2048), "float32"), ((2048, 512), "float32")]
    plan = plan_of(lambda x, up, down: np.tanh(x @ up) @ down, metas, monkeypatch)
    assert not any(isinstance(launch, Loop) for step in plan.steps for launch in step)
