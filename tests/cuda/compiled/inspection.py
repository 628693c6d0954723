"""What the compiler's output must look like."""

import ast
import re

from opsmith.runtime.compiler.safety.parallel import with_helpers
from opsmith.runtime.compiler.source import syntax_tree

ELF = b"\x7fELF"
VECTOR = r"\.global(?:\.nc)?\.(?:v4\.[fbu]32|v2\.[fbu]64)"
# libdevice reduces a huge angle in float64.
_USES_DOUBLES = {"float64", "sin", "cos", "tan"}
_ARITHMETIC = re.compile(r"\b(?:add|sub|mul|fma|div|rcp|sqrt|rsqrt|min|max|setp)\.[\w.]*f64")


def dtypes_of(source):
    def walk(value):
        return [leaf for item in value for leaf in walk(item)] if isinstance(value, tuple) else [value]

    return {leaf for leaf in walk(source.identity[2:]) if isinstance(leaf, str)}


def asks_for_doubles(source):
    functions = [function for function, _ in with_helpers(source.author, syntax_tree(source.author))]
    names = {name for function in functions for name in function.__code__.co_names}
    return "float64" in dtypes_of(source) or bool(names & _USES_DOUBLES)


def faults(source, binaries):
    """Each way in which a kernel falls short."""
    ptx = binaries[0].ptx
    for binary, arch in zip(binaries, ("sm_80", "sm_90"), strict=True):
        spills = re.findall(r"(\d+) bytes spill", binary.report)
        if not (binary.cubin.startswith(ELF) and f"'{arch}'" in binary.report):
            yield f"{source.label} has no cubin for {arch}"
        if not spills or set(spills) != {"0"}:
            yield f"{source.label} spills registers on {arch}: {binary.report}"
    if "float32" in dtypes_of(source) and (found := _ARITHMETIC.search(ptx)) and not asks_for_doubles(source):
        yield f"{source.label} computes in float64, as in {found[0]}"
    if source.identity[0] == "sweep":
        inputs, outputs = source.identity[2:4]
        read, written = (
            [x.detail for x in side if x.role == "lane" and x.detail.kind == "float"] for side in (inputs, outputs)
        )
        if written and not re.search(f"st{VECTOR}", ptx):
            yield f"{source.label} has no 128-bit store"
        if read and _reads_a_lane(source) and not re.search(f"ld{VECTOR}", ptx):
            yield f"{source.label} has no 128-bit load"


def _reads_a_lane(source):
    """Whether the body mentions a parameter that is a lane of floats."""
    tree = syntax_tree(source.author)
    pairs = zip(tree.args.args, source.identity[2], strict=True)
    lanes = {parameter.arg for parameter, x in pairs if x.role == "lane" and x.detail.kind == "float"}
    return any(getattr(node, "id", None) in lanes for statement in tree.body for node in ast.walk(statement))
