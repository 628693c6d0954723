"""Which of Paddle's public names opsmith has. `python -m tests.peers.names` writes them into the docs and gaps.json."""

import json
import re
from pathlib import Path

import opsmith
from opsmith import gaps
from tests.peers.harness import find, paddle

PAGE = Path(__file__).resolve().parents[2] / "docs/paddle.md"
MODULES = """paddle Tensor nn nn.Layer nn.functional nn.initializer nn.utils optimizer optimizer.lr regularizer amp
autograd io metric linalg fft signal geometric vision.ops jit static static.nn device device.cuda distributed incubate
incubate.nn incubate.nn.functional profiler text utils vision""".split()  # noqa: SIM905
PACKAGES = "audio callbacks distribution hub inference onnx quantization sparse".split()  # noqa: SIM905
HEADER = "| Module | There | Not there |\n|---|--:|---|\n"
MOST_SHOWN = 24


def full_name(module):
    return module if module == "paddle" else f"paddle.{module}"


def survey():
    """For each module, how many names Paddle has and which of them opsmith lacks."""
    found = {}
    for module in MODULES:
        ours, theirs = (library if module == "paddle" else find(library, module) for library in (opsmith, paddle))
        names = {name for name in getattr(theirs, "__all__", None) or dir(theirs) if not name.startswith("_")}
        names |= {"paddle": {*PACKAGES}, "vision": {"datasets", "models", "transforms"}}.get(module, set())
        found[full_name(module)] = len(names), sorted(name for name in names if not hasattr(ours, name))
    return found


def listing(found):
    return json.dumps({module: " ".join(names) for module, (_, names) in found.items() if names}, indent=1) + "\n"


def with_table(page, found):
    def row(module, count, names):
        shown = ", ".join(f"`{name}`" for name in names[:MOST_SHOWN])
        more = f" and {len(names) - MOST_SHOWN} more" if len(names) > MOST_SHOWN else ""
        return f"| `{module}` | {count - len(names)} of {count} | {shown}{more} |\n"

    table = HEADER + "".join(row(module, *entry) for module, entry in found.items())
    changed, count = re.subn(rf"{re.escape(HEADER)}(\|.*\n)*", table, page)
    assert count == 1
    return changed


if __name__ == "__main__":
    gaps.LISTING.write_text(listing(found := survey()))
    PAGE.write_text(with_table(PAGE.read_text(), found))
