"""Tell the user's own files from Python's, installed packages and ours."""

from __future__ import annotations

import functools
import os

_OWN_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def is_own_file(path: str) -> bool:
    return path.startswith(_OWN_FOLDER)


def is_standard_file(path: str) -> bool:
    return path.startswith((_STANDARD_LIBRARY, "<frozen")) and not _is_installed(path)


def _is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


@functools.lru_cache(maxsize=4096)
def is_user_file(path: str) -> bool:
    return not (_is_installed(path) or is_own_file(path) or is_standard_file(path))
