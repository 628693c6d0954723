"""Reads a spec file as text, however an editor saved it."""

from __future__ import annotations

import json
import re
from pathlib import Path

from opsmith.codegen.findings import Findings
from opsmith.codegen.specs import Location

MAX_BYTES = 16 * 1024 * 1024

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

    encoding = json.detect_encoding(data)  # YAML has the same encodings as JSON, and tells them apart alike
    try:
        text = _normalise(data.decode(encoding))
    except UnicodeDecodeError as error:
        if error.encoding == "utf-8" and b"\0" in data:
            findings.error(Location(path, 1, 1), "this file is binary; save it as UTF-8 text")
            return None
        findings.add_source(path, data.decode(encoding, "replace"))
        findings.error(
            _end_of(path, _normalise(error.object[: error.start].decode(encoding))),
            f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding.upper()}; save the file as UTF-8",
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
