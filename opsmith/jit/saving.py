"""Saves a model as a program and its tensors, which can be loaded without the model's source."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from opsmith.jit import model_file
from opsmith.jit.function import StaticFunction, _as_specs
from opsmith.jit.replay import REPLAYABLE
from opsmith.jit.tracer import Tracer
from opsmith.jit.translated import SavedFunction, TranslatedLayer
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import Parameter
from opsmith.runtime.core.mode import enable_grad
from opsmith.runtime.core.nesting import flatten_nest, rebuild_nest
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.aliases import nested
from opsmith.runtime.ir.builtin import FetchOp, HostOp, StateOp, TensorOp
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import Tensor
from opsmith.static.input_spec import InputSpec


def save(
    layer: Layer | Callable[..., object],
    path: str | os.PathLike[str],
    input_spec: Sequence[Any] | None = None,
    **configs: object,
) -> None:
    """Trace a layer in eval mode, or a function, and write it to `path` + ".model.safetensors" in one step.

    Without `input_spec`, it must have been given to `to_static`, with an `input_spec` or else a call since.
    """
    _refuse_options("jit.save", configs)
    file = model_file.file_for(path, "jit.save")
    if not callable(layer):
        raise TypeError(f"jit.save: expected a Layer or a function, got {type(layer).__name__}")
    plain = layer.dygraph_function if isinstance(layer, StaticFunction) else layer
    owner = getattr(plain, "__self__", plain) if not isinstance(plain, Layer) else plain
    owner = owner if isinstance(owner, Layer) else Layer()
    name, arguments = getattr(plain, "__name__", type(plain).__name__), _arguments(layer, input_spec)
    inputs = model_file.encode_nest(arguments, lambda leaf: isinstance(leaf, InputSpec), "inputs")
    tracer, result = _trace_in_eval_mode(name, plain, arguments, owner)
    program = tracer.program
    if any(isinstance(leaf, Value) for _, stored in tracer.recording.stores for leaf in flatten_nest(stored)[0]):
        message = f"jit.save: {name} assigns a tensor to an attribute or an outer variable; the saved model will not"
        warnings.warn(message, stacklevel=2)
    outputs = model_file.encode_nest(result, lambda leaf: isinstance(leaf, (Tensor, Value)), "outputs")

    captured = [op.tensor for op in program.global_block().ops if isinstance(op, TensorOp)]
    members = _members(owner, captured)
    stored_as = {tensor: key for key, _, tensor in reversed(members)}
    interface = {
        "name": name,
        "inputs": inputs,
        "outputs": outputs,
        "members": [(key, role, stored_as[tensor]) for key, role, tensor in members],
        "reads": [stored_as[tensor] for tensor in captured],
    }
    arrays = {key: tensor.numpy() for key, _, tensor in members if stored_as[tensor] == key}
    write_model(file, model_file.Contents(str(program), json.dumps(interface), arrays))


def write_model(file: Path, contents: model_file.Contents) -> None:
    SavedFunction(
        contents.program, json.loads(contents.interface)
    )  # what could not be loaded must not replace what can
    model_file.write(file, contents)


def load(path: str | os.PathLike[str], **configs: object) -> TranslatedLayer:
    """The model that `jit.save` wrote, in eval mode. No code in the file is run; import its op libraries first."""
    _refuse_options("jit.load", configs)
    file = model_file.file_for(path, "jit.load")
    contents = model_file.read(file)
    try:
        return TranslatedLayer(contents)
    except (LookupError, TypeError, ValueError, StopIteration, RecursionError) as error:
        raise ValueError(f"jit.load: the model in {file} cannot be rebuilt: {error}") from None


def _refuse_options(caller: str, options: Mapping[str, Any]) -> None:
    if options:
        raise NotImplementedError(f"{caller}: {', '.join(options)} is not supported")


def _arguments(layer: Any, input_spec: Sequence[Any] | None) -> Any:
    """(args, kwargs), with an InputSpec for each tensor."""
    function = layer.forward if isinstance(layer, Layer) else layer
    if input_spec is None and isinstance(function, StaticFunction):
        if function.input_spec is None and function._last is not None:
            return function._last.arguments
        input_spec = function.input_spec
    if input_spec is not None:
        return tuple(_as_specs(input_spec, flat=False)), {}
    if isinstance(layer, TranslatedLayer):
        return layer._saved_arguments()
    raise ValueError("jit.save: input_spec is needed, except for a to_static function that has one or has been called")


@contextlib.contextmanager
def _in_eval_mode(layer: Layer) -> Iterator[None]:
    before = [(part, part.training) for part in layer.sublayers(include_self=True)]
    try:
        layer.eval()
        yield
    finally:
        for part, training in before:
            part.training = training


def _trace_in_eval_mode(
    name: str, function: Callable[..., object], arguments: object, owner: Layer
) -> tuple[Tracer, object]:
    """Only a trace shows which layers a function reaches, so it is repeated until all of them are in eval mode."""
    switched: set[int] = set()
    waiting = [owner]
    with contextlib.ExitStack() as modes:
        while True:
            for layer in waiting:
                if id(layer) not in switched:
                    modes.enter_context(_in_eval_mode(layer))
                    switched.update(map(id, layer.sublayers(include_self=True)))
            tracer, failure = Tracer(), None
            try:
                result = _trace(tracer, name, function, arguments)
            except Exception as error:  # which may be of training mode's making
                failure = error
            waiting = [
                layer for layer in tracer.recording.layers_read() if layer.training and id(layer) not in switched
            ]
            if waiting:
                continue
            if failure is not None:
                raise failure
            return tracer, result


def _trace(tracer: Tracer, name: str, function: Any, arguments: Any) -> object:
    """Gradients are on, and every input has one, so that the program shows where the model itself stops them."""
    (leaves, nesting), numbers = flatten_nest(arguments), itertools.count()

    def feed(spec: InputSpec) -> Value:
        number = next(numbers)
        value = builder.feed(spec.name or f"x{number}", spec.meta)
        value.stop_gradient = False
        return value

    with builder.appending_to(tracer.program.global_block(), tracer), enable_grad():
        leaves = [feed(leaf) if isinstance(leaf, InputSpec) else leaf for leaf in leaves]
        args, kwargs = rebuild_nest(nesting, leaves)
        try:
            result = tracer.recording.call(function, *args, **kwargs)
        finally:
            tracer.restore_gradients()
        builder.emit(FetchOp([builder.adopt(x) for x in flatten_nest(result)[0] if isinstance(x, (Tensor, Value))]))
    if tracer.ran_backward or tracer.initial_grads:
        raise NotImplementedError(f"jit.save: {name} calls backward() or uses a tensor's grad; save the model alone")
    if tracer.needs_eager_mode:
        raise NotImplementedError(
            f"jit.save: {name} takes a gradient that is None for some inputs only, or one for a value that a branch "
            "or a loop both uses and passes on, or it uses the stop_gradient of a value where a tensor decides that"
        )
    if any(isinstance(value, Value) and value.successor is not None for value in (*leaves, *tracer.outer)):
        raise NotImplementedError(f"jit.save: {name} reshapes an outer tensor in place")
    for op in tracer.program.global_block().walk():
        if isinstance(op, StateOp) or not isinstance(op, REPLAYABLE):
            what = "calls back into Python, as print and assert do" if isinstance(op, HostOp) else f"has a {op.op_name}"
            raise NotImplementedError(f"jit.save: {name} {what}, which cannot be saved")
    _refuse_carried_state(tracer, name, [leaf for leaf in leaves if isinstance(leaf, Value)])
    return result


def _refuse_carried_state(tracer: Tracer, name: str, inputs: list[Value]) -> None:
    """Filling a cache that no input affects is harmless, since the saved model computes it anew at each call."""
    varying = set(inputs)
    for op in tracer.program.global_block().ops:
        if any(not varying.isdisjoint(part.operands_source()) for part in nested(op)):
            varying.update(op.results())
    for attribute, write in tracer.recording.carried_state().items():
        stored = [leaf for leaf in flatten_nest(write.value)[0] if isinstance(leaf, Value)]
        replaces_tensor = any(isinstance(leaf, Tensor) for leaf in flatten_nest(write.old)[0])
        if stored and (replaces_tensor or not varying.isdisjoint(stored)):
            raise NotImplementedError(
                f"jit.save: {name} carries a tensor from call to call in {attribute!r}, which a saved model cannot; "
                "pass it in and return it, or write into a buffer in place"
            )


def _members(owner: Layer, captured: Sequence[Tensor]) -> list[tuple[str, str, Tensor]]:
    """The name and role of each tensor of the state dict, and of any other that the program reads."""

    def role(tensor: Tensor, otherwise: str) -> str:
        return ("trainable" if tensor.trainable else "frozen") if isinstance(tensor, Parameter) else otherwise

    state = owner.state_dict(use_hook=False)
    for key, tensor in state.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"jit.save: {key!r} is a variable of a program; save a layer that was built in eager mode")
    known, taken = set(state.values()), {key.partition(".")[0] for key in state}
    free = (key for number in itertools.count() if (key := f"captured_{number}") not in taken)
    members = [(key, role(tensor, "buffer"), tensor) for key, tensor in state.items()]
    return members + [(next(free), role(tensor, "constant"), tensor) for tensor in captured if tensor not in known]
