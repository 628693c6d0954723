"""Branches and loops that are decided when a program runs. In eager mode they are plain Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.core.nesting import flatten_nest, rebuild_nest
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ir import control
from opsmith.runtime.ir.builder import appending_to
from opsmith.runtime.tensor import Tensor, TensorBase

T = TypeVar("T")
Branch = Callable[[], T]


def cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
    return_names: None = None,
) -> Any:
    """The result of `true_fn()` if the one-element tensor `pred` is true, and else of `false_fn()`.

    Both must return the same nesting of tensors or numbers, with the same dtypes and ranks.
    """
    if return_names is not None:
        raise NotImplementedError("cond: return_names is not supported")
    branches = [_callable(true_fn, "cond: true_fn"), _callable(false_fn, "cond: false_fn")]
    if in_dynamic_mode() or not isinstance(pred, TensorBase):
        return branches[not pred]()
    blocks, outcomes = [control.new_region(), control.new_region()], []
    try:
        for block, branch in zip(blocks, branches, strict=True):
            with appending_to(block):
                outcomes.append(flatten_nest(branch()))
        (when_true, nesting), (when_false, other) = outcomes
        if nesting != other:
            raise ValueError(f"cond: the branches must return the same nesting, got {nesting} and {other}")
        varying = [i for i, pair in enumerate(zip(when_true, when_false, strict=True)) if not _same_constant(*pair)]
        chosen = [[_carried(side[i], "cond: a branch") for i in varying] for side in (when_true, when_false)]
    except BaseException:
        control.discard(*blocks)
        raise
    results = named(control.build_if(pred, blocks[0], chosen[0], blocks[1], chosen[1]), name)
    leaves = dict(enumerate(when_true)) | dict(zip(varying, results, strict=True))
    return rebuild_nest(nesting, list(leaves.values()))


def case(
    pred_fn_pairs: Sequence[tuple[Tensor, Branch[T]]], default: Branch[T] | None = None, name: str | None = None
) -> T:
    """The result of the first function whose `pred` is true. If none is, that of `default`, or else of the last."""
    if not isinstance(pred_fn_pairs, (list, tuple)) or not pred_fn_pairs:
        raise TypeError(f"case: pred_fn_pairs must be a non-empty list, got {pred_fn_pairs!r}")
    for pair in pred_fn_pairs:
        if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], TensorBase) and callable(pair[1])):
            raise TypeError(f"case: a branch must be a tuple of a tensor and a function, got {pair!r}")
    pairs = list(pred_fn_pairs)
    otherwise = pairs.pop()[1] if default is None else _callable(default, "case: default")
    for position, (pred, branch) in reversed(list(enumerate(pairs))):
        otherwise = functools.partial(cond, pred, branch, otherwise, None if position else name)
    return cast(T, otherwise())


def switch_case(
    branch_index: Tensor,
    branch_fns: Mapping[int, Branch[T]] | Sequence[tuple[int, Branch[T]]] | Sequence[Branch[T]],
    default: Branch[T] | None = None,
    name: str | None = None,
) -> T:
    """The result of the function that has this index. If none has, that of `default`, or else of the highest."""
    if not isinstance(branch_index, TensorBase) or branch_index.dtype.kind != "int":
        raise TypeError(f"switch_case: branch_index must be a tensor of integers, got {branch_index!r}")
    if not isinstance(branch_fns, (list, tuple, dict)) or not branch_fns:
        raise TypeError(f"switch_case: branch_fns must be a non-empty list or dict, got {branch_fns!r}")
    pairs: list[object] = list(branch_fns.items() if isinstance(branch_fns, dict) else branch_fns)
    if all(map(callable, pairs)):
        pairs = list(enumerate(pairs))
    for pair in pairs:
        if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], int) and callable(pair[1])):
            raise TypeError(f"switch_case: a branch must be a tuple of an int and a function, got {pair!r}")
    keyed = cast("list[tuple[int, Branch[T]]]", pairs)
    branches, index = dict(keyed), branch_index.astype("int64")
    if len(branches) != len(pairs):
        raise ValueError(f"switch_case: an index is repeated in {[key for key, _ in keyed]}")
    return case([(index == key, branches[key]) for key in sorted(branches)], default, name)


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> list[Any]:
    """Replace `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` is true, and return them.

    A value keeps its dtype and rank from turn to turn; its sizes may change. A loop saves its turns only once a
    gradient is built through it, so it is as lean as `is_test` asks either way.
    """
    if not isinstance(loop_vars, (list, tuple)) or not loop_vars:
        raise ValueError(f"while_loop: loop_vars must be a non-empty list, got {loop_vars!r}")
    cond, body = _callable(cond, "while_loop: cond"), _callable(body, "while_loop: body")
    initial, nesting = flatten_nest(list(loop_vars))

    def turn(leaves: list[Any]) -> tuple[Any, list[Any]]:
        result = body(*rebuild_nest(nesting, leaves))
        values = list(result) if isinstance(result, (list, tuple)) else [result]
        following, other = flatten_nest(values)
        if other != nesting:
            raise ValueError(f"while_loop: body must return the nesting of loop_vars, {nesting}, got {other}")
        return cond(*values), [_carried(leaf, "while_loop: body") for leaf in following]

    again, leaves = cond(*loop_vars), [_carried(leaf, "while_loop: loop_vars") for leaf in initial]
    if not in_dynamic_mode():
        return rebuild_nest(nesting, named(control.build_while(again, leaves, turn), name))  # type: ignore[no-any-return]
    while again:
        again, leaves = turn(leaves)
    return rebuild_nest(nesting, leaves)  # type: ignore[no-any-return]


def _callable(function: Any, what: str) -> Callable[..., Any]:
    if function is not None and not callable(function):
        raise TypeError(f"{what} must be callable, got {type(function).__name__}")
    return function or (lambda: None)


def _same_constant(a: object, b: object) -> bool:
    return (
        not isinstance(a, TensorBase)
        and type(a) is type(b)
        and (a is b or (isinstance(a, (int, float, str)) and a == b))
    )


def _carried(leaf: Any, what: str) -> Any:
    if not isinstance(leaf, (TensorBase, int, float)):
        raise TypeError(f"{what} must give tensors or numbers, got {type(leaf).__name__}")
    return leaf
