"""The context in which a lowering plans its launches."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from opsmith.runtime import dtypes
from opsmith.runtime.backend import as_place, get_backend
from opsmith.runtime.compiler.constants import require_unchanged
from opsmith.runtime.core.meta import MAX_BYTES, Layout, broadcast_shapes, dense_strides
from opsmith.runtime.dtypes import DType, as_dtype
from opsmith.runtime.planning import complex_parts
from opsmith.runtime.planning.bodies import tracer
from opsmith.runtime.planning.calls import plan_kernel_call, plan_python_call, real_type
from opsmith.runtime.planning.turns import Turn
from opsmith.runtime.planning.write_checks import WriteGuard
from opsmith.runtime.plans.buffer import Buffer, Number, Slot
from opsmith.runtime.plans.marks import Arraywise, Elementwise, Kernel
from opsmith.runtime.plans.plan import (
    Copy,
    Epilogue,
    Launch,
    Loop,
    Origin,
    PerTensor,
    Plan,
    Product,
    Reduce,
    Sweep,
    buffers_in,
)
from opsmith.runtime.tensor import Tensor, tensor_from_array

T = TypeVar("T")


class NeedsData(Exception):
    """A lowering has asked for the contents of a buffer, so its plan holds for one call only."""


class NeedsNumbers(NeedsData):
    """An `@arraywise` body looks at these run-time attributes. A caller may plan it for each value that they take."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = slots


