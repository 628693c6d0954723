"""The global flags of Paddle that mean something here, and those that cannot change a result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

_Setting = int | float | str


class _Flag(NamedTuple):
    read: Callable[[], _Setting]
    write: Callable[[_Setting], None]


# These are only remembered. They choose how Paddle manages memory, which of its executors and libraries computes, and
# what it logs. Results here repeat whatever the flags for determinism say.
_DEFAULTS: dict[str, _Setting] = {
    "allocator_strategy": "auto_growth",
    "benchmark": False,
    "call_stack_level": 1,
    "conv2d_disable_cudnn": False,
    "conv_workspace_size_limit": 512,
    "cudnn_batchnorm_spatial_persistent": False,
    "cudnn_deterministic": False,
    "cudnn_exhaustive_search": False,
    "eager_delete_scope": True,
    "eager_delete_tensor_gb": 0.0,
    "embedding_deterministic": 0,
    "enable_pir_api": True,
    "enable_pir_in_executor": False,
    "fast_eager_deletion_mode": True,
    "fraction_of_cpu_memory_to_use": 1.0,
    "fraction_of_gpu_memory_to_use": 0.92,
    "max_inplace_grad_add": 0,
    "memory_fraction_of_eager_deletion": 1.0,
    "new_executor_serial_run": False,
    "new_executor_use_inplace": False,
    "pir_apply_inplace_pass": True,
    "print_ir": False,
    "sort_sum_gradient": False,
    "use_autotune": False,
    "use_cinn": False,
    "use_mkldnn": False,
    "use_onednn": False,
    "use_system_allocator": False,
}
# Another value of these would change results, so they can only be set to what opsmith does.
_FIXED = {"FLAGS_use_stride_kernel": True, "FLAGS_check_nan_inf_level": 0}
_stored = _FIXED | {f"FLAGS_{name}": value for name, value in _DEFAULTS.items()}


def _flags() -> dict[str, _Flag]:
    from opsmith.amp.debugging import checker, statistics

    def check(enable: _Setting) -> None:
        checker.enable_tensor_checker(checker.TensorCheckerConfig(bool(enable)))

    def count(enable: _Setting) -> None:
        statistics.set_counting(bool(enable))

    def stored(name: str) -> _Flag:
        return _Flag(lambda: _stored[name], lambda value: _stored.update({name: type(_stored[name])(value)}))

    return {name: stored(name) for name in _stored} | {
        "FLAGS_check_nan_inf": _Flag(checker.is_checking, check),
        "FLAGS_low_precision_op_list": _Flag(statistics.is_counting, count),
    }


def _named(caller: str, names: Iterable[str]) -> dict[str, _Flag]:
    flags = _flags()
    for name in names:
        if name not in flags:
            raise ValueError(f"{caller}: there is no flag {name!r}; the flags are {', '.join(sorted(flags))}")
    return flags


def set_flags(flags: Mapping[str, Any]) -> None:
    """Set flags. If a name or a value is wrong, none changes."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags: flags must be a dict, got {type(flags).__name__}")
    known = _named("set_flags", flags)
    for name, value in flags.items():
        present = known[name].read()
        kinds = (str,) if isinstance(present, str) else (int, float) if isinstance(present, float) else (bool, int)
        if not isinstance(value, kinds):
            wanted = " or ".join(kind.__name__ for kind in kinds)
            raise TypeError(f"set_flags: {name} must be of type {wanted}, got {value!r}")
        if name in _FIXED and value != present:
            raise NotImplementedError(f"set_flags: {name}={value!r} is not supported; it is always {present!r}")
    for name, value in flags.items():
        known[name].write(value)


def get_flags(flags: str | Iterable[str]) -> dict[str, Any]:
    names = [flags] if isinstance(flags, str) else list(flags)
    known = _named("get_flags", names)
    return {name: known[name].read() for name in names}
