"""`step()` of every optimizer, on many small tensors and on a few large ones."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from benchmarks.case import Case, Work
from benchmarks.libraries import normal, paddle_like

SMALL, LARGE = [3900 + size for size in range(200)], [4_000_000] * 4
RATE = 1e-3


class Peers(NamedTuple):
    """The same rule in each library, where it has one. `momentum` is passed to all of them."""

    torch: str | None
    optax: str | None
    fused: bool = False
    momentum: bool = False


OPTIMIZERS = {
    "AdamW": Peers("AdamW", "adamw", fused=True),
    "RMSProp": Peers("RMSprop", "rmsprop"),
    "SGD": Peers("SGD", "sgd", fused=True),
    "Momentum": Peers("SGD", "sgd", fused=True, momentum=True),
    "Adagrad": Peers("Adagrad", "adagrad", fused=True),
    "Adadelta": Peers("Adadelta", "adadelta"),
    "Adam": Peers("Adam", "adam", fused=True),
    "Adamax": Peers("Adamax", "adamax"),
    "ASGD": Peers(None, None),  # PyTorch's ASGD is another algorithm
    "Lamb": Peers(None, "lamb"),
    "NAdam": Peers("NAdam", "nadam"),
    "RAdam": Peers("RAdam", "radam"),
    "Rprop": Peers("Rprop", "rprop"),
    "LarsMomentum": Peers(None, "lars", momentum=True),
}


def _options(optimizer: str) -> dict[str, Any]:
    return {"momentum": 0.9} if OPTIMIZERS[optimizer].momentum else {}


def _paddle_like(name: str, optimizer: str, sizes: list[int]) -> Work:
    library, options = paddle_like(name), _options(optimizer)
    parameters = [library.create_parameter([size], "float32") for size in sizes]
    for index, parameter in enumerate(parameters):
        parameter.set_value(normal(sizes[index], seed=index))
        (parameter * library.to_tensor(normal(sizes[index], seed=index + 1))).sum().backward()
    if optimizer == "LarsMomentum":
        step: Work = library.incubate.optimizer.LarsMomentumOptimizer(RATE, parameter_list=parameters, **options).step
        return step
    if name.endswith("multi_tensor"):
        options["use_multi_tensor"] = True
    step = getattr(library.optimizer, optimizer)(RATE, parameters=parameters, **options).step
    return step


def _torch(mode: str, optimizer: str, sizes: list[int]) -> Work:
    import torch

    parameters = [torch.nn.Parameter(torch.from_numpy(normal(size, seed=i))) for i, size in enumerate(sizes)]
    for index, parameter in enumerate(parameters):
        parameter.grad = torch.from_numpy(normal(sizes[index], seed=index + 1))
    kind = getattr(torch.optim, str(OPTIMIZERS[optimizer].torch))
    step: Work = kind(parameters, lr=RATE, **_options(optimizer), **{mode: True}).step
    return step


def _optax(optimizer: str, sizes: list[int]) -> Work:
    import jax
    import optax

    rule = getattr(optax, str(OPTIMIZERS[optimizer].optax))(RATE, **_options(optimizer))
    parameters = [jax.numpy.array(normal(size, seed=i)) for i, size in enumerate(sizes)]
    grads = [jax.numpy.array(normal(size, seed=i + 1)) for i, size in enumerate(sizes)]
    held = [parameters, rule.init(parameters)]

    @partial(jax.jit, donate_argnums=(0, 1))
    def update(parameters: Any, state: Any, grads: Any) -> Any:
        changes, state = rule.update(grads, state, parameters)
        return optax.apply_updates(parameters, changes), state

    def step() -> None:
        held[:] = update(*held, grads)
        held[0][-1].block_until_ready()

    return step


def cases() -> list[Case]:
    found = []
    for optimizer, peers in OPTIMIZERS.items():
        # On large tensors, a peer with a fused kernel is bound by memory just as we are.
        for label, sizes, target in (("200 x 4,000", SMALL, 8), ("4 x 4 million", LARGE, 1 if peers.fused else 1.5)):
            names = ["opsmith", "paddle", *["paddle:multi_tensor"] * (optimizer in ("Adam", "Momentum"))]
            contenders = {name: partial(_paddle_like, name, optimizer, sizes) for name in names}
            for mode in ["foreach", *["fused"] * peers.fused] if peers.torch else ():
                contenders[f"torch:{mode}"] = partial(_torch, mode, optimizer, sizes)
            if peers.optax:
                contenders["jax:optax"] = partial(_optax, optimizer, sizes)
            found.append(Case(f"{optimizer}, {label}", target, contenders))
    return found
