"""A sweep of the ops in `benchmarks/twins/`, forward and backward."""

from __future__ import annotations

import importlib
from functools import partial
from types import ModuleType

import numpy as np

from benchmarks import twins
from benchmarks.case import Case, Work, modules_of
from benchmarks.libraries import paddle_like, with_flags
from benchmarks.twins import Input, Twin

FLOOR = 0.5


def _argument(library: ModuleType, rng: np.random.Generator, value: object, tracked: list[object]) -> object:
    if isinstance(value, list):
        return [_argument(library, rng, item, tracked) for item in value]
    if not isinstance(value, Input):
        return value
    array = value.draw(rng)
    wanted = value.tracked and array.dtype.kind in "fc"
    if library.__name__ == "torch":
        tensor = library.tensor(array, requires_grad=wanted)
    else:
        tensor = library.to_tensor(array, stop_gradient=not wanted)
    if wanted:
        tracked.append(tensor)
    return tensor


def _work(name: str, twin: Twin) -> Work:
    is_torch = name == "torch"
    library = importlib.import_module(name) if is_torch else paddle_like(name)
    call, rng, tracked = twin.torch if is_torch else twin.call, np.random.default_rng(0), []
    arguments = [_argument(library, rng, value, tracked) for value in call.arguments]
    function = call.bound(library)

    def forward() -> object:
        result = function(*arguments)
        return result[0] if isinstance(result, (tuple, list)) else result

    result = forward()
    if not (result.requires_grad if is_torch else tracked and not result.stop_gradient):
        return with_flags(name, library, forward)
    grad, seed = library.autograd.grad if is_torch else library.grad, library.ones_like(result).contiguous()
    return with_flags(name, library, lambda: grad([forward()], tracked, [seed], allow_unused=True))


def cases() -> list[Case]:
    found = []
    for module in modules_of(twins):
        family = module.__name__.rpartition(".")[2]
        for twin in module.TWINS:
            names = ["opsmith", "torch", *["paddle"] * twin.paddle]
            found.append(Case(f"{family}: {twin.name}", FLOOR, {name: partial(_work, name, twin) for name in names}))
    return found
