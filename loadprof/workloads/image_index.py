"""Find the images in a folder, as people really keep them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from loadprof.errors import LoadprofError

EXTENSIONS = (
    ".jpg",
    ".jpeg",
    ".png",
    ".ppm",
    ".bmp",
    ".pgm",
    ".tif",
    ".tiff",
    ".webp",
    ".gif",
    ".avif",
    ".jfif",
)
_OTHER_SPLITS = {"val", "valid", "validation", "test"}
_MOST_FOLDERS_BESIDE_SPLITS = 3
_CLUTTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", "__pycache__", "System Volume Information"}


@dataclass(frozen=True)
class ImageIndex:
    root: str
    paths: list[str]
    labels: list[int]


def index_images(folder: str, progress: Callable[[int], None] = lambda found: None) -> ImageIndex:
    """An ImageNet root gives its training set; each folder below that is a class, and so are the loose files."""
    root = _training_folder(folder)
    files, folders = _entries(root)
    paths, labels = files, [0] * len(files)
    ancestors = frozenset([os.path.realpath(root)])
    for class_folder in folders:
        found = list(_images_below(class_folder, ancestors))
        labels += [labels[-1] + 1 if labels else 0] * len(found)
        paths += found
        progress(len(paths))
    if not paths:
        raise LoadprofError(
            f"no images in {root}. It needs files ending in {', '.join(EXTENSIONS[:3])} or the like, "
            "loose or in class folders. For other data, give file.py:name."
        )
    return ImageIndex(root, paths, labels)


def _training_folder(folder: str) -> str:
    folders = _entries(folder)[1]
    by_name = {os.path.basename(path): path for path in folders}
    candidates = [path for name, path in by_name.items() if name.lower() == "train"]
    others = {name.lower() for name in by_name} - {"train"}
    # Among many folders and no other split, "train" is a class, as in COCO.
    if not candidates or (len(others) > _MOST_FOLDERS_BESIDE_SPLITS and not others & _OTHER_SPLITS):
        return folder
    if len(candidates) > 1:
        raise LoadprofError(f"{' and '.join(candidates)} could each be the training set. Name the one that you mean.")
    return candidates[0]


def _images_below(folder: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real not in ancestors:  # A link back up would go round for ever.
        files, folders = _entries(folder)
        yield from files
        for inner in folders:
            yield from _images_below(inner, ancestors | {real})


def _entries(folder: str) -> tuple[list[str], list[str]]:
    files, folders = [], []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if name.startswith(".") or name in _CLUTTER:
                    continue
                if not entry.is_symlink() or os.path.exists(entry.path):
                    if entry.is_dir():
                        folders.append(entry.path)
                    elif name.lower().endswith(EXTENSIONS) and entry.is_file():
                        files.append(entry.path)
    except OSError as error:
        raise LoadprofError(f"cannot list {folder}: {error.strerror}. Check its permissions.") from None
    return sorted(files), sorted(folders)
