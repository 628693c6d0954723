"""Op libraries and fused optimizers for PyTorch."""

from __future__ import annotations

import importlib
from typing import Any

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "opsmith.torch needs PyTorch; install the `torch` extra with `pip install '.[torch]'` in its source folder",
        name="torch",
    ) from None

from opsmith.torch.registry import register

__all__ = ["register"]


def __getattr__(name: str) -> Any:
    if name == "optim":
        return importlib.import_module(f"{__name__}.optim")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
