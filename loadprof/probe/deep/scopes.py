"""What each of `lines`' targets covers."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from loadprof.probe import catalog
from loadprof.probe.discovery import find_labellers
from loadprof.probe.labels import label_instance
from loadprof.probe.library_hooks import resolve
from loadprof.probe.spans import Labeller
from loadprof.probe.user_code import is_standard_file, is_user_file
from loadprof.profilers.lines import codes_of
from loadprof.recording import events

TRANSFORMS, DATASET, DECODE, COLLATE, SAMPLER, NAMED = "transforms", "dataset", "decode", "collate", "sampler", "named"

# They only pass calls on.
_PLUMBING = (
    *("torch.nn.modules.module", "torch.utils.data._utils.fetch", "torch.utils.data.dataloader"),
    *("mxnet.gluon.block",),
    *("loadprof.probe", "loadprof.profilers", "loadprof.workloads.redraw"),
)
# Followed from the user's code too. In any other library, such as pandas, the line to change is the calling one.
_DATA_LIBRARIES = (*catalog.TRANSFORM_PACKAGES, "torchvision.datasets", "torch.utils.data")
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>", "<module>")


@dataclass(slots=True)
class Facts:
    """About one code object, which this keeps alive so that its id stays its own."""

    code: CodeType
    name: str  # As a target.
    package: str | None  # None for plumbing, which is never followed.
    is_users: bool
    is_always_followed: bool
    named_by: str | None
    decoder: str | None  # The kind of its row in the catalog.
    names_a_decoder: bool  # A native decoder has no lines but the one that calls it.
    labeller: Labeller | None


class Scopes:
    def __init__(self, targets: Sequence[str]) -> None:
        self.wanted = {TRANSFORMS, DATASET, DECODE, COLLATE, SAMPLER} if "all" in targets else set(targets)
        self.facts: dict[int, Facts] = {}
        self._names = {target: target.rpartition(":")[::2] for target in targets if ":" in target}
        self._labellers: dict[CodeType, Labeller] = {}
        self._decoders: dict[CodeType, str] = {}
        self._decoder_names: set[str] = set()
        self._named: dict[CodeType, str] = {}
        self._modules_seen = 0
        self._searched: dict[str, int] = {}

    def search(self, loader: str, *roots: Any) -> None:
        if self._searched.get(loader) != len(sys.modules):
            self._searched[loader] = len(sys.modules)
            self._labellers.update({function.__code__: found for function, found in find_labellers(*roots).items()})
            self.facts.clear()

    def describe(self, frame: FrameType) -> Facts:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if len(sys.modules) != self._modules_seen and not is_standard_file(code.co_filename):
            self._look_at_libraries()
        is_users = is_user_file(code.co_filename) and not code.co_filename.startswith("<string")
        is_plumbing = (
            module.startswith(_PLUMBING) or is_standard_file(code.co_filename) or code.co_name in _COMPREHENSIONS
        )
        shown_module = _stem(code.co_filename) if module in ("__main__", "__mp_main__") else module
        facts = self.facts[id(code)] = Facts(
            code=code,
            name=f"{shown_module}:{getattr(code, 'co_qualname', code.co_name)}",
            package=None if is_plumbing else module.partition(".")[0],
            is_users=is_users,
            is_always_followed=not is_plumbing and (is_users or module.startswith(_DATA_LIBRARIES)),
            named_by=self._named.get(code),
            decoder=self._decoders.get(code),
            names_a_decoder=not self._decoder_names.isdisjoint(code.co_names),
            labeller=self._labellers.get(code),
        )
        for target, (wanted_module, name) in self._names.items():  # No attribute leads to an inner function.
            if facts.name.partition(":")[2] == name and _is_module(wanted_module, module, code.co_filename):
                facts.named_by = target
        return facts

    def _look_at_libraries(self) -> None:
        """A decoder's plugin may be imported in the middle of a fetch."""
        self._modules_seen = len(sys.modules)
        for row in catalog.ROWS:
            if row.kind in (events.DECODE, events.CONVERT):
                for owner, name in resolve(row.module, row.targets):
                    self._decoders.update(dict.fromkeys(codes_of(getattr(owner, name)), row.kind))
                    if not inspect.isclass(owner):
                        self._decoder_names.add(name)
        for module, targets in catalog.TRANSFORM_CALLS:
            for owner, name in resolve(module, targets):
                self._labellers.update(dict.fromkeys(codes_of(getattr(owner, name)), label_instance))
        self._named.update({code: target for target, name in self._names.items() for code in _codes_named(*name)})


def _codes_named(wanted_module: str, name: str) -> Iterator[CodeType]:
    for module_name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if inspect.ismodule(module) else None
        if isinstance(file, str) and _is_module(wanted_module, module_name, file):
            target = functools.reduce(
                lambda owner, part: inspect.getattr_static(owner, part, None), name.split("."), module
            )
            yield from codes_of(target)


def _is_module(wanted: str, module: str, file: str) -> bool:
    if wanted.endswith(".py"):
        return os.path.basename(wanted) == os.path.basename(file) and (
            os.sep not in wanted or os.path.realpath(wanted) == os.path.realpath(file)
        )
    return wanted == module or (module in ("__main__", "__mp_main__") and wanted in ("__main__", _stem(file)))


def _stem(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0]
