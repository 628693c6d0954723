"""Makes `paddle`, and every module under it, mean opsmith."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import opsmith
from opsmith import gaps, version

# It holds a module `paddle` that calls `install_as_paddle`. A spawned process inherits the path, but no import hook.
_STAND_IN = str(Path(__file__).with_name("stand_in"))
# Programs import from the files that Paddle defines a name in. Each of those gives all the names of its package.
_FILES = {
    ("opsmith.nn.layer", "opsmith.nn"): "activation common container conv distance layers loss norm pooling rnn "
    "transformer vision",
    ("opsmith.nn.functional", "opsmith.nn.functional"): "activation common conv distance extension input loss norm "
    "pooling vision",
    ("opsmith.nn.initializer", "opsmith.nn.initializer"): "assign constant initializer kaiming normal uniform xavier",
    ("opsmith.optimizer", "opsmith.optimizer"): "adadelta adagrad adam adamax adamw lamb lbfgs momentum rmsprop sgd",
    ("opsmith.tensor", "opsmith"): "attribute creation einsum linalg logic manipulation math ops random search stat",
    ("opsmith.base", "opsmith.utils.unique_name"): "unique_name",
    ("opsmith.base.dygraph", "opsmith.base.dygraph"): "base",
    ("opsmith.framework", "opsmith"): "dtype io random",
    ("opsmith.distributed.fleet", "opsmith.distributed.fleet"): "recompute",
    ("opsmith.io", "opsmith.io"): "dataloader",
}


def install_as_paddle() -> None:
    """From now on `import paddle` gives opsmith, in this process and in those that `multiprocessing` starts from it."""
    if any(isinstance(finder, _Alias) for finder in sys.meta_path):
        return
    if sys.modules.get("paddle", opsmith) is not opsmith:
        raise ImportError("install_as_paddle: PaddlePaddle is imported already; call this before anything imports it")
    sys.meta_path.insert(0, _Alias())
    sys.path.insert(0, _STAND_IN)
    sys.modules["paddle"] = opsmith
    # Programs choose their calls by the first of these, and their device by the second.
    opsmith.__version__ = version.full_version
    opsmith.is_compiled_with_cuda = opsmith.device.is_compiled_with_cuda = _has_gpu
    for owner, kind in (("paddle.Tensor", opsmith.Tensor), ("paddle.nn.Layer", opsmith.nn.Layer)):
        for name in gaps.lacking().get(owner, ()):
            setattr(kind, name, gaps.Gap(owner, name))
    for (folder, package), files in _FILES.items():
        for file in files.split():
            _offer_file(importlib.import_module(folder), file, importlib.import_module(package))


def _has_gpu() -> bool:
    return opsmith.device.cuda.device_count() > 0


def _offer_file(folder: ModuleType, file: str, package: ModuleType) -> None:
    def from_package(name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(package, name)

    name = f"{folder.__name__}.{file}"
    is_ours = hasattr(folder, "__path__") and importlib.util.find_spec(name) is not None
    module = importlib.import_module(name) if is_ours else ModuleType(name)
    vars(module).setdefault("__getattr__", from_package)
    vars(folder).setdefault(file, module)
    sys.modules[_under("paddle", name)] = module


def _under(package: str, name: str) -> str:
    return ".".join([package, *name.split(".")[1:]])


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "paddle":
            return None
        own = _under("opsmith", name)
        if own not in sys.modules and importlib.util.find_spec(own) is None:
            raise ModuleNotFoundError(f"opsmith has no module for {name}; docs/paddle.md lists what it has", name=name)
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_under("opsmith", module.__name__))
