"""Checks attribute values against their declared types, and puts them in one hashable form."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith.runtime.backend import as_place
from opsmith.runtime.core.meta import SymbolicSize
from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.tensor import Tensor, TensorBase


class Mismatch(Exception):
    """A value is not of the type that its argument wants."""


def describe(value: object) -> str:
    if isinstance(value, TensorBase):
        return f"a {type(value).__name__} of {value.meta}"
    if isinstance(value, np.ndarray):
        return f"a NumPy ndarray of {value.dtype}{list(value.shape)}"
    if value is None:
        return "None"
    text = repr(value)
    return f"{type(value).__name__} {text if len(text) <= 40 else text[:37] + '...'}"


def _integer(value: Any) -> int:
    if value.__class__ is not int:
        if isinstance(value, SymbolicSize):
            return value  # type: ignore[return-value]
        if not isinstance(value, numbers.Integral) or isinstance(value, bool):
            raise Mismatch("an int")
        value = int(value)
    if not -(1 << 63) <= value < 1 << 63:
        raise Mismatch("an int that fits in 64 bits")
    return value  # type: ignore[no-any-return]


def _real(value: Any) -> float:
    is_half = isinstance(value, np.generic) and value.dtype.name == "bfloat16"
    if isinstance(value, bool) or not (isinstance(value, numbers.Real) or is_half):
        raise Mismatch("a float")
    try:
        return float(value)
    except OverflowError:
        raise Mismatch("a number that fits in a float") from None


def _boolean(value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise Mismatch("a bool")
    return bool(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise Mismatch("a str")
    return str(value)


def _scalar(value: Any) -> Any:
    if value.__class__ in (float, bool) or (value.__class__ is int and -(1 << 63) <= value < 1 << 63):
        return value
    if isinstance(value, (Tensor, np.ndarray, np.generic)) and value.size == 1:
        if isinstance(value, Tensor) and value._tracked:
            raise Mismatch("a number, or a tensor with stop_gradient=True, as no gradient can reach it")
        value = value.item()
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral) and -(1 << 63) <= int(value) < 1 << 63:
        return int(value)
    if isinstance(value, complex):
        return complex(value)
    if not isinstance(value, numbers.Real):
        raise Mismatch("a number or a one-element tensor")
    return _real(value)


def _int_array(value: Any) -> tuple[int, ...]:
    if value is None:
        return ()
    if isinstance(value, Tensor) and value.ndim <= 1:
        value = value.tolist()
    elif isinstance(value, (list, tuple)):
        value = [item.item() if isinstance(item, Tensor) and item.size == 1 else item for item in value]
    return _list_of(_integer, "ints")(value)


def _list_of(convert: Callable[[Any], Any], plural: str) -> Callable[[Any], tuple[Any, ...]]:
    def convert_all(value: Any) -> tuple[Any, ...]:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        try:
            return tuple(map(convert, value if isinstance(value, (list, tuple, range)) else (value,)))
        except Mismatch:
            raise Mismatch(f"a list of {plural}") from None

    return convert_all


def _quick_ints(general: Callable[[Any], tuple[int, ...]]) -> Callable[[Any], tuple[int, ...]]:
    """Shapes and axes come on every call, so the usual case is tried first."""

    def convert(value: Any) -> tuple[int, ...]:
        if value.__class__ is list or value.__class__ is tuple:
            for item in value:
                if item.__class__ is not int:
                    return general(value)
            return tuple(value)
        return (value,) if value.__class__ is int else general(value)

    return convert


def _or_none(convert: Callable[[Any], Any], wanted: str) -> Callable[[Any], Any]:
    def convert_one(value: Any) -> Any:
        try:
            return None if value is None else convert(value)
        except (TypeError, ValueError):
            raise Mismatch(wanted) from None

    return convert_one


CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "int": _integer,
    "int64_t": _integer,
    "float": _real,
    "double": _real,
    "bool": _boolean,
    "str": _text,
    "DataLayout": _text,
    "Scalar": _scalar,
    "IntArray": _quick_ints(_int_array),
    "DataType": _or_none(as_dtype, "a supported dtype"),
    "Place": _or_none(as_place, "an available place, such as CPUPlace()"),
    "int[]": _quick_ints(_list_of(_integer, "ints")),
    "int64_t[]": _quick_ints(_list_of(_integer, "ints")),
    "float[]": _list_of(_real, "floats"),
    "double[]": _list_of(_real, "floats"),
    "bool[]": _list_of(_boolean, "bools"),
    "str[]": _list_of(_text, "strs"),
    "Scalar[]": _list_of(_scalar, "numbers"),
}


def require_int64(value: Any) -> None:
    """The range check that the quick paths leave until a call is planned."""
    for item in value if isinstance(value, tuple) else (value,):
        if item.__class__ is int:
            _integer(item)
