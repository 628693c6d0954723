"""The bfloat16 tile that multiplies pairs: emulated everywhere, native where it can run, and cross-compiled."""

import itertools
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir

from opsmith.kernels.gemm import gemm, tile
from opsmith.kernels.gemm.epilogue import Destination
from opsmith.kernels.gemm.packing import Panels, pack_a, pack_b
from opsmith.kernels.simd import tile_shape
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.cpu import routines
from opsmith.runtime.cpu.emitter import Emitter, Int, Window
from opsmith.runtime.cpu.target import Target
from opsmith.runtime.dtypes import bfloat16, float16, float32
from opsmith.runtime.planning.context import Context
from tests.cpu.harness import run
from tests.cpu.test_gemm import LAYOUTS, SHAPES, before_a_guard_page, check, check_shapes, numbers, repeated

NATIVE, EMULATED = Tile(bfloat16, 64, 4, "native"), Tile(bfloat16, 64, 4, "emulated")
needs_the_instruction = pytest.mark.skipif(Tile.for_target(bfloat16) != NATIVE, reason="needs AVX512-BF16")


def use(monkeypatch, chosen):
    monkeypatch.setattr(Tile, "for_target", lambda dtype: chosen)


def product(a, b):
    a, b = (np.asarray(x, bfloat16.numpy) for x in (a, b))
    out = np.empty((len(a), b.shape[1]), bfloat16.numpy)
    run(gemm, a, b, out)
    return out.astype(np.float64)


@pytest.fixture(params=[EMULATED, pytest.param(NATIVE, marks=needs_the_instruction)], ids=lambda x: x.pairing)
def paired(request, monkeypatch):
    use(monkeypatch, request.param)


@pytest.mark.usefixtures("paired")
class TestProducts:
    def test_shapes_layouts_and_epilogues(self):
        shapes = [*SHAPES, (13, 1201, 70), (200, 33, 1100)]
        check_shapes("bfloat16", shapes, itertools.product(LAYOUTS, repeat=2))

    def test_every_edge_and_short_depth(self):
        shapes = [(m, 1 + (m + n) % 19, n) for m in range(1, 14) for n in range(1, 132, 1 + m % 3)]
        check_shapes("bfloat16", shapes, [("rows", "rows"), ("columns", "columns")])

    @pytest.mark.parametrize(("m", "k", "n"), [(7, 9, 20), (5, 4101, 9)])
    def test_batches(self, m, k, n):
        rng = np.random.default_rng(0)
        for layout, b_batch in itertools.product(LAYOUTS, [(2, 3), (1, 3), (1, 1)]):
            a, b = numbers(rng, (2, 3, m, k), "bfloat16", layout), numbers(rng, (*b_batch, k, n), "bfloat16")
            out, bias = numbers(rng, (2, 3, m, n), "bfloat16"), numbers(rng, (n,), "bfloat16")
            check(a, repeated(b, (2, 3)), out, bias, relu=True)

    def test_nothing_is_touched_past_the_end(self):
        rng = np.random.default_rng(0)
        for m, k, n, *layouts in itertools.product([5, 13], [1, 2, 7, 8, 9, 33], [9, 64, 70], *[LAYOUTS[:2]] * 2):
            pairs = zip([(m, k), (k, n), (m, n)], [*layouts, "rows"], strict=True)
            check(*(before_a_guard_page(numbers(rng, size, "bfloat16", layout)) for size, layout in pairs))

    @pytest.mark.parametrize("k", [1, 7, 9, 601])
    def test_padding_makes_no_nan(self, k):
        for a_order, b_order in itertools.product("CF", repeat=2):
            product(np.full((14, k + 1), np.nan), np.full((k + 1, 80), np.nan))  # soils the workspace
            a, b = np.ones((11, k), order=a_order), np.ones((k, 70), order=b_order)
            a[-1, -1] = b[-1, -1] = np.inf
            expected = np.full((11, 70), k, bfloat16.numpy).astype(np.float64)
            expected[-1] = expected[:, -1] = np.inf
            np.testing.assert_array_equal(product(a, b), expected)

    def test_sums_are_float32_and_rounded_once(self):
        rng = np.random.default_rng(0)
        a, b = (rng.standard_normal(size).astype(bfloat16.numpy).astype(float) for size in [(40, 1501), (1501, 70)])
        np.testing.assert_allclose(product(a, b), a @ b, rtol=2**-8, atol=1e-3)

    def test_subnormals_are_flushed(self):
        a, b = np.zeros((8, 2)), np.zeros((2, 16))
        a[:3, 0], b[0, :2] = [2.0**-130, 2.0**-126, 1], [2.0**10, 0.5]
        np.testing.assert_array_equal(product(a, b)[:3, :2], [[0, 0], [2.0**-116, 0], [2.0**10, 0.5]])

    def test_the_result_does_not_depend_on_the_thread_count(self, monkeypatch):
        rng = np.random.default_rng(0)
        a, b = rng.standard_normal((101, 1203)), rng.standard_normal((1203, 300))
        expected = product(a, b)
        monkeypatch.setattr(Context, "threads", 7)
        np.testing.assert_array_equal(product(a, b), expected)


