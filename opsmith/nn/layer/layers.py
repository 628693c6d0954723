"""The base class of models and their parts."""

from __future__ import annotations

import operator
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from opsmith.nn.initializer import Initializer
from opsmith.nn.layer.conversion import convert_floats, move_with_gradient
from opsmith.nn.layer.hooks import Hook, call_with_hooks, register
from opsmith.nn.parameter import ParamAttrLike, Parameter, ParameterOrNone, create_parameter, is_parameter
from opsmith.nn.state import Members, load_state
from opsmith.runtime.autograd.engine import HookHandle
from opsmith.runtime.backend import as_place
from opsmith.runtime.core import naming
from opsmith.runtime.core.mode import mode as thread_mode
from opsmith.runtime.dtypes import DType, as_dtype, get_default_dtype
from opsmith.runtime.eager.placement import move_in_place
from opsmith.runtime.ir.builder import default_main_program
from opsmith.runtime.ops.argument_types import Array, DTypeLike, PlaceLike
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.creation import create_tensor

# Not empty while to_static traces in some thread. Given a layer, an entry says what to call its code through.
tracers: list[Callable[[Layer], Callable[..., Any]]] = []

P = TypeVar("P", bound=Parameter | None)
L = TypeVar("L", bound="Layer | None")
_TABLES = ("_parameters", "_buffers", "_sub_layers")


def _alias(name: str) -> property:
    return property(operator.attrgetter(name), lambda layer, value: setattr(layer, name, value))


