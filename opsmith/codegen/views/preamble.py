"""The top of a generated module: the imports that its body uses, and the lint rules that it cannot keep."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from opsmith.codegen.views.text import WIDTH

# All that generated code may refer to, sorted and in sections. Ops and arguments never start with `_`.
_IMPORTS = (
    {
        "_builtins": "import builtins as _builtins",
        "_math": "import math as _math",
        "_TYPE_CHECKING": "from typing import TYPE_CHECKING as _TYPE_CHECKING",
        "_Any": "from typing import Any as _Any",
    },
    {
        "_builtin": "from opsmith.generated import _C_ops as _builtin",
        "_Layer": "from opsmith.nn.layer.layers import Layer as _Layer",
        "_rt": "from opsmith.runtime import glue as _rt",
        "_mode": "from opsmith.runtime.glue import mode as _mode",
    },
    {
        "_C_ops": "from . import _C_ops",
        "_ops": "from . import definitions as _ops",
        "_self": "from . import {module} as _self",
        "_eager": "from . import eager as _eager",
        "_ir": "from . import ir_ops as _ir",
    },
)
_OF_THE_CORE = {"_C_ops": "from ... import _C_ops", "_LIBRARY": "from ...definitions import _LIBRARY"}
_PROSE = re.compile(r'"(?:""(?s:.*?)"""|(?:[^"\\\n]++|\\.)*+")|#.*')  # docstrings, strings and comments
_PUNCTUATION = str.maketrans(dict.fromkeys("()[].,:=*@-", " "))


@dataclass(frozen=True, slots=True)
class Preamble:
    exemptions: Sequence[str]
    returns_any: bool
    forwards: bool
    imports: Sequence[Sequence[str]]


def preamble(module: str, body: str, is_builtin: bool, in_family: bool = False) -> Preamble:
    if module == "__init__":  # it checks the format first, and then imports for the effect alone
        return Preamble(("E402", "F401"), False, False, [[_IMPORTS[1]["_rt"]]])
    words = set(_PROSE.sub("", body).translate(_PUNCTUATION).split())
    # The built-in ops load a family, and the classes for programs, when they first need one.
    deferred = {word: f"families.{word[4:]}" for word in sorted(words) if is_builtin and word.startswith("_of_")}
    if is_builtin and "_ir" in words:
        words.remove("_ir")
        deferred = {"_ir": "ir_ops"} | deferred
    sections = [
        sorted(
            (line.format(module=module) for name, line in section.items() if name in words),
            key=lambda line: line if line.startswith("from . ") else "",
        )
        for section in _IMPORTS
    ]
    if in_family:
        outer = [line for name, line in _OF_THE_CORE.items() if name in words]
        sections[2] = outer + [line for line in sections[2] if line != _IMPORTS[2]["_C_ops"]]
    if deferred:
        sections.append(list(_deferred_imports(deferred)))
    if is_builtin and module == "layers":  # it lies outside the package
        sections[1:] = [["from opsmith.generated import _C_ops", *sections[1]]]
    if "def" in words:
        alias = " as _annotations" if "annotations" in words else ""  # an op may have that name
        sections.insert(0, [f"from __future__ import annotations{alias}"])
    exemptions = sorted(set(_exemptions(body, words)))
    return Preamble(
        # These are forced by what the specs say, and judged generously, so one may prove needless.
        exemptions=[*exemptions, "RUF100"] if exemptions else [],
        returns_any="return" in words,  # the runtime cannot know the result type of each op
        # The specs' checks vouch for their calls, and the mode for a tensor's class.
        forwards=module in ("_C_ops", "methods", "functional", "layers"),
        imports=[section for section in sections if section],
    )


def _deferred_imports(modules: Mapping[str, str]) -> Iterator[str]:
    yield "if _TYPE_CHECKING:"
    for alias, module in modules.items():
        package, _, name = module.rpartition(".")
        yield f"    from .{package} import {name} as {alias}"
    yield "else:"
    for alias, module in modules.items():
        yield f'    {alias} = _rt.DeferredModule(".{module}", "{alias}", globals())  # type: ignore[assignment]'


def _exemptions(body: str, words: set[str]) -> Iterator[str]:
    if words & {"l", "O", "I"}:
        yield from ("E741", "E743")
    if not body.isascii():
        yield from ("E501", "RUF002")  # wide letters, and those that look like others
    elif max(map(len, body.split("\n"))) > WIDTH:
        yield "E501"
