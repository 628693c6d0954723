"""Activations, products, scans and shuffles."""

from benchmarks.twins import IMAGES, MATRIX, floats, integers, twin

F = "nn.functional."
TWINS = [
    *(twin(F + name, floats()) for name in ("celu", "hardshrink", "softshrink", "softsign", "tanhshrink")),
    twin(F + "thresholded_relu", floats(), torch=lambda torch, x: torch.nn.functional.threshold(x, 1, 0)),
    twin(F + "prelu", floats(IMAGES), floats((64,))),
    twin("logit", floats(low=0.1, high=0.9)),
    twin("heaviside", floats(tracked=False), floats(tracked=False)),
    twin("nextafter", floats(tracked=False), floats(tracked=False)),
    twin("kron", floats((32, 32)), floats((32, 32))),
    twin("cross", floats((1 << 18, 3)), floats((1 << 18, 3)), 1),
    twin("linalg.multi_dot", [floats((1024, 256)), floats((256, 1024)), floats((1024, 64))]),
    twin(F + "bilinear", floats((256, 128)), floats((256, 128)), floats((64, 128, 128))),
    twin("diag_embed", floats((1024, 32))),
    twin("amax", floats(), 1),
    twin("amin", floats(), 0, paddle=False),
    twin("cumprod", floats(low=0.95, high=1.05), 1, paddle=False),  # its gradient takes minutes
    twin("logcumsumexp", floats(), 1),
    twin("cummax", floats(), 1),
    twin("cummin", floats(), 0),
    twin("dist", floats(), floats(), 2),
    twin("renorm", floats(), 2.0, 0, 1.0),
    twin("kthvalue", floats(), 100, 1),
    twin(
        "index_add",
        floats(),
        integers(MATRIX[:1], 1024),
        0,
        floats(),
        torch=lambda torch, x, index, axis, value: torch.index_add(x, axis, index, value),
    ),
    twin(F + "kl_div", floats(), floats(low=0.1, high=1, tracked=False)),
    *(twin(F + name, floats(IMAGES), 2) for name in ("pixel_shuffle", "pixel_unshuffle")),
    twin(F + "channel_shuffle", floats(IMAGES), 4),
    twin(F + "unfold", floats((4, 32, 32, 32)), 3),
    twin(F + "fold", floats((4, 288, 900)), [32, 32], 3),
    twin(F + "affine_grid", floats((32, 2, 3)), [32, 3, 128, 128], True),
]
