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
    "metric",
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
    "version",
    "vision",
)
# Names whose modules a first training step does not need.
_LATE = {
    "DataParallel": "distributed.DataParallel",
    "LazyGuard": "base.initializer.LazyGuard",
    "Size": "tensor.facts.Size",
    "batch": "base.data_feeder.batch",
    "disable_signal_handler": "utils.installation.disable_signal_handler",
    "flops": "hapi.flops",
    "get_flags": "base.get_flags",
    "install_as_paddle": "aliasing.install_as_paddle",
    "is_compiled_with_cinn": "device.is_compiled_with_cinn",
    "is_compiled_with_custom_device": "device.is_compiled_with_custom_device",
    "is_compiled_with_rocm": "device.is_compiled_with_rocm",
    "is_compiled_with_xpu": "device.is_compiled_with_xpu",
    "load": "serialization.load",
    "save": "serialization.save",
    "set_flags": "base.set_flags",
    "summary": "hapi.summary",
}


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"opsmith.{name}")
    # `from opsmith import cli` asks here first, and must not load the front end.
    if name != "__all__" and (name.startswith("_") or name in ("cli", "codegen", "gaps", "generated", "kernels")):
        raise AttributeError(f"module 'opsmith' has no attribute {name!r}")
    api = importlib.import_module("opsmith._api")
    paths = _LATE | importlib.import_module("opsmith.spellings.table").TOP_NAMES
    if name == "__all__":
        value: object = [*api.__all__, *(late for late in paths if late != "float")]  # it would hide Python's own
    elif name in api.__all__:
        value = getattr(api, name)
    elif name in paths:
        module, _, member = f"opsmith.{paths[name]}".rpartition(".")
        value = getattr(importlib.import_module(module), member)
    else:
        raise importlib.import_module("opsmith.gaps").no_attribute("opsmith", name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*importlib.import_module("opsmith").__all__, *_SUBPACKAGES, "__version__"})
