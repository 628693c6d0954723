"""The typed, immutable form of op specs. Every check and emitter reads these and none sees YAML."""

from __future__ import annotations

import keyword
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, TypeAlias


class Location(NamedTuple):
    """A place in a file. Lines and columns count from 1, and columns count characters."""

    path: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


def python_name(name: str) -> str:
    """How Python code spells an argument: `lambda` becomes `lambda_`."""
    return f"{name}_" if keyword.iskeyword(name) else name


class AttrType(Enum):
    """The type of an attribute. The value is its spelling in a spec."""

    BOOL = "bool"
    INT = "int"
    INT64 = "int64_t"
    FLOAT = "float"
    DOUBLE = "double"
    STR = "str"
    SCALAR = "Scalar"
    BOOL_LIST = "bool[]"
    INT_LIST = "int[]"
    INT64_LIST = "int64_t[]"
    FLOAT_LIST = "float[]"
    DOUBLE_LIST = "double[]"
    STR_LIST = "str[]"
    SCALAR_LIST = "Scalar[]"
    INT_ARRAY = "IntArray"
    DATA_TYPE = "DataType"
    PLACE = "Place"
    DATA_LAYOUT = "DataLayout"

    @property
    def item(self) -> AttrType | None:
        """The type of one item, or None if this is no list."""
        if self is AttrType.INT_ARRAY:
            return AttrType.INT64
        return AttrType(self.value[:-2]) if self.value.endswith("[]") else None


class Storage(Enum):
    DENSE = "dense"
    SELECTED_ROWS = "selected_rows"
    SPARSE_COO = "sparse_coo"
    SPARSE_CSR = "sparse_csr"


# A DataType is its NumPy-style name ("float32"), a Place is "cpu" or "gpu", a DataLayout is "NCHW" and so
# on. None is `DataType::UNDEFINED` or the Place `{}`: derive it. Floats are as written, not yet rounded.
Value: TypeAlias = "bool | int | float | str | tuple[Value, ...] | None"


@dataclass(frozen=True, slots=True)
class Name:
    """A name where it is written. In a call or a length it is an argument or output of the entry."""

    text: str
    location: Location


@dataclass(frozen=True, slots=True)
class Constant:
    """A default or a literal: its value, and the text it was read from."""

    value: Value
    text: str
    location: Location


@dataclass(frozen=True, slots=True)
class Size:
    """`xs.size()`: the length of a `Tensor[]` input or of a list attribute."""

    of: Name


@dataclass(frozen=True, slots=True)
class Rank:
    """`x.dims().size()`."""

    of: Name


@dataclass(frozen=True, slots=True)
class Dim:
    """`x.dims()[index]`."""

    of: Name
    index: Length


@dataclass(frozen=True, slots=True)
class Binary:
    """`operator` is one of `+ - * / < <= > >= == !=`; `/` divides integers. `-n` is read as `0 - n`."""

    operator: str
    left: Length
    right: Length


@dataclass(frozen=True, slots=True)
class Conditional:
    """`condition ? then : otherwise`."""

    condition: Length
    then: Length
    otherwise: Length


# The length of a `Tensor[]` output. A Name is an integer (or Scalar, or bool) attribute.
Length: TypeAlias = int | Name | Size | Rank | Dim | Binary | Conditional


@dataclass(frozen=True, slots=True)
class Input:
    """A `Tensor` or `Tensor[]` argument. The flags say which of the entry's name lists mention it."""

    name: str
    is_list: bool
    location: Location
    optional: bool = False
    no_need_buffer: bool = False
    promote: bool = False
    scalar: bool = False
    amp_keep: bool = False
    skip_transform: bool = False
    support_trans_dtype: bool = False
    no_gradient: bool = False

    @property
    def is_constant(self) -> bool:
        """Whether the spec says that no gradient flows to it. None does if its elements are never read."""
        return self.no_gradient or self.no_need_buffer


@dataclass(frozen=True, slots=True)
class Attribute:
    name: str
    type: AttrType
    location: Location
    default: Constant | None = None
    stored_as: AttrType | None = None  # the `int` of `Scalar(int)`


@dataclass(frozen=True, slots=True)
class Output:
    name: str
    is_list: bool
    location: Location
    length: Length | None = None
    tag: str | None = None  # the `StringTensor` of `out@StringTensor`
    optional: bool = False
    intermediate: bool = False


@dataclass(frozen=True, slots=True)
class Alias:
    """One `input -> output` pair of `inplace` or `view`, as positions in the entry's inputs and outputs."""

    input: int
    output: int
    location: Location


@dataclass(frozen=True, slots=True)
class DtypeOf:
    """`x.dtype()`."""

    of: Name


@dataclass(frozen=True, slots=True)
class ShapeOf:
    """`x.shape()`."""

    of: Name


@dataclass(frozen=True, slots=True)
class Not:
    """`!flag`."""

    of: Name


