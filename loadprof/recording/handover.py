"""Pass what is to be written to the launcher, over a local socket, so that the job never waits for the disk.

A message is a file's name, a newline, and the bytes to append.
"""

from __future__ import annotations

import _socket  # Not `socket`, which the job may have patched, and the probe hooks.
import os
import struct
import sys
import zlib
from typing import Any

PATIENCE_S = 5.0
_CREDENTIALS = struct.Struct("iII")  # Process, user and group.


def address_of(folder: str) -> bytes:
    """In Linux's abstract namespace, which leaves no file behind."""
    path = os.fsencode(os.path.abspath(folder))
    return b"\0loadprof-%x-%x" % (zlib.crc32(path), zlib.crc32(path[::-1]))


def is_same_user(connection: Any) -> bool:
    if sys.platform != "linux":
        return False
    peer = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, _CREDENTIALS.size)
    return bool(_CREDENTIALS.unpack(peer)[1] == os.geteuid())


def hand_over(folder: str, name: str, data: bytes) -> bool:
    """False if no launcher listens. With no name, it returns once all earlier messages have been written."""
    if sys.platform != "linux":
        return False
    connection = None
    try:
        connection = _socket.socket(_socket.AF_UNIX)
        connection.settimeout(PATIENCE_S if name else None)
        connection.connect(address_of(folder))
        if not is_same_user(connection):
            return False
        connection.sendall(os.fsencode(name) + b"\n" + data, _socket.MSG_NOSIGNAL)
        connection.shutdown(_socket.SHUT_WR)  # Closing would not do if another thread had just forked.
        if not name:
            connection.recv(1)
    except OSError:
        return False
    finally:
        if connection:
            connection.close()
    return True
