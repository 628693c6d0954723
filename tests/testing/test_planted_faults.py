"""Each kind of fault is caught, under the right check, and its sound twin passes."""

import pytest

from opsmith.testing import check_library

SPEC = "- {op: f, args: (Tensor x), output: Tensor(out), kernel: {func: f}, infer_meta: {func: Shape}%s}\n"
GRADIENT = SPEC % ", backward: f_grad" + (
    "- {backward_op: f_grad, forward: f (Tensor x) -> Tensor(out), args: '(Tensor x, Tensor out_grad)',"
    " output: Tensor(x_grad), kernel: {func: f_grad}, infer_meta: {func: Shape, param: [x]}}\n"
)
SAME, WIDER, NARROWER = "x.shape", "(x.shape[0], x.shape[1] + 1)", "(x.shape[0], x.shape[1] - 1)"
SQUARE = "@elementwise\ndef square(x):\n    return x * x\n"


def source(shape, *functions):
    check = "    if x.ndim != 2:\n        raise ValueError('x must be a matrix')\n"
    return "\n".join([f"@infer_meta\ndef Shape(x):\n{check}    return Meta({shape}, x.dtype)\n", SQUARE, *functions])


def scalar(result, name="f", parameters="x"):
    return f"@elementwise\ndef {name}({parameters}):\n    return {result}\n"


def loop(body, over="x.shape[1]", name="f", parameters="x, out"):
    loops = f"    for i in prange(len(x)):\n        for j in range({over}):\n"
    return f"@kernel\ndef {name}({parameters}):\n{loops}            {body}\n"


def lowered(*lines):
    return "@lowering\ndef f(ctx, x, out):\n" + "".join(f"    {line}\n" for line in lines)


def scalar_grad(result):
    return scalar(result, "f_grad", "x, out_grad")


def loop_grad(body, over="x.shape[1]"):
    return loop(body, over, "f_grad", "x, out_grad, x_grad")


COPY, SQUARES = "out[i, j] = x[i, j]", scalar("x * x")
RIGHT = "x_grad[i, j] = 2 * x[i, j] * out_grad[i, j]"
FAULTS = {
    "gradient: a factor": ("gradient", SAME, SQUARES, scalar_grad("x * out_grad")),
    "gradient: one in a thousand": ("gradient", SAME, SQUARES, scalar_grad("2.002 * x * out_grad")),
    "gradient: ignores out_grad": ("gradient", SAME, SQUARES, scalar_grad("2 * x")),
    "gradient: one branch": ("gradient", SAME, scalar("abs(x)"), scalar_grad("out_grad")),
    "gradient: NaN": ("gradient", SAME, SQUARES, scalar_grad("2 * math.sqrt(x) ** 2 * out_grad")),
    "gradient: kernel": ("gradient", SAME, SQUARES, loop_grad("x_grad[i, j] = 2 * x[i, j] * out_grad[i, 0]")),
    "gradient: lowering": ("gradient", SAME, lowered("ctx.map(square, x, out=out)"), scalar_grad("out_grad")),
    "infer_meta: elementwise too small": ("shapes", NARROWER, SQUARES),
    "infer_meta: elementwise too large": ("shapes", "(2, *x.shape)", SQUARES),
    "infer_meta: kernel too small": ("bounds", NARROWER, loop(COPY)),
    "infer_meta: kernel too large": ("written", WIDER, loop(COPY)),
    "infer_meta: lowering too small": ("shapes", NARROWER, lowered("ctx.copy(x, out)")),
    "infer_meta: lowering too large": ("written", WIDER, lowered("ctx.copy(x, out[:, : x.shape[1]])")),
    "infer_meta: lowering returns": ("shapes", WIDER, lowered("return x")),
    "infer_meta: -1 becomes 0": ("shapes", WIDER, loop("out[i, j] = 1", "out.shape[1]")),
    "infer_meta: -1 becomes -2": ("shapes", NARROWER, loop(COPY, "out.shape[1]")),
    "mutation: kernel": ("mutation", SAME, loop(f"{COPY}; x[i, j] = 0")),
    "mutation: same value": ("mutation", SAME, loop(f"{COPY}; x[i, j] *= 1")),
    "mutation: whole row": ("mutation", SAME, loop(f"{COPY}; x[i].sort()")),
    "mutation: lowering": ("mutation", SAME, lowered("ctx.map(square, x, out=x)", "ctx.copy(x, out)")),
    "mutation: gradient": ("mutation", SAME, SQUARES, loop_grad(f"{RIGHT}; out_grad[i, j] = 0")),
    "unwritten: last column": ("written", SAME, loop(COPY, "x.shape[1] - 1")),
    "unwritten: a branch": ("written", SAME, loop(f"if x[i, j] > 0: {COPY}")),
    "unwritten: accumulated": ("written", SAME, loop("out[i, j] += x[i, j]")),
    "unwritten: lowering": ("written", SAME, lowered("ctx.copy(x[1:], out[1:])")),
    "unwritten: scratch": ("written", SAME, lowered("ctx.map(square, ctx.scratch(x.shape, x.dtype), out=out)")),
    "unwritten: gradient": ("written", SAME, SQUARES, loop_grad(RIGHT, "x.shape[1] - 1")),
    "bounds: past the end": ("bounds", SAME, loop("out[i, j] = x[i, j + 1]")),
    "bounds: far enough to crash": ("bounds", SAME, loop("out[i, j] = x[i + 10**12, j]")),
    "bounds: wraps": ("bounds", SAME, loop("out[i, j] = x[i, j - 1]")),
    "bounds: clipped slice": ("bounds", SAME, loop("out[i, j] = x[i, j : j + 2].sum()")),
    "bounds: flat": ("bounds", SAME, loop("out[i, j] = x.flat[j - 1]")),
    "bounds: flat from the end": ("bounds", SAME, loop("out[i, j] = x.flat[-1]")),
    "bounds: flat write": ("bounds", SAME, loop("out.flat[x.size + j] = 0")),
    "mutation: flat": ("mutation", SAME, loop(f"{COPY}; x.flat[j] = 0")),
    "bounds: table": ("bounds", SAME, "TABLE = np.arange(2.0)\n", scalar("TABLE[int(abs(x) * 2)]")),
    "bounds: lowering": ("bounds", SAME, lowered("ctx.copy(x.as_strided(x.shape, x.strides, 1), out)")),
    "bounds: gradient": ("bounds", SAME, SQUARES, loop_grad("x_grad[i, j] = out_grad[i + 1, j]")),
    "compiled: overflow": ("compiled", SAME, scalar("x + (int(abs(x) + 2) << 62) * 4 / 2.0**64")),
    "compiled: refused": ("compiled", SAME, scalar("x + len(str({}))")),
}
SOUND = {
    "kink": (scalar("max(x, 0.0)"), scalar_grad("out_grad if x > 0 else 0.0")),
    "on the kink": (scalar("abs(x - x) + math.floor(x)"), scalar_grad("0.0")),
    "small domain": (scalar("math.acosh(x)"), scalar_grad("out_grad / math.sqrt(x * x - 1)")),
    "bools as numbers": (scalar("(x > 0) - (x < 0)"),),
    "from the end": (loop("out[i, j] = x[i, -1] + x[i, -2:].sum()"),),
    "flat": (loop("out.flat[i * x.shape[1] + j] = x[:, j].flat[i]"),),
    "gradient kernel": (lowered("ctx.map(square, x, out=out)"), loop_grad(RIGHT)),
}


