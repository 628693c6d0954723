"""A user's library in PyTorch: layouts, mutation, higher orders, autocast, dynamic shapes, errors and threads."""

import importlib
import os
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import opsmith
import opsmith.torch
from opsmith.cli import generate
from opsmith.runtime.cpu import runner
from opsmith.torch import bridge

# PyTorch's own code causes both. It hides the second in a way that fails where warnings are errors.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script", "ignore:The .grad attribute of a Tensor")
ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = Path(os.environ.get("OPSMITH_SHARED") or ROOT.parent / "shared") / "example-library" / "myops"
BUILT_IN = opsmith.torch.register("opsmith")
LAYOUTS = {
    "transposed": lambda x: x.t(),
    "sliced": lambda x: x[1:, ::2],
    "expanded": lambda x: x[:1].expand(3, -1),
    "empty": lambda x: x[:0],
    "0-d": lambda x: x[1, 2],
}


def registered(factory, source, name):
    root = factory.mktemp("libraries")
    shutil.copytree(source, root / name)
    assert generate.gen([root / name]) == 0
    sys.path.append(str(root))
    return opsmith.torch.register(name)


@pytest.fixture(scope="session")
def ops(tmp_path_factory):
    return registered(tmp_path_factory, ROOT / "tests" / "runtime" / "sample", "exported")


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    if not EXAMPLE.is_dir():
        pytest.skip("set OPSMITH_SHARED to a folder with example-library/")
    return registered(tmp_path_factory, EXAMPLE, "myops")


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def squash(x, limit=2.0):
    return limit * torch.tanh(x / limit)


def with_gradients(function, *inputs):
    out = function(*inputs)
    return out, torch.autograd.grad(out.square().sum(), inputs)


def opcheck(op, *arguments):
    assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


def test_schemas(ops):
    assert str(ops.blend.default._schema) == (
        'exported::blend(Tensor x, Tensor y, Tensor? gate=None, float lambda_=0.25, str edge="soft")'
        " -> (Tensor, Tensor)"
    )
    assert str(ops.squash_.default._schema) == "exported::squash_(Tensor(a0!) x, float limit=2.) -> ()"


def test_registering(ops):
    package = importlib.import_module("exported")
    assert opsmith.torch.register(package) is opsmith.torch.register("exported.generated") is ops
    few = opsmith.torch.register(package, "few", ops=["squash"])
    assert [hasattr(few, name) for name in ("squash", "squash_", "blend")] == [True, True, False]
    with pytest.raises(ValueError, match="did you mean 'squash'"):
        opsmith.torch.register(package, ops=["sqash"])
    with pytest.raises(ValueError, match=r"aten\.add is taken"):
        opsmith.torch.register("opsmith", "aten", ops=["add"])
    with pytest.raises(ValueError, match="json has no generated ops"):
        opsmith.torch.register("json")


def test_a_part_is_defined_when_a_cached_graph_names_it(ops):
    assert "_wanted" in str(torch.ops.opsmith_parts.exported__shift_all__derived__derived.default._schema)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(ops, layout, dtype):
    x, view = leaf(4, 6, dtype=dtype), LAYOUTS[layout]
    ours, theirs = (with_gradients(lambda x, f=f: f(view(x)), x) for f in (ops.squash, squash))
    assert_close(ours, theirs, **({"rtol": 0.05, "atol": 0.1} if dtype is torch.bfloat16 else {}))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_fed_a_matmul_result_or_a_sliced_view(ops, backend):
    def model(f):
        return lambda a, b: f(a @ b).t()[:3, :2] * f((a @ b).t()[1:4, ::2])

    a, b = leaf(4, 5), leaf(5, 6)
    expected = with_gradients(model(squash), a, b)
    assert_close(with_gradients(model(ops.squash), a, b), expected)
    assert_close(with_gradients(torch.compile(model(ops.squash), fullgraph=True, backend=backend), a, b), expected)
    for x in (a @ b, (a @ b).t(), (a @ b)[1:, ::2]):
        assert ops.squash(x).stride() == ops.squash(torch.empty_strided(x.shape, x.stride(), device="meta")).stride()
        opcheck(ops.squash, x.detach().requires_grad_())


def test_inductor_with_writes_and_intermediates(ops):
    def step(x, scale, state):
        out = BUILT_IN.layer_norm(x, scale)
        ops.squash_(state[1:])
        return out + state

    x, scale, state = leaf(3, 4), leaf(4), torch.randn(3, 4)
    outcomes = []
    for function in (step, torch.compile(step, fullgraph=True)):
        written = state.clone()
        outcomes.append((with_gradients(lambda *a, f=function, w=written: f(*a, w), x, scale), written))
    assert_close(*outcomes)


