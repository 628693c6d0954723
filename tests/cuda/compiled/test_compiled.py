"""Every op has CUDA kernels, and they compile well. Planning an op that lacks one raises."""

from tests.conformance.catalog import for_each_op
from tests.conformance.derivatives import differentiable, gradients
from tests.conformance.samples import samples
from tests.cuda.compiled.inspection import faults


def launch(sample):
    with sample.blamed():
        sample.call(sample.tensors())
        if differentiable(sample) and sample.dtype.kind == "float" and "gradient" not in sample.subject.record.skip:
            gradients(sample, sample.tensors())


@for_each_op()
def test_kernels(subject, built, offline):
    for sample in samples(subject):
        launch(sample)
    offline.builds_sweeps = False
    for sample in samples(subject, "float64", "float16", "int64", "uint8", "bool"):
        launch(sample)
    assert built() or subject.op.has_views or not subject.op.inputs or subject.op.inputs[0].shape_only, (
        "it launched nothing"
    )
    assert [fault for item in built().items() for fault in faults(*item)] == []
