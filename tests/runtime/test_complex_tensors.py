"""Complex tensors outside single ops: numbers, autograd, programs, files and other libraries."""

import importlib
import pickle

import numpy as np
import pytest

import opsmith
from opsmith import _C_ops, static
from opsmith.cli import generate
from opsmith.kernels.spectral import transforms
from opsmith.testing import check_library

Z = np.array([[1 + 2j, -0.5j, 3], [2 - 1j, 0.25 + 1j, -1 - 1j]])


def leaf(array):
    return opsmith.to_tensor(array, stop_gradient=False)


def assert_close(tensor, expected):
    assert tensor.dtype == np.asarray(expected).dtype.name
    np.testing.assert_allclose(np.asarray(tensor.numpy()), expected, rtol=1e-5, atol=1e-6)


def test_python_numbers():
    assert opsmith.to_tensor(1 + 2j).dtype == opsmith.to_tensor([1, 2j]).dtype == "complex64"
    assert complex(opsmith.to_tensor(1 + 2j)) == 1 + 2j
    assert "[1.+2.j]" in repr(opsmith.to_tensor([1 + 2j]))
    for value in (1 + 2j, 3j, complex(0, -0.0), 1 + 2j):  # each has a plan of its own
        assert repr(opsmith.full([2], value).tolist()) == repr([value] * 2)
    z = opsmith.to_tensor(Z)
    z[0, 1:] = 5j
    z[z.real() == 2] = 7
    assert z.tolist() == [[1 + 2j, 5j, 5j], [7, 0.25 + 1j, -1 - 1j]]
    assert z.fill_(1 - 1j).tolist() == [[1 - 1j] * 3] * 2


@pytest.mark.parametrize(
    ("dtype", "result"),
    [("int64", "complex64"), ("float16", "complex64"), ("float64", "complex128"), ("complex64", "complex64")],
)
def test_promotion(dtype, result):
    x, array = opsmith.to_tensor([1, 2], dtype), np.array([1, 2], result)
    assert_close(x * (0.1 + 1j), array * (0.1 + 1j))
    assert_close(opsmith.to_tensor([1j, 2]) - x, np.array([1j, 2], result) - array)


def test_a_number_keeps_double_precision():
    assert (opsmith.ones([], "float64") * 0.1j).item() == 0.1j


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.add_(opsmith.to_tensor(Z)),
        lambda x: x.fill_(1j),
        lambda x: x.__setitem__(0, 1j),
        lambda x: opsmith.full([2], 1j, "float32"),
        lambda x: opsmith.scale(x + 1j, 1j),
        lambda x: _C_ops.pow(x, 1j),
        lambda x: x < 1j,
        lambda x: x[opsmith.to_tensor([1j])],
    ],
)
def test_no_imaginary_part_is_lost_in_silence(call):
    with pytest.raises((TypeError, ValueError, IndexError), match="complex"):
        call(opsmith.ones([2, 3], "float64"))


def test_casts():
    z = opsmith.to_tensor([2.5 - 1j, 1j, 0])
    assert z.astype("float64").tolist() == [2.5, 0, 0]
    assert z.astype("int32").tolist() == [2, 0, 0]
    assert z.astype("bool").tolist() == [True, True, False]
    assert z.astype("complex128").tolist() == z.tolist()


def test_a_real_leaf_gets_a_real_gradient():
    row = np.array([1.0, -2, 3])
    x, z = leaf(row), leaf(Z)
    (x * z + z / x).imag().sum().backward()
    assert_close(x.grad, Z.imag.sum(0) * (1 - 1 / row**2))
    assert_close(z.grad, np.tile(1j * (row + 1 / row), (2, 1)))


def test_the_length_neither_overflows_nor_has_a_slope_at_zero():
    z = leaf(np.array([0, 3e30 - 4e30j, 3e-30 + 4e-30j, 5 + 12j], "complex64"))
    z.abs().sum().backward()
    np.testing.assert_allclose(z.abs().numpy(), [0, 5e30, 5e-30, 13], rtol=1e-6)
    np.testing.assert_allclose(z.grad.numpy(), [0, 0.6 - 0.8j, 0.6 + 0.8j, (5 + 12j) / 13], rtol=1e-6)
    special = opsmith.to_tensor([complex(np.inf, np.nan), complex(np.nan, 0), complex(0, np.nan)])
    np.testing.assert_equal(special.abs().numpy(), [np.inf, np.nan, np.nan])


