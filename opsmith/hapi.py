"""What a model holds and computes, found by running it once."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

from opsmith import nn, tensor
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.static.input_spec import InputSpec

__all__ = ["flops", "summary"]

InputSize: TypeAlias = "int | InputSpec | Sequence[int | None] | Sequence[InputSize]"
Hook: TypeAlias = Callable[[nn.Layer, tuple[Tensor, ...], Tensor], object]


class _Row(NamedTuple):
    layer: str
    inputs: object
    outputs: object
    parameters: int

    @classmethod
    def of(cls, layer: nn.Layer, inputs: object, output: object) -> _Row:
        return cls(layer.full_name(), _shapes(inputs), _shapes(output), _count(layer.parameters(False)))


def summary(
    net: nn.Layer,
    input_size: InputSize | None = None,
    dtypes: DTypeLike | Sequence[DTypeLike] | None = None,
    input: object = None,
) -> dict[str, int]:
    """Print each layer's shapes and parameters, and return "total_params" and "trainable_params".

    `input` is the model's one argument. Or `input_size` is a shape, in which None stands for 1, or a list of shapes.
    """
    if input is None and input_size is None:
        raise ValueError("summary: give input_size or input")
    arguments = [input] if input_size is None or input is not None else _arguments(input_size, dtypes)
    rows: list[_Row] = []

    def note(layer: nn.Layer, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if layer.parameters(False) or not layer.sublayers():
            rows.append(_Row.of(layer, inputs, output))

    with _observing(net, note):
        net(*arguments)
    total, trainable = _count(net.parameters()), _count([x for x in net.parameters() if x.trainable])
    _print_table(["Layer", "Input shape", "Output shape", "Parameters"], rows)
    print(f"Total params: {total:,}\nTrainable params: {trainable:,}\nNon-trainable params: {total - trainable:,}")
    return {"total_params": total, "trainable_params": trainable}


def flops(
    net: nn.Layer,
    input_size: Sequence[int],
    custom_ops: Mapping[type[nn.Layer], Hook] | None = None,
    print_detail: bool = False,
) -> int:
    """The multiply-adds of a model's layers for one input, as Paddle counts them. Other work counts for nothing.

    `custom_ops` gives a class a function `count(layer, inputs, output)`, which adds to `layer.total_ops`.
    """
    if not isinstance(net, nn.Layer):
        raise TypeError(f"flops: net must be a Layer, got {type(net).__name__}")
    rows: list[tuple[_Row, int]] = []
    uncounted = collections.Counter[str]()

    def note(layer: nn.Layer, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        kind, count = type(layer), 0
        if layer.sublayers():
            return
        if custom_ops and kind in custom_ops:
            vars(layer)["total_ops"] = 0
            custom_ops[kind](layer, inputs, output)
            count = int(vars(layer).pop("total_ops"))
        elif kind in _COUNTS:
            count = _COUNTS[kind](layer, inputs[0], output)
        else:
            uncounted[kind.__name__] += 1
        rows.append((_Row.of(layer, inputs, output), count))

    with _observing(net, note):
        net(*_arguments(input_size, None))
    if print_detail:
        _print_table(["Layer", "Input shape", "Output shape", "Parameters", "Flops"], [(*a, b) for a, b in rows])
    if uncounted:
        print(f"Not counted: {', '.join(uncounted)}")
    total = sum(count for _, count in rows)
    print(f"Total Flops: {total}     Total Params: {_count(net.parameters())}")
    return total


def _convolution(layer: nn.Layer, x: Tensor, y: Tensor) -> int:
    channels = x.shape[1 if layer._data_format.startswith("NC") else -1]
    return int(y.size * (channels // layer._groups * math.prod(layer.weight.shape[2:]) + (layer.bias is not None)))


def _adaptive_mean(layer: nn.Layer, x: Tensor, y: Tensor) -> int:
    return y.size * (math.prod(old // new for old, new in zip(x.shape, y.shape, strict=True)) + 1)


_COUNTS: dict[type[nn.Layer], Callable[[nn.Layer, Tensor, Tensor], int]] = {
    **dict.fromkeys([nn.Conv1D, nn.Conv2D, nn.Conv3D], _convolution),
    **dict.fromkeys([nn.Conv1DTranspose, nn.Conv2DTranspose, nn.Conv3DTranspose], _convolution),
    **dict.fromkeys([nn.AdaptiveAvgPool1D, nn.AdaptiveAvgPool2D, nn.AdaptiveAvgPool3D], _adaptive_mean),
    **dict.fromkeys([nn.AvgPool1D, nn.AvgPool2D, nn.AvgPool3D, nn.LeakyReLU], lambda layer, x, y: y.size),
    **dict.fromkeys([nn.BatchNorm, nn.BatchNorm2D], lambda layer, x, y: 2 * x.size),
    **dict.fromkeys([nn.Dropout, nn.ReLU, nn.ReLU6], lambda layer, x, y: 0),
    nn.Linear: lambda layer, x, y: x.shape[-1] * y.size,
}


@contextlib.contextmanager
def _observing(net: nn.Layer, hook: Hook) -> Iterator[None]:
    """In eval mode, so that no statistics change. Each layer gets its own mode back."""
    with contextlib.ExitStack() as undo, no_grad():
        for layer in net.sublayers(include_self=True):
            undo.callback(layer.register_forward_post_hook(hook).remove)
            undo.callback(setattr, layer, "training", layer.training)
        net.eval()
        yield


def _arguments(size: InputSize, dtypes: DTypeLike | Sequence[DTypeLike] | None) -> list[object]:
    made = _zeros(size, dtypes)
    return made if isinstance(made, list) else [made]


def _zeros(size: InputSize, dtypes: DTypeLike | Sequence[DTypeLike] | None) -> Tensor | list[object]:
    if isinstance(size, InputSpec):
        return _zeros(size.shape, dtypes or size.dtype)
    items = [size] if isinstance(size, int) else list(size)
    given = list(dtypes) if isinstance(dtypes, (list, tuple)) else [dtypes] * max(len(items), 1)
    kinds = cast("list[DTypeLike | None]", given)
    if all(item is None or isinstance(item, int) for item in items):
        return tensor.zeros([item if isinstance(item, int) and item != -1 else 1 for item in items], kinds[0])
    if len(kinds) != len(items):
        raise ValueError(f"summary: got {len(kinds)} dtypes for {len(items)} inputs")
    return [_zeros(item or (), kind) for item, kind in zip(items, kinds, strict=True)]


def _shapes(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return _shapes(value[0]) if len(value) == 1 else [_shapes(item) for item in value]
    return value.shape if isinstance(value, TensorBase) else None


def _count(parameters: Sequence[Tensor]) -> int:
    return sum(parameter.size for parameter in parameters)


def _print_table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [titles, *([f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
