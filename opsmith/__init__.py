"""One YAML entry and one Python function make an op. The public names are those of paddlepaddle 3.3.

Nothing is imported until a name is used, so that `opsmith gen` works while generated code is missing or broken.
Type checkers read __init__.pyi instead.
"""

import importlib

__version__ = "0.1.0"

_SUBPACKAGES = (
    "_C_ops",
    "_legacy_C_ops",
    "amp",
    "autograd",
    "base",
    "device",
    "distributed",
    "fft",
    "framework",
    "geometric",
    "incubate",
    "io",
    "jit",
    "linalg",
    "nn",
    "optimizer",
    "pir",
    "pir_utils",
    "profiler",
    "regularizer",
    "runtime",
    "signal",
    "static",
    "tensor",
    "testing",
    "text",
    "torch",
    "utils",
    "vision",
)


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"opsmith.{name}")
    # `from opsmith import cli` asks here first, and must not load the front end.
    if name == "__all__" or not (name.startswith("_") or name in ("cli", "codegen", "generated", "kernels")):
        api = importlib.import_module("opsmith._api")
        if name == "__all__" or name in api.__all__:
            value = globals()[name] = getattr(api, name)
            return value
    raise AttributeError(f"module 'opsmith' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*importlib.import_module("opsmith._api").__all__, *_SUBPACKAGES, "__version__"})
