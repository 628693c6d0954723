"""Lays the views of a package out with the templates, giving the text of each generated file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jinja2

from opsmith.codegen.attachments import with_attachments
from opsmith.codegen.package import Package
from opsmith.codegen.views import bindings, definitions, eager, grouped, ir_ops, methods, public
from opsmith.codegen.views.entries import make_entries, make_speller
from opsmith.codegen.views.preamble import preamble
from opsmith.codegen.views.text import string, tuple_of
from opsmith.codegen.wrapping import wrap
from opsmith.codegen.writer import FAMILY_FOLDER, STAMP

# The version of the contract between generated code and the runtime, which refuses any other.
FORMAT = 1
# The built-in layers stand on `nn`, which stands on the generated package, so they are written into `nn`.
_BUILT_IN_LAYERS = "../nn/layer/generated.py"


def render(package: Package) -> dict[str, str]:
    """The text of each file of the generated package, by its name."""
    package = with_attachments(package)
    speller = make_speller(package)
    entries = make_entries(package, speller)
    shown = [entry for entry in entries if not entry.spec.name.startswith("_")]
    environment = _environment()

    families = sorted({entry.family for entry in entries if entry.family})

    def module(name: str, summary: str, folder: str = "", **views: object) -> tuple[str, str]:
        template = environment.get_template(f"{name}.py.jinja")
        body = wrap(
            template.render(
                builtin=speller.builtin, in_family=bool(folder), families=() if folder else families, **views
            )
        )
        top = preamble(name, body, package.is_builtin, in_family=bool(folder))
        path = _BUILT_IN_LAYERS if package.is_builtin and name == "layers" else f"{folder}{name}.py"
        return path, environment.get_template("module.py.jinja").render(
            stamp=STAMP, summary=summary, top=top, body=body
        )

    def op_modules(family: str | None) -> Iterator[tuple[str, str]]:
        own, folder = (
            [entry for entry in entries if entry.family == family],
            f"{FAMILY_FOLDER}/{family}/" if family else "",
        )
        summary = "What the specs say of each op, as the runtime reads it."
        yield module("definitions", summary, folder, definitions=definitions.definitions(own))
        summary = "Runs each op at once, and records what its gradient will need."
        yield module("eager", summary, folder, ops=eager.eager_ops(own, speller))
        yield module("ir_ops", "The class of each op in a program.", folder, classes=ir_ops.op_classes(own))
        if family:
            yield f"{folder}__init__.py", module("family", f"The ops of {family}.yaml.")[1]

    files = dict(
        [
            module(
                "__init__",
                "The code generated for an op library. Call its ops through `_C_ops`.",
                format=FORMAT,
                digests={string(path): digest for path, digest in package.digests.items()},
                is_library=package.is_library,
                is_builtin=package.is_builtin,
            ),
            *(file for family in (None, *families) for file in op_modules(family)),
            module(
                "_C_ops",
                "A function for each op. It runs the op at once, or appends it to the program being built.",
                bindings=bindings.bindings(entries),
                exported=bindings.exported(form.name for entry in shown for form in entry.forms),
            ),
            module("grouped", "Many calls of an in-place op as one launch.", groups=grouped.groups(entries)),
            module(
                "methods",
                "The functions, Tensor methods, operators and roles that ops claim.",
                claims=(claims := methods.claims(entries, speller)),
                functions=claims.functions,
                exported=bindings.exported(function.name for function in claims.functions),
            ),
        ]
    )
    if families:
        summary = "The ops outside the core. A family is imported when one of its ops is first called."
        files[f"{FAMILY_FOLDER}/__init__.py"] = f'{STAMP} Do not edit.\n"""{summary}"""\n'
    if functions := public.functionals(entries, speller):
        names = bindings.exported(function.name for function in functions)
        files.update([module("functional", "The functions beneath layers.", functions=functions, exported=names)])
    if layers := public.layers(entries, speller):
        names = bindings.exported(layer.name for layer in layers)
        files.update([module("layers", "The layers that hold an op's options.", layers=layers, exported=names)])
    return files


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,  # there are no constants to fold, and looking for them slows every small run
    )
    environment.filters.update(commas=", ".join, more=_more, assigned=_assigned, tuple=tuple_of)
    return environment


def _more(items: Iterable[str]) -> str:
    """Arguments that follow one which is always there."""
    return "".join([f", {item}" for item in items])


def _assigned(targets: Sequence[str]) -> str:
    return f"{', '.join(targets)} = " if targets else ""
