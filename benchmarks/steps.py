"""One training step with Adam, in each library and mode."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

from benchmarks.case import Work
from benchmarks.libraries import paddle_like, with_flags
from benchmarks.models import RATE, Model, build, build_for_jax


def training_step(name: str, model: Model) -> Work:
    if name.startswith("jax"):
        return _jax(model)
    if name.startswith("torch"):
        return _torch(name, model)
    library = paddle_like(name)
    return with_flags(name, library, (_executor if "executor" in name else _eager)(name, library, model))


def _eager(name: str, library: Any, model: Model) -> Work:
    net = build(model, library)
    optimizer = library.optimizer.Adam(RATE, parameters=net.parameters(), use_multi_tensor=True)

    def step(x: Any, y: Any) -> Any:
        loss = library.nn.functional.cross_entropy(net(x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(False)
        return loss

    run = library.jit.to_static(step) if "to_static" in name else step
    batches = itertools.cycle([tuple(map(library.to_tensor, batch)) for batch in model.batches()])
    return lambda: run(*next(batches))


def _executor(name: str, library: Any, model: Model) -> Work:
    static, arrays = library.static, model.batches()
    main, startup = static.Program(), static.Program()
    library.enable_static()
    with static.program_guard(main, startup):
        x, y = (static.data(key, array.shape, array.dtype.name) for key, array in zip("xy", arrays[0], strict=True))
        loss = library.nn.functional.cross_entropy(build(model, library)(x), y)
        library.optimizer.Adam(RATE).minimize(loss)
    executor = static.Executor(library.CPUPlace())
    executor.run(startup)
    if name.startswith("opsmith"):  # Paddle must stay in static mode, and so has a process of its own
        library.disable_static()
    feeds = itertools.cycle([{"x": x, "y": y} for x, y in arrays])
    return lambda: executor.run(main, next(feeds), [loss])


def _torch(name: str, model: Model) -> Work:
    import torch

    layout = torch.channels_last if "channels_last" in name and model.is_image else torch.contiguous_format
    net = build(model, torch).to(memory_format=layout)
    optimizer = torch.optim.Adam(net.parameters(), RATE, fused=True)

    def loss(x: Any, y: Any) -> Any:
        return torch.nn.functional.cross_entropy(net(x), y)

    run = torch.compile(loss, dynamic=False) if "compile" in name else loss
    pairs = [(torch.from_numpy(x).contiguous(memory_format=layout), torch.from_numpy(y)) for x, y in model.batches()]
    batches = itertools.cycle(pairs)

    def step() -> None:
        run(*next(batches)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def _jax(model: Model) -> Work:
    import jax
    import optax

    parameters, apply = build_for_jax(model)
    rule, batches = optax.adam(RATE), itertools.cycle(jax.device_put(model.batches()))
    held = [jax.tree.map(jax.numpy.array, parameters), rule.init(parameters)]

    def loss(parameters: Any, x: Any, y: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(apply(parameters, x), y).mean()

    @partial(jax.jit, donate_argnums=(0, 1))
    def update(parameters: Any, state: Any, x: Any, y: Any) -> Any:
        value, grads = jax.value_and_grad(loss)(parameters, x, y)
        changes, state = rule.update(grads, state, parameters)
        return optax.apply_updates(parameters, changes), state, value

    def step() -> None:
        *held[:], value = update(*held, *next(batches))
        value.block_until_ready()

    return step