def test_a_large_product_in_place():
    array = np.exp(1j * np.arange(9000))
    z = opsmith.to_tensor(array)
    assert_close(z.multiply_(z), array**2)
    assert_close(opsmith.complex(z.imag(), z.real()), 1j * (array**2).conj())


def test_a_write_through_a_view_keeps_its_gradient():
    z, factor = leaf(Z), leaf(np.array(2 + 1j))
    y = z.clone()
    y[:, 1].multiply_(factor)
    y.real().sum().backward()
    assert_close(z.grad, np.array([[1, 2 - 1j, 1]] * 2))
    assert_close(factor.grad, Z[:, 1].sum().conj())


def model(x, z):
    spectrum = opsmith.fft.fftshift(opsmith.fft.fft(x * (1 - 2j), n=3), -1)
    y = opsmith.where(spectrum.abs() > 2, spectrum * z, opsmith.full_like(z, 1j)) @ z.conj().T
    return y + opsmith.concat([y, y.exp() / 1e3]).sum(0)


def results_and_gradients(function):
    x, z = leaf(np.linspace(-0.5, 0.4, 8).reshape(2, 4)), leaf(Z / 3)
    out = function(x, z)
    return [t.numpy() for t in (out, *opsmith.grad(out.abs().sum(), [x, z]))]


def test_to_static_and_a_saved_model(tmp_path):
    specs = [static.InputSpec([None, None], "float64"), static.InputSpec([None, 3], "complex128")]
    traced = opsmith.jit.to_static(model, input_spec=specs)
    opsmith.jit.save(traced, str(tmp_path / "model"))
    expected = results_and_gradients(model)
    for function in (traced, opsmith.jit.load(str(tmp_path / "model"))):
        for found, wanted in zip(results_and_gradients(function), expected, strict=True):
            assert found.dtype == wanted.dtype
            np.testing.assert_allclose(found, wanted, rtol=1e-12)


def test_a_signal_of_unknown_length_goes_there_and_back():
    def there_and_back(x):
        return opsmith.signal.istft(opsmith.signal.stft(x, 7, 2), 7, 2)

    traced = opsmith.jit.to_static(there_and_back, input_spec=[static.InputSpec([None, None], "float64")])
    x = np.random.default_rng(0).normal(size=(2, 21))
    assert_close(traced(opsmith.to_tensor(x)), x)


def test_files_and_other_libraries(tmp_path):
    state = {"wide": opsmith.to_tensor(Z).T, "narrow": opsmith.to_tensor(Z, "complex64")}
    opsmith.save(state, tmp_path / "state")
    for name, loaded in opsmith.load(tmp_path / "state").items():
        z = state[name]
        for twin in (loaded, pickle.loads(pickle.dumps(z)), opsmith.from_dlpack(np.from_dlpack(z))):
            assert (twin.dtype, twin.tolist()) == (z.dtype, z.tolist())
    array = Z.copy()
    opsmith.from_numpy(array[:, ::2]).multiply_(opsmith.to_tensor(1j))
    assert array.tolist() == (Z * [1j, 1, 1j]).tolist()


def test_mixed_precision_leaves_complex_tensors_alone():
    z = opsmith.to_tensor(Z, "complex64")
    with opsmith.amp.auto_cast(level="O2", dtype="bfloat16"):
        assert_close(z @ z.T, z.numpy() @ z.numpy().T)
        assert opsmith.fft.rfft(opsmith.ones([2, 2]) @ opsmith.ones([2, 2])).dtype == "complex64"


@pytest.mark.parametrize("name", ["SGD", "Momentum", "Adam", "AdamW", "Lamb", "RMSProp"])
def test_optimizers_refuse_complex_parameters(name):
    z = leaf(Z)
    z.abs().sum().backward()
    with pytest.raises(TypeError, match="complex128"):
        getattr(opsmith.optimizer, name)(0.1, parameters=[z]).step()
    assert z.tolist() == Z.tolist()


