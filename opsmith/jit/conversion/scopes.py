"""What a function's syntax says about its names: which it binds, which closures see, and where each is live."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
LOOPS = (ast.For, ast.While)
Names = frozenset[str]


def mangle(node: ast.AST, owner: str) -> None:
    """Spell out private names as the compiler does inside the class `owner`."""

    def spelled(name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__") and owner.strip("_")
        return f"_{owner.lstrip('_')}{name}" if is_private else name

    if isinstance(node, (ast.Global, ast.Nonlocal)):
        node.names = list(map(spelled, node.names))
    elif not isinstance(node, (ast.keyword, ast.alias)):
        for field in ("id", "attr", "arg", "name"):
            if isinstance(name := getattr(node, field, None), str):
                setattr(node, field, spelled(name))
    for child in ast.iter_child_nodes(node):
        mangle(child, node.name if isinstance(node, ast.ClassDef) and child in node.body else owner)


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that are not inside a nested function or class, or a comprehension's target."""
    for node in roots:
        yield node
        if isinstance(node, ast.comprehension):
            yield from own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            yield from own_nodes(ast.iter_child_nodes(node))


def bound_names(roots: Iterable[ast.AST]) -> Names:
    names: set[str | None] = set()
    for node in own_nodes(roots):
        if isinstance(node, ast.Name):
            names.add(None if isinstance(node.ctx, ast.Load) else node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        else:
            names.add(getattr(node, "name", None) or getattr(node, "rest", None))
    return frozenset(filter(None, names))


def declared(roots: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> Names:
    return frozenset(name for node in roots if isinstance(node, kind) for name in node.names)


def read_names(*roots: ast.AST | None) -> Names:
    nodes = [node for root in roots if root is not None for node in ast.walk(root)]
    updated = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
    return frozenset(
        node.id for node in nodes if isinstance(node, ast.Name) and (type(node.ctx) is not ast.Store or node in updated)
    )


def captured_names(body: Sequence[ast.stmt]) -> Names:
    """The names that closures may read at any later time."""
    nodes = list(own_nodes(body))
    consumed = [argument for node in nodes if isinstance(node, ast.Call) for argument in node.args]
    lazy = [node for node in nodes if isinstance(node, ast.GeneratorExp) and node not in consumed]
    return read_names(*lazy, *(node for node in nodes if isinstance(node, (*FUNCTIONS, ast.ClassDef))))


def may_jump(statements: Iterable[ast.AST], kinds: tuple[type, ...] = (ast.Return, ast.Break, ast.Continue)) -> bool:
    """Whether a return, break or continue in them can skip what follows them."""
    for node in statements:
        if isinstance(node, LOOPS):
            found = may_jump(node.body, (ast.Return,)) or may_jump(node.orelse, kinds)
        else:
            is_scope = isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.expr))
            found = isinstance(node, kinds) or (not is_scope and may_jump(ast.iter_child_nodes(node), kinds))
        if found:
            return True
    return False


class Live(NamedTuple):
    """The names that may still be read, for each way of leaving a statement. The order is that of the jump codes."""

    onward: Names = frozenset()
    continued: Names = frozenset()
    broken: Names = frozenset()
    returned: Names = frozenset()  # also holds what an exception handler reads, so it is live everywhere

    def then(self, names: Names) -> Live:
        return self._replace(onward=names)


class Liveness:
    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Live] = {}
        self.turn: dict[ast.stmt, Live] = {}  # at the end of a loop's body
        self._block(body, Live())

    def _block(self, body: Sequence[ast.stmt], live: Live) -> Names:
        for node in reversed(body):
            self.after[node] = live
            live = live.then(self._before(node, live) | live.returned)
        return live.onward

    def _before(self, node: ast.stmt, live: Live) -> Names:
        match node:
            case ast.Return() | ast.Raise():
                return read_names(node)
            case ast.Break():
                return live.broken
            case ast.Continue():
                return live.continued
            case ast.If():
                return read_names(node.test) | self._block(node.body, live) | self._block(node.orelse, live)
            case ast.While() | ast.For():
                return self._loop(node, live)
            case ast.With():
                return read_names(*node.items) | self._block(node.body, live)
            case ast.Match():
                cases = (self._block(case.body, live) for case in node.cases)
                return read_names(node).union(live.onward, *cases)
            case ast.Try() | ast.TryStar():
                self._block(node.finalbody, Live(*(names | live.broken | live.continued for names in live)))
                live = Live(*(names | read_names(*node.finalbody) for names in live))
                handled = read_names(*node.handlers).union(*(self._block(one.body, live) for one in node.handlers))
                inner = live.then(self._block(node.orelse, live))
                return self._block(node.body, Live(*(names | handled for names in inner)))
            case ast.Assign():
                return (live.onward - bound_names(node.targets)) | read_names(node)
        return live.onward | read_names(node)

    def _loop(self, node: ast.While | ast.For, live: Live) -> Names:
        head = self._block(node.orelse, live)
        if isinstance(node, ast.While):
            is_endless = isinstance(node.test, ast.Constant) and node.test.value
            head, bound = read_names(node.test) | (live.returned if is_endless else head), Names()
        else:
            head, bound = head | read_names(node.target), bound_names([node.target])
        while True:
            self.turn[node] = Live(head, head, live.onward, live.returned)
            wider = head | (self._block(node.body, self.turn[node]) - bound)
            if wider == head:
                return head | read_names(getattr(node, "iter", None))
            head = wider
