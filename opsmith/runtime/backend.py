"""The one interface behind which a device stores, compiles and launches."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from opsmith.collector import import_module

if TYPE_CHECKING:
    from opsmith.runtime.core.meta import Layout
    from opsmith.runtime.plans.buffer import Slot
    from opsmith.runtime.plans.plan import Plan
    from opsmith.runtime.tensor import Tensor

Run = Callable[..., Any]
_MODULES = {"cpu": "opsmith.runtime.cpu.backend", "cuda": "opsmith.runtime.cuda.backend"}
_barred: dict[str, str] = {}  # why this process may not use a back end


class Backend(Protocol):
    def threads(self) -> int:
        """How many workers share a launch."""

    def empty(self, layout: Layout) -> Tensor:
        """A contiguous tensor with undefined contents."""

    def from_host(self, array: np.ndarray[Any, Any], *, share: bool = False) -> Tensor:
        """A contiguous copy of the array; with `share`, a tensor on the array's own memory."""

    def to_host(self, tensor: Tensor) -> np.ndarray[Any, Any]:
        """The tensor as an array, on the same memory where the host can reach it."""

    def prepare(self, plan: Plan, *, bare: bool = False, bound: Mapping[Slot, Any] | None = None) -> Run:
        """Compile a plan into a function of its parameters (Tensors, numbers and Nones), less those `bound`.

        The function returns a tuple of the results, or with `bare` the only one. It trusts that its
        arguments have the layouts that were planned for. While `switch.current_interpreter` gives one, the plan is
        handed to that instead.
        """


class HostBackend(Backend, Protocol):
    """What the CPU's back end adds to that."""

    def encode(self, plan: Plan) -> object:
        """The first stage of `prepare`, or None for a plan that is more than numbers."""

    def bind(self, encoded: object) -> Run:
        """The second stage."""

    def wants_foresight(self) -> bool:
        """Whether it has been compiling, and so may gain from hearing of plans early."""

    def is_cache_new(self) -> bool:
        """Whether even the runtime is yet to be compiled."""

    def foresee(self, plan: Plan) -> None:
        """Have other cores compile for a plan that is likely to be prepared soon."""


@functools.cache
def get_backend(name: str) -> Backend:
    if name in _barred:
        raise RuntimeError(_barred[name])
    backend: Backend = import_module(_MODULES[name]).BACKEND
    return backend


def cpu_backend() -> HostBackend:
    return cast("HostBackend", get_backend("cpu"))


def gpu_backend() -> Any:
    """The CUDA back end, which also has a `device` with streams, and `synchronize`."""
    return get_backend("cuda")


def bar_gpu(reason: str) -> None:
    """From now on, asking for the GPU raises this."""
    _barred["cuda"] = reason
    get_backend.cache_clear()


class Place(str):
    """Where a tensor lives. It equals the name of its back end."""

    def is_cpu_place(self) -> bool:
        return self == "cpu"

    def is_gpu_place(self) -> bool:
        return self == "cuda"

    @property
    def device_name(self) -> str:
        return "gpu:0" if self.is_gpu_place() else "cpu"

    def __repr__(self) -> str:
        return f"Place({self.device_name})"


class CPUPlace(Place):
    """The host's memory and processors."""

    def __new__(cls) -> CPUPlace:
        return super().__new__(cls, "cpu")

    def __getnewargs__(self) -> tuple[()]:  # type: ignore[override]
        return ()


class CUDAPlace(Place):
    """The process's NVIDIA GPU. Making one raises an error that says what is missing, if there is none."""

    def __new__(cls, device_id: int = 0) -> CUDAPlace:
        if type(device_id) is not int:
            raise TypeError(f"CUDAPlace: the device's number must be an int, got {device_id!r}")
        if device_id != 0:
            raise ValueError(
                f"a process uses one GPU, which is number 0, not {device_id}; pick it by CUDA_VISIBLE_DEVICES"
            )
        get_backend("cuda")
        return super().__new__(cls, "cuda")

    def get_device_id(self) -> int:
        return 0

    def __getnewargs__(self) -> tuple[()]:  # type: ignore[override]
        return ()


default_place: list[Place] = [CPUPlace()]  # of new tensors; `set_device` changes it


def misplaced(what: str, backend: str, other: str, others: str) -> ValueError:
    """The error for two things that have to be on one device."""
    return ValueError(f"{what} is on {Place(backend)!r}, but {other} is on {Place(others)!r}; move it with .to()")


def as_place(value: object) -> Place:
    """The place for a Place, a device name, or None for the default one."""
    if value is None:
        return default_place[0]
    if not isinstance(value, str):
        raise TypeError(f"expected a place such as CPUPlace() or 'cpu', got {type(value).__name__}")
    if value == "cpu":
        return CPUPlace()
    if match := re.fullmatch(r"(?:gpu|cuda)(?::([0-9]{1,9}))?", value):
        return CUDAPlace(int(match[1] or 0))
    raise ValueError(f"there is no device {value!r}; opsmith runs on 'cpu' and 'gpu'")
