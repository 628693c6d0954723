"""Small tools."""

from typing import TYPE_CHECKING

from opsmith.gaps import late_names
from opsmith.utils import dlpack, download, unique_name

__all__ = [
    "deprecated",
    "dlpack",
    "download",
    "flatten",
    "map_structure",
    "pack_sequence_as",
    "require_version",
    "run_check",
    "try_import",
    "unique_name",
]

if TYPE_CHECKING:
    from opsmith.utils.installation import deprecated, require_version, run_check, try_import
    from opsmith.utils.nests import flatten, map_structure, pack_sequence_as
else:
    __getattr__ = late_names(
        globals(),
        {
            "opsmith.utils.installation": "deprecated require_version run_check try_import",
            "opsmith.utils.nests": "flatten map_structure pack_sequence_as",
        },
    )
