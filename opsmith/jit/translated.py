"""The layer that `jit.load` returns."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opsmith.jit.model_file import Contents, decode_nest
from opsmith.jit.replay import REPLAYABLE, replay, runs_eagerly
from opsmith.jit.results import Template
from opsmith.jit.trace import Feed, Trace
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import Parameter
from opsmith.runtime.backend import default_place
from opsmith.runtime.core import naming
from opsmith.runtime.core.caching import remember
from opsmith.runtime.core.meta import shapes_agree
from opsmith.runtime.core.mode import in_dynamic_mode, mode
from opsmith.runtime.core.nesting import flatten_nest, rebuild_nest
from opsmith.runtime.eager.placement import place_of, tensor_on_device_of
from opsmith.runtime.ir.builder import adopt
from opsmith.runtime.ir.builtin import DataOp, FetchOp, SourceOp
from opsmith.runtime.ir.core import Program, Value
from opsmith.runtime.tensor import TensorBase, tensor_from_array
from opsmith.static.input_spec import InputSpec


class SavedFunction:
    """A saved program, as a function of its inputs and of the tensors that it reads."""

    def __init__(self, text: str, interface: Mapping[str, Any]) -> None:
        self.text, self.interface, self.name = text, interface, interface["name"]
        self.program = Program.parse(text)
        ops = self.program.global_block().ops
        self.feeds = [op.result(0) for op in ops if isinstance(op, DataOp)]
        self.held = [op.result(0) for op in ops if isinstance(op, SourceOp) and not isinstance(op, DataOp)]
        is_whole = ops and isinstance(ops[-1], FetchOp) and len(self.held) == len(interface["reads"])
        if not (is_whole and all(isinstance(op, REPLAYABLE) for op in self.program.global_block().walk())):
            raise ValueError("the program is not that of a model")
        self._inputs = decode_nest(interface["inputs"], iter(self.feeds))
        self._outputs = flatten_nest(decode_nest(interface["outputs"], iter(ops[-1].operands_source())))
        self._runs_eagerly = runs_eagerly(self.program)
        self._traces: dict[Any, Trace] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedFunction, (self.text, self.interface)

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any], held: Sequence[Any]) -> Any:
        inputs = self._bind(args, kwargs, next(iter(held), None))
        if not in_dynamic_mode():
            return self._build(inputs, held)
        # A trace keeps the held tensors alive, so their ids are not reused.
        key = (mode.grad_enabled, mode.amp, *[(tensor._tracked, place_of(tensor)) for tensor in inputs], *map(id, held))
        trace = self._traces.get(key)
        if trace is None or not trace.holds(inputs):
            feeds = [Feed(feed.name, feed.meta, tensor) for feed, tensor in zip(self.feeds, inputs, strict=True)]
            trace = Trace(
                self.name, feeds, lambda tracer, fed: Template(tracer.recording._trace, self._build(fed, held))
            )
            remember(self._traces, key, trace, 16)
        if not trace.needs_eager_mode:
            return trace(inputs)
        if not self._runs_eagerly:
            raise NotImplementedError(
                f"{self.name} takes a gradient itself, and one of its results goes into another inside a branch or a "
                "loop; call it under no_grad(), or save it with one of those results detached"
            )
        return self._build(inputs, held)

    def _build(self, inputs: Sequence[Any], held: Sequence[Any]) -> Any:
        # Every float input was saved with a gradient, unless the model itself stopped that.
        inputs = [
            (x if in_dynamic_mode() else adopt(x)).detach() if x._tracked and not feed._tracked else x
            for feed, x in zip(self.feeds, inputs, strict=True)
        ]
        results = iter(replay(self.program, zip([*self.feeds, *self.held], [*inputs, *held], strict=True)))
        leaves, nesting = self._outputs
        return rebuild_nest(nesting, [next(results) if isinstance(leaf, Value) else leaf for leaf in leaves])

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any], near: Any) -> list[Any]:
        """The arguments nest as they did when it was saved, or else are just its tensors, by position or by name."""
        inputs, names = list[Any](), [feed.name for feed in self.feeds]
        if not _match(self._inputs, (args, kwargs), inputs):
            if len(args) > len(names) or kwargs.keys() != set(names[len(args) :]):
                wanted = ", ".join(f"{feed.name}: {feed.meta}" for feed in self.feeds)
                raise TypeError(f"{self.name} takes the arguments that it was saved with, or just ({wanted})")
            inputs = [*args, *(kwargs[name] for name in names[len(args) :])]
        inputs = [tensor_on_device_of(x, near) if isinstance(x, np.ndarray) else x for x in inputs]
        for feed, x in zip(self.feeds, inputs, strict=True):
            if not isinstance(x, TensorBase):
                raise TypeError(f"{self.name}: input {feed.name!r} must be a Tensor, got {type(x).__name__}")
            if x.dtype is not feed.dtype or not shapes_agree(x.meta.shape, feed.meta.shape):
                raise ValueError(f"{self.name}: input {feed.name!r} must be {feed.meta}, got {x.meta}")
        return inputs


def _match(saved: Any, given: Any, found: list[Any]) -> bool:
    if isinstance(saved, Value):
        found.append(given)
        return True
    if isinstance(saved, dict):
        fits = isinstance(given, dict) and saved.keys() == given.keys()
        return fits and all(_match(item, given[key], found) for key, item in saved.items())
    if isinstance(saved, (list, tuple)):
        fits = isinstance(given, (list, tuple)) and len(saved) == len(given)
        return fits and all(_match(a, b, found) for a, b in zip(saved, given, strict=True))
    return isinstance(given, (int, float, str, type(None))) and given == saved


class TranslatedLayer(Layer):
    """A loaded model. It always computes what the original did in eval mode, and can be trained further."""

    def __init__(self, contents: Contents) -> None:
        super().__init__()
        interface, tensors, places = json.loads(contents.interface), dict[str, Any](), {}
        for name, role, stored_as in interface["members"]:
            if stored_as not in tensors:
                tensor = tensors[stored_as] = tensor_from_array(contents.tensors[stored_as], str(default_place[0]))
                if role in ("trainable", "frozen"):
                    tensor.__class__, tensor.persistable = Parameter, True
                    tensor.name, tensor.stop_gradient = naming.generate(f"{self._full_name}.w"), role == "frozen"
            places[name] = self._place(name, tensors[stored_as], role)
        self.__function = SavedFunction(contents.program, interface)
        self.__reads = [places[name] for name in interface["reads"]]
        self.eval()

    def _place(self, path: str, tensor: Any, role: str) -> tuple[dict[str, Any], str]:
        *parents, name = path.split(".")
        layer: Layer = self
        for parent in parents:
            layer = layer._sub_layers.get(parent) or layer.add_sublayer(parent, Layer())
        table = "_parameters" if isinstance(tensor, Parameter) else "_buffers"
        layer._attach(table, name, tensor)
        if role == "constant":
            layer._transient.add(name)
        return vars(layer)[table], name

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return self.__function(inputs, named, [table[name] for table, name in self.__reads])

    def _saved_arguments(self) -> Any:
        specs = (InputSpec(feed.meta.shape, feed.dtype, feed.name) for feed in self.__function.feeds)
        return decode_nest(self.__function.interface["inputs"], specs)

    def program(self, method_name: str = "forward") -> Program:
        """A copy of the saved program."""
        if method_name != "forward":
            raise ValueError(f"program: a saved model has only 'forward', not {method_name!r}")
        return self.__function.program.clone()
