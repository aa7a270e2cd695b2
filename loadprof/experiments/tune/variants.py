"""A fix is the line of code that makes it. Trials run that very code, so what is printed is what was measured."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from loadprof.remedies.wrapping import Loader

CACHE = "cached"
WORKERS = "num_workers"
# Inner wrappers first.
_CALLS = ("whole_batches", "fast_images", CACHE, "uint8_transfer", "concurrent_reads", "packed", "one_thread_each")


@dataclass(frozen=True)
class Fix:
    name: str  # A function in `remedies`, or a DataLoader argument.
    value: Any  # That function's other arguments, as code, or that argument's value.
    side_effect: str = ""
    needs_workers: bool = False
    changes_values: bool = False
    moves_draws: bool = False  # Random numbers go to other samples than before.

    @property
    def is_setting(self) -> bool:
        return self.name not in _CALLS or self.name == "one_thread_each"

    @property
    def label(self) -> str:
        return f"{self.name}({self.value})".removesuffix("()") if self.name in _CALLS else f"{self.name}={self.value!r}"


Variant = tuple[Fix, ...]


def variant_of(fixes: Iterable[Fix], own_workers: int) -> Variant:
    """A later fix replaces an earlier one of the same name."""
    chosen = {fix.name: fix for fix in fixes}
    workers = chosen[WORKERS].value if WORKERS in chosen else own_workers
    kept = [
        fix
        for fix in chosen.values()
        if (workers or not fix.needs_workers) and (fix.name, fix.value) != (WORKERS, own_workers)
    ]
    return tuple(
        sorted(kept, key=lambda fix: (_CALLS.index(fix.name) if fix.name in _CALLS else len(_CALLS), fix.name))
    )


def labels_of(variant: Variant) -> list[str]:
    return [fix.label for fix in variant]


def code_of(variant: Variant) -> str:
    calls = [(fix.name, fix.value) for fix in variant if fix.name in _CALLS]
    if settings := [fix.label for fix in variant if fix.name not in _CALLS]:
        calls.append(("with_settings", ", ".join(settings)))
    lines = [f"loader = remedies.{name}(loader{', ' * bool(arguments)}{arguments})\n" for name, arguments in calls]
    return "".join(["from loadprof import remedies\n\n", *lines]) if lines else ""


def built(variant: Variant, loader: Loader) -> Loader:
    namespace = {"loader": loader}
    exec(code_of(variant), namespace)
    return namespace["loader"]
