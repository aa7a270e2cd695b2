"""See what the hooked calls of one batch are given, and what they return."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import socket
import weakref
from collections import Counter, defaultdict
from itertools import chain, islice, repeat
from time import perf_counter_ns
from typing import Any
from urllib.parse import urlsplit

from loadprof.probe.discovery import is_users_class
from loadprof.probe.evidence import arrays
from loadprof.probe.evidence.samples import file_of
from loadprof.probe.evidence.sites import where_built
from loadprof.probe.journal import guarded, journal
from loadprof.probe.stopwatch import Account
from loadprof.recording import events
from loadprof.recording.evidence_events import Examined

_MOST_CALLS = 2000
_MOST_LEAVES = 10_000
_MOST_FIELDS = 8
_LARGE_READ_BYTES, _LEAST_BODY_BYTES = 256 * 1024, 4096
_LOCATED_TRANSFORMS = 2


class Witness:
    def __init__(self) -> None:
        self._calls = 0
        self._reads: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0, 0])
        self._source = ""
        self._charged: dict[int, int] = {}
        self._decodes = self._values = self._planes = 0
        self._largest = 0, ""
        self._chunks: str | None = None
        self._files: set[str] = set()
        self._file: str | None = None
        self._pictures: dict[int, weakref.ref[Any]] = {}
        self._inputs: dict[str, str] = {}
        self._library_transforms: dict[int, Account] = {}

    @guarded("examining a batch")
    def saw(self, account: Account, parent: Account, args: tuple[Any, ...], result: Any) -> None:
        kind, name = account.label
        if kind == events.DECODE:
            self._decoded(name, args, result, is_nested=parent.label[0] == events.DECODE)
        elif kind == events.READ and self._calls < _MOST_CALLS:
            self._calls += 1
            self._read(account, args, result)
        elif kind == events.TRANSFORM and account.calls == 1:
            found = (leaf for _, leaf in islice(arrays.leaves(args), 16) if arrays.shape_of(leaf))
            self._inputs.setdefault(name, next(map(arrays.describe, found), ""))
            if args and type(args[0]).__name__ == name and not is_users_class(type(args[0])):
                self._library_transforms[id(account)] = account

    def _read(self, account: Account, args: tuple[Any, ...], result: Any) -> None:
        # Not every response says where it is from, but its request has just done so.
        self._source = next(filter(None, map(_source_of, args[:3])), self._source)
        self._file = next(filter(None, map(_file_of, args[:2])), self._file)
        content = vars(result).get("_content") if type(result).__module__ == "requests.models" else result
        size = len(content) if type(content) is bytes else result if type(result) is int else 0
        blocked_ns = account.blocked_ns - self._charged.get(id(account), 0)
        self._charged[id(account)] = account.blocked_ns
        totals = self._reads[self._source]
        # A response's headers have come already, so waiting for its body is no latency.
        is_body = bool(args) and type(args[0]).__name__ == "HTTPResponse" and size >= _LEAST_BODY_BYTES
        flows = is_body or size >= _LARGE_READ_BYTES
        for position, value in enumerate((1, max(0, size), blocked_ns, blocked_ns * flows)):
            totals[position] += value

    def _decoded(self, name: str, args: tuple[Any, ...], result: Any, is_nested: bool) -> None:
        self._file = next(filter(None, map(_file_of, args[:1])), self._file)
        if name == "PIL.Image.load":  # Every operation on a picture calls it again.
            known = self._pictures.get(id(args[0]))
            if known and known() is args[0]:
                return
            self._pictures[id(args[0])], result = weakref.ref(args[0]), args[0]
        elif is_nested or name.startswith("PIL."):
            return
        elif type(result).__name__ in ("FrameBatch", "Frame", "AudioSamples"):
            result = result.data
        found = [leaf for _, leaf in islice(arrays.leaves(result), _MOST_LEAVES) if type(leaf).__name__ != "memmap"]
        shapes = [(shape, leaf) for leaf in found if (shape := arrays.shape_of(leaf)) is not None]
        if not shapes:
            return
        values = sum(math.prod(shape) for shape, _ in shapes)
        if name == "h5py.Dataset" and len(args) > 1 and (whole := _values_in_chunks(args[0], args[1])) > 2 * values:
            values, self._chunks = whole, "x".join(map(str, args[0].chunks))
        self._decodes += 1
        self._values += values
        self._planes += sum(arrays.planes_in(shape) for shape, _ in shapes)
        self._files.add(self._file or f"unnamed {self._decodes}")
        self._file = None
        if values > self._largest[0]:
            self._largest = values, arrays.describe(max(shapes, key=lambda item: math.prod(item[0]))[1])

    @guarded("examining a batch")
    def record(self, loader: str, samples: int, batch: Any, locates: bool) -> None:
        found = list(islice(arrays.leaves(batch), _MOST_LEAVES))
        shapes = [shape for _, leaf in found if (shape := arrays.shape_of(leaf)) is not None]
        spent: Counter[str] = Counter()
        for account in self._library_transforms.values():
            spent[account.label[1]] += account.wall_ns
        sites = {name: where_built(name, self._inputs) for name, _ in spent.most_common(_LOCATED_TRANSFORMS * locates)}
        journal.add(
            Examined(
                loader=loader,
                samples=samples,
                reads=[(source, *totals) for source, totals in self._reads.items()],  # type: ignore[misc]
                decodes=self._decodes,
                decoded_values=self._values,
                decoded_planes=self._planes,
                largest_decode=self._largest[1],
                chunks=self._chunks,
                decoded_files=len(self._files),
                returned_values=sum(map(math.prod, shapes)),
                returned_planes=sum(map(arrays.planes_in, shapes)),
                transforms=[(name, given, sites.get(name)) for name, given in self._inputs.items()],
                fields=_fields(found),
                at_ns=perf_counter_ns(),
            )
        )


def _fields(found: list[tuple[str, Any]]) -> list[tuple[str, str, str, int, int, int]]:
    """A tensor travels through shared memory with its whole storage. All else goes through the pipe."""
    totals: dict[tuple[str, str, str], tuple[int, int, int]] = defaultdict(lambda: (0, 0, 0))
    storages: set[int] = set()
    for path, leaf in found:
        if arrays.is_tensor(leaf):
            storage, size = leaf.untyped_storage(), leaf.numel() * leaf.element_size()
            route, sent = events.SHARED_ROUTE, storage.nbytes() * (storage.data_ptr() not in storages)
            storages.add(storage.data_ptr())
        elif arrays.is_ndarray(leaf) or type(leaf) in (bytes, str, list, tuple) or arrays.is_picture(leaf):
            size = leaf.nbytes if arrays.is_ndarray(leaf) else math.prod(arrays.shape_of(leaf) or [len(leaf)])
            route, sent = events.PIPE_ROUTE, size
        else:
            continue
        key = f"batch{path}", route, arrays.dtype_of(leaf)
        totals[key] = totals[key][0] + 1, totals[key][1] + size, totals[key][2] + sent
    largest = sorted(totals, key=lambda key: -totals[key][2])[:_MOST_FIELDS]
    commonest = sorted(totals, key=lambda key: -totals[key][0])[:_MOST_FIELDS]
    return [(*key, *totals[key]) for key in dict.fromkeys((*largest, *commonest))]


def _values_in_chunks(dataset: Any, key: Any) -> int:
    """HDF5 reads and inflates whole chunks."""
    keys = key if type(key) is tuple else (key,)
    if not dataset.chunks or len(keys) > len(dataset.shape):
        return 0
    values = 1
    for length, chunk, part in zip(dataset.shape, dataset.chunks, chain(keys, repeat(...)), strict=False):
        wanted = len(range(*part.indices(length))) if type(part) is slice else length if part is Ellipsis else 1
        values *= min(length, math.ceil(wanted / chunk) * chunk)
    return values


def _file_of(value: Any) -> str | None:
    """Not a mode, such as "rb"."""
    return None if type(value) is str and "." not in value else file_of(value)


def _source_of(value: Any) -> str | None:
    """A host, or a mount point."""
    with contextlib.suppress(OSError, ValueError):
        if issubclass(type(value), socket.socket):
            peer = value.getpeername()
            return str(peer[0] if type(peer) is tuple else peer)
        if type(value).__name__ == "HTTPResponse":
            value = vars(value).get("url")
        if type(value).__module__ in ("http.client", "urllib.request", "urllib3.connection"):
            return getattr(value, "host", None) and urlsplit(f"//{value.host}").hostname
        if type(value) is str and "://" in value:
            return urlsplit(value).hostname
        if path := _file_of(value):
            return _mount_of(os.path.dirname(os.path.abspath(path)))
    return None


@functools.lru_cache(maxsize=256)
def _mount_of(folder: str) -> str:
    folder = os.path.realpath(folder)
    return folder if os.path.ismount(folder) else _mount_of(os.path.dirname(folder))
