"""The safetensors file of a checkpoint, written and read a piece at a time, with a checksum.

The safetensors library holds a whole file in memory unless it is given a path, and cannot take strided arrays.
"""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opsmith.runtime.dtypes import bfloat16
from opsmith.runtime.tensor import Tensor

FORMAT = 1
DTYPE_CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"complex{bits}": f"C{bits}" for bits in (64, 128)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}
_DTYPE_NAMES = {code: name for name, code in DTYPE_CODES.items()}
_VERSION, _STRUCTURE, _CHECKSUM = "opsmith.format", "opsmith.structure", "opsmith.checksum"
_MAX_HEADER = 100_000_000  # the limit that safetensors sets
_PIECE = 1 << 18  # bytes, few enough to stay in the cache between the checksum and the copy
_ALIGNMENT = 64

Array = NDArray[np.generic]
Stored = Tensor | Array | np.generic


class _Entry(NamedTuple):
    name: str
    code: str
    shape: list[int]
    begin: int
    end: int


def _checksum(structure: str | None, entries: list[_Entry], crcs: list[int]) -> str:
    """It covers what the file means, so that another writer's order or spacing does not change it."""
    listed = sorted([entry.name, entry.code, entry.shape, crc] for entry, crc in zip(entries, crcs, strict=True))
    return f"{zlib.crc32(json.dumps([structure, listed]).encode()):08x}"


class Writer:
    def __init__(self, structure: str, values: Mapping[str, Stored]) -> None:
        self.structure, self.values = structure, values
        self.entries: list[_Entry] = []
        end = 0
        # With the widest elements first, every array is aligned for a reader that maps the file.
        for name, value in sorted(values.items(), key=lambda item: -item[1].dtype.itemsize):
            begin, end = end, end + value.size * value.dtype.itemsize
            self.entries.append(_Entry(name, DTYPE_CODES[value.dtype.name], list(value.shape), begin, end))
        self.blank_header = self._header("0" * 8)
        if len(self.blank_header) > _MAX_HEADER:
            raise ValueError("save: there is too much outside tensors; store long lists of numbers as arrays")

    def write_file(self, file: BinaryIO) -> None:
        """Into a new file, whose checksum is filled in last."""
        file.write(self.blank_header)
        checksum = self._write_data(file.write)
        file.seek(0)
        file.write(self._header(checksum))

    def write_stream(self, stream: BinaryIO) -> None:
        """A stream cannot go back to its header, so the checksum takes a pass of its own."""

        def write(data: bytes) -> None:
            left = memoryview(data)
            while left:  # an unbuffered file may take only a part
                left = left[stream.write(left) or len(left) :]

        checksum = self._write_data(lambda data: None)
        write(self._header(checksum))
        if self._write_data(write) != checksum:
            raise RuntimeError("save: a tensor changed while it was being written; save a copy of it")

    def _header(self, checksum: str) -> bytes:
        header: dict[str, object] = {
            "__metadata__": {_VERSION: str(FORMAT), _CHECKSUM: checksum, _STRUCTURE: self.structure}
        }
        for name, code, shape, begin, end in self.entries:
            header[name] = {"dtype": code, "shape": shape, "data_offsets": [begin, end]}
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        return len(text).to_bytes(8, "little") + text

    def _write_data(self, write: Callable[[bytes], object]) -> str:
        crcs = []
        for entry in self.entries:
            crc = 0
            for piece in _pieces(np.asarray(self.values[entry.name])):
                crc = zlib.crc32(piece, crc)
                write(piece)
            crcs.append(crc)
        return _checksum(self.structure, self.entries, crcs)


