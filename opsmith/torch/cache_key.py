"""Keeps `torch.compile` from serving a graph that was traced from other code.

PyTorch finds a graph on disk by the names of its ops, but what it stored there came from their infer_meta, composite
and backward rules. So a digest of those goes into PyTorch's tag for cache keys.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import sys
from pathlib import Path

import torch

from opsmith.runtime.compiler.fingerprint import fingerprint
from opsmith.runtime.ops.library import BUILT_IN, Library, libraries
from opsmith.runtime.plans.marks import Arraywise

_MARK = " opsmith:"


def tag_graph(library: Library) -> None:
    """Call it whenever an op may be being traced. The tag belongs to the compiling thread, and the user may set it."""
    if torch._guards.TracingContext.try_get() is None:
        return
    config = torch.compiler.config
    digests = [_rules_digest(library)]  # first, since it imports the libraries that the rules call
    digests += [source_digest(other) for other in list(libraries.values())]
    own, *known = config.cache_key_tag.split(_MARK)
    config.cache_key_tag = _MARK.join([own, *sorted({*known, *digests})])


@functools.cache
def source_digest(library: Library) -> str:
    """Of the generated code and the Python files round it. For the built-in ops, that is all of opsmith."""
    file = getattr(sys.modules.get(library.package), "__file__", None)
    if file is None:
        return ""
    generated = Path(file).parent
    home = generated.parent
    # A folder that is on sys.path itself may hold anything, such as a virtual environment.
    files = home.rglob("*.py") if "." in library.package else [*home.glob("*.py"), *generated.glob("*.py")]
    digest = hashlib.blake2b(digest_size=8)
    for path in sorted(files):
        with contextlib.suppress(OSError):  # such as an editor's lock, which is a dangling link
            digest.update(hashlib.blake2b(path.read_bytes()).digest())
    return digest.hexdigest()


@functools.cache
def _rules_digest(library: Library) -> str:
    """Of the functions as they were loaded, with the helpers and the constants that they take from anywhere."""
    if library.package == BUILT_IN:
        return ""
    rules = []
    for op in library.ops.values():
        for function in (op.infer_meta, op.composite):
            if function is not None:
                with contextlib.suppress(ImportError, NotImplementedError):  # the op says so when it is called
                    rules.append(library.load(function, op.name, "rule"))
        with contextlib.suppress(ImportError, NotImplementedError):
            if op.kernels and isinstance(body := op.implementation()[0], Arraywise):  # it is the infer_meta too
                rules.append(body.function)
    return fingerprint(rules)[:16]
