"""The executor and its scopes, in the module that Paddle defines them in."""

from opsmith.runtime.ir.execution.executor import Executor
from opsmith.runtime.ir.execution.scope import global_scope, scope_guard

__all__ = ["Executor", "global_scope", "scope_guard"]
