"""Batch normalisation (Ioffe and Szegedy, 2015). `nn.layer.norm` has these layers too, as in Paddle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from opsmith import _C_ops
from opsmith.nn.argument_types import DataFormat, Format1D, Format2D, Format3D
from opsmith.nn.functional.activation import activation_named
from opsmith.nn.functional.norm import batch_norm
from opsmith.nn.initializer import Constant
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttr, ParamAttrLike
from opsmith.runtime.core.mpi import world
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor, TensorBase


def check_rank(layer: Layer, input: Tensor, ranks: Sequence[int]) -> None:
    if isinstance(input, TensorBase) and input.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{type(layer).__name__}: the input must have {wanted} axes, got shape {input.shape}")


class _RunningNorm(Layer):
    """The running statistics `_mean` and `_variance` are parameters that are not trained."""

    _float32_under = ("float16", "bfloat16")

    def _create_state(
        self,
        size: int,
        weight_attr: ParamAttrLike | None,
        bias_attr: ParamAttrLike | None,
        names: Sequence[str | None],
        is_averaged: bool = True,
    ) -> None:
        shape, dtype = [size], self._dtype.compute
        mean_attr, variance_attr = (ParamAttr(name, trainable=False, do_model_average=is_averaged) for name in names)
        self.weight = self.create_parameter(shape, weight_attr, dtype, default_initializer=Constant(1.0))
        self.bias = self.create_parameter(shape, bias_attr, dtype, is_bias=True)
        self._mean = self.create_parameter(shape, mean_attr, dtype, default_initializer=Constant(0.0))
        self._variance = self.create_parameter(shape, variance_attr, dtype, default_initializer=Constant(1.0))

    def _state(self) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
        # Unfreezing every parameter of a model must not train these.
        mean, variance = (x if x.stop_gradient else x.detach() for x in (self._mean, self._variance))
        return mean, variance, self.weight, self.bias

    def extra_repr(self) -> str:
        return f"num_features={self._mean.shape[0]}, momentum={self._momentum}, epsilon={self._epsilon}"


class _BatchNormBase(_RunningNorm):
    _formats: tuple[str, ...] = ("NC", "NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC")
    _ranks: tuple[int, ...] = (2, 3, 4, 5)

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
        self._num_features, self._momentum, self._epsilon = num_features, momentum, epsilon
        self._weight_attr, self._bias_attr, self._name = weight_attr, bias_attr, name
        self._data_format, self._use_global_stats = data_format, use_global_stats
        names = [None, None] if name is None else [f"{name}_mean", f"{name}_variance"]
        self._create_state(num_features, weight_attr, bias_attr, names)

    def forward(self, input: Tensor) -> Tensor:
        check_rank(self, input, self._ranks)
        options = self.training, self._momentum, self._epsilon, self._data_format, self._use_global_stats
        mean, variance, weight, bias = self._state()
        return batch_norm(input, mean, variance, weight, bias, *options)


class BatchNorm1D(_BatchNormBase):
    """`functional.batch_norm` with its own state, for "NCL", "NLC" or "NC"."""

    _formats, _ranks = ("NCL", "NLC", "NC", "NCHW", "NHWC"), (2, 3)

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


class BatchNorm2D(_BatchNormBase):
    """`functional.batch_norm` with its own state, for "NCHW" or "NHWC"."""

    _formats, _ranks = ("NCHW", "NHWC"), (4,)


class BatchNorm3D(_BatchNormBase):
    """`functional.batch_norm` with its own state, for "NCDHW" or "NDHWC"."""

    _formats, _ranks = ("NCDHW", "NDHWC", "NCHW", "NHWC"), (5,)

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


class SyncBatchNorm(_BatchNormBase):
    """In training, it takes its statistics over the batches of all ranks, which must call it together.

    An attr of False leaves that parameter at 1 or 0, untrained.
    """

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        data_format: DataFormat | Literal["NC"] = "NCHW",
        name: str | None = None,
    ) -> None:
        weight, bias = (ParamAttr(trainable=False) if attr is False else attr for attr in (weight_attr, bias_attr))
        super().__init__(num_features, momentum, epsilon, weight, bias, data_format, None, name)
        self._weight_attr, self._bias_attr = weight_attr, bias_attr

    def forward(self, x: Tensor) -> Tensor:
        is_test = not self.training if self._use_global_stats is None else self._use_global_stats
        if is_test or world.size == 1:
            return super().forward(x)
        options = self._momentum, self._epsilon, self._data_format
        return _C_ops.sync_batch_norm_(x, *self._state(), False, *options, False, False)[0]

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """Replace each BatchNorm1D, 2D and 3D in `layer` by a SyncBatchNorm with the same parameters and mode."""
        for name, child in layer._held_layers():
            layer.add_sublayer(name, cls.convert_sync_batchnorm(child))
        if not isinstance(layer, _BatchNormBase) or isinstance(layer, cls):
            return layer
        twin = cls(layer._mean.shape[0], layer._momentum, layer._epsilon, False, False, layer._data_format)
        for name in ("weight", "bias", "_mean", "_variance"):
            if (parameter := getattr(layer, name)) is not None:
                setattr(twin, name, parameter)
        for name in ("_weight_attr", "_bias_attr", "_name", "_use_global_stats", "training"):
            setattr(twin, name, getattr(layer, name))
        return twin.to(layer._mean.place) if isinstance(layer._mean, Tensor) else twin


class BatchNorm(_RunningNorm):
    """The older layer, for inputs of any rank, followed by the activation that `act` names.

    It uses the running statistics with `use_global_stats`, and in eval mode unless `trainable_statistics` is set.
    `in_place` changes nothing.
    """

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        param_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        dtype: DTypeLike = "float32",
        data_layout: Format2D = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        super().__init__(None, dtype)
        self._act, self._momentum, self._epsilon, self._data_layout = act, momentum, epsilon, data_layout
        self._param_attr, self._bias_attr, self._in_place, self._is_test = param_attr, bias_attr, in_place, is_test
        self._use_global_stats, self._trainable_statistics = use_global_stats, trainable_statistics
        names = moving_mean_name, moving_variance_name
        self._create_state(num_channels, param_attr, bias_attr, names, do_model_average_for_mean_and_var)
        self.training = not is_test

    def forward(self, input: Tensor) -> Tensor:
        training = (self.training or self._trainable_statistics) and not self._use_global_stats
        out = batch_norm(input, *self._state(), training, self._momentum, self._epsilon, self._data_layout)
        return out if self._act is None else activation_named(self._act)(out)