class Context:
    """Collects launches. Nothing runs here: the plan is made once for given shapes, and run many times."""

    def __init__(self, backend: str = "cpu", *, live: bool = False, threads: int | None = None) -> None:
        self.backend = backend
        self.op_name, self._origin = "", Origin("copy")
        self._live = live
        self._parameters: list[Slot] = []
        self._steps: list[list[Launch]] = []
        self._skips: tuple[Buffer, ...] = ()
        self._epilogue: Epilogue | None = None  # on offer to the op that is being lowered
        self._guard: WriteGuard | None = None
        self._whole = ""  # the op whose `@arraywise` body is being planned
        self._has_bodies = False
        self._is_seldom_run = False  # so that a lowering prefers what is quick to plan
        self._threads = threads
        self._turns: list[Turn] = []  # of the loops that are being planned, outermost first
        self._expired: set[Slot] = set()  # what belonged to the bodies of finished loops

    @property
    def threads(self) -> int:
        """How many threads share a `prange` loop."""
        return self._threads or get_backend(self.backend).threads()

    def scratch(self, shape: Iterable[int], dtype: object) -> Buffer:
        """New, contiguous memory with undefined contents."""
        shape, dtype = tuple(shape), as_dtype(dtype)
        if shape and min(shape) < 0:
            raise ValueError(f"cannot allocate shape {list(shape)}")
        if math.prod(max(size, 1) for size in shape) * dtype.itemsize > MAX_BYTES:
            raise MemoryError(f"a {dtype} tensor of shape {list(shape)} is too large")
        slot = Slot(math.prod(shape) * dtype.itemsize)
        if self._turns:
            self._turns[-1].private.add(slot)
        return Buffer(slot, shape, dtype, dense_strides(shape))

    def constant(self, value: Any, dtype: object = None) -> Buffer:
        """A buffer that holds an array or a number known now, or that is a long-lived Tensor."""
        if isinstance(value, Tensor):
            return self._buffer(Slot(fixed=value), value)
        array = np.array(value, None if dtype is None else as_dtype(dtype).numpy)
        buffer = self.constant(tensor_from_array(array, self.backend))
        buffer.slot.is_constant = True
        if self._guard:
            self._guard.read_only[buffer.slot] = "a constant"
        return buffer

    def _buffer(self, slot: Slot, tensor: Tensor) -> Buffer:
        layout = tensor._layout
        if layout.backend != self.backend:  # the last guard: a kernel must never get another device's address
            raise ValueError(f"a {layout.meta} tensor on {tensor.place!r} cannot be used on {as_place(self.backend)!r}")
        return Buffer(slot, layout.shape, layout.dtype, layout.strides)

    def contiguous(self, x: Buffer, dtype: object = None) -> Buffer:
        """`x` itself if it is contiguous and has this dtype, or else a copy that is."""
        dtype = x.dtype if dtype is None else as_dtype(dtype)
        if x.is_contiguous and x.dtype is dtype:
            return x
        result = self.scratch(x.shape, dtype)
        self.copy(x, result)
        if self._guard:
            self._guard.copied(x, result)
        return result

    def _apart(self, x: Buffer, targets: Iterable[Buffer]) -> Buffer:
        """`x`, or a copy of it if writing the targets element by element would change it before it is read."""
        if not (self._guard and any(x != target and x.overlaps(target) for target in targets)):
            return x
        copy = self.scratch(x.shape, x.dtype)
        self.copy(x, copy)
        return copy

    def reshape(self, x: Buffer, shape: Iterable[int]) -> Buffer:
        """`x` in another shape, copied only if its strides require it."""
        shape = tuple(shape)
        return x.try_reshape(shape) or self.contiguous(x).reshape(*shape)

    def copy(self, source: Buffer, target: Buffer) -> None:
        """Write `source` into `target`, broadcasting it and converting its dtype."""
        source = self._apart(source, [target]).broadcast_to(target.shape)
        if not target.size or source == target:
            return
        if source.dtype.is_complex or target.dtype.is_complex:
            complex_parts.copy(self, source, target)
        else:
            self._add(Copy, (source,), (target,))

    def fill(self, target: Buffer, value: Number | complex) -> None:
        if isinstance(value, complex) and not target.dtype.is_complex:
            raise TypeError(f"the complex number {value} cannot be stored as {target.dtype}")
        self.map(complex_parts.identity, value, out=target)

    def map(self, body: Elementwise, *inputs: Any, out: Any, dtype: DType | None = None) -> None:
        """Run an `@elementwise` body over broadcast inputs, which may also be numbers, strings or None.

        `out` is a buffer or a tuple, with None for a result that is not wanted. Wrap a one-element operand in
        `PerTensor` to keep it from broadcasting. `dtype` is what to compute in; by default the widest float.
        """
        outputs = tuple(out) if isinstance(out, (tuple, list)) else (out,)
        lanes = [x for x in (*outputs, *inputs) if isinstance(x, Buffer)]
        written = [x for x in outputs if isinstance(x, Buffer)]
        shape = written[0].shape if written else broadcast_shapes(*(x.shape for x in lanes))
        if any(x.shape != shape for x in written):
            raise ValueError(f"the outputs of {body.name} must have one shape, got {[list(x.shape) for x in written]}")
        if len(inputs) != len(body.parameters):
            raise TypeError(f"{body.name} takes {len(body.parameters)} arguments, got {len(inputs)}")
        inputs = tuple(self._apart(x, written).broadcast_to(shape) if isinstance(x, Buffer) else x for x in inputs)
        if (written and 0 not in shape) or any(isinstance(x, PerTensor) for x in outputs):
            real = real_type([dtype] if dtype else [x.dtype for x in lanes])
            require_unchanged(body.function)
            if any(map(complex_parts.is_complex, (*inputs, *outputs))):
                complex_parts.sweep(self, body, inputs, outputs, real)
            else:
                self._add(Sweep, inputs, outputs, body=body, shape=shape, real=real)

    def _reduce(
        self, how: str, x: Buffer, axes: Iterable[int], out: Buffer, count: int, alone: Callable[..., None]
    ) -> None:
        if x.dtype.is_complex or out.dtype.is_complex:
            raise TypeError(f"a reduction by {how!r} takes no complex numbers")
        self._add(Reduce, (x,), (out,), how=how, axes=tuple(sorted(axes)), divisor=count, alone=alone)

    def call(self, body: Arraywise, *inputs: object, out: Buffer | Sequence[Buffer | None] | None = None) -> Any:
        """Plan an `@arraywise` body on buffers, lists of them and attributes, and return its result or results.

        They are new buffers, and half precision gives float32. With `out`, a buffer or a tuple with None for a result
        that is not wanted, they are also written there.
        """
        if not isinstance(body, Arraywise):
            raise TypeError(f"ctx.call takes an @arraywise function, got {body!r}")
        if self._guard:
            self._guard.read(buffers_in(inputs))
        results = tracer().lower_body(self, body, inputs)
        if self._guard:
            self._guard.write(buffers_in(results))
        targets = [None] * len(results) if out is None else [out] if isinstance(out, Buffer) else out
        if len(targets) != len(results):
            raise ValueError(f"{body.name} has {len(results)} results, but `out` has {len(targets)} buffers")
        for result, target in zip(results, targets, strict=True):
            if target is not None:
                if not isinstance(result, Buffer):
                    raise ValueError(f"{body.name} gives no single array to write into {target.meta}")
                self.copy(result, target)
        return results[0] if len(results) == 1 else tuple(results)

    def launch(
        self, kernel: Kernel, *inputs: Any, out: Any, work: int | None = None, blocks: int | None = None
    ) -> None:
        """Run a `@kernel` on `inputs`, then `out` (a buffer or a tuple of them).

        A buffer that is strided or of half precision goes through a contiguous float32 copy, unless it is
        passed as `buffer.pointer()`. A GPU needs none for halves that the kernel only reads by index, or only writes.
        An output starts undefined, unless it has been written. Lists of numbers arrive as arrays, and tuples as
        tuples. `work` is the cost in elements touched, which decides whether threads are worth waking. `blocks` sizes
        a GPU's grid, which by default has a thread for each element of the largest array.
        """
        plan_kernel_call(self, kernel, inputs, tuple(out) if isinstance(out, tuple) else (out,), work, blocks)

    def product(self, a: Buffer, b: Buffer, out: Buffer, *, accumulate: bool = False) -> None:
        """On a GPU, `out = a @ b` or `out += a @ b` by cuBLAS, for floats of [batch, rows, columns].

        An operand is copied if cuBLAS cannot take its strides. `out` is contiguous, and may be float32 for halves.
        """
        fits = a.ndim == b.ndim == 3 and b.shape[:2] == a.shape[::2] and out.shape == (*a.shape[:2], b.shape[2])
        is_typed = a.dtype is b.dtype and a.dtype.kind == "float" and out.dtype in (a.dtype, a.dtype.compute)
        if self.backend != "cuda" or self._skips or not (fits and is_typed and out.is_contiguous):
            raise ValueError(f"cuBLAS cannot multiply {a.meta} by {b.meta} into {out.meta} here")
        if a.size and b.size:
            operands = [x if x.leading_dimension() and x.strides[0] >= 0 else self._dense_matrices(x) for x in (a, b)]
            dense = out.as_strided(out.shape, dense_strides(out.shape))
            self._add(Product, tuple(operands), (dense,), accumulate=accumulate)
        elif not accumulate:
            self.fill(out, 0)

    def _dense_matrices(self, x: Buffer) -> Buffer:
        return self._copy_of(x[:1] if x.strides[0] == 0 else x).broadcast_to(x.shape)

    def _copy_of(self, x: Buffer) -> Buffer:
        copy = self.scratch(x.shape, x.dtype)
        self.copy(x, copy)
        return copy

    def each(self, items: Iterable[T]) -> Iterator[T]:
        """Loop over independent pieces of work. Their first launches run as one, then their second, and so on."""
        before, branches = self._steps, []
        for item in items:
            self._steps = []
            yield item
            branches.append(self._steps)
        self._steps = before
        for stage in itertools.zip_longest(*branches, fillvalue=()):
            before.append([launch for step in stage for launch in step])

    @contextlib.contextmanager
    def loop(
        self, count: int, *, shared: bool = False, start: int | Number = 0, stop: int | Number | None = None
    ) -> Iterator[Turn]:
        """Launches planned inside run once for each turn below `count`, or only for those from `start` to `stop`.

        Turns run in order, unless they are `shared` among the threads, and then none may touch what another writes.
        Scratch memory made inside lasts for one turn, and each thread has its own.
        """
        turn, on_cpu = Turn(count, self._turns[-1] if self._turns else None, shared=shared), self.backend == "cpu"
        workers = min(self.threads, max(count, 1)) if shared and on_cpu else 1
        threads = 1 if shared and on_cpu else self.threads
        before = self._steps, self._threads, self.op_name, self._origin
        self._steps, self._threads = [], threads
        self._turns.append(turn)
        try:
            yield turn
            steps = turn.close(self._steps)
        finally:
            self._turns.pop()
            self._steps, self._threads, self.op_name, self._origin = before
        self._expired |= turn.private | turn.bindings.keys()
        if not (count and steps):
            return
        stop = count if stop is None else stop
        inputs, outputs = turn.operands(steps)
        inputs += tuple(bound for bound in (start, stop) if isinstance(bound, Number))
        if self._guard:
            self._guard.read(buffers_in(inputs))
            self._guard.write(buffers_in(outputs))
        body, bindings = Plan(self.backend, tuple(turn.bindings), steps, ()), tuple(turn.bindings.values())
        fields: dict[str, Any] = {"skips": (), "op_name": self.op_name, "origin": self._origin, "memory": Slot()}
        fields |= {"count": count, "start": start, "stop": stop, "shared": shared, "workers": workers}
        self.append(Loop(inputs=inputs, outputs=outputs, body=body, bindings=bindings, threads=threads, **fields))

    @contextlib.contextmanager
    def skipped_if(self, flag: Buffer | None) -> Iterator[None]:
        """Launches planned inside do nothing when the one-element bool `flag` is set."""
        if flag is not None and (flag.size != 1 or flag.dtype is not dtypes.bool_):
            raise ValueError(f"a skip flag must be one bool, got {flag.meta}")
        before = self._skips
        self._skips += () if flag is None else (flag,)
        try:
            yield
        finally:
            self._skips = before

    def take_epilogue(self) -> tuple[Buffer | None, bool]:
        """The bias to add to the result, and whether to rectify it then, where a program has fused those in.

        A lowering that calls this must apply both. Give its op the EpilogueTrait to be offered any.
        """
        offer = self._epilogue
        if offer is None or offer.norm or offer.residual or offer.bounds not in (None, (0, math.inf)):
            return None, False
        self._epilogue = None
        return offer.bias, offer.bounds is not None

    def read(self, x: Buffer) -> np.ndarray[Any, Any]:
        """Run what is planned so far, and fetch `x` to the host. The op is then planned anew on every call."""
        if not self._live or self._turns:
            raise NeedsData("a loop is planned only once, so it cannot read a buffer" if self._turns else "")
        if self._guard:
            self._guard.read([x])
        if not self._steps and isinstance(tensor := x.slot.fixed, Tensor) and x == self._buffer(x.slot, tensor):
            return tensor.numpy()  # which needs no plan
        backend = get_backend(self.backend)
        for slot in (*(s for step in self._steps for launch in step for s in launch.slots()), x.slot):
            if slot.nbytes is not None:
                slot.fixed, slot.nbytes = backend.empty(Layout.of((slot.nbytes,), dtypes.uint8)), None
        (result,) = backend.prepare(self.finish([x]))()
        self._steps = []
        return result.numpy()  # type: ignore[no-any-return]

    def call_library(
        self,
        function: Callable[..., object],
        *inputs: object,
        out: Buffer | Sequence[Buffer | None],
        on_gpu: Callable[..., object] | None = None,
        batched: bool = False,
        work: int | None = None,
    ) -> None:
        """Have the plan call `function(*inputs, *outputs)`, with a NumPy array, which it must not keep, for a buffer.

        It fills the outputs, which are contiguous. Inputs may be strided, and are read-only unless they are outputs
        too. A Number arrives as its value, and anything else as it is. BLAS has one thread meanwhile. With `batched`,
        our threads each call it on a part of every buffer's first axis, if `work` (elements touched) is worth it.
        A GPU calls `on_gpu` with CuPy's arrays, or without that moves the data to the host and back.
        """
        from opsmith.runtime.planning.libraries import library_function  # which keeps it out of start-up

        outputs = (out,) if isinstance(out, Buffer) else tuple(out)
        buffers = [x for x in (*inputs, *outputs) if isinstance(x, Buffer)]
        if batched and (len({x.shape[:1] for x in buffers}) != 1 or not buffers[0].ndim):
            raise ValueError(f"a batch needs one size for every first axis, got {[list(x.shape) for x in buffers]}")
        if any(x.size for x in buffers_in(outputs)):
            fields = {"is_batched": batched, "work": sum(x.size for x in buffers) if work is None else work}
            on_gpu = None if on_gpu is None else library_function(on_gpu, self.op_name)
            plan_python_call(self, library_function(function, self.op_name), inputs, outputs, on_gpu=on_gpu, **fields)

    def on_host(self, function: Callable[..., object], x: Buffer, *, out: Buffer) -> None:
        """A `call_library` of `function(source, target)` on contiguous arrays, for calls that must always be made.

        It runs even if `out` is empty, and leaves BLAS and the function's errors as they are.
        """
        plan_python_call(self, function, [self.contiguous(x)], [out])

    def parameter(self, value: Any) -> Any:
        """Declare the next argument of the plan, given an example: a Tensor, a number, or None.

        In a live context the example is the argument.
        """
        slot = Slot(fixed=value if self._live else None)
        if not self._live:
            self._parameters.append(slot)
        if isinstance(value, Tensor):
            return self._buffer(slot, value)
        if value is None:
            return None
        return Number(slot, "bool" if isinstance(value, bool) else "int" if isinstance(value, int) else "float")

    def finish(self, results: Sequence[Buffer | None]) -> Plan:
        return Plan(self.backend, tuple(self._parameters), tuple(map(tuple, self._steps)), tuple(results))

    def append(self, launch: Launch) -> None:
        """Add a launch that is already made, as a step."""
        if self._expired and not self._expired.isdisjoint(launch.slots()):
            raise ValueError("a buffer or a number that belongs to a loop's turn is used after the loop")
        self._steps.append([launch])

    def _add(self, kind: type[Launch], inputs: tuple[Any, ...], outputs: tuple[Any, ...], **fields: Any) -> None:
        if self._guard:
            self._guard.record(inputs, outputs)
        fields |= {"skips": self._skips, "op_name": self.op_name, "origin": self._origin}
        self.append(kind(inputs=inputs, outputs=outputs, **fields))
