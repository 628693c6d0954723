"""Runs an author's body on a program's values."""

from __future__ import annotations

import functools
import importlib
import weakref
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from opsmith.runtime.compiler.constants import Read, reads
from opsmith.runtime.compiler.fingerprint import fingerprint
from opsmith.runtime.compiler.names import helper_function
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.marks import Arraywise

# For each body, the digest of each global that it has read. None marks state, which the body itself changes.
_digests: weakref.WeakKeyDictionary[Arraywise, dict[tuple[int, str], str | None]] = weakref.WeakKeyDictionary()


@functools.cache
def front_end() -> ModuleType:
    """The package that turns NumPy's calls into built-in ops. It stands on the runtime, and is loaded when needed."""
    return importlib.import_module("opsmith.arraywise")


def run_body(body: Arraywise, arguments: Sequence[object]) -> object:
    """Earlier plans hold the values that the body's globals had then, so a global that has changed is refused."""
    first, before = _digests.setdefault(body, {}), _globals(body)
    for key, (read, digest) in before.items():
        if first.setdefault(key, digest) not in (digest, None):
            raise read.refusal()
    try:
        return front_end().call_body(body.function, [x.numpy if isinstance(x, DType) else x for x in arguments])
    finally:
        first.update({key: None for key, (_, digest) in _globals(body).items() if first.get(key) != digest})


def _globals(body: Arraywise) -> dict[tuple[int, str], tuple[Read, str]]:
    found = {}
    for read in reads(body.function):
        if not isinstance(read.value, (np.finfo, np.iinfo)):  # these fill in their fields as they are read
            helper = helper_function(read.value)
            found[read.key] = read, fingerprint(helper.__code__ if helper else read.value)
    return found
