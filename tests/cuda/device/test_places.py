"""Moving tensors, layers and data between devices, and the errors for mixing them."""

import copy
import io
import pickle

import numpy as np
import pytest

import opsmith
from opsmith import _C_ops, nn
from opsmith.io import DataLoader, TensorDataset
from opsmith.runtime.backend import gpu_backend
from opsmith.runtime.eager.group import Group

CPU = opsmith.CPUPlace()
VALUES = np.array([[1.0, 2.0], [3.0, 4.0]], "float32")


def on(place, values=VALUES, **options):
    return opsmith.to_tensor(values, place=place, **options)


def test_new_tensors_go_to_the_default_device():
    assert opsmith.get_device() == "gpu:0" and opsmith.is_compiled_with_cuda()
    assert opsmith.device.cuda.device_count() == 1
    assert opsmith.ones([1]).place == opsmith.to_tensor([1]).place == opsmith.CUDAPlace(0)
    assert "place=Place(gpu:0)" in repr(opsmith.ones([1]))
    opsmith.disable_static(CPU)
    assert opsmith.ones([1]).place == CPU


def test_a_tensor_moves_only_when_it_has_to():
    x = on("gpu")
    assert x.cuda() is x and x.to("gpu:0") is x and x.to("gpu", copy=True) is not x
    assert opsmith.to_tensor(x.cpu()).place == opsmith.to_tensor(x, "int32", CPU).place == CPU
    assert x.t().cpu().tolist() == VALUES.T.tolist()
    like = x.to(on("cpu", dtype="float64"))
    assert (like.place, like.dtype) == (CPU, "float64")
    assert on("cpu", VALUES * 0).copy_(x).tolist() == VALUES.tolist()
    with pytest.raises(ValueError, match="one GPU"):
        x.cuda(1)


def test_gradients_flow_across_devices_to_the_second_order():
    x = on("cpu", stop_gradient=False)
    y = x.to("gpu", "float64")
    (slope,) = opsmith.grad((y * y).cpu().sum(), x, create_graph=True)
    slope.sum().backward()
    assert (slope.tolist(), x.grad.tolist(), x.grad.place) == ((2 * VALUES).tolist(), [[2, 2], [2, 2]], CPU)


def grouped(gpu, cpu, skip=None):
    with Group(skip):
        _C_ops.scale_(gpu.detach(), 2.0)
        _C_ops.scale_(cpu, 2.0)