CallArgument: TypeAlias = Name | Constant | DtypeOf | ShapeOf | Not


@dataclass(frozen=True, slots=True)
class Call:
    """An `invoke` or `composite`. Arguments are positional; `axis=0` is read as the argument `axis`.

    An `invoke` calls an op of the set, one of the extra ops given to the loader (either may be the `name_`
    form), or a hand-written function whose name ends in `_impl`. A `composite` names a rule, not an op.
    """

    callee: Name
    arguments: tuple[CallArgument, ...]


@dataclass(frozen=True, slots=True)
class InferMeta:
    func: Name  # may be prefixed, as in `sparse::`
    params: tuple[Name | Constant, ...]  # without `param`: the kernel's, or else every argument
    params_given: bool
    spmd_rule: str | None = None
    local_shape: Name | None = None
    global_shape: Name | None = None


@dataclass(frozen=True, slots=True)
class KernelFunc:
    """One kernel of an op. Both storage signatures are empty where the spec gives none."""

    name: str
    location: Location
    inputs: tuple[Storage, ...] = ()
    outputs: tuple[Storage, ...] = ()

    @property
    def is_dense(self) -> bool:
        return all(kind is Storage.DENSE for kind in self.inputs + self.outputs)

    @property
    def row_inputs(self) -> tuple[int, ...]:
        """The positions of its `selected_rows` inputs, unless another is of a kind that opsmith lacks."""
        if not {Storage.DENSE, Storage.SELECTED_ROWS}.issuperset(self.inputs):
            return ()
        return tuple(at for at, kind in enumerate(self.inputs) if kind is Storage.SELECTED_ROWS)


@dataclass(frozen=True, slots=True)
class KeySource:
    """Where the kernel's dtype or device comes from: the first of `candidates` that is defined."""

    location: Location
    candidates: tuple[Name, ...] = ()
    to_complex: bool = False  # `complex(x)`
    constant: str | None = None  # "float32" for `DataType::FLOAT32`
    hook: str | None = None  # a hand-written `...KernelKey` function


@dataclass(frozen=True, slots=True)
class Kernel:
    funcs: tuple[KernelFunc, ...]
    params: tuple[Name | Constant, ...]  # every argument where the spec has no `param`
    params_given: bool
    data_type: KeySource | None = None
    backend: KeySource | None = None
    layout: KeySource | None = None
    force_backend: Name | None = None

    @property
    def dense(self) -> KernelFunc | None:
        """The kernel that runs on dense tensors, if there is one."""
        return next((func for func in self.funcs if func.is_dense), None)


@dataclass(frozen=True, slots=True)
class Forward:
    """The `forward` of a backward entry: the op it differentiates, in this entry's own names."""

    op: Name
    inputs: tuple[Input, ...]
    attributes: tuple[Attribute, ...]
    outputs: tuple[Output, ...]


@dataclass(frozen=True, slots=True)
class TensorSample:
    """What a sample says of one tensor. Whatever is None is left to be searched for."""

    shape: tuple[int, ...] | None = None
    range: tuple[float, ...] | None = None
    dtype: str | None = None
    values: tuple[float, ...] | None = None


# Arguments by name. An input that is None is absent.
Sample: TypeAlias = "tuple[tuple[str, TensorSample | tuple[TensorSample, ...] | Value], ...]"


@dataclass(frozen=True, slots=True)
class Requirement:
    """One comparison of `require`. After `in`, the constant is a list."""

    attribute: str
    comparison: str
    other: Name | Constant


@dataclass(frozen=True, slots=True)
class Parameter:
    """A parameter of a public function or a layer. `name` and `inplace` stand for no argument of the op."""

    name: str  # as Python spells it
    argument: Input | Attribute | None
    default: Constant | None


@dataclass(frozen=True, slots=True)
class PublicName(Name):
    """A function that calls the op. The arguments that it leaves out have their defaults."""

    parameters: tuple[Parameter, ...]
    inplace: bool = False  # whether it calls the in-place form

    def in_place(self, name: str) -> PublicName:
        """Its in-place twin, which has no use for `inplace`."""
        parameters = tuple(p for p in self.parameters if p.argument or p.name != "inplace")
        return PublicName(name, self.location, parameters, inplace=True)


@dataclass(frozen=True, slots=True)
class PublicLayer(Name):
    """A Layer. Its constructor takes `options`, and its `forward` the tensors of `function`."""

    function: PublicName
    options: tuple[Parameter, ...]


