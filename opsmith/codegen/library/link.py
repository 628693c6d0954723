"""Links each entry of a library to its functions, and reports those that are missing or do not fit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from opsmith.codegen.attachments import obstacle
from opsmith.codegen.findings import Findings
from opsmith.codegen.library.builtin import BuiltinInferMetas
from opsmith.codegen.library.catalog import KERNEL_MARKS, Catalog
from opsmith.codegen.library.fit import Use, check_kind, check_names, count_problem, use_of
from opsmith.codegen.library.layout import BUILTIN_PACKAGE
from opsmith.codegen.library.scan import Mark, Marked
from opsmith.codegen.package import Function, Implementation, Package, infer_meta_params
from opsmith.codegen.specs import Call, CallArgument, Constant, Gradient, InferMeta, Name, OpSpec


def link(
    package: Package, catalog: Catalog, builtins: BuiltinInferMetas | None, findings: Findings
) -> dict[str, Implementation]:
    linker = _Linker(catalog, builtins, findings)
    specs = package.specs
    linked = {name: linker.link(op, package.rule(op), specs.gradients.get(name)) for name, op in specs.ops.items()}
    check_names(linker.uses, findings)
    return linked


class _Linker:
    def __init__(self, catalog: Catalog, builtins: BuiltinInferMetas | None, findings: Findings) -> None:
        self._catalog, self._builtins, self._findings = catalog, builtins, findings
        self.uses: list[Use] = []

    def link(self, op: OpSpec, rule: Call | None, gradient: Gradient | None) -> Implementation:
        if op.kernel is None:
            self._check_without_kernel(op, gradient)
        dense = op.kernel is not None and op.kernel.dense is not None
        return Implementation(
            kernels=self._kernels(op),
            # Nothing calls it for an entry whose kernels are all for other kinds of storage.
            infer_meta=self._infer_meta(op, op.infer_meta) if op.infer_meta and (dense or not op.kernel) else None,
            composite=self._composite(op, rule, required=not dense) if rule else None,
            row_kernels=tuple(self._row_kernels(op)),
        )

    def _check_without_kernel(self, op: OpSpec, gradient: Gradient | None) -> None:
        findings = self._findings
        if op.invoke is None and op.composite is None:
            findings.error(op.location, f"{op.name}: an entry needs one of 'kernel', 'invoke' or 'composite'")
            return
        if op.auto_backward:
            findings.error(op.location, f"{op.name}: 'backward : auto' needs an @elementwise or @arraywise kernel")
        elif op.backward and gradient and (reason := obstacle(op, gradient)):
            findings.error(op.backward.location, f"{op.name}: 'backward' cannot be used, since {reason}")
        if scalar := next((item for item in op.inputs if item.scalar), None):
            findings.error(scalar.location, f"{op.name}: 'scalars' needs @elementwise, @arraywise or @lowering")

    def _kernels(self, op: OpSpec) -> tuple[Function, ...]:
        if op.kernel is None or (dense := op.kernel.dense) is None:
            return ()
        found = self._catalog.find(dense.name, KERNEL_MARKS)
        if not found:
            self._missing(op, Name(dense.name, dense.location), "kernel", KERNEL_MARKS)
        for function in found:
            self._check_call(op, function, op.kernel.params)
            check_kind(op, function, self._findings)
        return tuple(map(_own, found))

    def _row_kernels(self, op: OpSpec) -> Iterator[tuple[Function, tuple[int, ...]]]:
        """A library may leave one out, and the dense kernel then serves its calls."""
        funcs = [func for func in op.kernel.funcs if func.row_inputs] if op.kernel else []
        for func in sorted(funcs, key=lambda func: -len(func.row_inputs)):
            found = self._catalog.find(func.name, (Mark.COMPOSITE,))
            if not found and self._catalog.find(func.name, KERNEL_MARKS):
                problem = f"'{func.name}' takes selected_rows, and so must be marked @composite"
                self._findings.error(func.location, f"{op.name}: {problem}")
            for function in found:
                if any(op.inputs[at].is_list for at in func.row_inputs):
                    self._findings.error(func.location, f"{op.name}: a Tensor[] cannot be selected_rows")
                self._check_call(op, function, [Name(item.name, item.location) for item in op.arguments])
                yield _own(function), func.row_inputs

    def _infer_meta(self, op: OpSpec, infer_meta: InferMeta) -> Function | None:
        name = Name(infer_meta.func.text.rpartition("::")[2], infer_meta.func.location)
        for function in self._catalog.find(name.text, (Mark.INFER_META,)):
            self._check_call(op, function, infer_meta_params(op))
            return _own(function)
        builtin = self._builtins and self._builtins.find(name.text)
        if not builtin:
            others = self._builtins.names() if self._builtins else ()
            self._missing(op, name, "infer_meta function", (Mark.INFER_META,), others)
            return None
        if reason := self._catalog.explain(name.text, (Mark.INFER_META,)):
            notice = f"the built-in '{name.text}' would be used, since the one {reason}"
            self._findings.error(name.location, f"{op.name}: {notice}")
        # The mistake is in the user's spec, since they cannot change the function.
        if problem := count_problem(use_of(op, builtin, infer_meta_params(op))):
            self._findings.error(name.location, f"{op.name}: {problem}; 'param' says what is passed")
        return Function(f"{BUILTIN_PACKAGE}.{builtin.module}", builtin.attribute)

    def _composite(self, op: OpSpec, rule: Call, required: bool) -> Function | None:
        if not op.is_backward:
            self._check_forward_rule(op, rule)
        for function in self._catalog.find(rule.callee.text, (Mark.COMPOSITE,)):
            self._check_call(op, function, rule.arguments)
            return _own(function)
        self._missing(op, rule.callee, "composite function", (Mark.COMPOSITE,), required=required)
        return None

    def _check_forward_rule(self, op: OpSpec, rule: Call) -> None:
        for item in rule.arguments:
            if not isinstance(item, Name | Constant):
                problem = f"pass '{item.of.text}' itself to the rule of a forward op, and read the rest there"
                self._findings.error(item.of.location, f"{op.name}: {problem}")

    def _check_call(self, op: OpSpec, function: Marked, params: Iterable[CallArgument]) -> None:
        use = use_of(op, function, params)
        if problem := count_problem(use):
            self._findings.error(function.location, f"{op.name}: {problem}")
        else:
            self.uses.append(use)

    def _missing(
        self,
        op: OpSpec,
        name: Name,
        what: str,
        marks: Sequence[Mark],
        others: Iterable[str] = (),
        required: bool = True,
    ) -> None:
        if not self._catalog.complete:  # it may be in the file that could not be read
            return
        reason, suggestion = self._catalog.explain(name.text, marks), None
        if reason is None:
            reason = "is not defined in kernels.py or under kernels/"
            suggestion = self._findings.nearest(name.text, [*self._catalog.names(marks), *others])
        message = f"{op.name}: the {what} '{name.text}' {reason}"
        if required:
            self._findings.error(name.location, message, suggestion)
        else:
            self._findings.warning(name.location, f"{message}, so the kernel is always used", suggestion)


def _own(function: Marked) -> Function:
    return Function(f"..{function.module}", function.attribute)
