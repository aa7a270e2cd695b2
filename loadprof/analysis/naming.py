"""Give each loader the shortest name that points at the user's code and tells it from the others."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PureWindowsPath

from loadprof.recording.events import SANITY_CHECK, TRAINING, Loader


def name_loaders(loaders: Iterable[Loader], unnamed: str, roles: Mapping[str, str] | None = None) -> dict[str, str]:
    """By key. `unnamed` is for loaders that loadprof built itself."""
    roles = roles or {}
    groups: dict[tuple[int, str], list[Loader]] = defaultdict(list)
    for loader in loaders:
        name = _short(loader.sites[0]) if loader.sites else unnamed
        is_check = roles.get(loader.loader) == SANITY_CHECK
        groups[loader.rank, f"{name} ({SANITY_CHECK})" if is_check else name].append(loader)
    for (rank, name), namesakes in list(groups.items()):
        if len({roles.get(loader.loader) for loader in namesakes}) > 1:
            for loader in groups.pop((rank, name)):
                role = roles.get(loader.loader, TRAINING)
                groups[rank, name if role == TRAINING else f"{name} ({role})"].append(loader)
    names = {}
    for (_, name), namesakes in groups.items():
        # Loaders from one helper function differ in the line that called it.
        depth = next((depth for depth in range(1, 4) if len({_site(other, depth) for other in namesakes}) > 1), None)
        longer = [f"{name} from {site}" if depth and (site := _site(loader, depth)) else name for loader in namesakes]
        totals, seen = Counter(longer), Counter[str]()
        for loader, text in zip(namesakes, longer, strict=True):
            seen[text] += 1
            names[loader.loader] = f"{text} #{seen[text]}" if totals[text] > 1 else text
    return names


def _site(loader: Loader, depth: int) -> str | None:
    return _short(loader.sites[depth]) if depth < len(loader.sites) else None


def _short(site: str) -> str:
    path, _, line = site.rpartition(":")
    if not line.isdecimal():  # A name that the driver gave.
        return site
    return f"{PureWindowsPath(path).name}:{line}"  # Knows both kinds of slash, whichever system saved the run.