@needs_the_instruction
def test_the_emulation_agrees_with_the_instruction(monkeypatch):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((50, 301)), rng.standard_normal((301, 90))
    native = product(a, b)
    use(monkeypatch, EMULATED)
    # The order of the two additions is the processor's business, and can tip a final rounding.
    np.testing.assert_allclose(product(a, b), native, rtol=2**-7, atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "features", "pairing"),
    [
        (bfloat16, {"avx", "avx512f", "avx512bf16"}, "native"),
        (bfloat16, {"avx", "avx512f"}, ""),
        (bfloat16, {"avx", "avx512bf16"}, ""),
        (float16, {"avx", "avx512f", "avx512bf16"}, ""),
        (float32, {"avx", "avx512f", "avx512bf16"}, ""),
    ],
)
def test_pairs_are_chosen_only_with_the_instruction(monkeypatch, dtype, features, pairing):
    monkeypatch.setattr(tile_shape, "target", lambda: Target("x86_64", "any", frozenset(features)))
    chosen = Tile.for_target(dtype)
    assert chosen.pairing == pairing
    assert Tile.from_key(chosen.key) == chosen


def assembly(processor):
    """The native tile and its packing, optimised and compiled for an x86 `processor`."""
    module = ir.Module()
    module.triple = "x86_64-unknown-linux-gnu"
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 25), "product")
    e = Emitter(ir.IRBuilder(function.append_basic_block()))
    words = (Int(e.builder, argument) for argument in function.args)
    out, bias, a, b = (Window(*itertools.islice(words, 3)) for _ in range(4))
    a_panels, b_panels = (Panels(*itertools.islice(words, 4)) for _ in range(2))
    accumulate, relu, rows, columns, depth = words
    pack_a(e, NATIVE, a_panels, a, rows, depth)
    pack_b(e, NATIVE, b_panels, b, depth, columns)
    tile.multiply(e, NATIVE, Destination(out, bias, accumulate, relu), a_panels, b_panels, rows, columns, depth)
    e.builder.ret_void()

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    try:
        machine = llvm.Target.from_triple(module.triple).create_target_machine(cpu=processor, opt=3)
    except RuntimeError:
        pytest.skip("this LLVM cannot compile for x86")
    parsed = llvm.parse_assembly(str(module))
    for symbol in routines.called_by(parsed):
        parsed.link_in(routines.unoptimised(symbol))
    parsed.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(parsed, passes)
    return machine.emit_assembly(parsed)


@pytest.mark.parametrize("processor", ["znver4", "sapphirerapids"])
def test_the_inner_loops_keep_their_sums_in_registers(processor):
    loops = re.findall(r"^(\.LBB\w+):.*\n((?:[^.].*\n)*?)\tj\w+\t\1$", assembly(processor), re.MULTILINE)
    bodies = [body for _, body in loops if "vdpbf16ps" in body]
    expected = [rows * vectors for rows in (1, 2, 4, 6) for vectors in (1, 2, 3, 4)]
    assert sorted(len(re.findall(r"vdpbf16ps.*%zmm", body)) for body in bodies) == sorted(expected)
    for body in bodies:
        assert "%rsp" not in body, body
        assert not re.search(r"vmov\w+\t%zmm", body), body  # neither stored nor copied
        assert not re.search(r"\tv(?!dpbf16ps|mov|p?broadcast)", body), body
