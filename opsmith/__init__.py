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
# Names that a first training step does not need, by the module that holds them.
_HOMES = {
    "opsmith.aliasing": "install_as_paddle",
    "opsmith.base": "get_flags set_flags",
    "opsmith.base.data_feeder": "batch",
    "opsmith.base.initializer": "LazyGuard",
    "opsmith.device": "is_compiled_with_cinn is_compiled_with_custom_device is_compiled_with_rocm is_compiled_with_xpu",
    "opsmith.distributed": "DataParallel",
    "opsmith.hapi": "flops summary",
    "opsmith.serialization": "load save",
    "opsmith.tensor.facts": "Size",
    "opsmith.utils.installation": "disable_signal_handler",
}


def __getattr__(name: str) -> object:
    # `from opsmith import cli` asks here first, and must not load the front end.
    is_private = name.startswith("_") or name in ("cli", "codegen", "gaps", "generated", "kernels")
    if is_private and name not in (*_SUBPACKAGES, "__all__"):
        raise AttributeError(f"module 'opsmith' has no attribute {name!r}")
    load = importlib.import_module("opsmith.collector").import_module
    if name in _SUBPACKAGES:
        return load(f"opsmith.{name}")
    api, homes = load("opsmith._api"), _HOMES | load("opsmith.spellings.table").TOP_NAMES
    if name == "__all__":
        late = [late for late in " ".join(homes.values()).split() if late != "float"]  # it would hide Python's own
        globals()[name] = [*api.__all__, *late]
    elif name in api.__all__:
        globals()[name] = getattr(api, name)
    else:
        return load("opsmith.gaps").late_names(globals(), homes)(name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*importlib.import_module("opsmith").__all__, *_SUBPACKAGES, "__version__"})