@dataclass(frozen=True, slots=True)
class OpSpec:
    """A forward entry, or a backward entry if it has a `forward`. `location` is that of its name."""

    name: str
    location: Location
    inputs: tuple[Input, ...]
    attributes: tuple[Attribute, ...]
    outputs: tuple[Output, ...]
    infer_meta: InferMeta | None = None
    kernel: Kernel | None = None
    invoke: Call | None = None
    composite: Call | None = None
    inplace: tuple[Alias, ...] = ()
    view: tuple[Alias, ...] = ()
    forward: Forward | None = None
    backward: Name | None = None  # None for `backward : auto`, and if the gradient entry was left out
    auto_backward: bool = False
    doc: str | None = None
    requirements: tuple[Requirement, ...] = ()
    methods: tuple[PublicName, ...] = ()
    functions: tuple[PublicName, ...] = ()
    functionals: tuple[PublicName, ...] = ()
    layers: tuple[PublicLayer, ...] = ()
    role: Name | None = None
    skip_if: int | None = None  # a position in `inputs`
    amp: str | None = None
    traits: tuple[str, ...] = ()
    interfaces: tuple[str, ...] = ()
    support_tensor: tuple[str, ...] = ()
    support_dygraph_mode: bool | None = None
    samples: tuple[Sample, ...] = ()

    @property
    def is_backward(self) -> bool:
        return self.forward is not None

    @property
    def arguments(self) -> tuple[Input | Attribute, ...]:
        return self.inputs + self.attributes

    @property
    def inplace_only(self) -> bool:
        return self.name.endswith("_")

    @property
    def inplace_name(self) -> str | None:
        """The name of the form that writes into its inputs. A backward entry's `inplace` makes none."""
        if self.inplace_only:
            return self.name
        return f"{self.name}_" if self.inplace and not self.is_backward else None

    @property
    def trait_names(self) -> list[str]:
        """Its traits, without their namespaces."""
        return [trait.rpartition("::")[2] for trait in self.traits]


class Source(Enum):
    """Where an argument of a backward entry gets its value."""

    INPUT = "input"
    OUTPUT = "output"
    OUTPUT_GRAD = "output gradient"
    ATTRIBUTE = "attribute"
    DEFAULT = "default"


@dataclass(frozen=True, slots=True)
class Binding:
    """`index` is a position in the forward op's inputs, outputs or attributes, as `source` says.

    For DEFAULT it is the position in the backward entry's own attributes.
    """

    source: Source
    index: int


@dataclass(frozen=True, slots=True)
class Gradient:
    """How the backward entry `spec` is wired to its forward op. Each tuple runs parallel to `spec`'s."""

    spec: OpSpec
    inputs: tuple[Binding, ...]
    attributes: tuple[Binding, ...]
    outputs: tuple[int | None, ...]  # the forward input that each output is the gradient of, if any


@dataclass(frozen=True, slots=True)
class Renamed:
    """A name and its spelling in the old graph format, which may be the same."""

    name: str
    legacy: str
    location: Location


@dataclass(frozen=True, slots=True)
class TensorAttribute:
    """What op_compat.yaml says under `scalar` or `int_array` about one attribute."""

    name: str
    location: Location
    data_type: AttrType | None = None
    support_tensor: bool = False
    tensor_name: str | None = None
    tensors_name: str | None = None

    @property
    def is_operand(self) -> bool:
        return self.support_tensor or self.tensor_name is not None or self.tensors_name is not None


@dataclass(frozen=True, slots=True)
class CompatEntry:
    """An entry of op_compat.yaml as written, less the keys that only concern Paddle's C++."""

    op: Renamed
    backward: tuple[Renamed, ...] = ()
    inputs: tuple[Renamed, ...] = ()
    outputs: tuple[Renamed, ...] = ()
    attrs: tuple[Renamed, ...] = ()
    scalar: tuple[TensorAttribute, ...] = ()
    int_array: tuple[TensorAttribute, ...] = ()


@dataclass(frozen=True, slots=True)
class Compat:
    """A compat entry applied to one op, forward or backward. Only names that the op has are kept."""

    entry: CompatEntry
    legacy_name: str  # the op's own name if it was never renamed
    inputs: Mapping[str, str]  # spec name -> legacy name
    attributes: Mapping[str, str]
    outputs: Mapping[str, str]
    operands: Mapping[str, TensorAttribute]  # attributes that the IR takes as operands, in `args` order


@dataclass(frozen=True, slots=True)
class SpecSet:
    """The sound entries of a set of files. Every name that one of them refers to resolves."""

    ops: Mapping[str, OpSpec]  # forward and backward entries, in file order
    gradients: Mapping[str, Gradient]  # by the name of each op whose `backward` is not None
    compat: Mapping[str, Compat]  # by op name; an op without a compat entry is absent
    legacy_names: Mapping[str, str]  # legacy name -> op name; never a name that an op has today
    left_out: tuple[str, ...] = ()  # the names of faulty entries, and of those that needed one

    def operands(self, op: OpSpec) -> tuple[str, ...]:
        """The attributes of `op` that are operands in the IR, by op_compat.yaml or `support_tensor`."""
        compat = self.compat.get(op.name)
        listed = compat.operands if compat else {}
        return tuple(a.name for a in op.attributes if a.name in listed or a.name in op.support_tensor)
