"""Normalisation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, Literal, get_args

from opsmith import _C_ops
from opsmith.nn.argument_types import DataFormat, Format1D, Format2D, Format3D
from opsmith.nn.functional.norm import as_sizes, group_norm, instance_norm, layer_norm, rms_norm
from opsmith.nn.initializer import Constant, Normal
from opsmith.nn.layer.batch_norm import BatchNorm, BatchNorm1D, BatchNorm2D, BatchNorm3D, SyncBatchNorm, check_rank
from opsmith.nn.layer.batch_norm import _BatchNormBase as _BatchNormBase
from opsmith.nn.layer.generated import LocalResponseNorm
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttr, ParamAttrLike
from opsmith.runtime.core.meta import normalize_axis
from opsmith.runtime.ops.argument_types import DTypeLike, Ints, PlaceLike
from opsmith.runtime.tensor import Tensor

__all__ = [
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "LocalResponseNorm",
    "RMSNorm",
    "SpectralNorm",
    "SyncBatchNorm",
]


class _OverLastAxes(Layer):
    def __init__(
        self,
        shape: Ints,
        epsilon: float,
        weight_attr: ParamAttrLike | None,
        name: str | None,
        dtype: DTypeLike | None,
        device: PlaceLike | None,
    ) -> None:
        super().__init__(name, dtype)
        self._normalized_shape, self._epsilon = list(as_sizes(type(self).__name__, shape)), epsilon
        size, self._weight_attr = math.prod(self._normalized_shape), weight_attr
        self.weight = self.create_parameter([size], weight_attr, default_initializer=Constant(1.0), device=device)

    def extra_repr(self) -> str:
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"


class LayerNorm(_OverLastAxes):
    """Standardises over the last axes, then scales and shifts. The weight and the bias are flat."""

    _float32_under = ("float16",)

    def __init__(
        self,
        normalized_shape: Ints,
        epsilon: float = 1e-05,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(normalized_shape, epsilon, weight_attr if elementwise_affine else False, name, dtype, device)
        self._bias_attr = bias_attr = bias_attr if elementwise_affine and bias else False
        self.bias = self.create_parameter([math.prod(self._normalized_shape)], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)


class RMSNorm(_OverLastAxes):
    """Divides by the root mean square over the last axes, then scales. The weight is flat."""

    def __init__(
        self,
        normalized_shape: Ints,
        epsilon: float = 1e-05,
        *,
        elementwise_affine: bool = True,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(normalized_shape, epsilon, weight_attr if elementwise_affine else False, name, dtype, device)

    def forward(self, input: Tensor) -> Tensor:
        return rms_norm(input, self._normalized_shape, self.weight, self._epsilon)


class GroupNorm(Layer):
    """Standardises each sample's groups of channels, then scales and shifts each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-05,
        *,
        affine: bool = True,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        data_format: DataFormat = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(name, dtype)
        if data_format not in get_args(Format1D) + get_args(Format2D) + get_args(Format3D):
            raise ValueError(f"GroupNorm: data_format must be like 'NCHW' or 'NHWC', got {data_format!r}")
        self._num_groups, self._num_channels = num_groups, num_channels
        self._epsilon, self._data_format = epsilon, data_format
        weight_attr, bias_attr = (weight_attr, bias_attr) if affine else (False, False)
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self.weight = self.create_parameter([num_channels], weight_attr, None, False, Constant(1.0), device)
        self.bias = self.create_parameter([num_channels], bias_attr, is_bias=True)

    def extra_repr(self) -> str:
        return f"num_groups={self._num_groups}, epsilon={self._epsilon}"

    def forward(self, input: Tensor) -> Tensor:
        return group_norm(input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)


class _InstanceNormBase(Layer):
    """The weight is called `scale`. There are no running statistics, so `momentum` changes nothing."""

    _float32_under = ("float16", "bfloat16")
    _ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        data_format: DataFormat | Literal["NC"] = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._num_features, self._epsilon, self._momentum = num_features, epsilon, momentum
        self._weight_attr, self._bias_attr, self._data_format = weight_attr, bias_attr, data_format
        self.scale = self.create_parameter([num_features], weight_attr, default_initializer=Constant(1.0))
        self.bias = self.create_parameter([num_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        check_rank(self, input, self._ranks)
        return instance_norm(input, weight=self.scale, bias=self.bias, eps=self._epsilon, data_format=self._data_format)

    def extra_repr(self) -> str:
        return f"num_features={self._num_features}, epsilon={self._epsilon}"


class InstanceNorm1D(_InstanceNormBase):
    """`functional.instance_norm` of sequences."""

    _ranks = (2, 3)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        data_format: Format1D | Literal["NC"] = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class InstanceNorm2D(_InstanceNormBase):
    """`functional.instance_norm` of images."""

    _ranks = (4,)


class InstanceNorm3D(_InstanceNormBase):
    """`functional.instance_norm` of volumes."""

    _ranks = (5,)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        data_format: Format3D = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class SpectralNorm(Layer):
    """Divides its input, a weight, by its largest singular value. The power method starts from fixed random vectors."""

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(None, dtype)
        if min(weight_shape, default=0) <= 0:
            raise ValueError(f"SpectralNorm: weight_shape needs positive sizes, got {list(weight_shape)}")
        self._weight_shape, self._dim, self._power_iters, self._eps = list(weight_shape), dim, power_iters, eps
        rows = weight_shape[normalize_axis(dim, len(weight_shape), "SpectralNorm: dim")]
        frozen = ParamAttr(initializer=Normal(), trainable=False)
        self.weight_u = self.create_parameter([rows], frozen)
        self.weight_v = self.create_parameter([math.prod(weight_shape) // rows], frozen)

    def forward(self, x: Tensor) -> Tensor:
        return _C_ops.spectral_norm(x, self.weight_u, self.weight_v, self._dim, self._power_iters, self._eps)
