"""Tell the user's own files from Python's, installed packages and ours."""

from __future__ import annotations

import functools
import os

_OWN_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def is_own_file(path: str) -> bool:
    return path.startswith(_OWN_FOLDER)


@functools.lru_cache(maxsize=4096)
def is_user_file(path: str) -> bool:
    installed = "site-packages" in path or "dist-packages" in path
    return not (installed or is_own_file(path) or path.startswith((_STANDARD_LIBRARY, "<frozen")))