def hooked(gpu, cpu):
    gpu.register_hook(lambda grad: cpu)
    gpu.backward()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda gpu, cpu: gpu + cpu, "add: argument 'y' is on Place.cpu., but 'x' is on Place.gpu:0."),
        (lambda gpu, cpu: gpu.set_value(cpu), "set_value: the value is on Place.cpu."),
        (lambda gpu, cpu: setattr(gpu, "grad", cpu), "grad is on Place.cpu."),
        (lambda gpu, cpu: gpu.backward(cpu), "backward: the gradient is on Place.cpu."),
        (hooked, "a hook's result is on Place.cpu."),
        (grouped, "scale: argument 'x' is on Place.cpu., but its group's first call"),
        (lambda gpu, cpu: grouped(gpu, cpu, on("cpu", [False])), "skip is on Place.cpu."),
    ],
)
def test_mixed_places_are_refused(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(on("gpu", stop_gradient=False), on("cpu"))


def test_numpy_gets_a_copy_that_cannot_be_mistaken_for_a_view():
    x = on("gpu")
    assert not np.asarray(x).flags.writeable and np.array(x).flags.writeable and x.numpy().flags.writeable
    with pytest.raises(ValueError, match="cannot share"):
        np.asarray(x, copy=False)


@pytest.mark.parametrize("wait", [lambda x: x.numpy(), lambda x: opsmith.device.synchronize()])
def test_a_kernels_error_comes_at_the_next_wait(wait):
    picked = opsmith.gather(on("gpu"), on("gpu", [5]))
    with pytest.raises(IndexError, match="5"):
        wait(picked)
    assert (on("gpu") + 1).tolist() == (VALUES + 1).tolist()


def test_an_error_in_the_first_step_leaves_the_optimizers_state_sound():
    weight = on("gpu", stop_gradient=False)
    optimizer = opsmith.optimizer.Adam(0.5, parameters=[weight])
    weight.grad = on("gpu")
    opsmith.gather(on("gpu"), on("gpu", [5]))
    optimizer.step()
    with pytest.raises(IndexError, match="5"):
        opsmith.device.synchronize()
    optimizer.step()
    np.testing.assert_allclose(weight.numpy(), VALUES - 0.5, rtol=1e-4)


def test_polling_finds_an_error_and_otherwise_does_not_wait():
    backend = gpu_backend()
    waits = getattr(backend.device, "waits", None)
    backend.poll()
    assert getattr(backend.device, "waits", None) == waits
    opsmith.gather(on("gpu"), on("gpu", [5]))
    backend.device.download(backend.status[1], 1, opsmith.int64)  # a wait that raises nothing, as PyTorch's are
    with pytest.raises(IndexError, match="5"):
        backend.poll()
    backend.poll()


def test_copies_keep_the_place_and_checkpoints_take_the_default_one():
    x, file = on("gpu"), io.BytesIO()
    opsmith.save({"x": x}, file)
    for default in ("cpu", "gpu:0"):
        opsmith.set_device(default)
        assert copy.deepcopy(x).place == pickle.loads(pickle.dumps(x)).place == x.place
        loaded = opsmith.load(io.BytesIO(file.getvalue()))["x"]
        assert (loaded.place.device_name, loaded.tolist()) == (default, x.tolist())


def step(layer, optimizer):
    layer(on(layer.weight.place, dtype=layer.weight.dtype)).sum().backward()
    optimizer.step()
    optimizer.clear_grad()


def test_a_layer_takes_its_gradients_and_its_optimizers_state_along():
    opsmith.set_device("cpu")
    stays = nn.Linear(2, 2)
    stays.register_buffer("count", on("cpu", [1]))
    moves, clip = copy.deepcopy(stays), nn.ClipGradByGlobalNorm(1.0)
    first, second = (opsmith.optimizer.Adam(0.1, parameters=x.parameters(), grad_clip=clip) for x in (stays, moves))
    for place in ("cpu", "cpu", "gpu:0", "gpu:0", "cpu"):
        moves.weight.grad = opsmith.zeros_like(moves.weight)
        moves.to(place)
        assert moves.weight.grad.place.device_name == moves.count.place.device_name == place
        step(stays, first)
        step(moves, second)
    np.testing.assert_allclose(moves.weight, stays.weight, atol=1e-5)
    assert stays.create_parameter([1], device="gpu").place.is_gpu_place()


def test_state_dicts_load_across_devices():
    layers = [nn.Linear(2, 2).to(place) for place in ("gpu", "cpu")]
    optimizers = [opsmith.optimizer.Momentum(0.1, parameters=layer.parameters()) for layer in layers]
    step(layers[0], optimizers[0])
    layers[1].set_state_dict(layers[0].state_dict())
    optimizers[1].set_state_dict(optimizers[0].state_dict())
    for pair in zip(layers, optimizers, strict=True):
        step(*pair)
    assert layers[1].weight.place == CPU
    np.testing.assert_allclose(layers[0].weight, layers[1].weight, atol=1e-6)


def test_the_amp_tools_watch_the_gpu():
    debugging = opsmith.amp.debugging
    opsmith.set_device("cpu")
    with debugging.collect_operator_stats(), opsmith.amp.auto_cast():
        on("gpu") @ on("gpu")
    assert opsmith.base.core.get_low_precision_op_list()["matmul_v2"] == "1,0,0,0"
    with pytest.raises(debugging.numerics.NonFiniteError, match="0 NaN and 4 inf"):
        debugging.check_numerics(on("gpu") / 0)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(("places", "expected"), [(None, "gpu:0"), ([CPU], "cpu")])
def test_a_loader_delivers_to_its_place(workers, places, expected):
    opsmith.rand([1])  # the GPU's generator is now live, and a worker must not seed it
    (batch,) = next(iter(DataLoader(TensorDataset([on("cpu")]), places=places, batch_size=2, num_workers=workers)))
    assert (batch.place.device_name, batch.tolist()) == (expected, VALUES.tolist())


def test_a_data_set_on_the_gpu_is_not_for_workers():
    dataset = TensorDataset([on("gpu")])
    assert [x.tolist() for (x,) in DataLoader(dataset)] == [[row] for row in VALUES.tolist()]
    with pytest.raises(RuntimeError, match="worker cannot use the GPU"):
        list(DataLoader(dataset, num_workers=1))
