"""Text for the user's terminal."""

import contextlib
import sys


def printable(text: str) -> str:
    """Paths and names are the user's: control characters in them must not reach a terminal."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def say(message: str) -> None:
    """Tell the user something from inside their job, whatever state its standard error is in."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"loadprof: {printable(message)}\n")
        sys.stderr.flush()
