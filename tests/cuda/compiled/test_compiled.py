"""Every op has CUDA kernels, and they compile well. Planning an op that lacks one raises."""

import importlib
import pkgutil

import numpy as np

import opsmith
import opsmith.kernels
from opsmith.runtime import Context
from opsmith.runtime.plans.marks import Kernel
from tests.conformance.catalog import SUBJECTS, for_each_op
from tests.conformance.derivatives import differentiable, gradients
from tests.conformance.samples import samples
from tests.cuda.compiled.inspection import faults

OTHER_DTYPES = ("float64", "float16", "int64", "uint8", "bool")
WITHOUT_KERNELS = ("share_data", "memcpy_d2h", "bmm")  # a view, a transfer, and a call of cuBLAS alone


def launch(sample):
    with sample.blamed():
        sample.call(sample.tensors())
        if differentiable(sample) and sample.dtype.is_inexact and "gradient" not in sample.subject.record.skip:
            gradients(sample, sample.tensors())


@for_each_op()
def test_kernels(subject, built, offline, monkeypatch):
    library_calls, call_library = [], Context.call_library

    def noted(ctx, *arguments, **options):
        library_calls.append(arguments)
        call_library(ctx, *arguments, **options)

    monkeypatch.setattr(Context, "call_library", noted)
    for sample in samples(subject):
        launch(sample)
    offline.builds_sweeps = False
    for sample in samples(subject, *OTHER_DTYPES):
        launch(sample)
    needs_no_launch = subject.op.has_views or not subject.op.inputs or subject.op.inputs[0].shape_only
    assert built() or library_calls or needs_no_launch or subject.name in WITHOUT_KERNELS, "it launched nothing"
    assert [fault for item in built().items() for fault in faults(*item)] == []


def launch_on_rare_sizes():
    for dtype in ("float32", "int64"):
        x = opsmith.to_tensor(np.ones((2, 5000), dtype))
        x.argmax(1), x.argsort(1)
    x[0, :0].bincount()


def test_kernels_that_only_rare_sizes_need(built):
    launch_on_rare_sizes()
    assert [fault for item in built().items() for fault in faults(*item)] == []


def test_the_tests_above_reach_every_kernel(built, offline, monkeypatch):
    reached = set()
    monkeypatch.setattr(offline, "load", lambda source: reached.add(source.author) or (lambda *_: None))
    launch_on_rare_sizes()
    for subject in SUBJECTS:
        for sample in samples(subject, "float32", *OTHER_DTYPES):
            launch(sample)
    modules = pkgutil.walk_packages(opsmith.kernels.__path__, "opsmith.kernels.")
    values = [value for module in modules for value in vars(importlib.import_module(module.name)).values()]
    kernels = {value for value in values if isinstance(value, Kernel) and value.serves("cuda")}
    assert len(kernels) > 50
    assert [kernel for kernel in kernels if kernel.function not in reached] == []
