"""Branches and loops as region ops, and the stacks on which they keep values for their gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

from opsmith.runtime import dtypes
from opsmith.runtime.core.meta import Meta, shapes_agree
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir.builder import adopt, all_or_nothing, appending_to, current_block, emit
from opsmith.runtime.ir.core import STACK, Block, Operation, Type, Value, VerifyError, show_type, types_of
from opsmith.runtime.ops.autocast import common_dtype

# Stands for a variable that has no value on one path, and that nothing reads on that path.
ABSENT: Final[Any] = object()


class YieldOp(Operation):
    """Ends a region, and gives its values."""

    op_name = "cf.yield"

    def __init__(self, values: Sequence[Value]) -> None:
        super().__init__(values, {}, ())

    def verify(self) -> None:
        if self.block is None or self.block.parent is None or self.block._ops[-1] is not self:
            raise VerifyError(f"{self.op_name} must be the last operation of a region")


def yielded(block: Block) -> list[Value]:
    if not block._ops or not isinstance(block._ops[-1], YieldOp):
        raise VerifyError(f"a region must end with {YieldOp.op_name}")
    return block._ops[-1].operands_source()


class IfOp(Operation):
    """Runs its first region if the operand is true, and else its second. Its results are what that region yields."""

    op_name = "pd_op.if"

    def __init__(self, condition: Value, then: Block, otherwise: Block) -> None:
        kinds = list(map(join_types, types_of(yielded(then)), types_of(yielded(otherwise))))
        super().__init__([condition], {}, kinds, [then, otherwise])

    def verify(self) -> None:
        _verify_condition(self, self.operand(0).source())
        for block in self._blocks:
            _verify_types(self, "its region's arguments", block.args(), [])
            _verify_types(self, "what a region yields", yielded(block), self._results)


class WhileOp(Operation):
    """Takes a condition and the loop's values. The region gets the values, and yields the next condition and values."""

    op_name = "pd_op.while"

    def __init__(self, condition: Value, initial: Sequence[Value], body: Block) -> None:
        super().__init__([condition, *initial], {}, types_of(body.args()), [body])

    def verify(self) -> None:
        (body,) = self._blocks
        for what, values in (("its operands", self.operands_source()), ("what its region yields", yielded(body))):
            _verify_types(self, what, values[1:], self._results)
            _verify_condition(self, values[0] if values else Value(None))
        _verify_types(self, "its region's arguments", body.args(), self._results)


class StackOp(Operation):
    """Uses a stack, whose contents change; so it is never merged, moved or dropped."""

    def _has_effect(self) -> bool:
        return True

    def verify(self) -> None:
        if self._operands and self.operand(0).source().type != STACK:
            raise VerifyError(f"{self.op_name}: the first operand must be a stack")


class NewStackOp(StackOp):
    op_name = "cf.stack_create"

    def __init__(self) -> None:
        super().__init__((), {}, [STACK])


class PushOp(StackOp):
    op_name = "cf.tuple_push"
    shapes_only: Sequence[int] = ()  # the positions of the values whose elements are never read again

    def __init__(self, stack: Value, values: Sequence[Value]) -> None:
        super().__init__([stack, *values], {}, ())


class PopOp(StackOp):
    op_name = "cf.tuple_pop"

    def __init__(self, stack: Value, kinds: Sequence[Type]) -> None:
        super().__init__([stack], {}, kinds)


class HasElementsOp(StackOp):
    op_name = "cf.has_elements"

    def __init__(self, stack: Value) -> None:
        super().__init__([stack], {}, [Meta((), dtypes.bool_)])


def _verify_condition(op: Operation, value: Value) -> None:
    if not (isinstance(value.type, Meta) and value.type.size in (1, -1)):
        raise VerifyError(f"{op.op_name}: a condition must have one element, got {show_type(value.type)}")


def _verify_types(op: Operation, what: str, values: Sequence[Value], wanted: Sequence[Value]) -> None:
    def fits(a: Type, b: Type) -> bool:
        return isinstance(a, Meta) and isinstance(b, Meta) and a.dtype is b.dtype and shapes_agree(a.shape, b.shape)

    if len(values) != len(wanted) or not all(map(fits, types_of(values), types_of(wanted))):
        have, want = (", ".join(map(show_type, types_of(side))) for side in (values, wanted))
        raise VerifyError(f"{op.op_name}: {what} must be ({want}), got ({have})")


class TypeConflict(ValueError):
    """The `index`th value of a branch or loop has a different dtype or rank on different paths."""

    index = -1


def join_types(a: Type, b: Type, index: int = -1) -> Meta:
    if not (isinstance(a, Meta) and isinstance(b, Meta) and a.dtype is b.dtype and a.ndim == b.ndim):
        error = TypeConflict(f"a value is {show_type(a)} on one path and {show_type(b)} on the other")
        error.index = index
        raise error
    return Meta([m if m == n else -1 for m, n in zip(a.shape, b.shape, strict=True)], a.dtype)


def new_region(argument_types: Sequence[Type] = ()) -> Block:
    return Block(current_block().program, current_block(), argument_types)


def discard(*blocks: Block) -> None:
    for block in blocks:
        block.replace_ops([])


