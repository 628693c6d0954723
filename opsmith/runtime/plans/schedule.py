"""What a row kernel does to each row, as instructions that name no back end, size or number.

A value is either one number for the row, or one for each column. The first kind is made by a pass that runs once for
the row, or by a `Fold`, and lasts to the end of the row. The second kind lasts for one pass over the columns.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.marks import Elementwise

if TYPE_CHECKING:
    from opsmith.runtime.compiler.operands import Operand

CARRY_ROWS = 16  # a power of two; the error of a sum of so few stays near one rounding


@dataclass(frozen=True, slots=True)
class Value:
    number: int
    dtype: DType


@dataclass(frozen=True, slots=True)
class Place:
    """A row of memory: the launch's input, output or temporary number `index`.

    `step` is the distance between its elements, or None if only the launch knows. With 0 it has one element.
    Only passes of one length use a temporary that `is_whole`, each column for itself, so it may be kept in registers.
    """

    role: Literal["input", "output", "temporary"]
    index: int
    dtype: DType
    step: int | None
    is_whole: bool = False


@dataclass(frozen=True, slots=True)
class Load:
    result: Value
    place: int


@dataclass(frozen=True, slots=True)
class Store:
    value: Value
    place: int


@dataclass(frozen=True, slots=True)
class Convert:
    """To the dtype of the result, as a `Copy` would."""

    result: Value
    value: Value


@dataclass(frozen=True, slots=True)
class Apply:
    """An elementwise body. `signature` describes its parameters, and no lane or result has half precision.

    `arguments` has a value for each lane, and for each number its position among the launch's inputs.
    """

    results: tuple[Value | None, ...]
    body: Elementwise
    real: DType
    signature: tuple[Operand, ...]
    arguments: tuple[Value | int, ...]


@dataclass(frozen=True, slots=True)
class Fold:
    """Reduces a value over the columns of its pass. The result may be wider, and is ready when the pass is over."""

    result: Value
    how: str
    value: Value


@dataclass(frozen=True, slots=True)
class Neutral:
    """What a reduction starts from."""

    result: Value
    how: str


@dataclass(frozen=True, slots=True)
class Combine:
    """One step of a reduction, on values of one dtype."""

    result: Value
    how: str
    total: Value
    value: Value


@dataclass(frozen=True, slots=True)
class Divide:
    """A float64 by the integer that is the launch's input number `divisor`."""

    result: Value
    value: Value
    divisor: int


Instruction = Load | Store | Convert | Apply | Fold | Neutral | Combine | Divide


@dataclass(frozen=True, slots=True)
class Pass:
    """Runs for each of `lengths[length]` columns of the launch, in any order, or with None once. Its stores are last.

    It may read what any column of an earlier pass has stored.
    """

    length: int | None
    instructions: tuple[Instruction, ...]

    def stored_places(self) -> list[int]:
        return [x.place for x in self.instructions if isinstance(x, Store)]


@dataclass(frozen=True, slots=True)
class Schedule:
    """`opening` and `closing` run before and after the rows of a piece, for the reductions that run down columns.

    `carrying` moves float32 sums into float64 ones. It runs at least every `CARRY_ROWS`, and after the last.
    """

    places: tuple[Place, ...]
    opening: tuple[Pass, ...]
    passes: tuple[Pass, ...]
    carrying: tuple[Pass, ...]
    closing: tuple[Pass, ...]

    def cost(self, instruction: Instruction) -> int:
        """In half elements touched."""
        if isinstance(instruction, (Load, Store)):  # a temporary stays in the first-level cache
            return 0 if self.places[instruction.place].role == "temporary" else 2
        return 1 if isinstance(instruction, Apply) else 0


def results_of(instruction: Instruction) -> list[Value]:
    if isinstance(instruction, Apply):
        return [value for value in instruction.results if value is not None]
    return [] if isinstance(instruction, Store) else [instruction.result]


def arguments_of(instruction: Instruction) -> list[Value]:
    match instruction:
        case Apply():
            return [value for value in instruction.arguments if isinstance(value, Value)]
        case Combine():
            return [instruction.total, instruction.value]
        case Load() | Neutral():
            return []
    return [instruction.value]
