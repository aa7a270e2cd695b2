"""Put a rendered report where an option says."""

from __future__ import annotations

import sys
from pathlib import Path

from loadprof.errors import LoadprofError


def write_text(text: str, path: str | Path) -> None:
    if path == "-":
        sys.stdout.write(text)
        return
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise LoadprofError(f"cannot write {path} ({error.strerror}).") from None
