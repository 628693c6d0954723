"""A whole process that takes one training step with an empty kernel cache, against one in eager PyTorch."""

from __future__ import annotations

from benchmarks.case import Case
from benchmarks.suites.startup import first_step

_IMPORT = "from benchmarks.real import networks"
TRANSFORMER = f"""{_IMPORT}
model = networks.causal_transformer(library)
x, labels = library.randint(0, 256, [4, 128]), library.randint(0, 256, [512])
"""
RESNET = f"""{_IMPORT}
model = networks.resnet50(library)
x, labels = library.randn([4, 3, 128, 128]), library.randint(0, networks.CLASSES, [4])
"""


def cases() -> list[Case]:
    return [
        Case("first step of a transformer, empty cache", 0.5, first_step(TRANSFORMER, cached=False)),
        Case("first step of ResNet-50, empty cache", 0.5, first_step(RESNET, cached=False)),
    ]
