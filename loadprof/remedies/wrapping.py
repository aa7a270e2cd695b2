"""Wrap a loader's dataset, and turn remedies on only while that wrapper is loading.

The dataset is neither copied nor changed. So other loaders over it are as before, and changes to it still show.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from torch.utils.data import DataLoader, Dataset, IterableDataset, IterDataPipe, MapDataPipe

from loadprof.errors import LoadprofError
from loadprof.probe.config import session
from loadprof.probe.identity import registry
from loadprof.remedies.store import Store
from loadprof.workloads.loaders import reconfigured

Loader = DataLoader[Any]


class DoesNotFit(LoadprofError):
    """The remedy is not for this kind of loader."""


def with_settings(loader: Loader, **settings: Any) -> Loader:
    """A copy of the loader, of the same class, with other DataLoader arguments."""
    if unknown := settings.keys() - vars(loader).keys() - {"multiprocessing_context"}:
        raise DoesNotFit(f"this DataLoader has no {', '.join(sorted(unknown))}. Check the name, and torch's version.")
    result = reconfigured(loader, settings)
    if session.folder:  # In a report it stays the loader of the line that built it.
        registry.name(result, *registry.sites(loader))
    return result


class Wrapper(Dataset[Any]):
    """Attributes are read from the dataset, and written to it."""

    __wrapped__: Any

    def __init__(self, dataset: Any, **own: Any) -> None:
        if isinstance(dataset, (IterDataPipe, MapDataPipe)):
            raise DoesNotFit("torch shards a DataPipe by its type, so it cannot be wrapped.")
        vars(self).update(own, __wrapped__=dataset)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __len__(self) -> int:
        return len(self.__wrapped__)

    def __getitem__(self, index: Any) -> Any:
        return self.__wrapped__[index]


def check_batched(loader: Loader) -> None:
    if isinstance(loader.dataset, IterableDataset) or loader.batch_sampler is None:
        raise DoesNotFit("it needs a map-style dataset whose samples the loader puts into batches.")


class Scope(NamedTuple):
    is_fast: bool = False
    reduces: bool = False
    sends_bytes: bool = False
    store: Store | None = None
    # Each hooks a library, in whichever process loads. A hook does nothing outside its scope.
    installers: tuple[Callable[[], None], ...] = ()


scope: ContextVar[Scope] = ContextVar("scope", default=Scope())  # noqa: B039


class _Scoped(Wrapper):
    _scope: Scope

    def _inside(self, function: Callable[..., Any], *args: Any) -> Any:
        for install in self._scope.installers:
            install()
        token = scope.set(self._scope)
        try:
            return function(*args)
        finally:
            scope.reset(token)


class _ScopedMap(_Scoped):
    def __getitem__(self, index: Any) -> Any:
        return self._inside(self.__wrapped__.__getitem__, index)

    def __getitems__(self, indices: list[Any]) -> Any:
        dataset = self.__wrapped__
        fetch = getattr(dataset, "__getitems__", None) or (lambda wanted: [dataset[index] for index in wanted])
        return self._inside(fetch, indices)


class _ScopedStream(_Scoped, IterableDataset[Any]):
    def __iter__(self) -> Iterator[Any]:
        samples, end = self._inside(iter, self.__wrapped__), object()
        while (sample := self._inside(next, samples, end)) is not end:
            yield sample


def scope_of(loader: Loader) -> Scope:
    known: Scope = getattr(loader.dataset, "_scope", Scope())
    return known


def scoped(loader: Loader, install: Callable[[], None], **changes: Any) -> Loader:
    install()  # Or each forked worker would do so, in every epoch.
    current, dataset = scope_of(loader), loader.dataset
    wider = current._replace(installers=tuple(dict.fromkeys((*current.installers, install))), **changes)
    if isinstance(dataset, _Scoped):
        dataset = dataset.__wrapped__
    elif current != Scope():
        raise DoesNotFit("apply this remedy before concurrent_reads.")
    kind = _ScopedStream if isinstance(dataset, IterableDataset) else _ScopedMap
    return with_settings(loader, dataset=kind(dataset, _scope=wider))