class Layer:
    """Collects the parameters and layers that are assigned to its attributes. Subclasses define `forward`."""

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike | None = None) -> None:
        # These also sit in the instance's dict, so that reading one costs no more than any attribute.
        vars(self).update({table: Members(self) for table in _TABLES})
        self.training = True
        self._dtype = get_default_dtype() if dtype is None else as_dtype(dtype)
        self._full_name = naming.generate(
            name_scope or re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", type(self).__name__).lower()
        )
        self._transient: set[str] = set()
        self._pre_hooks: dict[object, Hook] = {}
        self._post_hooks: dict[object, Hook] = {}
        self._state_hooks: dict[object, Hook] = {}

    _alias = staticmethod(_alias)
    _float32_under: tuple[str, ...] = ()  # the dtypes to which `amp.decorate` does not convert it
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _sub_layers: dict[str, Any]
    # Model code reads these under Paddle's names.
    _forward_pre_hooks, _forward_post_hooks = _alias("_pre_hooks"), _alias("_post_hooks")
    _state_dict_hooks, _non_persistable_buffer_names_set = _alias("_state_hooks"), _alias("_transient")

    def forward(self, *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if not (self._pre_hooks or self._post_hooks or tracers):
            return self.forward(*inputs, **options)
        call = next((tracer(self) for tracer in tracers), operator.call)
        return call_with_hooks(self, call, inputs, options)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook(layer, inputs)` before each forward; a result replaces the inputs.

        With `with_kwargs` it is `hook(layer, inputs, kwargs)`, and a result is the pair of both.
        """
        return register(self._pre_hooks, Hook(hook, with_kwargs), prepend)

    def register_forward_post_hook(
        self, hook: Callable[..., Any], prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> HookHandle:
        """Call `hook(layer, inputs, output)` after each forward; a result replaces the output.

        With `with_kwargs`, `kwargs` comes before `output`. With `always_call`, it runs after an exception too.
        """
        return register(self._post_hooks, Hook(hook, with_kwargs, always_call), prepend)

    def register_state_dict_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(state)` on each state dict of this layer; a result replaces it."""
        return register(self._state_hooks, Hook(hook), False)

    def __setattr__(self, name: str, value: Tensor) -> None:
        for journal in thread_mode.journals:
            journal.note_assignment(self, name)
        own = vars(self)
        home = None
        if is_parameter(value):
            home = "_parameters"
        elif isinstance(value, Layer):
            home = "_sub_layers"
        if "_parameters" not in own:
            if home:
                raise RuntimeError(f"{type(self).__name__} must call super().__init__() before it sets {name!r}")
        elif home:
            for table in _TABLES:
                if table != home:
                    own[table].pop(name, None)
            own[home][name] = value
        else:
            for table, kind in (("_parameters", "a parameter"), ("_sub_layers", "a Layer"), ("_buffers", "a Tensor")):
                if name in own[table]:
                    if not (value is None or (table == "_buffers" and isinstance(value, TensorBase))):
                        raise TypeError(f"{name!r} must be {kind} or None, got {type(value).__name__}")
                    own[table][name] = value
        super().__setattr__(name, value)

    def __setstate__(self, state: Mapping[str, object]) -> None:
        vars(self).update(state)
        for table in map(state.get, _TABLES):
            if isinstance(table, Members):
                table.belong_to(self)

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        vars(twin).update({table: Members(twin, vars(self)[table]) for table in _TABLES})
        if hasattr(vars(self).get("forward"), "_for_copy"):  # `to_static` has bound it to this layer
            vars(twin)["forward"] = vars(self)["forward"]._for_copy(self, twin)
        return twin

    def __delattr__(self, name: str) -> None:
        held = [table for table in (self._parameters, self._buffers, self._sub_layers) if name in table]
        for table in held:
            del table[name]
        if not held or (name in vars(self) and name != "training"):
            super().__delattr__(name)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def full_name(self) -> str:
        return self._full_name

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: ParamAttrLike | None = None,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        device: PlaceLike | None = None,
    ) -> ParameterOrNone:
        """A parameter named after this layer. Assign it to an attribute to have it collected."""
        place = None if device is None else as_place(device)
        name = naming.generate(f"{self._full_name}.{'b' if is_bias else 'w'}")
        parameter = create_parameter(shape, dtype or self._dtype, name, attr, is_bias, default_initializer)
        if place and isinstance(parameter, Tensor):
            move_in_place(parameter, place)
        elif place and parameter is not None:
            default_main_program()._bind_to(place, f"the parameter {parameter.name!r}")
        return parameter

    def create_tensor(
        self, name: str | None = None, persistable: bool | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """A tensor named after this layer, which has no elements until it is given to `assign`."""
        name = f"{self._full_name}.{name}" if name else naming.generate(f"{self._full_name}._generated_var")
        return create_tensor(dtype or self._dtype, name, bool(persistable))

    create_variable = create_tensor

    def add_parameter(self, name: str, parameter: P) -> P:
        if parameter is not None and not is_parameter(parameter):
            raise TypeError(f"add_parameter: {name!r} must be a parameter, got {type(parameter).__name__}")
        self._attach("_parameters", name, parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: L) -> L:
        if sublayer is not None and not isinstance(sublayer, Layer):
            raise TypeError(f"add_sublayer: {name!r} must be a Layer, got {type(sublayer).__name__}")
        self._attach("_sub_layers", name, sublayer)
        return sublayer

    def _attach(self, table: str, name: str, member: object) -> None:
        if not isinstance(name, str):
            raise TypeError(f"the name of a layer's member must be a str, got {type(name).__name__}")
        if not name:
            raise KeyError("the name of a layer's member cannot be empty")
        # A LayerDict key such as "train" or "values" must not hide the method.
        if not self._is_reserved(name):
            setattr(self, name, member)
        vars(self)[table][name] = member

    def _is_reserved(self, name: str) -> bool:
        return name == "training" or (name not in vars(self) and callable(getattr(type(self), name, None)))

    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Keep a tensor that is not trained. A persistable one is part of the state dict."""
        if is_parameter(tensor) or not (tensor is None or isinstance(tensor, TensorBase)):
            raise TypeError(f"register_buffer: {name!r} must be a plain Tensor, got {type(tensor).__name__}")
        is_plain_tensor = isinstance(vars(self).get(name), TensorBase) and name not in self._parameters
        if hasattr(self, name) and not (is_plain_tensor or name in self._buffers):
            raise KeyError(f"register_buffer: {name!r} is an attribute already")
        for journal in thread_mode.journals:
            journal.note_assignment(self, name)
        self._buffers[name] = vars(self)[name] = tensor
        if persistable:
            self._transient.discard(name)
        else:
            self._transient.add(name)

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        """A layer that is held under several names comes once, with the first."""
        first: dict[int, tuple[str, Layer]] = {}
        for name, layer in self._held_layers():
            first.setdefault(id(layer), (name, layer))
        return iter(first.values())

    def _held_layers(self) -> list[tuple[str, Layer]]:
        return [(name, layer) for name, layer in self._sub_layers.items() if layer is not None]

    def children(self) -> Iterator[Layer]:
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Layer] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Layer]]:
        """Every layer beneath this one, parents first. Those in `layers_set` are passed over, and it is added to."""
        stack: list[tuple[str, Layer]] = [(prefix, self)]
        seen = {id(layer) for layer in layers_set or ()}
        while stack:
            path, layer = stack.pop()
            if id(layer) in seen and layer is not self:
                continue
            if id(layer) not in seen and (include_self or layer is not self):
                yield path, layer
            if remove_duplicate:
                seen.add(id(layer))
                if layers_set is not None:
                    layers_set.add(layer)
            children = [(_join(path, name), child) for name, child in layer._held_layers() if child is not self]
            stack += reversed(children)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def _members(self, table: str, prefix: str, deep: bool, once: bool) -> Iterator[tuple[str, Any]]:
        seen: set[int] = set()
        layers = self.named_sublayers(prefix, include_self=True, remove_duplicate=once) if deep else [(prefix, self)]
        for path, layer in layers:
            for name, tensor in vars(layer)[table].items():
                if tensor is not None and not (once and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _join(path, name), tensor

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._members("_parameters", prefix, include_sublayers, remove_duplicate)

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        return [parameter for _, parameter in self.named_parameters("", include_sublayers)]

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._members("_buffers", prefix, include_sublayers, remove_duplicate)

    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        return [buffer for _, buffer in self.named_buffers("", include_sublayers)]

    def apply(self, fn: Callable[[Layer], object]) -> Self:
        """Call `fn` on every layer, children first."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        for layer in self.sublayers(include_self=True):
            vars(layer)["training"] = bool(mode)
        return self

    def eval(self) -> Self:
        return Layer.train(self, False)  # a subclass's `train` may take no argument, or call `eval`

    def to(
        self,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Move the parameters, gradients and buffers to a device, and convert the floating-point ones, in place.

        An optimizer's state follows at its next step. Whatever `blocking` says, only a move to the CPU waits.
        """
        if dtype is None and isinstance(device, DType):
            device, dtype = None, device
        place = None if device is None else as_place(device)
        if dtype is not None:
            convert_floats(self, as_dtype(dtype))
        if place is not None:
            for tensor in [*self.parameters(), *self.buffers()]:
                move_with_gradient(tensor, place)
        return self

    def _to_impl(self, device: PlaceLike | None = None, dtype: DTypeLike | None = None, blocking: bool = True) -> Self:
        return Layer.to(self, device, dtype)

    def astype(self, dtype: DTypeLike | None = None) -> Self:
        """The same as `to(dtype=dtype)`."""
        return self.to(dtype=as_dtype(dtype))

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        for parameter in self.parameters():
            parameter.clear_grad(set_to_zero)

    def state_dict(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Tensor]:
        """The parameters and persistable buffers by their path of attribute names: themselves, or else detached."""
        state = {} if destination is None else destination
        kept = {name: buffer for name, buffer in self._buffers.items() if name not in self._transient}
        for name, tensor in (self._parameters | kept).items():
            if tensor is not None:
                state[structured_name_prefix + name] = tensor if keep_vars else tensor.detach()
        if include_sublayers:
            for name, layer in self._held_layers():
                state.update(layer.state_dict(None, True, f"{structured_name_prefix}{name}.", use_hook, keep_vars))
        if use_hook:
            for hook in list(self._state_hooks.values()):
                if (changed := hook.call(state)) is not None:
                    state = changed
        return state

    def to_static_state_dict(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Tensor]:
        """The state dict, and the buffers that are not persistable."""
        state = Layer.state_dict(self, destination, include_sublayers, structured_name_prefix, use_hook, keep_vars)
        for name, buffer in self.named_buffers("", include_sublayers, remove_duplicate=False):
            state.setdefault(structured_name_prefix + name, buffer if keep_vars else buffer.detach())
        return state

    def set_state_dict(
        self, state_dict: Mapping[str, Tensor | Array], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copy values in, and return the missing and the unexpected keys. If a value does not fit, nothing changes."""
        missing, unexpected = load_state(self, state_dict, use_structured_name)
        if missing or unexpected:
            warnings.warn(f"set_state_dict: missing keys {missing}, unexpected keys {unexpected}", stacklevel=2)
        return missing, unexpected

    set_dict = load_dict = set_state_dict

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        lines = [f"({name}): {layer!r}".replace("\n", "\n  ") for name, layer in self._held_layers()]
        body = "".join(f"\n  {line}" for line in lines)
        if lines:
            body += "\n"
        return f"{type(self).__name__}({self.extra_repr()}{body})"


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
