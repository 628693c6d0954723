"""One opsmith op as one PyTorch operator: what each layer of PyTorch's dispatcher does with it."""

from __future__ import annotations

import functools
import importlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from opsmith.runtime.core.lists import flatten
from opsmith.runtime.ir.composite_calls import is_decomposable
from opsmith.runtime.ir.derived_op import gradient_class
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops import autocast
from opsmith.runtime.ops.library import Library, libraries
from opsmith.torch import bridge, cache_key, random, shapes
from opsmith.torch.batching import Batching
from opsmith.torch.gradients import Gradient
from opsmith.torch.launching import CudaLauncher, Launcher
from opsmith.torch.rules import Router, unwrap, wrap
from opsmith.torch.schema import Signature

PARTS = "opsmith_parts"
_Key, _KeySet = torch._C.DispatchKey, torch._C.DispatchKeySet
_BELOW_AUTOGRAD = torch._C._after_autograd_keyset

# A call with just these keys has dense CPU tensors, and nothing traces or transforms it.
_PLAIN = bridge.key_bits(_Key.CPU, _Key.AutogradCPU)
_PLAIN_THREAD = bridge.key_bits(_Key.BackendSelect, _Key.ADInplaceOrView)
_AUTOCAST = {"cpu": _Key.AutocastCPU, "cuda": _Key.AutocastCUDA}
_is_grad_enabled, _any_requires_grad = torch.is_grad_enabled, torch._C._any_requires_grad


