"""Keeps compiled code on disk for as long as the source that went into it stays the same.

Numba watches only the file of the cached function. Left at that, an upgrade that changed a helper in
another file would go on running the old one.
"""

import hashlib
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_OUR_IMPORTS = re.compile(r"^from (beliefmesh[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def keep_on_disk(function: Any) -> None:
    """Turn on caching for a Numba dispatcher or C callback, if there is a folder to write to."""
    with suppress(RuntimeError):
        function.enable_caching()
        function._cache._cache_file._source_stamp = _stamp(function.__wrapped__.__module__)


@cache
def _stamp(module: str) -> str:
    """A digest of the module and of all ours that it imports, directly or not."""
    digests: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in sys.modules and name not in digests:
            digests[name], imports = _read(name)
            waiting += imports
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """The source's digest, and each name that its imports could give to a module."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imports = []
    for origin, names in _OUR_IMPORTS.findall(source.decode()):
        imports += [origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256(source).digest(), imports
