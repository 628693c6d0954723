"""Reads a spec file as text, however an editor saved it."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from opsmith.codegen.findings import Findings
from opsmith.codegen.specs import Location

MAX_BYTES = 16 * 1024 * 1024

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
# YAML 1.1 ends a line at the first three and editors do not; the last is pasted from web pages.
_ODD_SPACE = re.compile("[\x85\u2028\u2029\xa0]")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


def read_source(path: str, findings: Findings) -> str | None:
    """The file's text with `\\n` line ends, or None after reporting why there is none."""
    findings.add_source(path, "")
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        findings.error(Location(path, 1, 1), f"cannot read this file: {reason}")
        return None
    if len(data) > MAX_BYTES:
        findings.error(Location(path, 1, 1), "this file is over the size limit of 16 MiB")
        return None

    mark, encoding = next((pair for pair in _MARKS if data.startswith(pair[0])), (b"", "utf-8"))
    data = data[len(mark) :]
    if encoding == "utf-8" and b"\0" in data:
        problem = "this file is binary, or UTF-16 without a byte order mark; save it as UTF-8 text"
        findings.error(Location(path, 1, 1), problem)
        return None
    try:
        text = _normalise(data.decode(encoding))
    except UnicodeDecodeError as error:
        findings.add_source(path, data.decode(encoding, "replace"))
        findings.error(
            _end_of(path, _normalise(data[: error.start].decode(encoding))),
            f"byte 0x{data[error.start]:02x} is not valid {encoding.upper()}; save the file as UTF-8",
        )
        return None

    findings.add_source(path, text)
    if control := _CONTROL.search(text):
        problem = f"YAML does not allow the control character U+{ord(control[0]):04X}"
        findings.error(_end_of(path, text[: control.start()]), problem)
        return None
    return text


def _normalise(text: str) -> str:
    # Ctrl-Z is the end-of-file mark of old Windows tools.
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    return text if text.isascii() else _ODD_SPACE.sub(" ", text).replace("\n\ufeff", "\n")


def _end_of(path: str, text: str) -> Location:
    return Location(path, text.count("\n") + 1, len(text) - text.rfind("\n"))