class Export:
    """Defines `torch.ops.NAMESPACE.NAME`. Only the operators in PARTS return intermediate outputs."""

    def __init__(self, op_class: type[SpecOp], namespace: str, name: str) -> None:
        self.op_class, self.op = op_class, op_class.definition
        op = self.op
        self.signature = Signature(op_class, intermediates=namespace == PARTS)
        self._launcher, self._cuda_launcher = Launcher(self.signature), CudaLauncher(self.signature)
        self.run = self._launcher.run
        library = _library(namespace)
        is_random = "RandomTrait" in op.traits
        tags = [torch.Tag.pt2_compliant_tag, *[torch.Tag.nondeterministic_seeded] * is_random]
        library.define(self.signature.schema(name), tags=tags)
        self.overload = getattr(getattr(torch.ops, namespace), name).default

        hides_outputs = namespace != PARTS and any(output.intermediate for output in op.outputs)
        if hides_outputs or not op.kernels:
            # vmap must see the parts even if no input is mapped, as one of them may be random.
            for layer in ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition", "FuncTorchVmapMode"):
                library.impl(name, self._through_parts, layer)
        else:
            library.impl(name, self._on_cpu, "CPU")
            library.impl(name, self._on_cuda, "CUDA")
            library.impl(name, self._elsewhere, "CompositeExplicitAutograd")
            library.impl(name, self._elsewhere, "NestedTensorCPU")
            library.impl(name, self._autograd(), "Autograd", with_keyset=True)
            torch.library.register_fake(self.overload, self._fake, lib=library)
            torch.library.register_vmap(self.overload, batching := Batching(self), lib=library)
            if is_random:
                library.impl(name, batching.draw, "FuncTorchVmapMode")
                if namespace == PARTS:
                    self.seeded = random.define_seeded(library, name, self.signature, self._on_any, self._fake)
                random.seed_in_graphs(library, self.overload, self.signature, lambda: part(op_class).seeded)
            elif "SideEffectTrait" in op.traits:  # or torch.compile would take two equal calls for one
                library._register_effectful_op(f"{namespace}::{name}", torch._library.effects.EffectType.ORDERED)
        is_cast = op.amp is not None or bool(op.kernels)  # any other is cast part by part
        if is_cast and op.inputs and not (op.amp == "none" or op.has_views or op_class.inplace):
            for device_type, key in _AUTOCAST.items():
                library.impl(name, functools.partial(self._autocast, device_type), key.name)

    @functools.cached_property
    def _gradient(self) -> Gradient:
        return Gradient(self)

    def router_for(self, tensors: Sequence[Any]) -> Router:
        """A rule's ops go past the dispatcher when it would have nothing to do with them."""
        if _is_grad_enabled() or forward_ad._current_level >= 0:
            return _dispatching(tensors)
        if torch._C._dispatch_tls_local_include_set().raw_repr() & ~_PLAIN_THREAD:
            return _dispatching(tensors)
        return _DIRECT if bridge.are_plain(tensors) else _dispatching(tensors)

    def _on_cpu(self, *given: Any) -> Any:
        return self.run(self.signature.complete(given))

    def _on_cuda(self, *given: Any) -> Any:
        return self._cuda_launcher.run(self.signature.complete(given))

    def _elsewhere(self, *given: Any) -> Any:
        """Reached with no tensors at all, or with one that `borrow` will refuse."""
        self._launcher.borrow(self.signature.complete(given))
        return self._on_any(*given)

    def _on_any(self, *given: object) -> object:
        is_cuda = self.signature.device_of(self.signature.complete(given)) is bridge.CUDA
        return self._on_cuda(*given) if is_cuda else self._on_cpu(*given)

    def _fake(self, *given: object) -> object:
        cache_key.tag_graph(self.op.library)
        return shapes.fake_call(self.signature, *given)

    def _through_parts(self, *given: Any) -> Any:
        cache_key.tag_graph(self.op.library)
        arguments = self.signature.complete(given)
        if self.op_class.inplace and not (self.op.kernels or self.op.name.endswith("_")):
            return self._through_functional(arguments)
        return self._by_rule(getattr(_bindings(self.op.library), binding_name(self.op_class)), arguments)

    def _by_rule(self, rule: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        signature, op = self.signature, self.op
        inputs = arguments[: signature.count]
        router = _dispatching(flatten(inputs)) if op.inputs else _ROUTERS[signature.device_of(arguments)]
        returned = router.run(rule, *map(wrap, inputs), *signature.attributes(arguments))
        shown = [at for at, output in enumerate(op.outputs) if not output.intermediate]
        values = dict(zip(shown, (returned,) if len(shown) == 1 else returned or (), strict=True))
        taken = {id(x) for x in flatten(inputs)}

        def own(tensor: Any) -> Any:
            """The schema promises new tensors."""
            shared = tensor is not None and id(tensor) in taken
            taken.add(id(tensor))
            return tensor.clone() if shared else tensor

        outputs = [values.get(at) if at in signature.results else None for at in range(len(op.outputs))]
        return signature.pack([shapes.each(own, unwrap(output)) for output in outputs])

    def _autograd(self) -> Callable[..., Any]:
        """A plain call runs from here, since a second trip through the dispatcher costs more than a small kernel."""
        run, defaults, total = self.run, self.signature.defaults, len(self.signature.defaults)
        is_constant = "ForwardOnlyTrait" in self.op.traits and not self.op_class.inplace

        def kernel(keys: Any, *arguments: Any) -> Any:
            if len(arguments) < total:
                arguments += defaults[len(arguments) :]
            plain = keys.raw_repr() == _PLAIN
            compute = run if plain else functools.partial(self._below_autograd, keys)
            if is_constant:
                return compute(arguments)
            if forward_ad._current_level >= 0:
                self._refuse_tangents(arguments)
            if not (_any_requires_grad(*arguments) and _is_grad_enabled()):
                return compute(arguments)
            if self.op_class.inplace:
                return self._write_with_history(compute, arguments)
            if not plain and torch._C._are_functorch_transforms_active():
                return self._gradient.record_in_transform(compute, arguments)
            return self._gradient.record(compute, arguments, plain=plain)

        return kernel

    def _below_autograd(self, keys: Any, arguments: Sequence[Any]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self.overload.redispatch(keys & _BELOW_AUTOGRAD, *arguments)

    def _refuse_tangents(self, arguments: Sequence[Any]) -> None:
        tensors = flatten(arguments[: self.signature.count])
        if any(x is not None and forward_ad.unpack_dual(x).tangent is not None for x in tensors):
            raise NotImplementedError(f"{self.op.name}: forward-mode differentiation is not supported")

    def _write_with_history(self, compute: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if not self.op.name.endswith("_"):
            return self._through_functional(arguments)
        written = [arguments[at] for at in self.signature.written]
        if "ForwardOnlyTrait" in self.op.traits and not _any_requires_grad(*written):
            return compute(arguments)
        raise RuntimeError(
            f"{self.op.name} works in place and has no gradient, but an argument requires one; "
            "call it under torch.no_grad()"
        )

    def _through_functional(self, arguments: Sequence[Any]) -> Any:
        """Compute out of place and copy back, so that the gradient sees the old values."""
        op, signature = self.op, self.signature
        functional = part(op_classes(op.library)[op.name])
        inputs = [shapes.each(torch.clone, value) for value in arguments[: signature.count]]
        outputs = functional.signature.unpack(functional.overload(*inputs, *arguments[signature.count :]))
        for spec, at, output in zip(op.outputs, op.targets, outputs, strict=True):
            if at is not None and output is not None:
                for target, value in zip(flatten([arguments[at]]), flatten([output]), strict=True):
                    both_float = target.is_floating_point() and value.is_floating_point()
                    if target.shape != value.shape or not (both_float or target.dtype == value.dtype):
                        result = f"{value.dtype}{list(value.shape)}"
                        raise ValueError(f"{op.name}: a result of {result} cannot be written into {spec.inplace!r}")
                    target.copy_(value)
        return signature.pack(outputs)

    def _autocast(self, device_type: str, *given: Any) -> Any:
        """opsmith's level O1, in PyTorch's autocast dtype."""
        op, arguments = self.op, list(self.signature.complete(given))
        # A fused op is cast as its parts would be.
        if op.kernels and op.composite and op.amp is None and is_decomposable(self.op_class):
            return self._by_rule(op.decompose, arguments)
        half = bridge.dtype_of(torch.get_autocast_dtype(device_type), "the autocast dtype")
        kinds = [self._dtypes(at, arguments[at]) for at in range(self.signature.count)]
        target = autocast.policy("O1", half, True, frozenset(), frozenset()).target(op, kinds)
        with torch._C._ExcludeDispatchKeyGuard(_KeySet(_AUTOCAST[device_type])):
            for at, dtype in autocast.casts_to(target, op, kinds):
                arguments[at] = shapes.each(functools.partial(_cast, bridge.TO_TORCH[dtype]), arguments[at])
            return self.overload(*arguments)

    def _dtypes(self, at: int, value: Any) -> Any:
        found = shapes.each(lambda x: bridge.dtype_of(x.dtype, self.signature.describe(at)), value)
        return tuple(found) if isinstance(found, list) else found


def _dispatching(tensors: Sequence[Any]) -> Router:
    return _ROUTERS[bridge.CUDA if any(x is not None and x.is_cuda for x in tensors) else bridge.CPU]


def _cast(dtype: torch.dtype, tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


@functools.cache
def _library(namespace: str) -> torch.library.Library:
    return torch.library.Library(namespace, "FRAGMENT")


def _bindings(library: Library) -> Any:
    return importlib.import_module(f"{library.package}._C_ops")


def binding_name(op_class: type[SpecOp]) -> str:
    return op_class.op_name.rpartition(".")[2]


@functools.cache
def op_classes(library: Library) -> dict[str, type[SpecOp]]:
    """A library's ops and their in-place forms, by the names of their bindings."""
    found = [member for module in library.modules("ir_ops") for member in vars(module).values()]
    return {binding_name(x): x for x in found if isinstance(x, type) and issubclass(x, SpecOp)}


_parts: dict[type[SpecOp], Export] = {}
_part_names: set[str] = set()
_defining = threading.RLock()


def part(op_class: type[SpecOp]) -> Export:
    """The operator through which rules call an op. It is defined on first use."""
    if op_class not in _parts:
        with _defining:
            if op_class not in _parts:
                name = _prefix(op_class.definition.library) + _path(op_class)
                _part_names.add(name)  # first, since PyTorch looks a name up as it defines it
                _parts[op_class] = Export(op_class, PARTS, name)
    return _parts[op_class]


def _prefix(library: Library) -> str:
    return library.package.removesuffix(".generated").replace(".", "__") + "__"


def _path(op_class: type[SpecOp]) -> str:
    name = binding_name(op_class)
    if op_classes(op_class.definition.library).get(name) is op_class:
        return name
    return _path(_origin(op_class)) + "__derived"


def _origin(derived: type[SpecOp]) -> type[SpecOp]:
    """The op whose `backward : auto` made this one."""
    library, name = derived.definition.library, binding_name(derived).removesuffix("_grad")
    known = [*_parts, *op_classes(library).values()]
    named = (x for x in known if x.derived and x.definition.library is library and binding_name(x) == name)
    return next(x for x in named if gradient_class(x.definition) is derived)


class _Parts(torch._ops._OpNamespace):  # type: ignore[misc]
    """Defines a part when it is first named, for graphs that come from a cache or a file and were not traced here."""

    __module__ = "torch._ops"  # compiled code spells an operator's path from this

    def __getattr__(self, name: str) -> Any:
        if (plain := name.removesuffix(random.SEEDED)) not in _part_names:
            for library in [x for x in libraries.values() if name.startswith(_prefix(x))]:
                base, *derivations = plain.removeprefix(_prefix(library)).split("__derived")
                if op_class := op_classes(library).get(base):
                    for _ in derivations:
                        op_class = gradient_class(part(op_class).op)
                    part(op_class)
        return super().__getattr__(name)


setattr(torch.ops, PARTS, _Parts(PARTS))
_ROUTERS = {device: Router(part, device, direct=False) for device in (bridge.CPU, bridge.CUDA)}
_DIRECT = Router(part, bridge.CPU, direct=True)