def planted(library, shape, functions):
    return library(GRADIENT if "f_grad" in functions[-1] else SPEC % "", source(shape, *functions))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught(library, name):
    check, shape, *functions = FAULTS[name]
    with pytest.raises(AssertionError, match=rf"kernels.py:\d+: error: f fails the {check} check") as caught:
        check_library(planted(library, shape, functions), dtypes=["float64"])
    assert "given x=float64[3, 5]" in str(caught.value)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_op_passes(library, name):
    check_library(planted(library, SAME, SOUND[name]), dtypes=["float64"])


def test_the_guilty_line_is_shown(library):
    with pytest.raises(AssertionError, match=r"reads index 5 on axis 1.*\n    out\[i, j\] = x\[i, j \+ 1\]"):
        check_library(planted(library, SAME, [loop("out[i, j] = x[i, j + 1]")]))


def test_vectors_whose_lengths_infer_meta_does_not_compare_are_caught(library):
    spec = SPEC.replace("(Tensor x)", "'(Tensor x, Tensor y)'") % ""
    kernels = """
        @infer_meta
        def Shape(x, y):
            if x.ndim != 1 or y.ndim != 1:
                raise ValueError("x and y must be vectors")
            return Meta(x.shape, x.dtype)

        @kernel
        def f(x, y, out):
            for i in range(len(x)):
                out[i] = x[i] * y[i]
    """
    with pytest.raises(AssertionError, match="fails the bounds check"):
        check_library(library(spec, kernels), dtypes=["float64"])


def test_float32_alone_is_enough_to_judge_a_gradient(library):
    check_library(planted(library, SAME, SOUND["kink"]), dtypes=["float32"])
    with pytest.raises(AssertionError, match="fails the gradient check"):
        check_library(planted(library, SAME, [SQUARES, scalar_grad("2.1 * x * out_grad")]), dtypes=["float32"])


def test_an_in_place_form_that_reads_what_it_wrote_is_caught(library):
    spec = SPEC % ", inplace: (x -> out), traits: InPlaceKernelTrait"
    with pytest.raises(AssertionError, match=r"fails the mutation check: .* in place, but"):
        check_library(library(spec, source(SAME, loop("out[i, j] = x[i, x.shape[1] - 1 - j]"))), dtypes=["float64"])


def test_a_program_that_differs_is_caught(library):
    rule = "import opsmith\n@composite\ndef f(ops, x):\n    return x + float(opsmith.in_dynamic_mode())\n"
    with pytest.raises(AssertionError, match="fails the program check"):
        check_library(library("- {op: f, args: (Tensor x), output: Tensor(out), composite: f(x)}", rule))
