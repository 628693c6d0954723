"""Every public function works on tensors that are not on the default device, so none makes a constant there."""

import inspect

import numpy as np
import pytest

import opsmith
from opsmith import nn
from opsmith.nn import functional as F

SQUARE = np.array([[0.3, 0.6], [0.8, 0.1]], "float32")
IMAGE = np.linspace(0.1, 0.9, 16, dtype="float32").reshape(1, 2, 2, 4)
ROW, INDEX, MASK = SQUARE[0], np.array([1, 0]), SQUARE > 0.5
WHOLE = np.array([[1, 2], [3, 1]])
# A function is called with the first of these that it accepts. An array stands for a tensor.
USUAL = [
    (SQUARE, 0.5), (SQUARE, SQUARE), (SQUARE,), (SQUARE, 1), (WHOLE, 1), (SQUARE, INDEX), (ROW, ROW), (IMAGE, 2),
    (SQUARE, [2, 2]), (SQUARE, [1, 0]), (SQUARE, MASK), (SQUARE, SQUARE, SQUARE), ([SQUARE, SQUARE],),
    (SQUARE, "float16"), (INDEX, 3), (INDEX, SQUARE), (SQUARE, 0, 1), (SQUARE, MASK, 0.5), (SQUARE, WHOLE % 2, 0),
    (SQUARE, INDEX, SQUARE), (SQUARE, INDEX, 0, SQUARE), (SQUARE, WHOLE % 2, 0.5, 0), (IMAGE, IMAGE),
    (IMAGE[0], IMAGE[0].swapaxes(1, 2)), (IMAGE[0], 2), (IMAGE[0], IMAGE[0]), (IMAGE, IMAGE, IMAGE),
    (IMAGE, IMAGE.reshape(2, 2, 2, 2)), (SQUARE, [0], [0], [1]), (SQUARE, [0], [0], [1], [1]),
    (SQUARE, [INDEX], SQUARE), (SQUARE, ROW, ROW), (SQUARE, ROW, ROW, ROW, ROW), (MASK, SQUARE, 0.5),
    (WHOLE % 2, ROW, [2, 2]), (IMAGE, [1, 1, 1, 1]), (WHOLE,), (SQUARE, ROW), (IMAGE,),
    (IMAGE[0, 0, :, :3], IMAGE[0, 1, :, :3]), (SQUARE, WHOLE % 2), ([SQUARE, SQUARE], INDEX[:, None]),
    (SQUARE, 2.0, 0, 0.5), (SQUARE, INDEX[:, None], SQUARE), (IMAGE[0, :, :, :3], [2, 1, 2, 2]),
    (SQUARE, SQUARE, IMAGE[0, :, :, :2]), (IMAGE[0], [2, 2], 1), (IMAGE, 1),
    (IMAGE[0], WHOLE, INDEX + 1, INDEX), (IMAGE.reshape(2, 2, 2, 2), INDEX[:, None], INDEX + 1, INDEX),
    (WHOLE[None], WHOLE[None] % 2),
    (SQUARE * (1 + 1j),),
    (IMAGE, [3, 3]), (IMAGE, IMAGE[..., :2]), (IMAGE[None], 2), (IMAGE[None], IMAGE[None]), (IMAGE[0], 2, 2),
    (IMAGE, 2, 2),
    *((SQUARE.reshape(shape), WHOLE.reshape(shape) % 2, 2) for shape in [(1, 2, 2), (1, 1, 2, 2), (1, 1, 1, 2, 2)]),
]  # fmt: skip
TAKE_NO_TENSOR = {
    "disable_signal_handler", "flops", "summary",
    "arange", "create_parameter", "disable_static", "empty", "enable_static", "eye", "finfo", "from_dlpack",
    "from_numpy", "full", "get_default_dtype", "get_device", "get_flags", "get_num_threads", "get_rng_state", "grad",
    "iinfo", "in_dynamic_mode", "is_compiled_with_cuda", "is_grad_enabled", "linspace", "load", "ones", "rand",
    "randint", "randn", "randperm", "save", "seed", "set_default_dtype", "set_device", "set_flags", "set_num_threads",
    "set_rng_state", "standard_normal", "uniform", "zeros", "broadcast_shape",
    "broadcast_shapes", "check_shape", "logspace", "range", "set_printoptions", "tril_indices", "triu_indices",
    "get_cuda_rng_state", "set_cuda_rng_state", "log_normal", "sdp_kernel", "batch", "manual_seed",
    "install_as_paddle", "is_compiled_with_cinn", "is_compiled_with_custom_device", "is_compiled_with_rocm",
    "is_compiled_with_xpu", "get_autocast_dtype", "is_autocast_enabled",
}  # fmt: skip
FUNCTIONS = {
    f"{prefix}{name}": getattr(module, name)
    for prefix, module in (("", opsmith), ("F.", F))
    for name in module.__all__
    if inspect.isfunction(getattr(module, name)) and name not in TAKE_NO_TENSOR
}
# The running statistics have no gradient, and asking for one is an error.
FUNCTIONS["F.batch_norm"] = lambda x, mean, variance: F.batch_norm(x, mean.detach(), variance.detach())
FUNCTIONS["F.adaptive_log_softmax_with_loss"] = lambda x: F.adaptive_log_softmax_with_loss(
    x, x.argmax(1), x, [[x, x[:, :1]]], [1, 2]
)
FUNCTIONS["F.class_center_sample"] = lambda x: F.class_center_sample(x.argmax(1), 5, 3)
FUNCTIONS["F.flash_attn_qkvpacked"] = lambda x: F.flash_attn_qkvpacked(x.expand([1, 2, 3, 2, 2]), 0.5, True, True)
FUNCTIONS["F.flash_attn_varlen_qkvpacked"] = lambda x: F.flash_attn_varlen_qkvpacked(
    x.expand([1, 3, 2, 2]), *[x.argmin(1)] * 2, 1, 1, 0.5, causal=True
)
FUNCTIONS["F.hsigmoid_loss"] = lambda x: F.hsigmoid_loss(x, x.argmax(1), 3, x)
FUNCTIONS["F.cosine_embedding_loss"] = lambda x: F.cosine_embedding_loss(x, x, x.argmax(1))
FUNCTIONS["F.dropout3d"] = lambda x: F.dropout3d(x[None, None, None])
FUNCTIONS["F.npair_loss"] = lambda x: F.npair_loss(x, x, x.argmax(1))
FUNCTIONS["F.sparse_attention"] = lambda x: F.sparse_attention(*[x[None, None, :1]] * 3, *[x.argmin(1)[None, None]] * 2)
FUNCTIONS["gammainc"] = lambda x: opsmith.gammainc(x.detach(), x)
FUNCTIONS["gammaincc"] = lambda x: opsmith.gammaincc(x.detach(), x)
for _name in ("atleast_1d", "atleast_2d", "atleast_3d"):  # a number beside x would go to the default device
    FUNCTIONS[_name] = lambda x, *, function=FUNCTIONS[_name]: function(x)
