"""Runs a plan launch by launch, with its kernels as plain Python."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opsmith.runtime import dtypes
from opsmith.runtime.backend import Run, get_backend
from opsmith.runtime.compiler.safety.taint import taint_of
from opsmith.runtime.core.errors import name_op
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.dtypes import DType
from opsmith.runtime.interpreter.python_kernels import Copier, NeedsCompiler, storable
from opsmith.runtime.plans.buffer import Buffer, Number, Pointer, Slot
from opsmith.runtime.plans.marks import Marked
from opsmith.runtime.plans.plan import (
    WORKSPACE_BYTES,
    Call,
    Copy,
    Launch,
    LibraryCall,
    Loop,
    PerTensor,
    Plan,
    Sweep,
    slots_in,
    with_operands,
    with_slots,
)
from opsmith.runtime.tensor import Tensor, new_tensor

Array = np.ndarray[Any, Any]
Frame = dict[Slot, Any]  # the Tensor or the number in each slot
Compile = Callable[[Plan], Run]
_COPIER = Copier()


class Interpreter:
    """Stands behind `Backend.prepare`. New memory is filled with the byte `fill`: NaN by default, so that it shows."""

    compiles_plans = False  # otherwise it has no use for row kernels

    def __init__(self, fill: int = 0xFF) -> None:
        self.fill = fill

    def prepare(self, plan: Plan, compile: Compile, *, bare: bool, bound: Mapping[Slot, Any]) -> Run:
        """`compile` is the back end's own way, for the launches that have no other."""
        parameters = [slot for slot in plan.parameters if slot not in bound]

        def run(*arguments: Any) -> Any:
            frame = {**bound, **dict(zip(parameters, arguments, strict=True))}
            with np.errstate(all="ignore"):
                self._run(plan, frame, {}, compile)
            results = tuple(None if result is None else self.tensor(result, frame) for result in plan.results)
            return results[0] if bare else results

        return run

    def copier(self, marked: Marked) -> Copier:
        return _COPIER

    def tensor(self, buffer: Buffer, frame: Frame) -> Tensor:
        base = frame[buffer.slot]
        layout = Layout.of(buffer.shape, buffer.dtype, buffer.strides, base._layout.backend)
        return new_tensor(layout, base._storage, base._address + buffer.offset)

    def array(self, buffer: Buffer, frame: Frame) -> Array:
        tensor = self.tensor(buffer, frame)
        return get_backend(tensor._layout.backend).to_host(tensor)

    def launch(self, launch: Launch, frame: Frame) -> None:
        """Raises NeedsCompiler, having done nothing, if the launch cannot run as plain Python."""
        if isinstance(launch, Sweep):
            self._sweep(launch, frame)
        elif isinstance(launch, Call):
            self._call(launch, frame)
        elif isinstance(launch, LibraryCall):
            launch.function(*(self._library_argument(x, launch, frame) for x in (*launch.inputs, *launch.outputs)))
        else:
            assert isinstance(launch, Copy)
            target = self.array(launch.outputs[0], frame)
            target[...] = self.array(launch.inputs[0], frame).astype(target.dtype)

    def _run(self, plan: Plan, frame: Frame, shifts: Mapping[Slot, int], compile: Compile) -> None:
        """`shifts` holds the bytes by which the turns of enclosing loops have moved a slot's buffers."""

        def shifted(x: Buffer | Number) -> Buffer | Number:
            return dataclasses.replace(x, offset=x.offset + shifts.get(x.slot, 0)) if isinstance(x, Buffer) else x

        launches = [launch for step in plan.steps for launch in step]
        slots = {*slots_in(plan.results), *(slot for launch in launches for slot in launch.slots())}
        frame |= {slot: self._fill_in(slot, plan.backend) for slot in slots - frame.keys()}
        for launch in launches:
            launch = with_operands(launch, shifted) if shifts else launch
            if any(self.array(flag, frame).any() for flag in launch.skips):
                continue
            if isinstance(launch, Loop):
                self._loop(launch, frame, shifts, compile)
            else:
                self._launch_named(launch, frame, plan.backend, compile)

    def _loop(self, loop: Loop, frame: Frame, shifts: Mapping[Slot, int], compile: Compile) -> None:
        start, stop = (frame[x.slot] if isinstance(x, Number) else x for x in (loop.start, loop.stop))
        for turn in range(max(start, 0), min(stop, loop.count)):
            inner, moved = Frame(), dict[Slot, int]()
            for binding in loop.bindings:
                value = inner[binding.slot] = frame[binding.outer] if binding.outer else 0
                if binding.outer and isinstance(value, Tensor):
                    moved[binding.slot] = shifts.get(binding.outer, 0) + binding.shift(turn)
                elif binding.moves:
                    inner[binding.slot] += binding.shift(turn)
            self._run(loop.body, inner, moved, compile)

    def _fill_in(self, slot: Slot, backend: str) -> Any:
        if slot.nbytes is None:
            return slot.fixed
        tensor = get_backend(backend).empty(Layout.of((slot.nbytes,), dtypes.uint8))
        get_backend(backend).to_host(tensor)[...] = self.fill
        return tensor

    def _launch_named(self, launch: Launch, frame: Frame, backend: str, compile: Compile) -> None:
        try:
            return self.launch(launch, frame)
        except NeedsCompiler:
            pass
        except Exception as error:
            name_op(error, launch.op_name)
            raise
        fixed = {slot: Slot(fixed=frame[slot]) for slot in launch.slots()}
        compile(Plan(backend, (), ((dataclasses.replace(with_slots(launch, fixed), skips=()),),), ()))()

    def _argument(self, value: Any, frame: Frame, real: DType) -> Any:
        if isinstance(value, Pointer):
            raise NeedsCompiler
        if isinstance(value, Buffer):
            return self.array(value, frame)
        if isinstance(value, tuple):
            return tuple(self._argument(item, frame, real) for item in value)
        if isinstance(value, PerTensor):
            value = _numbers(self.array(value.buffer, frame))[0]
        value = frame[value.slot] if isinstance(value, Number) else value
        return float(real.numpy.type(value)) if isinstance(value, float) else value

    def _library_argument(self, value: object, launch: LibraryCall, frame: Frame) -> object:
        if not isinstance(value, Buffer):
            return frame[value.slot] if isinstance(value, Number) else value
        array = self.array(value, frame)
        array.flags.writeable = value in launch.outputs
        return array

    def _call(self, launch: Call, frame: Frame) -> None:
        taint = taint_of(launch.kernel.function) if launch.kernel.check_bounds else None
        kernel = self.copier(launch.kernel).copy(launch.kernel.function, is_scalar=False, taint=taint)
        arguments = self._argument((*launch.inputs, *launch.outputs), frame, launch.real)
        code = kernel.__code__
        if "workspace" in code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]:
            kernel(*arguments, workspace=np.full(WORKSPACE_BYTES, self.fill, np.uint8))
        else:
            kernel(*arguments)

    def _sweep(self, launch: Sweep, frame: Frame) -> None:
        body = self.copier(launch.body).copy(launch.body.function, is_scalar=True)
        inputs = self._argument(launch.inputs, frame, launch.real)
        lanes = {at: _numbers(value) for at, value in enumerate(inputs) if isinstance(value, np.ndarray)}

        def evaluate(index: int | None) -> Sequence[Any]:
            """Per-tensor results do not depend on the lanes, which are zero for `index` None."""
            arguments = list(inputs)
            for at, lane in lanes.items():
                arguments[at] = _numbers(np.zeros(1, inputs[at].dtype))[0] if index is None else lane[index]
            result = body(*arguments)
            results = result if isinstance(result, tuple) else (result,)
            if len(results) != len(launch.outputs):
                raise TypeError(
                    f"{launch.body.name} returns {len(results)} value(s) for {len(launch.outputs)} output(s)"
                )
            return results

        rows = [evaluate(index) for index in range(int(np.prod(launch.shape)))]
        for position, output in enumerate(launch.outputs):
            if isinstance(output, Buffer):
                target = self.array(output, frame)
                column = [storable(row[position], target.dtype) for row in rows]
                target[...] = np.array(column, target.dtype).reshape(target.shape)
            elif isinstance(output, PerTensor):
                target = self.array(output.buffer, frame)
                target[...] = storable((rows[-1] if rows else evaluate(None))[position], target.dtype)


def _numbers(array: Array) -> list[Any]:
    """The elements as Python's own numbers, in row-major order."""
    return (array if array.dtype.kind in "biu" else array.astype(np.float64)).ravel().tolist()
