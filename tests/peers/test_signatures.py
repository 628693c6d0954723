"""Every public function, class and method that Paddle has too takes its arguments under the same names, in order."""

import inspect

import pytest

import opsmith
from opsmith.spellings.table import FUNCTION_NAMES
from tests.peers.harness import find, paddle

MODULES = ["", "autograd", "incubate.optimizer", "io", "linalg", "nn", "nn.functional", "nn.initializer", "optimizer"]
MODULES += ["optimizer.lr", "regularizer", "Tensor", "distributed"]
MODULES += ["geometric", "vision.ops"]
KNOWN = {
    **dict.fromkeys(FUNCTION_NAMES, "it takes its arguments in both spellings, and shows the first"),
    "check_shape": "the types that it accepts are fixed",
    "swapaxes": "Paddle shows the signature of transpose, but takes two axes",
    "ReduceOp": "it is an enumeration, and is not called",
    "get_device": "it tells the current device, and takes no tensor",
    **dict.fromkeys(
        ["bitwise_and", "bitwise_invert", "bitwise_not", "bitwise_or", "bitwise_xor"], "there is no `out` before `name`"
    ),
}
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def parameters(function):
    """The parameters that can be given by position, or None if the function does not show them."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return None if any(p.kind is p.VAR_POSITIONAL for p in found) else [p for p in found if p.kind in POSITIONAL]


def differences(path):
    ours, theirs = (parameters(find(library, path)) for library in (opsmith, paddle))
    if ours is None or theirs is None:
        return None
    if path.startswith("Tensor."):
        ours, theirs = ours[1:], theirs[1:]
    own, other = ([p.name for p in side] for side in (ours, theirs))
    other = other[:-1] if other[-1:] == ["out"] and "out" not in own else other  # writing into `out` is not offered
    if own[: len(other)] != other or any(p.default is p.empty for p in ours[len(other) :]):
        return f"({', '.join(own)}) against ({', '.join(other)})"
    for mine, peer in zip(ours, theirs, strict=False):
        # None and () both stand for "the usual", which the random comparisons check.
        if isinstance(peer.default, (bool, int, float, str)) and mine.default not in (None, peer.default):
            return f"{mine} against {peer}"
    return None


@pytest.mark.parametrize("module", MODULES)
def test_signatures(module):
    ours, theirs = (find(library, module) if module else library for library in (opsmith, paddle))
    names = [name for name in dir(ours) if not name.startswith("_") and callable(getattr(theirs, name, None))]
    paths = [f"{module}.{name}".lstrip(".") for name in names if name not in KNOWN]
    assert paths
    found = {path: difference for path in paths if (difference := differences(path))}
    assert not found, "\n".join(f"{path}: {difference}" for path, difference in found.items())