def test_the_example_library(example):
    x, rate = torch.randn(3, 5), torch.tensor([0.1])
    opcheck(example.soft_clip, leaf(3, 5), 2.0)
    opcheck(example.soft_clip_, x.clone())
    opcheck(example.moving_peak, x, 3)
    opcheck(example.lion_, x.clone(), x, torch.zeros(3, 5), rate)

    @torch.compile(fullgraph=True, backend="aot_eager", dynamic=True)
    def step(param, grad, moment):
        example.lion_(param, grad, moment, rate)
        return example.moving_peak(example.soft_clip(param, 2.0))

    assert_close(step(x.clone(), x, torch.zeros(3, 5)), squash(x - 0.1 * x.sign()).unfold(1, 2, 1).amax(2))


def test_gradients_to_the_second_order(ops):
    x, y, gate = (leaf(*shape, dtype=torch.float64) for shape in [(2, 3), (3,), (2, 1)])
    for function in (ops.blend, lambda x, y, _: tuple(ops.shift_all([x, x * 2], y, [2.0, 3.0]))):
        assert torch.autograd.gradcheck(function, (x, y, gate), fast_mode=True)
        assert torch.autograd.gradgradcheck(function, (x, y, gate), fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda x, y: BUILT_IN.layer_norm(ops.double(x), y), (x, y))
    opcheck(ops.blend, x, y, gate)
    opcheck(ops.shift_all, [x, y], y)


def test_a_missing_gradient_is_an_error(ops):
    with pytest.raises(RuntimeError, match="mirror has no gradient"):
        ops.mirror(leaf(3)).sum().backward()
    with pytest.raises(RuntimeError, match="mirror has no gradient"):
        torch.func.grad(lambda x: ops.mirror(x).sum())(torch.ones(3))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        ops.squash(torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2)))


def test_an_input_whose_shape_alone_is_needed_is_not_kept():
    x = leaf(3) * 2
    out, alive = BUILT_IN.sum(x), weakref.ref(x.untyped_storage())
    del x
    assert out.requires_grad
    assert alive() is None


def test_writes_count_as_versions(ops):
    x, weight = torch.ones(3), leaf(3)
    product = (weight * x).sum()
    assert ops.squash_(x) is None
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_gradients_flow_through_a_write(ops):
    def in_place(x):
        y = x * 3
        ops.squash_(y[1:])
        ops.double_(y)
        return y

    x = leaf(4)
    assert_close(
        with_gradients(in_place, x), with_gradients(lambda x: 2 * torch.cat([x[:1] * 3, squash(x[1:] * 3)]), x)
    )
    with pytest.raises(RuntimeError, match="leaf"):
        ops.squash_(x)
    with pytest.raises(RuntimeError, match=r"drift_ works in place.*no_grad"):
        ops.drift_(x, torch.ones(4), torch.ones(1), torch.zeros(1))


def test_overlapping_arguments(ops):
    x = torch.arange(100.0)
    BUILT_IN.add_(x[1:], x[:-1])
    assert x[1:].tolist() == list(range(1, 199, 2))
    with pytest.raises(ValueError, match="share memory"):
        ops.drift_(x, torch.ones(100), torch.ones(1), x[:1])
    with pytest.raises(ValueError, match="broadcast view"):
        ops.squash_(x[:1].expand(3))


def test_storage_can_be_resized(ops):
    x = torch.ones(4)
    out = ops.squash(x)
    assert_close(ops.squash(x.resize_(4000).fill_(1))[:4], out.resize_(4000)[:4])
    x.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="'x' has a storage of 0 bytes"):
        ops.squash(x)


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_autocast(half):
    x, weight, bias = leaf(4, 4), leaf(4, 4), leaf(4)

    def model(x):
        product = BUILT_IN.matmul(x, weight)
        rest = BUILT_IN.relu(product), BUILT_IN.layer_norm(product, bias), BUILT_IN.linear(x, weight, bias)
        return product, *rest, BUILT_IN.matmul(x.double(), weight.double())

    for function in (model, torch.compile(model, fullgraph=True, backend="aot_eager")):
        with torch.autocast("cpu", half):
            results = function(x)
            (grad,) = torch.autograd.grad(results[0].sum(), x)
        assert [result.dtype for result in results] == [half, half, torch.float32, torch.float32, torch.float64]
        assert_close(grad, weight.sum(1).expand(4, 4), rtol=0.05, atol=0.05)


