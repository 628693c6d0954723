"""Training on the GPU gives the CPU's results, and never waits for the device."""

import contextlib
import functools

import numpy as np
import pytest

import opsmith
from opsmith import amp, nn, static
from opsmith.nn import functional as F
from opsmith.runtime.backend import gpu_backend
from tests.conformance.devices import ON_HARDWARE

IMAGES = np.random.default_rng(0).normal(size=(4, 1, 4, 4)).astype("float32")
LABELS = np.array([0, 1, 2, 1])
SCALING = {"init_loss_scaling": 2.0**20, "decr_ratio": 2.0**-12}  # the first step overflows, and the rest do not
STEPS = 4


def fixed(*shape):
    return nn.initializer.Assign(np.random.default_rng(shape).normal(0, 0.4, shape))


def mlp():
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 4, fixed(16, 4)), nn.ReLU(), nn.Linear(4, 3, fixed(4, 3)))


def cnn():
    convolution = nn.Conv2D(1, 2, 3, padding=1, weight_attr=fixed(2, 1, 3, 3), bias_attr=False)
    head = nn.Linear(8, 3, fixed(8, 3))
    return nn.Sequential(convolution, nn.BatchNorm2D(2), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten(), head)


def new_optimizer(scheduler, parameters=None):
    return opsmith.optimizer.AdamW(scheduler, parameters=parameters, grad_clip=nn.ClipGradByGlobalNorm(0.5))


def eager(build, level, place, scheduler, wrap=lambda step: step):
    model, scaler = build().to(place), amp.GradScaler(**SCALING)
    model, optimizer = amp.decorate(model, new_optimizer(scheduler, model.parameters()), level)

    @wrap
    def step(images, labels):
        with amp.auto_cast(level=level):
            loss = F.cross_entropy(model(images).astype("float32"), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        return loss

    return lambda: step(*[opsmith.to_tensor(x, place=place) for x in (IMAGES, LABELS)]), scaler


def traced(*arguments):
    return eager(*arguments, wrap=opsmith.jit.to_static)


def program(build, level, place, scheduler):
    main, startup, scope, executor = static.Program(), static.Program(), static.Scope(), static.Executor(place)
    with static.program_guard(main, startup):
        loss = F.cross_entropy(build()(static.data("images", [-1, 1, 4, 4])), static.data("labels", [-1], "int64"))
        optimizer = static.amp.decorate(new_optimizer(scheduler), level=level, **SCALING)
        optimizer.minimize(loss)
    executor.run(startup, scope=scope)
    optimizer.amp_init(place, scope)
    feed = {"images": IMAGES, "labels": LABELS}
    return lambda: executor.run(main, feed, [loss], scope=scope, return_numpy=False)[0], optimizer.scaler


@contextlib.contextmanager
def counted(counter, expected):
    """A real GPU does not count."""
    read = functools.partial(getattr, gpu_backend().device, counter, 0)
    before = read()
    yield
    assert read() - before == expected or ON_HARDWARE


@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("build", [mlp, cnn])
@pytest.mark.parametrize("style", [eager, program, traced])
def test_training_under_amp(style, build, level):
    found = []
    for place in ("gpu", "cpu"):
        # Between them, the levels try each device both as the default one and not.
        opsmith.set_device("cpu" if level == "O1" else "gpu")
        scheduler = opsmith.optimizer.lr.ExponentialDecay(0.05, 0.8)
        step, scaler = style(build, level, place, scheduler)
        losses = []
        with counted("waits", 0) if place == "gpu" else contextlib.nullcontext():
            for _ in range(STEPS):
                losses.append(step())
                scheduler.step()
        assert losses[-1].place.device_name.startswith(place) and scaler.get_loss_scaling() == 256
        found.append([float(loss) for loss in losses])
    assert found[0][0] == found[0][1] > found[0][2] > found[0][3]
    np.testing.assert_allclose(*found, rtol=5e-3)


MATRIX_OPTIMIZERS = "Muon", "Adafactor"
OPTIMIZERS = [
    "Lars",
    *(x for x in opsmith.optimizer.__all__ if x not in ("LBFGS", "Optimizer", "lr", *MATRIX_OPTIMIZERS)),
]
LAUNCHES = {"Lamb": 3, "Lars": 3}  # the squares, the trust ratios, and the update
SIZES = 1, 40_000, *range(3, 12)


def optimizer_of(name, parameters, **options):
    if name == "Lars":
        return opsmith.incubate.optimizer.LarsMomentumOptimizer(0.1, 0.9, 0.5, parameter_list=parameters, **options)
    return getattr(opsmith.optimizer, name)(learning_rate=0.1, parameters=parameters, **options)


def stepped(name, place, sizes, **options):
    """The parameters after three steps, of which the second is counted."""
    arrays = [np.random.default_rng(size).normal(size=size).astype("float32") for size in sizes]
    parameters = [opsmith.to_tensor(array, place=place, stop_gradient=False) for array in arrays]
    optimizer = optimizer_of(name, parameters, **options)
    for step in range(3):
        for parameter, array in zip(parameters, arrays, strict=True):
            parameter.grad = opsmith.to_tensor(array[::-1] * (step + 0.5), place=place)
        is_counted = place == "gpu" and step == 1 and name not in MATRIX_OPTIMIZERS
        with (
            counted("waits", 0),
            counted("launches", LAUNCHES.get(name, 1)) if is_counted else contextlib.nullcontext(),
        ):
            optimizer.step()
    return np.concatenate([parameter.numpy() for parameter in parameters])


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizers_launches_serve_all_its_parameters(name):
    opsmith.set_device("cpu")
    options = {"batch_num": 2} if name == "ASGD" else {}
    sizes = SIZES if name in ("ASGD", *LAUNCHES) else SIZES[2:]  # several pieces, for the kernels that take them
    np.testing.assert_allclose(*(stepped(name, place, sizes, **options) for place in ("gpu", "cpu")), 1e-4, 1e-6)


@pytest.mark.skipif(ON_HARDWARE, reason="a real GPU does not count")
@pytest.mark.parametrize("name", ["ASGD", *LAUNCHES])
def test_master_weights_take_no_launch_for_each_parameter(name):
    counts = []
    for count in (2, 10):
        parameters = [opsmith.to_tensor(IMAGES[0], "float16", stop_gradient=False) for _ in range(count)]
        optimizer = optimizer_of(name, parameters, multi_precision=True)
        for parameter in parameters:
            parameter.grad = opsmith.to_tensor(IMAGES[1], "float16")
        optimizer.step()
        before = gpu_backend().device.launches
        optimizer.step()
        counts.append(gpu_backend().device.launches - before)
    assert counts[0] == counts[1] <= 5


@pytest.mark.parametrize("name", MATRIX_OPTIMIZERS)
def test_an_optimizer_of_matrices_waits_for_nothing(name):
    opsmith.set_device("cpu")
    np.testing.assert_allclose(*(stepped(name, place, [(3, 4), (5, 4)]) for place in ("gpu", "cpu")), 1e-4, 1e-6)
