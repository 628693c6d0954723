"""Decides whether a kernel's `prange` loop can be split over threads.

Each thread runs the whole function on a share of the loop. That is sound if the statements before the
loop write nothing, none follow it, and no turn of the loop depends on another.
"""

from __future__ import annotations

import ast
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from opsmith.runtime.compiler.names import helper_function, is_prange
from opsmith.runtime.compiler.source import syntax_tree
from opsmith.runtime.compiler.translate import local_names, resolve

_WRITING_CALLS = frozenset({"fill", "sort", "partition", "put", "copyto", "fill_diagonal", "shuffle"})


@dataclass(frozen=True)
class Verdict:
    """The loop to split, or else the `prange` that runs serially and why. Neither, if there is none."""

    loop: ast.For | None = None
    filename: str = ""
    line: int = 0
    reason: str = ""


def find_parallel_loop(function: types.FunctionType, tree: ast.FunctionDef) -> Verdict:
    uses = [(f, node) for f, t in _with_helpers(function, tree) for node in _pranges(f, t)]
    if not uses:
        return Verdict()
    owner, last = uses[-1]
    loop = next((s for s in tree.body if isinstance(s, ast.For) and s.iter is last), None)
    if len(uses) > 1:
        reason = "it is not the kernel's only prange"
    elif loop is None:
        reason = "it is not a loop at the top level of the kernel"
    else:
        reason = _obstacle(function, tree, loop)
    return Verdict(None, owner.__code__.co_filename, last.lineno, reason) if reason else Verdict(loop)


def _obstacle(function: types.FunctionType, tree: ast.FunctionDef, loop: ast.For) -> str:
    position = tree.body.index(loop)
    before, after = tree.body[:position], tree.body[position + 1 :]
    if loop.orelse or any(not isinstance(s, (ast.Return, ast.Pass)) for s in after):
        return "statements follow it"
    parameters = {argument.arg for argument in tree.args.args}
    holder = ast.FunctionDef(**{**vars(tree), "body": before})
    if any(_writes(t) for _, t in _with_helpers(function, holder)):
        return "a statement before it writes to an array"
    outer = _assigned(before) | parameters
    if carried := sorted(outer & _read_before_set(loop)):
        return f"it carries {carried[0]!r} from one turn to the next"
    if any(isinstance(node, ast.Return) for node in ast.walk(loop)) or _breaks(loop.body):
        return "it can end early"
    if shared := _shared_accumulator(loop):
        return f"several of its turns may update {shared}"
    return ""


def _with_helpers(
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


def _writes(tree: ast.FunctionDef) -> bool:
    for node in _nodes(tree.body):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            return True
        # `a += b` writes if `a` is an array, and a call whose result is dropped exists for its effect.
        if isinstance(node, ast.AugAssign) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
            return True
        if isinstance(node, ast.Attribute) and node.attr in _WRITING_CALLS:
            return True
    return False


def _assigned(statements: Iterable[ast.AST]) -> set[str]:
    return {n.id for n in _nodes(statements) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def _names(node: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}


def _read_before_set(loop: ast.For) -> set[str]:
    """Names that the loop assigns, but not unconditionally before their first use in a turn."""
    changing, fresh, carried = _assigned(loop.body), _names(loop.target), set[str]()
    for statement in loop.body:
        if isinstance(statement, ast.Assign):
            carried |= (_names(statement.value) & changing) - fresh
            fresh |= _assigned(statement.targets)
        elif isinstance(statement, ast.For):
            carried |= (_names(statement) & changing) - fresh - _names(statement.target)
        else:
            carried |= (_names(statement) & changing) - fresh
    return carried


def _breaks(statements: list[ast.stmt]) -> bool:
    return any(isinstance(s, ast.Break) or (isinstance(s, ast.If) and _breaks(s.body + s.orelse)) for s in statements)


def _shared_accumulator(loop: ast.For) -> str:
    """An element that is read and written back, and whose place does not follow from the loop variable."""
    own = _names(loop.target)

    def follows(node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return node.id in own
        if isinstance(node, ast.Subscript):  # an index that is looked up can repeat
            return False
        return any(map(follows, ast.iter_child_nodes(node)))

    def is_private(target: ast.expr) -> bool:
        if isinstance(target, ast.Subscript):
            return follows(target.slice) or is_private(target.value)
        return not isinstance(target, ast.Name) or target.id in private

    private: set[str] = set()
    for node in sorted((n for n in _nodes(loop.body) if isinstance(n, ast.stmt)), key=lambda n: n.lineno):
        if isinstance(node, ast.For) and follows(node.iter):
            own |= _names(node.target)
        elif isinstance(node, ast.Assign):
            names = _assigned(node.targets)
            own |= names if follows(node.value) else set()
            private |= names if is_private(node.value) else set()
        targets = node.targets if isinstance(node, ast.Assign) else []
        targets = [node.target] if isinstance(node, ast.AugAssign) else [t for t in targets if _is_read(t, loop)]
        for target in targets:
            if isinstance(target, ast.Subscript) and not is_private(target):
                return ast.unparse(target)
    return ""


def _is_read(target: ast.expr, loop: ast.For) -> bool:
    text = ast.unparse(target)
    loads = (n for n in _nodes(loop.body) if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Load))
    return any(ast.unparse(node) == text for node in loads)
