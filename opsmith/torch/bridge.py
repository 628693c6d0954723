"""All that depends on the device: which PyTorch tensors opsmith can reach, their memory, and the threads to use."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterable, Iterator

import torch

from opsmith.runtime import dtypes
from opsmith.runtime.backend import gpu_backend
from opsmith.runtime.core.errors import ArgumentTypeError, UnsupportedDTypeError
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.core.storage import Storage
from opsmith.runtime.cpu.pool import GuestThreads
from opsmith.runtime.dtypes import DType
from opsmith.runtime.tensor import Tensor, new_tensor

TO_TORCH: dict[DType, torch.dtype] = {dtype: getattr(torch, dtype.name) for dtype in dtypes.ANY_DTYPE}
FROM_TORCH: dict[torch.dtype, DType] = {theirs: ours for ours, theirs in TO_TORCH.items()}
CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)  # the `type` of each is the name of its back end

# Put `with torch_threads:` round a launch, so that it runs on PyTorch's threads and not against them.
torch_threads = GuestThreads(torch.get_num_threads, torch._C.__file__ if torch.backends.openmp.is_available() else None)


def key_bits(*keys: torch._C.DispatchKey) -> int:
    return int(functools.reduce(operator.or_, map(torch._C.DispatchKeySet, keys)).raw_repr())


_Key = torch._C.DispatchKey
_PLAIN_TENSOR = key_bits(_Key.CPU, _Key.AutogradCPU, _Key.ADInplaceOrView, _Key.AutocastCPU)


def are_plain(tensors: Iterable[torch.Tensor | None]) -> bool:
    """Whether all are dense CPU tensors, which no transform or subclass has wrapped."""
    return all(x is None or torch._C._dispatch_keys(x).raw_repr() == _PLAIN_TENSOR for x in tensors)


def dtype_of(dtype: torch.dtype, what: str) -> DType:
    if dtype not in FROM_TORCH:
        raise UnsupportedDTypeError(f"{what} is {dtype}, and opsmith takes only {', '.join(TO_TORCH)}")
    return FROM_TORCH[dtype]


def require_device(device: torch.device, what: str) -> None:
    if device.type != "cpu" and (device.type != "cuda" or device.index):
        raise ArgumentTypeError(f"{what} is on the device {device}, and opsmith runs only on the CPU and on {CUDA}")


@contextlib.contextmanager
def torch_stream() -> Iterator[None]:
    """Put this round launches on the GPU, so that they take their turn among PyTorch's own."""
    backend = gpu_backend()
    with backend.device.on_stream(torch.cuda.current_stream(CUDA).cuda_stream):
        backend.poll()  # PyTorch's own waits know nothing of our kernels' errors
        yield


def require_dense(tensor: torch.Tensor, what: str) -> None:
    if tensor.layout is not torch.strided or tensor.is_nested:
        kind = "is nested" if tensor.is_nested else f"has the layout {tensor.layout}"
        raise ArgumentTypeError(f"{what} {kind}, and opsmith takes only dense tensors")


def borrow(tensor: torch.Tensor, what: str) -> Tensor:
    """An opsmith tensor on the same memory, which it keeps alive. `what` names the tensor in errors.

    The storage can still be resized. That moves its memory, so borrow again when `data_ptr()` has changed.
    """
    if not isinstance(tensor, torch.Tensor):
        raise ArgumentTypeError(f"{what} must be a torch.Tensor, got {type(tensor).__name__}")
    require_device(tensor.device, what)
    require_dense(tensor, what)
    dtype = dtype_of(tensor.dtype, what)
    if tensor.is_neg():
        raise ArgumentTypeError(f"{what} is a lazily negated view; call resolve_neg() on it")
    if tensor.is_conj():
        raise ArgumentTypeError(f"{what} is a lazily conjugated view; call resolve_conj() on it")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise ArgumentTypeError(f"{what} is a {type(tensor).__name__}, whose memory opsmith cannot reach")
    layout = Layout.of(tuple(tensor.shape), dtype, tensor.stride(), tensor.device.type)
    storage, address = tensor.untyped_storage(), tensor.data_ptr()
    if layout.size and (not address or tensor.storage_offset() * dtype.itemsize + extent(layout) > storage.nbytes()):
        raise ValueError(f"{what} has a storage of {storage.nbytes()} bytes, which is too small for {layout.meta}")
    return new_tensor(layout, Storage(storage, address), address)


def borrow_like(tensor: torch.Tensor, last: Layout | None, what: str) -> Tensor:
    """`borrow`, several times faster where the tensor lies as the last one in its place did."""
    is_plain = last is not None and type(tensor) is torch.Tensor and tensor.layout is torch.strided
    if not (last and is_plain and tensor.dtype is TO_TORCH[last.dtype] and not (tensor.is_neg() or tensor.is_conj())):
        return borrow(tensor, what)
    if not (tensor.is_cpu if last.backend == "cpu" else tensor.device == CUDA):
        return borrow(tensor, what)
    if tensor.shape != last.shape or tensor.stride() != last.strides or not (address := tensor.data_ptr()):
        return borrow(tensor, what)
    return new_tensor(last, Storage(tensor, address), address)


def extent(layout: Layout) -> int:
    """The bytes from a tensor's first element to the end of its last. PyTorch has no negative strides."""
    last = sum((size - 1) * stride for size, stride in zip(layout.shape, layout.strides, strict=True))
    return (last + 1) * layout.dtype.itemsize if layout.size else 0
