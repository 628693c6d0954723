"""What every optimizer op asks of its tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from opsmith.runtime import Meta, shapes_agree


def check_update(param: Meta, master_param: Meta | None, multi_precision: bool, **alike: Meta | None) -> None:
    """The gradient and state must have the parameter's shape; broadcasting them would hide a mistake."""
    for name, meta in {**alike, "master_param": master_param}.items():
        if meta is not None and not shapes_agree(meta.shape, param.shape):
            raise ValueError(f"argument {name!r} must have param's shape {list(param.shape)}")
        if meta is not None and meta.dtype not in (param.dtype, param.dtype.compute):
            raise ValueError(f"argument {name!r} must be {param.dtype.compute}, not {meta.dtype}")
    if master_param is not None and not multi_precision:
        raise ValueError("master_param is given, but multi_precision is false")
    if master_param is None and multi_precision and param.dtype.is_half:
        raise ValueError(f"multi_precision needs master_param for a {param.dtype} parameter")
    if master_param is not None and master_param.dtype is not param.dtype.compute:
        raise ValueError(f"argument 'master_param' must be {param.dtype.compute}")


def check_scalars(**scalars: Meta) -> None:
    for name, meta in scalars.items():
        if meta.size != 1 or meta.dtype.kind != "float":
            raise ValueError(f"argument {name!r} must have one element, a float")


def check_powers(param: Meta, **powers: Meta) -> None:
    """State that is the same for every element may be kept once, or once an element."""
    for name, meta in powers.items():
        if meta.dtype.kind != "float" or (meta.size != 1 and not shapes_agree(meta.shape, param.shape)):
            raise ValueError(f"argument {name!r} must be one float, or floats of param's shape {list(param.shape)}")


def columns(param: Sequence[Any], **lists: Sequence[Any] | None) -> Iterator[tuple[Any, ...]]:
    """The items of a list op's arguments, for one parameter after another. An absent list gives None."""
    for name, items in lists.items():
        if items and len(items) != len(param):
            raise ValueError(f"argument {name!r} has {len(items)} items, where {len(param)} are needed")
    return zip(param, *(items or [None] * len(param) for items in lists.values()), strict=True)
