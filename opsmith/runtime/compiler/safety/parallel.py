"""Decides whether a kernel's `prange` loop can be split over threads.

Each thread runs the whole function on a share of the loop. That is sound if the statements before the loop write
nothing and read nothing that the loop writes, none follow it, and no turn touches an element that another writes.
"""

from __future__ import annotations

import ast
import functools
import itertools
import types
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from opsmith.runtime.compiler.names import helper_function, is_prange
from opsmith.runtime.compiler.operands import Argument
from opsmith.runtime.compiler.safety.accesses import Access, Accesses, Local, Use
from opsmith.runtime.compiler.safety.dependence import never_meet
from opsmith.runtime.compiler.safety.parameters import (
    USUAL,
    WORKSPACE,
    LaunchFacts,
    specialized_tree,
    symbolic_parameters,
)
from opsmith.runtime.compiler.source import syntax_tree
from opsmith.runtime.compiler.translate import local_names, resolve
from opsmith.runtime.core.errors import SerialLoopWarning
from opsmith.runtime.plans.marks import Kernel

_COMMUTING = (Use.READ, Use.ATOMIC_ADD, Use.ATOMIC_MAX)  # each with its own kind


@dataclass(frozen=True)
class Verdict:
    """The loop to split, or else why a `prange` runs serially, and its line within the kernel. Neither, if none."""

    loop: ast.For | None = None
    offset: int = 0
    reason: str = ""


def find_parallel_loop(
    kernel: Kernel, tree: ast.FunctionDef, arguments: tuple[Argument, ...], facts: LaunchFacts = USUAL
) -> Verdict:
    """`tree` is the kernel's definition, specialised for `arguments`."""
    uses = [(f, node) for f, t in with_helpers(kernel.function, tree) for node in _pranges(f, t)]
    if not uses:
        return Verdict()
    owner, last = uses[-1]
    loop = next((s for s in tree.body if isinstance(s, ast.For) and s.iter is last), None)
    if len(uses) > 1:
        reason = "it is not the kernel's only prange"
    elif loop is None:
        reason = "it is not a loop at the top level of the kernel"
    elif loop.orelse or any(not isinstance(s, (ast.Return, ast.Pass)) for s in tree.body[tree.body.index(loop) + 1 :]):
        reason = "statements follow it"
    elif _ends_early(loop.body, can_break=True):
        reason = "it can end early"
    elif kernel.check_races:
        reason = _obstacle(Accesses(kernel.function, tree, symbolic_parameters(kernel, tree, arguments, facts), loop))
    else:
        reason = ""
    code = kernel.function.__code__
    offset = last.lineno - code.co_firstlineno if owner.__code__.co_filename == code.co_filename else 0
    return Verdict(None, offset, reason) if reason else Verdict(loop)


@functools.lru_cache(maxsize=4096)
def can_split(kernel: Kernel, arguments: tuple[Argument, ...], facts: LaunchFacts) -> bool:
    """Whether a launch has a loop to split. It warns if there is a `prange` that cannot be."""
    verdict = find_parallel_loop(kernel, specialized_tree(kernel, arguments), arguments, facts)
    if verdict.reason and not facts.empty:
        warn_serial(kernel, verdict.offset, verdict.reason)
    return verdict.loop is not None


def warn_serial(kernel: Kernel, offset: int, reason: str) -> None:
    message, code = f"the prange loop of {kernel.name} runs on one thread, because {reason}", kernel.function.__code__
    line = code.co_firstlineno + offset
    warnings.warn_explicit(message, SerialLoopWarning, code.co_filename, line, kernel.function.__module__)


def _obstacle(accesses: Accesses) -> str:
    if accesses.obscure:
        return f"what `{accesses.obscure[0]}` touches is unknown"
    shared = [access for access in accesses.found if access.region.root != WORKSPACE]
    if any(not (x.in_loop or x.use is Use.READ or isinstance(x.region.root, Local)) for x in shared):
        return "a statement before it writes to an array"
    if accesses.carried:
        return f"it carries {accesses.carried[0]!r} from one turn to the next"
    first = next((x for x in accesses.found if x.region.root == WORKSPACE and x.in_loop), None)
    if first is not None and (first.use is Use.READ or first.is_conditional):
        return "a turn may read what an earlier one left in the workspace"
    # Each thread prepares the kernel's own arrays for itself.
    seen = list({(x.region, x.use): x for x in shared if x.in_loop or not isinstance(x.region.root, Local)}.values())
    writes = [access for access in seen if access.use is not Use.READ]
    for write, other in (*zip(writes, writes, strict=True), *itertools.product(writes, seen)):
        commutes = write.use is other.use and write.use in _COMMUTING
        if not commutes and not never_meet(write.region, other.region, accesses.turn, accesses.arithmetic):
            return _conflict(write, other)
    return ""


def _conflict(write: Access, other: Access) -> str:
    if other is write:
        return f"several of its turns may update {write.text}"
    if not other.in_loop:
        return f"{other.text} is read before it, and a turn may write that as {write.text}"
    return f"one turn may touch {other.text} while another writes {write.text}"


def _ends_early(nodes: Iterable[ast.AST], *, can_break: bool) -> bool:
    for node in nodes:
        if isinstance(node, ast.Return) or (can_break and isinstance(node, ast.Break)):
            return True
        if isinstance(node, (ast.For, ast.While)):
            if _ends_early(node.body, can_break=False) or _ends_early(node.orelse, can_break=can_break):
                return True
        elif not isinstance(node, ast.FunctionDef) and _ends_early(ast.iter_child_nodes(node), can_break=can_break):
            return True
    return False


def with_helpers(
    function: types.FunctionType, tree: ast.FunctionDef
) -> Iterator[tuple[types.FunctionType, ast.FunctionDef]]:
    pending, seen = [(function, tree)], {function}
    while pending:
        function, tree = pending.pop()
        yield function, tree
        names = local_names(tree)
        for node in _nodes(tree.body):
            helper = helper_function(resolve(function, node.func, names)) if isinstance(node, ast.Call) else None
            if helper and helper not in seen:
                seen.add(helper)
                pending.append((helper, syntax_tree(helper)))


def _nodes(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def _pranges(function: types.FunctionType, tree: ast.FunctionDef) -> list[ast.Call]:
    names = local_names(tree)
    return [n for n in ast.walk(tree) if isinstance(n, ast.Call) and is_prange(resolve(function, n.func, names))]
