"""Lets functions, methods and layers be called in their second spellings."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType

from opsmith.generated import _C_ops
from opsmith.runtime.backend import as_place
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.spellings.constructor import construct
from opsmith.spellings.forms import FORMS
from opsmith.spellings.forwarding import Options, forwarder
from opsmith.spellings.table import CREATORS, FUNCTION_NAMES, KEYWORDS, LOOSE_SIZES, NOT_WITH_DIM, UNTOUCHED

Function = Callable[..., object]
_RESPELLED = frozenset(parameter for parameters in KEYWORDS.values() for parameter in parameters)


def respell(owner: object, names: Iterable[str]) -> None:
    """Replace these functions of a module or a class."""
    for name in names:
        function = vars(owner).get(name)
        if isinstance(function, FunctionType) and name not in UNTOUCHED:
            setattr(owner, name, respelled(function))


def respell_module(namespace: dict[str, object], names: list[str], second_names: Mapping[str, str]) -> None:
    """Replace a package's functions, and give it the second names. `names` is its `__all__`, which gains them."""
    for name in set(names) - UNTOUCHED:
        if isinstance(function := namespace[name], FunctionType):
            namespace[name] = wrapper = respelled(function)
            if wrapper is not function and wrapper.__qualname__ == name:  # pickle looks for it there
                wrapper.__module__ = str(namespace["__name__"])
    namespace.update({name: namespace[meant] for name, meant in second_names.items()})
    names += [name for name in second_names if name not in names]


def respell_methods() -> None:
    Tensor.__init__ = construct  # type: ignore[method-assign]
    respell(TensorBase, [name for name in vars(TensorBase) if not name.startswith("_")])
    for name, meant in FUNCTION_NAMES.items():
        if meant in vars(TensorBase):
            setattr(TensorBase, name, vars(TensorBase)[meant])


@functools.cache
def respelled(function: FunctionType) -> Function:
    name, own = function.__name__, parameters_of(function)
    if hasattr(function, "__wrapped__") or not (
        own & _RESPELLED or name in CREATORS or name in LOOSE_SIZES or "input" in own
    ):
        return function

    by_keywords = forwarder(function, _call, _RESPELLED)
    if name in FORMS:
        return _with_form(function, by_keywords, FORMS[name])
    return _with_loose_sizes(function, by_keywords, LOOSE_SIZES[name]) if name in LOOSE_SIZES else by_keywords


def parameters_of(function: FunctionType) -> frozenset[str]:
    code = function.__code__
    return frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])


def renamed(name: str, own: frozenset[str], options: Options) -> Options:
    """The options under the names of the parameters. One that stands for none is left for Python to refuse."""
    found: Options = {}
    for key, value in options.items():
        meant = key if key in own else next((other for other in KEYWORDS.get(key, ()) if other in own), key)
        if key == "dim" != meant and name in NOT_WITH_DIM:
            raise TypeError(f"{name}: say axis, not dim; PyTorch's {name} returns something else")
        if meant != key and (meant in options or meant in found):
            raise ValueError(f"{name}: {key} is another name for {meant}, so only one can be given")
        found[meant] = value
    return found


def _with_form(function: FunctionType, by_keywords: Function, form: Function) -> Function:
    usual = parameters_of(function) - {"out"}

    @functools.wraps(function)
    def call(*arguments: object, **options: object) -> object:
        if 1 < len(arguments) < 5 and not isinstance(arguments[1], int):  # so no form has moved an argument
            if not options and len(arguments) == 2:
                return function(arguments[0], arguments[1])  # which is quicker than unpacking
            if usual.issuperset(options):
                return function(*arguments, **options)
        out = options.pop("out", None)
        return _into(out, form(by_keywords, *arguments, **options))

    return call


def _with_loose_sizes(function: Function, by_keywords: Function, start: int) -> Function:
    @functools.wraps(function)
    def call(*arguments: object, **options: object) -> object:
        if len(arguments) == 2 and arguments[start].__class__ is list and not options:
            return function(arguments[0], arguments[1])
        if len(arguments) > start + 1 and isinstance(arguments[start + 1], (int, TensorBase)):
            arguments = (*arguments[:start], list(arguments[start:]))
        elif len(arguments) > start and isinstance(arguments[start], int):
            arguments = (*arguments[:start], [arguments[start]], *arguments[start + 1 :])
        return by_keywords(*arguments, **options) if options else function(*arguments)

    return call


def _call(function: FunctionType, arguments: tuple[object, ...], options: Options) -> object:
    name, own = function.__name__, parameters_of(function)
    extra = ["device", "requires_grad", "pin_memory"] if name in CREATORS else []
    extra += [] if name.endswith("_") else ["out"]
    taken = {key: options.pop(key) for key in extra if key in options and key not in own}
    result = function(*arguments, **renamed(name, own, options))
    if isinstance(result, TensorBase):  # pinning cannot change a result
        if taken.get("device") is not None:
            result = result.to(as_place(taken["device"]))
        if taken.get("requires_grad"):
            result.stop_gradient = False
    return _into(taken.get("out"), result)


def _into(out: object, result: object) -> object:
    """`out` takes the result's values and history, and if need be its shape and dtype."""
    if out is None:
        return result
    if isinstance(result, (tuple, list)) and isinstance(out, (tuple, list)) and len(out) == len(result):
        return tuple(map(_into, out, result))
    if not (isinstance(out, TensorBase) and isinstance(result, TensorBase)):
        raise TypeError("out must have a tensor for each tensor that the function returns")
    if isinstance(out, Tensor) and isinstance(result, Tensor):
        is_trained = any(x.is_leaf and not x.stop_gradient for x in (out, result))
        if out.is_leaf:
            out.stop_gradient = True
        if (out.shape, out.dtype) != (result.shape, result.dtype):
            out._rebind(_C_ops.full_like(result, 0))
        if is_trained and (result.is_leaf or result.stop_gradient):  # a parameter that is written stays one
            _C_ops.assign_out_(result.detach(), out).stop_gradient = False
            return out
    return _C_ops.assign_out_(result, out)
