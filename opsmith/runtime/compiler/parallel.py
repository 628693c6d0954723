"""Decides whether a kernel's `prange` loop can be split over threads.

Each thread runs the whole function on a share of the loop. That is sound if the statements before the
loop write nothing, none follow it, and no turn of the loop depends on another.
"""

from __future__ import annotations

import ast
import re
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from opsmith.runtime.compiler.names import helper_function, is_prange
from opsmith.runtime.compiler.source import syntax_tree
from opsmith.runtime.compiler.translate import local_names, resolve

_WRITING_CALLS = frozenset({"fill", "sort", "partition", "put", "copyto", "fill_diagonal", "shuffle"})
_ALL, _NOTHING = frozenset({"quotient", "remainder"}), frozenset[str]()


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
    if shared := _shared_accumulator(function, tree, loop):
        return f"several of its turns may update {shared}"
    if neighbour := _neighbour(loop):
        return f"it reads {neighbour}, which another turn writes"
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
    updated = [node.target for node in ast.walk(loop) if isinstance(node, ast.AugAssign)]
    read = {n.id for n in ast.walk(loop) if isinstance(n, ast.Name) and (isinstance(n.ctx, ast.Load) or n in updated)}
    return carried & read


def _breaks(statements: list[ast.stmt]) -> bool:
    return any(isinstance(s, ast.Break) or (isinstance(s, ast.If) and _breaks(s.body + s.orelse)) for s in statements)


class _Places:
    """What each name in a loop tells of the turn that it belongs to: all, a quotient, a remainder, or nothing."""

    def __init__(self, loop: ast.For) -> None:
        self.turns = _names(loop.target)
        self.indices = dict.fromkeys(self.turns, _ALL)
        self.arrays: dict[str, frozenset[str]] = {}
        self.counters: set[str] = set()  # of inner loops that are the same in every turn
        self.has_step = isinstance(loop.iter, ast.Call) and len(loop.iter.args) > 2

    def of_index(self, node: ast.AST) -> frozenset[str]:
        if isinstance(node, ast.Name):
            return self.indices.get(node.id, _NOTHING)
        if isinstance(node, ast.Subscript):  # an index that is looked up can repeat
            return _NOTHING
        found = _NOTHING.union(*map(self.of_index, ast.iter_child_nodes(node)))
        if not (found and isinstance(node, ast.BinOp)) or self.has_step:
            return found
        if isinstance(node.op, (ast.FloorDiv, ast.RShift, ast.Mod, ast.BitAnd)) and found == _ALL:
            return frozenset({"quotient" if isinstance(node.op, (ast.FloorDiv, ast.RShift)) else "remainder"})
        sides = {side.id if isinstance(side, ast.Name) else "" for side in (node.left, node.right)}
        slides = isinstance(node.op, (ast.Add, ast.Sub)) and sides & self.counters and sides & self.turns
        return _NOTHING if slides else found

    def of_array(self, node: ast.expr) -> frozenset[str]:
        if isinstance(node, ast.Subscript):
            return self.of_index(node.slice) | self.of_array(node.value)
        return self.arrays.get(node.id, _NOTHING) if isinstance(node, ast.Name) else _ALL

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                self.assign(*pair)
            return
        index, array = self.of_index(value), self.of_array(value)
        for name in _assigned([target]):
            self.indices[name] = self.indices.get(name, _NOTHING) | index
            self.arrays[name] = self.arrays.get(name, _NOTHING) | array


def _shared_accumulator(function: types.FunctionType, tree: ast.FunctionDef, loop: ast.For) -> str:
    """An element that is read and written back, and whose place does not follow from the loop variable."""
    places, slices = _Places(loop), set[str]()
    guarded = {inner for node in _nodes(loop.body) if isinstance(node, ast.If) for inner in ast.walk(node)}
    for node in sorted((n for n in _nodes(loop.body) if isinstance(n, ast.stmt)), key=lambda n: n.lineno):
        if isinstance(node, ast.For):
            if places.of_index(node.iter):
                places.indices |= dict.fromkeys(_names(node.target), _ALL)
            else:
                places.counters |= _names(node.target)
        elif isinstance(node, ast.Assign):
            for target in node.targets:
                places.assign(target, node.value)
            if isinstance(node.value, ast.Subscript) and isinstance(node.value.slice, ast.Slice):
                slices |= _assigned(node.targets)
        updated = _updated(node, loop)
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name) and node.target.id in slices:
            updated = [node.target]
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and not places.of_index(node.value):
            updated = _updated_by_helper(function, tree, node.value)
        for target in updated:
            place = places.of_array(target)
            if place != _ALL and not (place and node in guarded):  # a test may single out the rest of the turn
                return ast.unparse(target)
    return ""


def _updated(node: ast.AST, scope: ast.For | ast.FunctionDef) -> list[ast.expr]:
    """The elements that a statement writes, of those that are also read."""
    if isinstance(node, ast.AugAssign):
        return [node.target] if isinstance(node.target, ast.Subscript) else []
    targets = node.targets if isinstance(node, ast.Assign) else []
    return [t for t in targets if isinstance(t, ast.Subscript) and ast.unparse(t) in _elements(scope, ast.Load)]


def _updated_by_helper(function: types.FunctionType, tree: ast.FunctionDef, call: ast.Call) -> list[ast.expr]:
    if not (helper := helper_function(resolve(function, call.func, local_names(tree)))):
        return []
    inner = syntax_tree(helper)
    updated = [target for node in ast.walk(inner) for target in _updated(node, inner)]
    names = {ast.unparse(target).partition("[")[0] for target in updated}
    return [value for parameter, value in zip(inner.args.args, call.args, strict=False) if parameter.arg in names]


def _neighbour(loop: ast.For) -> str:
    """An element such as `out[i - 1]` that is read, in a loop that writes `out[i]`."""
    turn, written = ast.unparse(loop.target), _elements(loop, ast.Store)
    if isinstance(loop.iter, ast.Call) and len(loop.iter.args) > 2:
        return ""
    for text in sorted(_elements(loop, ast.Load)):
        if (own := re.sub(rf"(?<=[\[ ]){turn} [-+] \d+(?=[\],])", turn, text)) != text and own in written:
            return text
    return ""


def _elements(scope: ast.For | ast.FunctionDef, use: type) -> set[str]:
    return {ast.unparse(n) for n in _nodes(scope.body) if isinstance(n, ast.Subscript) and isinstance(n.ctx, use)}
