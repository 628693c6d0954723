"""The global flags of Paddle that mean something here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple


class _Flag(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[bool], None]


# Paddle's pass renames ops, which its statistics then show. Ours count ops as they were built, with it on or off.
_stored = {"FLAGS_pir_apply_inplace_pass": True}


def _flags() -> dict[str, _Flag]:
    from opsmith.amp.debugging import checker, statistics

    def check(enable: bool) -> None:
        checker.enable_tensor_checker(checker.TensorCheckerConfig(enable))

    def stored(name: str) -> _Flag:
        return _Flag(lambda: _stored[name], lambda value: _stored.update({name: value}))

    return {name: stored(name) for name in _stored} | {
        "FLAGS_check_nan_inf": _Flag(checker.is_checking, check),
        "FLAGS_low_precision_op_list": _Flag(statistics.is_counting, statistics.set_counting),
    }


def _named(caller: str, names: Iterable[str]) -> dict[str, _Flag]:
    flags = _flags()
    for name in names:
        if name not in flags:
            raise ValueError(f"{caller}: there is no flag {name!r}; the flags are {', '.join(sorted(flags))}")
    return flags


def set_flags(flags: Mapping[str, Any]) -> None:
    """Turn flags on or off. If a name or a value is wrong, none changes."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags: flags must be a dict, got {type(flags).__name__}")
    known = _named("set_flags", flags)
    for name, value in flags.items():
        if not isinstance(value, int):
            raise TypeError(f"set_flags: {name} must be a bool or an int, got {value!r}")
    for name, value in flags.items():
        known[name].write(bool(value))


def get_flags(flags: str | Iterable[str]) -> dict[str, Any]:
    names = [flags] if isinstance(flags, str) else list(flags)
    known = _named("get_flags", names)
    return {name: known[name].read() for name in names}
