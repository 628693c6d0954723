"""What `opsmith cache` does."""

import sys

from opsmith.runtime.compiler.cache import cache_folder, entries, size_limit


def cache(clear: bool) -> int:
    try:
        limit, found = size_limit(), entries()
        for entry in found if clear else ():
            entry.path.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    count = sum(entry.path.suffix == ".kernel" for entry in found)
    amount = f"{count:,} kernel{'s' * (count != 1)}, {sum(entry.size for entry in found) / 1e6:,.1f} MB"
    print(f"{cache_folder()}: " + (f"removed {amount}" if clear else f"{amount} of at most {limit // 10**6:,} MB"))
    return 0
