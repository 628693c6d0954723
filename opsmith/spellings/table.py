"""Every second spelling. No function or layer elsewhere knows of them."""

from __future__ import annotations

# A keyword, and the parameters that it may stand for. It means the first of them that the function has.
KEYWORDS: dict[str, tuple[str, ...]] = {
    "A": ("x",),
    "B": ("y",),
    "affine": ("weight_attr",),
    "bias": ("bias_attr",),
    "boundaries": ("sorted_sequence",),
    "dilation": ("dilations",),
    "dim": ("axis", "axes"),
    "dimension": ("axis",),
    "dims": ("repeat_times", "perm", "axis"),
    "elements": ("x",),
    "elementwise_affine": ("weight_attr",),
    "end": ("stop",),
    "end_dim": ("stop_axis",),
    "eps": ("epsilon",),
    "exponent": ("y",),
    "from": ("min",),
    "input": ("x", "arr", "values"),
    "kernel_size": ("kernel_sizes",),
    "lambd": ("lam", "threshold"),
    "m": ("num_columns",),
    "mat2": ("y",),
    "module": ("sublayer", "layer"),
    "modules": ("sublayers",),
    "n": ("num_rows",),
    "ord": ("p",),
    "other": ("y",),
    "output_size": ("output_sizes",),
    "padding": ("paddings",),
    "persistent": ("persistable",),
    "recurse": ("include_sublayers",),
    "return_indices": ("return_mask",),
    "size": ("shape",),
    "sizes": ("shape",),
    "source": ("value",),
    "start_dim": ("start_axis",),
    "steps": ("num",),
    "stride": ("strides",),
    "target": ("label",),
    "tensors": ("x",),
    "test_elements": ("test_x",),
    "to": ("max",),
    "vec2": ("y",),
    "x1": ("x",),
    "x2": ("y",),
}
# With `dim`, PyTorch's functions of these names return something else, so a port that went unnoticed would be wrong.
NOT_WITH_DIM = frozenset({"max", "min", "nanmedian", "sort", "split"})
# `to_static` knows these by their identity.
UNTOUCHED = frozenset({"from_numpy", "is_tensor", "to_tensor"})

# They take `device`, `requires_grad` and `pin_memory`.
CREATORS = frozenset(
    """arange empty empty_like eye fftfreq full full_like linspace logspace new_empty new_full new_ones new_zeros ones
    ones_like rand rand_like randint randint_like randn randn_like randperm range rfftfreq standard_normal uniform zeros
    zeros_like""".split()  # noqa: SIM905
)
# From this position on, integers may stand for a list of them, as in `x.reshape(3, 2)`.
LOOSE_SIZES = {
    **dict.fromkeys(["empty", "ones", "rand", "randn", "zeros"], 0),
    **dict.fromkeys(["expand", "new_empty", "new_ones", "new_zeros", "permute", "reshape", "tile", "view"], 1),
}

# Second names. That of a Tensor method is a method too.
FUNCTION_NAMES = {
    "cat": "concat",
    "clamp": "clip",
    "clamp_": "clip_",
    "concatenate": "concat",
    "div": "divide",
    "div_": "divide_",
    "eq": "equal",
    "ge": "greater_equal",
    "ger": "outer",
    "gt": "greater_than",
    "le": "less_equal",
    "lt": "less_than",
    "manual_seed": "seed",
    "mul": "multiply",
    "mul_": "multiply_",
    "ne": "not_equal",
    "sub": "subtract",
    "sub_": "subtract_",
    "swapdims": "swapaxes",
    "take_along_dim": "take_along_axis",
    "true_divide": "divide",
    "view_as_complex": "as_complex",
    "view_as_real": "as_real",
}
# Names at the top of the package, by the module that holds them.
TOP_NAMES = {
    "opsmith.amp": "get_autocast_dtype is_autocast_enabled",
    "opsmith.nn.functional": "adaptive_avg_pool1d conv1d conv2d conv3d group_norm layer_norm",
    "opsmith.spellings.dtypes": "cdouble cfloat double float half",
}
FUNCTIONAL_NAMES = {"logsigmoid": "log_sigmoid"}
LAYER_NAMES = {
    **{
        f"{stem}{rank}d": f"{stem}{rank}D"
        for stem in (
            "AdaptiveMaxPool",
            "CircularPad",
            "ConstantPad",
            "Conv",
            "LPPool",
            "ReflectionPad",
            "ReplicationPad",
        )
        for rank in ((1, 2) if stem == "LPPool" else (1, 2, 3))
    },
    "Module": "Layer",
    "ModuleDict": "LayerDict",
    "ModuleList": "LayerList",
    "SiLU": "Silu",
}
LAYER_METHODS = {
    "add_module": "add_sublayer",
    "get_submodule": "get_sublayer",
    "register_forward_hook": "register_forward_post_hook",
    "register_module": "add_sublayer",
    "register_parameter": "add_parameter",
    "set_submodule": "set_sublayer",
}
# The options that Paddle's layers keep under a leading underscore, where model code reads and sets them.
PRIVATE_OPTIONS = {
    "AdaptiveMaxPool2D AdaptiveMaxPool3D FractionalMaxPool2D FractionalMaxPool3D": "return_mask",
    "CELU ELU": "alpha",
    "ChannelShuffle": "groups data_format",
    "GELU": "approximate",
    "GLU": "axis",
    "Hardshrink Softshrink": "threshold",
    "Hardtanh": "min max",
    "LeakyReLU": "negative_slope",
    "Maxout": "groups axis",
    "NLLLoss": "weight ignore_index reduction",
    "PReLU": "data_format",
    "Pad1D Pad2D Pad3D": "mode data_format",
    "PixelShuffle": "upscale_factor data_format",
    "PixelUnshuffle": "downscale_factor data_format",
    "SELU": "scale alpha",
    "Softplus": "beta threshold",
    "ThresholdedReLU": "threshold value",
}
# Methods of layers that convert them.
LAYER_DTYPES = {
    "bfloat16": "bfloat16",
    "double": "float64",
    "float": "float32",
    "float16": "float16",
    "half": "float16",
}
