"""The ops of object detection, over their documented options."""

import numpy as np
import pytest

import opsmith
from tests.peers.harness import Fixed, call, compare, compare_function, find, observe, paddle, rounds


def boxes(d, *shape, low=0, high=20, shortest=1, longest=15):
    corners = d.floats([*shape, 2], low, high)
    return np.concatenate([corners, corners + d.floats([*shape, 2], shortest, longest)], -1)


def regions(channels=lambda size: 3, **options):
    def draw(d):
        counts, size = d.ints([d.between(1, 3)], 1, 4, "int32"), (d.between(1, 7), d.between(1, 3))
        x, own = d.floats([len(counts), channels(size), 9, 12]), {name: pick(d) for name, pick in options.items()}
        # Paddle's gradient of an aligned box is wrong if that is smaller than a pixel.
        rois = Fixed(boxes(d, counts.sum(), low=-3, high=11, shortest=4))
        return call(x, rois, counts, size, **d.some(spatial_scale=d.pick(0.25, 0.5, 0.75), **own))

    return draw


def deformable(d):
    groups, parts, window = d.between(1, 3), d.between(1, 2), [d.between(1, 3), d.between(1, 3)]
    stride, padding, dilation = ([d.between(low, 2) for _ in "hw"] for low in (1, 0, 1))
    x, taps = d.floats([2, groups * parts * d.pick(1, 20), 6, 7]), parts * window[0] * window[1]
    size = (np.add(x.shape[2:], padding) + padding - np.multiply(dilation, np.subtract(window, 1)) - 1) // stride + 1
    weight = d.floats([2 * groups, x.shape[1] // groups, *window], -0.3, 0.3)
    offset = d.floats([2, 2 * taps, *size]) * d.pick(0, 1, 1)  # training starts from zeros, on the pixels
    extra = d.some(bias=d.floats([2 * groups]), mask=d.floats([2, taps, *size], 0, 1))
    options = {"stride": stride, "padding": padding, "dilation": dilation, "deformable_groups": parts, "groups": groups}
    return call(x, offset, weight, **extra, **options)


def prior_box(d):
    options = d.some(max_sizes=[5.0, 9.0], aspect_ratios=[2.0, 1.0, 3.0], variance=[1, 2, 3, 4.0], steps=[3.0, 5.0])
    options |= d.some(flip=True, clip=True, offset=0.25, min_max_aspect_ratios_order=True)
    return call(Fixed(d.floats([1, 2, 3, 4])), Fixed(d.floats([1, 3, 15, 18])), [2.0, 4.0], **options)


def box_coder(d):
    prior, variance = Fixed(boxes(d, 3)), d.pick([0.125, 0.25, 0.5, 1.0], Fixed(d.floats([3, 4], 0.1, 1)))
    if d.flag():
        return call(prior, variance, Fixed(boxes(d, 5)), box_normalized=d.flag())
    axis = d.between(0, 1)
    if d.dtype == "float64":  # where Paddle misreads a list
        variance = Fixed(d.floats([3, 4], 0.1, 1))
    return call(
        prior, variance, Fixed(d.floats([3, 5, 4] if axis else [5, 3, 4])), "decode_center_size", d.flag(), axis
    )


def yolo_box(d):
    aware = d.flag()
    x, options = d.floats([2, 2 * (8 + aware), 3, 4]), d.some(clip_bbox=False, scale_x_y=1.25, iou_aware_factor=0.25)
    return call(Fixed(x), d.ints([2, 2], 20, 60, "int32"), [5, 9, 12, 7], 3, 0.3, 8, iou_aware=aware, **options)


def yolo_loss(d):
    truths = d.floats([2, 7, 4], 0.05, 0.95) * d.ints([2, 7, 1], 0, 3).clip(0, 1).astype(d.dtype)
    # Where two boxes share a cell and an anchor, Paddle's gradient leaves the first out.
    cells = np.stack(np.divmod(d.rng.permutation(9)[:7], 3), -1)
    truths[..., :2] = (truths[..., :2] + cells) / 3
    options = d.some(gt_score=Fixed(d.floats([2, 7], 0, 1)), use_label_smooth=False, scale_x_y=1.25)
    anchors = [4, 5, 9, 14, 18, 7, 20, 22], d.pick([0, 1], [3, 2])
    return call(d.floats([2, 16, 3, 3]), Fixed(truths), d.ints([2, 7], 0, 2, "int32"), *anchors, 3, 0.3, 8, **options)


def nms(d):
    options = d.some(scores=Fixed(d.floats([40])))
    if options and d.flag():
        options |= {"category_idxs": d.ints([40], 0, 3), "categories": [0, 1, 3], **d.some(top_k=d.between(1, 40))}
    return call(Fixed(boxes(d, 40)), d.real(0.05, 0.6), **options)


def matrix_nms(d):
    options = d.some(use_gaussian=True, gaussian_sigma=1.5, background_label=-1, normalized=False)
    tensors = Fixed(boxes(d, 2, 30)), Fixed(d.floats([2, 3, 30], 0, 1))
    return call(*tensors, 0.25, d.pick(0.0, 0.5), d.pick(-1, 12), d.pick(-1, 15), return_index=True, **options)


def generate_proposals(d):
    tensors = d.floats([2, 3, 4, 5], 0, 1), d.floats([2, 12, 4, 5], -1, 1), d.floats([2, 2], 15, 30), boxes(d, 4, 5, 3)
    options = d.some(pre_nms_top_n=30, post_nms_top_n=10, nms_thresh=0.75, min_size=d.pick(4, 99), eta=0.875)
    variances = Fixed(d.floats([4, 5, 3, 4], 0.1, 1))
    return call(*map(Fixed, tensors), variances, pixel_offset=d.flag(), return_rois_num=True, **options)


def distribute_fpn_proposals(d):
    counts = d.ints([3], 1, 9, "int32")
    return call(Fixed(boxes(d, counts.sum(), longest=99)), 2, 5, 4, 56, d.flag(), counts)


def multiclass_nms3(d):
    if d.flag():
        tensors = Fixed(boxes(d, 2, 30)), Fixed(d.floats([2, 3, 30], 0, 1)), None
    else:
        tensors = Fixed(boxes(d, 30, 3)), Fixed(d.floats([30, 3], 0, 1)), np.array([18, 12], "int32")
    limits = d.pick(0.25, 2.0), d.pick(-1, 12), d.pick(-1, 10)
    return call(*tensors, *limits, d.pick(0.25, 0.625), d.flag(), d.pick(1.0, 0.875), d.pick(-1, 0))


def collect_fpn_proposals(d):
    counts = [d.ints([2], 3, 5, "int32") for _ in range(3)]
    rois, scores = [Fixed(boxes(d, n.sum())) for n in counts], [Fixed(d.floats([n.sum(), 1])) for n in counts]
    return call(rois, scores, counts, d.between(16, 18))


FUNCTIONS = {
    "vision.ops.roi_align": regions(sampling_ratio=lambda d: d.between(1, 3), aligned=lambda d: False),
    "vision.ops.roi_pool": regions(),
    "vision.ops.psroi_pool": regions(lambda size: 2 * size[0] * size[1]),
    "vision.ops.deform_conv2d": deformable,
    "vision.ops.prior_box": prior_box,
    "vision.ops.box_coder": box_coder,
    "vision.ops.yolo_box": yolo_box,
    "vision.ops.yolo_loss": yolo_loss,
    "vision.ops.nms": nms,
    "vision.ops.matrix_nms": matrix_nms,
    "vision.ops.generate_proposals": generate_proposals,
    "vision.ops.distribute_fpn_proposals": distribute_fpn_proposals,
    "_C_ops.multiclass_nms3": multiclass_nms3,
    "_C_ops.collect_fpn_proposals": collect_fpn_proposals,
    "_C_ops.bipartite_match": lambda d: call(
        Fixed(d.floats(d.shape(2, 2), -0.2, 1)), d.pick("bipartite", "per_prediction"), 0.5
    ),
}


@pytest.mark.parametrize("path", FUNCTIONS)
def test_functions(path):
    compare_function(path, FUNCTIONS[path])


def test_a_deformable_convolution_in_several_chunks():
    (d,) = rounds("chunks", 1)
    arguments = call(d.floats([2, 64, 45, 45]), d.floats([2, 18, 45, 45]), d.floats([2, 64, 3, 3]), padding=1)
    compare("deform_conv2d", arguments, lambda library: observe(library, library.vision.ops.deform_conv2d, arguments))


def region_inputs(d):
    return call(d.floats([2, 8, 9, 9]), Fixed(boxes(d, 3, high=9, shortest=2)), np.array([1, 2], "int32"))


LAYERS = {
    **dict.fromkeys(["RoIAlign", "RoIPool", "PSRoIPool"], (call(2, 0.5), region_inputs)),
    "DeformConv2D": (
        call(4, 6, [2, 1], 2, 1, groups=2),
        lambda d: call(d.floats([1, 4, 4, 3]), d.floats([1, 4, 3, 3]), d.floats([1, 2, 3, 3])),
    ),
    "ConvNormActivation": (call(2, 4, 3, dilation=2, norm_layer=None), lambda d: call(d.floats([2, 2, 5, 5]))),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    (made, draw), (_, d) = LAYERS[name], rounds(name, 2)
    arguments = draw(d)

    def run(library):
        layer, rng = find(library, f"vision.ops.{name}")(*made[0], **made[1]), np.random.default_rng(0)
        layer.set_state_dict({k: rng.normal(size=v.shape).astype("float32") for k, v in layer.state_dict().items()})
        return observe(library, layer, arguments, layer.parameters())

    compare(name, arguments, run)


def test_read_file(tmp_path):
    (path := tmp_path / "bytes").write_bytes(bytes(range(256)))
    ours, theirs = (library.vision.ops.read_file(str(path)).numpy() for library in (opsmith, paddle))
    np.testing.assert_array_equal(ours, theirs, strict=True)
