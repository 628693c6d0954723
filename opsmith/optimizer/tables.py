"""The tables in which an optimizer keeps a tensor for each parameter."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from opsmith.runtime.tensor import TensorBase

V = TypeVar("V")


class ByParameter(dict["TensorBase", V]):
    """Its keys are parameters. Optimizers that were written for Paddle may look one up by its name."""

    _by_name: dict[str, TensorBase] | None = None

    def _named(self, name: object) -> TensorBase | None:
        if not isinstance(name, str):
            return None
        param = (self._by_name or {}).get(name)
        if param is None or param.name != name or not super().__contains__(param):
            self._by_name = {key.name: key for key in self if not isinstance(key, str)}
            if len(self._by_name) < sum(not isinstance(key, str) for key in self):
                self._by_name = None
                raise ValueError("two parameters have the same name, so the optimizer cannot look one up by it")
        return self._by_name.get(name)  # type: ignore[union-attr]

    def __missing__(self, name: object) -> V:
        param = self._named(name)
        if param is None:
            raise KeyError(name)
        return self[param]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or self._named(key) is not None
