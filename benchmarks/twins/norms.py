"""Norms, random activations and attention's entry points."""

from benchmarks.twins import IMAGES, MATRIX, floats, integers, twin

F = "nn.functional."
HEADS = [floats((8, 256, 8, 64)) for _ in range(3)]
TWINS = [
    twin(F + "group_norm", floats(IMAGES), 8),
    twin(F + "instance_norm", floats(IMAGES), None, None, floats((64,)), floats((64,))),
    twin(F + "local_response_norm", floats(IMAGES), 5),
    twin(F + "glu", floats()),
    twin(F + "rrelu", floats(), 0.125, 0.25, True),
    twin(F + "gumbel_softmax", floats()),
    twin(
        lambda paddle, x, label: paddle._C_ops.cross_entropy_with_softmax(x, label, False, True, True, -100, -1)[1],
        floats(),
        integers((MATRIX[0], 1), MATRIX[1]),
        torch=lambda torch, x, label: torch.nn.functional.cross_entropy(x, label[:, 0], reduction="none"),
        name="cross_entropy_with_softmax",
    ),
    twin(
        lambda paddle, *qkv: paddle.nn.functional.flash_attention.flash_attention(*qkv, causal=True),
        *HEADS,
        torch=lambda torch, *qkv: torch.nn.functional.scaled_dot_product_attention(
            *(x.transpose(1, 2) for x in qkv), is_causal=True
        ),
        name="flash_attention",
        paddle=False,
    ),
]