FUNCTIONS["as_strided"] = lambda x: x.as_strided([2, 2], [1, 1])
FUNCTIONS["cartesian_prod"] = lambda x: opsmith.cartesian_prod([x[0], x[1]])
FUNCTIONS["combinations"] = lambda x: x[0].combinations()
FUNCTIONS["bincount"] = lambda x: x.argmax(1).bincount(x[0])
FUNCTIONS["increment"] = lambda x: x.sum().increment()
FUNCTIONS["masked_scatter"] = lambda x: x.masked_scatter(x > 0.5, x)
FUNCTIONS["masked_scatter_"] = lambda x: x.masked_scatter_(x > 0.5, x)
FUNCTIONS["narrow"] = lambda x: x.narrow(0, 1, 1)
FUNCTIONS["scatter_add"] = lambda x: x.scatter_add(0, x.argsort(), x)
FUNCTIONS["scatter_add_"] = lambda x: x.scatter_add_(0, x.argsort(), x)
FUNCTIONS["scatter_nd"] = lambda x: opsmith.scatter_nd(x.argsort(), x[0], [2, 2])
FUNCTIONS["scatter_reduce"] = lambda x: x.scatter_reduce(0, x.argsort(), x, "prod")
FUNCTIONS["index_fill"] = lambda x: x.index_fill(x.argmax(1), 0, 1.0)
FUNCTIONS["index_fill_"] = lambda x: x.index_fill_(x.argmax(1), 0, 1.0)
FUNCTIONS["select_scatter"] = lambda x: x.select_scatter(x[0], 0, 1)
FUNCTIONS["shard_index"] = lambda x: x.argmax(1, True).shard_index(2, 2, 0)
FUNCTIONS["slice_scatter"] = lambda x: x.slice_scatter(x[:1], [0], [1], [2], [1])
FUNCTIONS["unflatten"] = lambda x: x.unflatten(0, [1, 2])
FUNCTIONS["unfold"] = lambda x: x.unfold(0, 2, 1)
FUNCTIONS["vander"] = lambda x: x[0].vander()
FUNCTIONS["cholesky"] = lambda x: opsmith.cholesky(x @ x.T)
FUNCTIONS["baddbmm"] = lambda x: opsmith.baddbmm(x[None], x[None], x[None])
FUNCTIONS["baddbmm_"] = lambda x: opsmith.baddbmm_(x[None].clone(), x[None], x[None])
FUNCTIONS["einsum"] = lambda x: opsmith.einsum("ii,ij", x, x)
FUNCTIONS["lu_solve"] = lambda x: opsmith.lu_solve(x, *x.lu())
FUNCTIONS["lu_unpack"] = lambda x: opsmith.lu_unpack(*x.lu())


