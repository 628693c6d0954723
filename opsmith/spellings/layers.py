"""Second spellings for layers: their constructors' keywords, and PyTorch's names for the methods of `Layer`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, NamedTuple

from opsmith.runtime.tensor import Tensor
from opsmith.spellings.calls import parameters_of, renamed, respell
from opsmith.spellings.forms import with_ceil_mode
from opsmith.spellings.table import LAYER_DTYPES, LAYER_METHODS, PRIVATE_OPTIONS

if TYPE_CHECKING:
    from opsmith.nn.layer.layers import Layer


def respell_layers(root: type[Layer], classes: Iterable[object]) -> None:
    _extend(root)
    bases = {base for member in classes if isinstance(member, type) for base in member.__mro__}
    for kind in [base for base in bases if issubclass(base, root) and base is not root]:
        if isinstance(start := vars(kind).get("__init__"), FunctionType):
            kind.__init__ = _respelled_constructor(start)  # type: ignore[method-assign]
        if "Loss" in kind.__name__ or "Distance" in kind.__name__:
            respell(kind, ["forward"])
        respell(kind, ["append", "extend", "insert", "update"])
    kinds = {base.__name__: base for base in bases}
    for names, options in PRIVATE_OPTIONS.items():
        for name, option in itertools.product(names.split(), options.split()):
            setattr(kinds[name], f"_{option}", root._alias(option))


def _respelled_constructor(start: FunctionType) -> Callable[..., None]:
    @functools.wraps(start)
    def construct(self: Layer, *arguments: object, **options: object) -> None:
        own = parameters_of(start)
        target = {key: options.pop(key) for key in ("device", "dtype") if key in options and key not in own}
        for key in {"affine", "bias", "elementwise_affine"} & options.keys() - own:
            if not options[key] and key != "bias":
                options.pop("bias", None)
                options["bias_attr"] = False
            if key in options:
                options[key] = None if options[key] else False
        call = functools.partial(with_ceil_mode, start) if {"norm_type", "ceil_mode"} <= own else start
        call(self, *arguments, **renamed(type(self).__name__, own, options))
        if target:
            self.to(**target)  # type: ignore[arg-type]

    return construct


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def load_state_dict(self: Layer, state_dict: Mapping[str, Tensor], strict: bool = True) -> IncompatibleKeys:
    """`set_state_dict`, which with `strict` refuses a dict whose keys are not the layer's own."""
    own = self.state_dict(use_hook=False)
    keys = IncompatibleKeys(
        [key for key in own if key not in state_dict], [key for key in state_dict if key not in own]
    )
    if strict and any(keys):
        raise RuntimeError(f"load_state_dict: missing keys {keys.missing_keys}, unexpected keys {keys.unexpected_keys}")
    self.set_state_dict(own | {key: value for key, value in state_dict.items() if key in own})
    return keys


def named_modules(
    self: Layer, memo: set[Layer] | None = None, prefix: str = "", remove_duplicate: bool = True
) -> Iterator[tuple[str, Layer]]:
    return self.named_sublayers(prefix, True, memo, remove_duplicate)


def modules(self: Layer) -> Iterator[Layer]:
    return iter(self.sublayers(include_self=True))


def _member(layer: Layer, target: str, table: str) -> object:
    path, _, name = target.rpartition(".")
    members = vars(get_sublayer(layer, path))[table]
    if members.get(name) is None:
        raise AttributeError(f"{type(layer).__name__} has no {target!r} among its {table.replace('_', '')}")
    return members[name]


def get_sublayer(self: Layer, target: str) -> Layer:
    """The layer at a path of attribute names."""
    return _member(self, target, "_sub_layers") if target else self  # type: ignore[return-value]


def get_parameter(self: Layer, target: str) -> object:
    return _member(self, target, "_parameters")


def get_buffer(self: Layer, target: str) -> object:
    return _member(self, target, "_buffers")


def set_sublayer(self: Layer, target: str, layer: Layer, strict: bool = False) -> None:
    """Put a layer at a path of attribute names. With `strict`, it must replace one."""
    if strict:
        get_sublayer(self, target)
    path, _, name = target.rpartition(".")
    get_sublayer(self, path).add_sublayer(name, layer)


def requires_grad_(self: Layer, requires_grad: bool = True) -> Layer:
    for parameter in self.parameters():
        parameter.stop_gradient = not requires_grad
    return self


def zero_grad(self: Layer, set_to_none: bool = True) -> None:
    self.clear_gradients(not set_to_none)


def cpu(self: Layer) -> Layer:
    return self.to("cpu")


def cuda(self: Layer, device: int | str | None = None) -> Layer:
    return self.to(device if isinstance(device, str) else f"gpu:{device or 0}")


def _converter(dtype: str) -> Callable[[Layer], Layer]:
    return lambda self: self.to(dtype=dtype)


def _extend(root: type[Layer]) -> None:
    getters = (get_buffer, get_parameter, get_sublayer, modules, named_modules)
    for function in (*getters, cpu, cuda, load_state_dict, requires_grad_, set_sublayer, zero_grad):
        setattr(root, function.__name__, function)
    for name, dtype in LAYER_DTYPES.items():
        setattr(root, name, _converter(dtype))
    respell(root, ["buffers", "named_buffers", "named_parameters", "parameters", "register_buffer", "set_sublayer"])
    for name, meant in LAYER_METHODS.items():
        setattr(root, name, getattr(root, meant))
