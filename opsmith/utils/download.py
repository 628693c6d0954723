"""Pretrained weights, fetched once."""

from __future__ import annotations

import hashlib
import urllib.parse
from pathlib import Path, PurePosixPath

__all__ = ["get_weights_path_from_url"]

WEIGHTS_HOME = "~/.cache/paddle/hapi/weights"  # Paddle's folder, so that nothing is fetched twice


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """The path of the file, which is downloaded unless it is there with that checksum. An archive is not unpacked."""
    from urllib.request import urlopen

    from opsmith.serialization.replacing import replacing

    name = PurePosixPath(urllib.parse.urlsplit(url).path).name
    if name in ("", ".."):
        raise ValueError(f"get_weights_path_from_url: {url!r} names no file")
    path = Path(WEIGHTS_HOME).expanduser() / name
    if path.is_file():
        with path.open("rb") as kept:
            if md5sum is None or hashlib.file_digest(kept, "md5").hexdigest() == md5sum.lower():
                return str(path)
    digest = hashlib.md5()
    with urlopen(url, timeout=60) as response, replacing(path) as file:
        while piece := response.read(1 << 20):
            digest.update(piece)
            file.write(piece)
        if file.tell() != int(response.headers.get("Content-Length", file.tell())):
            raise OSError(f"get_weights_path_from_url: the download of {url} was cut short")
        if md5sum is not None and digest.hexdigest() != md5sum.lower():
            raise ValueError(f"get_weights_path_from_url: {url} has the MD5 sum {digest.hexdigest()}, not {md5sum}")
    return str(path)
