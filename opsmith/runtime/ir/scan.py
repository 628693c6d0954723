"""A loop along the first axis of its inputs, which carries states from turn to turn and stacks its outputs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import mode
from opsmith.runtime.ir.builder import appending_to, emit
from opsmith.runtime.ir.builtin import CombineOp
from opsmith.runtime.ir.control import IfOp, WhileOp, YieldOp, new_region, yielded
from opsmith.runtime.ir.core import Block, Operation, Type, Value, VerifyError, show_type, types_of
from opsmith.runtime.ir.scan_products import weight_products


class ScanOp(Operation):
    """Takes the first states and the inputs, and gives the last states and the stacked outputs.

    The region gets the states and a slice of each input, and yields the next states and its outputs. With `reverse` it
    takes the slices from last to first, and each output still lies where its slices do. No result is a view.
    """

    op_name = "builtin.scan"

    def __init__(self, operands: Sequence[Value], body: Block, *, states: int, reverse: bool) -> None:
        kinds = _result_types(operands, body, states)
        super().__init__(operands, {"states": states, "reverse": reverse}, kinds, [body])

    @property
    def body(self) -> Block:
        return self._blocks[0]

    @property
    def states(self) -> int:
        return int(self._attributes["states"])

    @property
    def reverse(self) -> bool:
        return bool(self._attributes["reverse"])

    def verify(self) -> None:
        operands, count = self.operands_source(), self._attributes["states"]
        ends = yielded(self.body)
        if type(count) is not int or type(self._attributes["reverse"]) is not bool:
            raise VerifyError(f"{self.op_name}: states must be an int, and reverse a bool")
        if not (0 <= count < len(operands) and count <= len(ends)):
            raise VerifyError(f"{self.op_name}: it needs an operand and a result for each state, and an input")
        if not all(isinstance(x.type, Meta) for x in (*operands, *ends)) or any(not x.ndim for x in operands[count:]):
            raise VerifyError(f"{self.op_name}: it takes and yields only tensors, and each input needs an axis")
        if any(op._has_effect() or isinstance(op, (IfOp, WhileOp)) for op in self.body.walk()):
            raise VerifyError(f"{self.op_name}: its region can hold no branch, while loop, or op with an effect")
        try:
            results = _result_types(operands, self.body, count)
        except ValueError as error:
            raise VerifyError(str(error)) from None
        for what, values, wanted in (
            ("its region's arguments", self.body.args(), argument_types(operands, count)),
            ("its results", self._results, results),
        ):
            if types_of(values) != wanted:
                have, want = (", ".join(map(show_type, kinds)) for kinds in (types_of(values), wanted))
                raise VerifyError(f"{self.op_name}: {what} must be ({want}), got ({have})")

    def stacked(self, value: Value) -> Value:
        """The result that holds a value of the region for every turn. It is added if there is none."""
        for result, end in list(zip(self._results, yielded(self.body), strict=True))[self.states :]:
            if end is value and (result._tracked or not value._tracked):
                return result
        self.body._ops[-1]._add_operand(value)
        result = Value(_result_types(self.operands_source(), self.body, self.states)[-1], self)
        result.stop_gradient = not any(other._tracked for other in self._results)
        self._results.append(result)
        self.body.program.version += 1
        return result

    def _drop_unused(self) -> None:
        """Drop the outputs that nothing uses, and the states and inputs that lead only to those."""
        ends, arguments, count = yielded(self.body), self.body.args(), self.states
        results = {at for at, result in enumerate(self._results) if result.uses}
        while True:
            needed = _values_behind([ends[at] for at in results], self.body)
            carried = {at for at in range(count) if arguments[at] in needed}
            if carried <= results:
                break
            results |= carried
        states = {at for at in results if at < count}
        inputs = {at for at in range(count, len(arguments)) if arguments[at] in needed} or {count}  # for the length
        self._attributes["states"] = len(states)
        self._results = [self._results[at] for at in sorted(results)]
        self.body._arguments = [arguments[at] for at in sorted(states | inputs)]
        _keep_operands(self, states | inputs)
        _keep_operands(self.body._ops[-1], results)


def argument_types(operands: Sequence[Value], states: int) -> list[Type]:
    return [*types_of(operands[:states]), *(Meta(x.meta.shape[1:], x.dtype) for x in operands[states:])]


def scan_region(states: Sequence[Value], inputs: Sequence[Value]) -> Block:
    """The region for the caller to fill. Any float argument may get a gradient, from another state if not its own."""
    body = new_region(argument_types([*states, *inputs], len(states)))
    for argument in body.args():
        argument.stop_gradient = False
    return body


def build_scan(
    states: Sequence[Value], inputs: Sequence[Value], body: Block, ends: Sequence[Value], *, reverse: bool = False
) -> list[Value]:
    """Finish a region from `scan_region` with the next states and the outputs."""
    with appending_to(body):
        emit(YieldOp(ends))
    _hoist_invariants(body)
    inputs = _hoist_products(body, inputs)
    op = ScanOp([*states, *inputs], body, states=len(states), reverse=reverse)
    tracked = mode.grad_enabled and any(x._tracked for x in (*states, *inputs, *op._captures()))
    for at, (result, end) in enumerate(zip(emit(op)._results, ends, strict=True)):
        result.stop_gradient = not (tracked and (at < len(states) or end._tracked))
    return op.results()


def _result_types(operands: Sequence[Value], body: Block, states: int) -> list[Type]:
    known = [size for x in operands[states:] if not (isinstance(size := x.meta.shape[0], int) and size == -1)]
    plain = list(dict.fromkeys(size for size in known if isinstance(size, int)))
    if len(plain) > 1:
        raise ValueError(f"scan: the inputs must be equally long on the scanned axis, got the lengths {plain}")
    ends = yielded(body)
    for first, after in zip(operands[:states], ends, strict=False):
        if not may_be_alike(first.meta, after.meta):
            raise ValueError(f"scan: a state must keep its shape and dtype, but {first.meta} becomes {after.meta}")
    length = known[0] if known else -1
    return [*types_of(operands[:states]), *(Meta((length, *x.meta.shape), x.dtype) for x in ends[states:])]


def may_be_alike(a: Meta, b: Meta) -> bool:
    """Sizes that are unknown or symbolic are compared when the scan is planned."""
    sizes = [(m, n) for m, n in zip(a.shape, b.shape, strict=False) if isinstance(m, int) and isinstance(n, int)]
    return a.dtype is b.dtype and a.ndim == b.ndim and all(m == n or -1 in (m, n) for m, n in sizes)


def _hoist_invariants(body: Block) -> None:
    """Emit ahead of the loop what is the same in every turn. So its gradient is taken once too."""
    varying, invariant = set(body.args()), dict[Operation, None]()
    for op in body._ops[:-1]:
        if varying.isdisjoint((*op.operands_source(), *op._captures())):
            invariant[op] = None
        else:
            varying.update(op._results)
    # A list stays with the op that takes it.
    staying = {op.result(0) for op in invariant if isinstance(op, CombineOp)}
    staying = {value for value in staying if not all(user in invariant for user in value.all_used_ops())}
    for op in invariant:
        if staying.isdisjoint(op._results):
            emit(op)
            for block in op._blocks:
                block.parent = op.block
    body._ops = [op for op in body._ops if op.block is body]


def _hoist_products(body: Block, inputs: Sequence[Value]) -> list[Value]:
    """Multiply the slices of an input by a weight all at once, and make the result one more input."""
    stacks = dict(zip(body.args()[-len(inputs) :], inputs, strict=True))
    for product in weight_products(body):
        if product.rows in stacks:
            stack = product.for_all_turns(stacks[product.rows], product.weight)
            stacks[argument := add_argument(body, product.op.result(0), len(body.args()))] = stack
            product.op.result(0).replace_all_uses_with(argument)
            body.replace_ops([op for op in body._ops if op is not product.op])
    return list(stacks.values())


def add_argument(body: Block, like: Value, position: int) -> Value:
    body._arguments.insert(position, argument := Value(like.type, body))
    argument.stop_gradient = False
    return argument


def _values_behind(values: Iterable[Value], block: Block) -> set[Value]:
    found = set(values)
    for op in reversed(block._ops):
        if not found.isdisjoint(op._results):
            found.update(op.operands_source(), op._captures())
    return found


def _keep_operands(op: Operation, positions: Collection[int]) -> None:
    for at, operand in enumerate(op._operands):
        if at not in positions:
            operand._source.uses.pop(operand, None)
    op._operands = [operand for at, operand in enumerate(op._operands) if at in positions]
