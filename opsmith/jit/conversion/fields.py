"""Tells that many Python objects are unchanged, by reading a word of each in one gather.

A large plan leaves the caches cold. Python would then wait for one object after another, where the loads of a gather
overlap. Only words within the objects themselves are read, so holding the objects makes that safe.
"""

from __future__ import annotations

import ctypes
import gc
import sys
import types
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_WORD = 8
_HEAD = object.__basicsize__
_ABSENT = object()
_IMMUTABLE_TYPE, _MANAGED_DICT = 1 << 8, 1 << 4
_OBJECT_MEMBER = 16  # the type code of an entry in `__slots__`
_HAS_DICT_VERSIONS = sys.version_info < (3, 13)  # later, setting an attribute need not move the version


class Field(NamedTuple):
    """A word of `owner`. It points to `target`, or else it is a version, which never takes an old value again."""

    address: int
    owner: object
    target: object = _ABSENT

    @property
    def is_version(self) -> bool:
        return self.target is _ABSENT


class Gather:
    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields = fields  # which keeps the owners alive, and the targets' addresses from being used again
        addresses = np.array([field.address for field in fields], np.intp)
        first, last = int(addresses.min()), int(addresses.max())
        shape = ((last - first) // _WORD + 1,)
        interface = {"version": 3, "data": (first, True), "shape": shape, "typestr": np.dtype(np.int64).str}
        self._take = np.asarray(types.SimpleNamespace(__array_interface__=interface)).take
        self._indices = (addresses - first) // _WORD

    def read(self) -> NDArray[np.int64]:
        words: NDArray[np.int64] = self._take(self._indices)
        return words

    def targets(self) -> NDArray[np.int64]:
        """What it reads while each pointer is unchanged, with -1 for a version."""
        return np.array([-1 if field.is_version else id(field.target) for field in self.fields], np.int64)


def dict_fields(items: object) -> list[Field] | None:
    """What changes with the entries of a dict, or of the dict behind a view. None if no word does."""
    if type(items) is type({}.values()):
        return _version_of(gc.get_referents(items)[0])
    kind = type(items)
    if kind is dict:
        return _version_of(items)
    reads_as_dict = all(_declared(kind, name) is vars(dict)[name] for name in ("__iter__", "__len__", "get"))
    return _joined(_version_of(items), _class_fields(items)) if isinstance(items, dict) and reads_as_dict else None


def attribute_fields(owner: object, name: str, value: object) -> list[Field] | None:
    """What changes with an attribute that is now `value`. None unless it is plainly stored in the object."""
    kind = type(owner)
    if type(owner) is type:
        is_method = type(value) is types.FunctionType and _declared(owner, name) is value
        return _bases_fields(owner) if is_method and _declared(type, name) is _ABSENT else None
    if _declared(kind, "__getattribute__") is not object.__getattribute__:
        return None
    declared = _declared(kind, name)
    if type(declared) is types.MemberDescriptorType and _member(declared).kind == _OBJECT_MEMBER:
        is_own = declared.__objclass__ in kind.__mro__
        return _joined(_pointer(owner, _member(declared).offset, value), _class_fields(owner)) if is_own else None
    if declared is not _ABSENT or not (_HAS_DICT_VERSIONS and kind.__flags__ & _MANAGED_DICT):
        return None
    own = vars(owner) if type(_declared(kind, "__dict__")) is types.GetSetDescriptorType else None
    if type(own) is not dict or name not in own:
        return None
    return _joined(_pointer(owner, -3 * _WORD, own), _version_of(own), _class_fields(owner))


class _Member(ctypes.Structure):
    """CPython's PyMemberDef."""

    _fields_ = (("name", ctypes.c_char_p), ("kind", ctypes.c_int), ("offset", ctypes.c_ssize_t))


def _member(descriptor: types.MemberDescriptorType) -> _Member:
    return _Member.from_address(_word(id(descriptor) + type(descriptor).__basicsize__ - _WORD))


def _word(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _pointer(owner: object, offset: int, target: object) -> list[Field] | None:
    return [Field(id(owner) + offset, owner, target)] if _word(id(owner) + offset) == id(target) else None


def _version_of(entries: object) -> list[Field] | None:
    return [Field(id(entries) + _HEAD + _WORD, entries)] if _HAS_DICT_VERSIONS else None


def _declared(kind: type, name: str) -> object:
    for base in kind.__mro__:
        if name in vars(base):
            return vars(base)[name]
    return _ABSENT


_MRO_OFFSET = next(at for at in range(0, type.__basicsize__, _WORD) if _word(id(Field) + at) == id(Field.__mro__))


def _class_fields(owner: object) -> list[Field] | None:
    """What changes if the object gets another class, or its class other bases or attributes."""
    return _joined(_pointer(owner, _HEAD - _WORD, type(owner)), _bases_fields(type(owner)))


def _bases_fields(kind: type) -> list[Field] | None:
    parts: list[list[Field] | None] = []
    for base in kind.__mro__:
        if not base.__flags__ & _IMMUTABLE_TYPE:
            parts += _pointer(base, _MRO_OFFSET, base.__mro__), _version_of(gc.get_referents(vars(base))[0])
    return _joined(*parts)


def _joined(*parts: list[Field] | None) -> list[Field] | None:
    return None if None in parts else [field for part in parts for field in part or ()]
