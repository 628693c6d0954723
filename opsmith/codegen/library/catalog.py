"""Finds the marked function that a spec names, and says what is wrong if there is not exactly one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from opsmith.codegen.findings import Findings
from opsmith.codegen.library.scan import Mark, Marked, Scan
from opsmith.codegen.specs import python_name

KERNEL_MARKS = (Mark.ELEMENTWISE, Mark.ARRAYWISE, Mark.KERNEL, Mark.LOWERING, Mark.VIEW)


class Catalog:
    """The marked functions of a library, by the names that specs use."""

    def __init__(self, scan: Scan, findings: Findings) -> None:
        self.complete = scan.complete
        self._scan, self._findings = scan, findings
        self._by_name: defaultdict[str, list[Marked]] = defaultdict(list)
        for function in scan.marked:
            self._by_name[function.name].append(function)

    def find(self, name: str, marks: Sequence[Mark]) -> list[Marked]:
        """The functions of that name with one of `marks`: at most one for each back end."""
        found: list[Marked] = []
        candidates = [function for function in self._named(name) if function.mark in marks]
        for function in candidates:
            if twin := next((other for other in found if _overlap(function, other)), None):
                where = f"{twin.location.path}:{twin.location.line}"
                backend = f" for the back end '{twin.backend}'" if twin.backend and function.backend else ""
                self._findings.error(function.location, f"'{name}' is already defined{backend} at {where}")
                continue
            found.append(function)
            if function.hidden_by and not any(
                other.location == function.hidden_by and _overlap(function, other) for other in candidates
            ):
                self._report_hidden(function)
        return found

    def names(self, marks: Sequence[Mark]) -> list[str]:
        return [function.name for function in self._scan.marked if function.mark in marks]

    def explain(self, name: str, marks: Sequence[Mark]) -> str | None:
        """Why a function of that name does not count, if there is one."""
        wanted = " or ".join(filter(None, [", ".join(map(str, marks[:-1])), str(marks[-1])]))
        if location := self._scan.unmarked.get(python_name(name)):
            return f"at {location.path}:{location.line} has no mark; mark it {wanted}, from opsmith.runtime"
        for other in self._named(name):
            return f"at {other.location.path}:{other.location.line} is marked {other.mark}, not {wanted}"
        return None

    def _named(self, name: str) -> list[Marked]:
        return self._by_name.get(name) or self._by_name.get(python_name(name), [])

    def _report_hidden(self, function: Marked) -> None:
        message = f"this definition hides the {function.mark} function on line {function.location.line}"
        if any(other.mark is Mark.COMPOSITE for other in self._named(function.name)):
            message += f'; give the rule another name and mark it @composite("{function.name}")'
        elif sum(other.mark is Mark.KERNEL for other in self._named(function.name)) > 1:
            message += f'; give it another name, and add name="{function.name}" to its mark'
        self._findings.error(function.hidden_by or function.location, message)


def _overlap(a: Marked, b: Marked) -> bool:
    return a.backend is None or b.backend is None or a.backend == b.backend
