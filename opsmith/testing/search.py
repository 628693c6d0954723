"""Looks for shapes, dtypes and attributes that an op's infer_meta accepts."""

from __future__ import annotations

import inspect
import itertools
import random
import re
from collections.abc import Iterator, Mapping
from typing import Any

from opsmith.runtime import dtypes
from opsmith.runtime.dtypes import DType, as_dtype
from opsmith.runtime.ops.definition import Attribute, Input, OpDefinition
from opsmith.runtime.ops.inference import infer
from opsmith.runtime.plans.marks import Arraywise, Elementwise, Kernel
from opsmith.static import data
from opsmith.testing.cases import Case, Draw
from opsmith.testing.programs import new_program
from opsmith.testing.trials import binding

Shape = tuple[int, ...]
# Unequal sizes expose swapped axes, and 19 is a full vector and a tail. Equal ones fit more ops, and so come last.
SHAPES: tuple[Shape, ...] = ((3, 5), (19,), (2, 3, 4), (2, 3, 4, 5), (4, 4), (2, 2, 4, 4), (), (2, 2, 2, 4, 4))
_STEPS = 150  # for each shape
_INDEX_NAME = re.compile(r"(^|_)(index|indices|idx|ids?|labels?|positions?|offsets?|lengths?)$")
_INTEGERS = (1, 2, 0, -1, 3, 4)


def dtypes_of(op: OpDefinition) -> tuple[DType, ...]:
    """Those that its kernel declares, or the floats for an op that is made of others."""
    return op.implementation()[0].dtypes if op.kernels else dtypes.FLOATS


def refusal(case: Case) -> Exception | None:
    """What infer_meta has against a case."""
    op = case.op
    try:
        if op.kernels:
            infer(op, case.map(lambda draw: draw.meta), inplace=op.name.endswith("_"))
        else:
            names = (f"input_{number}" for number in itertools.count())
            with new_program():
                binding(op)(*case.map(lambda draw: data(next(names), list(draw.shape), draw.dtype)))
    except Exception as error:  # an author's function may raise anything at input that it did not foresee
        return error
    return None


