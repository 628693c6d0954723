"""Reads and checks what a package is generated from: a library, or spec files alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from opsmith.codegen.findings import Findings
from opsmith.codegen.library.builtin import BuiltinInferMetas, BuiltinOps
from opsmith.codegen.library.catalog import Catalog
from opsmith.codegen.library.layout import Layout, builtin_layout
from opsmith.codegen.library.link import link
from opsmith.codegen.library.scan import scan_files
from opsmith.codegen.load import load_specs
from opsmith.codegen.package import Package, find_callees
from opsmith.codegen.specs import OpSpec
from opsmith.digests import spec_digests


def read_files(paths: Sequence[Path]) -> tuple[Package, Findings]:
    """Spec files as one set, with no kernels."""
    specs, findings = load_specs(paths)
    return Package(specs, find_callees(specs, {})), findings


def read_library(layout: Layout, builtin: Layout | None = None) -> tuple[Package, Findings]:
    """A library with its kernel files. It may use the ops and infer_meta functions of `builtin`."""
    builtin = builtin or builtin_layout()
    builtin_ops: Mapping[str, OpSpec] = {} if layout.is_builtin else BuiltinOps(builtin)
    digests = spec_digests(layout.folder)  # first, so that an edit during this run still counts as one
    specs, findings = load_specs(layout.spec_files(), builtin_ops)
    package = Package(specs, find_callees(specs, builtin_ops), is_builtin=layout.is_builtin, digests=digests)
    catalog = Catalog(scan_files(layout.kernel_files().items(), findings), findings)
    infer_metas = None if layout.is_builtin else BuiltinInferMetas(builtin)
    return replace(package, implementations=link(package, catalog, infer_metas, findings)), findings
