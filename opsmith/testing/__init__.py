"""Checks an op library against its own specs, from pytest. `opsmith test` runs the same checks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from opsmith.codegen.errors import LibraryError, UsageError
from opsmith.loading import Source, dtype_list, forward_ops, load_library
from opsmith.runtime.backend import as_place
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.testing.checks import examine
from opsmith.testing.references import Reference, validate_references
from opsmith.testing.samples import calls_for

__all__ = ["calls_for", "check_library", "check_op", "op_names"]


def check_library(
    library: Source,
    *,
    ops: Sequence[str] | None = None,
    dtypes: Sequence[object] | None = None,
    seed: int = 0,
    device: str = "cpu",
    references: Mapping[str, Reference] | None = None,
) -> None:
    """Check the ops of a library, given its package name or its folder.

    Raises AssertionError if one fails, or is untested because no valid input was found for it. With
    `device="gpu"`, each call is also made on the GPU and must give the CPU's results. `references` maps
    the names of ops to NumPy functions whose results they must give.
    """
    __tracebackhide__ = True
    try:
        chosen, wanted = _ops(library, ops), dtype_list(dtypes)
        references = references or {}
        validate_references(references, chosen)
    except UsageError as error:
        raise ValueError(str(error)) from None
    on_gpu = as_place(device).is_gpu_place()
    verdicts = [examine(op, wanted, seed, on_gpu=on_gpu, reference=references.get(op.name)) for op in chosen]
    if on_gpu:
        from opsmith.testing.cuda_build import check_cuda_builds  # its child process must not find it imported

        check_cuda_builds(library, chosen, verdicts, wanted)
    _require_none(problem for verdict in verdicts for problem in verdict.problems())


def check_op(
    library: Source,
    name: str,
    *,
    dtypes: Sequence[object] | None = None,
    seed: int = 0,
    device: str = "cpu",
    reference: Reference | None = None,
) -> None:
    """`check_library` for one op, with its in-place form and its gradients, and against `reference` if given."""
    __tracebackhide__ = True
    references = None if reference is None else {name: reference}
    check_library(library, ops=[name], dtypes=dtypes, seed=seed, device=device, references=references)


def op_names(library: Source) -> list[str]:
    """The names to give `check_op`, for `pytest.mark.parametrize`."""
    try:
        return [op.name for op in _ops(library, None)]
    except UsageError as error:
        raise ValueError(str(error)) from None


def _ops(library: Source, names: Sequence[str] | None) -> list[OpDefinition]:
    try:
        ops = forward_ops(load_library(library), names)
    except LibraryError as error:
        raise AssertionError(str(error)) from error.__cause__
    if not ops:
        raise AssertionError(f"there are no ops to check in {library}")
    return ops


def _require_none(problems: Iterable[str]) -> None:
    __tracebackhide__ = True
    if found := list(problems):
        raise AssertionError("\n\n".join(found))
