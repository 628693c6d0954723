"""Every key of the dialect, once. The parser accepts exactly what this table lists."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class Section(Enum):
    """A kind of mapping. The value names it in messages."""

    FORWARD = "an op"
    BACKWARD = "a backward op"
    INFER_META = "infer_meta"
    KERNEL = "kernel"
    DATA_TRANSFORM = "data_transform"
    SAMPLE_TENSOR = "a sample tensor"
    COMPAT = "a compat entry"
    SCALAR = "a scalar attribute"
    INT_ARRAY = "an int_array attribute"
    EXTRA = "extra"
    VERSION = "a version entry"
    CHECKPOINT = "a checkpoint"
    ACTION = "an action"
    ONEDNN = "a oneDNN entry"
    PYTHON_API = "a Python API entry"


class Kind(Enum):
    """The YAML form of a value. The value of the member describes it in messages."""

    TEXT = "text"
    TEXT_OR_EMPTY = "text, or nothing"
    BOOL = "true or false"
    NAMES = "names with commas between them, or a list of names"
    SIGNATURES = "names or signatures with commas between them, or a list of names"
    LIST = "a list such as [a, b]"
    TEXT_MAP = "a mapping from names to text"
    SECTION = "a mapping"
    SECTION_MAP = "a mapping from names to mappings"
    SECTION_LIST = "a list of mappings"
    ANY = "anything"


@dataclass(frozen=True, slots=True)
class Key:
    name: str
    kind: Kind
    where: tuple[Section, ...]
    description: str
    required: bool = False
    section: Section | None = None  # what the nested mappings of a SECTION kind are
    choices: tuple[str, ...] = ()  # all that its text may be, where that is a closed set


AMP_CLASSES = ("white", "black", "float32", "none")
# The traits that a result depends on. Any other name is allowed, but not a near miss of one of these.
TRAITS = ("ForwardOnlyTrait", "SideEffectTrait", "ComparisonTrait")
SAMPLE_DTYPES = ("float16", "bfloat16", "float32", "float64", "uint8", "int8", "int16", "int32", "int64", "bool")
_S, _K = Section, Kind
_OPS = (_S.FORWARD, _S.BACKWARD)
_FORWARD, _BACKWARD, _META, _KERNEL = (_S.FORWARD,), (_S.BACKWARD,), (_S.INFER_META,), (_S.KERNEL,)
_COMPAT, _TENSOR_ATTRIBUTE, _ACTION = (_S.COMPAT,), (_S.SCALAR, _S.INT_ARRAY), (_S.ACTION,)
_ONEDNN, _API, _SAMPLE = (_S.ONEDNN,), (_S.PYTHON_API,), (_S.SAMPLE_TENSOR,)

KEYS = (
    Key("op", _K.TEXT, _FORWARD, "The op's name. A final _ means that it exists in place only.", True),
    Key("backward_op", _K.TEXT, _BACKWARD, "The name of this gradient op.", True),
    Key("forward", _K.TEXT, _BACKWARD, "The op being differentiated: name (args) -> outputs.", True),
    Key("args", _K.TEXT, _OPS, "Tensors and then attributes, in brackets.", True),
    Key("output", _K.TEXT_OR_EMPTY, _OPS, "The results: Tensor(name) or Tensor[](name){length}.", True),
    Key("doc", _K.TEXT_OR_EMPTY, (*_OPS, _S.COMPAT), "Free text for docstrings and the reference."),
    Key("infer_meta", _K.SECTION, _OPS, "How output shapes and dtypes are found.", section=_S.INFER_META),
    Key("kernel", _K.SECTION, _OPS, "The kernel that computes the outputs.", section=_S.KERNEL),
    Key("invoke", _K.TEXT, _OPS, "A call to another op, in place of a kernel."),
    Key("composite", _K.TEXT, _OPS, "A call to a rule that is written in other ops."),
    Key("backward", _K.TEXT, _OPS, "The gradient entry, or auto to derive it from the kernel."),
    Key("optional", _K.NAMES, _OPS, "Tensor inputs and outputs that may be absent."),
    Key("inplace", _K.TEXT, _OPS, "Pairs (input -> output) where the output may overwrite the input."),
    Key("view", _K.TEXT, _OPS, "Pairs (input -> output) where the output shares the input's storage."),
    Key("intermediate", _K.NAMES, _OPS, "Outputs that are kept for the gradient but not returned."),
    Key("no_need_buffer", _K.NAMES, _OPS, "Inputs of which only the shape and dtype are read."),
    Key("no_gradient", _K.NAMES, _OPS, "Inputs that the backward entry leaves out because no gradient flows to them."),
    Key("adjoint", _K.TEXT, _FORWARD, "The call that gives the gradient of an op that is linear in its first input."),
    Key("require", _K.TEXT, _FORWARD, "Comparisons that the attributes must satisfy, such as beta > 0."),
    Key("method", _K.SIGNATURES, _FORWARD, "Tensor methods and operators that call this op."),
    Key("function", _K.SIGNATURES, _FORWARD, "Public functions that call this op, and are no methods."),
    Key("functional", _K.SIGNATURES, _FORWARD, "Functions of nn.functional that call this op."),
    Key("layer", _K.SIGNATURES, _FORWARD, "Layers that hold the options of the op's first functional."),
    Key("role", _K.TEXT, _OPS, "The name by which the runtime looks this op up."),
    Key("promote", _K.NAMES, _OPS, "Tensor inputs whose dtypes are promoted to a common one."),
    Key("scalars", _K.NAMES, _OPS, "Tensor inputs that hold one element for each tensor updated."),
    Key("skip_if", _K.TEXT, _FORWARD, "A one-element bool input that turns an in-place op off."),
    Key("amp", _K.TEXT, _FORWARD, "The op's class under mixed precision.", choices=AMP_CLASSES),
    Key("amp_keep", _K.NAMES, _FORWARD, "Tensor inputs that may stay float32 while the op runs in half precision."),
    Key(
        "samples", _K.ANY, _FORWARD, "Valid calls to test with: a list of mappings from arguments to shapes or values."
    ),
    Key("data_transform", _K.SECTION, _OPS, "How inputs are fitted to the kernel.", section=_S.DATA_TRANSFORM),
    Key("support_tensor", _K.NAMES, _OPS, "Attributes that may be given as tensors."),
    Key("support_dygraph_mode", _K.BOOL, _OPS, "Whether Paddle gives a fused op an eager function."),
    Key("interfaces", _K.NAMES, _OPS, "Interfaces of the IR op."),
    Key("traits", _K.NAMES, (*_OPS, _S.ONEDNN), "Traits of the IR op."),
    Key("python_api", _K.ANY, _OPS, "Paddle's Python binding options. Ignored."),
    # infer_meta, kernel and data_transform
    Key("func", _K.TEXT, _META, "The function that gives the outputs' shapes and dtypes.", True),
    Key("param", _K.LIST, (*_META, *_KERNEL), "The arguments passed, in order. The default is all."),
    Key("spmd_rule", _K.TEXT, _META, "The sharding rule for distributed tensors."),
    Key("local_shape", _K.TEXT, _META, "An output or attribute whose shape on one shard needs separate handling."),
    Key("global_shape", _K.TEXT, _META, "An output or attribute whose whole shape needs separate handling."),
    Key("func", _K.TEXT, _KERNEL, "One or more kernels, each with an optional {storage -> storage}.", True),
    Key("data_type", _K.TEXT, _KERNEL, "The tensor or DataType attribute that picks the kernel's dtype."),
    Key("backend", _K.TEXT, _KERNEL, "The tensor or Place attribute that picks the device."),
    Key("layout", _K.TEXT, _KERNEL, "The tensor or DataLayout attribute that picks the layout."),
    Key("use_gpudnn", _K.ANY, _KERNEL, "Whether Paddle prefers a cuDNN kernel. Ignored."),
    Key("use_cudnn", _K.ANY, _KERNEL, "Whether Paddle prefers a cuDNN kernel. Ignored."),
    Key("force_backend", _K.TEXT, _KERNEL, "A bool attribute that pins the op to the CPU."),
    Key("skip_transform", _K.NAMES, (_S.DATA_TRANSFORM,), "Inputs that are never moved or converted."),
    Key("support_trans_dtype", _K.NAMES, (_S.DATA_TRANSFORM,), "Inputs that may be cast for the kernel."),
    # A tensor in `samples`
    Key("shape", _K.LIST, _SAMPLE, "The tensor's sizes."),
    Key("range", _K.LIST, _SAMPLE, "The least and the greatest value to draw."),
    Key("values", _K.LIST, _SAMPLE, "Every element, in row-major order."),
    Key("dtype", _K.TEXT, _SAMPLE, "Its dtype, if not the one under test.", choices=SAMPLE_DTYPES),
    # op_compat.yaml
    Key("op", _K.TEXT, _COMPAT, "The op's name, then its legacy name in brackets if it had one.", True),
    Key("backward", _K.NAMES, _COMPAT, "Its gradient ops by order, each with an optional legacy name."),
    Key("op_name", _K.TEXT, _COMPAT, "Its legacy name, as files of 2022 give it."),
    Key("grad_op_name", _K.TEXT, _COMPAT, "The legacy name of its gradient, as files of 2022 give it."),
    Key("inputs", _K.TEXT_MAP, _COMPAT, "Legacy names of inputs."),
    Key("outputs", _K.TEXT_MAP, _COMPAT, "Legacy names of outputs."),
    Key("attrs", _K.TEXT_MAP, _COMPAT, "Legacy names of attributes."),
    Key("scalar", _K.SECTION_MAP, _COMPAT, "How Scalar attributes are stored.", section=_S.SCALAR),
    Key("int_array", _K.SECTION_MAP, _COMPAT, "How IntArray attributes are stored.", section=_S.INT_ARRAY),
    Key("extra", _K.SECTION, _COMPAT, "What only some back ends read.", section=_S.EXTRA),
    Key("manual_signature", _K.NAMES, _COMPAT, "Ops whose legacy argument mapping is hand-written."),
    Key("get_expected_kernel_type", _K.TEXT_MAP, _COMPAT, "Hand-written kernel-key functions, by op."),
    Key("complex_promote", _K.NAMES, _COMPAT, "Two inputs that are promoted if one is complex."),
    Key("drop_empty_grad", _K.NAMES, _COMPAT, "List gradients that keep their empty slots."),
    Key("data_type", _K.TEXT, _TENSOR_ATTRIBUTE, "The type in which a graph stores the value."),
    Key("support_tensor", _K.BOOL, _TENSOR_ATTRIBUTE, "Makes the attribute an operand in the IR."),
    Key("tensor_name", _K.TEXT, _TENSOR_ATTRIBUTE, "Its legacy name as a tensor; makes it an operand."),
    Key("tensors_name", _K.TEXT, (_S.INT_ARRAY,), "Its legacy name as a tensor list; makes it an operand."),
    Key("attrs", _K.LIST, (_S.EXTRA,), "Extra attributes, each as type name = default."),
    Key("inputs", _K.NAMES, (_S.EXTRA,), "Inputs that the op can do without."),
    Key("outputs", _K.NAMES, (_S.EXTRA,), "Outputs that the op can do without."),
    # Files that are checked and then have no effect
    Key("op", _K.TEXT, (_S.VERSION, *_ONEDNN, *_API), "The op that this entry is about.", True),
    Key("version", _K.SECTION_LIST, (_S.VERSION,), "The op's history.", True, _S.CHECKPOINT),
    Key("checkpoint", _K.TEXT, (_S.CHECKPOINT,), "What changed in this version.", True),
    Key("action", _K.SECTION_LIST, (_S.CHECKPOINT,), "The changes, one by one.", True, _S.ACTION),
    Key("comment", _K.TEXT, _ACTION, "Why it changed."),
    Key("default", _K.ANY, _ACTION, "The value that older models get."),
    Key("add_attr", _K.TEXT, _ACTION, "An attribute that was added."),
    Key("delete_attr", _K.TEXT, _ACTION, "An attribute that was removed."),
    Key("modify_attr", _K.TEXT, _ACTION, "An attribute that was changed."),
    Key("add_input", _K.TEXT, _ACTION, "An input that was added."),
    Key("delete_input", _K.TEXT, _ACTION, "An input that was removed."),
    Key("add_output", _K.TEXT, _ACTION, "An output that was added."),
    Key("delete_output", _K.TEXT, _ACTION, "An output that was removed."),
    Key("fix_bug", _K.TEXT, _ACTION, "Marks a change of behaviour alone."),
    Key("extra_args", _K.TEXT_OR_EMPTY, _ONEDNN, "Attributes that only oneDNN kernels read."),
    Key("data_format_tensors", _K.NAMES, _ONEDNN, "Tensors whose layout follows data_format."),
    Key("layout_transform", _K.ANY, _ONEDNN, "Tensors whose layout follows an attribute."),
    Key("dynamic_fallback", _K.BOOL, _ONEDNN, "Whether the op may fall back to a plain kernel."),
    Key("name", _K.NAMES, _API, "The public Python names of the op."),
    Key("args_alias", _K.ANY, _API, "Other keywords for its arguments."),
    Key("pre_process", _K.ANY, _API, "A hand-written step before the call."),
    Key("args_mapper", _K.ANY, _API, "A hand-written argument parser."),
)

# What started an entry until September 2022.
FORMER_KEYS = {"api": "op", "sparse_api": "op", "backward_api": "backward_op", "sparse_bw_api": "backward_op"}
KEYS_IN = {section: {key.name: key for key in KEYS if section in key.where} for section in Section}