def _pieces(array: Array) -> Iterator[bytes]:
    """The elements in row-major order, little-endian."""
    words = np.dtype(f"{'c' if array.dtype.kind == 'c' else 'u'}{array.itemsize}")
    with np.nditer(
        array.view(words if array.dtype.isnative else words.newbyteorder()),
        flags=["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[words.newbyteorder("<")],
        order="C",
        buffersize=_PIECE // array.itemsize,
    ) as runs:
        for run in runs:
            yield np.asarray(run).tobytes()


def read_start(file: BinaryIO, source: str) -> bytes:
    """As many bytes as it takes to tell the format."""
    start = b""
    try:
        for piece in _take(file, 9, source):
            start += piece
    except ValueError:
        if not (is_pickle(start) and start.endswith(b".")):  # a whole pickle may be shorter, as that of {} is
            raise
    return start


def _is_safetensors(start: bytes) -> bool:
    return start[8:] == b"{" and int.from_bytes(start[:8], "little") <= _MAX_HEADER


def is_pickle(start: bytes) -> bool:
    return start[:1] == b"\x80" and not _is_safetensors(start)


def read(start: bytes, file: BinaryIO, source: str) -> tuple[str | None, dict[str, Array]]:
    """The structure, if opsmith wrote the file, and the arrays. It reads no further, so a stream can hold several."""
    metadata, entries = _read_header(start, file, source)
    arrays, crcs = {}, []
    for entry in entries:
        data, filled, crc = _aligned_bytes(entry.end - entry.begin), 0, 0
        for piece in _take(file, len(data), source):
            data[filled : filled + len(piece)] = np.frombuffer(piece, np.uint8)
            filled, crc = filled + len(piece), zlib.crc32(piece, crc)
        arrays[entry.name] = data.view(_numpy_dtype(entry.code)).reshape(entry.shape)
        crcs.append(crc)
    structure = metadata.get(_STRUCTURE)
    if _CHECKSUM in metadata and metadata[_CHECKSUM] != _checksum(structure, entries, crcs):
        raise ValueError(f"{source} is damaged: its contents do not match its checksum")
    return structure, arrays


def _read_header(start: bytes, file: BinaryIO, source: str) -> tuple[dict[str, str], list[_Entry]]:
    if start[:4] == b"PK\x03\x04" and not _is_safetensors(start):
        raise ValueError(f"{source} is a zip archive, as PyTorch's pickles are; save its arrays as safetensors")
    if not _is_safetensors(start):
        raise ValueError(f"{source} is not a safetensors file")
    length = int.from_bytes(start[:8], "little")
    text = b"".join([start[8:], *_take(file, length - 1, source)])
    try:
        header = json.loads(text)
        metadata = dict(header.pop("__metadata__", None) or {})
        version = int(metadata.get(_VERSION, FORMAT))
        entries = [] if version > FORMAT else [_parse_entry(*item) for item in header.items()]
        if (_VERSION in metadata) != (_STRUCTURE in metadata) and version <= FORMAT:
            raise ValueError(f"it must have both or neither of {_VERSION} and {_STRUCTURE}")
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"{source} has a damaged header: {error!r}") from None
    if version > FORMAT:
        raise ValueError(f"{source} is in format {version}, but this opsmith reads up to {FORMAT}; upgrade opsmith")
    entries.sort(key=lambda entry: (entry.begin, entry.end))
    _check_entries(entries, source)
    return metadata, entries


def _parse_entry(name: str, fields: object) -> _Entry:
    match fields:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [int(begin), int(end)]}:
            if all(type(size) is int and size >= 0 for size in shape):
                return _Entry(name, code, shape, begin, end)
    raise ValueError(f"{name!r} needs a dtype, a shape and two offsets")


def _check_entries(entries: list[_Entry], source: str) -> None:
    position = 0
    for name, code, shape, begin, end in entries:
        if code not in _DTYPE_NAMES:
            raise ValueError(f"{source} holds {name!r} as {code}, a dtype that opsmith lacks")
        if begin != position or end - begin != math.prod(shape) * _numpy_dtype(code).itemsize:
            raise ValueError(f"{source} has a damaged header: the offsets of {name!r} do not fit its shape")
        position = end


def _numpy_dtype(code: str) -> np.dtype[np.generic]:
    return bfloat16.numpy if code == "BF16" else np.dtype(_DTYPE_NAMES[code])


def _take(file: BinaryIO, count: int, source: str) -> Iterator[bytes]:
    while count > 0:
        piece = file.read(min(count, _PIECE))
        if not piece:
            raise ValueError(f"{source} is cut short: {count:,} more bytes were expected")
        count -= len(piece)
        yield piece


def _aligned_bytes(count: int) -> NDArray[np.uint8]:
    """Aligned as a tensor's own memory is, since a loaded tensor keeps it."""
    block = np.empty(count + _ALIGNMENT, np.uint8)
    start = -block.ctypes.data % _ALIGNMENT
    return block[start : start + count]