def test_a_transform_does_not_depend_on_the_threads():
    x, before, found = opsmith.randn([131, 1000]), opsmith.get_num_threads(), []
    try:
        for count in (1, 3):
            opsmith.set_num_threads(count)
            found.append([f(x).numpy().tobytes() for f in (opsmith.fft.rfft, opsmith.fft.fft2, opsmith.fft.irfft)])
    finally:
        opsmith.set_num_threads(before)
    assert found[0] == found[1]


@pytest.mark.parametrize(("axes", "length"), [((-1,), 4), ((-1,), 5), ((-2, -1), 4), ((-1, -2), 2)])
@pytest.mark.parametrize("forward", [False, True])
def test_a_gpu_gets_only_spectra_of_real_signals(axes, length, forward):
    class StrictFFT:
        fftn, ifftn = staticmethod(np.fft.fftn), staticmethod(np.fft.ifftn)

        def irfftn(x, s, axes, norm):
            signal = np.fft.irfftn(x, s, axes, norm)
            np.testing.assert_allclose(np.fft.rfftn(signal, s, axes, norm), x, atol=1e-12)
            return signal

    how = transforms.Transform(axes, "backward", forward)
    expected = _C_ops.fft_c2r(opsmith.to_tensor(Z), axes, "backward", forward, length).numpy()
    transforms.to_real_strictly(StrictFFT, how, Z, out := np.empty_like(expected))
    np.testing.assert_allclose(out, expected, atol=1e-12)


SPECS = """
- op : cube
  args : (Tensor x)
  output : Tensor(out)
  kernel : {func : cube}
  inplace : (x -> out)
  backward : auto
- op : swap_parts
  args : (Tensor x)
  output : Tensor(out)
  infer_meta : {func : UnchangedInferMeta}
  kernel : {func : swap_parts}
  adjoint : swap_parts(out_grad)
  samples : [{x : [3]}]
- op : whiten
  args : (Tensor x)
  output : Tensor(out), Tensor(spread)
  kernel : {func : whiten}
  backward : auto
  samples : [{x : [2, 3]}]
- op : careless
  args : (Tensor x)
  output : Tensor(out)
  kernel : {func : careless}
  backward : careless_grad
- backward_op : careless_grad
  forward : careless (Tensor x) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : careless(out_grad)
"""
KERNELS = """
import numpy as np
from opsmith.runtime import COMPLEX, INEXACT, arraywise, elementwise, kernel

def complex_cube(x_re, x_im):
    return x_re * (x_re * x_re - 3 * x_im * x_im), x_im * (3 * x_re * x_re - x_im * x_im)

@elementwise(dtypes=(), on_complex=complex_cube)
def cube(x):
    return x * x * x

@kernel(dtypes=COMPLEX)
def swap_parts(x, out):
    for i in range(len(x)):
        out[i, 0], out[i, 1] = x[i, 1], x[i, 0]

@arraywise(dtypes=COMPLEX)
def whiten(x):
    y = (x - x.mean()) / np.linalg.norm(x) * 1j + np.vdot(x[0], x[-1])
    y.imag[0] += np.angle(x[0])
    return np.where(abs(x) > 0, y / x, 0), x.std(0)

@arraywise(dtypes=COMPLEX)
def careless(x):
    return x * 1j
"""


@pytest.mark.slow
def test_a_library_of_complex_ops(tmp_path, monkeypatch):
    (folder := tmp_path / "complex_ops").mkdir()
    (folder / "ops.yaml").write_text(SPECS)
    (folder / "kernels.py").write_text(KERNELS)
    assert generate.gen([folder]) == 0
    monkeypatch.syspath_prepend(tmp_path)
    ops = importlib.import_module("complex_ops.generated._C_ops")
    assert_close(ops.cube(opsmith.to_tensor(Z)), Z**3)
    assert_close(ops.swap_parts(opsmith.to_tensor(Z)[:, 0]), 1j * Z[:, 0].conj())
    with pytest.raises(AssertionError, match=r"(?s)careless.*finite differences") as failure:
        check_library(folder, dtypes=["complex128"])
    assert not any(name in str(failure.value) for name in ("cube", "swap_parts", "whiten"))
