"""What generated code remembers of its specs. The generator and the runtime share this, so it imports neither."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

SPEC_FILES = ("ops.yaml", "backward.yaml", "op_compat.yaml")
FAMILIES = "ops"  # the folder in which a large library keeps a spec file for each family of ops


def spec_names(folder: Path) -> list[str]:
    """The spec files that a library may have, by their paths from its folder."""
    files = (path.name for path in (folder / FAMILIES).glob("*.yaml"))
    return [*SPEC_FILES, *(f"{FAMILIES}/{name}" for name in sorted(files) if not name.startswith("."))]


def spec_digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """A digest of each spec file that can be read, by its path from `folder`."""
    digests = {}
    for name in names:
        try:
            data = (folder / name).read_bytes()
        except OSError:
            continue
        digests[name] = hashlib.sha256(_substance(data).encode()).hexdigest()[:16]
    return digests


def _substance(data: bytes) -> str:
    """The text without what cannot change an op: its encoding, line ends, blank lines, comments and `---`."""
    lines = []
    for line in data.decode(json.detect_encoding(data), "replace").splitlines():
        if "#" in line:
            code = "" if line.lstrip().startswith("#") else line.partition(" #")[0]
            # After a quote, only a parser could tell a comment from text.
            line = line if '"' in code or "'" in code else code
        if (line := line.rstrip()) not in ("", "---"):
            lines.append(line)
    return "\n".join(lines)
