"""The hooks of a layer, and the call that runs them round its `forward`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from opsmith.runtime.autograd.engine import HookHandle

if TYPE_CHECKING:
    from opsmith.nn.layer.layers import Layer


class Hook(NamedTuple):
    call: Callable[..., Any]
    with_kwargs: bool = False
    always: bool = False

    def __call__(self, *arguments: object) -> object:
        return self.call(*arguments)


def register(hooks: dict[object, Any], hook: Hook, first: bool) -> HookHandle:
    if not callable(hook.call):
        raise TypeError(f"a hook must be callable, got {type(hook.call).__name__}")
    handle = HookHandle(hooks)
    hooks[handle] = hook
    if first:
        for other in list(hooks)[:-1]:  # each moves behind the new one
            hooks[other] = hooks.pop(other)
    return handle


def call_with_hooks(
    layer: Layer, call: Callable[..., Any], inputs: tuple[object, ...], options: dict[str, object]
) -> object:
    """`call` is what each hook, and `forward`, is called through."""
    output, waiting = None, list(layer._post_hooks.values())

    def after(hook: Hook) -> object:
        if hook.with_kwargs:
            return call(hook.call, layer, inputs, options, output)
        return call(hook.call, layer, inputs, output)

    try:
        for hook in list(layer._pre_hooks.values()):
            if hook.with_kwargs:
                inputs, options = call(hook.call, layer, inputs, options) or (inputs, options)
            elif (changed := call(hook.call, layer, inputs)) is not None:
                inputs = changed if isinstance(changed, tuple) else (changed,)
        output = call(layer.forward, *inputs, **options)
        while waiting:
            if (changed := after(waiting.pop(0))) is not None:
                output = changed
    finally:
        for hook in waiting:
            if hook.always:
                after(hook)
    return output
