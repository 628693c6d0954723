"""The initializers' older names, which `nn.initializer` also answers to."""

from __future__ import annotations

from typing import Literal

from opsmith.nn import initializer
from opsmith.nn.initializer import Assign as NumpyArrayInitializer

__all__ = [
    "ConstantInitializer",
    "LazyGuard",
    "MSRAInitializer",
    "NormalInitializer",
    "NumpyArrayInitializer",
    "TruncatedNormalInitializer",
    "UniformInitializer",
    "XavierInitializer",
]


class LazyGuard:
    """Paddle puts off a parameter's values until its `initialize()`. Here it has them at once, in this block too."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


class ConstantInitializer(initializer.Constant):
    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        if force_cpu:
            raise NotImplementedError("ConstantInitializer: force_cpu is not supported")
        super().__init__(value)


class UniformInitializer(initializer.Uniform):
    def __init__(self, low: float = -1.0, high: float = 1.0, seed: int = 0) -> None:
        super().__init__(low, high)
        self._seed = seed


class NormalInitializer(initializer.Normal):
    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(loc, scale)
        self._seed = seed


class TruncatedNormalInitializer(initializer.TruncatedNormal):
    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0, a: float = -2.0, b: float = 2.0) -> None:
        super().__init__(loc, scale, a, b)
        self._seed = seed


class XavierInitializer(initializer.XavierUniform):
    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        fan_out: float | None = None,
        seed: int = 0,
        gain: float = 1.0,
    ) -> None:
        super().__init__(fan_in, fan_out, gain)
        self._is_uniform, self._seed = uniform, seed


class MSRAInitializer(initializer.KaimingUniform):
    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        seed: int = 0,
        negative_slope: float = 0,
        nonlinearity: str = "relu",
        mode: Literal["fan_in", "fan_out"] = "fan_in",
    ) -> None:
        super().__init__(fan_in, negative_slope, nonlinearity, mode)
        self._is_uniform, self._seed = uniform, seed
