"""What Python can learn about a tensor argument beside its shape and dtype, such as its identity or its name."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from opsmith.jit.conversion.state import active, current
from opsmith.runtime.core.mode import mode
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import Tensor


class Fact(NamedTuple):
    """A later call's tensor in the place of `value` has to give the same answer."""

    value: Value
    question: Callable[[Tensor], object]
    answer: object


def is_argument(thing: object) -> bool:
    return isinstance(thing, Value) and active() is not None and thing in getattr(mode.handler, "outer", ())


def ask(value: Value, question: Callable[[Tensor], object]) -> Any:
    answer = question(vars(mode.handler)["outer"][value])
    current().facts.append(Fact(value, question, answer))
    current().reach(answer)
    return answer


def as_key(container: Collection[object], key: Any) -> Any:
    """A dict or a set of the caller's knows an argument as the tensor that it stands for."""
    if not (is_argument(key) and any(isinstance(known, Tensor) for known in container)):
        return key
    found = ask(key, lambda tensor: tensor if tensor in container else None)
    return key if found is None else found
