"""Normalisation."""

from __future__ import annotations

import math
from typing import ClassVar, Literal

from opsmith.nn.argument_types import DataFormat, Format1D, Format3D
from opsmith.nn.functional.norm import as_sizes, batch_norm, group_norm, layer_norm, rms_norm
from opsmith.nn.initializer import Constant
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttr, ParamAttrLike
from opsmith.runtime.ops.argument_types import DTypeLike, Ints, PlaceLike
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = ["BatchNorm1D", "BatchNorm2D", "BatchNorm3D", "GroupNorm", "LayerNorm", "RMSNorm"]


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
        size = math.prod(self._normalized_shape)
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
        bias_attr = bias_attr if elementwise_affine and bias else False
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
        self._num_groups, self._epsilon, self._data_format = num_groups, epsilon, data_format
        weight_attr, bias_attr = (weight_attr, bias_attr) if affine else (False, False)
        self.weight = self.create_parameter([num_channels], weight_attr, None, False, Constant(1.0), device)
        self.bias = self.create_parameter([num_channels], bias_attr, is_bias=True)

    def extra_repr(self) -> str:
        return f"num_groups={self._num_groups}, epsilon={self._epsilon}"

    def forward(self, input: Tensor) -> Tensor:
        return group_norm(input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)


class _BatchNorm(Layer):
    """The running statistics `_mean` and `_variance` are parameters that are not trained."""

    _float32_under = ("float16", "bfloat16")
    _formats: ClassVar[tuple[str, ...]]  # an input has as many axes as one of these has letters

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        data_format: DataFormat | Literal["NC"] = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        if data_format not in self._formats:
            raise ValueError(f"{type(self).__name__}: data_format must be one of {self._formats}, not {data_format!r}")
        self._momentum, self._epsilon, self._use_global_stats = momentum, epsilon, use_global_stats
        self._data_format, self._ranks = data_format, sorted(set(map(len, self._formats)))
        shape, dtype, frozen = [num_features], self._dtype.compute, ParamAttr(trainable=False)
        self.weight = self.create_parameter(shape, weight_attr, dtype, default_initializer=Constant(1.0))
        self.bias = self.create_parameter(shape, bias_attr, dtype, is_bias=True)
        self._mean = self.create_parameter(shape, frozen, dtype, default_initializer=Constant(0.0))
        self._variance = self.create_parameter(shape, frozen, dtype, default_initializer=Constant(1.0))

    def forward(self, input: Tensor) -> Tensor:
        if isinstance(input, TensorBase) and input.ndim not in self._ranks:
            wanted = " or ".join(map(str, self._ranks))
            raise ValueError(f"{type(self).__name__}: the input must have {wanted} axes, got shape {input.shape}")
        options = self.training, self._momentum, self._epsilon, self._data_format, self._use_global_stats
        # Unfreezing every parameter of a model must not train these.
        mean, variance = (x if x.stop_gradient else x.detach() for x in (self._mean, self._variance))
        return batch_norm(input, mean, variance, self.weight, self.bias, *options)

    def extra_repr(self) -> str:
        return f"num_features={self._mean.shape[0]}, momentum={self._momentum}, epsilon={self._epsilon}"


class BatchNorm1D(_BatchNorm):
    """`functional.batch_norm` with its own state, for "NCL", "NLC" or "NC"."""

    _formats = ("NCL", "NLC", "NC")

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        data_format: Format1D | Literal["NC"] = "NCL",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats, name)


class BatchNorm2D(_BatchNorm):
    """`functional.batch_norm` with its own state, for "NCHW" or "NHWC"."""

    _formats = ("NCHW", "NHWC")


class BatchNorm3D(_BatchNorm):
    """`functional.batch_norm` with its own state, for "NCDHW" or "NDHWC"."""

    _formats = ("NCDHW", "NDHWC")

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        data_format: Format3D = "NCDHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats, name)
