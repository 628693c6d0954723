"""Hooks that compute a layer's weight from other tensors before each call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from opsmith import _C_ops, tensor
from opsmith.nn.functional.norm import normalize
from opsmith.nn.initializer import Constant
from opsmith.nn.layer.common import Linear
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import Parameter
from opsmith.runtime.core.meta import normalize_axis
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.tensor import Tensor

L = TypeVar("L", bound=Layer)

_LEAST_NORM = 1e-12


@dataclass(frozen=True)
class _Hook:
    name: str

    def weight(self, layer: Layer) -> Tensor:
        raise NotImplementedError

    def __call__(self, layer: Layer, inputs: tuple[object, ...]) -> None:
        setattr(layer, self.name, self.weight(layer))


@dataclass(frozen=True)
class WeightNorm(_Hook):
    axes: tuple[int, ...]  # those that a norm is taken over

    def norm(self, v: Tensor) -> Tensor:
        return _C_ops.p_norm(v, 2.0, self.axes, False) if self.axes else _C_ops.abs(v)

    def weight(self, layer: Layer) -> Tensor:
        v, g = getattr(layer, f"{self.name}_v"), getattr(layer, f"{self.name}_g")
        weight: Tensor = v * _C_ops.unsqueeze(g / tensor.clip(self.norm(v), _LEAST_NORM), self.axes)
        return weight


@dataclass(frozen=True)
class SpectralNorm(_Hook):
    dim: int
    n_power_iterations: int
    eps: float

    def weight(self, layer: Layer) -> Tensor:
        weight, u, v = (getattr(layer, f"{self.name}_{suffix}") for suffix in ("orig", "u", "v"))
        if layer.training:
            with no_grad():
                matrix = tensor.moveaxis(weight, self.dim, 0).reshape([u.shape[0], -1])
                for _ in range(self.n_power_iterations):
                    tensor.assign(normalize(u @ matrix, axis=0, epsilon=self.eps), v)
                    tensor.assign(normalize(matrix @ v, axis=0, epsilon=self.eps), u)
        # Copies, since the next call may move the vectors before this one's gradient is taken.
        return _C_ops.spectral_norm(weight, u.clone(), v.clone(), self.dim, 0)


def _parameter(caller: str, layer: Layer, name: str) -> Parameter:
    if any(isinstance(hook.call, _Hook) and hook.call.name == name for hook in layer._pre_hooks.values()):
        raise RuntimeError(f"{caller}: {name!r} of this {type(layer).__name__} is normalised already")
    weight = layer._parameters.get(name)
    if not isinstance(weight, Parameter):
        raise ValueError(f"{caller}: this {type(layer).__name__} has no eager parameter {name!r}")
    return weight


def _add(layer: Layer, name: str, value: Tensor, like: Parameter) -> None:
    """Give the layer a parameter that holds `value`, and is trained as `like` is."""
    parameter = layer.create_parameter(value.shape, None, value.dtype, False, Constant(), value.place)
    parameter.set_value(value.detach())
    parameter.optimize_attr.update(like.optimize_attr)
    parameter.trainable, parameter.regularizer, parameter.need_clip = like.trainable, like.regularizer, like.need_clip
    layer.add_parameter(name, parameter)


def weight_norm(layer: L, name: str = "weight", dim: int | None = 0) -> L:
    """Train the parameter `name` as a direction `<name>_v` and a length `<name>_g` (Salimans and Kingma, 2016).

    There is a length for each position along `dim`. With None or -1, there is one for the whole tensor.
    """
    weight = _parameter("weight_norm", layer, name)
    kept = None if dim is None or dim == -1 else normalize_axis(dim, weight.ndim, "weight_norm: dim")
    hook = WeightNorm(name, tuple(axis for axis in range(weight.ndim) if axis != kept))
    delattr(layer, name)
    _add(layer, f"{name}_v", weight, weight)
    _add(layer, f"{name}_g", hook.norm(weight), weight)
    hook(layer, ())
    layer.register_forward_pre_hook(hook)
    return layer


def remove_weight_norm(layer: L, name: str = "weight") -> L:
    """Undo `weight_norm`, leaving one parameter with the present value."""
    for key, hook in layer._pre_hooks.items():
        if isinstance(hook.call, WeightNorm) and hook.call.name == name:
            weight, direction = hook.call.weight(layer), getattr(layer, f"{name}_v")
            for suffix in ("", "_v", "_g"):
                delattr(layer, name + suffix)
            _add(layer, name, weight, direction)
            del layer._pre_hooks[key]
            return layer
    raise ValueError(f"remove_weight_norm: {name!r} of this {type(layer).__name__} has no weight_norm")


def spectral_norm(
    layer: L, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> L:
    """Divide the parameter `name`, which becomes `<name>_orig`, by its largest singular value (Miyato et al., 2018).

    Each call in training moves the buffers `<name>_u` and `<name>_v` by the power method. `dim` is the axis of the
    outputs, which by default is 1 for Linear and the transposed convolutions, and otherwise 0.
    """
    weight = _parameter("spectral_norm", layer, name)
    if n_power_iterations <= 0:
        raise ValueError(f"spectral_norm: n_power_iterations must be positive, got {n_power_iterations}")
    if dim is None:
        is_transposed = any(kind.__name__.endswith("DTranspose") for kind in type(layer).__mro__)
        dim = 1 if is_transposed or isinstance(layer, Linear) else 0
    rows = weight.shape[normalize_axis(dim, weight.ndim, "spectral_norm: dim")]
    delattr(layer, name)
    layer.add_parameter(f"{name}_orig", weight)
    setattr(layer, name, weight.clone())
    for suffix, size in (("u", rows), ("v", weight.size // rows)):
        start = tensor.randn([size], weight.dtype).to(weight.place)
        layer.register_buffer(f"{name}_{suffix}", normalize(start, axis=0, epsilon=eps))
    layer.register_forward_pre_hook(SpectralNorm(name, dim, n_power_iterations, eps))
    return layer