def test_new_sizes_do_not_recompile(ops):
    def model(x, image, kernel):
        joined = BUILT_IN.concat([ops.blend(x, x[0])[0], BUILT_IN.softmax(x)], 0)
        joined = BUILT_IN.subscript(joined, "s", [x.shape[0], 2**62, 1])
        flat = BUILT_IN.reshape(BUILT_IN.matmul(joined, x, False, True), [x.shape[0], -1])
        return BUILT_IN.var(flat, [1]).sum() + BUILT_IN.mean(BUILT_IN.conv2d(image, kernel))

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=counter)
    for rows, columns in [(5, 7), (9, 4), (6, 11)]:
        inputs = leaf(rows, columns), leaf(rows, 2, rows + 7, columns + 8), leaf(8, 2, 3, 3)
        assert_close(with_gradients(compiled, *inputs), with_gradients(model, *inputs), rtol=1e-4, atol=1e-4)
    assert counter.frame_count == 1


def test_a_size_that_depends_on_data_passes_through_other_ops(ops):
    def model(x):
        return BUILT_IN.sum(ops.squash(BUILT_IN.masked_select(x, x > 0)))

    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for x in (leaf(9), leaf(9)):
        assert_close(with_gradients(compiled, x), with_gradients(model, x))


def test_two_random_calls_stay_two():
    twice = torch.compile(lambda x: BUILT_IN.dropout(x) - BUILT_IN.dropout(x), fullgraph=True)
    x = torch.ones(200, requires_grad=True)
    out = twice(x)
    out.sum().backward()
    assert out.any()
    assert_close(x.grad, out)


def test_opsmith_s_own_mode_does_not_matter(ops):
    x, program = leaf(3, 3), opsmith.static.Program()
    expected = with_gradients(lambda x: squash(2 * x @ x), x)
    with opsmith.static.program_guard(program), opsmith.amp.auto_cast(), opsmith.no_grad():
        assert_close(with_gradients(lambda x: ops.squash(BUILT_IN.matmul(ops.double(x), x)), x), expected)
    assert not program.global_block().ops


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (torch.ones(2, device="meta"), "is on the device meta"),
        (torch.ones(2).to_sparse(), "has the layout torch.sparse_coo"),
        (torch.ones(2).to(torch.float8_e5m2), "is torch.float8_e5m2"),
    ],
)
def test_what_opsmith_cannot_reach(ops, other, message):
    with pytest.raises(TypeError, match=f"blend: argument 'y' {message}"):
        ops.blend(torch.ones(2), other)
    with pytest.raises(TypeError, match=f"it {message}"):
        bridge.borrow(other, "it")


def test_a_dtype_with_no_kernel(ops):
    with pytest.raises(TypeError, match="squash: there is no kernel for 'x' of int64"):
        ops.squash(torch.ones(2, dtype=torch.int64))


def test_a_negated_view_is_never_misread(ops):
    x = torch._neg_view(torch.ones(2))
    assert_close(ops.squash(x), squash(-torch.ones(2)))
    with pytest.raises(TypeError, match="resolve_neg"):
        bridge.borrow(x, "x")


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_large_launches_use_as_many_threads_as_pytorch(ops, threads):
    x, before = torch.randn(300_000), torch.get_num_threads()
    ops.squash(x)
    team = bridge.torch_threads._team
    if team is None:
        pytest.skip("this PyTorch has no OpenMP")
    job = team._words(runner.JOB)
    job[runner.JOB_THREADS] = 1
    torch.set_num_threads(threads)
    try:
        assert_close(ops.squash(x), squash(x))
    finally:
        torch.set_num_threads(before)
    assert job[runner.JOB_THREADS] == threads


def test_a_forked_child_does_without_the_team():
    script = """
import os, signal, opsmith.torch, torch
ops, x = opsmith.torch.register("opsmith", ops=["tanh"]), torch.randn(300_000)
torch.set_num_threads(2)
expected = ops.tanh(x).numpy()
if os.fork() == 0:
    signal.alarm(30)
    os._exit(int((ops.tanh(x).numpy() != expected).any()))
assert os.wait()[1] == 0
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("name", "theirs"), [("multiply", torch.mul), ("divide", torch.div)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_complex_tensors(name, theirs, dtype):
    x, y, seed = leaf(3, dtype=torch.complex128), leaf(3, dtype=dtype), torch.randn(3, dtype=torch.complex128)
    for view in (torch.clone, torch.conj):  # which only sets a flag
        results = [function(view(x), y) for function in (getattr(BUILT_IN, name), theirs)]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(out, [x, y], view(seed)) for out in results))
    with pytest.raises(TypeError, match="resolve_conj"):
        bridge.borrow(x.conj(), "it")
