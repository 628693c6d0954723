"""What the checks find, and how it reads."""

from __future__ import annotations

import linecache
import sysconfig
import traceback
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from opsmith.runtime.ops.definition import OpDefinition

_PACKAGE = Path(__file__).resolve().parents[1]
_NOT_THE_AUTHOR = (
    *(str(_PACKAGE / name) for name in ("runtime", "testing", "generated", "autograd", "static")),
    *(str(Path(sysconfig.get_path("platlib"), name)) for name in ("numpy", "numba", "ml_dtypes")),
    "[derived",
)
Line = tuple[str, int]


class Check(StrEnum):
    RUNS = "runs"
    SHAPES = "shapes"
    BOUNDS = "bounds"
    WRITTEN = "written"
    MUTATION = "mutation"
    COMPILED = "compiled"
    REFERENCE = "reference"
    GRADIENT = "gradient"
    PROGRAM = "program"
    GPU = "gpu"


class Fault(Exception):
    """Raised where a check fails."""

    def __init__(self, check: Check, message: str, line: Line | None = None) -> None:
        super().__init__(message)
        self.check, self.line = check, line


@dataclass(frozen=True, slots=True)
class Failure:
    op: str
    check: Check
    message: str
    given: str
    line: Line | None

    def __str__(self) -> str:
        where = f"{self.line[0]}:{self.line[1]}: " if self.line else ""
        source = f"\n    {linecache.getline(*self.line).strip()}" if self.line else ""
        return f"{where}error: {self.op} fails the {self.check} check: {self.message}{source}\n  given {self.given}"


@dataclass(slots=True)
class Verdict:
    """The outcome for one op. `untested` says why no valid input was found, if none was."""

    op: str
    calls: int = 0
    checks: set[Check] = field(default_factory=set)
    failures: list[Failure] = field(default_factory=list)
    untested: str | None = None
    notes: set[str] = field(default_factory=set)

    @property
    def passed(self) -> bool:
        return not self.failures and self.untested is None

    def problems(self) -> list[str]:
        untested = [] if self.untested is None else [f"error: {self.op} is untested: {self.untested}"]
        return [*map(str, self.failures), *untested]


def authors_line(error: BaseException) -> Line | None:
    """The innermost line of a traceback that the op's author wrote."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(_NOT_THE_AUTHOR) and Path(frame.filename).parent.name != "generated":
            return frame.filename, frame.lineno or 1
    return None


def is_deliberate(error: BaseException) -> bool:
    """Whether the op refused its input on purpose: by a `raise` of the author's, or through a helper for shapes."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    if last.filename == str(_PACKAGE / "runtime" / "core" / "meta.py"):
        return last.name != "__init__"
    return authors_line(error) == (last.filename, last.lineno) and (last.line or "").startswith("raise ")


def definition_line(op: OpDefinition, *, of_infer_meta: bool = False) -> Line | None:
    """Where the function that computes an op starts, or its infer_meta function if that is the author's own."""
    functions = (op.infer_meta,) * of_infer_meta + (*op.kernels, op.composite)
    for function in functions:
        if function and function.module and function.module.startswith("."):
            loaded = op.library.load(function, op.name, "function")
            code = getattr(loaded, "function", loaded).__code__
            decorated = linecache.getline(code.co_filename, code.co_firstlineno).startswith("@")
            return code.co_filename, code.co_firstlineno + decorated
    return None