class Search:
    """The cases of one op in one dtype: its samples with the gaps filled, or else one for each usual shape."""

    def __init__(self, op: OpDefinition, dtype: DType, seed: int = 0) -> None:
        self.op, self.dtype, self.seed = op, dtype, seed
        self.first_refusal: tuple[Case, Exception] | None = None
        self.refused_samples: list[tuple[Case, Exception]] = []
        parameters = inspect.signature(binding(op)).parameters.values()
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        kernel, function = op.implementation() if op.kernels else (None, None)
        self._is_unguarded = isinstance(kernel, Kernel)
        self._may_lead_with_index = isinstance(kernel, Arraywise)  # its dtype is that of its first float
        self._fixed: dict[Any, DType] = {}
        if isinstance(kernel, Elementwise) and function is not None:
            pairs = zip(function.parameters, kernel.parameters, strict=False)
            self._fixed = {name: kernel.fixed[own] for name, own in pairs if own in kernel.fixed}

    def __iter__(self) -> Iterator[Case]:
        seen = set()
        for sample in self.op.samples or ({},):
            for case in self._complete(sample):
                if (key := repr(case.values)) not in seen:
                    seen.add(key)
                    yield case

    def _complete(self, sample: Mapping[str, Any]) -> Iterator[Case]:
        given = [item for spec in self.op.inputs for item in _items(sample.get(spec.name))]
        shapes = [tuple(item["shape"]) for item in given if "shape" in item]
        rng, found = random.Random(self.seed), 0
        for shape in shapes[:1] or SHAPES:
            if found >= 3 and shape in SHAPES[3:]:
                return
            options = self._options(sample, shape, shapes_given=bool(shapes))
            values = [choices[0] for choices in options]
            case = self._walk(options, values, rng, declared=bool(shapes))
            if case is None:
                continue
            yield case
            if not found:
                yield from self._variations(case, options)
            found += 1

    def _walk(self, options: list[list[Any]], values: list[Any], rng: random.Random, declared: bool) -> Case | None:
        """Change one argument at a time, most often one that the last error names."""
        free = [position for position, choices in enumerate(options) if len(choices) > 1]
        start, first = list(values), None
        for step in range(_STEPS * (4 if declared else 1)):
            case = Case(self.op, tuple(values), seed=self.seed, declared=declared and not step)
            if (error := refusal(case)) is None:
                return case
            first = first or (case, error)
            if not free:
                break
            words = set(re.findall(r"\w+", str(error).partition(" (got ")[0]))
            blamed = [position for position in free if self.op.argument_names[position] in words]
            if step % 12 == 11:
                values = list(start)
            position = rng.choice(blamed if blamed and rng.random() < 0.7 else free)
            values[position] = rng.choice(options[position])
        self.first_refusal = self.first_refusal or first
        if declared and first:
            self.refused_samples.append(first)
        return None

    def _variations(self, case: Case, options: list[list[Any]]) -> Iterator[Case]:
        """The case with an optional input left out, an input broadcast, or an attribute changed."""
        op, count = self.op, len(self.op.inputs)
        absent = [None if at < count and None in options[at] else v for at, v in enumerate(case.values)]
        candidates = [[absent]]
        for position, (choices, value) in enumerate(zip(options, case.values, strict=True)):
            others = [other for other in choices if other != value]
            if position < count and None in others:
                others = [None]
            elif position < count:
                is_later = position and isinstance(value, Draw)
                others = [other for other in others if is_later and other and other.dtype is value.dtype]
                # Only infer_meta keeps a short input from a @kernel, so look on for a shape that it lets through.
                others = others if self._is_unguarded else others[:1]
            elif not isinstance(value, (int, float)):
                others = []
            candidates.append([[*case.values[:position], other, *case.values[position + 1 :]] for other in others])
        for alternatives in candidates:
            varied = (Case(op, tuple(values), seed=self.seed) for values in alternatives)
            yield from itertools.islice((other for other in varied if refusal(other) is None), 1)

    def _options(self, sample: Mapping[str, Any], shape: Shape, shapes_given: bool) -> list[list[Any]]:
        """What each argument may be, likeliest first."""
        options = []
        for position, spec in enumerate(self.op.inputs):
            given = sample.get(spec.name, {})
            choices = [] if given is None else self._inputs(spec, given, shape, leads=not position)
            if spec.optional and not given:
                choices.insert(0 if shapes_given or spec.name == self.op.skip_if else 1, None)
                choices += [None] * (len(choices) // 2)  # absence has to weigh against all the ways to be present
            options.append(choices)
        for index, attribute in enumerate(self.op.attributes):
            if attribute.name in sample:
                choices = [sample[attribute.name]]
            elif shapes_given and attribute.name in self._defaults:
                choices = [self._defaults[attribute.name]]
            else:
                choices = self._attributes(attribute, shape)
            options.append([self.op.attribute(index, choice) for choice in choices])
        return options

    def _inputs(self, spec: Input, given: Any, shape: Shape, leads: bool) -> list[Any]:
        if isinstance(given, tuple):
            return [[self._draws(spec, item, shape, leads)[0] for item in given]]
        draws = self._draws(spec, given, shape, leads)
        return [[draw, draw] for draw in draws] if spec.is_list else draws

    def _draws(self, spec: Input, given: Mapping[str, Any], shape: Shape, leads: bool) -> list[Draw]:
        is_flag = spec.name == self.op.skip_if
        shapes = [shape]
        if "shape" in given:
            shapes = [tuple(given["shape"])]
        elif spec.scalar or is_flag:
            shapes = [(1,)]
        elif not leads:
            shapes += [shape[-1:], shape[:1], shape[1:2], (1,), shape[::-1], shape[:-1], (*shape[:-1], 1)]
        kinds = [self.dtype, dtypes.int64, dtypes.bool_, self.dtype.compute]
        if "dtype" in given:
            kinds = [as_dtype(given["dtype"])]
        elif is_flag or spec.name in self._fixed:
            kinds = [self._fixed.get(spec.name, dtypes.bool_)]
        elif _INDEX_NAME.search(spec.name) and (self._may_lead_with_index or not leads):
            kinds.insert(0, dtypes.int64)
        elif leads and (not self.op.data_type or spec.name in self.op.data_type):
            kinds = kinds[:1]
        values = (0,) if is_flag and "values" not in given else given.get("values")
        pairs = itertools.product(dict.fromkeys(kinds), dict.fromkeys(shapes))
        return [Draw(size, kind, given.get("range"), values) for kind, size in pairs]

    def _attributes(self, attribute: Attribute, shape: Shape) -> list[Any]:
        kind, has_default = attribute.type, attribute.name in self._defaults
        default = self._defaults.get(attribute.name)
        if attribute.name == "_wanted":
            return [(True,) * len(self.op.outputs)]
        guesses: list[Any]
        if kind in ("int", "int64_t"):
            guesses = [*_INTEGERS]
        elif kind in ("float", "double", "Scalar"):
            # A default of 1 or 0 hides a factor that a gradient forgot.
            guesses = [0.75, 1.5, 0.25] + ([*_INTEGERS] if kind == "Scalar" else [])
            guesses = [*_INTEGERS] if kind == "Scalar" and not self.dtype.is_inexact else guesses
            guesses = [default * 0.75, *guesses] if isinstance(default, float) and default else guesses
        elif kind == "bool":
            guesses = [False, True]
        elif kind == "DataType":
            return [default, self.dtype] if has_default and self.op.inputs else [self.dtype]
        elif kind in ("IntArray", "int[]", "int64_t[]"):
            axes = tuple(range(len(shape)))
            guesses = [shape] * (not self.op.inputs) + [(1,), (0,), shape, axes[::-1], (2, 2), (1, 1), (0, 0), (-1,)]
        elif kind.endswith("[]"):
            item = {"bool[]": True, "str[]": ""}.get(kind, 0.75)
            guesses = [(item,) * length for length in (2, 1, 3)]
        else:
            guesses = [] if has_default else [None if kind == "Place" else "NCHW" if kind == "DataLayout" else ""]
        return [default] * has_default + guesses


def _items(given: Any) -> tuple[Mapping[str, Any], ...]:
    return () if given is None else given if isinstance(given, tuple) else (given,)
