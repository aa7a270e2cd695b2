"""Put the probe's wrappers around a library's methods."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Mapping
from operator import attrgetter
from types import ModuleType
from typing import Any

from loadprof.probe import patches
from loadprof.probe.hooks import Wrap
from loadprof.probe.journal import notify


def patch_all(module: ModuleType, wraps: Mapping[str, Wrap]) -> bool:
    """Completely, or not at all."""
    try:
        originals = {path: attrgetter(path)(module) for path in wraps}
    except AttributeError as error:
        package = module.__name__.partition(".")[0]
        version = getattr(sys.modules.get(package), "__version__", "?")
        notify(f"{package} {version} has a DataLoader that this loadprof does not know ({error}). Nothing is recorded.")
        return False
    for path, wrap in wraps.items():
        owner_path, _, name = path.rpartition(".")
        owner = attrgetter(owner_path)(module)
        replacement: Any = functools.wraps(originals[path])(wrap(originals[path]))
        is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
        patches.replace(owner, name, staticmethod(replacement) if is_static else replacement)
    return True
