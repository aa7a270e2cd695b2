"""Give a sampled stack the spans that the probe would have recorded, from the same catalog.

A stack shows no native call, so the text of its innermost line stands in for one.
"""

from __future__ import annotations

import functools
import linecache
import os
import re
from fnmatch import fnmatchcase

from loadprof.observe.attach.py_spy import Frame
from loadprof.probe import catalog
from loadprof.probe.stopwatch import Label
from loadprof.recording import events

_LIBRARY_FILE = re.compile(r"(?:.*/(?:site|dist)-packages|.*/lib(?:64)?/python3\.\d+t?)/(.+)\.py|<frozen (.+)>")
_CALL = re.compile(r"([A-Za-z_][\w.]*)\s*\(")
_CALLING_METHODS = ("__call__", "forward")
# The probe takes a callable that is handed an image or an array for a transform. Here only the name tells.
_ARRAY_NAME = re.compile(
    r"x|im|.*(img|image|pic|pixel|frame|tensor|arr|audio|wav|signal|spec|clip|video|sample|input).*"
)
_PLACE_NAME = re.compile(r"path|file|name|url|key|id|index|samples")
_ABSORBED = ((events.TRANSFORM, events.CONVERT), (events.READ, events.READ))


class Sources:
    """The files that stacks name, as their process sees them: it may be in a container, or in another folder."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self.line = functools.cache(self._line)
        self.qualified = functools.cache(self._qualified)
        self.libraries = functools.cache(self._libraries)
        self._classes = functools.cache(self._classes_in)

    def _path(self, file: str) -> str:
        theirs = f"/proc/{self._pid}/root{file}" if os.path.isabs(file) else f"/proc/{self._pid}/cwd/{file}"
        return theirs if os.path.isfile(theirs) else file

    def _line(self, frame: Frame) -> str:
        return linecache.getline(self._path(frame.file), frame.line).strip() if frame.file.endswith(".py") else ""

    def _libraries(self, file: str) -> frozenset[str]:
        imports = [line for line in linecache.getlines(self._path(file)) if re.match(r"\s*(import|from) ", line)]
        return frozenset(["builtins", "io", module_of(file) or "", *re.findall(r"\w+", " ".join(imports))])

    def first_parameter(self, frame: Frame) -> str:
        name = re.escape(frame.function.rpartition(".")[2])
        above = "".join(linecache.getlines(self._path(frame.file))[: frame.line])
        found = re.findall(rf"def {name}\(\s*(?:self\s*,\s*)?\*?(\w+)", above)
        return found[-1] if found else ""

    def _qualified(self, frame: Frame) -> str:
        """Python 3.10 does not keep a method's class."""
        if "." in frame.function or not frame.file.endswith(".py"):
            return frame.function
        inside = [name for name, first, last in self._classes(frame.file) if first <= frame.line <= last]
        return ".".join([*inside[-1:], frame.function])

    def _classes_in(self, file: str) -> list[tuple[str, int, int]]:
        found, lines = [], linecache.getlines(self._path(file))
        starts = [number for number, line in enumerate(lines, 1) if re.match(r"(class|def|if|@)\b", line)]
        for first, after in zip(starts, [*starts[1:], len(lines) + 1], strict=True):
            if match := re.match(r"class (\w+)", lines[first - 1]):
                found.append((match[1], first, after - 1))
        return found


@functools.cache
def module_of(file: str) -> str | None:
    """None for the user's own files."""
    match = _LIBRARY_FILE.fullmatch(file.replace("\\", "/"))
    if match is None:
        return None if file.endswith(".py") or file.startswith(("<", "/tmp/ipykernel")) else "native"
    return (match[1] or match[2]).removesuffix("/__init__").replace("/", ".")


