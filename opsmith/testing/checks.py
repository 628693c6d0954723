"""Puts one op through every check. Compiled code runs only on input for which its plain form stayed in bounds."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opsmith.runtime.core.errors import KernelCompileError, ReadOnlyError
from opsmith.runtime.core.mode import casting, handled_by
from opsmith.runtime.dtypes import DType
from opsmith.runtime.interpreter.selection import interpreted_by
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.testing import shapes
from opsmith.testing.audit import Auditor
from opsmith.testing.bodies import has_body, require_body, with_stopped_values_held
from opsmith.testing.cases import Case, named_inputs
from opsmith.testing.comparing import Array, is_finite, require_same, require_written
from opsmith.testing.derivatives import require_derivative
from opsmith.testing.programs import program_results
from opsmith.testing.references import Reference, require_reference
from opsmith.testing.samples import Unfit, fitted, has_cpu_kernel
from opsmith.testing.search import Search, dtypes_of
from opsmith.testing.trials import NoGradient, Trial, fits_in_place, keeping_random_state, on_device
from opsmith.testing.verdicts import Check, Failure, Fault, Verdict, authors_line, definition_line

_ADVICE = "give a valid call under `samples` in its spec, such as `samples : [{x : {shape : [2, 3], range : [1, 2]}}]`"
_SHAPE_WORDS = ("infer_meta", "broadcast", "reshape", "shape")


def examine(
    op: OpDefinition,
    wanted: Sequence[DType] | None = None,
    seed: int = 0,
    *,
    on_gpu: bool = False,
    reference: Reference | None = None,
) -> Verdict:
    """Check an op in those of the `wanted` dtypes that it takes, or in all that it takes. It stops at a failure."""
    verdict, reasons = Verdict(op.name), list[str]()
    with keeping_random_state(), handled_by(None), casting(None), interpreted_by(None), on_device("cpu"):
        try:
            chosen = [dtype for dtype in dtypes_of(op) if wanted is None or dtype in wanted]
        except Exception as error:  # importing the kernels runs the author's code
            message = f"its kernel cannot be loaded: {type(error).__name__}: {error}"
            return replace(verdict, failures=[Failure(op.name, Check.RUNS, message, "nothing", authors_line(error))])
        if not has_cpu_kernel(op):
            return replace(verdict, untested="it has no CPU kernel, which is what a GPU's results are checked against")
        # The widest float goes first: it is the one whose finite differences say most.
        chosen.sort(key=lambda dtype: (dtype.kind != "float", -dtype.real.itemsize))
        widest = chosen[:1] + [dtype for dtype in chosen if dtype.is_complex][:1]  # complex numbers take other code
        missed = []
        for dtype in chosen:
            before = verdict.calls
            examination = _Examination(verdict, op, dtype, reference, is_widest=dtype in widest, on_gpu=on_gpu)
            reasons += examination.run(seed)
            if verdict.failures:
                return verdict
            missed += [dtype] * (verdict.calls == before)
    if not chosen:
        verdict.untested = f"it takes none of the dtypes asked for, only {', '.join(dtypes_of(op))}"
    elif not verdict.calls:
        verdict.untested = f"no valid input was found; {_ADVICE}" + "".join(f"\n  {reason}" for reason in reasons[:1])
    elif missed:
        verdict.notes.add(f"no valid input was found in {', '.join(missed)}")
    return verdict


class _Examination:
    def __init__(
        self,
        verdict: Verdict,
        op: OpDefinition,
        dtype: DType,
        reference: Reference | None,
        *,
        is_widest: bool,
        on_gpu: bool,
    ) -> None:
        self.verdict, self.op, self.dtype, self.is_widest = verdict, op, dtype, is_widest
        self.reference, self.on_gpu = reference, on_gpu
        self._trial: Trial | None = None  # what a failure is blamed on

    def run(self, seed: int) -> list[str]:
        """Returns the reasons why inputs were passed over."""
        search, reasons, checked = Search(self.op, self.dtype, seed), [], 0
        for case in search:
            try:
                with self._blamed(case):
                    self._check(case, is_first=not checked)
                    checked += 1
            except Unfit as reason:
                reasons.append(f"given {case}: {reason}")
                search.refused_samples += [(case, reason)] * case.declared
            if self.verdict.failures or (checked >= 2 and not self.is_widest and not self.op.samples):
                return reasons
        for case, error in search.refused_samples if self.is_widest else ():
            message = f"it does not take one of its samples: {error}"
            self.verdict.failures.append(Failure(self.op.name, Check.RUNS, message, str(case), authors_line(error)))
        return reasons + [f"given {case}: {error}" for case, error in filter(None, [search.first_refusal])]

    @contextlib.contextmanager
    def _blamed(self, case: Case) -> Iterator[None]:
        self._trial = Trial(case)
        try:
            yield
        except Unfit:
            raise
        except Exception as error:
            trial, message = self._trial, str(error).removeprefix(f"{self.op.name}: ")
            if isinstance(error, Fault):
                check = error.check
            elif trial.place != "cpu":
                check, message = Check.GPU, f"{type(error).__name__}: {message}"
            elif isinstance(error, KernelCompileError):
                check = Check.COMPILED
            elif isinstance(error, ReadOnlyError):
                check = Check.MUTATION
            elif isinstance(error, ValueError) and any(word in message for word in _SHAPE_WORDS):
                check = Check.SHAPES
            else:
                check, message = Check.RUNS, f"{type(error).__name__}: {message}"
            culprit = self.op.library.ops.get(self.op.name + "_grad" * trial.order, self.op)
            line = getattr(error, "line", None) or authors_line(error)
            line = line or definition_line(culprit, of_infer_meta=check is Check.SHAPES) or definition_line(self.op)
            if check is not Check.GRADIENT:
                message = ("in its gradient, " if trial.order else "in place, " if trial.inplace else "") + message
            self.verdict.failures.append(Failure(self.op.name, check, message, str(trial.case), line))

    def _check(self, case: Case, *, is_first: bool) -> None:
        op, done = self.op, self.verdict.checks
        if op.kernels:
            shapes.require_swept_shape(case)
        case = fitted(case)
        forward = self._compare(Trial(case))
        if has_body(op):
            require_body(Trial(case), forward, self.dtype)
            done.add(Check.REFERENCE)
        if self.reference is not None:
            require_reference(Trial(case), forward, self.reference, self.dtype)
            done.add(Check.REFERENCE)
        if op.kernels:
            shapes.require_unknown_sizes(case)
        self._in_program(Trial(case), forward)
        done |= {Check.SHAPES, Check.BOUNDS, Check.WRITTEN, Check.MUTATION, Check.COMPILED, Check.PROGRAM}
        self.verdict.calls += 1
        if op.name.endswith("_"):
            return
        if any(output.inplace for output in op.outputs) and fits_in_place(op, Trial(case).inputs(), forward):
            inplace = self._compare(Trial(case, inplace=True))
            stored = {name: array.astype(inplace.get(name, array).dtype) for name, array in forward.items()}
            require_same(Check.MUTATION, inplace, stored, ("in place", "out of place"), self.dtype)
        for order in (1, 2) if is_first and self.is_widest else (1,):
            if by := self._differentiable(case, order):
                self._differentiate(Trial(case, order, by))

    def _differentiate(self, trial: Trial) -> None:
        gradients = self._compare(trial)
        if self.is_widest and not self.dtype.is_half:
            held = with_stopped_values_held(trial) if has_body(self.op) else None
            if held is None or trial.order == 1:  # differences of a gradient would move the stopped values too
                require_derivative(trial, gradients, held)
            self.verdict.checks.add(Check.GRADIENT)
        elif self.is_widest:
            self.verdict.notes.add("finite differences need float32 or float64, so the gradient is not checked")
        if trial.order == 1 and self.is_widest:
            self._in_program(trial, gradients)

    def _compare(self, trial: Trial) -> dict[str, Array]:
        """Run as plain Python over two kinds of undefined memory, and only then compiled."""
        self._trial, auditor = trial, Auditor(0)
        plain = trial.audited(auditor)
        require_written(plain, trial.audited(Auditor(0xFF)))
        self.verdict.notes |= {
            f"{name} cannot run as plain Python, so its bounds are unchecked" for name in auditor.unseen
        }
        compiled = trial.arrays()
        require_same(Check.COMPILED, compiled, plain, ("compiled", "as plain Python"), self.dtype)
        if self.on_gpu and "SideEffectTrait" not in self.op.traits:
            self._trial = replace(trial, place="cuda")
            require_same(Check.GPU, self._trial.arrays(), compiled, ("on the GPU", "on the CPU"), self.dtype)
            self._trial = trial
            self.verdict.checks.add(Check.GPU)
        return compiled

    def _in_program(self, trial: Trial, eager: dict[str, Array]) -> None:
        if is_finite(eager):
            require_same(Check.PROGRAM, program_results(trial), eager, ("in a program", "eagerly"), self.dtype)

    def _differentiable(self, case: Case, order: int) -> tuple[str, ...]:
        """The inputs for which the specs give a gradient of this order."""
        found = []
        for name, draw in named_inputs(self.op, case.values):
            if draw.dtype.is_inexact:
                self._trial = Trial(case, order, (name,))
                with contextlib.suppress(NoGradient):
                    found += [name] * bool(self._trial.audited(Auditor(0)))
        return tuple(found)
