"""The slow paths of an op's generated dispatcher."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opsmith.runtime.backend import Run
from opsmith.runtime.core.caching import remember
from opsmith.runtime.eager import composites, foresight, inplace
from opsmith.runtime.ops import lowering
from opsmith.runtime.ops.definition import MAX_PLANS, OpDefinition


class Op(OpDefinition):
    """A definition that can be called eagerly. Generated code makes one for each entry of a spec."""

    def plan(self, key: object, *arguments: Any) -> Run:
        self.check_call(arguments)
        foresight.foresee_gradients(arguments)
        return remember(self.plans, key, lowering.prepare_call(self, arguments, inplace=False), MAX_PLANS)

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """Every output of a call on checked arguments, without the generated dispatcher and without history."""
        key = inplace.call_key(self, arguments)
        outputs = (self.plans.get(key) or self.plan(key, *arguments))(*self.run_arguments(arguments))
        return [outputs] if len(self.outputs) == 1 else list(outputs)

    def update(self, key: object, functional: Callable[..., Any] | None, *arguments: Any) -> Any:
        """Run the in-place form. `functional` is the out-of-place one, through which gradients are recorded."""
        if key is None:  # it has no kernel
            assert functional is not None
            return composites.update(self, functional, arguments)
        return inplace.update(self, key, functional, arguments)