def build_if(
    condition: Any, then: Block, when_true: Sequence[Any], otherwise: Block, when_false: Sequence[Any]
) -> list[Value]:
    """Finish two regions that the caller has filled, with what each yields: tensors, Python numbers or ABSENT."""
    try:
        with all_or_nothing():
            test = _condition(condition)
            pairs = list(zip(when_true, when_false, strict=True))
            for block, items in ((then, pairs), (otherwise, [pair[::-1] for pair in pairs])):
                with appending_to(block):
                    emit(YieldOp([_beside(_as_value(own, other), other) for own, other in items]))
            for index, (a, b) in enumerate(zip(yielded(then), yielded(otherwise), strict=True)):
                join_types(a.type, b.type, index)
            op = emit(IfOp(test, then, otherwise))
    except BaseException:
        discard(then, otherwise)
        raise
    for result, a, b in zip(op._results, yielded(then), yielded(otherwise), strict=True):
        result.stop_gradient = not (a._tracked or b._tracked)
    return op.results()


def build_while(
    condition: Any, initial: Sequence[Any], body: Callable[[list[Any]], tuple[Any, Sequence[Any]]]
) -> list[Any]:
    """`body(values)` gives the next condition and values. Those are tensors, Python numbers, or ABSENT until set.

    The body is built again whenever it shows that a value needs a wider type, or has a gradient.
    """
    with all_or_nothing():
        test = _condition(condition)
        seen = [item if item is ABSENT else _as_value(item, item) for item in initial]  # the widest so far
        for _ in range(2 * len(initial) + 8):
            present = [index for index, value in enumerate(seen) if value is not ABSENT]
            block = new_region([seen[index].type for index in present])
            arguments = dict(zip(present, block.args(), strict=True))
            for index, argument in arguments.items():
                argument._tracked = seen[index]._tracked
            try:
                with appending_to(block):
                    again, items = body([arguments.get(index, ABSENT) for index in range(len(initial))])
                    following = list(map(_beside, map(_next_value, items, seen), seen))
                    wider = [
                        _widened(index, initial[index], *pair)
                        for index, pair in enumerate(zip(seen, following, strict=True))
                    ]
                    if all(a is b for a, b in zip(seen, wider, strict=True)):
                        emit(YieldOp([_condition(again), *(following[index] for index in present)]))
                        break
            except BaseException:
                discard(block)
                raise
            discard(block)
            seen = wider
        else:
            raise ValueError("the shapes of a loop's values keep changing")
        op = emit(WhileOp(test, [_beside(_as_value(initial[i], seen[i]), seen[i]) for i in present], block))
    results = dict(zip(present, op._results, strict=True))
    for index, result in results.items():
        result._tracked = seen[index]._tracked
    return [results.get(index, ABSENT) for index in range(len(initial))]


def _next_value(item: Any, old: Any) -> Any:
    return ABSENT if item is ABSENT and old is ABSENT else _as_value(item, item if old is ABSENT else old)


def _beside(value: Any, other: Any) -> Any:
    """Under mixed precision, a value in a dtype that also holds the other path's."""
    dtype = common_dtype(value.dtype, other.dtype) if hasattr(value, "meta") and hasattr(other, "meta") else None
    return value if dtype is None or dtype is value.dtype else roles.cast(value, dtype)


def _widened(index: int, first: Any, old: Any, new: Any) -> Any:
    """`old`, or else a stand-in with a type and a tracking that also cover `new`."""
    if new is ABSENT:
        return old
    # A Python number takes on the type of the tensor that it turns into.
    adapts = isinstance(first, (int, float)) and not dtypes.outranks(old.dtype, new.dtype)
    if old is ABSENT or (adapts and (old.dtype is not new.dtype or old.ndim < new.ndim)):
        kind = new.type
    else:
        is_raised = common_dtype(old.dtype, new.dtype) is new.dtype
        kind = join_types(Meta(old.shape, new.dtype) if is_raised else old.type, new.type, index)
    tracked = new._tracked or (old is not ABSENT and old._tracked)
    if old is not ABSENT and (kind, tracked) == (old.type, old._tracked):
        return old
    wider = Value(kind)
    wider._tracked = tracked and mode.grad_enabled
    return wider if old is ABSENT or (kind, wider._tracked) != (old.type, old._tracked) else old


def _condition(condition: Any) -> Value:
    value = _as_value(condition, condition)
    if value.size not in (1, -1):
        raise ValueError(f"a condition must have one element, got shape {value.shape}")
    return value


def _as_value(item: Any, other: Any) -> Value:
    """A tensor as it is; a number or ABSENT as a constant that suits what the other path gives."""
    if item is not ABSENT and not isinstance(item, (int, float)):
        return adopt(item)
    numbers = [x for x in (item, other) if isinstance(x, (int, float))]
    real = dtypes._default.compute
    kinds = [dtypes.bool_ if isinstance(x, bool) else dtypes.int64 if isinstance(x, int) else real for x in numbers]
    shape, dtype = (), max(kinds, key=[dtypes.bool_, dtypes.int64, real].index, default=dtypes.bool_)
    if hasattr(other, "meta"):
        shape = tuple(abs(size) for size in other.shape)
        dtype = dtype if dtypes.outranks(dtype, other.dtype) else other.dtype
    return roles.full(shape, 0 if item is ABSENT else item, dtype)  # type: ignore[no-any-return]
