"""What the conformance records of `vision.ops` cannot say: tracing, precision, threads, files and errors."""

import numpy as np
import pytest

import opsmith
from opsmith import to_tensor
from opsmith.static import InputSpec
from opsmith.vision import ops

BOXES = np.float32([[0, 0, 4, 4], [0, 0, 4, 5], [5, 5, 9, 9], [0, 1, 4, 4], [5, 5, 9, 8]])
SCORES, CATEGORIES = np.float32([0.5, 0.9, 0.3, 0.7, 0.6]), np.array([0, 1, 0, 1, 2])


def normal(*shape, tracked=True):
    return to_tensor(np.random.default_rng(shape).normal(size=shape).astype("float32"), stop_gradient=not tracked)


def test_nms_by_score_and_by_category():
    boxes, scores, categories = map(to_tensor, (BOXES, SCORES, CATEGORIES))
    assert ops.nms(boxes).tolist() == [0, 2]
    assert ops.nms(boxes, 0.3, scores).tolist() == [1, 4]
    assert ops.nms(boxes, 0.3, scores, top_k=1).tolist() == [1]
    assert ops.nms(boxes, 0.3, scores, categories, [0, 1, 7]).tolist() == [1, 0, 2]


def test_a_traced_head_serves_any_number_of_boxes():
    def head(x, boxes, scores, categories):
        kept = boxes[ops.nms(boxes, 0.3, scores, categories, [0, 1, 2], top_k=3)]
        levels, restore, _ = ops.distribute_fpn_proposals(kept, 2, 3, 3, 4)
        return opsmith.concat([ops.roi_align(x, level, None, 2) for level in levels])[restore[:, 0]]

    specs = [InputSpec([1, 3, -1, -1]), InputSpec([-1, 4]), InputSpec([-1]), InputSpec([-1], "int64")]
    traced = opsmith.jit.to_static(head, input_spec=specs)
    for count in (5, 2):
        inputs = normal(1, 3, 7 + count, 9), *(to_tensor(array[:count]) for array in (BOXES, SCORES, CATEGORIES))
        results = [function(*inputs) for function in (head, traced)]
        np.testing.assert_array_equal(*results)
        np.testing.assert_array_equal(*(opsmith.grad(out.sum(), inputs[0])[0] for out in results))


def test_mixed_precision_keeps_the_offsets_exact():
    """bfloat16 cannot tell 200.25 from 200."""
    x, offset = np.zeros((1, 1, 1, 202), "float32"), np.zeros((1, 2, 1, 202), "float32")
    x[..., 201], offset[0, 1, 0, 0] = 8, 200.25
    with opsmith.amp.auto_cast(dtype="bfloat16"):
        out = ops.deform_conv2d(to_tensor(x), to_tensor(offset), opsmith.ones([1, 1, 1, 1]))
    assert out.dtype == "bfloat16" and out[0, 0, 0, 0].item() == 2


def test_gradients_of_sampling_do_not_depend_on_the_threads():
    x, offset, weight = normal(1, 96, 20, 20), normal(1, 18, 18, 18), normal(2, 96, 3, 3, tracked=False)
    boxes, before, found = to_tensor(np.tile(BOXES, (20, 1))), opsmith.get_num_threads(), []
    try:
        for threads in (1, 3):
            opsmith.set_num_threads(threads)
            loss = ops.deform_conv2d(x, offset, weight).sum() + ops.roi_align(x, boxes, None, 3).sum()
            found.append([grad.numpy().tobytes() for grad in opsmith.grad(loss, [x, offset])])
    finally:
        opsmith.set_num_threads(before)
    assert found[0] == found[1]


def test_a_file_is_read_on_every_call(tmp_path):
    path = tmp_path / "bytes"
    traced = opsmith.jit.to_static(lambda: ops.read_file(path))
    for contents in (b"one", b"", b"three"):
        path.write_bytes(contents)
        assert bytes(ops.read_file(path).tolist()) == bytes(traced().tolist()) == contents


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, boxes: ops.roi_align(x, boxes, to_tensor([2, 2]), 2), "counts that add up to 5"),
        (lambda x, boxes: ops.roi_pool(x, boxes, to_tensor([6, -1]), 2), "counts that add up to 5"),
        (lambda x, boxes: ops.roi_align(x, boxes / 0, to_tensor([2, 3]), 2), "box 0 is not finite"),
        (lambda x, boxes: ops.roi_align(x, boxes, None, 2), "boxes_num is needed"),
        (lambda x, boxes: ops.psroi_pool(x, boxes, to_tensor([2, 3]), 2), "x needs a channel for each"),
        (lambda x, boxes: ops.deform_conv2d(x, x, opsmith.ones([1, 6, 1, 1])), r"offset must have the shape \[2, 2, 4"),
        (lambda x, boxes: ops.nms(boxes, 0.3, boxes[0]), "a number for each box"),
        (lambda x, boxes: ops.decode_jpeg(opsmith.zeros([9], "uint8")), "not a JPEG"),
        (lambda x, boxes: ops.read_file(__file__ + ".absent"), "cannot read .*absent"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(normal(2, 6, 4, 4), to_tensor(BOXES)).numpy()


def test_yolo_loss_checks_the_labels_of_true_boxes_only():
    def loss(labels):
        truths = to_tensor([[[0.5, 0.5, 0.2, 0.2], [0, 0, 0, 0]]])
        return ops.yolo_loss(normal(1, 7, 2, 2), truths, to_tensor([labels], "int32"), [4, 4], [0], 2, 0.7, 8).item()

    assert loss([1, 9]) == loss([1, 0]) != loss([0, 0])
    with pytest.raises(IndexError, match="yolo_loss"):
        loss([2, 0])
