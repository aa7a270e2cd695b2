"""Find the user's own line: on the stack, or in their source for an object that was made earlier."""

from __future__ import annotations

import functools
import linecache
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, takewhile
from types import FrameType

from loadprof.cells import cell_files
from loadprof.probe.discovery import Holding, is_users_class
from loadprof.probe.hooks import is_trampoline
from loadprof.probe.user_code import is_user_file
from loadprof.recording.evidence_events import Site
from loadprof.recording.redaction import redact_source

_LONGEST_LINE = 160
_MOST_FILES = 64
_NEARBY_LINES = 6
_NO_USE = re.compile(r"\s*(#|class |def |import |from )")
_STORES = re.compile(r"\.(append|extend|add)\(|\+= *\[|\] *= ")
_COPIES = re.compile(r"\.(item|clone|tolist|copy|mean|sum|size|shape)\b|\b(len|float|int)\(")


def site_at(file: str, line: int) -> Site:
    return file, line, redact_source(linecache.getline(file, line).strip()[: 4 * _LONGEST_LINE])[:_LONGEST_LINE]


def first_user_site(frames: Iterable[tuple[FrameType, int]]) -> Site | None:
    for frame, line in frames:
        if is_user_file(frame.f_code.co_filename) and not is_trampoline(frame.f_code):
            return site_at(frame.f_code.co_filename, line)
    return None


def where_built(class_name: str, neighbours: Collection[str] = ()) -> Site | None:
    """Of several lines, the one among the most `neighbours`: pipelines for training and evaluation share steps."""

    def company(place: tuple[str, int]) -> int:
        file, line = place
        text = "".join(linecache.getlines(file)[max(0, line - 1 - _NEARBY_LINES) : line + _NEARBY_LINES])
        return sum(f"{name}(" in text for name in neighbours)

    best = max(_matches(rf"\b{re.escape(class_name)}\(", user_files()), key=company, default=None)
    return best and site_at(*best)


def where_assigned(holding: Holding) -> Site | None:
    """For what a library's object keeps, the line that built that object."""
    own = holding.nearest_named()
    if own and own.holder and own.is_attribute and not is_users_class(type(own.holder.value)):
        return where_built(type(own.holder.value).__name__) or where_assigned(own.holder)
    return _where(own, r"(?<!\w){name}\s*(:[^=]+)?=(?!=)(?!\s*None\b)|\bas\s+(\w+\.)?{name}\b")


def where_filled(holding: Holding) -> Site | None:
    pattern = r"(?<!\w){name}(\[.*\]\s*=(?!=)|\.(append|extend|add|setdefault|update)\()"
    return _where(holding.nearest_named(), pattern) or where_assigned(holding)


def where_kept(loop: Site) -> Site | None:
    """The first line in the body of a `for` that stores one of its variables as it is."""
    file, line, text = loop
    targets = re.match(r"for (.+?) in ", text)
    lines = linecache.getlines(file)
    if not targets or line > len(lines):
        return None
    names = re.compile(r"[(\[,=] *({})\b(?!\] *=)".format("|".join(re.findall(r"\w+", targets[1]))))
    depth = _indent(lines[line - 1])
    body = takewhile(lambda item: not item.strip() or _indent(item) > depth, islice(lines, line, None))
    for number, item in enumerate(body, line + 1):
        if (store := _STORES.search(item)) and names.search(item, store.start()) and not _COPIES.search(item):
            return site_at(file, number)
    return None


def _where(holding: Holding | None, pattern: str) -> Site | None:
    if holding is None:
        return None
    name = (r"self\." if holding.is_attribute else "") + re.escape(holding.name)
    owner = type(holding.holder.value).__name__ if holding.holder else ""
    starts = dict(_matches(rf"^\s*class {re.escape(owner)}\b", user_files(), uses_only=False))
    places = list(_matches(pattern.replace("{name}", name), user_files()))
    places = places or list(_matches(pattern.replace("{name}", re.escape(holding.name)), user_files()))
    # Other classes may use the same name.
    in_class = [(file, line) for file, line in places if line > starts.get(file, line)]
    return next((site_at(*place) for place in (*in_class, *places)), None)


def _matches(pattern: str, files: Iterable[str], uses_only: bool = True) -> Iterator[tuple[str, int]]:
    search = re.compile(pattern).search
    for file in files:
        for number, text in enumerate(linecache.getlines(file), 1):
            if search(text) and not (uses_only and _NO_USE.match(text)):
                yield file, number


def user_files() -> list[str]:
    return [*cell_files(), *_user_files(len(sys.modules))][:_MOST_FILES]


@functools.lru_cache(maxsize=1)
def _user_files(modules: int) -> list[str]:
    # Not getattr, which makes lazy modules import things.
    paths = (object.__getattribute__(module, "__dict__").get("__file__") for module in _modules())
    own = (path for path in paths if isinstance(path, str) and path.endswith(".py") and is_user_file(path))
    return list(dict.fromkeys(own))


def _modules() -> list[object]:
    return [module for module in list(sys.modules.values()) if issubclass(type(module), type(sys))]


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())
