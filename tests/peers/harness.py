"""Runs the same seeded, random call in opsmith and in PaddlePaddle, and compares what comes out."""

from __future__ import annotations

import functools
import os
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import opsmith

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import paddle

paddle.disable_signal_handler()  # so that a crash shows its Python traceback

LIBRARIES = (opsmith, paddle)
ROUNDS = int(os.environ.get("PEER_ROUNDS", "20"))  # raise it for a longer search
# Paddle holds many attributes, and some constants, as float32 even when the tensors are float64.
TOLERANCES = {"float64": 1e-6, "float32": 1e-4, "complex128": 1e-6, "complex64": 1e-4}


@dataclass
class Fixed:
    """A float tensor for which no gradient is asked."""

    array: np.ndarray


class Dice:
    """The random choices of one round. Arrays become tensors in each library."""

    def __init__(self, name: str, turn: int) -> None:
        self.rng = np.random.default_rng([zlib.crc32(name.encode()), turn])
        self.dtype = "float32" if turn % 2 else "float64"

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def flag(self) -> bool:
        return self.pick(False, True)

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def real(self, low: float, high: float) -> float:
        return float(np.float32(self.rng.uniform(low, high)))

    def shape(self, least: int = 0, most: int = 4) -> list[int]:
        return [self.pick(1, 2, 3, 4, 5, 9) for _ in range(self.between(least, most))]

    def narrowed(self, shape: Any) -> list[int]:
        """A shape that broadcasts to this one."""
        return [self.pick(size, size, 1) for size in shape[self.between(0, len(shape)) :]]

    def axis(self, ndim: int) -> int:
        return self.between(-ndim, ndim - 1)

    def axes(self, ndim: int) -> list[int]:
        return [int(axis) - self.pick(0, ndim) for axis in self.rng.permutation(ndim)[: self.between(1, ndim)]]

    def floats(self, shape: Any = None, low: float = -3, high: float = 3) -> np.ndarray:
        return self.rng.uniform(low, high, self.shape() if shape is None else shape).astype(self.dtype)

    def complexes(self, shape: Any = None) -> np.ndarray:
        real = self.floats(shape)
        return np.asarray(real + 1j * self.floats(real.shape))

    def ints(self, shape: Any = None, low: int = -5, high: int = 5, dtype: str = "int64") -> np.ndarray:
        return self.rng.integers(low, high + 1, self.shape() if shape is None else shape).astype(dtype)

    def bools(self, shape: Any = None) -> np.ndarray:
        return self.ints(shape, 0, 1, "bool")

    def numbers(self, shape: Any = None) -> np.ndarray:
        return self.floats(shape) if self.between(0, 3) else self.ints(shape, dtype=self.pick("int32", "int64"))

    def some(self, **options: Any) -> dict[str, Any]:
        """About half of these options, so that the defaults are compared too."""
        return {name: value for name, value in options.items() if self.flag()}


def rounds(name: str, count: int = ROUNDS) -> Iterator[Dice]:
    return (Dice(name, turn) for turn in range(count))


def call(*args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return args, kwargs


def find(library: Any, path: str) -> Any:
    return functools.reduce(getattr, path.split("."), library)


def converted(library: Any, value: Any, tracked: list[Any]) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(converted(library, item, tracked) for item in value)
    if isinstance(value, dict):
        return {key: converted(library, item, tracked) for key, item in value.items()}
    if isinstance(value, Fixed):
        return library.to_tensor(value.array)
    if not isinstance(value, (np.ndarray, np.generic)):
        return value
    tensor = library.to_tensor(np.asarray(value), stop_gradient=value.dtype.kind not in "fc")
    tracked += [] if tensor.stop_gradient else [tensor]
    return tensor


def flattened(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in flattened(item)] if isinstance(value, (list, tuple)) else [value]


def observe(library: Any, function: Callable[..., Any], arguments: Any, parameters: Any = ()) -> dict[str, Any]:
    """The results of a call, and the gradient of a fixed mixture of them for each float argument and parameter."""
    tracked: list[Any] = list(parameters)
    args, kwargs = converted(library, arguments, tracked)
    results = flattened(function(*args, **kwargs))
    seen = {f"result {at}": r.numpy() if library.is_tensor(r) else np.asarray(r) for at, r in enumerate(results)}
    rng, loss = np.random.default_rng(0), None
    for result, array in zip(results, seen.values(), strict=True):
        if library.is_tensor(result) and array.dtype.kind in "fc" and not result.stop_gradient:
            if array.dtype.kind == "c":
                result, array = library.as_real(result), np.stack([array.real, array.imag], -1)
            term = (result * library.to_tensor(np.asarray(rng.uniform(-1, 1, array.shape), array.dtype))).sum()
            loss = term if loss is None else loss + term
    if loss is not None:
        loss.backward()
    for at, tensor in enumerate(tracked):
        seen[f"gradient {at}"] = np.zeros_like(tensor.numpy()) if tensor.grad is None else tensor.grad.numpy()
    return seen


def assert_agree(ours: dict[str, Any], theirs: dict[str, Any], context: str, slack: float = 1) -> None:
    assert ours.keys() == theirs.keys(), context
    tolerance = slack * max(TOLERANCES.get(array.dtype.name, 0) for array in theirs.values())
    for name, expected in theirs.items():
        actual, message = ours[name], f"{name} of {context}"
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), message
        if expected.dtype.kind in "fc":
            np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=message)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=message)


def shown(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, dict):
        return ", ".join(f"{key}={shown(item)}" for key, item in value.items())
    value = value.array if isinstance(value, Fixed) else value
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, np.ndarray) else repr(value)


def compare(name: str, arguments: Any, run: Callable[[Any], dict[str, Any]], slack: float = 1) -> None:
    """`run` gives what it sees in a library; `arguments` are for the message."""
    context, seen = f"{name}({shown(arguments)[1:-1]})", []
    for library in LIBRARIES:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore" if library is paddle else "error")
                seen.append(run(library))
        except Exception as error:
            error.add_note(f"in {library.__name__}.{context}")
            raise
    assert_agree(*seen, context, slack)


def compare_function(path: str, draw: Callable[[Dice], Any], count: int = ROUNDS) -> None:
    for dice in rounds(path, count):
        arguments = draw(dice)
        compare(path, arguments, lambda library, given=arguments: observe(library, find(library, path), given))
