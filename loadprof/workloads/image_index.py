"""Find the images in a folder, as people really keep them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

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
_SPLIT_NAMES = {"train": {"train", "training"}, "val": {"val", "valid", "validation"}, "test": {"test"}}
_MOST_FOLDERS_BESIDE_SPLITS = 3
_CLUTTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", "__pycache__", "System Volume Information"}


@dataclass(frozen=True)
class ImageIndex:
    root: str
    paths: list[str]
    labels: list[int]
    classes: list[str]

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, positions: Any) -> ImageIndex:
        chosen = positions.tolist()
        return replace(self, paths=[self.paths[n] for n in chosen], labels=[self.labels[n] for n in chosen])

    def identity(self) -> bytes:
        names = "\0".join(path[len(self.root) :].lstrip(os.sep) for path in self.paths).replace(os.sep, "/")
        return os.fsencode(names)

    def labelled_as(self, training: ImageIndex) -> ImageIndex:
        """A class that training lacks gets -1, and so do the loose files of ImageNet's own validation folder."""
        known = {name: label for label, name in enumerate(training.classes)}
        labels = [known.get(name, -1) for name in self.classes]
        return replace(self, labels=[labels[label] for label in self.labels], classes=training.classes)


def index_folder(root: str, progress: Callable[[int], None] = lambda found: None) -> ImageIndex:
    """Each folder in it is a class, and so are its loose files."""
    files, folders = _entries(root)
    paths, labels, classes = files, [0] * len(files), [""] * bool(files)
    ancestors = frozenset([os.path.realpath(root)])
    for class_folder in folders:
        found = list(_images_below(class_folder, ancestors))
        labels += [len(classes)] * len(found)
        classes += [os.path.basename(class_folder)] * bool(found)
        paths += found
        progress(len(paths))
    if not paths:
        raise _no_images(root)
    return ImageIndex(root, paths, labels, classes)


def split_folder(folder: str, split: str) -> str | None:
    """In an ImageNet root, the split's own. Any other folder is all training set."""
    by_name = {os.path.basename(path): path for path in _entries(folder)[1]}
    found = {
        key: [path for name, path in by_name.items() if name.lower() in names] for key, names in _SPLIT_NAMES.items()
    }
    # Among many folders and no other split, "train" is a class, as in COCO.
    is_root = sum(map(bool, found.values())) > 1 or (
        bool(found["train"]) and len(by_name) <= 1 + _MOST_FOLDERS_BESIDE_SPLITS
    )
    if split == "train" and not (is_root and found["train"]):
        return folder
    if len(found[split]) > 1:
        raise LoadprofError(f"{' and '.join(found[split])} could each be the {split} set. Name the one that you mean.")
    return found[split][0] if found[split] and (is_root or len(by_name) == 1) else None


def check_has_images(folder: str) -> None:
    """Quickly, before torch is imported."""
    if next(_images_below(folder, frozenset()), None) is None:
        raise _no_images(folder)


def _no_images(root: str) -> LoadprofError:
    return LoadprofError(
        f"no images in {root}. It needs files ending in {', '.join(EXTENSIONS[:3])} or the like, "
        "loose or in class folders. For other data, give file.py:name."
    )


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
