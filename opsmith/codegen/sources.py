"""Reads and checks what a package is generated from: a library, or spec files alone."""

from __future__ import annotations

import os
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
from opsmith.digests import spec_digests, spec_names


def read_files(paths: Sequence[Path], out: Path | None = None) -> tuple[Package, Findings]:
    """Spec files as one set, with no kernels. The package in `out` will look for them from there."""
    digests = {}
    if out is not None:
        parent = out.resolve().parent
        files = [path.resolve() for path in paths if path.is_file()]  # a pipe can be read only once
        by_path = spec_digests(Path(), map(str, files))
        digests = {Path(os.path.relpath(path, parent)).as_posix(): digest for path, digest in by_path.items()}
    specs, findings = load_specs(paths)
    return Package(specs, find_callees(specs, {}), digests=digests, is_library=False), findings


def read_library(layout: Layout, builtin: Layout | None = None) -> tuple[Package, Findings]:
    """A library with its kernel files. It may use the ops and infer_meta functions of `builtin`."""
    builtin = builtin or builtin_layout()
    builtin_ops: Mapping[str, OpSpec] = {} if layout.is_builtin else BuiltinOps(builtin)
    # First, so that an edit during this run still counts as one.
    digests = spec_digests(layout.folder, spec_names(layout.folder))
    specs, findings = load_specs(layout.spec_files(), builtin_ops)
    package = Package(specs, find_callees(specs, builtin_ops), is_builtin=layout.is_builtin, digests=digests)
    catalog = Catalog(scan_files(layout.kernel_files().items(), findings), findings)
    infer_metas = None if layout.is_builtin else BuiltinInferMetas(builtin)
    return replace(package, implementations=link(package, catalog, infer_metas, findings)), findings