def placed(value, place, tracked=False):
    if isinstance(value, np.ndarray):
        return opsmith.to_tensor(value, place=place, stop_gradient=not (tracked and value.dtype.kind == "f"))
    return [placed(item, place, tracked) for item in value] if isinstance(value, (list, tuple)) else value


def tensors_in(result):
    return [x for x in (result if isinstance(result, (list, tuple)) else [result]) if isinstance(x, opsmith.Tensor)]


def run(function, arguments, place, tracked):
    results = tensors_in(function(*placed(arguments, place, tracked)))
    for result in [x for x in results if not x.stop_gradient][:1]:
        result.backward()
    return results


def accepted_arguments(function, tracked):
    opsmith.set_device("cpu")
    for arguments in USUAL:
        try:
            run(function, arguments, "cpu", tracked)
        except (TypeError, ValueError, IndexError, NotImplementedError, AttributeError):
            continue
        return arguments
    raise AssertionError("add arguments for this function to USUAL")


@pytest.mark.wide
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_stays_with_its_tensors(name):
    function, tracked = FUNCTIONS[name], not name.endswith("_") and name != "nextafter"
    arguments = accepted_arguments(function, tracked)
    assert all(x.place.is_gpu_place() for x in run(function, arguments, "gpu", tracked))


def written(x, index, value):
    x = x.clone()
    x[index] = value
    return x


def reset(x):
    nn.initializer.Constant(2.0)(x := x.detach().clone())
    return x


def cached_attention(x):
    layer, x = nn.MultiHeadAttention(2, 1).to(x.place), x.unsqueeze(0)
    return layer(x, cache=layer.gen_cache(x))[0] * 0


# The branches that make a constant of their own.
BRANCHES = {
    "numbers": lambda x: (2 / x) ** 2 % 3 + (x > 0.5).astype("float32") + (x.astype("int64") * 2).astype("float32"),
    "an array operand": lambda x: x * SQUARE,
    "where of numbers": lambda x: opsmith.where(x > 0.5, 1.0, 2.0),
    "index lists": lambda x: x[[1, 0]][np.array([True, False])],
    "a written number": lambda x: written(x, 0, 3.0),
    "a written list": lambda x: written(x, [1], [1.0, 2.0]),
    "diag": lambda x: opsmith.diag(x[0], 1),
    "repeat counts": lambda x: opsmith.repeat_interleave(x, opsmith.to_tensor([1, 2], place=x.place), 0),
    "assign of an array": lambda x: opsmith.assign(SQUARE * 2, x.detach().clone()),
    "label smoothing": lambda x: F.cross_entropy(x, x, soft_label=True, label_smoothing=0.1),
    "smoothed classes": lambda x: F.cross_entropy(x, x.argmax(1), label_smoothing=0.1),
    "causal attention": lambda x: F.scaled_dot_product_attention(*[x.reshape([1, 2, 1, 2])] * 3, is_causal=True),
    "an initializer": reset,
    "an attention cache": cached_attention,
    "a recurrent network": lambda x: nn.GRU(2, 2).to(x.place)(x.unsqueeze(0))[0] * 0,
    "stft": lambda x: opsmith.signal.istft(opsmith.signal.stft(x.flatten(), 2, 1), 2, 1) + 1j,
    "check_numerics": lambda x: opsmith.amp.debugging.check_numerics(x[:0])[1],
}


@pytest.mark.parametrize("name", BRANCHES)
def test_a_constant_is_made_beside_its_partner(name):
    results = []
    for default, place in (("cpu", "gpu"), ("gpu", "cpu")):
        opsmith.set_device(default)
        results += run(BRANCHES[name], [SQUARE], place, tracked=True)
    assert [x.place.device_name for x in results] == ["gpu:0", "cpu"]
    np.testing.assert_allclose(*results, rtol=1e-5)
