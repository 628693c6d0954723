"""The eager tensor. Its operators, and every method that computes, come from the ops that claim them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from opsmith.runtime.backend import Place, as_place, get_backend, gpu_backend, misplaced
from opsmith.runtime.core import naming
from opsmith.runtime.core.caching import rebinds
from opsmith.runtime.core.gradient_lock import gradient_lock
from opsmith.runtime.core.meta import Layout, Meta
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.roles import roles
from opsmith.runtime.core.storage import Storage
from opsmith.runtime.core.tensor_methods import TensorMethods
from opsmith.runtime.dtypes import DType
from opsmith.runtime.options import CountedDict, Option

if TYPE_CHECKING:
    from opsmith.runtime.autograd.engine import HookHandle
    from opsmith.runtime.autograd.node import GradNode
    from opsmith.runtime.autograd.scaling import Scaled, Unscaled
    from opsmith.runtime.autograd.selected_rows import Rows
    from opsmith.runtime.ops.argument_types import Array


class _Zeroed:
    """What `clear_grad` leaves: a gradient of zeros that takes no memory until something reads it."""

    _rows = None


ZEROED: Any = _Zeroed()
# The arguments of `numpy.array2string` that `set_printoptions` has chosen.
print_options: dict[str, object] = {}


class _AutogradCalls:
    """What a tensor's methods need of autograd, which is built on tensors. `autograd/engine.py` fills it."""

    backward: Callable[[list[Tensor], list[Tensor | None], bool], None]
    register_hook: Callable[[Tensor, Callable[[Tensor], Tensor | None]], HookHandle]
    retain_grads: Callable[[Tensor], None]
    lend_until_freed: Callable[[Tensor, object], None]
    note_loan: Callable[[Tensor], None]


autograd_calls = _AutogradCalls()