def labels_of(frames: tuple[Frame, ...], sources: Sources, in_worker: bool) -> list[Label]:
    """For the frames under a fetch, outermost first."""
    labels: list[Label] = []
    python = [frame for frame in frames if module_of(frame.file) != "native"]
    for caller, frame in zip([None, *python], python, strict=False):
        outer = labels[-1][0] if labels else events.ROOT
        module, name = module_of(frame.file), sources.qualified(frame)
        row = _row_of(module, name) if module else None
        if row and (in_worker or row.kind != events.SHARE):
            _add(labels, row, name.rpartition(".")[2])
            if row.delegates:
                return labels
        elif _is_transform(frame, caller, outer, sources):
            owner, _, method = name.rpartition(".")
            shown = owner.rpartition(".")[2] if owner and (module or method in _CALLING_METHODS) else method
            shown = f"lambda {os.path.basename(frame.file)}:{frame.line}" if shown == "<lambda>" else shown
            labels.append((events.TRANSFORM, shown))
    if [module_of(frame.file) for frame in python[-2:]] == ["concurrent.futures._base", "threading"]:
        labels.append((events.THREADS, ""))
    elif python and (found := _native_row(sources.line(python[-1]), sources.libraries(python[-1].file))):
        _add(labels, *found)
    return labels


def _add(labels: list[Label], row: catalog.Row, name: str) -> None:
    # As in the probe, a transform's conversions are its own, and a read is named after its outermost call.
    if (labels[-1][0] if labels else None, row.kind) not in _ABSORBED and row.kind != events.POOL:
        labels.append((row.kind, row.operation.format(name)))


def _is_transform(frame: Frame, caller: Frame | None, outer: str, sources: Sources) -> bool:
    module, calling_line = module_of(frame.file), sources.line(caller) if caller else ""
    owner, _, method = sources.qualified(frame).rpartition(".")
    if module and module.startswith(catalog.TRANSFORM_PACKAGES):
        # Any method tells a class better than an inherited `forward`. Functions count only outside transforms.
        return owner.isidentifier() or (outer != events.TRANSFORM and not method.startswith("_"))
    if module and (module.startswith("torch.") or method not in _CALLING_METHODS):
        return False
    called = [call.rpartition(".")[2] for call in _CALL.findall(calling_line)]
    is_held = method not in called  # Called under another name, so it is kept as a value.
    if outer == events.TRANSFORM:
        return is_held and method not in ("<listcomp>", "<genexpr>", "<dictcomp>")
    if catalog.TRANSFORM_FUNCTION.match(method) or (method == "forward" and "forward_call" in called):
        return True
    if (
        not is_held
        or "collate_fn" in calling_line
        or method.startswith(("__getitem", "__iter", "__next", "<list", "<gen", "<dict"))
    ):
        return False
    parameter = sources.first_parameter(frame).lower()
    takes_array = bool(_ARRAY_NAME.fullmatch(parameter)) and not _PLACE_NAME.search(parameter)
    return takes_array or any(map(catalog.TRANSFORM_ATTRIBUTE.search, _CALL.findall(calling_line)))


@functools.cache
def _row_of(module: str, name: str) -> catalog.Row | None:
    """A class may be defined anywhere in the package that exports it, and may have subclasses in plugins."""
    owner, _, function = name.rpartition(".")
    for row in catalog.ROWS:
        for target in row.targets.split():
            class_pattern, _, pattern = target.rpartition(".")
            if not fnmatchcase(function, pattern) or bool(owner) != bool(class_pattern):
                continue
            home = row.module.partition(".")[0] if class_pattern else row.module
            is_class = fnmatchcase(owner, f"*{class_pattern[:-1]}" if class_pattern.endswith("+") else class_pattern)
            if is_class and f"{module}.".startswith(f"{home}."):
                return row
    return None


@functools.cache
def _native_row(line: str, libraries: frozenset[str]) -> tuple[catalog.Row, str] | None:
    """The row for a call in this line. A method is known only by its name, so its library must be one in use."""
    for call in _CALL.findall(line):
        owner, _, function = call.rpartition(".")
        for row in (row for row in catalog.ROWS if row.module in libraries and row.module in catalog.NATIVE_MODULES):
            for target in row.targets.split():
                class_pattern, _, pattern = target.rpartition(".")
                has_owner = bool(owner) if class_pattern else owner in ("", row.module)
                if has_owner and fnmatchcase(function, pattern):
                    return row, function
    return None
