"""What Paddle keeps under this name. Each module is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opsmith.incubate import nn, optimizer
    from opsmith.optimizer.averaging import LookAhead, ModelAverage

__all__ = ["LookAhead", "ModelAverage", "nn", "optimizer"]

# The module that defines each of the other names.
_HOMES = {"LookAhead": "opsmith.optimizer.averaging", "ModelAverage": "opsmith.optimizer.averaging"}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
