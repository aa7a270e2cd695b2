"""Keep out of the way of `torch.compile`, which would trace the probe, break its graphs there, or fail on a hook."""

from __future__ import annotations

import functools
import sys
from types import FunctionType, ModuleType
from typing import Any

from loadprof.probe.hooks import Function, Hook, hook_entry, switchboard
from loadprof.probe.stopwatch import this_thread

RULES = "torch._dynamo.trace_rules"
_FRAMES = "torch._dynamo.eval_frame"
_SWITCHES = ("set_eval_frame", "_maybe_set_eval_frame")


@functools.cache
def install(rules: ModuleType) -> None:
    for package in ("loadprof.probe", "loadprof.recording"):
        rules.add(package)


def is_compiled(value: Any) -> bool:
    return type(value) is FunctionType and "_torchdynamo_orig_callable" in vars(value)


def is_active() -> bool:
    """Whether this thread is inside a compiled function, where whatever it calls is compiled too."""
    switch = getattr(sys.modules.get(_FRAMES), "set_eval_frame", None)
    if switch is None:
        return False
    switch = getattr(switch, "__wrapped__", switch)
    callback = switch(None)
    switch(callback)
    return callback is not None


def entry_hooks() -> list[Hook]:
    """They take all hooks away as compiled code is entered. The span around that call puts them back."""
    namespace = vars(sys.modules[_FRAMES]) if _FRAMES in sys.modules else {}
    return [hook_entry(namespace, name, _suspending) for name in _SWITCHES if name in namespace]


def _suspending(original: Function) -> Function:
    def set_eval_frame(callback: Any) -> Any:
        if callback is not None and this_thread.stopwatch.account.children is not None:
            switchboard.suspend()
        return original(callback)

    return set_eval_frame