class TensorBase(TensorMethods):
    """What eager tensors and a program's values have in common."""

    __slots__ = ()
    __array_ufunc__ = None  # makes `array * tensor` call the tensor's operator
    __hash__ = object.__hash__
    _tracked: bool
    _name: str | None
    _name_prefix: str
    _master_grad = False  # whether its gradient is kept in float32 while it is of half precision itself
    _is_number = False  # whether it stands for a Python number, as an operand that adapts to the others
    _scaling: Scaled | Unscaled | None = None  # what a gradient knows of loss scaling
    _rows: Rows | None = None  # of a gradient that is stored as rows
    optimize_attr, regularizer, need_clip = Option(CountedDict(learning_rate=1.0)), Option(None), Option(True)

    @property
    def meta(self) -> Meta:
        raise NotImplementedError

    @property
    def shape(self) -> list[int]:
        return list(self.meta.shape)

    @property
    def dtype(self) -> DType:
        return self.meta.dtype

    @property
    def ndim(self) -> int:
        return len(self.meta.shape)

    @property
    def size(self) -> int:
        return self.meta.size

    @property
    def name(self: Any) -> str:
        if self._name is None:
            self._name = naming.generate(self._name_prefix)
        name: str = self._name
        return name

    @name.setter
    def name(self: Any, name: str) -> None:
        self._name = name

    # Without these two, assigning to either name would set an attribute that nothing reads.
    @property
    def requires_grad(self) -> bool:
        return not self.stop_gradient

    @requires_grad.setter
    def requires_grad(self: Any, required: bool) -> None:
        self.stop_gradient = not required

    @property
    def data(self) -> Tensor:
        """The same as `detach()`. Assigning points an eager tensor at other elements, unseen by autograd."""
        detached: Tensor = self.detach()
        return detached

    @data.setter
    def data(self, value: Tensor) -> None:
        if not (isinstance(self, Tensor) and isinstance(value, Tensor)):
            raise TypeError(f"data: both sides must be eager Tensors, got {type(value).__name__}")
        self._replace_data(value)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def dim(self) -> int:
        return self.ndim

    def is_floating_point(self) -> bool:
        return self.dtype.kind == "float"

    def is_complex(self) -> bool:
        return self.dtype.is_complex

    def clone(self) -> Tensor:
        """A copy, through which gradients flow."""
        copy: Tensor = roles.copy(self)
        return copy

    def is_selected_rows(self) -> bool:
        """Whether only some rows are stored, as in the gradient of a sparse embedding."""
        return self._rows is not None

    def is_dense(self) -> bool:
        return self._rows is None

    def to_dense(self) -> Tensor:
        """The whole of a tensor that is stored as rows. Any other is returned as it is."""
        rows = self._rows
        return cast("Tensor", self) if rows is None else roles.rows_to_dense(rows.indices, rows.values, rows.height)

    def _map_values(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """The result of an elementwise function that keeps zeros, stored as this tensor is."""
        rows = self._rows
        return function(cast("Tensor", self)) if rows is None else rows.with_values(function(rows.values)).as_tensor()

    def __len__(self) -> int:
        if not self.ndim or self.meta.shape[0] < 0:
            raise TypeError(f"a tensor of shape {self.shape} has no len()")
        return self.meta.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    if TYPE_CHECKING:  # for the methods that other libraries claim

        def __getattr__(self, name: str) -> Any: ...


class Tensor(TensorBase):
    """An n-dimensional array that records how it was computed. Make one with `to_tensor`."""

    # The CPU launcher makes tensors by copying these slots from a prototype.
    __slots__ = ("__dict__", "__weakref__", "_address", "_base", "_edge", "_grad", "_layout", "_storage", "_tracked")
    _layout: Layout
    _storage: Storage
    _address: int  # of the first element
    _edge: tuple[GradNode, int] | None  # the node that made it, and which of that node's outputs it is
    _grad: Any
    _base: Tensor | None  # the tensor that this is a view of, where autograd must know
    _views: Any = None
    _master: Any = None  # a weak reference to the float32 copy that an optimizer updates
    _reducer: Any = None  # what averages its gradient over the ranks; see `engine.reduce_gradients`
    _writes_at_update = -1  # of an unscaled gradient's storage, when its scaler was last updated
    _follows = False  # see `placement.device_following_tensor`
    _hooks: dict[object, Callable[[Any], Any]] | None = None
    _name: str | None = None
    _name_prefix = "generated_tensor"
    persistable = False

    if TYPE_CHECKING:  # the front end supplies it

        def __init__(self, *arguments: object, **options: object) -> None: ...

    @property
    def meta(self) -> Meta:
        return self._layout.meta

    @property
    def shape(self) -> list[int]:
        return list(self._layout.shape)

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def strides(self) -> list[int]:
        return list(self._layout.strides)

    @property
    def place(self) -> Place:
        return as_place(self._layout.backend)

    @property
    def device(self) -> str:
        """The device by its PyTorch name."""
        return "cuda:0" if self.is_cuda else "cpu"

    @property
    def layout(self) -> str:
        """Paddle's name for row-major order."""
        return "NCHW"

    @property
    def type(self) -> str:
        """How it is stored, as one of `core.VarDesc.VarType`."""
        return "DENSE_TENSOR" if self._rows is None else "SELECTED_ROWS"

    @property
    def is_cuda(self) -> bool:
        return self._layout.backend == "cuda"

    @property
    def offset(self) -> int:
        """The bytes from the start of its storage to its first element."""
        return self._address - self._storage.address

    @property
    def grad_fn(self) -> GradNode | None:
        """The node that sends its gradient back, or None for a leaf."""
        return self._edge[0] if self._edge and self._tracked else None

    @property
    def stop_gradient(self) -> bool:
        return not self._tracked

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if bool(stop) == self._tracked:
            self._base = None  # it no longer follows its base's history
        self._tracked = not stop and self.dtype.is_inexact

    @property
    def is_leaf(self) -> bool:
        return self._edge is None or not self._tracked

    @property
    def inplace_version(self) -> int:
        return self._storage.writes

    @property
    def grad(self) -> Tensor | None:
        if mode.handler is not None:
            mode.handler.before_gradient_read(self)
        if self._grad is ZEROED:
            dtype = self.dtype.compute if self._master_grad else self.dtype
            zeros = tensor_from_array(np.zeros(self._layout.shape, dtype.numpy), self._layout.backend)
            with gradient_lock:  # another thread may have stored a gradient meanwhile
                self._grad = zeros if self._grad is ZEROED else self._grad
        return self._grad  # type: ignore[no-any-return]

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if mode.handler is not None:
            mode.handler.before_gradient_access([self])
        if grad is not None and not isinstance(grad, Tensor if mode.handler is None else TensorBase):
            raise TypeError(f"grad must be a Tensor or None, got {type(grad).__name__}")
        if grad is not None and grad.meta.shape != self._layout.shape:
            raise ValueError(f"grad must have shape {self.shape}, got {grad.shape}")
        if isinstance(grad, Tensor) and grad.place != self._layout.backend:
            raise misplaced("grad", grad.place, "its tensor", self._layout.backend)
        self._grad = grad

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Reset the gradient to zeros, or to None. One that is stored as rows always becomes None."""
        if mode.handler is not None:
            mode.handler.before_gradient_access([self])
        self._grad = ZEROED if set_to_zero and self._grad is not None and self._grad._rows is None else None

    clear_gradient = clear_grad

    def backward(self, grad_tensor: Tensor | None = None, retain_graph: bool = False) -> None:
        """Add this tensor's gradient, weighted by `grad_tensor` (ones by default), to each leaf's `grad`."""
        autograd_calls.backward([self], [grad_tensor], retain_graph)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
        """Call `hook` with this tensor's gradient, which its result replaces. `.remove()` the handle to stop."""
        return autograd_calls.register_hook(self, hook)

    def retain_grads(self) -> None:
        """Fill `grad` in the backward pass even though this is no leaf."""
        autograd_calls.retain_grads(self)

    def detach(self) -> Tensor:
        """A tensor on the same memory, with no history."""
        return new_tensor(self._layout, self._storage, self._address)

    def is_contiguous(self) -> bool:
        return self._layout.is_contiguous

    def contiguous(self) -> Tensor:
        return self if self._layout.is_contiguous else self.clone()

    def data_ptr(self) -> int:
        return self._address

    def element_size(self) -> int:
        return self.dtype.itemsize

    def numpy(self, set_to_1d: bool = False, /) -> Array:
        """A copy of the elements. On the CPU, `numpy.asarray(tensor)` shares them instead.

        Paddle no longer heeds `set_to_1d`.
        """
        return self._host().copy() if self._layout.backend == "cpu" else self._host()

    def tolist(self) -> Any:
        return self._host().tolist()

    def item(self, *index: int) -> Any:
        """The only element, or the one at a flat or full index, as a Python number."""
        if not index and self._layout.size != 1:
            raise ValueError(f"only a one-element tensor converts to a Python number, got shape {self.shape}")
        return self._host().item(*index)

    def _host(self) -> np.ndarray[Any, Any]:
        if mode.handler is not None:
            mode.handler.before_host_access()
        return get_backend(self._layout.backend).to_host(self)

    def _rebind(self, other: Tensor) -> None:
        """Point at another tensor's elements."""
        self._storage.version += 1
        self._layout, self._storage, self._address = other._layout, other._storage, other._address
        rebinds[0] += 1

    def _replace_data(self, value: Tensor) -> None:
        if mode.handler is not None:
            mode.handler.before_host_access()
        if value.meta != self.meta:
            self._edge = self._grad = None
            self._tracked = self._tracked and value.dtype.is_inexact
        else:
            for journal in mode.journals:
                journal.note_rebinding(self)
        self._rebind(value)
        if isinstance(self._grad, Tensor) and self._grad._layout.backend != value._layout.backend:
            self._grad = tensor_from_array(self._grad._host(), value._layout.backend)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if self._layout.backend == "cpu":
            own = self._host()
            array = np.array(own, dtype, copy=copy)
            if array.base is own.base:  # which every view of it keeps alive
                autograd_calls.lend_until_freed(self, own.base)
            return array
        if copy is False:
            raise ValueError("NumPy cannot share the memory of a tensor on the GPU; call cpu() or numpy() for a copy")
        array = np.asarray(self._host(), dtype)
        array.flags.writeable = bool(copy)  # a write would not reach the tensor
        return array

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        layout, size = self._layout, self.dtype.itemsize
        if layout.backend != "cuda" or layout.dtype == "bfloat16":
            raise AttributeError("only a GPU tensor in one of NumPy's own dtypes has __cuda_array_interface__")
        if self._tracked:
            raise BufferError("gradients cannot follow a tensor into another library; export its detach()")
        if mode.handler is not None:
            mode.handler.before_host_access()
        autograd_calls.note_loan(self)
        return {
            "version": 3,
            "data": (self._address if layout.size else 0, False),
            "shape": layout.shape,
            "strides": None if layout.is_contiguous else tuple(stride * size for stride in layout.strides),
            "typestr": layout.dtype.numpy.str,
            "stream": gpu_backend().device.stream() or 1,  # this protocol's number for the default stream
        }

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.dtype.is_inexact or self._layout.size != 1:
            raise TypeError(f"only a one-element integer tensor can be an index, got {self.meta}")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or not self.ndim else repr(self)

    def __repr__(self) -> str:
        values = self._host().astype(self.dtype.compute.numpy, copy=False)
        text = np.array2string(values, separator=", ", prefix=" " * 7, **print_options)  # type: ignore[arg-type]
        facts = f"shape={self.shape}, dtype={self.dtype}, place={self.place!r}, stop_gradient={self.stop_gradient}"
        return f"{type(self).__name__}({facts},\n       {text})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        restore, arguments, state = self.__reduce__()
        twin: Tensor = restore(*arguments)
        memo[id(self)] = twin
        vars(twin).update(deepcopy(state, memo))
        if self._name is not None:  # options such as AdamW's apply_decay_param_fun tell parameters apart by name
            twin._name = naming.generate(f"{self._name}_copy")
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        links = ("_views", "_hooks", "_master", "_scaling", "_reducer")
        state = {key: value for key, value in vars(self).items() if key not in links}
        return _restore, (type(self), self.numpy(), self._layout.backend, self._tracked), state


def as_gradient_of(leaf: TensorBase, grad: Any) -> Any:
    """A gradient in the dtype in which `leaf` keeps it."""
    if leaf._master_grad and grad.dtype.is_half:
        return grad._map_values(lambda values: roles.cast(values, values.dtype.compute))
    return grad


def new_tensor(layout: Layout, storage: Storage, address: int, kind: type[Tensor] = Tensor) -> Tensor:
    tensor = object.__new__(kind)
    tensor._layout, tensor._storage, tensor._address = layout, storage, address
    tensor._tracked = False
    tensor._edge = tensor._grad = tensor._base = None
    return tensor


def tensor_from_array(array: np.ndarray[Any, Any], backend: str = "cpu") -> Tensor:
    return get_backend(backend).from_host(array)


def _restore(kind: type[Tensor], array: np.ndarray[Any, Any], backend: str, tracked: bool) -> Tensor:
    data = tensor_from_array(array, backend)
    tensor = new_tensor(data._layout, data._storage, data._address, kind)
    tensor._tracked = tracked
    return tensor
