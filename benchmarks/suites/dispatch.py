"""The fixed cost of an eager op."""

from __future__ import annotations

from functools import partial

from benchmarks.case import Case, Work


def _opsmith() -> Work:
    import opsmith

    return partial(opsmith._C_ops.add, opsmith.randn([16]), opsmith.randn([16]))


def _torch() -> Work:
    import torch

    return partial(torch.add, torch.randn(16), torch.randn(16))


def cases() -> list[Case]:
    return [Case("add, 16 elements", 1.5, {"opsmith": _opsmith, "torch": _torch})]
