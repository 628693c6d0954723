"""From a reader's samples to a program's feeds, and the checks of arguments that Paddle keeps beside that."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from opsmith.base.core import DenseTensor
from opsmith.runtime.core.meta import shapes_agree
from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.dtypes import as_dtype, bfloat16
from opsmith.runtime.ir.builder import default_main_program
from opsmith.runtime.ir.core import Program, Value
from opsmith.runtime.ir.execution.executor import find_value
from opsmith.runtime.ops.argument_types import Array, DTypeLike, PlaceLike
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = ["DataFeeder", "check_dtype", "check_type", "check_variable_and_dtype", "convert_dtype"]

T = TypeVar("T")


def batch(
    reader: Callable[[], Iterable[T]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[T]]]:
    """A reader of lists of `batch_size` samples. A reader is a function that returns an iterable."""
    if operator.index(batch_size) < 1:
        raise ValueError(f"batch: batch_size must be positive, got {batch_size}")

    def batches() -> Iterator[list[T]]:
        samples = iter(reader())
        while chunk := list(itertools.islice(samples, batch_size)):
            if len(chunk) == batch_size or not drop_last:
                yield chunk

    return batches


class DataFeeder:
    """Makes a `feed` from samples, each with a field for every value in `feed_list`.

    It gives arrays whatever `place` is, since an Executor copies them to its own.
    """

    def __init__(self, feed_list: Sequence[Tensor | str], place: PlaceLike, program: Program | None = None) -> None:
        program = program or default_main_program()
        values = [x if isinstance(x, Value) else find_value("DataFeeder", program, x) for x in feed_list]
        self.place, self._metas = place, {value.name: value.meta for value in values}

    def feed(self, iterable: Iterable[Sequence[ArrayLike]]) -> dict[str, Array]:
        samples, feed = list(iterable), {}
        for sample in samples:
            if len(sample) != len(self._metas):
                raise ValueError(f"DataFeeder: a sample has {len(sample)} fields, for the feeds {list(self._metas)}")
        for position, (name, meta) in enumerate(self._metas.items()):
            array = np.array([sample[position] for sample in samples], meta.dtype.numpy)
            if array.ndim != meta.ndim and meta.shape.count(-1) <= 1:
                array = array.reshape(meta.shape)
            if not shapes_agree(array.shape, meta.shape):
                raise ValueError(f"DataFeeder: the feed {name!r} must be {meta}, got the shape {list(array.shape)}")
            feed[name] = array
        return feed


def create_lod_tensor(data: ArrayLike, recursive_seq_lens: Sequence[Sequence[int]], place: PlaceLike) -> DenseTensor:
    """The rows of several sequences, with their lengths. No op reads those."""
    tensor = DenseTensor()
    tensor.set(data, place)
    tensor.set_recursive_sequence_lengths(recursive_seq_lens)
    return tensor


def convert_dtype(dtype: DTypeLike) -> str:
    """The dtype's name. As in Paddle, that of bfloat16 is "uint16"."""
    if dtype in ("uint16", np.uint16) or as_dtype(dtype) is bfloat16:
        return "uint16"
    return as_dtype(dtype).name


def check_type(
    input: object, input_name: str, expected_type: type | tuple[type, ...], op_name: str, extra_message: str = ""
) -> None:
    """Like the other checks, it does nothing in eager mode."""
    if not in_dynamic_mode() and not isinstance(input, expected_type):
        message = (
            f"{op_name}: {input_name} must be of type {expected_type}, got {type(input).__name__}. {extra_message}"
        )
        raise TypeError(message.rstrip())


def check_dtype(
    input_dtype: DTypeLike, input_name: str, expected_dtype: Collection[str], op_name: str, extra_message: str = ""
) -> None:
    if not in_dynamic_mode() and convert_dtype(input_dtype) not in expected_dtype:
        message = (
            f"{op_name}: the dtype of {input_name} must be in {expected_dtype}, got {input_dtype}. {extra_message}"
        )
        raise TypeError(message.rstrip())


def check_variable_and_dtype(
    input: Tensor, input_name: str, expected_dtype: Collection[str], op_name: str, extra_message: str = ""
) -> None:
    if not in_dynamic_mode():
        check_type(input, input_name, TensorBase, op_name, extra_message)
        check_dtype(input.dtype, input_name, expected_dtype, op_name, extra_message)
