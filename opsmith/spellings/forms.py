"""The functions whose second spelling is more than another name. Each gets the plain function, and then the call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import opsmith
from opsmith.runtime.tensor import Tensor

Function = Callable[..., Tensor]
R = TypeVar("R")


def _has_dim(arguments: tuple[object, ...], options: dict[str, object]) -> bool:
    """Whether it is called as in PyTorch, where the axis comes second."""
    return "dim" in options or (len(arguments) > 1 and isinstance(arguments[1], int))


def _either(torch_form: Function) -> Function:
    def form(plain: Function, *arguments: object, **options: object) -> Tensor:
        return (torch_form if _has_dim(arguments, options) else plain)(*arguments, **options)

    return form


def _gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return opsmith.take_along_axis(input, index, dim, broadcast=False)


def _scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | None = None,
    reduce: str | None = None,
    value: float | None = None,
) -> Tensor:
    values = value if src is None else src
    if values is None or not (src is None or value is None):
        raise TypeError("scatter: give either src or value")
    return opsmith.put_along_axis(input, index, values, dim, reduce or "assign", broadcast=False)


def _scatter_in_place(input: Tensor, *arguments: object, **options: object) -> Tensor:
    scatter: Function = _scatter
    return opsmith._C_ops.assign_out_(scatter(input.clone(), *arguments, **options), input)


def _axis_second(plain: Function, *arguments: object, **options: object) -> Tensor:
    """For functions of (x, index, axis, ...)."""
    if len(arguments) > 1 and isinstance(arguments[1], int):
        options |= dict(zip(("axis", "index", "value"), arguments[1:], strict=False))
        arguments = arguments[:1] if len(arguments) <= 4 else arguments
    if (alpha := options.pop("alpha", 1)) != 1:
        arguments, options = _scaled(alpha, 3, ("value", "source"), arguments, options)
    return plain(*arguments, **options)


def _with_alpha(plain: Function, *arguments: object, alpha: float = 1, **options: object) -> Tensor:
    if alpha != 1:
        arguments, options = _scaled(alpha, 1, ("y", "other"), arguments, options)
    return plain(*arguments, **options)


def _scaled(
    alpha: object, position: int, names: tuple[str, ...], arguments: tuple[object, ...], options: dict[str, object]
) -> tuple[tuple[object, ...], dict[str, object]]:
    def times(value: object) -> object:
        return value * alpha  # type: ignore[operator]

    return (
        tuple(times(value) if at == position else value for at, value in enumerate(arguments)),
        {key: times(value) if key in names else value for key, value in options.items()},
    )


def _with_rounding(plain: Function, *arguments: object, rounding_mode: str | None = None, **options: object) -> Tensor:
    if rounding_mode is None:
        return plain(*arguments, **options)
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f'divide: rounding_mode must be None, "floor" or "trunc", got {rounding_mode!r}')

    def rounded(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
        quotient = opsmith.floor_divide(x, y, name)
        if rounding_mode == "trunc":  # exact for large integers too
            quotient = quotient + ((quotient < 0) & (opsmith.remainder(x, y) != 0)).astype(quotient.dtype)
        return opsmith._C_ops.assign_out_(quotient, x) if plain.__name__.endswith("_") else quotient

    call: Function = rounded
    return call(*arguments, **{{"input": "x", "other": "y"}.get(key, key): value for key, value in options.items()})


def _transpose(plain: Function, *arguments: object, **options: object) -> Tensor:
    def swapped(input: Tensor, dim0: int, dim1: int) -> Tensor:
        return opsmith.swapaxes(input, dim0, dim1)

    is_swap = "dim0" in options or (len(arguments) > 1 and isinstance(arguments[1], int))
    call: Function = swapped if is_swap else plain
    return call(*arguments, **options)


def _median(plain: Function, *arguments: object, **options: object) -> Tensor:
    """In PyTorch's spelling it gives the lower of the two middle elements."""
    is_torch = ("input" in options or "dim" in options) and len(arguments) < 4
    return plain(*arguments, **({"mode": "min"} if is_torch else {}) | options)


def with_ceil_mode(plain: Callable[..., R], *arguments: object, **options: object) -> R:
    """PyTorch's pooling by norms has no padding, so a bool in its place is `ceil_mode`."""
    if len(arguments) == 5 and isinstance(arguments[4], bool):
        return plain(*arguments[:4], ceil_mode=arguments[4], **options)
    return plain(*arguments, **options)


# A form is skipped for a call with only the function's own keywords and two to four arguments, the second no int.
FORMS: dict[str, Function] = {
    **dict.fromkeys(["add", "add_", "subtract", "subtract_"], _with_alpha),
    **dict.fromkeys(["divide", "divide_"], _with_rounding),
    **dict.fromkeys(["index_add", "index_add_", "index_select"], _axis_second),
    **dict.fromkeys(["lp_pool1d", "lp_pool2d"], with_ceil_mode),
    "gather": _either(_gather),
    "median": _median,
    "scatter": _either(_scatter),
    "scatter_": _either(_scatter_in_place),
    "transpose": _transpose,
}
