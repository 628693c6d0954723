"""What every optimizer op asks of its tensors."""

from __future__ import annotations

from opsmith.runtime import Meta, shapes_agree


def check_update(param: Meta, master_param: Meta | None, multi_precision: bool, **alike: Meta | None) -> None:
    """The gradient and state must have the parameter's shape; broadcasting them would hide a mistake."""
    for name, meta in {**alike, "master_param": master_param}.items():
        if meta is not None and not shapes_agree(meta.shape, param.shape):
            raise ValueError(f"argument {name!r} must have param's shape {list(param.shape)}")
    if master_param is not None and not multi_precision:
        raise ValueError("master_param is given, but multi_precision is false")
    if master_param is None and multi_precision and param.dtype.is_half:
        raise ValueError(f"multi_precision needs master_param for a {param.dtype} parameter")
    if master_param is not None and master_param.dtype is not param.dtype.compute:
        raise ValueError(f"argument 'master_param' must be {param.dtype.compute}")


def check_scalars(**scalars: Meta) -> None:
    for name, meta in scalars.items():
        if meta.size != 1:
            raise ValueError(f"argument {name!r} must have one element")
